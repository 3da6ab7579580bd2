"""The ways to say a written token that a dictionary lacks: numbers, times, units, symbols and joined words."""

import re
from collections.abc import Callable
from functools import cache, lru_cache
from itertools import islice, product
from typing import Any

MOST_FORMS = 12
LONGEST_NUMBER = 12  # digits; longer ones are read a digit at a time

_PIECES = re.compile(
    r"\d{1,2}:\d\d(?!\d)|\d+(?:st|nd|rd|th)(?![a-z])|(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)*|[%&+@=°#/$€£]"
    r"|[^\W\d_]+(?:'[^\W\d_]+)*",
    re.IGNORECASE,
)
_CAMEL_CASE = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_ONSET = re.compile(r"[aeiou]|.[aeiouy]|[bcfgps]l|[bcdfgptw]r|[cgprstwz]h|s[ckmnpqt]|[dkst]w|[gk]n")
_PLURAL_INITIALS = re.compile(r"([A-Z]{2,5})'?s")
_SYMBOLS = {
    "%": ["percent"], "&": ["and"], "+": ["plus", "and"], "@": ["at"], "=": ["equals"], "°": ["degrees", "degree"],
    "#": ["number", "hash", "sharp"], "/": ["", "slash", "per"],
}  # fmt: skip
_CURRENCIES = {"$": "dollar", "€": "euro", "£": "pound"}
_UNITS = {
    "mm": "millimeter", "cm": "centimeter", "m": "meter", "km": "kilometer", "mi": "mile", "mg": "milligram",
    "g": "gram", "kg": "kilogram", "oz": "ounce", "lb": "pound", "lbs": "pound", "ml": "milliliter", "l": "liter",
    "ms": "millisecond", "s": "second", "sec": "second", "min": "minute", "mins": "minute", "h": "hour", "hr": "hour",
    "hrs": "hour", "w": "watt", "kw": "kilowatt", "kwh": "kilowatt hour", "v": "volt", "db": "decibel",
    "kb": "kilobyte", "mb": "megabyte", "gb": "gigabyte", "tsp": "teaspoon", "tbsp": "tablespoon",
}  # fmt: skip
_PLAIN_UNITS = {
    "c": "celsius", "f": "fahrenheit", "hz": "hertz", "khz": "kilohertz", "mhz": "megahertz", "ghz": "gigahertz",
    "ft": "feet", "mph": "miles per hour",
}  # fmt: skip
ABBREVIATIONS = {
    "dr": ["doctor", "drive"], "st": ["street", "saint"], "mt": ["mount"], "rd": ["road"], "ave": ["avenue"],
    "vs": ["versus"], "etc": ["et cetera"], "vol": ["volume"], "rm": ["room"], "apt": ["apartment"],
}  # fmt: skip
ROMAN = {
    tens + ones: 10 * len(tens) + value
    for tens in ("", "X", "XX")
    for value, ones in enumerate(["", "I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX"])
    if tens + ones
}
_FRACTIONS = {"1/2": ["half", "a half"], "1/3": ["a third"], "1/4": ["quarter", "a quarter"], "3/4": ["three quarters"]}


@cache
def _rules(language: str) -> Any:
    from unicode_rbnf import RbnfEngine

    try:
        return RbnfEngine.for_language(language)
    except ValueError:
        raise ValueError(f"there are no rules for saying numbers in the language {language!r}") from None


@lru_cache(4096)
def _spell(number: int, language: str, purpose: str = "CARDINAL") -> str:
    from unicode_rbnf import FormatPurpose

    return " ".join(re.findall(r"[^\s,-]+", _rules(language).format_number(number, FormatPurpose[purpose]).text))


def number_forms(number: float, language: str) -> list[str]:
    """The usual ways to say a number, the plainest first."""
    whole, _, fraction = f"{abs(number):.6f}".rstrip("0").partition(".")
    if language != "en":
        return [_spell(int(number), language) if not fraction else _rules(language).format_number(number).text]
    forms = [_spell(int(whole), language)]
    if (
        joined := re.sub(r"(hundred|thousand|million) (?!.*\b(hundred|thousand|million))", r"\1 and ", forms[0])
    ) != forms[0]:
        forms.append(joined)
    forms += [form.replace("one", "a", 1) for form in forms if re.match("one (hundred|thousand|million)", form)]
    if fraction:
        halves = [f"{form} and a half" for form in forms if fraction == "5" and whole != "0"]
        forms = [f"{form} point {_digits(fraction, language)}" for form in forms] + halves
    return [f"{sign} {form}" for sign in ("minus", "negative") for form in forms] if number < 0 else forms


def short_number_forms(number: float, language: str) -> list[str]:
    """As in "one twenty", "twelve hundred" and "twelve hundred and fifty"."""
    if language != "en" or number != int(number) or not 100 < number < 10_000:
        return []
    hundreds, rest = divmod(int(number), 100)
    forms = [_in_pairs(str(hundreds), f"{rest:02}", "hundred")] if rest else []
    if hundreds > 10 and hundreds % 10:
        head = f"{_spell(hundreds, language)} hundred"
        forms += [f"{head}{joint}{_spell(rest, language)}" for joint in (" ", " and ")] if rest else [head]
    return forms


def _digits(digits: str, language: str) -> str:
    return " ".join(_spell(int(digit), language) for digit in digits)


def _in_pairs(head: str, tail: str, round_word: str) -> str:
    """As years, times and room numbers are read."""
    ending = round_word if tail == "00" else ("oh " if tail[0] == "0" else "") + _spell(int(tail), "en")
    return f"{_spell(int(head), 'en')} {ending}"


def _numeral(piece: str, language: str) -> list[str]:
    english = language == "en"
    if not piece[-1].isdigit():
        return [_spell(int(piece[:-2][-LONGEST_NUMBER:]), language, "ORDINAL")]
    if ":" in piece:
        hours, minutes = piece.split(":")
        if not english:
            return [f"{_spell(int(hours), language)} {_spell(int(minutes), language)}"]
        return list(dict.fromkeys(_in_pairs(hours, minutes, word) for word in ("o'clock", "", "hundred")))
    whole, *fractions = piece.replace(",", "").split(".")
    forms = []
    if len(whole) <= LONGEST_NUMBER:
        forms = number_forms(int(whole), language)
        if english and len(whole) in (3, 4) and whole[0] != "0" and int(whole) % 1000:
            forms.append(_in_pairs(whole[:-2], whole[-2:], "hundred"))
    if len(whole) > 2 or (len(whole) == 2 and whole[0] == "0"):
        forms += [_digits(whole, language)] + [_digits(whole, language).replace("zero", "oh")] * english
    ending = "".join(f" {'point' * english} {_digits(fraction, language)}" for fraction in fractions)
    return list(dict.fromkeys(form + ending for form in forms))


def is_roman(word: str) -> bool:
    """One letter is seldom a numeral, and Vi and Xi are names."""
    return len(word) > 1 and (word in ROMAN or word in ("ii", "iii"))


def _letters(word: str) -> str:
    return " ".join(letter + "." for letter in word)  # the dictionary's form for a letter's name


def _is_letter_and_word(word: str, knows: Callable[[str], bool]) -> bool:
    """As HVAC and WLED are: no English word begins with their first two letters."""
    return len(word) > 3 and not _ONSET.match(word) and (knows(word[1:]) or word[2] in "aeiou")


def _word(piece: str, after_number: bool, language: str, knows: Callable[[str], bool]) -> list[str]:
    lower = piece.lower()
    if language != "en":
        return [lower]
    if is_roman(piece):
        number = ROMAN[piece.upper()]
        return [_spell(number, language), f"the {_spell(number, language, 'ORDINAL')}", _letters(lower)]
    if plural := _PLURAL_INITIALS.fullmatch(piece):
        return [_letters(plural[1].lower()) + "'s", lower]
    forms = ABBREVIATIONS.get(lower, []).copy()
    if after_number and lower in _UNITS:
        forms += [_UNITS[lower] + "s", _UNITS[lower]]
    if after_number and lower in _PLAIN_UNITS:
        forms.append(_PLAIN_UNITS[lower])
    unsayable = not knows(lower) and piece.isascii() and not re.search("[aeiouy]", lower)
    spelled = piece.isalpha() and (
        unsayable
        or len(piece) == 1
        or (piece.isupper() and len(piece) <= (4 if knows(lower) else 6))
        or (len(piece) <= 3 and not knows(lower))
        or (after_number and lower in ("am", "pm"))
    )
    if spelled and piece.isascii():
        forms.append(_letters(lower))
    if not knows(lower) and (piece.isupper() or len(piece) <= 4) and _is_letter_and_word(lower, knows):
        forms.append(f"{lower[0]}. {lower[1:]}")
    if not (spelled and unsayable):
        forms.append(lower)
    return forms


def spoken_forms(token: str, language: str, knows: Callable[[str], bool]) -> list[list[str]]:
    """Each form is a list of plain words. There are none for a token of punctuation alone."""
    if language == "en" and token in _FRACTIONS:
        return [form.split() for form in [*_FRACTIONS[token], _digits(token[::2], language)]]
    pieces = _PIECES.findall(token if knows(token.lower()) else _CAMEL_CASE.sub(" ", token))
    if len(pieces) == 2 and pieces[0] in _CURRENCIES:
        pieces.reverse()
    choices = [["minus", "negative"]] if language == "en" and re.match(r"-\d", token) else []
    after_number = len(pieces) == 1 and len(pieces[0]) > 1 and not (knows(token.lower()) and len(token) > 3)
    for piece in pieces:
        if piece[0].isdecimal():
            choices.append(_numeral(piece, language) if language else [piece])
        elif piece in _SYMBOLS and language == "en":
            choices.append(_SYMBOLS[piece])
        elif piece in _CURRENCIES and language == "en":
            choices.append([_CURRENCIES[piece] + "s", _CURRENCIES[piece]])
        else:
            choices.append(_word(piece, after_number and (len(pieces) > 1 or piece != "am"), language, knows))
        after_number = piece[0].isdecimal() or piece == "°"
    # Trim the longest list of choices until the product is small, so that each piece keeps its likeliest forms.
    while len(list(islice(product(*choices), MOST_FORMS + 1))) > MOST_FORMS:
        index = max(range(len(choices)), key=lambda at: len(choices[at]))
        choices[index] = choices[index][:-1]
    return [words for form in product(*choices) if (words := " ".join(form).split())]

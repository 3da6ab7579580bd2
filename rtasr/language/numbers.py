"""Reads a number from English words or from digits."""

import re

_ONES = "zero one two three four five six seven eight nine".split()  # noqa: SIM905
_TEENS = "ten eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen".split()  # noqa: SIM905
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety".split()  # noqa: SIM905
_VALUES = {word: value for value, word in enumerate(_ONES + _TEENS)} | {
    word: 20 + 10 * i for i, word in enumerate(_TENS)
}
_SCALES = {"million": 10**6, "thousand": 1000, "hundred": 100}
_DIGIT_GROUPS = {word: str(value) for word, value in _VALUES.items()} | {
    "oh": "0",
    "o": "0",
    "nought": "0",
    "niner": "9",
}
_REPEATS = {"double": 2, "triple": 3}


def parse_number(text: str) -> int | float | None:
    """None unless the whole text is one number: "twenty one" is, and "one two" is not."""
    if re.fullmatch(r"-?(0|[1-9]\d{0,17})(\.\d+)?", text):
        return float(text) if "." in text else int(text)
    words = text.lower().replace("-", " ").split()
    if words[:1] in (["minus"], ["negative"]):
        size = parse_number(" ".join(words[1:]))
        return None if size is None else -size
    if words[-3:] == ["and", "a", "half"]:
        words[-3:] = ["point", "five"]
    if "point" not in words:
        return _whole(words)
    whole, digits = _whole(words[: words.index("point")]), words[words.index("point") + 1 :]
    if whole is None or not digits or not set(digits) <= set(_ONES):
        return None
    return float(f"{whole}.{''.join(str(_VALUES[digit]) for digit in digits)}")


def _whole(words: list[str]) -> int | None:
    for name, scale in _SCALES.items():
        if name in words:
            head, tail = words[: words.index(name)], words[words.index(name) + 1 :]
            count = 1 if head == ["a"] else _whole(head)
            rest = _whole(tail[tail[0] == "and" :]) if tail else 0
            return count * scale + rest if count and rest is not None and rest < scale else None
    if len(words) == 2 and words[0] in _TENS and words[1] in _ONES[1:]:
        return _VALUES[words[0]] + _VALUES[words[1]]
    return _VALUES.get(words[0]) if len(words) == 1 else None


def parse_digits(text: str) -> str | None:
    """A code as people read one out: "oh double seven nineteen eighty four" is 0771984. None if it has other words."""
    digits, repeats, after_tens = "", 1, False
    if (number := parse_number(text)) is not None and _SCALES.keys() & set(text.lower().split()):
        return str(number)
    for word in text.lower().replace("-", " ").split():
        if word in _REPEATS:
            repeats, after_tens = _REPEATS[word], False
            continue
        if not (word.isdecimal() or word in _DIGIT_GROUPS):
            return None
        if after_tens and word in _ONES[1:]:
            digits = digits[:-1]
        digits, repeats, after_tens = digits + _DIGIT_GROUPS.get(word, word) * repeats, 1, word in _TENS
    return digits

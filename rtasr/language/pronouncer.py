"""How a written token sounds: by the user's lexicon, the model's, the rules for numbers and symbols, or a guess."""

import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence

from rtasr.acoustic.tree import GARBAGE
from rtasr.language.lexicon import Lexicon, Pronunciation, key, read_entries
from rtasr.storage import StrPath, require

Reading = tuple[Sequence[Pronunciation], ...]  # the spoken words of a token, each with its pronunciations
UserLexicon = StrPath | Mapping[str, str | Sequence[str]]
WILDCARD = "*"  # a token that any speech matches
LONGEST_TOKEN = 100
_EDGE_PUNCTUATION = "\"'.,;:!?()[]{}“”„«»…¿¡"
_AMBIGUOUS = ("ave", "vol", "min", "mins", "sec", "oz", "apt", "ii", "iii")
_INITIALS = re.compile(r"[A-Z]{2,5}'?s|[IVX]+")
_ODD_LETTERS = str.maketrans({"ø": "o", "æ": "ae", "œ": "oe", "ł": "l", "đ": "d", "ð": "th", "þ": "th", "ı": "i"})


class UnknownWord(ValueError):
    pass


def is_sayable(token: str) -> bool:
    return token.isalnum() or token == WILDCARD or bool(re.search(r"[^\W_]|[%&+@=°℃℉№#$€£]", token))


def bare(token: str) -> str:
    """As it is looked up, without the punctuation round it."""
    return key(token).strip(_EDGE_PUNCTUATION + " ")


def tokens(text: str) -> list[str]:
    """Split at spaces. Punctuation that stands alone stays with a neighbour, since nobody says it."""
    found: list[str] = []
    waiting = ""
    for token in text.split():
        if not is_sayable(token):
            waiting += token + " "
        else:
            found.append(waiting + token)
            waiting = ""
    if found and waiting:
        found[-1] += " " + waiting.strip()
    return found


class Pronouncer:
    """Remembers its answers, and in `guessed` the words that no lexicon had."""

    def __init__(
        self, lexicon: Lexicon, guess: Callable[[str], list[Pronunciation]], extra: UserLexicon | None = None
    ) -> None:
        self.lexicon, self.guess = lexicon, guess
        self.guessed: dict[str, list[Pronunciation]] = {}
        self.own = self._read_user_lexicon(extra) if extra is not None else {}
        self._known = dict(self.own)
        self._readings: dict[str, list[Reading]] = {WILDCARD: [([(GARBAGE,)],)]}

    def readings(self, token: str) -> list[Reading]:
        if token not in self._readings:
            self._readings[token] = self._read(token)
        return self._readings[token]

    def teach(self, token: str, pronunciations: Sequence[str]) -> None:
        self.own[token] = [self._numbers(token, phones.split()) for phones in pronunciations]
        self._readings[token] = [(self.own[token],)]

    def can_say(self, token: str) -> bool:
        try:
            return token != WILDCARD and bool(self.readings(token))
        except UnknownWord:
            return False

    def spell(self, phones: Pronunciation) -> str:
        return " ".join(self.lexicon.phones[phone] for phone in phones)

    def _read(self, token: str) -> list[Reading]:
        if len(token) > LONGEST_TOKEN:
            raise UnknownWord(f"{token[:20]!r}... is too long for a word: the limit is {LONGEST_TOKEN} characters")
        word = bare(token)
        for form in (key(token), word):
            if form in self.own:
                return [(self.own[form],)]
        known = self._look_up(word) or self._look_up(key(token))
        readings: list[Reading] = [(known,)] if known else []
        # A short known word may still be initials, a unit or an abbreviation.
        plain = unicodedata.normalize("NFKC", token).replace("’", "'").replace("⁄", "/").strip(_EDGE_PUNCTUATION + " ")
        may_be_short_for = _INITIALS.fullmatch(plain) or (
            len(word) <= 4 and (token.isupper() or word in _AMBIGUOUS or not re.search("[aeiouy]", word))
        )
        if known and not (self.lexicon.language == "en" and may_be_short_for):
            return readings
        from rtasr.language.spoken import is_roman, spoken_forms

        if is_roman(plain) and self.lexicon.language == "en":
            readings = []  # the dictionary has "ee" for II
        for words in spoken_forms(plain, self.lexicon.language, lambda part: bool(self._look_up(key(part)))):
            sounds = tuple(self._look_up(key(part)) or self._derive(key(part)) for part in words)
            if all(sounds) and sounds not in readings:
                readings.append(sounds)
        if not readings:
            raise UnknownWord(f"{token!r} is not in the lexicon and cannot be guessed; give it a pronunciation")
        return readings

    def _look_up(self, word: str) -> list[Pronunciation]:
        if word not in self._known:
            self._known[word] = self.lexicon.get(word)
            if not self._known[word] and not word.isascii():
                self._known[word] = self.lexicon.get(_without_accents(word))
        return self._known[word]

    def _derive(self, word: str) -> list[Pronunciation]:
        if self.lexicon.language == "en" and word.endswith("'s") and (stems := self._look_up(word[:-2])):
            return [stem + self._possessive(stem[-1]) for stem in stems]
        word = word.removesuffix(".")
        if found := self._look_up(word):
            return found
        if guesses := self.guess(word) or self.guess(_without_accents(word)):
            self.guessed[word] = guesses
        return guesses

    def _possessive(self, last: int) -> Pronunciation:
        name = self.lexicon.phones[last]
        sibilant, voiceless = name in ("S", "Z", "SH", "ZH", "CH", "JH"), name in ("P", "T", "K", "F", "TH")
        return self._numbers("'s", ["IH", "Z"] if sibilant else ["S"] if voiceless else ["Z"])

    def _read_user_lexicon(self, extra: UserLexicon) -> dict[str, list[Pronunciation]]:
        if isinstance(extra, Mapping):
            entries = {
                key(word): [phones.split() for phones in ([given] if isinstance(given, str) else given)]
                for word, given in extra.items()
            }
        else:
            entries = read_entries(extra)
        for word, choices in entries.items():
            require(choices and all(choices), f"the lexicon gives {word!r} no phones")
        return {word: [self._numbers(word, phones) for phones in choices] for word, choices in entries.items()}

    def _numbers(self, word: str, names: list[str]) -> Pronunciation:
        phones, numbers = self.lexicon.phones, []
        for name in names:
            forms = [form for form in (name, name.upper().rstrip("012")) if form in phones[2:]]  # CMUdict marks stress
            require(forms, f"{word!r} has the phone {name!r}, which is not one of {' '.join(phones[2:])}")
            numbers.append(phones.index(forms[0]))
        return tuple(numbers)


def _without_accents(word: str) -> str:
    letters = unicodedata.normalize("NFKD", word.translate(_ODD_LETTERS))
    return "".join(letter for letter in letters if not unicodedata.combining(letter))

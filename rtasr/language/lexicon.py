"""Pronouncing dictionaries: as people write them, and as a model stores them."""

import re
import unicodedata
import zlib
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import dropwhile

import numpy as np

from rtasr.acoustic.tree import SPECIAL_PHONES
from rtasr.storage import Array, StrPath, array, read_text, require

Pronunciation = tuple[int, ...]  # of phone numbers
Entries = dict[str, list[list[str]]]  # each word's pronunciations, by phone name
WORDS_PER_PAGE = 160
FIRST_LETTER = 33  # a stored phone is the character with this code plus its number
_FRACTION = re.compile(r"\d*\.\d+(e-?\d+)?|\de-\d+")
_MARK = re.compile(r"#\d+")  # Kaldi's disambiguation symbols
_NOISE = re.compile(r"(sil|spn|nsn|lau|<\w+>|\++\w+\++)(_S)?", re.IGNORECASE)  # the phones of !SIL, <UNK> and such
_QUOTES = str.maketrans("‘’ʼ`´‐‑–—", "'''''----")


def key(word: str) -> str:
    """The form under which a word is looked up."""
    return word.lower() if word.isascii() else unicodedata.normalize("NFKC", word.translate(_QUOTES)).casefold()


def read_entries(path: StrPath) -> Entries:
    """Reads `word PHONE ...` lines, as CMUdict, Sphinx, Kaldi and the Montreal Forced Aligner write them.

    Probabilities before the phones are passed over, and so are the entries for silence and noises.
    """
    lines = []
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if not line.lstrip().startswith((";;", "##", "# ")) and (fields := re.sub(r"\s#(\s.*)?$", "", line).split()):
            lines.append((number, fields[0], fields[1:]))
    # A bare 1 is a phone in some alphabets, so it is a probability only where every line has one.
    weighted = all(rest and (rest[0] == "1" or _FRACTION.fullmatch(rest[0])) for _, _, rest in lines)
    entries: Entries = {}
    for number, word, rest in lines:
        phones = [phone for phone in dropwhile(_FRACTION.fullmatch, rest[weighted:]) if not _MARK.fullmatch(phone)]
        require(phones, f"{path}:{number}: {word!r} has no phones")
        if not all(map(_NOISE.fullmatch, phones)):
            known = entries.setdefault(key(re.sub(r"(?<=.)\(\d+\)$", "", word)), [])
            if phones not in known:
                known.append(phones)
    require(entries, f"{path} holds no pronunciations")
    return entries


@dataclass(eq=False, repr=False)
class Lexicon:
    """Sorted words in compressed pages, so that opening it costs nothing and a look-up unpacks one page."""

    language: str  # whose rules spell out numbers and abbreviations; empty for none
    phones: list[str]
    headwords: list[str]  # the first of each page
    offsets: Array = array("i4", "pages + 1")
    pages: Array = array("u1", "bytes")

    def __post_init__(self) -> None:
        require(len(self.offsets) == len(self.headwords) + 1, "the lexicon's index is malformed")

    @classmethod
    def build(cls, entries: Mapping[str, Sequence[Sequence[str]]], language: str = "") -> "Lexicon":
        used = {phone for choices in entries.values() for phones in choices for phone in phones}
        phones, words = SPECIAL_PHONES + sorted(used - set(SPECIAL_PHONES)), sorted(entries)
        letters = {phone: chr(FIRST_LETTER + number) for number, phone in enumerate(phones)}
        pages = []
        for first in range(0, len(words), WORDS_PER_PAGE):
            page = words[first : first + WORDS_PER_PAGE]
            sounds = [" ".join("".join(map(letters.__getitem__, choice)) for choice in entries[word]) for word in page]
            pages.append(zlib.compress(("\n".join(page) + "\t" + "\n".join(sounds)).encode(), 9))
        offsets = np.cumsum([0, *map(len, pages)], dtype="i4")
        return cls(language, phones, words[::WORDS_PER_PAGE], offsets, np.frombuffer(b"".join(pages), "u1"))

    def get(self, word: str) -> list[Pronunciation]:
        """Of a word in the form that `key` gives; empty if it is unknown."""
        if not (page := bisect_right(self.headwords, word)):
            return []
        words, sounds = self._page(page - 1)
        return self._decode(sounds[words.index(word)]) if word in words else []

    def items(self) -> Iterator[tuple[str, list[Pronunciation]]]:
        for page in range(len(self.headwords)):
            for word, sounds in zip(*self._page(page), strict=True):
                yield word, self._decode(sounds)

    def _page(self, page: int) -> tuple[list[str], list[str]]:
        try:
            text = zlib.decompress(self.pages[self.offsets[page] : self.offsets[page + 1]].data).decode()
        except zlib.error:
            raise ValueError("the model's lexicon is damaged") from None
        words, sounds = (half.split("\n") for half in text.partition("\t")[::2])
        require(len(words) == len(sounds), "the model's lexicon is damaged")
        return words, sounds

    @staticmethod
    def _decode(sounds: str) -> list[Pronunciation]:
        return [tuple([ord(letter) - FIRST_LETTER for letter in choice]) for choice in sounds.split(" ") if choice]

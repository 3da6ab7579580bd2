"""How large a grammar may be, counted in what it costs to compile: spoken words, not written ones."""

import re
from collections import Counter
from collections.abc import Iterable

MOST_WORDS = 400_000  # on all the arcs of a grammar
MOST_VOCABULARY = 100_000  # in all the readings of its different tokens, each of which must be worked out
WORDS_PER_DIGIT = 7  # a long number is read in up to six ways
LETTERS_PER_WORD = 12
_LONG_NUMBER = re.compile(r"\d{3,}")
_PART = re.compile(r"\d|[^\W\d_]+(?:'[^\W\d_]+)?")


def spoken_size(token: str) -> int:
    """About how many words its readings have together, without looking it up."""
    if token.isalpha():
        return 1 + len(token) // LETTERS_PER_WORD
    digits = sum(map(len, _LONG_NUMBER.findall(token)))
    return max(1, len(_PART.findall(token))) + len(token) // LETTERS_PER_WORD + (WORDS_PER_DIGIT - 1) * digits


def check_size(tokens: Iterable[str], what: str) -> None:
    """`tokens` has each as often as it will be compiled."""
    words = vocabulary = 0
    for token, count in Counter(tokens).items():
        size = spoken_size(token)
        words, vocabulary = words + size * count, vocabulary + size
        if words > MOST_WORDS:
            raise ValueError(f"{what} is too large: it has over {MOST_WORDS:,} spoken words")
        if vocabulary > MOST_VOCABULARY:
            raise ValueError(
                f"{what} is too large: its different words and numbers are said in over {MOST_VOCABULARY:,} words"
            )


def template_words(text: str) -> list[str]:
    """Of JSGF or hassil's templates, without the names of rules and lists."""
    return re.findall(r"[^][\s;=|*+()<>{}]+", re.sub(r"<[^<>\s]*>|\{[^{}]*\}", " ", text))

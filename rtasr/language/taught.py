"""Taught words as list values.

In an automaton, one token stands for all the words of a Templates, and has all their pronunciations. The search only
finds where such a word is; which one it is, if any, the takes then say.
"""

from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    from rtasr.templates.store import Templates

Taught: TypeAlias = "dict[str, Templates]"  # by token


def taught_token(number: int) -> str:
    """It shows in partial results, before the word is known."""
    return f"⟨taught{number + 1 if number else ''}⟩"


def with_names(words: list[str], taught: Taught) -> str:
    """A sentence of the grammar, with the first of its words for each such token."""
    return " ".join([next(iter(taught[word].words)) if word in taught else word for word in words])

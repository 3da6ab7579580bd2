"""The phone set, and the decision tree that ties triphone states to pdfs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rtasr.ext.acoustic.tree import TreeWalker
from rtasr.storage import Array, array, require

SILENCE, GARBAGE = 0, 1  # the first two phones, and their pdfs
SPECIAL_PHONES = ["<silence>", "<garbage>"]
STATES = 3
INSIDE, FIRST, LAST, ALONE = range(4)  # a phone's place in its word; a unit is 4 phone + place
LEFT, RIGHT, PLACE = range(3)  # what a question asks about


def phone_of(units: Array) -> Array:
    return units >> 2


@dataclass(eq=False, repr=False)
class ContextTree:
    """A branch is a later node's index, or the complement (~) of a pdf."""

    phones: list[str]
    roots: Array = array("i4", "phones", STATES)
    nodes: Array = array("i4", "tree nodes", 4)  # what it asks about, its set, and the branches for yes and no
    sets: Array = array("?", "tree sets", "tree values")

    def __post_init__(self) -> None:
        about, sets, branches = self.nodes[:, 0], self.nodes[:, 1], self.nodes[:, 2:]
        later = (branches > np.arange(len(branches))[:, None]) & (branches < len(branches))
        require(
            self.phones[:2] == SPECIAL_PHONES
            and len(self.roots) == len(self.phones) < 1 << 14
            and self.sets.shape[1] >= max(len(self.phones), 4)
            and np.all((about >= LEFT) & (about <= PLACE) & (sets >= 0) & (sets < len(self.sets)))
            and np.all((branches < 0) | later)
            and self.roots.max() < len(branches),
            "the context tree is malformed",
        )

    @classmethod
    def monophones(cls, phones: list[str]) -> "ContextTree":
        pdfs = np.arange(len(phones) * STATES).reshape(-1, STATES) + 2 - 2 * STATES
        pdfs[SILENCE], pdfs[GARBAGE] = SILENCE, GARBAGE
        return cls(phones, (~pdfs).astype("i4"), np.zeros((0, 4), "i4"), np.zeros((0, max(len(phones), 4)), bool))

    @cached_property
    def pdf_count(self) -> int:
        return 1 + int(~min(self.roots.min(), self.nodes[:, 2:].min(initial=0)))

    @cached_property
    def phone_of_pdf(self) -> Array:
        phones = np.zeros(self.pdf_count, int)
        branches, owners = self.roots.ravel(), np.repeat(np.arange(len(self.roots)), STATES)
        while len(branches):
            phones[~branches[branches < 0]] = owners[branches < 0]
            branches, owners = self.nodes[branches[branches >= 0], 2:].ravel(), np.repeat(owners[branches >= 0], 2)
        return phones

    def walker(self) -> TreeWalker:
        return TreeWalker(self.roots, self.nodes, self.sets.view("u1"))

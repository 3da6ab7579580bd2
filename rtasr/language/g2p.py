"""Guesses pronunciations from spelling, with an n-gram over graphones: a letter and the 0, 1 or 2 phones it makes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rtasr.ext.language.g2p import best_graphones
from rtasr.ext.language.ngram import Ngrams
from rtasr.language.lexicon import Pronunciation
from rtasr.language.ngrams import make_trie
from rtasr.storage import Array, array

COST_STEP = 0.125  # nats
NEAR_BEST = 2.0
MOST_GUESSES = 3


@dataclass(eq=False, repr=False)
class G2p:
    letters: str
    ranges: Array = array("i4", "letters", 2)  # each letter's graphones
    sounds: Array = array("u2", "graphones", 2)  # phones, or 0
    child_counts: Array = array("u2", "n-grams")
    symbols: Array = array("u2", "n-grams")
    costs: Array = array("u1", "n-grams")
    backoffs: Array = array("i1", "n-grams")

    @cached_property
    def _ngrams(self) -> Ngrams:
        return make_trie(
            self.child_counts, self.symbols, self.costs * np.float32(COST_STEP), self.backoffs * np.float32(COST_STEP)
        )

    def guess(self, word: str) -> list[Pronunciation]:
        """The likeliest pronunciations, best first; none if the word has a letter that the lexicon never had."""
        letters = [self.letters.find(letter) for letter in word]
        if not letters or min(letters) < 0:
            return []
        guesses: dict[Pronunciation, float] = {}
        for cost, graphones in best_graphones(self._ngrams, self.ranges[letters]):
            if cost > min(guesses.values(), default=cost) + NEAR_BEST or len(guesses) == MOST_GUESSES:
                break
            if phones := tuple(filter(None, self.sounds[graphones].ravel().tolist())):
                guesses.setdefault(phones, cost)
        return list(guesses)

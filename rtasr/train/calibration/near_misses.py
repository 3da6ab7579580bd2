"""Phrases that are nearly what was said, as "lock the door" is nearly "unlock the door"."""

from collections.abc import Iterable

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import Levenshtein

from rtasr.language.pronouncer import Pronouncer

NEIGHBOURS = 6  # of a word, that one is drawn from
LEAST_PHONES = 3  # of words that are dropped or added; fluent speech hides shorter ones


class NearMisses:
    def __init__(self, words: Iterable[str], pronouncer: Pronouncer, random: np.random.Generator) -> None:
        self.pronouncer, self.random = pronouncer, random
        self.sounds = {word: self._sounds(word)[0] for word in words if pronouncer.can_say(word)}
        self.long_words = [word for word, sound in self.sounds.items() if len(sound) >= LEAST_PHONES] or [*self.sounds]

    def of(self, text: str) -> str:
        """With one word changed for a neighbour or for any other, or with words dropped or added. Or else, empty."""
        said, random = text.split(), self.random
        sizes = np.array([len(self._sounds(word)[0]) for word in said])
        place, draw = int(np.argmax(np.minimum(sizes, 4) + 3 * random.random(len(said)))), random.random()
        other = self.long_words[random.integers(len(self.long_words))]
        if draw < 0.3 and len(said) > 1:
            count = int(random.integers(1, min(4, len(said))))
            first = int(random.choice([0, len(said) - count, len(said) - count, min(place, len(said) - count)]))
            dropped = slice(first, first + count)
            said[dropped] = [] if sizes[dropped].sum() >= LEAST_PHONES else said[dropped]
        elif draw < 0.38:
            said.insert(random.integers(len(said) + 1), other)
        else:
            said[place] = self.neighbour(said[place]) if draw < 0.85 else other
        return "" if (near := " ".join(said)) == text else near

    def neighbour(self, word: str) -> str:
        """One that sounds alike, but neither the same nor just inflected; or else the word itself."""
        own = self._sounds(word)
        found = process.extract(own[0], self.sounds, scorer=Levenshtein.distance, limit=4 * NEIGHBOURS)
        others = [
            other
            for _, _, other in found
            if not any(a in (b, b[:-1]) or a[:-1] == b for a in own for b in self._sounds(other))
        ][:NEIGHBOURS]
        return others[self.random.integers(len(others))] if others else word

    def _sounds(self, word: str) -> list[str]:
        """Its pronunciations, with a character for each phone."""
        first, *later = self.pronouncer.readings(word)[0]
        return ["".join(map(chr, sum((choices[0] for choices in later), phones))) for phones in first]

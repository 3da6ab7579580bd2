"""Combines what several models made of one recording. Each method takes their lattices and returns word numbers."""

from collections import defaultdict
from collections.abc import Sequence
from math import inf
from typing import NamedTuple

import numpy as np

from rtasr.ext.lattice import expectations
from rtasr.search.decoder import Hypothesis, Lattice
from rtasr.search.evidence import POSTERIOR_SCALE
from rtasr.storage import Array

NOTHING = -1  # an empty slot, or silence
LENGTH_DISCOUNT = 0.05


class Opinion(NamedTuple):
    lattice: Lattice
    hypotheses: Sequence[Hypothesis]  # best first

    def sentences(self) -> list[tuple[tuple[int, ...], float]]:
        """Each with its posterior among the hypotheses."""
        weights = np.exp([POSTERIOR_SCALE * (self.hypotheses[0].cost - one.cost) for one in self.hypotheses])
        return [(tuple(one.words), share) for one, share in zip(self.hypotheses, weights / weights.sum(), strict=True)]


def rover(opinions: Sequence[Opinion]) -> list[int]:
    """Aligns all the hypotheses into slots, likeliest first, and takes the word with the most votes in each."""
    slots: list[dict[int, float]] = []
    cast = 0.0
    for words, vote in sorted((one for opinion in opinions for one in opinion.sentences()), key=lambda one: -one[1]):
        slots = _merged(slots, words, vote, cast)
        cast += vote
    return [word for slot in slots if (word := max(slot, key=slot.__getitem__)) != NOTHING]


def _merged(slots: list[dict[int, float]], words: Sequence[int], vote: float, cast: float) -> list[dict[int, float]]:
    costs = [list(map(float, range(len(words) + 1)))]
    for slot in slots:
        skip, above = 0.01 if NOTHING in slot else 1, costs[-1]
        row = [above[0] + skip]
        for j, word in enumerate(words):
            row.append(min(above[j] + (word not in slot), above[j + 1] + skip, row[j] + 1))
        costs.append(row)
    merged, i, j = [], len(slots), len(words)
    while i or j:
        if i and j and costs[i][j] == costs[i - 1][j - 1] + (words[j - 1] not in slots[i - 1]):
            i, j, slot, word = i - 1, j - 1, slots[i - 1], words[j - 1]
        elif j and costs[i][j] == costs[i][j - 1] + 1:
            j, slot, word = j - 1, {NOTHING: cast} if cast else {}, words[j - 1]
        else:
            i, slot, word = i - 1, slots[i - 1], NOTHING
        merged.append(slot | {word: slot.get(word, 0) + vote})
    return merged[::-1]


def summed_posteriors(opinions: Sequence[Opinion]) -> list[int]:
    """A sum and not a product, so that a sentence which one lattice lacks is not vetoed."""
    totals: dict[tuple[int, ...], float] = defaultdict(float)
    for opinion in opinions:
        for words, share in opinion.sentences():
            totals[words] += share
    return list(max(totals, key=totals.__getitem__))


def word_arcs(lattice: Lattice) -> dict[tuple[int, int, int], float]:
    """The posterior of each (word, start, end). Silence is a word here."""
    segments, links = lattice
    scores = -POSTERIOR_SCALE * (segments["acoustic"].astype(float) + segments["graph"])
    posteriors = expectations(links, scores, np.zeros(len(scores)))[0]
    closes = (segments["word"] >= 0) | (segments["unit"] == 0)
    sources: list[list[int]] = [[] for _ in segments]
    for source, target in links.tolist():
        sources[target].append(source)
    arriving, began = np.zeros(len(scores)), list[dict[int, float]]()
    arcs: dict[tuple[int, int, int], float] = defaultdict(float)
    for index, (start, end, word) in enumerate(
        zip(*(segments[name].tolist() for name in ("start", "end", "word")), strict=True)
    ):
        weights = [arriving[source] + scores[source] for source in sources[index]]
        arriving[index] = np.logaddexp.reduce(weights) if weights else 0
        starts: dict[int, float] = defaultdict(float) if weights else {start: 1}  # of the word that this segment is in
        for source, weight in zip(sources[index], weights, strict=True):
            for time, share in ({start: 1} if closes[source] else began[source]).items():
                starts[time] += share * np.exp(weight - arriving[index])
        began.append(starts)
        for time, share in starts.items() if closes[index] else ():
            arcs[word, time, end] += share * posteriors[index]
    return arcs


def least_frame_error(opinions: Sequence[Opinion], discount: float = LENGTH_DISCOUNT) -> list[int]:
    """The path through all lattices' words, joined where their times meet, with the fewest expected wrong frames."""
    frames = max(int(opinion.lattice.segments["end"][-1]) for opinion in opinions)
    presence: dict[int, Array] = defaultdict(lambda: np.zeros(frames + 1))
    union = set()
    for opinion in opinions:
        for (word, start, end), posterior in word_arcs(opinion.lattice).items():
            presence[word][start + 1 : end + 1] += posterior / len(opinions)
            union.add((end, start, word))
    right = {word: np.cumsum(values) for word, values in presence.items()}
    best: dict[int, tuple[float, tuple[int, ...]]] = {0: (0.0, ())}
    for end, start, word in sorted(union):
        if start in best:
            cost = best[start][0] + (end - start - right[word][end] + right[word][start]) / (
                1 + discount * (end - start - 1)
            )
            if cost < best.get(end, (inf,))[0]:
                best[end] = cost, best[start][1] + (word,) * (word != NOTHING)
    return list(best[frames][1])


METHODS = {"rover": rover, "posteriors": summed_posteriors, "frame-error": least_frame_error}

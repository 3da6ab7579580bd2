"""Combines what several models made of one recording. Each method returns word numbers.

All work on each lattice's best paths: only those have had the whole language model, and not just its bigrams.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import inf

import numpy as np

from rtasr.confidence.evidence import posteriors
from rtasr.search.decoder import Hypothesis
from rtasr.storage import Array

NOTHING = -1  # an empty slot, or silence
LENGTH_DISCOUNT = 0.05


Opinion = Sequence[Hypothesis]  # one model's, best first


def _weighted(opinions: Sequence[Opinion]) -> Iterator[tuple[Hypothesis, float]]:
    """Each hypothesis, with its posterior among its own model's."""
    for opinion in opinions:
        yield from zip(opinion, posteriors(opinion), strict=True)


def rover(opinions: Sequence[Opinion]) -> list[int]:
    """Aligns all the hypotheses into slots, likeliest first, and takes the word with the most votes in each."""
    slots: list[dict[int, float]] = []
    cast = 0.0
    for hypothesis, vote in sorted(_weighted(opinions), key=lambda one: -one[1]):
        slots = _merged(slots, hypothesis.words, vote, cast)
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
    for hypothesis, share in _weighted(opinions):
        totals[tuple(hypothesis.words)] += share
    return list(max(totals, key=totals.__getitem__))


def word_arcs(path: Array) -> list[tuple[int, int, int]]:
    """(word, start, end), with no gaps: silence is a word here."""
    closing = path[(path["word"] >= 0) | (path["unit"] == 0)]
    ends = closing["end"].tolist()
    return list(zip(closing["word"].tolist(), [0, *ends], ends, strict=False))


def least_frame_error(opinions: Sequence[Opinion], discount: float = LENGTH_DISCOUNT) -> list[int]:
    """The path through all hypotheses' words, joined where their times meet, with the fewest expected wrong frames."""
    frames = max(word_arcs(opinion[0].path)[-1][2] for opinion in opinions)
    presence: dict[int, Array] = defaultdict(lambda: np.zeros(frames + 1))
    union = set()
    for hypothesis, share in _weighted(opinions):
        for word, start, end in word_arcs(hypothesis.path):
            presence[word][start + 1 : end + 1] += share / len(opinions)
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

"""Back-off n-gram models over numbered symbols, and their estimation by modified Kneser-Ney."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rtasr.ext.language.ngram import Ngrams
from rtasr.storage import Array

START, STOP = 0, 1  # the first two symbols
IMPOSSIBLE = 99 * np.log(10)


class NgramTable(NamedTuple):
    """Unigrams in symbol order, then each longer order sorted by parent and symbol. Costs are in nats."""

    parents: Array  # the n-gram without its last symbol, or -1
    symbols: Array
    costs: Array
    backoffs: Array

    def child_counts(self) -> Array:
        return np.bincount(self.parents[self.parents >= 0], minlength=len(self.parents))

    def trie(self) -> Ngrams:
        return make_trie(self.child_counts(), self.symbols, self.costs, self.backoffs)


def make_trie(child_counts: Array, symbols: Array, costs: Array, backoffs: Array) -> Ngrams:
    children = np.cumsum(np.concatenate([[len(symbols) - child_counts.sum(dtype=int)], child_counts]), dtype="i4")
    return Ngrams(costs.astype("f4"), backoffs.astype("f4"), symbols.astype("i4"), children, START, STOP)


def estimate(sentences: Sequence[Sequence[int]], size: int, order: int, most: int | None = None) -> NgramTable:
    """Of symbols from 2 to `size` - 1. With `most`, only that many n-grams are kept: those that matter most."""
    text = np.array([symbol for sentence in sentences for symbol in (START, *sentence, STOP)])
    parents, symbols, suffixes, counts, bounds = _count(text, size, order)
    # Below the top order, an n-gram counts once for each symbol that it follows, unless it opens a sentence.
    continuations = np.bincount(suffixes[size:], minlength=len(symbols))
    adjusted = np.where(continuations > 0, continuations, counts).astype(float)
    adjusted[START] = 0
    probabilities = np.zeros(len(symbols))
    for first, end in itertools.pairwise(bounds):
        level, context = adjusted[first:end], parents[first:end] + 1
        discounts = _discounts(level)[np.minimum(level, 3).astype(int)]
        lower = probabilities[suffixes[first:end]] if first else np.where(np.arange(size) == START, 0, 1 / (size - 1))
        spare, total = np.bincount(context, discounts)[context], np.bincount(context, level)[context]
        probabilities[first:end] = (level - discounts + spare * lower) / total
    kept = np.ones(len(symbols), bool)
    if most is not None and most < len(symbols):
        kept = _worth_keeping(parents, suffixes, counts, probabilities, bounds, most)
    longer = np.flatnonzero(kept & (parents >= 0))
    left = 1 - np.bincount(parents[longer], probabilities[longer], len(symbols))
    left_below = 1 - np.bincount(parents[longer], probabilities[suffixes[longer]], len(symbols))
    backoffs = np.log(np.maximum(left_below, 1e-12) / np.maximum(left, 1e-12))
    costs = -np.log(np.maximum(probabilities, np.exp(-IMPOSSIBLE)))
    numbers = np.append(np.cumsum(kept) - 1, -1)
    return NgramTable(numbers[parents[kept]], symbols[kept], costs[kept], backoffs[kept])


def _count(text: Array, size: int, order: int) -> tuple[Array, Array, Array, Array, list[int]]:
    """Each n-gram's parent, last symbol, suffix and count, and where each order begins."""
    none = np.full(size, -1)
    levels, bounds = [(none, np.arange(size), none, np.bincount(text, minlength=size))], [0, size]
    ending = text  # the longest n-gram so far that ends at each place, or -1
    for _ in range(1, order):
        places = 1 + np.flatnonzero((ending[:-1] >= 0) & (text[1:] != START))
        if not len(places):
            break
        packed = ending[places - 1].astype(np.int64) * size + text[places]  # numpy's own integers may have 32 bits
        keys, first, inverse, counts = np.unique(packed, True, True, True)
        levels.append(((keys // size).astype(int), (keys % size).astype(int), ending[places[first]], counts))
        ending = np.full(len(text), -1)
        ending[places] = bounds[-1] + inverse
        bounds.append(bounds[-1] + len(keys))
    parents, symbols, suffixes, counts = map(np.concatenate, zip(*levels, strict=True))
    return parents, symbols, suffixes, counts, bounds


def _discounts(counts: Array) -> Array:
    """For counts of 0, 1, 2 and more (Chen and Goodman)."""
    seen = np.bincount(np.minimum(counts, 5).astype(int), minlength=6)[1:5]
    if seen.min() == 0:
        return np.array([0, 0.5, 1, 1.5])
    ranks = np.arange(1, 4)
    return np.append(
        0, (ranks - (ranks + 1) * seen[0] / (seen[0] + 2 * seen[1]) * seen[1:] / seen[:-1]).clip(0.1, ranks - 0.05)
    )


def _worth_keeping(
    parents: Array, suffixes: Array, counts: Array, probabilities: Array, bounds: list[int], most: int
) -> Array:
    size = bounds[1]
    worth = np.full(len(parents), np.inf)
    ratios = probabilities[size:] / probabilities[suffixes[size:]]
    worth[size:] = counts[size:] * np.log(ratios)
    for first, end in reversed(list(itertools.pairwise(bounds))):  # an n-gram needs its parent and suffix
        np.maximum.at(worth, parents[first:end], worth[first:end])
        np.maximum.at(worth, suffixes[first:end], worth[first:end])
    return worth >= np.sort(worth)[-most]

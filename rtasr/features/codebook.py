"""Vector quantisation by the algorithm of Linde, Buzo and Gray, for any distortion measure."""

from typing import Protocol

import numpy as np

from rtasr.storage import Array

SPLIT_STEP = 0.01  # of a cell's standard deviation
CONVERGED = 1e-3
MOST_ITERATIONS = 30


class Measure(Protocol):
    def distances(self, rows: Array, codewords: Array) -> Array:
        """(rows, codewords)"""

    def centroid(self, rows: Array) -> Array: ...


class SquaredError:
    def distances(self, rows: Array, codewords: Array) -> Array:
        return np.maximum(0, (rows**2).sum(axis=1)[:, None] - 2 * rows @ codewords.T + (codewords**2).sum(axis=1))

    def centroid(self, rows: Array) -> Array:
        return rows.mean(axis=0)


def nearest(rows: Array, codewords: Array, measure: Measure) -> tuple[Array, Array]:
    """Each row's codeword, and its distortion."""
    labels, distortions = [], []
    for first in range(0, len(rows), 4096):
        distances = measure.distances(rows[first : first + 4096], codewords)
        labels.append(distances.argmin(axis=1))
        distortions.append(distances[np.arange(len(distances)), labels[-1]])
    return np.concatenate(labels), np.concatenate(distortions)


def _cells(rows: Array, labels: Array, count: int) -> list[Array]:
    return np.split(rows[np.argsort(labels, kind="stable")], np.cumsum(np.bincount(labels, minlength=count))[:-1])


def refine(rows: Array, codewords: Array, measure: Measure) -> tuple[Array, Array, Array]:
    """Lloyd's iteration. Returns the codewords whose cells are not empty, and each row's codeword and distortion."""
    labels, distortions = nearest(rows, codewords, measure)
    for _ in range(MOST_ITERATIONS):
        before = distortions.sum()
        codewords = np.array([measure.centroid(cell) for cell in _cells(rows, labels, len(codewords)) if len(cell)])
        labels, distortions = nearest(rows, codewords, measure)
        if before - distortions.sum() <= CONVERGED * before:
            break
    used, labels = np.unique(labels, return_inverse=True)
    return codewords[used], labels, distortions


def lbg(rows: Array, size: int, measure: Measure | None = None) -> tuple[Array, Array]:
    """At most `size` codewords, and each row's. The worst cells split first, which also refills any that emptied."""
    measure = measure or SquaredError()
    codewords, labels, distortions = refine(rows, measure.centroid(rows)[None], measure)
    while len(codewords) < size:
        cells, count = _cells(rows, labels, len(codewords)), len(codewords)
        worst = np.argsort(-np.bincount(labels, distortions))[: size - count]
        # A step towards a member keeps the codeword valid under any measure, as a step along the axes might not.
        farthest = np.array([cells[cell][distortions[labels == cell].argmax()] for cell in worst])
        twins = codewords[worst] + SPLIT_STEP * (farthest - codewords[worst])
        codewords, labels, distortions = refine(rows, np.vstack([codewords, twins]), measure)
        if len(codewords) <= count:
            break
    return codewords, labels

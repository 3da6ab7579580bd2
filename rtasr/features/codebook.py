"""Vector quantisation by the algorithm of Linde, Buzo and Gray, under the squared error."""

import numpy as np

from rtasr.storage import Array

SPLIT_STEP = 0.01  # of the way to a cell's farthest member
CONVERGED = 1e-3
MOST_ITERATIONS = 30
MOST_ROWS = 100  # for each codeword; more teach it nothing


def nearest(rows: Array, codewords: Array) -> tuple[Array, Array]:
    """Each row's codeword, and its distortion."""
    labels, halves = [], (codewords**2).sum(axis=1) / 2
    for first in range(0, len(rows), 4096):
        labels.append((halves - rows[first : first + 4096] @ codewords.T).argmin(axis=1))
    found = np.concatenate(labels)
    return found, ((rows - codewords[found]) ** 2).sum(axis=1)


def centroids(rows: Array, labels: Array) -> Array:
    """Of the cells that are not empty."""
    order = np.argsort(labels, kind="stable")
    firsts = np.flatnonzero(np.diff(labels[order], prepend=-1))
    return np.add.reduceat(rows[order], firsts) / np.diff(firsts, append=len(rows)).astype(rows.dtype)[:, None]


def refine(rows: Array, codewords: Array) -> Array:
    """Lloyd's iteration. It drops the codewords whose cells empty."""
    before = np.inf
    for _ in range(MOST_ITERATIONS):
        labels, distortions = nearest(rows, codewords)
        codewords = centroids(rows, labels)
        if distortions.sum() >= (1 - CONVERGED) * before:
            break
        before = distortions.sum()
    return codewords


def lbg(rows: Array, size: int) -> tuple[Array, Array]:
    """At most `size` codewords, and each row's. The worst cells split first, which makes up for any that emptied."""
    sample = rows[:: 1 + len(rows) // (MOST_ROWS * max(size, 256))]
    codewords, count = sample.mean(axis=0, keepdims=True), 0
    while count < len(codewords) < size:
        count, (labels, distortions) = len(codewords), nearest(sample, codewords)
        farthest, order = np.zeros(count, int), np.argsort(distortions)
        farthest[labels[order]] = order
        worst = np.argsort(-np.bincount(labels, distortions, count))[: size - count]
        twins = codewords[worst] + SPLIT_STEP * (sample[farthest[worst]] - codewords[worst])
        codewords = refine(sample, np.vstack([codewords, twins]))
    used, labels = np.unique(nearest(rows, codewords)[0], return_inverse=True)
    return codewords[used], labels

"""Logistic regression by Newton's method."""

from collections.abc import Mapping, Sequence

import numpy as np

from rtasr.confidence.classifier import Logistic
from rtasr.storage import Array

ITERATIONS = 40


def fit_logistic(
    evidence: Sequence[Mapping[str, float]],
    labels: Sequence[bool],
    prior: Logistic,
    strength: float = 3.0,
    weights: Array | None = None,
) -> Logistic:
    """The weights are drawn towards the prior's, so that few examples, or none, leave them near it."""
    if not evidence:
        return prior
    names, known = list(evidence[0]), dict(zip(prior.names, prior.weights, strict=True))
    rows, targets = np.array([[*map(one.__getitem__, names), 1] for one in evidence]), np.array(labels, float)
    counts = np.ones(len(rows)) if weights is None else weights
    start = np.array([*(known.get(name, 0) for name in names), prior.bias], float)

    def loss(values: Array) -> float:
        return (
            counts @ (np.logaddexp(0, rows @ values) - targets * (rows @ values))
            + strength * np.sum((values - start) ** 2) / 2
        )

    values = start
    for _ in range(ITERATIONS):
        chances = np.exp(-np.logaddexp(0, -rows @ values))
        curvature = (rows.T * (counts * chances * (1 - chances))) @ rows + strength * np.eye(len(start))
        step = np.linalg.solve(curvature, rows.T @ (counts * (targets - chances)) + strength * (start - values))
        values = min((values + step / 4**halvings for halvings in range(6)), key=loss)
    return Logistic(names, values[:-1].tolist(), float(values[-1]))

"""Calibration: every confidence is fitted here, by logistic regression and Newton's method."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from rtasr.confidence.classifier import Logistic
from rtasr.storage import Array

ITERATIONS = 40


class Outcome(NamedTuple):
    evidence: Mapping[str, float]
    right: bool
    occasion: tuple[object, ...] = ()  # the same for all the candidates that one stretch of speech raises


def acceptance(judge: Logistic, outcomes: Sequence[Outcome]) -> str:
    right, wrong = ([judge(one.evidence) >= 0.5 for one in outcomes if one.right == side] for side in (True, False))
    return f"accepts {sum(right)} of {len(right)} right results and {sum(wrong)} of {len(wrong)} wrong ones"


def fit_confidence(
    outcomes: Sequence[Outcome], prior: Logistic, strength: float = 3.0, weights: Array | None = None
) -> Logistic:
    """Minimises sum_n weights_n (log(1 + e^(w x_n)) - right_n w x_n) + strength |w - prior|^2 / 2.

    So few examples, or none, leave the weights near the prior's.
    """
    if not outcomes:
        return prior
    names, known = list(outcomes[0].evidence), dict(zip(prior.names, prior.weights, strict=True))
    rows = np.array([[*map(one.evidence.__getitem__, names), 1] for one in outcomes])
    targets = np.array([one.right for one in outcomes], float)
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

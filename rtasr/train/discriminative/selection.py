"""Data selection for discriminative training, as weights that multiply: on utterances, phone arcs and frames.

They apply after the forward-backward pass, so that the posteriors stay those of the whole lattice.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rtasr.acoustic.tree import ContextTree, phone_of
from rtasr.ext.search.lattice import best_paths
from rtasr.ext.train.arcs import spread
from rtasr.ext.train.statistics import Accumulator
from rtasr.search.decoder import Lattice
from rtasr.storage import Array, require
from rtasr.train.discriminative.criteria import ACOUSTIC_SCALE, ArcGradients
from rtasr.train.gmm.likelihood import Occupancy

METHODS = ("ul", "fl", "ifl", "impe", "us", "usv", "ps", "psv", "sps", "fs", "fsv")
N_BEST = 10  # word strings in utterance-level boosting
WEIGHT_RANGE = (0.2, 5)  # boosting would otherwise seek out the wrong transcripts
KEPT_GRADIENT = 0.7  # share of the arcs' absolute weight that the first margin keeps
ENTROPY_THRESHOLD = 0.05
MARGIN_BINS = np.linspace(0, 20, 2001)


def parse_methods(text: str) -> tuple[str, ...]:
    methods = tuple(part for part in text.lower().replace(",", "+").split("+") if part)
    for method in methods:
        require(method in METHODS, f"data selection must be some of {', '.join(METHODS)}, joined by +; not {method!r}")
    require("impe" not in methods or {"fl", "ifl"} & set(methods), "impe goes with fl or ifl")
    return methods


class Survey(NamedTuple):
    """What the thresholds are set from."""

    accuracies: list[float]  # expected, per reference phone, of each utterance
    margins: Array  # absolute weight of the arcs in each bin of absolute advantage
    frame_loss: Array  # AdaBoost's pseudo-loss over (frame, wrong phone) pairs, and their number
    nbest: list[tuple[int, Array]]  # each recording's posteriors of its reference, then of its N best; NaN for none


class PhonePosteriors:
    def __init__(self, tree: ContextTree) -> None:
        self.phones, self.of_pdf = len(tree.phones), tree.phone_of_pdf

    def table(self, lattice: Lattice, gradients: ArcGradients, reference: Array) -> tuple[Array, Array]:
        """P_t(k) (frames, phones), the summed posteriors of phone k's arcs at t; and P_t(reference)."""
        frames, pdfs, weights = spread(lattice.segments, gradients.posteriors, len(self.of_pdf))
        truth = lattice.segments[reference]
        right = np.repeat(phone_of(truth["unit"]), truth["end"] - truth["start"])
        cells = frames * self.phones + self.of_pdf[pdfs]
        table = np.bincount(cells, weights, len(right) * self.phones).reshape(len(right), -1)
        return table, table[np.arange(len(right)), right]


def frame_loss(right: Array, phones: int) -> Array:
    """sum_t (1 - P_t(reference) + mean P_t(wrong phone)) / 2, and the number of frames."""
    return np.array([(1 - right + (1 - right) / (phones - 1)).sum() / 2, len(right)])


def nbest_posteriors(lattice: Lattice, reference: Array, acoustic_costs: Array) -> Array:
    """The competitors are the best strings by the lattice's first scores, so that they are the same in every round."""
    numbered = lattice.segments.copy()
    numbered["second"] = np.arange(len(numbered))
    numbered["acoustic"][reference] = np.where(numbered["acoustic"][reference], numbered["acoustic"][reference], 1e3)
    words, costs = lattice.segments["word"], acoustic_costs + lattice.segments["graph"]
    paths = [path["second"] for _, path in best_paths(numbered, lattice.links, N_BEST + 1)]
    truth = words[reference][words[reference] >= 0]
    others = [path for path in paths if not np.array_equal(words[path][words[path] >= 0], truth)][:N_BEST]
    scores = -ACOUSTIC_SCALE * np.array([costs[path].sum() for path in (reference, *others)])
    return np.pad(np.exp(scores - np.logaddexp.reduce(scores)), (0, N_BEST - len(others)), constant_values=np.nan)


def boosting_base(loss: float) -> float:
    """beta = loss / (1 - loss). A loss of a half or more would turn the weights round, so then it is 1."""
    return max(loss, 1e-6) / (1 - loss) if loss < 0.5 else 1.0


def boost_utterances(distribution: Array, posteriors: Array) -> tuple[Array, Array]:
    """One round of AdaBoost.M2 over (utterance, competitor) pairs: the new distribution, and each utterance's weight.

    With m = (1 + p(reference) - p(competitor)) / 2, (utterances, N_BEST): loss = sum D (1 - m), and D' = D beta^m.
    """
    margins = np.nan_to_num(1 + posteriors[:, :1] - posteriors[:, 1:]) / 2
    distribution = distribution * np.isfinite(posteriors[:, 1:])
    distribution = distribution / max(distribution.sum(), 1e-300)
    distribution = distribution * boosting_base(float((distribution * (1 - margins)).sum())) ** margins
    weights = distribution.sum(axis=1)
    return distribution, (weights / max(weights.mean(), 1e-300)).clip(*WEIGHT_RANGE)


@dataclass(frozen=True)
class Selection:
    """One iteration's thresholds. The defaults select everything."""

    methods: Sequence[str] = ()
    mean_accuracy: float = 0.0
    accuracy_range: float = np.inf
    margin: float = np.inf
    entropy: float = -1.0
    frame_base: float = 1.0

    @classmethod
    def plan(cls, methods: Sequence[str], iteration: int, survey: Survey, first_margin: float) -> "Selection":
        """The methods that end in v relax after the first iterations, which count from 0."""

        def relaxed(method: str, factor: float, held: int) -> float:
            return factor ** max(0, iteration + 1 - held) if method in methods else 1

        def uses(*names: str) -> bool:
            return any(name in methods for name in names)

        return cls(
            methods,
            mean_accuracy=float(np.mean(survey.accuracies)),
            accuracy_range=float(np.std(survey.accuracies)) * relaxed("usv", 1.3, 4) if uses("us", "usv") else np.inf,
            margin=first_margin * relaxed("psv", 1.3, 2) if uses("ps", "psv", "sps") else np.inf,
            entropy=ENTROPY_THRESHOLD * relaxed("fsv", 0.7, 2) if uses("fs", "fsv") else -1,
            frame_base=boosting_base(survey.frame_loss[0] / survey.frame_loss[1]) if uses("fl", "ifl") else 1,
        )

    @staticmethod
    def margin_of(survey: Survey) -> float:
        return float(MARGIN_BINS[1:][np.searchsorted(np.cumsum(survey.margins), KEPT_GRADIENT * survey.margins.sum())])

    def arc_weights(self, gradients: ArcGradients) -> Array:
        """us keeps utterances of usual accuracy, and ps arcs with |c_q - c_avg| <= margin; sps fades those outside."""
        kept = abs(gradients.objective / gradients.phones - self.mean_accuracy) <= self.accuracy_range
        if "sps" in self.methods:
            return kept * (0.3 + 0.7 * np.exp(-((gradients.advantages / self.margin) ** 2) / 2))
        return kept * (np.abs(gradients.advantages) <= self.margin)

    def frame_weights(
        self,
        entries: Occupancy,
        lattice: Lattice,
        gradients: ArcGradients,
        reference: Array,
        phones: PhonePosteriors,
        accumulator: Accumulator,
    ) -> tuple[Array | float, Array | float]:
        """For each (frame, pdf) of the discriminative statistics, and for each frame of the smoothing ones.

        fl: beta^((P_t(reference) - P_t(phone)) / 2). ifl: beta^(P_t(reference) - 1/2). fs: 1 where entropy is high.
        """
        weights: Array | float = 1.0
        smoothing: Array | float = 1.0
        if self.frame_base != 1:
            table, right = phones.table(lattice, gradients, reference)
            if "fl" in self.methods:
                each = (self.frame_base ** ((right[:, None] - table) / 2)).clip(*WEIGHT_RANGE)
                weights, per_frame = each[entries.frames, phones.of_pdf[entries.pdfs]], (each * table).sum(axis=1)
            else:
                per_frame = (self.frame_base ** (right - 0.5)).clip(*WEIGHT_RANGE)
                weights = per_frame[entries.frames]
            smoothing = per_frame if "impe" in self.methods else 1.0
        if self.entropy >= 0:
            entropies = accumulator.entropies(*spread(lattice.segments, gradients.posteriors, len(phones.of_pdf)))
            weights = weights * (entropies[entries.frames] > self.entropy)
        return weights, smoothing

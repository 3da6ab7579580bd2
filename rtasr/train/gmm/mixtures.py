"""Gaussian mixtures at full precision, and their maximum-likelihood updates."""

from dataclasses import dataclass, replace

import numpy as np

from rtasr.acoustic.gmm import BLOCK, Gaussians
from rtasr.acoustic.tree import GARBAGE
from rtasr.storage import Array, array

VARIANCE_FLOOR = 0.01  # of the variance of all frames
LEAST_FRAMES = 10  # to keep a Gaussian
FRAMES_TO_SPLIT = 40


def moments(sums: Array) -> tuple[Array, Array, Array]:
    """Counts, sums and sums of squares, from rows of [1, x, x^2]."""
    dims = sums.shape[-1] // 2
    return sums[..., :1], sums[..., 1 : 1 + dims], sums[..., 1 + dims :]


def mean_and_variance(sums: Array) -> tuple[Array, Array]:
    counts, firsts, seconds = moments(sums)
    means = firsts / np.maximum(counts, 1e-10)
    return means, seconds / np.maximum(counts, 1e-10) - means**2


def variance_floor(sums: Array) -> Array:
    return VARIANCE_FLOOR * mean_and_variance(sums.sum(axis=0))[1]


@dataclass
class Mixtures:
    """A row for each lane of each block. An unused lane has weight 0."""

    first_block: Array = array("i4", "pdfs + 1")
    weights: Array = array("f8", "lanes")
    means: Array = array("f8", "lanes", "dims")
    variances: Array = array("f8", "lanes", "dims")
    classes: Array = array("u1", "lanes")

    @classmethod
    def single(cls, means: Array, variances: Array, capacities: Array) -> "Mixtures":
        """One Gaussian for each pdf, with lanes for so many."""
        first_block = np.cumsum([0, *-(-capacities // BLOCK)])
        lanes = np.diff(first_block) * BLOCK
        weights = np.zeros(lanes.sum())
        weights[first_block[:-1] * BLOCK] = 1
        means, variances = np.repeat(means, lanes, 0), np.repeat(variances, lanes, 0)
        return cls(first_block, weights, means, variances, classes=np.zeros(len(weights), "u1"))

    @classmethod
    def unpack(cls, gaussians: Gaussians) -> "Mixtures":
        return cls(gaussians.first_block, *gaussians.unpack(), gaussians.classes.ravel())

    def pack(self) -> Gaussians:
        return Gaussians.pack(self.first_block, self.weights, self.means, self.variances, self.classes)

    @property
    def pdfs(self) -> Array:
        """Of each lane."""
        return np.repeat(np.arange(len(self.first_block) - 1), np.diff(self.first_block) * BLOCK)

    def by_pdf(self, values: Array, combine: np.ufunc = np.add) -> Array:
        return combine.reduceat(values, self.first_block[:-1] * BLOCK)

    def normalised(self, weights: Array) -> Array:
        return weights / self.by_pdf(weights)[self.pdfs]

    def updated(self, sums: Array, variance_prior: float = 0) -> "Mixtures":
        """From sums (lanes, [n, x, s]): mu = x / n, v = (s - n mu^2 + prior mean(v)) / (n + prior), w = n / sum n.

        A Gaussian with too few frames is dropped; a pdf with too few keeps what it had.
        """
        counts, (means, variances) = sums[:, 0], mean_and_variance(sums)
        trust = (counts / np.maximum(counts + variance_prior, 1e-10))[:, None]
        variances = trust * variances + (1 - trust) * (counts @ variances / counts.sum())
        heaviest = self.by_pdf(counts, np.maximum)[self.pdfs]
        trained = (counts >= LEAST_FRAMES) | ((counts == heaviest) & (counts >= 3))
        weights = np.where(heaviest >= 3, counts * trained, self.weights)
        return replace(
            self,
            weights=self.normalised(weights),
            means=np.where(trained[:, None], means, self.means),
            variances=np.where(trained[:, None], np.maximum(variances, variance_floor(sums)), self.variances),
        )

    def split(self, counts: Array, wanted: Array, random: np.random.Generator) -> "Mixtures":
        """Splits each pdf's heaviest Gaussian until it has as many as wanted, or its `counts` of frames allow."""
        weights, means, variances, classes = (
            one.copy() for one in (self.weights, self.means, self.variances, self.classes)
        )
        for pdf, (first, end) in enumerate(
            zip(self.first_block[:-1] * BLOCK, self.first_block[1:] * BLOCK, strict=True)
        ):
            own = weights[first:end]
            for free in first + np.flatnonzero(own == 0)[: max(0, wanted[pdf] - np.count_nonzero(own))]:
                heaviest = first + own.argmax()
                if weights[heaviest] * counts[pdf] < FRAMES_TO_SPLIT:
                    break
                step = 0.2 * np.sqrt(variances[heaviest]) * random.standard_normal(means.shape[1])
                weights[free] = weights[heaviest] = weights[heaviest] / 2
                means[free], means[heaviest] = means[heaviest] + step, means[heaviest] - step
                variances[free], classes[free] = variances[heaviest], classes[heaviest]
        return Mixtures(self.first_block, weights, means, variances, classes)

    def merged(self) -> tuple[Array, Array]:
        """Of each pdf as a whole, (pdfs, dims): mu = sum w mu_m, and v = sum w (v_m + mu_m^2) - mu^2."""
        weights = self.weights[:, None]
        means = self.by_pdf(weights * self.means)
        return means, self.by_pdf(weights * (self.variances + self.means**2)) - means**2

    def softly_tied(self, neighbours: int = 2) -> "Mixtures":
        """Each speech pdf also gets the Gaussians of its nearest pdfs. After that, train only the weights."""
        means, variances = self.merged()
        # cross[i, j] = sum_d (v_i + (mu_i - mu_j)^2) / v_j, (pdfs, pdfs)
        cross = (
            (means**2 + variances) @ (1 / variances).T
            - 2 * means @ (means / variances).T
            + (means**2 / variances).sum(axis=1)
        )
        divergence = cross + cross.T  # symmetric Kullback-Leibler, but for a constant
        divergence[:, : GARBAGE + 1] = np.inf
        np.fill_diagonal(divergence, -np.inf)
        lanes, shares, sizes = [], [], []
        for pdf, nearest in enumerate(np.argsort(divergence, axis=1)):
            lenders = nearest[: 1 + neighbours * (pdf > GARBAGE)]
            spans = [np.arange(self.first_block[one] * BLOCK, self.first_block[one + 1] * BLOCK) for one in lenders]
            lanes += spans
            shares += [np.full(len(span), 0.25 if place else 1) for place, span in enumerate(spans)]
            sizes.append(sum(map(len, spans)) // BLOCK)
        rows = np.concatenate(lanes)
        tied = Mixtures(
            np.cumsum([0, *sizes]), self.weights[rows], self.means[rows], self.variances[rows], self.classes[rows]
        )
        return replace(tied, weights=tied.normalised(tied.weights * np.concatenate(shares)))

    def reweighted(self, sums: Array) -> "Mixtures":
        return replace(self, weights=self.normalised(sums[:, 0] + self.weights))

"""The linear transforms of the features: LDA, HLDA and MLLT."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import linalg

from rtasr.acoustic.gmm import FeatureSpace
from rtasr.acoustic.model import Model
from rtasr.acoustic.tree import GARBAGE
from rtasr.ext.features.projection import Projection
from rtasr.storage import Array
from rtasr.train.corpus.shards import Shard, Take

SWEEPS = 20
SILENCE_WEIGHT = 0.1
MLLT_FRAMES = 40_000  # from each shard


def stacked(take: Take, projection: Projection, space: FeatureSpace) -> Array:
    """(frames, filters x cepstra), before the transform."""
    return projection.stacked(take.environment)[:, :, : len(space.center)].reshape(take.length, -1)


class ClassSums(NamedTuple):
    counts: Array  # (classes,)
    firsts: Array  # (classes, size)
    seconds: Array  # (classes, size, size)

    @classmethod
    def of(cls, rows: Array, labels: Array, classes: int) -> "ClassSums":
        counts = np.bincount(labels, minlength=classes)
        groups = np.split(rows[np.argsort(labels, kind="stable")], np.cumsum(counts)[:-1])
        firsts, seconds = [group.sum(axis=0, dtype=float) for group in groups], [group.T @ group for group in groups]
        return cls(counts.astype(float), np.array(firsts), np.array(seconds, float))

    def covariances(self) -> tuple[Array, Array, Array]:
        """The weight and covariance of each class that has frames, and the covariance of them all."""
        weights = np.where(np.arange(len(self.counts)) > GARBAGE, 1, SILENCE_WEIGHT) * self.counts
        seen, shares = weights > 0, weights[weights > 0] / weights.sum()
        means, squares = self.firsts[seen] / self.counts[seen, None], self.seconds[seen] / self.counts[seen, None, None]
        total = np.tensordot(shares, squares, 1) - np.outer(shares @ means, shares @ means)
        return weights[seen], squares - means[:, :, None] * means[:, None, :], total + 1e-6 * np.eye(len(total))


def class_sums(shard: Shard, model: Model) -> ClassSums:
    space, projection = model.gmm.space, model.gmm.space.projection()
    rows, labels = [np.zeros((0, space.center.size * len(space.filters)), "f4")], [np.zeros(0, int)]
    for take in shard.takes(model.features, model.tree):
        sounding = take.environment.frames.arrays()[2] == 0
        rows.append(stacked(take, projection, space)[sounding])
        labels.append(take.pdfs()[sounding])
    return ClassSums.of(np.concatenate(rows), np.concatenate(labels), len(model.stay))


def lda(sums: ClassSums) -> Array:
    """Rows a with (T - W) a = lambda W a and a' W a = 1, by falling lambda. W is within a class, and T total."""
    weights, covariances, total = sums.covariances()
    within = np.tensordot(weights / weights.sum(), covariances, 1) + 1e-6 * np.eye(len(total))
    return linalg.eigh(total - within, within)[1].T[::-1]


def _update_row(rows: Array, index: int, scatter: Array) -> None:
    """Maximises log |det rows| - a' G a / 2 in one row a, the others held: a = G^-1 c / sqrt(c' G^-1 c)."""
    cofactor = np.linalg.inv(rows)[:, index]
    direction = np.linalg.solve(scatter, cofactor)
    rows[index] = direction / np.sqrt(cofactor @ direction)


def hlda(sums: ClassSums, dims: int, sweeps: int = SWEEPS) -> Array:
    """As `lda`, but the classes need not share a covariance in the first `dims` directions.

    Row a has G = sum_j share_j W_j / (a' W_j a) over the classes if it is kept, and G = T / (a' T a) if not.
    """
    rows, (weights, covariances, total) = lda(sums).copy(), sums.covariances()
    shares, size = weights / weights.sum(), len(total)
    trust = (weights / (weights + size))[:, None, None]  # a class of few frames leans on the pooled covariance
    smoothed = trust * covariances + (1 - trust) * np.tensordot(shares, covariances, 1) + 1e-6 * np.eye(size)
    flat = smoothed.reshape(len(shares), -1)  # W_j, (classes, size^2)
    for _ in range(sweeps):
        variances = flat @ (rows[:dims, :, None] * rows[:dims, None, :]).reshape(dims, -1).T  # (classes, dims)
        scatters = ((shares[:, None] / variances).T @ flat).reshape(dims, size, size)
        for index, row in enumerate(rows):
            _update_row(rows, index, scatters[index] if index < dims else total / (row @ total @ row))
    return rows


class Scatters(NamedTuple):
    matrices: Array  # (dims, dims, dims): G_i = sum_t e_t e_t' / v_ti, for the residuals e = x - mu
    frames: int

    @classmethod
    def of(cls, residuals: Array, variances: Array) -> "Scatters":
        return cls(np.array([(residuals.T / column) @ residuals for column in variances.T], float), len(residuals))


def mllt_scatters(shard: Shard, model: Model) -> Scatters:
    scorer, (_, means, variances) = model.gmm_scorer("none"), model.gmm.gaussians.unpack()
    features, gaussians = [np.zeros((0, means.shape[1]))], [np.zeros(0, int)]
    for take in shard.takes(model.features, model.tree):
        scorer.adapt(take.environment)
        pdfs = take.pdfs()
        chosen = np.flatnonzero(pdfs > GARBAGE)[::2]
        features.append(scorer.projection.features(take.environment, 0, take.length)[chosen])
        gaussians.append(scorer.assign(pdfs)[chosen])
        if sum(map(len, gaussians)) > MLLT_FRAMES:
            break
    best = np.concatenate(gaussians)
    return Scatters.of((np.concatenate(features) - means[best]).astype("f4"), variances[best].astype("f4"))


def mllt(scatters: Scatters, sweeps: int = SWEEPS) -> Array:
    """The A (dims, dims) that maximises frames log |det A| - sum_i a_i' G_i a_i / 2."""
    rows = np.eye(len(scatters.matrices))
    for _ in range(sweeps):
        for index, scatter in enumerate(scatters.matrices):
            _update_row(rows, index, scatter / scatters.frames + 1e-6 * np.eye(len(rows)))
    return rows


def transformed(space: FeatureSpace, rows: Array) -> FeatureSpace:
    return replace(space, transform=(space.transform @ rows.T).astype("f4"))

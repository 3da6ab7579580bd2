"""The extended Baum-Welch update, with I-smoothing."""

from dataclasses import replace

import numpy as np

from rtasr.storage import Array
from rtasr.train.gmm.mixtures import Mixtures, moments

WEIGHT_PRIOR = 10  # frames
WEIGHT_ITERATIONS = 50


def own_moments(mixtures: Mixtures) -> Array:
    """Rows of [1, x, x^2] for one frame of each Gaussian."""
    return np.column_stack([np.ones(len(mixtures.means)), mixtures.means, mixtures.variances + mixtures.means**2])


def least_damping(means: Array, variances: Array, difference: Array) -> Array:
    """The least D, for each Gaussian, that leaves all its variances positive.

    It is the largest root, over the dimensions, of v D^2 + (s + n (v + mu^2) - 2 x mu) D + n s - x^2.
    """
    count, first, second = moments(difference)
    linear, constant = second + count * (variances + means**2) - 2 * first * means, count * second - first**2
    roots = (np.sqrt(np.maximum(linear**2 - 4 * variances * constant, 0)) - linear) / (2 * variances)
    return np.maximum(roots.max(axis=1), 0)


def extended_baum_welch(
    mixtures: Mixtures,
    numerator: Array,
    denominator: Array,
    prior: Array,
    *,
    tau: float,
    damping: float,
    floor: Array | float,
) -> Mixtures:
    """`tau` frames of the estimate from `prior` join the numerator. All sums are (lanes, [n, x, s]).

    With (n, x, s) the numerator less the denominator, and D = max(damping n_den, twice the least that is safe):
    mu' = (x + D mu) / (n + D), and v' = (s + D (v + mu^2)) / (n + D) - mu'^2.
    """
    own = own_moments(mixtures)
    smoothing = np.where(prior[:, :1] >= 1, prior / np.maximum(prior[:, :1], 1), own)
    difference = numerator - denominator + tau * smoothing
    amounts = np.maximum(damping * denominator[:, 0], 2 * least_damping(mixtures.means, mixtures.variances, difference))
    count, first, second = moments(difference + amounts[:, None] * own)
    moves = (numerator[:, :1] + denominator[:, :1] > 0) & (count > 1e-10)
    means = np.divide(first, count, out=mixtures.means.copy(), where=moves)
    variances = np.where(moves, np.maximum(second / np.where(moves, count, 1) - means**2, floor), mixtures.variances)
    weights = new_weights(mixtures, numerator[:, 0], denominator[:, 0])
    return replace(mixtures, means=means, variances=variances, weights=weights)


def new_weights(mixtures: Mixtures, numerator: Array, denominator: Array, prior: float = WEIGHT_PRIOR) -> Array:
    """Iterates w' = n_num + prior w + (max r - r) w', normalised in each pdf, where r = n_den / w. (lanes,)"""
    old = mixtures.weights
    ratios = np.divide(denominator, old, out=np.zeros(len(old)), where=old > 0)
    slack, weights = mixtures.by_pdf(ratios, np.maximum)[mixtures.pdfs] - ratios, old
    for _ in range(WEIGHT_ITERATIONS):
        weights = mixtures.normalised((numerator + prior * old + slack * weights) * (old > 0))
    return weights

"""Fits SPLICE, with and without uncertainty, front-end JUD and stereo JUD, from speech with and without noise."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rtasr.acoustic.model import Model
from rtasr.audio.mixing import speech_power
from rtasr.ext.features.environment import Environment
from rtasr.features.codebook import lbg
from rtasr.noise.methods import Regions, StereoTables
from rtasr.storage import Array, require
from rtasr.train.corpus.augment import Augmenter, Conditions
from rtasr.train.gmm.jud import VARIANCE_FLOOR
from rtasr.train.gmm.tying import sum_rows

REGIONS = 256
SNRS = (0, 5, 10, 15, 20, 30, 60)  # dB
MOST_FRAMES = 500_000
MOST_UNCERTAINTY = 0.5  # of the clean variance
LEAST_CORRELATION = 0.9
MARGIN = 30  # frames of noise alone at each end, for the tracker


class Pairs(NamedTuple):
    """Frame by frame, in the model's features and normalised alike."""

    clean: Array
    noisy: Array
    noise: Array  # the tracked mean
    snr: Array  # as tracked, in nats
    condition: Array  # the place in SNRS
    classes: Array  # of the Gaussian that fits the clean frame


def make_pairs(model: Model, speech: Sequence[tuple[Array, Array | None]], conditions: Conditions) -> Pairs:
    """`speech` is samples, each with its frames' pdfs if they are known."""
    random, features, space = np.random.default_rng(0), model.features, model.gmm.space
    augmenter, scorer = Augmenter(conditions, [samples for samples, _ in speech], random), model.gmm_scorer("none")
    projection, parts, frames = space.projection(), [], 0
    for turn in range(len(speech) * len(SNRS)):
        (samples, pdfs), condition = speech[turn % len(speech)], (turn + turn // len(speech)) % len(SNRS)
        margin, clean = MARGIN * features.step, features.measured(features.analyse(samples))
        noise = augmenter.noise(len(samples) + 2 * margin) * np.sqrt(
            speech_power(samples) / 10 ** (SNRS[condition] / 10)
        )
        noisy = features.measured(features.analyse((np.pad(samples, margin) + noise).astype("f4")))
        count = clean.frames.count
        scorer.adapt(clean)
        classes = (
            model.gmm.gaussians.classes.ravel()[scorer.assign(pdfs[:count])]
            if pdfs is not None
            else np.zeros(count, int)
        )
        tracked = _static_features(model, noisy)
        part = (
            projection.features(clean, 0, count),
            projection.features(noisy, MARGIN, MARGIN + count),
            np.tile(tracked, (count, 1)),
        )
        labels = np.full(count, noisy.level - noisy.noise_level), np.full(count, condition), classes
        parts.append([values[clean.frames.arrays()[2] == 0] for values in (*part, *labels)])
        if (frames := frames + count) > MOST_FRAMES:
            break
    return Pairs(*map(np.concatenate, zip(*parts, strict=True)))


def _static_features(model: Model, environment: Environment) -> Array:
    space = model.gmm.space
    noise = (environment.noise - environment.offsets())[: len(space.center)]
    return noise @ space.transform[0] - space.center @ space.transform[0]


class Joint(NamedTuple):
    """The joint Gaussian of clean (x) and noisy (y) features in each group, a dimension at a time: (groups, dims)."""

    counts: Array
    mean_x: Array
    mean_y: Array
    variance_x: Array
    variance_y: Array
    covariance: Array

    @classmethod
    def of(cls, x: Array, y: Array, labels: Array, groups: int) -> "Joint":
        counts = np.bincount(labels, minlength=groups)[:, None]
        mean_x, mean_y, xx, yy, xy = (
            sum_rows(labels, values, groups) / np.maximum(counts, 1) for values in (x, y, x * x, y * y, x * y)
        )
        prior = 1 / (counts + 1)  # of unit variance and no noise, so that a group of few frames is left alone
        seconds = (xx - mean_x**2, yy - mean_y**2, xy - mean_x * mean_y)
        return cls(counts, mean_x, mean_y, *(moment + prior for moment in seconds))


def fit_regions(pairs: Pairs, count: int = REGIONS) -> Regions:
    x, y = pairs.clean - pairs.noise, pairs.noisy - pairs.noise
    labels = lbg(y, min(count, 1 + len(y) // 100))[1]
    for _ in range(3):  # from nearest means to likeliest Gaussians, which is how a stream will choose
        joint = Joint.of(x, y, labels, labels.max() + 1)
        # -log(n N(y; my, vy)) = [y, y^2] weights + constants, (frames, regions)
        weights = np.vstack([-(joint.mean_y / joint.variance_y).T, 0.5 / joint.variance_y.T]).astype("f4")
        constants = (joint.mean_y**2 / joint.variance_y + np.log(joint.variance_y)).sum(axis=1) / 2
        constants -= np.log(joint.counts[:, 0])
        found = [
            (np.hstack([part, part**2]) @ weights + constants).argmin(axis=1)
            for part in np.array_split(y, 1 + len(y) // 8192)
        ]
        labels = np.unique(np.concatenate(found), return_inverse=True)[1]
    joint = Joint.of(x, y, labels, labels.max() + 1)
    corrections = corrections_of(joint, pairs.clean.mean(axis=0), pairs.clean.var(axis=0))
    return Regions(
        weights=(joint.counts[:, 0] / len(y)).astype("f4"),
        means=joint.mean_y.astype("f2"),
        variances=joint.variance_y.astype("f2"),
        corrections=corrections.astype("f2"),
    )


def corrections_of(
    joint: Joint, clean_mean: Array, clean_variance: Array, least_correlation: float = LEAST_CORRELATION
) -> Array:
    """(splice, ud, fe-jud; regions; A, b, u; dims), so that Gaussian (mu, v) scores y as N(A y + b; mu, v + u).

    With r = mx - my, G = var(x - y), c = cov(x, y), and (m0, v0) the moments of all clean speech:

        SPLICE          A = 1               b = r                   u = 0
        uncertainty     A = v0 / (v0 - G)   b = A (r - G m0 / v0)   u = A G
        front-end JUD   A = vx / c          b = mx - A my           u = A^2 vy - vx
    """
    shift = joint.mean_x - joint.mean_y
    error = np.clip(joint.variance_x + joint.variance_y - 2 * joint.covariance, 0, MOST_UNCERTAINTY * clean_variance)
    scale = clean_variance / (clean_variance - error)
    # Where noise masks speech the correlation falls to nothing, and with it all difference between words and silence.
    gain = joint.variance_x / np.maximum(
        joint.covariance, least_correlation * np.sqrt(joint.variance_x * joint.variance_y)
    )
    methods = [
        [np.ones_like(shift), shift, np.zeros_like(shift)],
        [scale, scale * (shift - error * clean_mean / clean_variance), scale * error],
        [gain, joint.mean_x - gain * joint.mean_y, np.maximum(gain**2 * joint.variance_y - joint.variance_x, 0)],
    ]
    return np.array(methods).transpose(0, 2, 1, 3)


def fit_classes(pairs: Pairs, classes: int) -> StereoTables:
    """Regresses y on x in each class, at each SNR: scale = c / vx, shift = my - scale mx, bias = vy - scale^2 vx."""
    snrs, transforms = [], []
    for condition in np.unique(pairs.condition):
        chosen = pairs.condition == condition
        joint = Joint.of(pairs.clean[chosen], pairs.noisy[chosen], pairs.classes[chosen], classes)
        scale = joint.covariance / joint.variance_x
        transforms.append(
            [scale, joint.mean_y - scale * joint.mean_x, np.maximum(joint.variance_y - scale**2 * joint.variance_x, 0)]
        )
        snrs.append(np.median(pairs.snr[chosen]))
    return StereoTables(VARIANCE_FLOOR, np.array(snrs, "f4"), np.array(transforms, "f4"))


def with_stereo(model: Model, speech: Sequence[tuple[Array, Array | None]], conditions: Conditions) -> Model:
    """Adds the front-end methods and, where the speech comes with its pdfs, stereo model-based JUD."""
    require(speech, "there is no usable speech to mix with the noise")
    pairs, gmm = make_pairs(model, speech, conditions), model.gmm
    aligned = all(pdfs is not None for _, pdfs in speech)
    stereo = fit_classes(pairs, 1 + int(gmm.gaussians.classes.max())) if aligned else None
    return replace(model, acoustics=replace(gmm, noise=replace(gmm.noise, regions=fit_regions(pairs), stereo=stereo)))

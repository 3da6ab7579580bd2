"""Sorts a model's Gaussians into regression classes, and tabulates what ext/noise/jud.pyx needs to compensate them."""

from dataclasses import replace

import numpy as np

from rtasr.acoustic.gmm import FeatureSpace
from rtasr.acoustic.model import Model
from rtasr.acoustic.tree import SILENCE
from rtasr.audio.samples import RATE
from rtasr.features.codebook import lbg
from rtasr.features.config import FeatureConfig
from rtasr.noise.methods import JudTables
from rtasr.storage import Array
from rtasr.train.gmm.likelihood import with_mixtures
from rtasr.train.gmm.mixtures import Mixtures

CLASSES = 48
KNOTS = 6
BETA = 0.5
VARIANCE_FLOOR = 0.3
CEPSTRAL_GROUPS = (1, 3, 7)  # the noise's variance is measured apart for c0, c1-2, c3-6 and the rest


def with_jud(model: Model, classes: int = CLASSES, knots: int = KNOTS) -> Model:
    """For a maximum-likelihood model: discriminative training distorts the moments that the classes are taken from."""
    space, mixtures = model.gmm.space, Mixtures.unpack(model.gmm.gaussians)
    statics = mixtures.means @ _back_projection(space)[: len(space.center)].T
    silence, used = mixtures.pdfs == SILENCE, mixtures.weights > 0
    quiet_classes, labels = classes // 6, np.zeros(len(used), int)
    for chosen, count, first in (
        (used & silence, quiet_classes, 0),
        (used & ~(silence & bool(quiet_classes)), classes - quiet_classes, quiet_classes),
    ):
        if count:
            labels[chosen] = first + lbg(statics[chosen], count)[1]
    labels[used] = np.unique(labels[used], return_inverse=True)[1]
    labels[~used] = 0
    mixtures = replace(mixtures, classes=labels)
    tables = tabulate(model.features, space, *class_moments(space, mixtures), knots)
    model = with_mixtures(model, mixtures)
    return replace(model, acoustics=replace(model.gmm, noise=replace(model.gmm.noise, jud=tables)))


def _matrices(space: FeatureSpace) -> tuple[Array, Array]:
    """The transform (stacked, dims) and the covariance (stacked, stacked)."""
    transform = space.transform.reshape(-1, space.transform.shape[2]).astype(float)
    return transform, space.covariance.reshape(len(transform), -1).astype(float)


def _back_projection(space: FeatureSpace) -> Array:
    """The regression of the stacked cepstra on the features."""
    transform, covariance = _matrices(space)
    return covariance @ transform @ np.linalg.inv(transform.T @ covariance @ transform)


def class_moments(space: FeatureSpace, mixtures: Mixtures) -> tuple[Array, Array]:
    """Each class's mean cepstra, and the second moments of its stacked cepstra about them and zero deltas."""
    (transform, covariance), back, cepstra = _matrices(space), _back_projection(space), len(space.center)
    unseen, statics, moments = covariance - back @ transform.T @ covariance, [], []
    for index in range(int(mixtures.classes.max()) + 1):
        members = (mixtures.classes == index) & (mixtures.weights > 0)
        shares, means = mixtures.weights[members] / mixtures.weights[members].sum(), mixtures.means[members]
        statics.append(back[:cepstra] @ (shares @ means))
        offsets = means - statics[-1] @ transform[:cepstra]
        moments.append(
            back @ ((offsets.T * shares) @ offsets + np.diag(shares @ mixtures.variances[members])) @ back.T + unseen
        )
    return np.array(statics), np.array(moments)


def white_covariance(features: FeatureConfig, space: FeatureSpace) -> Array:
    """Of the stacked cepstra of steady noise, which hardly depends on its colour."""
    frames = features.analyse(np.random.default_rng(0).standard_normal(60 * RATE, np.float32))
    return np.cov(
        space.projection().stacked(features.measured(frames))[:, :, : features.cepstra].reshape(frames.count, -1).T
    )


def tabulate(features: FeatureConfig, space: FeatureSpace, statics: Array, moments: Array, knots: int) -> JudTables:
    dct, transform = features.transform(), _matrices(space)[0]  # the DCT is (bands, cepstra), and orthonormal
    tents = np.maximum(0, 1 - np.abs(np.linspace(0, knots - 1, features.bands)[:, None] - np.arange(knots)))
    slopes = np.einsum("bi,bc,be,ked->ikcd", tents, dct, dct, space.transform, optimize=True)
    flat, (later, earlier) = slopes.reshape(knots, *transform.shape), np.tril_indices(knots)

    def paired(covariances: Array) -> Array:
        return np.einsum("isd,rjsd->rijd", flat, covariances[:, None] @ flat)

    def folded(terms: Array) -> Array:
        return (terms[:, later, earlier] * np.where(later == earlier, 1, 2)[:, None]).astype("f4")

    variances = np.einsum("sd,rsd->rd", transform, moments @ transform)
    scales = np.einsum("isd,rsd->rid", flat, moments @ transform) / variances[:, None]
    white = white_covariance(features, space)
    filters, cepstra = np.indices(space.transform.shape[:2]).reshape(2, -1)
    groups = np.unique(filters * 4 + np.searchsorted(CEPSTRAL_GROUPS, cepstra, "right"), return_inverse=True)[1]
    members = groups[:, None] == np.arange(-1, groups.max() + 1)  # the empty first group always has variation 1
    noises = np.array(
        [white - np.diag(np.diag(white)), *(np.diag(np.diag(white) * member) for member in members.T[1:])]
    )
    return JudTables(
        BETA,
        VARIANCE_FLOOR,
        dct.T.astype("f4"),
        (dct @ space.transform[0] / BETA).astype("f4"),
        (tents / tents.sum(axis=0)).astype("f4"),
        (statics @ dct.T).astype("f4"),
        (statics @ space.transform[0]).astype("f4"),
        scales.astype("f4"),
        folded(paired(moments) - variances[:, None, None] * scales[:, :, None] * scales[:, None]),
        folded(paired(noises)),
        slopes[:, 0].astype("f4"),
        (members / np.diag(white)[:, None] / np.maximum(members.sum(axis=0), 1))
        .reshape(*space.transform.shape[:2], -1)
        .astype("f4"),
    )

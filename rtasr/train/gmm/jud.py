"""Sorts a model's Gaussians into regression classes, and tabulates what ext/noise/jud.pyx needs to compensate them.

"Stacked" cepstra are the statics and their deltas, before the transform L (stacked, dims) makes features of them.
"""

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
    """The regression of the stacked cepstra on the features: B = S L (L' S L)^-1, (stacked, dims)."""
    transform, covariance = _matrices(space)
    return covariance @ transform @ np.linalg.inv(transform.T @ covariance @ transform)


def class_moments(space: FeatureSpace, mixtures: Mixtures) -> tuple[Array, Array]:
    """Each class's mean cepstra, and the second moments of its stacked cepstra about them and zero deltas.

    For its Gaussians' shares w, variances v and means less the class's, e, the moments (classes, stacked, stacked) are
    Sx = B (sum w e e' + diag sum w v) B' + (S - B L' S). The last term is the covariance that the features do not see.
    """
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
    """With f the share of speech in each band and C the DCT, noisy cepstra have the Jacobian J = C' diag(f) C.

    If f = sum_i f_i tent_i over the knots, then J L = sum_i f_i G_i, with G_i = C' diag(tent_i) C L. So, for a class
    with moments Sx in noise with covariance Sn, and one dimension at a time:

        vx = diag(L' Sx L)
        scale = sum_i f_i a_i, where a_i = diag(G_i' Sx L) / vx
        variance bias = sum_ij f_i f_j (diag(G_i' Sx G_j) - vx a_i a_j) + sum_ij (1 - f_i) (1 - f_j) diag(G_i' Sn G_j)

    Indices: i, j knots; b bands; c, e cepstra; k filters; s stacked; d dims; r classes or groups of noise.
    """
    dct, transform = features.transform(), _matrices(space)[0]  # the DCT is (bands, cepstra), and orthonormal
    tents = np.maximum(0, 1 - np.abs(np.linspace(0, knots - 1, features.bands)[:, None] - np.arange(knots)))
    jacobians = np.einsum("bi,bc,be,ked->ikcd", tents, dct, dct, space.transform, optimize=True)  # G
    flat, (later, earlier) = jacobians.reshape(knots, *transform.shape), np.tril_indices(knots)

    def paired(covariances: Array) -> Array:  # diag(G_i' S G_j)
        return np.einsum("isd,rjsd->rijd", flat, covariances[:, None] @ flat)

    def folded(terms: Array) -> Array:  # symmetric (r, i, j, d) to (r, pairs i >= j, d)
        return (terms[:, later, earlier] * np.where(later == earlier, 1, 2)[:, None]).astype("f4")

    variances = np.einsum("sd,rsd->rd", transform, moments @ transform)  # vx
    scales = np.einsum("isd,rsd->rid", flat, moments @ transform) / variances[:, None]  # a_i
    white = white_covariance(features, space)
    filters, cepstra = np.indices(space.transform.shape[:2]).reshape(2, -1)
    groups = np.unique(filters * 4 + np.searchsorted(CEPSTRAL_GROUPS, cepstra, "right"), return_inverse=True)[1]
    members = groups[:, None] == np.arange(-1, groups.max() + 1)  # the empty first group always has variation 1
    # Sn = sum_r variation_r noises_r: white noise's covariance, with the diagonal scaled a group at a time.
    diagonal = np.diag(white)
    noises = np.array([white - np.diag(diagonal), *(np.diag(diagonal * member) for member in members.T[1:])])
    to_variations = members / diagonal[:, None] / np.maximum(members.sum(axis=0), 1)
    return JudTables(
        beta=BETA,
        variance_floor=VARIANCE_FLOOR,
        to_bands=dct.T.astype("f4"),
        from_bands=(dct @ space.transform[0] / BETA).astype("f4"),
        to_knots=(tents / tents.sum(axis=0)).astype("f4"),
        class_bands=(statics @ dct.T).astype("f4"),
        centers=(statics @ space.transform[0]).astype("f4"),
        scale_terms=scales.astype("f4"),
        speech_terms=folded(paired(moments) - variances[:, None, None] * scales[:, :, None] * scales[:, None]),
        noise_terms=folded(paired(noises)),
        slopes=jacobians[:, 0].astype("f4"),
        white=to_variations.reshape(*space.transform.shape[:2], -1).astype("f4"),
    )

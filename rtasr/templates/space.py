"""The features that templates are compared in, and the comparison of one stretch of frames with a few templates."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rtasr.ext.features.projection import Projection
from rtasr.ext.templates.distance import METRICS, FrameDistance
from rtasr.ext.templates.dtw import Dtw
from rtasr.features.config import FeatureConfig, delta_filters
from rtasr.storage import Array, require

BANDS = 32
FLOOR = -10  # nats under the speech level, in each band
MOST_BACKGROUND = 0.8
BEAM = 25
CEPSTRAL_WEIGHTS = 0.14 * np.append(0.25, np.minimum(np.arange(1, 16), 8) ** 0.7)  # they even out the variances
SLOPE_WEIGHT = 3.5
# What brings each distance between unlike frames to about 1, as the cosine's is.
SCALES = dict(zip(METRICS, (1, 0.17, 0.04, 0.33, 0.1, 0.15, 0.6, 0.15), strict=True))


class Space:
    def __init__(self, features: FeatureConfig, distance: str = "cosine", power: float = 1.5) -> None:
        require(features.kind == "mfcc" and features.cepstra >= 13, "templates need a model with MFCC features")
        count = min(features.cepstra, 16)
        dct, orders = FeatureConfig(bands=BANDS, cepstra=count).transform(), np.arange(count)
        self.features, self.distance = features, distance
        to_bands = np.kron(np.eye(2), dct.T * np.sqrt(BANDS / features.bands)).reshape(2, count, 2 * BANDS)
        self.projection = Projection(delta_filters(2), to_bands, (orders == 0) * FLOOR * features.bands**0.5)
        if distance in METRICS[-3:]:
            angles = np.linspace(0, np.pi, 2 * BANDS + 1)[1::2]  # prediction on the mel scale, as in PLP
            transform = np.cos(np.outer(angles, np.arange(15))) / BANDS
        else:
            weights = np.outer([1, SLOPE_WEIGHT], CEPSTRAL_WEIGHTS[:count]).ravel()
            transform = (np.kron(np.eye(2), dct) * weights)[:, :-1]
        self.likeness = FrameDistance(self.projection, distance, transform, power, SCALES[distance])


class Comparison(NamedTuple):
    """Of some frames with each of a few templates."""

    dtw: Dtw
    heard: Array  # vectors
    vectors: Array  # of all the templates
    costs: Array  # against the background; infinite where a template does not fit in the frames
    starts: Array
    ends: Array

    @classmethod
    def of(
        cls, likeness: FrameDistance, rows: Array, templates: Sequence[Array], most_background: float = MOST_BACKGROUND
    ) -> "Comparison":
        heard, vectors = likeness.vectors(rows, False), likeness.vectors(np.concatenate(templates), True)
        bounds = np.cumsum([0, *map(len, templates)], dtype="i4")
        dtw = Dtw(likeness, vectors, np.arange(len(vectors), dtype="i4"), bounds, most_background, beam=BEAM)
        dtw.run(heard)
        return cls(dtw, heard, vectors, *dtw.results())

    def distances(self, likeness: FrameDistance, template: int) -> Array:
        """At each frame of a template's match."""
        return likeness.distances(
            self.heard[self.starts[template] : self.ends[template]], self.vectors[self.dtw.path(template)]
        )


def padded(rows: Array) -> Array:
    """With silence at each end, so that a longer template can fit."""
    silence = np.zeros((len(rows) // 3, rows.shape[1]), "f4")
    silence[:, :BANDS] = FLOOR
    return np.vstack([silence, rows, silence])


def mean_distances(space: Space, rows: Array, templates: Sequence[Array]) -> Array:
    """Of a whole take from each template, per frame, in a silent room. What a match leaves out counts as background."""
    space.likeness.follow(None)
    found = Comparison.of(space.likeness, padded(rows), templates)
    background = np.minimum(space.likeness.distances(found.heard), MOST_BACKGROUND).sum()
    return np.minimum((found.costs + background) / len(rows), MOST_BACKGROUND)


def average(space: Space, takes: Sequence[Array]) -> Array:
    """Warps all takes onto the most central one and takes the mean of what falls on each frame, three times over."""
    mean = takes[int(np.argmin([mean_distances(space, take, takes).sum() for take in takes]))]
    for _ in range(3):
        sums, counts = 1e-3 * mean, np.full(len(mean), 1e-3, "f4")
        for take in map(padded, takes):
            found = Comparison.of(space.likeness, take, [mean])
            if np.isfinite(found.costs[0]):
                np.add.at(sums, found.dtw.path(0), take[found.starts[0] : found.ends[0]])
                np.add.at(counts, found.dtw.path(0), 1)
        mean = sums / counts[:, None]
    return mean

"""Gaussian mixtures as they are stored and scored: in blocks of sixteen, a byte a parameter."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rtasr.ext.acoustic.channel import ChannelFitter
from rtasr.ext.acoustic.gmm import GmmScorer
from rtasr.ext.features.projection import Projection
from rtasr.noise.methods import NoiseModels
from rtasr.storage import Array, array, require

BLOCK = 16
UNUSED = 1e9  # the weight cost of a lane that holds no Gaussian


@dataclass(eq=False, repr=False)
class Gaussians:
    first_block: Array = array("i4", "pdfs + 1")
    means: Array = array("i1", "blocks", BLOCK, "dims")
    deviations: Array = array("i1", "blocks", BLOCK, "dims")  # less 128
    weight_costs: Array = array("f4", "blocks", BLOCK)
    classes: Array = array("u1", "blocks", BLOCK)  # for compensation
    steps: Array = array("f4", 3, "dims")  # the means' step and origin, and the deviations' step

    def __post_init__(self) -> None:
        require(
            self.first_block[0] == 0
            and np.all(np.diff(self.first_block) > 0)
            and self.first_block[-1] == len(self.means)
            and self.deviations.min() > -128
            and self.steps[2].min() > 0,
            "the Gaussians are malformed",
        )

    @classmethod
    def pack(cls, first_block: Array, weights: Array, means: Array, variances: Array, classes: Array) -> "Gaussians":
        """From one row a lane, with weight 0 in those that are unused."""
        used, deviations, shape = weights > 0, np.sqrt(variances), (-1, BLOCK, means.shape[1])
        low, high = means[used].min(axis=0), means[used].max(axis=0)
        steps = np.array([np.maximum(high - low, 1e-3) / 254, (high + low) / 2, deviations[used].max(axis=0) / 255])
        return cls(
            first_block.astype("i4"),
            np.where(used[:, None], np.rint((means - steps[1]) / steps[0]), 0).astype("i1").reshape(shape),
            np.where(used[:, None], np.rint(deviations / steps[2]).clip(2, 255) - 128, 0).astype("i1").reshape(shape),
            np.where(used, -np.log(np.maximum(weights, 1e-30)), UNUSED).astype("f4").reshape(-1, BLOCK),
            classes.astype("u1").reshape(-1, BLOCK),
            steps.astype("f4"),
        )

    def unpack(self) -> tuple[Array, Array, Array]:
        """Weights, means and variances, one row a lane."""
        steps, shape = self.steps.astype(float), (-1, self.means.shape[2])
        means, deviations = self.means.reshape(shape) * steps[0] + steps[1], (self.deviations + 128.0) * steps[2]
        return np.exp(-self.weight_costs.astype(float)).ravel(), means, deviations.reshape(shape) ** 2


@dataclass(eq=False, repr=False)
class FeatureSpace:
    """Features are transform' (filters over time of (cepstra - center - level - channel))."""

    filters: Array = array("f4", "filters", "taps")
    transform: Array = array("f4", "filters", "cepstra", "dims")
    center: Array = array("f4", "cepstra")
    covariance: Array = array("f4", "filters", "cepstra", "filters", "cepstra")  # of speech, before the transform

    def projection(self) -> Projection:
        return Projection(self.filters, self.transform, self.center)


@dataclass(eq=False, repr=False)
class Gmm:
    space: FeatureSpace
    gaussians: Gaussians
    noise: NoiseModels
    channel_deviations: list[float]  # the prior of each cepstrum's channel; empty if the channel is not to be fitted

    def scorer(self, stay: Array, compensation: str | None) -> GmmScorer:
        return GmmScorer(self.gaussians, stay, self.noise.compensation(compensation, self.space.projection()))

    def channel_fitter(self, scorer: Any) -> ChannelFitter | None:
        return ChannelFitter(scorer, np.array(self.channel_deviations)) if self.channel_deviations else None

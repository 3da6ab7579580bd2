"""The scorers beside the Gaussians: a hybrid network, and discrete distributions over codebooks."""

from dataclasses import dataclass

from rtasr.acoustic.gmm import FeatureSpace
from rtasr.acoustic.layers import Layer
from rtasr.ext.network import Network
from rtasr.ext.scorer import Scorer
from rtasr.storage import Array, array, require


def _uncompensated(compensation: str | None) -> None:
    require(
        compensation in (None, "none"),
        f"{compensation} compensation is for Gaussians; this model learned its noise in training",
    )


@dataclass(eq=False, repr=False)
class Hybrid:
    layers: list[Layer]
    to_bands: Array = array("f4", None, None)  # from cepstra
    log_priors: Array = array("f4", "pdfs")

    def scorer(self, stay: Array, compensation: str | None) -> Scorer:
        from rtasr.ext.hybrid import HybridScorer, Inputs

        _uncompensated(compensation)
        inputs = Inputs(self.to_bands)
        body = Network(inputs.size, self.layers[:-1])
        return HybridScorer(inputs, body, Network(body.outputs, self.layers[-1:]), self.log_priors, stay)


@dataclass(eq=False, repr=False)
class Discrete:
    space: FeatureSpace
    cost_step: float  # nats
    codebooks: Array = array("f4", "parts", "codewords", None)
    costs: Array = array("u1", "parts", "codewords", "pdfs")

    def scorer(self, stay: Array, compensation: str | None) -> Scorer:
        from rtasr.ext.discrete import DiscreteScorer

        _uncompensated(compensation)
        return DiscreteScorer(self.space.projection(), self.codebooks, self.costs, self.cost_step, stay)

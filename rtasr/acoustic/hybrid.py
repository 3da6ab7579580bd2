"""A causal network that scores the pdfs in place of Gaussians."""

from dataclasses import dataclass

from rtasr.acoustic.layers import Layer
from rtasr.ext.acoustic.network import Network
from rtasr.ext.acoustic.scorer import Scorer
from rtasr.noise.methods import refuse_compensation
from rtasr.storage import Array, array


@dataclass(eq=False, repr=False)
class Hybrid:
    layers: list[Layer]
    to_bands: Array = array("f4", None, None)  # from cepstra
    log_priors: Array = array("f4", "pdfs")

    def scorer(self, stay: Array, compensation: str | None) -> Scorer:
        from rtasr.ext.acoustic.hybrid import HybridScorer, Inputs

        refuse_compensation(compensation)
        inputs = Inputs(self.to_bands)
        body = Network(inputs.size, self.layers[:-1])
        return HybridScorer(inputs, body, Network(body.outputs, self.layers[-1:]), self.log_priors, stay)

"""Discrete distributions over codebooks, which score the pdfs in place of Gaussians."""

from dataclasses import dataclass

from rtasr.acoustic.gmm import FeatureSpace
from rtasr.ext.acoustic.scorer import Scorer
from rtasr.noise.methods import refuse_compensation
from rtasr.storage import Array, array


@dataclass(eq=False, repr=False)
class Discrete:
    space: FeatureSpace
    cost_step: float  # nats
    codebooks: Array = array("f4", "parts", "codewords", None)
    costs: Array = array("u1", "parts", "codewords", "pdfs")

    def scorer(self, stay: Array, compensation: str | None) -> Scorer:
        from rtasr.ext.acoustic.discrete import DiscreteScorer

        refuse_compensation(compensation)
        return DiscreteScorer(self.space.projection(), self.codebooks, self.costs, self.cost_step, stay)

"""What a model stores to judge its own results: the phone verifier, and logistic weights over named evidence."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from math import exp

from rtasr.acoustic.layers import Layer
from rtasr.ext.acoustic.network import Network
from rtasr.ext.confidence.verifier import INPUTS, Describer, Verifier
from rtasr.storage import Array, array, require


@dataclass(eq=False, repr=False)
class PhoneNetwork:
    layers: list[Layer]
    center: Array = array("f4", None)
    scale: Array = array("f4", None)
    typical: Array = array("f4", "phones")


@dataclass(eq=False, repr=False)
class Logistic:
    """Evidence that it has no weight for counts for nothing, so a stored model outlives new kinds of evidence.

    Evidence that it has a weight for must be given.
    """

    names: list[str]
    weights: list[float]
    bias: float

    def __post_init__(self) -> None:
        require(len(self.names) == len(self.weights), "the confidence weights are malformed")

    @classmethod
    def of(cls, bias: float, **weights: float) -> "Logistic":
        return cls(list(weights), list(weights.values()), bias)

    @cached_property
    def _pairs(self) -> list[tuple[str, float]]:
        return list(zip(self.names, self.weights, strict=True))

    def __call__(self, evidence: Mapping[str, float]) -> float:
        total = self.bias
        for name, weight in self._pairs:
            total += weight * evidence[name]
        return 1 / (1 + exp(min(-total, 80)))


@dataclass(eq=False, repr=False)
class Confidence:
    """The defaults are where calibration starts from, and so what a corpus too small to calibrate on gets."""

    phones: PhoneNetwork | None = None
    command: Logistic = field(
        default_factory=lambda: Logistic.of(2, score=1, ratio=0.7, before=-1, after=-1, between=-1)
    )
    keyword: Logistic = field(default_factory=lambda: Logistic.of(0, score=2, ratio=0.7))
    word: Logistic = field(default_factory=lambda: Logistic.of(0, score=1, posterior=2))

    @classmethod
    def exact(cls) -> "Confidence":
        """The defaults for a model with an open vocabulary."""
        doubts = {"loose regret": -0.7, "regret outside": -0.7, "earlier speech": -3}
        return cls(command=Logistic.of(2, score=0.5, ratio=0.7, talk=-3, **doubts))

    def verifier(self) -> Verifier:
        if (stored := self.phones) is None:
            return Verifier()
        return Verifier(Describer(stored.center, stored.scale), Network(INPUTS, stored.layers), stored.typical)

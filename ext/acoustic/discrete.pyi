from rtasr.ext.acoustic.scorer import Scorer
from rtasr.ext.features.projection import Projection
from rtasr.storage import Array

class DiscreteScorer(Scorer):
    projection: Projection
    def __init__(
        self, projection: Projection, codebooks: Array, table: Array, cost_step: float, stay: Array
    ) -> None: ...
    def codes(self) -> Array: ...

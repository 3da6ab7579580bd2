from rtasr.ext.projection import Projection
from rtasr.ext.scorer import Scorer
from rtasr.storage import Array

class DiscreteScorer(Scorer):
    projection: Projection
    def __init__(
        self, projection: Projection, codebooks: Array, table: Array, cost_step: float, stay: Array
    ) -> None: ...
    def codes(self) -> Array: ...

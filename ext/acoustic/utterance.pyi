from rtasr.ext.acoustic.dense import Dense
from rtasr.ext.acoustic.scorer import Scorer
from rtasr.storage import Array

class UtteranceScorer(Scorer):
    def __init__(
        self, stem: Dense, blocks: list[tuple[Array, Dense, Dense]], head: Dense, log_priors: Array, stay: Array
    ) -> None: ...
    def forget(self) -> None: ...
    def hear(self, inputs: Array, origin: int) -> Array: ...

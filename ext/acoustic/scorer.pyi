from rtasr.ext.features.environment import Environment
from rtasr.ext.stream.vad import Vad
from rtasr.storage import Array

class Scorer:
    environment: Environment
    pdfs: int
    batch: int
    lookahead: int
    garbage_penalty: float
    silence_bonus: float
    detector: Vad | None
    detector_weight: float
    scored: int
    def bind(self, environment: Environment) -> None: ...
    def adapt(self, environment: Environment) -> None: ...
    def follow(self, environment: Environment) -> None: ...
    def table(self, first: int, end: int) -> Array: ...

class TableScorer(Scorer):
    def __init__(self, stay: Array, costs: Array) -> None: ...

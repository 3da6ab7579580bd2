from rtasr.ext.acoustic.scorer import Scorer
from rtasr.storage import Array

class BlendScorer(Scorer):
    def __init__(self, one: Scorer, other: Scorer, weight: float, stay: Array) -> None: ...

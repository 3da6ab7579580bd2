from rtasr.ext.environment import Environment
from rtasr.ext.network import Network
from rtasr.ext.scorer import Scorer
from rtasr.storage import Array

FRAMES_PER_STEP: int

class Inputs:
    size: int
    def __init__(self, to_bands: Array) -> None: ...
    def rows(self, environment: Environment) -> Array: ...

class HybridScorer(Scorer):
    def __init__(self, inputs: Inputs, body: Network, head: Network, log_priors: Array, stay: Array) -> None: ...

from rtasr.ext.acoustic.network import Network
from rtasr.ext.acoustic.scorer import Scorer
from rtasr.ext.features.environment import Environment
from rtasr.storage import Array

FRAMES_PER_STEP: int

class Inputs:
    size: int
    def __init__(self, to_bands: Array) -> None: ...
    def rows(self, environment: Environment) -> Array: ...

class HybridScorer(Scorer):
    def __init__(self, inputs: Inputs, body: Network, head: Network, log_priors: Array, stay: Array) -> None: ...

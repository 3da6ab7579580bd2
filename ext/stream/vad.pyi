from rtasr.ext.acoustic.network import Network
from rtasr.ext.features.environment import Environment
from rtasr.storage import Array

INPUTS: int

class Vad:
    def __init__(self, center: Array, scale: Array, network: Network | None = ...) -> None: ...
    def rows(self, environment: Environment, first: int, batches: int) -> Array: ...

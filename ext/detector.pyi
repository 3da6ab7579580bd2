from rtasr.ext.environment import Environment
from rtasr.ext.network import Network
from rtasr.storage import Array

INPUTS: int

class Detector:
    def __init__(self, center: Array, scale: Array, network: Network | None = ...) -> None: ...
    def rows(self, environment: Environment, first: int, batches: int) -> Array: ...

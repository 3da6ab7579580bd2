from collections.abc import Sequence
from typing import Any

from rtasr.storage import Array

class Network:
    inputs: int
    outputs: int
    memory: int
    def __init__(self, inputs: int, stored: Sequence[Any]) -> None: ...
    def run(self, inputs: Array) -> Array: ...

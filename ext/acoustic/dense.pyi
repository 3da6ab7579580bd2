from typing import Any

from rtasr.storage import Array

class Dense:
    inputs: int
    outputs: int
    width: int
    def __init__(self, stored: Any) -> None: ...
    def run(self, x: Array, relu: bool = ...) -> Array: ...

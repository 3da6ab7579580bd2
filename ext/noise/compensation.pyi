from rtasr.ext.features.projection import Projection
from rtasr.storage import Array

class Compensation:
    classes: int
    def __init__(self, projection: Projection, classes: int = ..., variance_floor: float = ...) -> None: ...
    def transforms(self) -> tuple[Array, Array, Array]: ...

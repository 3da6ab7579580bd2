from rtasr.ext.environment import Environment
from rtasr.ext.projection import Projection
from rtasr.storage import Array

METRICS: tuple[str, ...]

class Likeness:
    projection: Projection
    size: int
    def __init__(
        self,
        projection: Projection,
        metric: str,
        transform: Array,
        power: float = ...,
        scale: float = ...,
    ) -> None: ...
    def follow(self, environment: Environment | None) -> None: ...
    def vectors(self, rows: Array, is_template: bool) -> Array: ...
    def distances(self, heard: Array, templates: Array | None = ...) -> Array: ...

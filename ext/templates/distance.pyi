from rtasr.ext.features.environment import Environment
from rtasr.ext.features.projection import Projection
from rtasr.storage import Array

METRICS: tuple[str, ...]

class FrameDistance:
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

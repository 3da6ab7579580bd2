from rtasr.ext.templates.distance import FrameDistance
from rtasr.storage import Array

class Dtw:
    time: int
    visited: int
    def __init__(
        self,
        likeness: FrameDistance,
        vectors: Array,
        codes: Array,
        bounds: Array,
        most_background: float,
        band: float = ...,
        ceiling: float = ...,
        keep: int = ...,
        beam: float = ...,
    ) -> None: ...
    def run(self, heard: Array) -> None: ...
    def results(self) -> tuple[Array, Array, Array]: ...
    def path(self, template: int) -> Array: ...

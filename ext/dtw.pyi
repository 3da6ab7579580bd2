from rtasr.ext.likeness import Likeness
from rtasr.storage import Array

class Warper:
    time: int
    visited: int
    def __init__(
        self,
        likeness: Likeness,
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

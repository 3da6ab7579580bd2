from rtasr.storage import Array

class Frames:
    count: int
    width: int
    def __init__(self, statics: Array, levels: Array, silent: Array, ring: bool = ...) -> None: ...
    def arrays(self) -> tuple[Array, Array, Array]: ...

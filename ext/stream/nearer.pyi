from rtasr.ext.features.frames import Frames

class NearerVoice:
    start: int
    end: int
    def __init__(self, frames: Frames) -> None: ...
    def tell_again(self, frame: int) -> None: ...

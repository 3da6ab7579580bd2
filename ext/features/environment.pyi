from rtasr.ext.features.frames import Frames
from rtasr.storage import Array

class Environment:
    frames: Frames
    first: int
    end: int
    quiet: float
    noise_frames: int
    noise_level: float
    peak: float
    level: float
    swing: float
    least_snr: float
    channel: Array
    def __init__(self, frames: Frames, gain: Array) -> None: ...
    def measure(self, first: int, start: int, end: int) -> None: ...
    @property
    def noise(self) -> Array: ...
    def offsets(self) -> Array: ...

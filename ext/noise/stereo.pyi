from typing import Any

from rtasr.ext.features.projection import Projection
from rtasr.ext.noise.compensation import Compensation

class StereoJud(Compensation):
    def __init__(self, projection: Projection, tables: Any) -> None: ...

class FrameCorrection(Compensation):
    def __init__(self, projection: Projection, regions: Any, corrections: Any, relative: bool) -> None: ...

from typing import Any

from rtasr.ext.compensation import Compensation
from rtasr.ext.projection import Projection

class StereoJud(Compensation):
    def __init__(self, projection: Projection, tables: Any) -> None: ...

class FrameCorrection(Compensation):
    def __init__(self, projection: Projection, regions: Any, corrections: Any, relative: bool) -> None: ...

from typing import Any

from rtasr.ext.features.projection import Projection
from rtasr.ext.noise.compensation import Compensation
from rtasr.storage import Array

class Jud(Compensation):
    def __init__(self, projection: Projection, tables: Any) -> None: ...
    def noise_variation(self) -> Array: ...

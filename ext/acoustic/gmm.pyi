from typing import Any

from rtasr.ext.acoustic.scorer import Scorer
from rtasr.ext.features.projection import Projection
from rtasr.ext.noise.compensation import Compensation
from rtasr.storage import Array

class GmmScorer(Scorer):
    projection: Projection
    compensation: Compensation
    def __init__(self, gaussians: Any, stay: Array, compensation: Compensation) -> None: ...
    def assign(self, pdfs: Array) -> Array: ...

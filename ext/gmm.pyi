from typing import Any

from rtasr.ext.compensation import Compensation
from rtasr.ext.projection import Projection
from rtasr.ext.scorer import Scorer
from rtasr.storage import Array

class GmmScorer(Scorer):
    projection: Projection
    compensation: Compensation
    def __init__(self, gaussians: Any, stay: Array, compensation: Compensation) -> None: ...
    def assign(self, pdfs: Array) -> Array: ...

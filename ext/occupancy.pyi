from typing import Any

from rtasr.ext.graph import Graph
from rtasr.ext.scorer import Scorer

def forward_backward(graph: Graph, scorer: Scorer, frames: int, beam: float) -> Any: ...

from typing import Any

from rtasr.ext.acoustic.scorer import Scorer
from rtasr.ext.search.graph import Graph

def forward_backward(graph: Graph, scorer: Scorer, frames: int, beam: float) -> Any: ...

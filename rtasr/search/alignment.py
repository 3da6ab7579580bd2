"""The best path through a graph that the audio is known to follow."""

from rtasr.ext.acoustic.scorer import Scorer
from rtasr.ext.search.graph import Graph
from rtasr.ext.search.viterbi import Viterbi
from rtasr.storage import Array

BEAMS = (150, 600)  # the second is tried if the first loses every path to the end


def best_path(graph: Graph, scorer: Scorer, first: int, end: int) -> Array | None:
    for beam in BEAMS:
        search = Viterbi(graph, scorer, beam, beam, graph.size)
        search.search(first, end)
        if (path := search.path()) is not None:
            return path
    return None

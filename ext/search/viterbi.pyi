from rtasr.ext.acoustic.scorer import Scorer
from rtasr.ext.language.ngram import Ngrams
from rtasr.ext.search.graph import Graph
from rtasr.storage import Array

class Viterbi:
    graph: Graph
    scorer: Scorer
    beam: float
    word_beam: float
    max_active: int
    spotting: bool
    false_start: float
    coarse: bool
    origin: int
    time: int
    active: int
    recorded: int
    best: float
    steps: int
    visited: int
    def __init__(
        self,
        graph: Graph,
        scorer: Scorer,
        beam: float,
        word_beam: float,
        max_active: int,
        ngrams: Ngrams | None = ...,
        lm_scale: float = ...,
    ) -> None: ...
    def search(self, first: int, end: int) -> None: ...
    def spot(self, first: int, end: int) -> Array | None: ...
    def sentences(self, first: int, end: int, cost: float) -> list[Array]: ...
    def leading_path(self) -> Array: ...
    def shortfall(self) -> float: ...
    def path(self) -> Array | None: ...
    def words(self) -> list[tuple[int, int, int]]: ...

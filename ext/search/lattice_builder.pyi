from rtasr.ext.search.viterbi import Viterbi
from rtasr.storage import Array

def lattice(search: Viterbi, beam: float) -> tuple[Array, Array] | None: ...

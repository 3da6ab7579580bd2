from typing import Any

import numpy as np

from rtasr.ext.language.ngram import Ngrams
from rtasr.storage import Array

SEGMENT: np.dtype[np.void]

def expectations(links: Array, scores: Array, values: Array) -> Any: ...
def best_paths(
    lattice_segments: Array, links: Array, wanted: int, ngrams: Ngrams | None = ..., lm_scale: float = ...
) -> list[tuple[float, Array]]: ...

import numpy as np

from rtasr.storage import Array

NODE: np.dtype[np.void]

class Graph:
    nodes: Array
    successors: Array
    size: int
    pdfs: int
    words: int
    starts: int
    def __init__(self, nodes: Array, successors: Array, starts: int) -> None: ...

from rtasr.storage import Array

class Ngrams:
    size: int
    start: int
    stop: int
    def __init__(self, costs: Array, backoffs: Array, words: Array, children: Array, start: int, stop: int) -> None: ...
    def cost(self, sentence: Array) -> float: ...

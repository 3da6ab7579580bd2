"""A language's commonest words as a ready graph: the rival reading that shows what was really said."""

import zlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rtasr.ext.search.graph import NODE, Graph
from rtasr.storage import Array, Caching, array, require


@dataclass(eq=False, repr=False)
class OpenVocabulary(Caching):
    """A loop of words with unigram costs. It is stored compiled, since compiling takes a second."""

    text: str  # the words, with a space between them
    starts: int
    size: int  # nodes
    deflated: Array = array("u1", None)  # the nodes and then the successors, in a quarter of their bytes

    @classmethod
    def of(cls, words: list[str], graph: Graph) -> "OpenVocabulary":
        deflated = zlib.compress(graph.nodes.tobytes() + graph.successors.tobytes(), 9)
        return cls(" ".join(words), graph.starts, graph.size, np.frombuffer(deflated, "u1"))

    @cached_property
    def words(self) -> list[str]:
        return self.text.split(" ")

    @cached_property
    def graph(self) -> Graph:
        try:
            data = zlib.decompress(self.deflated.data, bufsize=5 * len(self.deflated))
        except zlib.error as error:
            raise ValueError(f"the open vocabulary is damaged: {error}") from None
        nodes = np.frombuffer(data, NODE, self.size)
        graph = Graph(nodes, np.frombuffer(data, "i4", offset=nodes.nbytes), self.starts)
        require(graph.words <= self.text.count(" ") + 1, "the open vocabulary is malformed")
        return graph

"""A language's commonest words as a ready graph: the rival reading that shows what was really said."""

from dataclasses import dataclass
from functools import cached_property

from rtasr.ext.search.graph import NODE, Graph
from rtasr.storage import Array, array, require


@dataclass(eq=False, repr=False)
class OpenVocabulary:
    """A loop of words with unigram costs. It is stored compiled, since compiling takes a second."""

    text: str  # the words, with a space between them
    starts: int
    nodes: Array = array("u1", None, NODE.itemsize)
    successors: Array = array("i4", None)

    @classmethod
    def of(cls, words: list[str], graph: Graph) -> "OpenVocabulary":
        return cls(" ".join(words), graph.starts, graph.nodes.view("u1").reshape(-1, NODE.itemsize), graph.successors)

    @cached_property
    def words(self) -> list[str]:
        return self.text.split(" ")

    @cached_property
    def graph(self) -> Graph:
        graph = Graph(self.nodes.view(NODE).ravel(), self.successors, self.starts)
        require(graph.words <= self.text.count(" ") + 1, "the open vocabulary is malformed")
        return graph

"""The one form that every target is compiled to."""

cimport cython
from libc.stdint cimport uint8_t

import numpy as np

NODE = np.dtype([("pdfs", "u2", 3), ("unit", "u2"), ("enter", "f4"), ("leave", "f4"), ("final", "f4"),
                 ("word", "i4"), ("first", "i4"), ("count", "i4")])


@cython.final
cdef class Graph:
    """Read-only, so that searches can share it. Every index is checked here."""

    def __init__(self, nodes, const int[::1] successors, int starts):
        if nodes.dtype != NODE or nodes.ndim != 1 or not len(nodes) or not 0 < starts <= successors.shape[0]:
            raise ValueError("the graph is empty or malformed")
        cdef const uint8_t[::1] raw = nodes.view(np.uint8)
        cdef const Node *node
        cdef Py_ssize_t i
        self.nodes, self.successors, self.starts, self.size = nodes, successors.base, starts, len(nodes)
        self.node, self.successor = <const Node *>&raw[0], &successors[0]
        for i in range(self.size):
            node = &self.node[i]
            if not (0 <= node.first <= successors.shape[0] and 0 <= node.count <= successors.shape[0] - node.first
                    and NO_WORD <= node.word < 1 << 30 and -1e9 < node.enter < 1e9 and -1e9 < node.leave < 1e9
                    and node.final > -1e9):
                raise ValueError("a node of the graph is malformed")
            self.pdfs = max(self.pdfs, node.pdfs[0] + 1, node.pdfs[1] + 1, node.pdfs[2] + 1)
            self.words = max(self.words, node.word + 1)
        for i in range(successors.shape[0]):
            if not 0 <= successors[i] < self.size:
                raise ValueError("an arc of the graph leads nowhere")

    def __reduce__(self):
        return Graph, (self.nodes, self.successors, self.starts)

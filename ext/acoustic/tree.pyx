"""Finds a triphone's pdfs in a context tree. Garbage counts as silence when it is a neighbour."""

cimport cython
from libc.stdint cimport uint8_t

from rtasr.ext.acoustic.scorer cimport GARBAGE, SILENCE, STATES

from rtasr.ext.search.lattice cimport phone_of

import numpy as np


@cython.final
cdef class TreeWalker:
    cdef const int[:, ::1] roots, nodes
    cdef const uint8_t[:, ::1] sets

    def __init__(self, roots, nodes, sets):
        self.roots, self.nodes, self.sets = roots, nodes, sets

    def one(self, int left, int unit, int right):
        return self.walk(left, unit, right, 0), self.walk(left, unit, right, 1), self.walk(left, unit, right, 2)

    def many(self, const int[:] lefts, const int[:] units, const int[:] rights):
        """(triphones, STATES)"""
        result = np.empty((min(len(lefts), len(units), len(rights)), STATES), np.intc)
        cdef int[:, ::1] pdfs = result
        cdef Py_ssize_t i, state
        for i in range(pdfs.shape[0]):
            for state in range(STATES):
                pdfs[i, state] = self.walk(lefts[i], units[i], rights[i], state)
        return result

    cdef int walk(self, unsigned left, unsigned unit, unsigned right, int state) except -1:
        if max(left, <unsigned>phone_of(unit), right) >= <unsigned>self.roots.shape[0]:
            raise ValueError("a phone is not in the model")
        cdef int[3] context = [SILENCE if left == GARBAGE else left, SILENCE if right == GARBAGE else right, unit & 3]
        cdef int at = self.roots[phone_of(unit), state]
        while at >= 0:
            at = self.nodes[at, 2 if self.sets[self.nodes[at, 1], context[self.nodes[at, 0]]] else 3]
        return ~at

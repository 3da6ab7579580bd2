"""The two ways of saying "now": endpoint rules for utterances, and peak picking for words inside other talk."""

cimport cython

import numpy as np


@cython.final
cdef class Endpointer:
    """Applies the rules of rtasr/stream/endpoint.py."""

    def __init__(self, rules, double frame_seconds):
        self.names = [rule.name for rule in rules]
        self.table = np.rint(np.array([rule[1:] for rule in rules]) / [1, 1, frame_seconds, frame_seconds]).astype("i4")

    @property
    def rule(self):
        """The name of the one that held when last asked, or None."""
        return self.names[self.fired - 1] if self.fired else None

    cdef bint ends(self, int state, int64_t path_quiet, int64_t vad_quiet) noexcept nogil:
        cdef int i
        self.fired = 0
        for i in range(self.table.shape[0]):
            if (state & self.table[i, 0] == self.table[i, 0] and not state & self.table[i, 1]
                    and path_quiet >= self.table[i, 2] and vad_quiet >= self.table[i, 3]):
                self.fired = i + 1
                break
        return self.fired


@cython.final
cdef class PeakPicker:
    """Of overlapping matches it hands on the best, once; and again only if a better one turns up later."""

    cdef void restart(self) noexcept nogil:
        self.waiting, self.end = False, -1

    cdef bint offer(self, int64_t start, int64_t end, float cost) noexcept nogil:
        """Returns whether there is a candidate now."""
        if cost < self.cost or start >= self.end and not self.waiting:
            self.start, self.end, self.cost, self.waiting = start, end, cost, True
        return self.waiting

    cdef bint take(self) noexcept nogil:
        cdef bint found = self.waiting
        self.waiting = False
        return found

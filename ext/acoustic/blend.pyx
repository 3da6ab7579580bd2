"""The weighted sum of several models' scores. They must share a front end and a tree."""

cimport cython

from rtasr.ext.acoustic.scorer cimport GARBAGE, Scorer
from rtasr.ext.simd.kernels cimport BATCH


@cython.final
cdef class BlendScorer(Scorer):
    cdef Scorer one, other
    cdef float weight

    def __init__(self, Scorer one not None, Scorer other not None, float weight, stay):
        """`weight` is that of `one`. Each keeps its own silence bonus."""
        self.one, self.other, self.weight = one, other, weight
        if one.batch == other.batch:
            Scorer.__init__(self, stay, one.batch, max(one.lookahead, other.lookahead))
        else:
            Scorer.__init__(self, stay, 1, max(one.batch + one.lookahead, other.batch + other.lookahead))
        if not self.pdfs == one.pdfs == other.pdfs:
            raise ValueError("the models do not share a tree")

    def bind(self, environment):
        Scorer.bind(self, environment)
        self.one.bind(environment)
        self.other.bind(environment)

    cdef void compensate(self) noexcept nogil:
        self.one.refresh()
        self.other.refresh()

    cdef void prepare(self) noexcept nogil:
        self.one.visit(self.visited)
        self.other.visit(self.visited)

    cdef void score(self, int pdf, float *costs) noexcept nogil:
        cdef float first[BATCH]
        cdef float second[BATCH]
        cdef int i
        self.one.score(pdf, first)
        self.other.score(pdf, second)
        for i in range(self.batch):
            costs[i] = self.weight * first[self.one.phase + i] + (1 - self.weight) * second[self.other.phase + i]
            if pdf < GARBAGE:
                costs[i] -= self.weight * self.one.silence_bonus + (1 - self.weight) * self.other.silence_bonus

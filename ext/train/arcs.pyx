"""The frame-by-frame work of discriminative training on a lattice's phone segments, whose alignments stay fixed."""

cimport cython
from libc.math cimport fabs
from libc.stdlib cimport free

from rtasr.ext.search.lattice cimport Segment, phone_of, segments_of, state_at
from rtasr.ext.acoustic.scorer cimport Scorer, emission, seek
from rtasr.ext.simd.kernels cimport grow

import numpy as np

cdef double NEGLIGIBLE = 1e-4


@cython.final
cdef class ActiveArcs:
    """Walks through the frames, and knows which of the chosen segments cross each."""

    cdef const Segment *segments
    cdef const Py_ssize_t[::1] by_start
    cdef Py_ssize_t[::1] crossing
    cdef Py_ssize_t count, begun
    cdef int frame

    def __init__(self, array, chosen, int pdfs):
        self.segments, self.frame = segments_of(array, pdfs), -1
        self.by_start, self.crossing = chosen[np.argsort(array["start"][chosen], kind="stable")], np.empty_like(chosen)

    cdef bint advance(self) noexcept nogil:
        cdef Py_ssize_t i, kept = 0
        self.frame += 1
        while self.begun < self.by_start.shape[0] and self.segments[self.by_start[self.begun]].start <= self.frame:
            self.crossing[self.count] = self.by_start[self.begun]
            self.count, self.begun = self.count + 1, self.begun + 1
        for i in range(self.count):
            self.crossing[kept] = self.crossing[i]
            kept += self.segments[self.crossing[i]].end > self.frame
        self.count = kept
        return kept or self.begun < self.by_start.shape[0]

    cdef inline int pdf(self, Py_ssize_t place) noexcept nogil:
        cdef const Segment *segment = &self.segments[self.crossing[place]]
        return segment.pdfs[state_at(segment, self.frame)]


def rescore(Scorer scorer not None, segments):
    """Each segment's acoustic cost under this scorer."""
    cdef ActiveArcs active = ActiveArcs(segments, np.arange(len(segments)), scorer.pdfs)
    cdef double[::1] costs = np.zeros(len(segments))
    cdef Py_ssize_t i
    with nogil:
        while active.advance():
            seek(scorer, active.frame)
            for i in range(active.count):
                costs[active.crossing[i]] += emission(scorer, active.pdf(i))
    return costs.base


cdef struct Entry:
    int frame, pdf
    float weight


def spread(segments, weights, int pdfs):
    """Sums the segments' weights, of either sign, by frame and pdf. Returns frames, pdfs and sums in order of frame."""
    cdef const double[::1] given = weights
    cdef ActiveArcs active = ActiveArcs(segments, np.flatnonzero(np.abs(weights) > NEGLIGIBLE / 100), pdfs)
    cdef double[::1] sums = np.zeros(pdfs)
    cdef Py_ssize_t i, count = 0, capacity = 0
    cdef Entry *entries = <Entry *>grow(NULL, &capacity, 1, sizeof(Entry))
    try:
        with nogil:
            while active.advance():
                entries = <Entry *>grow(entries, &capacity, count + active.count, sizeof(Entry))
                for i in range(active.count):
                    sums[active.pdf(i)] += given[active.crossing[i]]
                for i in range(active.count):
                    if fabs(sums[active.pdf(i)]) > NEGLIGIBLE:
                        entries[count] = Entry(active.frame, active.pdf(i), sums[active.pdf(i)])
                        count += 1
                    sums[active.pdf(i)] = 0
        table = np.frombuffer((<char *>entries)[:count * sizeof(Entry)], np.intc).reshape(-1, 3).T.copy()
        return table[0], table[1], table[2].view(np.float32)
    finally:
        free(entries)


def overlaps(segments, reference):
    """Compares each segment with the phones of a reference path that it overlaps, by the share f of each it covers.

    The four rows are: the best of 2f - 1 (same phone) and f - 1 (another); its frames of the same phone; the sum of f
    over the same phones; and over the others.
    """
    cdef const Segment *arcs = segments_of(segments, 1 << 16)
    cdef const Segment *truth = segments_of(reference, 1 << 16)
    cdef const Py_ssize_t[::1] firsts = np.searchsorted(reference["end"], segments["start"], "right")
    cdef double[:, ::1] result = np.zeros((4, len(segments)))
    cdef Py_ssize_t i, j, count = len(reference)
    cdef double frames, share
    cdef bint same
    with nogil:
        for i in range(firsts.shape[0]):
            result[0, i], j = -1, firsts[i]
            while j < count and truth[j].start < arcs[i].end:
                frames = min(arcs[i].end, truth[j].end) - max(arcs[i].start, truth[j].start)
                share = frames / max(truth[j].end - truth[j].start, 1)
                same = phone_of(arcs[i].unit) == phone_of(truth[j].unit)
                result[0, i] = max(result[0, i], (1 + same) * share - 1)
                result[1, i] += frames * same
                result[3 - same, i] += share
                j += 1
    return result.base

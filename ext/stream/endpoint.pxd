cimport cython
from libc.stdint cimport int64_t

cpdef enum PathState:   # what the best path so far can be, as bits
    SILENT = 1          # between words
    BEGUN = 2           # past its first phone
    COMPLETE = 4        # a sentence
    FINISHED = 8        # one that nothing can follow
    POOR_FIT = 16       # worse than the filler model, so probably other talk
    FAINT = 32          # what has been heard lately is much fainter than the talker
    HOPELESS = 64       # so much worse than the filler model that the search has stopped
    NEARER = 128        # a voice has risen over other talk, and has stopped again


@cython.final
cdef class Endpointer:
    cdef const int[:, ::1] table
    cdef list names
    cdef int fired

    cdef bint ends(self, int state, int64_t path_quiet, int64_t vad_quiet) noexcept nogil


@cython.final
cdef class PeakPicker:
    cdef readonly int64_t start, end    # of the latest candidate
    cdef float cost
    cdef bint waiting                   # for a better one, before it is handed on

    cdef void restart(self) noexcept nogil
    cdef bint offer(self, int64_t start, int64_t end, float cost) noexcept nogil
    cdef bint take(self) noexcept nogil

cimport cython
from libc.stdint cimport int8_t, int64_t

from rtasr.ext.templates.distance cimport FrameDistance


# A path in one number, so that choosing the best needs no branch: from the top, its cost in fixed point, its start,
# and three bits for its last step.
ctypedef int64_t Path


cdef struct Cell:           # a live template frame
    Path moved, stayed      # the best that has just come to it, and that has been there a frame already
    int index


cdef struct Match:
    float cost
    int start, end


@cython.final
cdef class Dtw:
    cdef FrameDistance likeness
    cdef const int[::1] codes, bounds   # each cell's vector; each template's first cell
    cdef float[:, ::1] vectors
    cdef Path[::1] distances            # of each vector to the present frame, where `stamps` says so
    cdef int64_t[::1] stamps
    cdef int64_t stamp
    cdef Cell *cells
    cdef Cell *next_cells
    cdef Match *matches                 # each template's best so far
    cdef int8_t[:, ::1] trace           # (frames, cells): the step that `moved` took; or empty
    cdef int templates, active
    cdef readonly int time
    cdef readonly int64_t visited       # cells so far
    cdef float lead                     # the best live cost
    cdef Match best
    cdef float band, ceiling, beam, most_background
    cdef int keep

    cdef void restart(self) noexcept nogil
    cdef void forget_matches(self) noexcept nogil
    cdef void step(self, const float *heard) noexcept nogil
    cdef void measure(self, const float *heard, int code, float background) noexcept nogil
    cdef Path cutoff(self, int count) noexcept nogil

cimport cython
from libc.stdint cimport int64_t

from rtasr.ext.features.frames cimport Frames


@cython.final
cdef class NearerVoice:
    cdef readonly int64_t start, end    # its loudest frames lie between these
    cdef Frames frames
    cdef int64_t due, told              # the next frame to look at, and the `end` that it has already reported

    cdef void restart(self) noexcept nogil
    cdef bint has_ended(self, int64_t since, int64_t now) noexcept nogil


cdef float peak(Frames frames, int64_t first, int64_t end) noexcept nogil
cdef bint stands_out(Frames frames, int64_t start, int64_t end) noexcept nogil

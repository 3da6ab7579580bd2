cimport cython
from libc.stdint cimport int64_t, uint8_t

cdef enum:
    MAX_TAPS = 32     # frames that a temporal filter spans
    LOOKAHEAD = 4     # of which so many lie ahead
    MAX_FILTERS = 8


@cython.final
cdef class Frames:
    cdef readonly int64_t count     # frames so far
    cdef int64_t stream             # differs between all streams and recordings
    cdef bint ended                 # no more will come
    cdef readonly int width         # cepstra, padded to whole vectors
    cdef int64_t mask               # frame number to row
    cdef float[:, ::1] _statics
    cdef float[::1] _levels         # log energy of the vowel band, smoothed over five frames
    cdef uint8_t[::1] _silent       # digital silence

    cdef inline float *statics(self, int64_t frame) noexcept nogil:
        return &self._statics[frame & self.mask, 0]

    cdef inline float level(self, int64_t frame) noexcept nogil:
        return self._levels[frame & self.mask]

    cdef inline bint silent(self, int64_t frame) noexcept nogil:
        return self._silent[frame & self.mask]

    cdef void renumber(self) noexcept
    cdef void gather(self, int64_t first, int count, int width, const float *fill, const float *offset,
                     float *out) noexcept nogil

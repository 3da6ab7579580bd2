cimport cython
from libc.stdint cimport int64_t, uint8_t

from rtasr.ext.features.frontend cimport GROUPS, FrontEnd


@cython.final
cdef class Gate:
    cdef FrontEnd front
    cdef uint8_t[::1] onsets        # a ring beside the frames
    cdef float smooth[GROUPS]
    cdef float floor[GROUPS]
    cdef float swing[GROUPS]        # how far the background usually strays from the floor
    cdef float opening[GROUPS]      # the loudest so far, in the stream's first second
    cdef int64_t heard              # frames with sound
    cdef readonly int64_t origin    # the first of them
    cdef float rise, swings
    cdef int rising

    cdef void reset(self) noexcept nogil
    cdef void update(self) noexcept nogil
    cdef int64_t first_onset(self, int64_t first) noexcept nogil

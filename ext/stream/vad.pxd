cimport cython
from libc.stdint cimport int64_t

from rtasr.ext.features.environment cimport Environment
from rtasr.ext.acoustic.network cimport Network


@cython.final
cdef class Vad:
    cdef Network network
    cdef const float[::1] center, scale
    cdef int64_t batch      # that `odds` is of, or -1
    cdef float odds

    cdef void describe(self, Environment environment, int64_t first, float *out) noexcept nogil
    cdef float speech_odds(self, Environment environment, int64_t frame) noexcept nogil

cimport cython
from libc.stdint cimport int64_t

from rtasr.ext.features.environment cimport Environment
from rtasr.ext.features.frames cimport Frames
from rtasr.ext.simd.kernels cimport MAX_DIMS


@cython.final
cdef class Projection:
    cdef readonly int dims, padded_dims
    cdef int filters, taps, width
    cdef float[:, ::1] _filters     # (filters, taps): statics first, then deltas, which sum to zero
    cdef float[:, ::1] matrix       # (filters * width, padded_dims)
    cdef float[::1] center
    cdef Frames frames
    cdef float offset[MAX_DIMS]     # of the environment, and the centre
    cdef float noise[MAX_DIMS]      # not normalised

    cdef void normalise_for(self, Environment environment) noexcept nogil
    cdef void stack(self, int64_t first, int count, float *out) noexcept nogil
    cdef void project(self, int64_t first, float *out) noexcept nogil

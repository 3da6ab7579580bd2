cimport cython

from rtasr.ext.features.environment cimport Environment
from rtasr.ext.features.projection cimport Projection
from rtasr.ext.simd.kernels cimport MAX_DIMS


@cython.final
cdef class FrameDistance:
    cdef readonly Projection projection     # to rows: a log mel spectrum above the floor, then its deltas
    cdef int bands, metric
    cdef readonly int size                  # of a vector
    cdef float power, scale
    cdef const float[:, ::1] transform
    cdef float mask[MAX_DIMS]               # the floor and the noise, in each band
    cdef float noise[MAX_DIMS]              # its power over the mask's
    cdef float quiet[MAX_DIMS]              # the vector of a template frame that holds nothing

    cdef void adapt(self, Environment environment) noexcept nogil
    cdef void measure_noise(self, Environment environment, float *noise) noexcept nogil
    cdef void spectrum(self, const float *cepstra, float *bands) noexcept nogil
    cdef void describe(self, const float *row, bint is_template, float *vector) noexcept nogil
    cdef float distance(self, const float *heard, const float *template) noexcept nogil
    cdef float background(self, const float *heard) noexcept nogil

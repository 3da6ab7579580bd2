from rtasr.ext.features.environment cimport Environment
from rtasr.ext.features.projection cimport Projection


cdef class Compensation:
    cdef Projection projection
    cdef readonly int classes
    # For each class (classes, padded dims): mean = scale mean + shift; variance = scale^2 variance + bias.
    cdef float[:, ::1] scale, shift, variance_bias
    cdef float variance_floor       # the least share of its variance that a Gaussian keeps
    cdef bint varies                # whether the classes depend on the environment
    cdef bint uncertain             # whether `correct` writes an uncertainty

    cdef void adapt(self, Environment environment) noexcept nogil
    cdef void correct(self, float *features, float *uncertainty) noexcept nogil
    cdef const float *channel_jacobian(self, int index) noexcept nogil

cimport cython
from libc.stdint cimport int8_t, int16_t


cdef struct Layer:
    int kind, inputs, outputs
    int depth, width        # of the weights
    int taps, span          # inputs that it reads, and steps that it keeps
    const int *offsets      # steps back
    bint residual
    const int8_t *weights
    const float *scales
    const float *biases
    float *history          # [span][inputs]
    int newest              # row of it
    float *state            # of an LSTM: its output, then its cells


@cython.final
cdef class Network:
    cdef readonly int inputs, outputs
    cdef readonly int memory        # steps back that the output depends on, recurrence aside
    cdef Layer *layers
    cdef int count
    cdef list arrays                # what the layers point into
    cdef float[::1] remembered, gathered
    cdef float[:, ::1] activations
    cdef int[::1] places
    cdef int16_t[::1] values

    cdef float multiply(self, const Layer *layer, float *out) noexcept nogil
    cdef void clear(self) noexcept nogil
    cdef const float *step(self, const float *inputs) noexcept nogil

cdef (float, float) exponentiate(float *values, int count) noexcept nogil
cdef float log_sum_exp(const float *values, int count, float *scratch) noexcept nogil

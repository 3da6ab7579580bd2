cimport cython

from rtasr.ext.simd.kernels cimport DenseLayer


@cython.final
cdef class Dense:
    cdef readonly int inputs, outputs
    cdef readonly int width     # the outputs padded to whole blocks: `apply` writes so many in each row
    cdef DenseLayer layer
    cdef tuple arrays           # what it points into

    cdef void apply(self, const float *x, int x_stride, int rows, float *out, int out_stride, bint relu,
                    bint add) noexcept nogil

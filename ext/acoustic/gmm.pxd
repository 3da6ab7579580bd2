cimport cython
from libc.stdint cimport int8_t, int64_t, uint8_t

from rtasr.ext.noise.compensation cimport Compensation
from rtasr.ext.features.projection cimport Projection
from rtasr.ext.acoustic.scorer cimport Scorer
from rtasr.ext.simd.kernels cimport BATCH, MAX_DIMS, ShortMoments


@cython.final
cdef class BlockCache:
    cdef float[:, ::1] blocks           # in the order of first use, so that the rest takes no memory
    cdef int[::1] slots                 # each pdf's first block
    cdef int64_t[::1] versions          # of the table that each pdf was folded with
    cdef int used

    cdef float *renew(self, int pdf, int count, int64_t version) noexcept nogil


cdef class GmmScorer(Scorer):
    cdef readonly Projection projection
    cdef readonly Compensation compensation
    cdef int dims, block_size           # floats in a folded block
    cdef const int[::1] first_block     # (pdfs + 1,)
    cdef const int8_t[:, :, ::1] means, deviations      # (blocks, BLOCK, dims)
    cdef const float[:, ::1] weight_costs               # (blocks, BLOCK)
    cdef const uint8_t[:, ::1] classes
    cdef const float[:, ::1] steps      # (3, dims): the mean's step and origin, and the deviation's step
    cdef float[:, :, ::1] table         # (classes, 5, MAX_DIMS), as the fold kernel wants it
    cdef BlockCache folded, shortened
    cdef float[::1] whole               # a block on its way to be shortened
    cdef int64_t version
    cdef float[:, ::1] moments          # (BATCH, 2 MAX_DIMS): the batch's features, then their squares
    cdef ShortMoments short_moments
    cdef float uncertainty[BATCH * MAX_DIMS]

    cdef void tabulate(self) noexcept nogil
    cdef void fold(self, int block, float *out) noexcept nogil
    cdef const float *blocks(self, int pdf) noexcept nogil
    cdef const float *short_blocks(self, int pdf) noexcept nogil
    cdef int nearest(self, int pdf) noexcept nogil

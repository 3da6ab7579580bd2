"""Fits the channel to an alignment: one Gauss-Newton step on the compensated likelihood, under a prior.

A frame y has the compensated Gaussian (mu, v), whose class moves with the channel h by W (cepstra, dims). With P the
prior's precisions, h0 the expected channel, and w = FRAME_WEIGHT:

    g = P (h0 - h) + w sum W (y - mu) / v       H = P + w sum W diag(1 / v) W'       h += H^-1 g

The step expects to gain g' H^-1 g / 2w nats.
"""

cimport cython
from libc.stdint cimport int64_t
from libc.string cimport memset

from rtasr.ext.acoustic.gmm cimport GmmScorer
from rtasr.ext.search.lattice cimport Segment, segments_of, state_at
from rtasr.ext.acoustic.scorer cimport GARBAGE
from rtasr.ext.simd.kernels cimport BLOCK, MAX_DIMS, simd

from rtasr.ext.simd.kernels import matrix, zeros

cdef float FRAME_WEIGHT = 0.25  # neighbouring frames are far from independent


cdef void solve(float *system, float *vector, int size) noexcept nogil:
    """Gaussian elimination in place; a positive definite system needs no pivoting."""
    cdef int i, j, k
    cdef float factor
    for i in range(size):
        for j in range(i + 1, size):
            factor = system[j * size + i] / system[i * size + i]
            for k in range(size):
                system[j * size + k] -= factor * system[i * size + k]
            vector[j] -= factor * vector[i]
    for i in range(size - 1, -1, -1):
        for k in range(i + 1, size):
            vector[i] -= system[i * size + k] * vector[k]
        vector[i] /= system[i * size + i]


@cython.final
cdef class ChannelFitter:
    """`deviations` (cepstra,) says how far channels stray from the expected one."""

    cdef GmmScorer scorer
    cdef float[::1] precisions
    cdef float[:, :, ::1] sums  # (classes, 2, MAX_DIMS): residuals over variances, and precisions
    cdef float[:, ::1] system, term, weighted

    def __init__(self, GmmScorer scorer not None, deviations):
        width = scorer.projection.width
        self.scorer, self.precisions = scorer, matrix(1 / deviations ** 2 - 1) + 1
        if self.precisions.shape[0] != width:
            raise ValueError("the channel's prior needs a deviation for each cepstrum")
        self.sums, self.weighted = zeros(scorer.compensation.classes, 2, MAX_DIMS), zeros(MAX_DIMS, width)
        self.system, self.term = zeros(width, width), zeros(width, width)

    def fit(self, path, int64_t origin, const float[::1] expected):
        """Moves the channel of the scorer's environment, and returns the nats that it expects to gain by that."""
        cdef const Segment *segments = segments_of(path, self.scorer.pdfs)
        cdef Py_ssize_t count = len(path)
        cdef float gain
        if expected.shape[0] != self.scorer.projection.width:
            raise ValueError("the expected channel is from another front end")
        with nogil:
            self.gather(segments, count, origin)
            gain = self.step(&expected[0])
        return gain

    cdef void gather(self, const Segment *segments, Py_ssize_t count, int64_t origin) noexcept nogil:
        cdef int i, frame, pdf, gaussian, d, dims = self.scorer.dims
        cdef const float *column
        cdef const float *features
        cdef float *sums
        memset(&self.sums[0, 0, 0], 0, self.sums.shape[0] * 2 * MAX_DIMS * sizeof(float))
        for i in range(count):
            if segments[i].pdfs[0] <= GARBAGE:
                continue
            for frame in range(segments[i].start, segments[i].end):
                if frame % 2 or self.scorer.frames.silent(origin + frame):
                    continue
                pdf = segments[i].pdfs[state_at(&segments[i], frame)]
                self.scorer.visit(origin + frame)
                gaussian = self.scorer.nearest(pdf)
                column = self.scorer.blocks(pdf) + gaussian // BLOCK * self.scorer.block_size + gaussian % BLOCK
                features = &self.scorer.moments[self.scorer.phase, 0]
                sums = &self.sums[self.scorer.classes[self.scorer.first_block[pdf] + gaussian // BLOCK,
                                                      gaussian % BLOCK], 0, 0]
                for d in range(dims):  # a folded Gaussian is [constant, -mu / v, 1 / 2v]
                    sums[d] += 2 * column[(1 + dims + d) * BLOCK] * features[d] + column[(1 + d) * BLOCK]
                    sums[MAX_DIMS + d] += 2 * column[(1 + dims + d) * BLOCK]

    cdef float step(self, const float *expected) noexcept nogil:
        cdef float gradient[MAX_DIMS]
        cdef float change[MAX_DIMS]
        cdef float *channel = self.scorer.environment._channel
        cdef float *system = &self.system[0, 0]
        cdef const float *term = &self.term[0, 0]
        cdef const float *jacobian
        cdef int index, i, d, dims = self.scorer.dims, width = self.scorer.projection.width
        cdef int stride = self.scorer.projection.padded_dims
        cdef float gain = 0, weight = 2 * FRAME_WEIGHT  # every other frame is used
        memset(system, 0, width * width * sizeof(float))
        for i in range(width):
            gradient[i] = self.precisions[i] * (expected[i] - channel[i])
            system[i * width + i] = self.precisions[i]
        for index in range(self.sums.shape[0]):
            if self.sums[index, 1, 0] == 0:
                continue
            jacobian = self.scorer.compensation.channel_jacobian(index)
            for d in range(dims):
                for i in range(width):
                    self.weighted[d, i] = weight * jacobian[i * stride + d] * self.sums[index, 1, d]
                    gradient[i] += weight * jacobian[i * stride + d] * self.sums[index, 0, d]
            simd.product(jacobian, stride, width, &self.weighted[0, 0], dims, width, &self.term[0, 0])
            for i in range(width * width):
                system[i] += term[i]
        for i in range(width):
            change[i] = gradient[i]
        solve(system, change, width)
        for i in range(width):
            channel[i] += change[i]
            gain += change[i] * gradient[i]
        self.scorer.environment.changes += 1
        return gain / 2 / FRAME_WEIGHT

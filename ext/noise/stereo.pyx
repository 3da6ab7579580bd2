"""The compensations that are learned from pairs of clean and noisy speech."""

cimport cython
from libc.math cimport fabsf
from libc.string cimport memcpy

from rtasr.ext.noise.compensation cimport Compensation
from rtasr.ext.features.environment cimport Environment
from rtasr.ext.features.projection cimport Projection
from rtasr.ext.simd.kernels cimport BATCH, MAX_DIMS, simd

import numpy as np

from rtasr.ext.simd.kernels import matrix, zeros


@cython.final
cdef class StereoJud(Compensation):
    """Uses the class transforms that were measured at the signal-to-noise ratio nearest to the stream's."""

    cdef const float[::1] snrs
    cdef const float[:, :, :, ::1] measured     # (snrs; scale, shift, variance bias; classes; dims)

    def __init__(self, Projection projection not None, tables):
        Compensation.__init__(self, projection, tables.transforms.shape[2], tables.variance_floor)
        self.varies, self.snrs, self.measured = True, tables.snrs, matrix(tables.transforms)
        if not self.snrs.shape[0] or self.measured.shape[3] != projection.padded_dims:
            raise ValueError("the stereo tables do not fit the model")

    cdef void adapt(self, Environment environment) noexcept nogil:
        cdef float snr = environment.level - environment.noise_level
        cdef size_t size = self.classes * self.projection.padded_dims * sizeof(float)
        cdef int i, nearest = 0
        for i in range(self.snrs.shape[0]):
            if fabsf(self.snrs[i] - snr) < fabsf(self.snrs[nearest] - snr):
                nearest = i
        memcpy(&self.scale[0, 0], &self.measured[nearest, 0, 0, 0], size)
        memcpy(&self.shift[0, 0], &self.measured[nearest, 1, 0, 0], size)
        memcpy(&self.variance_bias[0, 0], &self.measured[nearest, 2, 0, 0], size)


@cython.final
cdef class FrameCorrection(Compensation):
    """SPLICE, SPLICE with uncertainty and front-end JUD: scale, shift and widen a frame by the region it lies in.

    The region is the likeliest for y - n, n being the noise's mean. Its (A, b, u) make the frame A y + b, or with
    `relative` A (y - n) + b + n, and add u to every Gaussian's variance.
    """

    cdef const float[:, ::1] codebook       # (2 dims + 1, regions): costs are [y, y^2, 1] times it
    cdef const float[:, :, ::1] corrections  # (regions; A, b, u; dims)
    cdef float[:, ::1] costs
    cdef float noise[MAX_DIMS]
    cdef bint relative

    def __init__(self, Projection projection not None, regions, corrections, bint relative):
        Compensation.__init__(self, projection)
        means, precisions = regions.means.astype(float), 1 / regions.variances.astype(float)
        if means.shape[1] != projection.dims or corrections.shape != (len(means), 3, projection.dims):
            raise ValueError("the noise regions do not fit the model")
        constants = (means * means * precisions - np.log(precisions)).sum(axis=1) / 2 - np.log(regions.weights)
        self.codebook = matrix(np.vstack([-(means * precisions).T, precisions.T / 2, constants]))
        self.corrections, self.costs = matrix(corrections), zeros(BATCH, self.codebook.shape[1])
        self.relative, self.uncertain = relative, corrections[:, 2].any()

    cdef void adapt(self, Environment environment) noexcept nogil:
        cdef float noise[MAX_DIMS]
        cdef int d
        for d in range(self.projection.width):
            noise[d] = self.projection.noise[d] - self.projection.offset[d]
        simd.product(noise, 0, 1, &self.projection.matrix[0, 0], self.projection.width, self.projection.padded_dims,
                     self.noise)

    cdef void correct(self, float *features, float *uncertainty) noexcept nogil:
        cdef float moments[BATCH][2 * MAX_DIMS + 1]
        cdef int i, d, region, best, dims = self.projection.dims
        cdef float origin
        cdef float *frame
        for i in range(BATCH):
            for d in range(dims):
                moments[i][d] = features[i * self.projection.padded_dims + d] - self.noise[d]
                moments[i][dims + d] = moments[i][d] * moments[i][d]
            moments[i][2 * dims] = 1
        simd.product(&moments[0][0], 2 * MAX_DIMS + 1, BATCH, &self.codebook[0, 0], 2 * dims + 1,
                     self.codebook.shape[1], &self.costs[0, 0])
        for i in range(BATCH):
            frame, best = features + i * self.projection.padded_dims, 0
            for region in range(self.corrections.shape[0]):
                if self.costs[i, region] < self.costs[i, best]:
                    best = region
            for d in range(dims):
                origin = self.noise[d] * self.relative
                frame[d] = self.corrections[best, 0, d] * (frame[d] - origin) + self.corrections[best, 1, d] + origin
                uncertainty[i * MAX_DIMS + d] = self.corrections[best, 2, d]

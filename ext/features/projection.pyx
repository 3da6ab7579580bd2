"""Cepstra to model features: take out the level and channel, add deltas, and apply a linear transform."""

cimport cython

from rtasr.ext.features.frames cimport LOOKAHEAD, MAX_FILTERS, MAX_TAPS
from rtasr.ext.simd.kernels cimport BATCH, simd

import numpy as np

from rtasr.ext.simd.kernels import matrix


@cython.final
cdef class Projection:
    """filters (filters, taps); transform (filters, cepstra, dims); center (cepstra,)."""

    def __init__(self, filters, transform, center):
        (self.filters, self.taps), self.dims, self.center = filters.shape, transform.shape[2], matrix(center)
        self.width = self.center.shape[0]
        if not (0 < self.filters <= MAX_FILTERS and LOOKAHEAD < self.taps <= MAX_TAPS
                and 0 < self.dims <= MAX_DIMS and 0 < self.width <= MAX_DIMS
                and transform.shape[:2] == (self.filters, len(center))):
            raise ValueError("the feature transform's sizes are out of range")
        self._filters = np.array(filters, np.float32)
        self.matrix = matrix(np.pad(transform, [(0, 0), (0, self.width - len(center)), (0, 0)]).reshape(-1, self.dims))
        self.padded_dims = self.matrix.shape[1]

    def stacked(self, Environment environment not None):
        """All of its frames before the transform: (frames, filters, padded cepstra)."""
        cdef int64_t batch, count = environment.frames.count
        if environment.frames.width < self.width:
            raise ValueError("the frames are from another front end")
        result = np.empty((count + BATCH, self.filters, self.width), np.float32)
        cdef float[:, :, ::1] out = result
        with nogil:
            self.normalise_for(environment)
            for batch in range((count + BATCH - 1) // BATCH):
                self.stack(batch * BATCH, BATCH, &out[batch * BATCH, 0, 0])
        return result[:count]

    def features(self, Environment environment not None, int64_t first, int64_t end):
        """(frames, dims)"""
        cdef int64_t batch
        if environment.frames.width < self.width or not 0 <= first <= end <= environment.frames.count:
            raise ValueError("the frames are missing, or from another front end")
        result = np.empty((end - first + BATCH, self.padded_dims), np.float32)
        cdef float[:, ::1] out = result
        with nogil:
            self.normalise_for(environment)
            for batch in range((end - first + BATCH - 1) // BATCH):
                self.project(first + batch * BATCH, &out[batch * BATCH, 0])
        return result[:end - first, :self.dims]

    cdef void normalise_for(self, Environment environment) noexcept nogil:
        cdef int d
        if self.frames is not environment.frames:
            with gil:
                self.frames = environment.frames
        environment.offset(self.offset)
        for d in range(self.width):
            self.offset[d] += self.center[d]
            self.noise[d] = environment._noise[d]

    cdef void stack(self, int64_t first, int count, float *out) noexcept nogil:
        """out[count][filters][width], for at most BATCH frames."""
        cdef float window[(MAX_TAPS + BATCH) * MAX_DIMS]
        cdef int i
        self.frames.gather(first + LOOKAHEAD + 1 - self.taps, self.taps + count - 1, self.width, self.noise,
                           self.offset, window)
        for i in range(count):
            simd.product(&self._filters[0, 0], self.taps, self.filters, window + i * self.width, self.taps, self.width,
                         out + i * self.filters * self.width)

    cdef void project(self, int64_t first, float *out) noexcept nogil:
        """out[BATCH][padded_dims]."""
        cdef float stacked[BATCH * MAX_FILTERS * MAX_DIMS]
        cdef int depth = self.filters * self.width
        self.stack(first, BATCH, stacked)
        simd.product(stacked, depth, BATCH, &self.matrix[0, 0], depth, self.padded_dims, out)

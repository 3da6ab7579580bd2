"""What a way of handling noise may change: each class of Gaussians, or each frame. This base changes neither."""

import numpy as np

from rtasr.ext.simd.kernels import matrix, zeros


cdef class Compensation:
    def __init__(self, Projection projection not None, int classes=1, float variance_floor=0):
        if not 0 < classes <= 256:
            raise ValueError("there must be 1 to 256 regression classes")
        self.projection, self.classes, self.variance_floor = projection, classes, variance_floor
        self.scale = matrix(np.ones((classes, projection.dims)))
        self.shift, self.variance_bias = zeros(2, classes, projection.padded_dims)

    def transforms(self):
        """Copies of the scale, shift and variance bias of each class: (3, classes, dims)."""
        return np.array([self.scale, self.shift, self.variance_bias])[..., :self.projection.dims]

    cdef void adapt(self, Environment environment) noexcept nogil:
        """Called after the projection has been normalised for this environment."""

    cdef void correct(self, float *features, float *uncertainty) noexcept nogil:
        """Changes features[BATCH][padded dims] in place, and may write uncertainty[BATCH][MAX_DIMS]."""

    cdef const float *channel_jacobian(self, int index) noexcept nogil:
        """How the features of a class move with the channel: [width][padded dims]."""
        return &self.projection.matrix[0, 0]

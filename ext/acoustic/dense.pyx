"""A layer's weights applied to many rows at once, as a matrix product on 8-bit integers."""

cimport cython
from libc.stdint cimport uint8_t

from rtasr.ext.simd.kernels cimport BLOCK, DEPTH_STEP, MAX_INPUTS, WEIGHT_OFFSET, simd

import numpy as np

from rtasr.ext.simd.kernels import matrix, padded, zeros


@cython.final
cdef class Dense:
    """It takes a stored Layer's weights, scales and biases. It never changes, so threads can share it."""

    def __init__(self, stored):
        self.inputs, self.outputs = stored.weights.shape
        if not (0 < self.inputs <= MAX_INPUTS and 0 < self.outputs == len(stored.scales) == len(stored.biases)):
            raise ValueError(f"a dense layer takes 1 to {MAX_INPUTS} inputs, and a scale and a bias for each output")
        if stored.weights.min() < -127:
            raise ValueError("a dense layer's weights lie between -127 and 127")
        cdef int depth = padded(self.inputs, DEPTH_STEP)
        self.width = padded(self.outputs)
        # Four inputs' weights move as one 32-bit word, which is several times faster than moving bytes.
        by_output = zeros(self.width, depth, dtype=np.uint8)
        by_output[:self.outputs, :self.inputs] = stored.weights.T.view(np.uint8)
        by_output += np.uint8(WEIGHT_OFFSET)
        words = zeros(self.width // BLOCK, depth // 4, BLOCK, dtype=np.uint32)
        words[:] = by_output.view(np.uint32).reshape(-1, BLOCK, depth // 4).swapaxes(1, 2)
        cdef const uint8_t[::1] weights = words.ravel().view(np.uint8)
        cdef const float[::1] scales = matrix(stored.scales), biases = matrix(stored.biases)
        self.arrays = weights, scales, biases
        self.layer = DenseLayer(self.inputs, depth, self.width, &weights[0], &scales[0], &biases[0])

    def run(self, const float[:, ::1] x, bint relu=False):
        """The outputs (rows, outputs) for x (rows, inputs)."""
        if x.shape[1] != self.inputs:
            raise ValueError(f"the layer takes {self.inputs} inputs")
        result = np.empty((x.shape[0], self.width), np.float32)
        cdef float[:, ::1] out = result
        with nogil:
            self.apply(&x[0, 0], self.inputs, x.shape[0], &out[0, 0], self.width, relu, False)
        return result[:, :self.outputs]

    cdef void apply(self, const float *x, int x_stride, int rows, float *out, int out_stride, bint relu,
                    bint add) noexcept nogil:
        """out = x weights scales + biases, rectified if `relu`; with `add`, out gains that. Strides count floats."""
        simd.dense(&self.layer, x, x_stride, rows, out, out_stride, relu, add)

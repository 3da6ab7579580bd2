"""A very small network that tells the talker from the background, four frames at a time.

A mixture scores one frame alone, so it cannot tell clatter or far voices from weak speech. This sees half a second.
"""

cimport cython

from rtasr.ext.features.frames cimport LOOKAHEAD
from rtasr.ext.simd.kernels cimport BATCH, BLOCK

import numpy as np

from rtasr.ext.simd.kernels import matrix

cdef enum:
    PARTS = 10
    SIZE = (PARTS + 1) * BLOCK + 2  # the noise too, how much it swings, and how far the peak is above it
INPUTS = SIZE
cdef int[PARTS + 1] EDGES = [-44, -28, -17, -10, -5, -2, 0, 2, 4, 6, BATCH + LOOKAHEAD]  # from a batch's first frame


@cython.final
cdef class Vad:
    """The input is of the first sixteen cepstra, less the level and `center`, and times `scale`."""

    def __init__(self, center, scale, Network network=None):
        self.center, self.scale, self.network, self.batch = matrix(center), matrix(scale), network, -1
        if self.center.shape[0] != BLOCK or self.scale.shape[0] != BLOCK or network is not None and (
                network.inputs, network.outputs, network.memory) != (SIZE, 2, 0):
            raise ValueError("the speech detector is malformed")

    def rows(self, Environment environment not None, int64_t first, int batches):
        """The inputs (batches, INPUTS) from this frame on."""
        result = np.empty((batches, SIZE), np.float32)
        cdef float[:, ::1] out = result
        cdef int i
        for i in range(batches):
            self.describe(environment, first + i * BATCH, &out[i, 0])
        return result

    cdef void describe(self, Environment environment, int64_t first, float *out) noexcept nogil:
        cdef int part, d
        for part in range(PARTS):
            environment.average(first + EDGES[part], first + EDGES[part + 1], out + part * BLOCK)
        for d in range(BLOCK):
            out[PARTS * BLOCK + d] = environment._noise[d]
        for part in range(PARTS + 1):
            out[part * BLOCK] -= environment.level * environment.gain[0]
            for d in range(BLOCK):
                out[part * BLOCK + d] = (out[part * BLOCK + d] - self.center[d]) * self.scale[d]
        out[SIZE - 2] = 3 * min(environment.swing / environment.gain[0], 1.5) - 1
        out[SIZE - 1] = min(environment.peak - environment.noise_level, 9) / 2 - 2

    cdef float speech_odds(self, Environment environment, int64_t frame) noexcept nogil:
        """As a log. Set `batch` to -1 when the environment changes."""
        cdef float inputs[SIZE]
        cdef const float *outputs
        if frame // BATCH != self.batch:
            self.batch = frame // BATCH
            self.describe(environment, self.batch * BATCH, inputs)
            outputs = self.network.step(inputs)
            self.odds = outputs[1] - outputs[0]
        return self.odds

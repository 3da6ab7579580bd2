"""Asks a small network how much each stretch that the search took for a phone looks like that phone.

The network sees a phone whole, with its length and its neighbours, which an HMM's frame scores never do.
"""

cimport cython
from libc.math cimport logf
from libc.stdint cimport int64_t
from libc.string cimport memset

from rtasr.ext.environment cimport Environment
from rtasr.ext.lattice cimport Segment, segments_of
from rtasr.ext.network cimport Network, log_sum_exp
from rtasr.ext.scorer cimport GARBAGE
from rtasr.ext.simd cimport BLOCK, MAX_DIMS

import numpy as np

from rtasr.ext.simd import matrix, zeros

cdef enum:
    INSIDE = 6      # equal parts of the phone
    BESIDE = 3      # stretches of 2, 3 and 4 frames on each side
    PARTS = INSIDE + 2 * BESIDE
    SIZE = (PARTS + 1) * BLOCK + 2  # the noise too, and the length
INPUTS = SIZE


@cython.final
cdef class Describer:
    """Makes the network's input from the first sixteen cepstra, less `center` and times `scale`."""

    cdef const float[::1] center, scale

    def __init__(self, center, scale):
        self.center, self.scale = matrix(center), matrix(scale)
        if self.center.shape[0] != BLOCK or self.scale.shape[0] != BLOCK:
            raise ValueError("the verifier takes 1 to 16 cepstra")

    def rows(self, Environment environment not None, const int[:, :] spans):
        """(spans, INPUTS), for rows of start and end frames."""
        result = np.empty((spans.shape[0], SIZE), np.float32)
        cdef float[:, ::1] out = result
        cdef Py_ssize_t i
        with nogil:
            for i in range(spans.shape[0]):
                self.describe(environment, spans[i, 0], spans[i, 1], &out[i, 0])
        return result

    cdef void describe(self, Environment environment, int64_t start, int64_t end, float *out) noexcept nogil:
        cdef float offset[MAX_DIMS]
        cdef int part, d, reach = 0, length = max(end - start, 1)
        environment.offset(offset)
        for part in range(INSIDE):
            average(environment, start + part * length // INSIDE, start + ((part + 1) * length + INSIDE - 1) // INSIDE,
                    out + part * BLOCK)
        for part in range(BESIDE):
            average(environment, start - reach - part - 2, start - reach, out + (INSIDE + 2 * part) * BLOCK)
            average(environment, end + reach, end + reach + part + 2, out + (INSIDE + 2 * part + 1) * BLOCK)
            reach += part + 2
        for d in range(BLOCK):
            out[PARTS * BLOCK + d] = environment._noise[d]
        for part in range(PARTS + 1):
            for d in range(BLOCK):
                out[part * BLOCK + d] = (out[part * BLOCK + d] - offset[d] - self.center[d]) * self.scale[d]
        out[SIZE - 2], out[SIZE - 1] = 2 * logf(min(length, 100) / 8.0), 2 * (length <= 3)


cdef inline void average(Environment environment, int64_t first, int64_t end, float *out) noexcept nogil:
    cdef int64_t frame, at
    cdef const float *row
    cdef int d
    memset(out, 0, BLOCK * sizeof(float))
    for frame in range(first, end):
        at = max(0, min(frame, environment.frames.count - 1))
        row = &environment._noise[0] if environment.frames.silent(at) else environment.frames.statics(at)
        for d in range(BLOCK):
            out[d] += row[d]
    for d in range(BLOCK):
        out[d] /= end - first


@cython.final
cdef class Verifier:
    cdef Describer describer
    cdef Network network
    cdef float[::1] scratch

    def __init__(self, Describer describer not None, Network network not None):
        if network.inputs != SIZE or network.memory:
            raise ValueError("the verifier's network is malformed")
        self.describer, self.network, self.scratch = describer, network, zeros(network.outputs + BLOCK)

    def score(self, Environment environment not None, int64_t origin, path, dict known not None):
        """The log posterior of each segment's phone; 0 for silence and garbage. `known` saves work among alternatives."""
        cdef const Segment *segments = segments_of(path, 1 << 16)
        cdef float inputs[SIZE]
        cdef const float *outputs
        cdef float score
        cdef int phone
        cdef Py_ssize_t i
        scores = []
        for i in range(len(path)):
            phone = segments[i].unit >> 2
            if phone <= GARBAGE or phone >= self.network.outputs:
                scores.append(0.0)
                continue
            key = (<int64_t>phone << 48) | (<int64_t>segments[i].start << 24) | segments[i].end
            if key not in known:
                with nogil:
                    self.describer.describe(environment, origin + segments[i].start, origin + segments[i].end, inputs)
                    outputs = self.network.step(inputs)
                    score = outputs[phone] - log_sum_exp(outputs, self.network.outputs, &self.scratch[0])
                known[key] = score
            scores.append(known[key])
        return scores

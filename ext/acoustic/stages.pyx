"""The parts of the second pass's network that add to its values. rtasr/acoustic/utterance.py has the equations.

Each is made from its stored form and never changes, so threads can share it.
"""

cimport cython
from libc.math cimport sqrtf
from libc.string cimport memcpy, memset

from rtasr.ext.acoustic.dense cimport Dense
from rtasr.ext.acoustic.network cimport exponentiate
from rtasr.ext.simd.kernels cimport BLOCK, MAX_INPUTS, simd

cpdef enum:
    PATCH = 8  # bands
    HOP = 2
    NEIGHBOURS = 3
    SPAN = 256  # steps; each attends to its own span and the two beside it, so a long utterance costs no more a second
cdef enum:
    QUERIES = 8  # taken at a time


cdef void require(bint fits) except *:
    if not fits:
        raise ValueError("the layers of the second pass's network do not fit together")


cdef inline void norm(const float *values, Py_ssize_t channels, float *out) noexcept nogil:
    """norm(x) = (x - mean x) / sqrt(var x + 1e-5)"""
    cdef float lanes[2][BLOCK]
    cdef float mean = 0, square = 0
    cdef Py_ssize_t i, j
    for j in range(BLOCK):
        lanes[0][j] = lanes[1][j] = 0
    for i in range(channels // BLOCK):  # by lanes, so that the sums can use vectors
        for j in range(BLOCK):
            lanes[0][j] += values[i * BLOCK + j]
            lanes[1][j] += values[i * BLOCK + j] * values[i * BLOCK + j]
    for j in range(BLOCK):
        mean, square = mean + lanes[0][j], square + lanes[1][j]
    mean /= channels
    cdef float gain = 1 / sqrtf(max(square / channels - mean * mean, 0) + <float>1e-5)
    for i in range(channels):
        out[i] = (values[i] - mean) * gain


cdef void normed(const float[:, ::1] values, float *out) noexcept nogil:
    cdef Py_ssize_t step
    for step in range(values.shape[0]):
        norm(&values[step, 0], values.shape[1], out + step * values.shape[1])


cdef class Stage:
    cdef Py_ssize_t room(self, Py_ssize_t steps) noexcept:
        """The floats of scratch that it needs."""

    cdef void apply(self, const float[:, ::1] inputs, float[:, ::1] values, float *scratch) noexcept nogil:
        """Adds to `values` (steps, channels). `inputs` are the network's."""


@cython.final
cdef class Convolution(Stage):
    cdef Dense first, second, project
    cdef const float[::1] places

    def __init__(self, stored):
        self.first, self.second, self.project = stored.first.dense, stored.second.dense, stored.project.dense
        self.channels, self.places = self.project.outputs, stored.places.ravel()
        count, maps = stored.places.shape
        require(maps == self.first.outputs == self.second.outputs == self.second.width
                and (self.first.inputs, self.second.inputs, self.project.inputs)
                == (PATCH * SPECTRA, NEIGHBOURS * maps, count * maps))
        self.inputs = count * HOP * SPECTRA

    cdef Py_ssize_t room(self, Py_ssize_t steps) noexcept:
        cdef Py_ssize_t count = self.project.inputs // self.first.outputs
        return (steps + 1) * self.project.inputs + 2 * self.first.outputs + (count * HOP + PATCH) * SPECTRA

    cdef void apply(self, const float[:, ::1] inputs, float[:, ::1] values, float *scratch) noexcept nogil:
        """With a band's values side by side, the patches are rows that overlap, and so are the neighbours."""
        cdef Py_ssize_t steps = values.shape[0], maps = self.first.outputs, size = self.project.inputs
        cdef Py_ssize_t step, i, band, count = size // maps, bands = count * HOP, edge = (PATCH - HOP) // 2
        cdef float *firsts = scratch + steps * size
        cdef float *by_band = firsts + size + 2 * maps
        cdef const float *places = &self.places[0]
        memset(firsts, 0, (size + 2 * maps + (bands + 2 * edge) * SPECTRA) * sizeof(float))
        for step in range(steps):
            for i in range(SPECTRA):
                for band in range(bands):
                    by_band[(edge + band) * SPECTRA + i] = inputs[step, i * bands + band]
            self.first.apply(by_band, HOP * SPECTRA, count, firsts + maps, maps, False, False)
            for i in range(size):
                firsts[maps + i] = max(firsts[maps + i] + places[i], <float>0)
            self.second.apply(firsts, maps, count, scratch + step * size, maps, True, False)
        self.project.apply(scratch, size, steps, &values[0, 0], self.channels, False, True)


@cython.final
cdef class Attention(Stage):
    cdef Dense split, merge
    cdef Py_ssize_t heads, size

    def __init__(self, stored):
        self.split, self.merge, self.heads = stored.split.dense, stored.merge.dense, stored.heads
        self.channels, self.size = self.merge.outputs, self.merge.inputs // max(self.heads, 1)
        require(self.size % BLOCK == 0 and self.merge.inputs == self.heads * self.size
                and (self.split.inputs, self.split.outputs) == (self.channels, 3 * self.merge.inputs))

    cdef Py_ssize_t room(self, Py_ssize_t steps) noexcept:
        return (steps * (self.channels + 4 * self.merge.inputs) + QUERIES * self.size
                + min(steps + BLOCK, 3 * SPAN) * (2 * self.size + QUERIES))

    cdef void apply(self, const float[:, ::1] inputs, float[:, ::1] values, float *scratch) noexcept nogil:
        cdef Py_ssize_t head, span, steps = values.shape[0], total = self.merge.inputs
        cdef float *parts = scratch + steps * self.channels
        cdef float *mixed = parts + steps * 3 * total
        normed(values, scratch)
        self.split.apply(scratch, self.channels, steps, parts, 3 * total, False, False)
        for head in range(self.heads):
            for span in range((steps + SPAN - 1) // SPAN):
                self.attend(parts + head * self.size, steps, span * SPAN, mixed + head * self.size,
                            mixed + steps * total)
        self.merge.apply(mixed, total, steps, &values[0, 0], self.channels, False, True)

    cdef void attend(self, const float *parts, Py_ssize_t steps, Py_ssize_t start, float *mixed,
                     float *scratch) noexcept nogil:
        """For one head, and the span from `start` on."""
        cdef Py_ssize_t i, j, row, rows, size = self.size, total = self.merge.inputs, end = min(start + SPAN, steps)
        cdef Py_ssize_t first = max(0, start - SPAN), count = min(start + 2 * SPAN, steps) - first
        cdef Py_ssize_t width = (count + BLOCK - 1) // BLOCK * BLOCK
        cdef float *keys = scratch
        cdef float *contents = keys + size * width
        cdef float *weights = contents + size * width
        cdef float *sums = weights + QUERIES * width
        cdef const float *source
        cdef float gains[QUERIES]
        cdef float scale = 1 / sqrtf(size)
        memset(keys, 0, size * width * sizeof(float))
        for i in range(count):
            source = parts + (3 * (first + i) + 1) * total
            for j in range(size):
                keys[j * width + i] = source[j] * scale
            memcpy(contents + i * size, source + total, size * sizeof(float))
        while start < end:
            rows = min(QUERIES, end - start)
            simd.product(parts + 3 * start * total, 3 * total, rows, keys, size, width, weights)
            for row in range(rows):
                gains[row] = 1 / exponentiate(weights + row * width, count)[1]
            simd.product(weights, width, rows, contents, count, size, sums)
            for row in range(rows):
                for j in range(size):
                    mixed[(start + row) * total + j] = sums[row * size + j] * gains[row]
            start += rows


@cython.final
cdef class FeedForward(Stage):
    cdef Dense widen, shrink
    cdef const float[:, ::1] filters

    def __init__(self, stored):
        self.filters, self.widen, self.shrink = stored.filters, stored.widen.dense, stored.shrink.dense
        self.channels = self.shrink.outputs
        require((self.filters.shape[1], self.widen.inputs, self.shrink.inputs)
                == (self.channels, self.channels, self.widen.outputs))

    cdef Py_ssize_t room(self, Py_ssize_t steps) noexcept:
        return steps * (self.channels + self.widen.width)

    cdef void apply(self, const float[:, ::1] inputs, float[:, ::1] values, float *scratch) noexcept nogil:
        """(filters * x)[t] = sum_k filters[k] x[t + k - taps // 2]"""
        cdef float sums[MAX_INPUTS]
        cdef Py_ssize_t step, tap, i, steps = values.shape[0], taps = self.filters.shape[0], channels = self.channels
        cdef const float *row
        cdef const float *weights
        cdef float *hidden = scratch + steps * channels
        for step in range(steps):
            for i in range(channels):
                sums[i] = 0
            for tap in range(max(0, taps // 2 - step), min(taps, steps + taps // 2 - step)):
                row, weights = &values[step + tap - taps // 2, 0], &self.filters[tap, 0]
                for i in range(channels):
                    sums[i] += row[i] * weights[i]
            norm(sums, channels, scratch + step * channels)
        self.widen.apply(scratch, channels, steps, hidden, self.widen.width, True, False)
        self.shrink.apply(hidden, self.widen.width, steps, &values[0, 0], channels, False, True)

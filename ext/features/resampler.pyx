"""Resamples a stream with a polyphase windowed sinc.

A library's resampler works by large FFTs, which hold back a tenth of a second, and costs more for each small chunk
than recognising it does. This holds back half its taps, and its output does not depend on the chunking.
"""

cimport cython
from cpython.buffer cimport PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport int64_t
from libc.string cimport memmove

from rtasr.ext.features.frontend cimport Samples, open_samples, take
from rtasr.ext.simd.kernels cimport BLOCK, simd

from math import gcd

import numpy as np

from rtasr.ext.simd.kernels import padded, zeros

cdef enum:
    PIECE = 2048            # input samples taken at a time
LEAST_TAPS, OUTPUT_TAPS = 128, 42  # the filter's least length, in input and in output samples
MOST_PHASES = 1024          # for an input or an output sample, whichever is longer; an odd rate takes the one before
KAISER_BETA = 10            # about 100 dB, since pre-emphasis lifts the images of a narrow band by 30
CUTOFF = 0.97               # of the lower Nyquist frequency
cdef object empty = np.empty, FLOAT = np.dtype(np.float32)


@cython.final
cdef class Resampler:
    """Output n is the input at time n down / up, so the two never drift apart."""

    cdef int64_t up, down
    cdef int taps, phases
    cdef const float[:, ::1] filters
    cdef float[::1] pending
    cdef int filled
    cdef int64_t place      # of the next output's first tap in `pending`, in 1 / up samples

    def __init__(self, rate, to):
        down, up = round(1000 * rate), round(1000 * to)
        self.down, self.up = down // gcd(down, up), up // gcd(down, up)
        self.taps = padded(max(LEAST_TAPS, OUTPUT_TAPS * down // up), 2 * BLOCK)
        self.phases = min(self.up, MOST_PHASES, MOST_PHASES * up // down)
        times = np.arange(1 - self.taps // 2, 1 + self.taps // 2) - np.arange(self.phases)[:, None] / self.phases
        window = np.i0(KAISER_BETA * np.sqrt(1 - (2 * times / self.taps) ** 2))
        filters = np.sinc(times * CUTOFF * min(1, to / rate)) * window
        self.filters = (filters / filters.sum(axis=1, keepdims=True)).astype(np.float32)
        self.pending = zeros(self.taps + PIECE)
        self.reset()

    def reset(self):
        self.pending[:] = 0
        self.filled, self.place = self.taps // 2 - 1, 0

    def feed(self, source):
        """Float32 samples, or None if the source is not a native vector of int16 or float32."""
        cdef Py_buffer buffer, target
        cdef Samples samples
        if not open_samples(source, &buffer, &samples):
            return None
        try:
            result = empty(self.outputs(self.filled + samples.count), FLOAT)
            PyObject_GetBuffer(result, &target, PyBUF_WRITABLE)
            with nogil:
                self.run(&samples, <float *>target.buf)
            PyBuffer_Release(&target)
            return result
        finally:
            PyBuffer_Release(&buffer)

    def flush(self):
        """What it still holds."""
        return self.feed(np.zeros(self.taps // 2, np.float32))

    cdef inline int64_t outputs(self, int64_t inputs) noexcept nogil:
        return max(0, ((inputs - self.taps + 1) * self.up - self.place + self.down - 1) // self.down)

    cdef void run(self, Samples *samples, float *out) noexcept nogil:
        cdef float *pending = &self.pending[0]
        cdef int64_t i, count, first, part, phase, stride = self.down // self.up, rest = self.down % self.up
        while samples.count:
            count = min(samples.count, <Py_ssize_t>PIECE)
            take(samples, count, 1, pending + self.filled)
            self.filled += count
            first, part = self.place // self.up, self.place % self.up
            count = self.outputs(self.filled)
            for i in range(count):
                phase = part if self.phases == self.up else part * self.phases // self.up
                out[i] = simd.dot(pending + first, &self.filters[phase, 0], self.taps)
                first, part = first + stride, part + rest
                if part >= self.up:
                    first, part = first + 1, part - self.up
            out, self.place, self.filled = out + count, part, self.filled - first
            memmove(pending, pending + first, self.filled * sizeof(float))

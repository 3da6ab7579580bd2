"""The noise, the speech level and the channel of a stretch of frames. Levels are natural logs of power."""

cimport cython
from libc.math cimport expf, logf, sqrtf
from libc.string cimport memset

from rtasr.ext.simd.kernels cimport BLOCK

import numpy as np

cdef enum:
    BINS = 256
cdef float BIN_WIDTH = 0.125
cdef int LEAST_NOISE = 15       # frames; in a clip cut close to its word, the quietest frames are speech
cdef float ASSUMED_SNR = 7      # of such a clip
cdef float QUIET_SHARE = 0.1    # the quietest tenth of the frames is surely noise
cdef float QUIET_MARGIN = 1.3   # and so is what lies within about 6 dB of it


@cython.final
cdef class Environment:
    """Nothing here is absolute, so the microphone's gain cannot matter; and the first frames need not be noise."""

    def __init__(self, Frames frames not None, const float[::1] gain):
        cdef int d
        self.frames, self.least_snr = frames, 2.0
        for d in range(min(frames.width, gain.shape[0])):
            self.gain[d] = gain[d]

    def measure(self, int64_t first, int64_t start, int64_t end):
        """Takes the noise from frames [first, end) and the speech level from [start, end)."""
        self.measure_noise(first, end)
        self.measure_level(start, end)

    @property
    def noise(self):
        return np.array(<float[:self.frames.width]>&self._noise[0])

    def offsets(self):
        """What normalising takes from the cepstra."""
        cdef float values[MAX_DIMS]
        self.offset(values)
        return np.array(<float[:self.frames.width]>&values[0])

    @property
    def channel(self):
        return np.array(<float[:self.frames.width]>&self._channel[0])

    @channel.setter
    def channel(self, const float[::1] channel):
        cdef int d
        self.changes += 1
        for d in range(self.frames.width):
            self._channel[d] = channel[d] if d < channel.shape[0] else 0

    cdef void measure_noise(self, int64_t first, int64_t end) noexcept nogil:
        cdef int histogram[BINS]
        cdef int64_t frame
        cdef float lowest = 1e30, highest = -1e30, floor
        cdef int d, count = 0, below = 0, at = 0, width = self.frames.width
        cdef const float *row
        cdef double squares = 0
        self.first, self.end = max(first, 0), min(end, self.frames.count)
        for frame in range(self.first, self.end):
            if not self.frames.silent(frame):
                lowest, highest = min(lowest, self.frames.level(frame)), max(highest, self.frames.level(frame))
                count += 1
        memset(self._noise, 0, sizeof(self._noise))
        self.quiet, self.noise_level, self.noise_frames, self.changes = 0, 0, 0, self.changes + 1
        if not count:
            return
        memset(histogram, 0, sizeof(histogram))
        for frame in range(self.first, self.end):
            if not self.frames.silent(frame):
                histogram[<int>min((self.frames.level(frame) - lowest) / BIN_WIDTH, BINS - 1)] += 1
        while below < min(count, max(3, QUIET_SHARE * (self.end - self.first) - (self.end - self.first - count))):
            below += histogram[at]
            at += 1
        floor = lowest + at * BIN_WIDTH
        self.quiet = floor + max(0, min(QUIET_MARGIN, (highest - floor) / 2))
        count = 0
        for frame in range(self.first, self.end):
            if self.is_noise(frame):
                row = self.frames.statics(frame)
                for d in range(width):
                    self._noise[d] += row[d]
                self.noise_level += self.frames.level(frame)
                squares += <double>row[0] * row[0]
                count += 1
        for d in range(width):
            self._noise[d] /= count
        self.noise_level, self.noise_frames = self.noise_level / count, count
        self.swing = sqrtf(max(squares / count - <double>self._noise[0] * self._noise[0], 1e-4))

    cdef void measure_level(self, int64_t first, int64_t end) noexcept nogil:
        cdef int64_t frame
        cdef float excess
        self.start, self.stop = first, end
        self.peak, self.changes = self.noise_level, self.changes + 1
        for frame in range(max(first, 0), min(end, self.frames.count)):
            if not self.frames.silent(frame):
                self.peak = max(self.peak, self.frames.level(frame))
        if self.frames.ended and (self.noise_frames < LEAST_NOISE or self.frames.count < 3 * LEAST_NOISE):
            excess = max(0, self.noise_level - self.peak + ASSUMED_SNR)
            self.noise_level -= excess
            self._noise[0] -= excess * self.gain[0]
        self.level = self.peak + logf(max(1 - expf(self.noise_level - self.peak), 1e-6))
        self.level = max(self.level, self.noise_level + self.least_snr)

    cdef void offset(self, float *out) noexcept nogil:
        """What to take from the cepstra to normalise them."""
        cdef int d
        for d in range(self.frames.width):
            out[d] = self._channel[d] + self.level * self.gain[d]

    cdef void average(self, int64_t first, int64_t end, float *out) noexcept nogil:
        """Of the first sixteen cepstra. The noise stands in for digital silence, and for frames that there are not."""
        cdef float sums[BLOCK]
        cdef int64_t frame
        cdef const float *row
        cdef int d
        memset(sums, 0, sizeof(sums))
        for frame in range(first, end):
            row = &self._noise[0]
            if 0 <= frame < self.frames.count and not self.frames.silent(frame):
                row = self.frames.statics(frame)
            for d in range(BLOCK):
                sums[d] += row[d]
        for d in range(BLOCK):
            out[d] = sums[d] / (end - first)

    cdef float distance(self, const float *noise) noexcept nogil:
        """The root mean square change of the noise's log spectrum from an earlier estimate."""
        cdef float total = 0
        cdef int d
        for d in range(self.frames.width):
            total += (self._noise[d] - noise[d]) * (self._noise[d] - noise[d])
        return sqrtf(total) / self.gain[0]

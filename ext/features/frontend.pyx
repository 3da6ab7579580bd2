"""Samples to cepstra, a frame at a time, so that the cut into chunks cannot matter."""

cimport cython
from cpython.buffer cimport PyBUF_FORMAT, PyBUF_STRIDES, PyBuffer_Release, PyObject_CheckBuffer, PyObject_GetBuffer
from libc.math cimport NAN, fabsf, isnan, log
from libc.string cimport memcpy, memmove, strcmp

from rtasr.ext.simd.kernels cimport BLOCK, FFT_SIZE, MAX_DIMS, simd

import numpy as np

from rtasr.ext.simd.kernels import matrix, padded, zeros

cdef float FULL_SCALE = 32768
cdef float LARGEST_SAMPLE = 1e9  # beyond it the power spectrum overflows
cdef float LEAST_ENERGY = 1e-30


cdef bint open_samples(object source, Py_buffer *buffer, Samples *samples) except -1:
    """Points `samples` at a native int16 or float32 vector, whose buffer the caller releases. False for all else."""
    cdef Py_ssize_t i
    cdef int bad = 0
    if not PyObject_CheckBuffer(source):
        return False
    PyObject_GetBuffer(source, buffer, PyBUF_STRIDES | PyBUF_FORMAT)
    samples.is_float = strcmp(buffer.format, b"f") == 0
    if buffer.ndim != 1 or not (samples.is_float or strcmp(buffer.format, b"h") == 0):
        PyBuffer_Release(buffer)
        return False
    samples.data, samples.count, samples.stride = <const char *>buffer.buf, buffer.shape[0], buffer.strides[0]
    if samples.is_float:
        for i in range(samples.count):
            bad |= not fabsf((<const float *>(samples.data + i * samples.stride))[0]) <= LARGEST_SAMPLE
    if bad:
        PyBuffer_Release(buffer)
        raise ValueError("the samples hold NaN, infinite or absurdly large values")
    return True


cdef inline bint constant(const float *samples, int count) noexcept nogil:
    cdef int i
    for i in range(1, count):
        if samples[i] != samples[0]:
            return False
    return True


cdef double levinson(const float *correlation, int order, double *predictor) noexcept nogil:
    """Writes the prediction polynomial 1, a1 ... and returns the residual energy."""
    cdef double previous[MAX_DIMS]
    cdef double total, error = correlation[0]
    cdef int n, k
    predictor[0] = 1
    for n in range(1, order + 1):
        total = correlation[n]
        for k in range(1, n):
            total += predictor[k] * correlation[n - k]
            previous[k] = predictor[k]
        predictor[n] = max(-0.99999, min(-total / error, 0.99999))
        for k in range(1, n):
            predictor[k] += predictor[n] * previous[n - k]
        error *= 1 - predictor[n] * predictor[n]
    return error


@cython.final
cdef class FrontEnd:
    """Fills a ring of `capacity` frames, and keeps the samples and spectra of the last `remembered` of them."""

    def __init__(self, config, int capacity, int remembered=0):
        self.step, self.length, self.bands, self.cepstra = config.step, config.length, config.bands, config.cepstra
        if not (0 < self.step <= self.length <= FFT_SIZE and self.length % BLOCK == 0
                and 0 < self.cepstra <= self.bands <= MAX_DIMS):
            raise ValueError("the front end's sizes are out of range")
        self.plp, self.dynamic_range = config.kind == "plp", 10 ** (-config.range_db / 10)
        self.frames = Frames(zeros(capacity, padded(self.cepstra)), zeros(capacity), np.zeros(capacity, np.uint8), True)
        self.pending, self.audio = zeros(BLOCK + FFT_SIZE), zeros(remembered, self.step)
        self.log_mel = zeros(remembered, self.bands)
        self.window = matrix(config.window())
        square, half = np.outer(range(16), range(16)).ravel() * (np.pi / 128), np.arange(256) * (np.pi / 256)
        self.twiddles = matrix(np.concatenate([np.cos(square), np.sin(square), np.cos(half), np.sin(half)]))
        self.transform, self.groups = matrix(config.transform()), matrix(config.band_groups())
        # Each vector of bands covers a stretch of the bins, so store only that.
        filters, pieces, spans = matrix(config.mel_filters()), [], []
        for column in range(0, self.bands, BLOCK):
            bins = np.flatnonzero(filters[:, column:column + BLOCK].any(axis=1))
            first, end = bins.min(), bins.max() + 1
            spans.append((first, end - first, sum(map(len, pieces))))
            pieces.append(filters[first:end, column:column + BLOCK])
        self.mel, self.mel_spans = matrix(np.concatenate(pieces)), np.array(spans, np.intc)
        self.reset()

    @property
    def remembered(self):
        return self.audio.shape[0]

    def reset(self):
        cdef int i
        self.filled = self.frames.count = self.frames.ended = 0
        self.frames.renumber()
        for i in range(SMOOTHING):
            self.recent[i] = NAN

    def feed(self, source):
        cdef Py_buffer buffer
        cdef Samples samples
        if not open_samples(source, &buffer, &samples):
            raise TypeError("samples must be a vector of int16 or float32")
        with nogil:
            while self.push(&samples):
                pass
        PyBuffer_Release(&buffer)

    def recall(self, int64_t first, int64_t end):
        """The samples of those frames that are still remembered, as float32 in [-1, 1]."""
        cdef Py_ssize_t rows = self.audio.shape[0], i, j
        end = min(end, self.frames.count)
        first = min(end, max(first, 0, self.frames.count - rows))
        result = np.empty((end - first) * self.step, np.float32)
        cdef float[::1] out = result
        cdef const float *row
        cdef float *to
        for i in range(end - first):
            row, to = &self.audio[(first + i) % rows, 0], &out[i * self.step]
            for j in range(self.step):
                to[j] = row[j] * <float>(1 / 32768.0)
        return result

    def spectra(self, int64_t first, int64_t end):
        """The log mel spectra, levels and digital-silence flags of frames that are still remembered."""
        if not max(0, self.frames.count - self.log_mel.shape[0]) <= first <= end <= self.frames.count:
            raise ValueError("the front end does not have these frames")
        frames = np.arange(first, end)
        return tuple([np.take(ring, frames % len(ring), axis=0) for ring in (
            self.log_mel.base, self.frames._levels.base, self.frames._silent.base)])

    cdef bint push(self, Samples *samples) noexcept nogil:
        """Consumes samples until a frame is complete, and says whether one is."""
        cdef Py_ssize_t count = min(samples.count, <Py_ssize_t>(self.length - self.filled))
        take(samples, count, FULL_SCALE, &self.pending[BLOCK + self.filled])
        self.filled += count
        if self.filled < self.length:
            return False
        self.analyse()
        self.filled -= self.step
        memmove(&self.pending[BLOCK], &self.pending[BLOCK + self.step], self.filled * sizeof(float))
        return True

    cdef void analyse(self) noexcept nogil:
        cdef float power[FFT_SIZE]
        cdef float bands[MAX_DIMS]
        cdef float *samples = &self.pending[BLOCK]
        cdef int64_t frame = self.frames.count
        cdef float *statics = self.frames.statics(frame)
        cdef int i, width = self.mel_spans.shape[0] * BLOCK
        cdef float floor
        if self.audio.shape[0]:
            memcpy(&self.audio[frame % self.audio.shape[0], 0], samples, self.step * sizeof(float))
        # Either end counts, so that a frame that is half digital silence is never taken for a quiet room.
        cdef bint silent = constant(samples, self.step) or constant(samples + self.length - self.step, self.step)
        self.pending[BLOCK - 1] = samples[0]
        simd.spectrum(samples, self.length, &self.window[0], &self.twiddles[0], power)
        for i in range(self.mel_spans.shape[0]):
            simd.product(power + self.mel_spans[i, 0], 0, 1, &self.mel[self.mel_spans[i, 2], 0], self.mel_spans[i, 1],
                         BLOCK, bands + i * BLOCK)
        simd.product(bands, 0, 1, &self.groups[0, 0], self.bands, BLOCK, self.energies)
        # The floor follows the frame's energy: a fixed one would make the features depend on the gain.
        floor = self.energies[0] + self.energies[1] + self.energies[2] + self.energies[3]
        floor = max(floor * self.dynamic_range, LEAST_ENERGY)
        for i in range(width):
            bands[i] = max(bands[i], floor)
        for i in range(BLOCK):
            self.energies[i] = max(self.energies[i], floor)
        simd.log(self.energies, BLOCK)
        simd.log(bands, width)
        if self.log_mel.shape[0]:
            memcpy(&self.log_mel[frame % self.log_mel.shape[0], 0], bands, self.bands * sizeof(float))
        if self.plp:
            self.predict(bands, statics)
        else:
            simd.product(bands, 0, 1, &self.transform[0, 0], self.bands, self.frames.width, statics)
        self.frames._silent[frame & self.frames.mask] = silent
        self.smooth_level(frame, NAN if silent else self.energies[GROUPS])
        self.frames.count += 1

    cdef void predict(self, float *bands, float *statics) noexcept nogil:
        """Perceptual linear prediction: cube root, autocorrelation, Levinson's recursion, cepstra."""
        cdef float correlation[MAX_DIMS]
        cdef double predictor[MAX_DIMS]
        cdef int n, k, width = self.mel_spans.shape[0] * BLOCK
        cdef double total
        for n in range(width):
            bands[n] /= 3
        simd.exp(bands, width)
        simd.product(bands, 0, 1, &self.transform[0, 0], self.bands, self.frames.width, correlation)
        statics[0] = log(levinson(correlation, self.cepstra - 1, predictor))
        for n in range(1, self.cepstra):
            total = -predictor[n]
            for k in range(1, n):
                total -= k * statics[k] * predictor[n - k] / n
            statics[n] = total

    cdef void smooth_level(self, int64_t frame, float level) noexcept nogil:
        """Gives the frame two back its centred mean; the newer ones hold it until they have their own."""
        cdef float total = 0
        cdef int i, sounding = 0
        self.recent[frame % SMOOTHING] = level
        for i in range(SMOOTHING):
            if not isnan(self.recent[i]):
                total += self.recent[i]
                sounding += 1
        total /= max(sounding, 1)
        for i in range(min(frame, SMOOTHING // 2) + 1):
            self.frames._levels[(frame - i) & self.frames.mask] = total

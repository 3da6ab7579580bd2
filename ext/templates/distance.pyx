"""How alike a frame of the stream and a frame of a template are.

Both are raised to a floor under the speech level, and the template also to the stream's noise, so that what noise
hides in one is hidden in the other.
"""

cimport cython
from libc.math cimport expf, fabsf, log1pf, logf, powf, sqrtf
from libc.stdint cimport int64_t
from libc.string cimport memset

from rtasr.ext.features.frontend cimport levinson
from rtasr.ext.simd.kernels cimport BLOCK, simd

import numpy as np

from rtasr.ext.simd.kernels import matrix

cdef enum:
    COSINE
    EUCLIDEAN
    MANHATTAN
    MAXIMUM
    MINKOWSKI
    ITAKURA_SAITO   # from here on, vectors are linear predictors
    LIKELIHOOD_RATIO
    MODEL_DISTORTION
    ORDER = 14
METRICS = ("cosine", "euclidean", "manhattan", "maximum", "minkowski", "itakura-saito", "likelihood-ratio",
           "model-distortion")
cdef float NOISE_RANGE = 3  # nats above the quiet that still count as noise
cdef int STEADY_PRIOR = 4   # frames
cdef float SHORT_VECTOR = 1  # a constant last element for the cosine, so that vectors near zero are alike, not random


@cython.final
cdef class FrameDistance:
    """`transform` takes a row to a vector or, for the last three metrics, band powers to autocorrelations."""

    def __init__(self, Projection projection not None, str metric, transform, float power=2, float scale=1):
        self.projection, self.metric, self.power, self.scale = projection, METRICS.index(metric), power, scale
        self.transform, self.bands = matrix(transform), projection.dims // 2
        self.size = self.transform.shape[1]
        if self.bands % BLOCK or self.size > MAX_DIMS or (
                self.transform.shape[0] != (self.bands if self.metric >= ITAKURA_SAITO else 2 * self.bands)):
            raise ValueError("the sizes of the template features do not fit together")
        self.follow(None)

    def follow(self, Environment environment):
        """None stands for a silent room."""
        self.adapt(environment)

    def vectors(self, const float[:, :] rows, bint is_template):
        cdef const float[:, ::1] given = np.ascontiguousarray(rows)
        cdef Py_ssize_t i
        if rows.shape[1] != 2 * self.bands:
            raise ValueError("the rows are from another front end")
        result = np.empty((rows.shape[0], self.size), np.float32)
        cdef float[:, ::1] out = result
        with nogil:
            for i in range(rows.shape[0]):
                self.describe(&given[i, 0], is_template, &out[i, 0])
        return result

    def distances(self, const float[:, ::1] heard, const float[:, ::1] templates=None):
        """Row by row; without `templates`, to the background."""
        if heard.shape[1] != self.size or templates is not None and templates.base.shape != heard.base.shape:
            raise ValueError("the vectors do not pair up")
        cdef float[::1] out = np.empty(heard.shape[0], np.float32)
        cdef Py_ssize_t i
        for i in range(heard.shape[0]):
            if templates is None:
                out[i] = self.background(&heard[i, 0])
            else:
                out[i] = self.distance(&heard[i, 0], &templates[i, 0])
        return out.base

    cdef void adapt(self, Environment environment) noexcept nogil:
        cdef float row[2 * MAX_DIMS]
        cdef int b
        for b in range(self.bands):
            row[b] = -50
        if environment is not None:
            self.projection.normalise_for(environment)
            self.measure_noise(environment, row)
        for b in range(self.bands):
            self.mask[b] = log1pf(expf(min(row[b], 60)))
            self.noise[b] = expf(row[b] - self.mask[b])
            row[b], row[self.bands + b] = -50, 0
        self.describe(row, True, self.quiet)

    cdef void measure_noise(self, Environment environment, float *noise) noexcept nogil:
        """The log of the mean power outside the speech. Babble and clatter are well above their quiet moments."""
        cdef float powers[MAX_DIMS]
        cdef float row[MAX_DIMS]
        cdef float most = min(environment.noise_level + NOISE_RANGE, environment.peak - 1)
        cdef int64_t frame = environment.first
        cdef int b, count = STEADY_PRIOR
        self.spectrum(environment._noise, noise)
        for b in range(self.bands):
            powers[b] = STEADY_PRIOR
        while frame < environment.end:
            if (not environment.start - 10 <= frame < environment.stop + 10 and not environment.frames.silent(frame)
                    and environment.frames.level(frame) < most):
                self.spectrum(environment.frames.statics(frame), row)
                for b in range(self.bands):
                    row[b] = min(row[b] - noise[b], NOISE_RANGE)
                simd.exp(row, self.bands)
                for b in range(self.bands):
                    powers[b] += row[b]
                count += 1
            frame += 3
        for b in range(self.bands):
            noise[b] += logf(powers[b] / count)

    cdef void spectrum(self, const float *cepstra, float *bands) noexcept nogil:
        cdef float normalised[MAX_DIMS]
        cdef int d
        for d in range(self.projection.width):
            normalised[d] = cepstra[d] - self.projection.offset[d]
        simd.product(normalised, 0, 1, &self.projection.matrix[0, 0], self.projection.width, 2 * self.bands, bands)

    cdef void describe(self, const float *row, bint is_template, float *vector) noexcept nogil:
        """In each band, with x the row's power, n the noise's and 1 the floor's, and n added only to a template:

        raised = log((x + 1 + n [+ n]) / (1 + n)), and its delta is the row's times x's share of that sum.
        """
        cdef float excess[MAX_DIMS]
        cdef float raised[2 * MAX_DIMS]
        cdef int b, bands = self.bands
        cdef float norm, added = is_template
        for b in range(bands):
            excess[b] = row[b] - self.mask[b]
        simd.exp(excess, bands)
        for b in range(bands):
            raised[b] = 1 + excess[b] + added * self.noise[b]
            raised[bands + b] = row[bands + b] * excess[b] / raised[b]
        simd.log(raised, bands)
        if self.metric >= ITAKURA_SAITO:
            simd.exp(raised, bands)
        simd.product(raised, 0, 1, &self.transform[0, 0], self.transform.shape[0], self.size, vector)
        if self.metric >= ITAKURA_SAITO:
            predict(vector, is_template)
        elif self.metric == COSINE:
            norm = 1 / sqrtf(dot(vector, vector, self.size) + SHORT_VECTOR)
            for b in range(self.size):
                vector[b] *= norm
            vector[self.size - 1] = sqrtf(SHORT_VECTOR) * norm

    cdef float distance(self, const float *heard, const float *template) noexcept nogil:
        """Let r = a' R a / E and g = E / G, where R and E are the frame's, and a and G the template's.

        Itakura-Saito is r g - log g - 1, the likelihood ratio log r, and the model distortion r - 1.
        """
        if self.metric == COSINE:
            return 1 - dot(heard, template, self.size)
        cdef float total = 0, gap
        cdef int d
        if self.metric >= ITAKURA_SAITO:
            for d in range(ORDER + 1):
                total += heard[d] * template[d]
            total, gap = max(total, 1), heard[ORDER + 1] / template[ORDER + 1]
            if self.metric == ITAKURA_SAITO:
                return self.scale * (total * gap - logf(gap) - 1)
            return self.scale * (logf(total) if self.metric == LIKELIHOOD_RATIO else total - 1)
        for d in range(self.size):
            gap = fabsf(heard[d] - template[d])
            if self.metric == MAXIMUM:
                total = max(total, gap)
            else:
                total += (gap if self.metric == MANHATTAN else gap * gap if self.metric == EUCLIDEAN
                          else powf(gap, self.power))
        if self.metric == EUCLIDEAN:
            return self.scale * sqrtf(total)
        return self.scale * (powf(total, 1 / self.power) if self.metric == MINKOWSKI else total)

    cdef float background(self, const float *heard) noexcept nogil:
        return self.distance(heard, self.quiet)


cdef inline float dot(const float *a, const float *b, int size) noexcept nogil:
    cdef float sums[8]
    cdef int i, j
    memset(sums, 0, sizeof(sums))
    for i in range(size >> 3):
        for j in range(8):
            sums[j] += a[8 * i + j] * b[8 * i + j]
    return ((sums[0] + sums[4]) + (sums[2] + sums[6])) + ((sums[1] + sums[5]) + (sums[3] + sums[7]))


cdef void predict(float *vector, bint is_template) noexcept nogil:
    """Autocorrelations become what makes a' R a / E a dot product, followed by the residual energy.

    A frame keeps R(lag) / E. A template keeps sum_k a_k a_(k + lag) of its predictor a, twice over for lag > 0.
    """
    cdef double predictor[ORDER + 1]
    cdef double error = levinson(vector, ORDER, predictor), total
    cdef int lag, k
    for lag in range(ORDER + 1):
        total = 0
        for k in range(ORDER + 1 - lag):
            total += predictor[k] * predictor[k + lag]
        vector[lag] = total * (2 if lag else 1) if is_template else vector[lag] / error
    vector[ORDER + 1] = error

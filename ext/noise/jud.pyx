"""Model-based joint uncertainty decoding, predicted by a vector Taylor series from the stream's own noise.

The series' Jacobian is linear in each band's share of speech. Interpolating that share between a few knots makes a
class's scale linear, and its variance bias quadratic, in the knots' shares f_i. rtasr.train.gmm.jud derives and
tabulates the terms, each a vector over the features:

    scale = sum_i f_i scale_terms_i
    shift = lift + (1 - scale) center
    variance bias = sum_{i >= j} f_i f_j speech_terms_ij + (1 - f_i) (1 - f_j) sum_group variation noise_terms_ij
"""

cimport cython
from libc.stdint cimport int64_t
from libc.string cimport memset

from rtasr.ext.noise.compensation cimport Compensation
from rtasr.ext.features.environment cimport Environment
from rtasr.ext.features.frames cimport MAX_FILTERS
from rtasr.ext.features.projection cimport Projection
from rtasr.ext.simd.kernels cimport BLOCK, MAX_DIMS, simd

import numpy as np

from rtasr.ext.simd.kernels import matrix, zeros

cdef enum:
    MAX_PAIRS = 136             # of sixteen knots
    MAX_GROUPS = 32
    NOISE_SAMPLES = 32          # frames that the noise's variance is taken from
cdef float PRIOR_SAMPLES = 4    # of steady noise
cdef float MOST_VARIATION = 8


@cython.final
cdef class Jud(Compensation):
    cdef float beta
    cdef int bands, knots, pairs
    cdef const float[:, ::1] to_bands, class_bands, from_bands, to_knots, centers, noise_terms, jacobians, white
    cdef const float[:, :, ::1] scale_terms, speech_terms
    cdef float[:, ::1] masking, shares, knot_shares, noise_bias, jacobian
    cdef float variation[MAX_GROUPS]    # the noise's variance over that of white noise, by group of cepstra

    def __init__(self, Projection projection not None, tables):
        Compensation.__init__(self, projection, len(tables.class_bands), tables.variance_floor)
        self.varies, self.beta = True, tables.beta
        self.bands, self.knots = tables.to_knots.shape
        self.pairs = self.knots * (self.knots + 1) // 2
        groups, spare = len(tables.noise_terms), projection.width - len(tables.to_bands)
        if not (0 < self.knots <= BLOCK and 0 < self.bands <= MAX_DIMS and 0 < groups <= MAX_GROUPS):
            raise ValueError("the noise model's sizes are out of range")
        self.to_bands = matrix(np.pad(tables.to_bands, [(0, spare), (0, 0)]))
        self.class_bands, self.from_bands = matrix(tables.class_bands), matrix(tables.from_bands)
        self.to_knots, self.centers = matrix(tables.to_knots), matrix(tables.centers)
        self.scale_terms, self.speech_terms = matrix(tables.scale_terms), matrix(tables.speech_terms)
        self.noise_terms = matrix(tables.noise_terms).reshape(groups, -1)
        self.jacobians = matrix(np.pad(tables.slopes, [(0, 0), (0, spare), (0, 0)])).reshape(self.knots, -1)
        self.white = matrix(np.pad(tables.white, [(0, 0), (0, spare), (0, 0)]).reshape(-1, groups), MAX_GROUPS)
        self.masking, self.shares = zeros(2, self.classes, self.to_bands.shape[1])
        self.knot_shares = zeros(self.classes, BLOCK)
        self.noise_bias = zeros(self.pairs, projection.padded_dims)
        self.jacobian = zeros(projection.width, projection.padded_dims)

    @property
    def noise_variation(self):
        return np.array(<float[:self.noise_terms.shape[0]]>&self.variation[0])

    cdef void adapt(self, Environment environment) noexcept nogil:
        cdef float speech_pairs[MAX_PAIRS]
        cdef float noise_pairs[MAX_PAIRS]
        cdef float[MAX_DIMS] speech_part, noise_part
        cdef int index, i, j, pair, d, dims = self.projection.padded_dims
        cdef const float *share
        self.measure_variation(environment)
        simd.product(self.variation, 0, 1, &self.noise_terms[0, 0], self.noise_terms.shape[0], self.pairs * dims,
                     &self.noise_bias[0, 0])
        self.mask_classes()
        for index in range(self.classes):
            share, pair = &self.knot_shares[index, 0], 0
            for i in range(self.knots):
                for j in range(i + 1):
                    speech_pairs[pair], noise_pairs[pair] = share[i] * share[j], (1 - share[i]) * (1 - share[j])
                    pair += 1
            simd.product(share, 0, 1, &self.scale_terms[index, 0, 0], self.knots, dims, &self.scale[index, 0])
            simd.product(speech_pairs, 0, 1, &self.speech_terms[index, 0, 0], self.pairs, dims, speech_part)
            simd.product(noise_pairs, 0, 1, &self.noise_bias[0, 0], self.pairs, dims, noise_part)
            for d in range(dims):
                self.variance_bias[index, d] = speech_part[d] + noise_part[d]
                self.shift[index, d] += (1 - self.scale[index, d]) * self.centers[index, d]

    cdef void mask_classes(self) noexcept nogil:
        """How far the noise lifts each band of each class, and what share of the band is still speech.

        With z = beta (noise - class) in log bands, (classes, bands): lift = log(1 + e^z) / beta, and f = 1 / (1 + e^z).
        The lift goes to `shift` as features, and f to the knots.
        """
        cdef float noise[MAX_DIMS]
        cdef float bands[MAX_DIMS]
        cdef int index, b, width = self.masking.shape[1], size = self.classes * self.masking.shape[1]
        cdef float *masking = &self.masking[0, 0]
        cdef float *shares = &self.shares[0, 0]
        for b in range(self.projection.width):
            noise[b] = self.projection.noise[b] - self.projection.offset[b]
        simd.product(noise, 0, 1, &self.to_bands[0, 0], self.projection.width, width, bands)
        for index in range(self.classes):
            for b in range(width):
                masking[index * width + b] = self.beta * (bands[b] - self.class_bands[index, b])
        simd.exp(masking, size)
        for b in range(size):
            masking[b] += 1
            shares[b] = 1 / masking[b]
        simd.log(masking, size)
        simd.product(masking, width, self.classes, &self.from_bands[0, 0], self.bands, self.projection.padded_dims,
                     &self.shift[0, 0])
        simd.product(shares, width, self.classes, &self.to_knots[0, 0], self.bands, BLOCK, &self.knot_shares[0, 0])

    cdef void measure_variation(self, Environment environment) noexcept nogil:
        """For each group: (sum_frames mean(e^2 / white variance) + prior) / (frames + prior), e = frame - noise."""
        cdef float stacked[MAX_FILTERS * MAX_DIMS]
        cdef float squares[MAX_FILTERS * MAX_DIMS]
        cdef int d, count = 0, width = self.projection.width, size = self.projection.filters * self.projection.width
        cdef int64_t frame, quiet = 0, seen = 0
        for frame in range(environment.first, environment.end):
            quiet += environment.is_noise(frame)
        memset(squares, 0, size * sizeof(float))
        for frame in range(environment.first, environment.end):
            if environment.is_noise(frame):
                seen += 1
                if seen * NOISE_SAMPLES > count * quiet and seen > 2 * count:
                    self.projection.stack(frame, 1, stacked)
                    for d in range(width):
                        stacked[d] -= self.projection.noise[d] - self.projection.offset[d]
                    for d in range(size):
                        squares[d] += stacked[d] * stacked[d]
                    count += 1
        simd.product(squares, 0, 1, &self.white[0, 0], size, MAX_GROUPS, self.variation)
        for d in range(MAX_GROUPS):
            self.variation[d] = max(1, min((self.variation[d] + PRIOR_SAMPLES) / (count + PRIOR_SAMPLES),
                                           MOST_VARIATION))

    cdef const float *channel_jacobian(self, int index) noexcept nogil:
        """sum_i f_i jacobians_i: the channel moves only the share of a band that is speech."""
        simd.product(&self.knot_shares[index, 0], 0, 1, &self.jacobians[0, 0], self.knots, self.jacobians.shape[1],
                     &self.jacobian[0, 0])
        return &self.jacobian[0, 0]

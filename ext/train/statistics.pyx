"""Sums the occupancies and moments of each Gaussian.

The moments are those of the clean speech that a compensated Gaussian infers from the noisy frame, so every update
(ML, MAP, extended Baum-Welch) trains through the compensation. Without compensation they are the frame's own.
"""

cimport cython
from libc.math cimport log
from libc.string cimport memset

from rtasr.ext.acoustic.gmm cimport GmmScorer
from rtasr.ext.simd.kernels cimport BATCH, BLOCK, simd

import numpy as np

from rtasr.ext.simd.kernels import zeros

cdef float NEGLIGIBLE = 1e-5


@cython.final
cdef class Accumulator:
    cdef GmmScorer scorer
    cdef float[:, ::1] noisy        # (blocks, block size): this recording's sums
    cdef float[:, ::1] weights      # (pdfs, BATCH), of this batch
    cdef float[:, ::1] posteriors   # (most blocks in a pdf, BATCH BLOCK)
    cdef int[::1] batch_pdfs, seen

    def __init__(self, GmmScorer scorer not None):
        self.scorer, self.noisy = scorer, zeros(scorer.means.shape[0], scorer.block_size)
        self.weights, self.posteriors = zeros(scorer.pdfs, BATCH), zeros(np.diff(scorer.first_block).max(), 64)
        self.batch_pdfs, self.seen = np.zeros(scorer.pdfs, np.intc), np.zeros(scorer.pdfs, np.intc)

    def add(self, double[:, ::1] sums, const int[::1] frames, const int[::1] pdfs, const float[::1] weights):
        """Adds positive weights of (frame, pdf), in order of frame, to sums (Gaussians, 1 + 2 dims).

        Returns their weighted log likelihood. Digital silence is left out.
        """
        cdef Py_ssize_t i = 0, j, count
        cdef int pdf, batch
        cdef double likelihood = 0
        cdef float *row
        self.check(frames, pdfs)
        if sums.shape[0] != self.noisy.shape[0] * BLOCK or sums.shape[1] * BLOCK != self.noisy.shape[1]:
            raise ValueError("the sums are for another model")
        with nogil:
            while i < frames.shape[0]:
                batch, count = frames[i] // BATCH, 0
                self.scorer.visit(frames[i])
                while i < frames.shape[0] and frames[i] // BATCH == batch:
                    if weights[i] > 0 and not self.scorer.frames.silent(frames[i]):
                        row = &self.weights[pdfs[i], 0]
                        if row[0] + row[1] + row[2] + row[3] == 0:
                            self.batch_pdfs[count], count = pdfs[i], count + 1
                        row[frames[i] % BATCH] += weights[i]
                    i += 1
                for j in range(count):
                    likelihood += self.add_batch(self.batch_pdfs[j])
            for pdf in range(self.scorer.pdfs):
                if self.seen[pdf]:
                    self.infer_clean(pdf, sums)
        return likelihood

    def entropies(self, const int[::1] frames, const int[::1] pdfs, const float[::1] weights):
        """For each frame, the entropy of the Gaussians' posteriors as a share of the most: -sum p log p / log N.

        Takes the posterior of each (frame, pdf) once, in order of frame.
        """
        self.check(frames, pdfs)
        sums = np.zeros((2, self.scorer.frames.count))
        cdef double[:, ::1] view = sums
        cdef float[BATCH] shares
        cdef Py_ssize_t i, block, lane
        cdef double posterior
        with nogil:
            for i in range(frames.shape[0]):
                self.scorer.visit(frames[i])
                shares[0] = shares[1] = shares[2] = shares[3] = weights[i]
                self.mixture_posteriors(pdfs[i], shares)
                for block in range(self.scorer.first_block[pdfs[i] + 1] - self.scorer.first_block[pdfs[i]]):
                    for lane in range(BLOCK):
                        posterior = self.posteriors[block, self.scorer.phase * BLOCK + lane]
                        if posterior > NEGLIGIBLE:
                            view[0, frames[i]] -= posterior * log(posterior)
                            view[1, frames[i]] += 1
        return np.where(sums[1] > 1, sums[0] / np.log(np.maximum(sums[1], 2)), 0)

    cdef check(self, const int[::1] frames, const int[::1] pdfs):
        cdef Py_ssize_t i
        if frames.shape[0] != pdfs.shape[0]:
            raise ValueError("each frame needs a pdf")
        for i in range(frames.shape[0]):
            if not (0 <= frames[i] < self.scorer.frames.count and 0 <= pdfs[i] < self.scorer.pdfs):
                raise ValueError("a frame or pdf is out of range")

    cdef double mixture_posteriors(self, int pdf, const float *weights) noexcept nogil:
        """Gaussian m gets weight exp(-cost_m) / sum exp(-cost) of each frame. Returns the weighted log likelihood."""
        cdef int block, row, lane, count = self.scorer.first_block[pdf + 1] - self.scorer.first_block[pdf]
        cdef const float *blocks = self.scorer.blocks(pdf)
        cdef float least[BATCH]
        cdef float total
        cdef double likelihood = 0
        for block in range(count):
            simd.gaussians(&self.scorer.moments[0, 0], blocks + block * self.scorer.block_size, self.scorer.dims,
                           &self.posteriors[block, 0])
        for row in range(BATCH):
            least[row] = 1e30
            for block in range(count if weights[row] > 0 else 0):
                for lane in range(row * BLOCK, (row + 1) * BLOCK):
                    least[row] = min(least[row], self.posteriors[block, lane])
            for block in range(count):
                for lane in range(row * BLOCK, (row + 1) * BLOCK):
                    self.posteriors[block, lane] = least[row] - self.posteriors[block, lane]
        simd.exp(&self.posteriors[0, 0], count * BATCH * BLOCK)
        for row in range(BATCH):
            total = 0
            if weights[row] > 0:
                for block in range(count):
                    for lane in range(row * BLOCK, (row + 1) * BLOCK):
                        total += self.posteriors[block, lane]
                likelihood += weights[row] * (log(total) - least[row])
                total = weights[row] / total
            for block in range(count):
                for lane in range(row * BLOCK, (row + 1) * BLOCK):
                    self.posteriors[block, lane] *= total
        return likelihood

    cdef double add_batch(self, int pdf) noexcept nogil:
        cdef double likelihood = self.mixture_posteriors(pdf, &self.weights[pdf, 0])
        cdef int block, first = self.scorer.first_block[pdf]
        for block in range(first, self.scorer.first_block[pdf + 1]):
            simd.accumulate(&self.scorer.moments[0, 0], &self.posteriors[block - first, 0], self.scorer.dims,
                            &self.noisy[block, 0])
        memset(&self.weights[pdf, 0], 0, BATCH * sizeof(float))
        self.seen[pdf] = True
        return likelihood

    cdef void infer_clean(self, int pdf, double[:, ::1] sums) noexcept nogil:
        """For a Gaussian (mu, v) compensated to (mc, vc), let gain = scale v / vc and base = mu - gain mc.

        Given frame y, clean speech has mean base + gain y and variance v (1 - gain scale). So the sums of 1, y and y^2
        give those of 1, x and x^2.
        """
        cdef int block, lane, d, dims = self.scorer.dims, first = self.scorer.first_block[pdf]
        cdef const float *folded
        cdef const float *noisy
        cdef const float *scale
        cdef double *out
        cdef float count, variance, gain, base, linear
        for block in range(first, self.scorer.first_block[pdf + 1]):
            for lane in range(BLOCK):
                folded = self.scorer.blocks(pdf) + (block - first) * self.scorer.block_size + lane
                noisy, out = &self.noisy[block, lane], &sums[block * BLOCK + lane, 0]
                scale, count = &self.scorer.compensation.scale[self.scorer.classes[block, lane], 0], noisy[0]
                if count < NEGLIGIBLE:
                    continue
                out[0] += count
                for d in range(dims):
                    variance = (self.scorer.deviations[block, lane, d] + 128) * self.scorer.steps[2, d]
                    variance *= variance
                    gain = scale[d] * variance * 2 * folded[(1 + dims + d) * BLOCK]
                    base = (self.scorer.means[block, lane, d] * self.scorer.steps[0, d] + self.scorer.steps[1, d]
                            + scale[d] * variance * folded[(1 + d) * BLOCK])
                    linear = gain * noisy[(1 + d) * BLOCK]
                    out[1 + d] += base * count + linear
                    out[1 + dims + d] += ((base * base + variance * (1 - gain * scale[d])) * count + 2 * base * linear
                                          + gain * gain * noisy[(1 + dims + d) * BLOCK])
            memset(&self.noisy[block, 0], 0, self.scorer.block_size * sizeof(float))
        self.seen[pdf] = False

"""Scores diagonal Gaussian mixtures by their best component.

The model stays in bytes. A pdf is unpacked and compensated ("folded") on its first use in each environment, so
compensation costs nothing per frame.
"""

cimport cython
from libc.math cimport fabsf
from libc.stdint cimport int16_t

from rtasr.ext.features.frames cimport LOOKAHEAD
from rtasr.ext.simd.kernels cimport BLOCK, TYPICAL, simd

import mmap

import numpy as np

from rtasr.ext.simd.kernels import zeros


@cython.final
cdef class BlockCache:
    """Where folded blocks are kept."""

    def __init__(self, int pdfs, int blocks, int block_size):
        # numpy would ask for huge pages, and so take 2 MB at the first touch.
        memory = mmap.mmap(-1, blocks * block_size * sizeof(float), mmap.MAP_PRIVATE)
        self.blocks = np.ndarray((blocks, block_size), np.float32, memory)
        self.slots, self.versions = np.zeros(pdfs, np.intc), np.zeros(pdfs, np.int64)

    cdef float *renew(self, int pdf, int count, int64_t version) noexcept nogil:
        """Space for the pdf's blocks, which the caller fills."""
        self.slots[pdf], self.versions[pdf] = self.used, version
        self.used += count
        return &self.blocks[self.slots[pdf], 0]


cdef class GmmScorer(Scorer):
    def __init__(self, gaussians, stay, Compensation compensation not None):
        self.compensation, self.projection = compensation, compensation.projection
        Scorer.__init__(self, stay, BATCH, LOOKAHEAD)
        self.dims, self.block_size = self.projection.dims, (1 + 2 * self.projection.dims) * BLOCK
        self.first_block, self.means, self.deviations = gaussians.first_block, gaussians.means, gaussians.deviations
        self.weight_costs, self.steps = gaussians.weight_costs, gaussians.steps
        self.classes = gaussians.classes if compensation.classes > 1 else np.zeros_like(gaussians.classes)
        if (self.first_block.shape[0] != self.pdfs + 1 or self.means.shape[2] != self.dims
                or np.max(self.classes) >= compensation.classes):
            raise ValueError("the Gaussians do not fit the rest of the model")
        self.folded = BlockCache(self.pdfs, len(self.means), self.block_size)
        self.shortened = BlockCache(self.pdfs, len(self.means), (2 + self.dims) * BLOCK)
        self.table, self.moments = zeros(compensation.classes, 5, MAX_DIMS), zeros(BATCH, 2 * MAX_DIMS)
        self.whole = zeros(self.block_size)
        self.tabulate()

    def assign(self, const int[::1] pdfs):
        """The best Gaussian of pdfs[frame] at each frame."""
        result = np.empty(pdfs.shape[0], np.intc)
        cdef int[::1] out = result
        cdef int frame
        with nogil:
            for frame in range(pdfs.shape[0]):
                self.visit(frame)
                out[frame] = self.first_block[pdfs[frame]] * BLOCK + self.nearest(pdfs[frame])
        return result

    cdef void compensate(self) noexcept nogil:
        self.projection.normalise_for(self.environment)
        self.compensation.adapt(self.environment)
        if self.compensation.varies:
            self.tabulate()

    cdef void tabulate(self) noexcept nogil:
        cdef int index, d, dims = self.dims
        cdef float floor = self.compensation.variance_floor
        cdef const float *steps = &self.steps[0, 0]
        cdef const float *scale
        cdef const float *shift
        cdef const float *bias
        cdef float *row
        for index in range(self.table.shape[0]):
            row, scale = &self.table[index, 0, 0], &self.compensation.scale[index, 0]
            shift, bias = &self.compensation.shift[index, 0], &self.compensation.variance_bias[index, 0]
            for d in range(dims):
                row[d] = scale[d] * steps[d]
            for d in range(dims):
                row[MAX_DIMS + d] = scale[d] * steps[dims + d] + shift[d]
            for d in range(dims):
                row[2 * MAX_DIMS + d] = scale[d] * scale[d] * steps[2 * dims + d] * steps[2 * dims + d]
            for d in range(dims):
                row[3 * MAX_DIMS + d] = bias[d]
            for d in range(dims):
                row[4 * MAX_DIMS + d] = floor * steps[2 * dims + d] * steps[2 * dims + d]
        self.version += 1
        self.folded.used = self.shortened.used = 0

    cdef void fold(self, int block, float *out) noexcept nogil:
        simd.fold(&self.means[block, 0, 0], &self.deviations[block, 0, 0], &self.weight_costs[block, 0],
                  &self.classes[block, 0], &self.table[0, 0, 0], self.dims, out)

    cdef const float *blocks(self, int pdf) noexcept nogil:
        cdef int i, first = self.first_block[pdf], count = self.first_block[pdf + 1] - first
        cdef float *out
        if self.folded.versions[pdf] != self.version:
            out = self.folded.renew(pdf, count, self.version)
            for i in range(count):
                self.fold(first + i, out + i * self.block_size)
        return &self.folded.blocks[self.folded.slots[pdf], 0]

    cdef const float *short_blocks(self, int pdf) noexcept nogil:
        cdef int i, first = self.first_block[pdf], count = self.first_block[pdf + 1] - first
        cdef float *out
        if self.shortened.versions[pdf] != self.version:
            out = self.shortened.renew(pdf, count, self.version)
            for i in range(count):
                self.fold(first + i, &self.whole[0])
                simd.shorten(&self.whole[0], self.dims, out + i * self.shortened.blocks.shape[1])
        return &self.shortened.blocks[self.shortened.slots[pdf], 0]

    cdef void prepare(self) noexcept nogil:
        cdef float features[BATCH * MAX_DIMS]
        cdef int i, d, dims = self.dims
        cdef const float *row
        cdef float *out
        cdef int16_t *pairs
        cdef float largest, gain
        self.projection.project(self.visited, features)
        self.compensation.correct(features, self.uncertainty)
        for i in range(BATCH):
            row, out = features + i * self.projection.padded_dims, &self.moments[i, 0]
            for d in range(dims):
                out[d] = row[d]
            for d in range(dims):
                out[dims + d] = row[d] * row[d]
            largest = 1
            for d in range(dims):
                largest = max(largest, fabsf(row[d]))
            gain = 32767 / max(largest, largest * largest / TYPICAL)
            self.short_moments.scales[i], pairs = 1 / gain, &self.short_moments.pairs[i][0][0]
            for d in range(dims):
                pairs[2 * d], pairs[2 * d + 1] = <int16_t>(row[d] * gain), <int16_t>(out[dims + d] * (gain / TYPICAL))

    cdef void score(self, int pdf, float *costs) noexcept nogil:
        cdef float each[BATCH * BLOCK]
        cdef int i, block, count = self.first_block[pdf + 1] - self.first_block[pdf]
        if not self.compensation.uncertain:
            simd.best_gaussian(&self.short_moments, self.short_blocks(pdf), count, self.dims, costs)
            return
        cdef const float *blocks = self.blocks(pdf)
        for i in range(BATCH):
            costs[i] = 1e30
        for block in range(count):
            simd.gaussians(&self.moments[0, 0], blocks + block * self.block_size, self.dims, each)
            simd.widen(&self.moments[0, 0], self.uncertainty, blocks + block * self.block_size, self.dims, each)
            for i in range(BATCH * BLOCK):
                costs[i // BLOCK] = min(costs[i // BLOCK], each[i])

    cdef int nearest(self, int pdf) noexcept nogil:
        """Which of the pdf's Gaussians fits the current frame best."""
        cdef float each[BATCH * BLOCK]
        cdef const float *blocks = self.blocks(pdf)
        cdef int block, lane, best = 0
        cdef float least = 1e30
        for block in range(self.first_block[pdf + 1] - self.first_block[pdf]):
            simd.gaussians(&self.moments[0, 0], blocks + block * self.block_size, self.dims, each)
            for lane in range(BLOCK):
                if each[self.phase * BLOCK + lane] < least:
                    least, best = each[self.phase * BLOCK + lane], block * BLOCK + lane
        return best

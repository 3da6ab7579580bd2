"""Scores diagonal Gaussian mixtures by their best component.

The model stays in bytes. A pdf is unpacked and compensated ("folded") on its first use in each environment, so
compensation costs nothing per frame.
"""

from rtasr.ext.frames cimport LOOKAHEAD
from rtasr.ext.simd cimport BLOCK, simd

import numpy as np

from rtasr.ext.simd import zeros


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
        self.table, self.folded = zeros(compensation.classes, 5, MAX_DIMS), zeros(len(self.means), self.block_size)
        self.slots, self.versions = np.full(self.pdfs, -1, np.intc), np.zeros(self.pdfs, np.int64)
        self.moments = zeros(BATCH, 2 * MAX_DIMS)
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
        cdef const float *spread
        cdef float *row
        for index in range(self.table.shape[0]):
            row, scale = &self.table[index, 0, 0], &self.compensation.scale[index, 0]
            shift, spread = &self.compensation.shift[index, 0], &self.compensation.spread[index, 0]
            for d in range(dims):
                row[d] = scale[d] * steps[d]
            for d in range(dims):
                row[MAX_DIMS + d] = scale[d] * steps[dims + d] + shift[d]
            for d in range(dims):
                row[2 * MAX_DIMS + d] = scale[d] * scale[d] * steps[2 * dims + d] * steps[2 * dims + d]
            for d in range(dims):
                row[3 * MAX_DIMS + d] = spread[d]
            for d in range(dims):
                row[4 * MAX_DIMS + d] = floor * steps[2 * dims + d] * steps[2 * dims + d]
        self.version += 1

    cdef const float *blocks(self, int pdf) noexcept nogil:
        cdef int block, first = self.first_block[pdf], end = self.first_block[pdf + 1]
        if self.versions[pdf] != self.version:
            if self.slots[pdf] < 0:
                self.slots[pdf] = self.used
                self.used += end - first
            for block in range(first, end):
                simd.fold(&self.means[block, 0, 0], &self.deviations[block, 0, 0], &self.weight_costs[block, 0],
                          &self.classes[block, 0], &self.table[0, 0, 0], self.dims,
                          &self.folded[self.slots[pdf] + block - first, 0])
            self.versions[pdf] = self.version
        return &self.folded[self.slots[pdf], 0]

    cdef void prepare(self) noexcept nogil:
        cdef float features[BATCH * MAX_DIMS]
        cdef int i, d, dims = self.dims
        cdef const float *row
        cdef float *out
        self.projection.project(self.visited, features)
        self.compensation.correct(features, self.uncertainty)
        for i in range(BATCH):
            row, out = features + i * self.projection.padded_dims, &self.moments[i, 0]
            for d in range(dims):
                out[d] = row[d]
            for d in range(dims):
                out[dims + d] = row[d] * row[d]

    cdef void score(self, int pdf, float *costs) noexcept nogil:
        cdef float each[BATCH * BLOCK]
        cdef int i, block, count = self.first_block[pdf + 1] - self.first_block[pdf]
        cdef const float *blocks = self.blocks(pdf)
        if not self.compensation.uncertain:
            simd.best_gaussian(&self.moments[0, 0], blocks, count, self.dims, costs)
            return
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

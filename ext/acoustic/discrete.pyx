"""Scores pdfs by table look-up: each part of a frame's features becomes the number of its nearest codeword."""

cimport cython
from libc.stdint cimport uint8_t

from rtasr.ext.features.frames cimport LOOKAHEAD
from rtasr.ext.features.projection cimport Projection
from rtasr.ext.acoustic.scorer cimport Scorer
from rtasr.ext.simd.kernels cimport BATCH, MAX_DIMS, simd

import numpy as np

from rtasr.ext.simd.kernels import matrix

cdef enum:
    MOST_CODEWORDS = 256


@cython.final
cdef class DiscreteScorer(Scorer):
    """codebooks (parts, codewords, dims of a part); table (parts, codewords, pdfs), in units of `cost_step`."""

    cdef readonly Projection projection
    cdef const float[:, :, ::1] codebooks
    cdef const float[:, ::1] lengths
    cdef const uint8_t[:, :, ::1] costs_by_code
    cdef float cost_step
    cdef int parts
    cdef const uint8_t *rows[BATCH][MAX_DIMS]

    def __init__(self, Projection projection not None, codebooks, table, float cost_step, stay):
        Scorer.__init__(self, stay, BATCH, LOOKAHEAD)
        self.parts, size, dims = codebooks.shape
        if table.shape != (self.parts, size, self.pdfs) or not (
                0 < size <= MOST_CODEWORDS and 0 < self.parts * dims <= projection.dims):
            raise ValueError("the codebooks do not fit the rest of the model")
        self.projection, self.costs_by_code, self.cost_step = projection, table, cost_step
        self.codebooks = matrix(codebooks.transpose(0, 2, 1))
        self.lengths = (codebooks ** 2).sum(axis=2) / np.float32(2)

    def codes(self):
        """(frames, parts), for all the frames of the environment."""
        cdef int[:, ::1] out = np.empty((self.frames.count, self.parts), np.intc)
        cdef int frame, part
        with nogil:
            for frame in range(out.shape[0]):
                self.visit(frame)
                for part in range(self.parts):
                    out[frame, part] = (self.rows[self.phase][part] - &self.costs_by_code[part, 0, 0]) // self.pdfs
        return out.base

    cdef void compensate(self) noexcept nogil:
        self.projection.normalise_for(self.environment)

    cdef void prepare(self) noexcept nogil:
        cdef float features[BATCH * MAX_DIMS]
        cdef float products[BATCH * MOST_CODEWORDS]
        cdef int part, i, code, best, dims = self.codebooks.shape[1], width = self.codebooks.shape[2]
        cdef float least, distance
        self.projection.project(self.visited, features)
        for part in range(self.parts):
            simd.product(features + part * dims, self.projection.padded_dims, BATCH, &self.codebooks[part, 0, 0], dims,
                         width, products)
            for i in range(BATCH):
                best, least = 0, 1e30
                for code in range(self.lengths.shape[1]):
                    distance = self.lengths[part, code] - products[i * width + code]
                    if distance < least:
                        best, least = code, distance
                self.rows[i][part] = &self.costs_by_code[part, best, 0]

    cdef void score(self, int pdf, float *costs) noexcept nogil:
        cdef int i, part, total
        for i in range(BATCH):
            total = 0
            for part in range(self.parts):
                total += self.rows[i][part][pdf]
            costs[i] = total * self.cost_step

"""Scores pdfs with a network that takes a step every three frames: log posterior less log prior."""

cimport cython
from libc.math cimport fabsf
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from rtasr.ext.features.environment cimport Environment
from rtasr.ext.acoustic.network cimport Network, log_sum_exp
from rtasr.ext.acoustic.scorer cimport GARBAGE, Scorer
from rtasr.ext.simd.kernels cimport BLOCK, MAX_DIMS, simd

import numpy as np

from rtasr.ext.simd.kernels import matrix, zeros

cdef enum:
    STEP = 3            # frames
    AHEAD = 9           # frames read beyond a step's own
    KEPT_STEPS = 768    # as long as an utterance, so that a second search costs no second run
FRAMES_PER_STEP = STEP
cdef float LEVEL_TOLERANCE = 0.5  # nats that the level may move before a step is run again
cdef float NOISE_TOLERANCE = 0.5  # and the noise, as `Environment.distance` measures it
cdef float FLOOR = -14, CENTER = -7, SPREAD = 3  # of log mel energies, in nats from the speech level


@cython.final
cdef class Inputs:
    """A step's input: the log mel spectra of its three newest frames, then that of the noise."""

    cdef const float[:, ::1] to_bands
    cdef readonly int size
    cdef int bands

    def __init__(self, to_bands):
        self.to_bands = matrix(np.pad(to_bands, [(0, -len(to_bands) % BLOCK), (0, 0)]))
        self.bands = self.to_bands.shape[1]
        self.size = (STEP + 1) * self.bands
        if not (0 < self.bands <= MAX_DIMS and 0 < self.to_bands.shape[0] <= MAX_DIMS):
            raise ValueError("the network's input is out of range")

    def rows(self, Environment environment not None):
        """(steps, size), for all its frames."""
        result = np.empty(((environment.frames.count + STEP - 1) // STEP, self.size), np.float32)
        cdef float[:, ::1] out = result
        cdef Py_ssize_t step
        with nogil:
            for step in range(out.shape[0]):
                self.make(environment, step, &out[step, 0])
        return result

    cdef void make(self, Environment environment, int64_t step, float *out) noexcept nogil:
        cdef float offset[MAX_DIMS]
        cdef float cepstra[(STEP + 1) * MAX_DIMS]
        cdef int d, width = min(environment.frames.width, self.to_bands.shape[0])
        environment.offset(offset)
        environment.frames.gather(step * STEP + AHEAD, STEP, width, environment._noise, offset, cepstra)
        for d in range(width):
            cepstra[STEP * width + d] = environment._noise[d] - offset[d]
        simd.product(cepstra, width, STEP + 1, &self.to_bands[0, 0], width, self.bands, out)
        for d in range(self.size):
            out[d] = (max(out[d], FLOOR) - CENTER) / SPREAD


@cython.final
cdef class HybridScorer(Scorer):
    """`body` keeps the history and ends in a narrow layer, whose outputs are kept; `head` makes the pdfs of those."""

    cdef Inputs inputs
    cdef Network body, head
    cdef const float[::1] log_priors
    cdef float[:, ::1] kept
    cdef int64_t[::1] kept_steps
    cdef float[::1] kept_levels, scratch, row
    cdef int64_t next_step, stream
    cdef float any_speech
    cdef float kept_noise[MAX_DIMS]
    cdef const float *outputs

    def __init__(self, Inputs inputs not None, Network body not None, Network head not None, log_priors, stay):
        Scorer.__init__(self, stay, STEP, AHEAD)
        if (body.inputs, head.inputs, head.outputs, len(log_priors), head.memory) != (
                inputs.size, body.outputs, self.pdfs, self.pdfs, 0) or self.pdfs < 3:
            raise ValueError("the network does not fit the rest of the model")
        self.inputs, self.body, self.head, self.log_priors = inputs, body, head, log_priors
        self.kept, self.kept_steps = zeros(KEPT_STEPS, body.outputs), np.zeros(KEPT_STEPS, np.int64)
        self.kept_levels, self.scratch, self.row = zeros(KEPT_STEPS), zeros(self.pdfs + BLOCK), zeros(inputs.size)

    cdef void compensate(self) noexcept nogil:
        cdef int i
        if self.stream != self.frames.stream or self.environment.distance(self.kept_noise) > NOISE_TOLERANCE:
            memcpy(self.kept_noise, self.environment._noise, sizeof(self.kept_noise))
            self.stream, self.next_step = self.frames.stream, -1
            for i in range(KEPT_STEPS):
                self.kept_steps[i] = -1

    cdef void prepare(self) noexcept nogil:
        cdef int64_t earlier, step = self.visited // STEP
        cdef int slot = step % KEPT_STEPS
        cdef float level = self.environment.level
        if self.kept_steps[slot] != step or fabsf(self.kept_levels[slot] - level) > LEVEL_TOLERANCE:
            if not 0 <= step - self.next_step <= self.body.memory or self.next_step < 0:
                self.body.clear()
                self.next_step = max(0, step - self.body.memory)
            for earlier in range(self.next_step, step + 1):
                self.inputs.make(self.environment, earlier, &self.row[0])
                memcpy(&self.kept[slot, 0], self.body.step(&self.row[0]), self.body.outputs * sizeof(float))
            self.next_step, self.kept_steps[slot], self.kept_levels[slot] = step + 1, step, level
        self.outputs = self.head.step(&self.kept[slot, 0])
        self.any_speech = log_sum_exp(self.outputs + GARBAGE + 1, self.pdfs - GARBAGE - 1, &self.scratch[0])

    cdef void score(self, int pdf, float *costs) noexcept nogil:
        """The search subtracts the background anyway, so the softmax needs no denominator."""
        cdef float output = self.any_speech if pdf == GARBAGE else self.outputs[pdf]
        costs[0] = costs[1] = costs[2] = self.log_priors[pdf] - output

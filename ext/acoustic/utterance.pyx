"""Scores pdfs with a network that has heard the whole utterance: log posterior less log prior."""

cimport cython
from libc.stdint cimport uint8_t
from libc.string cimport memcpy

from rtasr.ext.acoustic.network cimport log_sum_exp
from rtasr.ext.acoustic.scorer cimport GARBAGE, SILENCE
from rtasr.ext.acoustic.stages cimport SPECTRA, STEP, Stage, normed
from rtasr.ext.simd.kernels cimport BLOCK

import numpy as np

cdef float FLOOR = -14, CENTER = -7, SPREAD = 3  # of log mel energies, in nats from the level
cdef int LEVEL_FRAMES = 8  # the loudest so many set the level
cdef double QUIET_SHARE = 0.15, LOUD_SHARE = 0.3  # of the frames, whose mean spectra stand for the noise and the voice


def utterance_inputs(const float[:, ::1] spectra, levels, const uint8_t[::1] silent):
    """(steps, 5 bands): a step's three log mel spectra, then the utterance's noise and voice spectra.

    All are relative to its loudest frames, which tells the network who is in the foreground.
    """
    cdef const float[::1] loudness = levels
    cdef Py_ssize_t[::1] order = levels.argsort()
    cdef Py_ssize_t i, band, frame, count = 0, frames = spectra.shape[0], bands = spectra.shape[1]
    if not 0 < frames == order.shape[0] == silent.shape[0]:
        raise ValueError("spectra, levels and flags do not fit together")
    for i in range(frames):
        order[count] = order[i]
        count += not silent[order[i]]
    count = count or 1
    cdef float level = 0
    for i in range(max(0, count - LEVEL_FRAMES), count):
        level += loudness[order[i]] / min(count, LEVEL_FRAMES)
    cdef float[:, :, ::1] rows = np.zeros(((frames + STEP - 1) // STEP, SPECTRA, bands), np.float32)
    cdef float *to
    cdef const float *source
    for i in range(rows.shape[0] * STEP):
        frame = min(i, frames - 1)
        to, source = &rows[i // STEP, i % STEP, 0], &spectra[frame, 0]
        for band in range(bands):
            to[band] = ((FLOOR if silent[frame] else max(source[band] - level, FLOOR)) - CENTER) / SPREAD
    add_mean(rows, order[:1 + <int>(QUIET_SHARE * count)], STEP)
    add_mean(rows, order[count - 1 - <int>(LOUD_SHARE * count):count], STEP + 1)
    return rows.base.reshape(rows.shape[0], -1)


cdef void add_mean(float[:, :, ::1] rows, const Py_ssize_t[::1] frames, int place) noexcept:
    """Gives each step the mean spectrum of these frames."""
    cdef float *mean = &rows[0, place, 0]
    cdef const float *source
    cdef float share = 1.0 / frames.shape[0]
    cdef Py_ssize_t i, band
    for i in range(frames.shape[0]):
        source = &rows[frames[i] // STEP, frames[i] % STEP, 0]
        for band in range(rows.shape[2]):
            mean[band] += share * source[band]
    for i in range(1, rows.shape[0]):
        memcpy(&rows[i, place, 0], mean, rows.shape[2] * sizeof(float))


@cython.final
cdef class UtteranceScorer(Scorer):
    def __init__(self, Dense stem not None, list stages not None, Dense head not None, log_priors, stay, Stage tap):
        """`tap` is the stage after which `hear` gives the hidden values."""
        Scorer.__init__(self, stay, STEP, 0)
        cdef int channels = stem.outputs
        cdef Stage stage
        cdef bint fits = not channels % BLOCK and head.inputs == channels
        for stage in stages:
            fits &= stage.channels == channels and stage.inputs in (0, stem.inputs)
        if not (fits and tap in stages and 2 < self.pdfs == head.outputs == len(log_priors)):
            raise ValueError("the second pass's network does not fit the rest of the model")
        self.stem, self.stages, self.tap, self.head, self.log_priors = stem, stages, tap, head, log_priors
        self.offsets = log_priors + np.asarray(self.stay)
        self.forget()

    def forget(self):
        """Frees the scores, which are large beside all else that a stream keeps."""
        self.outputs = np.zeros((1, self.head.width), np.float32)
        self.discard()

    def hear(self, const float[:, ::1] inputs, int64_t origin):
        """Runs the network on an utterance that starts at frame `origin`, a multiple of three.

        Returns the normed values at its tap, (steps, channels).
        """
        cdef int step, steps = inputs.shape[0], channels = self.stem.outputs
        if inputs.shape[1] != self.stem.inputs or not steps or origin % STEP:
            raise ValueError("these are not the network's inputs")
        cdef Stage stage
        cdef Py_ssize_t room = self.pdfs + BLOCK
        for stage in self.stages:
            room = max(room, stage.room(steps))
        cdef float[::1] scratch = np.empty(room, np.float32)
        cdef float[:, ::1] values = np.empty((steps, channels), np.float32)
        cdef float[:, ::1] hidden = np.empty((steps, channels), np.float32)
        cdef float[:, ::1] outputs = np.empty((steps, self.head.width), np.float32)
        with nogil:
            self.stem.apply(&inputs[0, 0], inputs.shape[1], steps, &values[0, 0], channels, False, False)
        for stage in self.stages:
            with nogil:
                stage.apply(inputs, values, &scratch[0])
                if stage is self.tap:
                    normed(values, &hidden[0, 0])
        with nogil:
            normed(values, &values[0, 0])
            self.head.apply(&values[0, 0], channels, steps, &outputs[0, 0], self.head.width, False, False)
            for step in range(steps):
                outputs[step, GARBAGE] = log_sum_exp(&outputs[step, GARBAGE + 1], self.pdfs - GARBAGE - 1, &scratch[0])
        self.outputs, self.origin = outputs, origin
        self.discard()
        return hidden.base

    def posteriors(self):
        """(steps, pdfs), of what it has heard."""
        logits = self.outputs.base[:, :self.pdfs]
        found = np.exp(logits - np.logaddexp(logits[:, SILENCE], logits[:, GARBAGE])[:, None])
        found[:, GARBAGE] = 0
        return found

    def hear_apart(self, const float[:, ::1] inputs):
        """Scores the last steps of what it has heard again, as an utterance of their own."""
        cdef float[:, ::1] whole = self.outputs
        cdef int64_t origin = self.origin
        if inputs.shape[0] > whole.shape[0]:
            raise ValueError("it has not heard so much")
        self.hear(inputs, origin)
        whole[whole.shape[0] - inputs.shape[0]:] = self.outputs
        self.outputs = whole

    cdef inline const float *row(self, int64_t frame) noexcept nogil:
        return &self.outputs[max(0, min((frame - self.origin) // STEP, self.outputs.shape[0] - 1)), 0]

    cdef bint is_muted(self, int64_t frame) noexcept nogil:
        return False

    cdef float speech_odds(self, int64_t frame) noexcept nogil:
        return self.row(frame)[GARBAGE] - self.row(frame)[SILENCE]

    cdef void prepare(self) noexcept nogil:
        self.logits = self.row(self.visited)

    cdef void score(self, int pdf, float *costs) noexcept nogil:
        """The search subtracts the background anyway, so the softmax needs no denominator."""
        costs[0] = costs[1] = costs[2] = self.log_priors[pdf] - self.logits[pdf]

"""Forward-backward for lattice-free MMI. Likelihoods are (chunks, steps, pdfs), and a step stands for some frames."""

cimport cython
from libc.stdint cimport int64_t
from libc.string cimport memset

import numpy as np

cdef enum:
    LANES = 16  # chunks that go through the bigram side by side


def given_labels(const float[:, :, ::1] likelihoods, const int64_t[:, ::1] labels, int tolerance):
    """Each pdf's mean posterior in each step, where the runs of equal labels may move by `tolerance` frames."""
    cdef Py_ssize_t frames = labels.shape[1], repeats = frames // max(likelihoods.shape[1], 1), chunk, t, run, runs
    if labels.shape[0] != likelihoods.shape[0] or not 0 < frames == repeats * likelihoods.shape[1] or not (
            0 <= np.min(labels) <= np.max(labels) < likelihoods.shape[2]):
        raise ValueError("the labels do not fit the likelihoods")
    cdef float[:, :, ::1] out = np.zeros(np.shape(likelihoods), np.float32)
    cdef int64_t[::1] run_at = np.empty(frames, np.int64), pdfs = np.empty(frames + 1, np.int64)
    cdef double[:, ::1] forward = np.empty((frames, frames + 1))  # with a zero before the first run
    cdef double[::1] backward = np.empty(frames + 2)
    cdef Py_ssize_t first, last
    cdef double total
    with nogil:
        for chunk in range(labels.shape[0]):
            runs = 0
            for t in range(frames):
                runs += t == 0 or labels[chunk, t] != labels[chunk, t - 1]
                run_at[t], pdfs[runs] = runs, labels[chunk, t]
            for t in range(frames):
                memset(&forward[t, 0], 0, (runs + 1) * sizeof(double))
                first, last, total = run_at[max(t - tolerance, 0)], run_at[min(t + tolerance, frames - 1)], 0
                for run in range(first, last + 1):
                    forward[t, run] = likelihoods[chunk, t // repeats, pdfs[run]] * (
                        forward[t - 1, run] + forward[t - 1, run - 1] if t else 1)
                    total += forward[t, run]
                for run in range(first, last + 1):
                    forward[t, run] /= total
            for run in range(runs + 2):
                backward[run] = run <= runs
            for t in range(frames - 1, -1, -1):
                total = 0
                for run in range(1, runs + 1):
                    total += forward[t, run] * backward[run]
                for run in range(1, runs + 1):
                    if forward[t, run]:
                        out[chunk, t // repeats, pdfs[run]] += forward[t, run] * backward[run] / total / repeats
                        backward[run] *= likelihoods[chunk, t // repeats, pdfs[run]] / total
                    else:
                        backward[run] = 0
                for run in range(1, runs + 1):
                    backward[run] += backward[run + 1]
    return out.base


@cython.final
cdef class Rows:
    """A sparse matrix. Column -1 ends a row: given a count, GCC would put entries in a vector, and not lanes."""

    cdef const int[::1] starts, columns
    cdef const float[::1] values

    def __init__(self, matrix):
        matrix = matrix.tocsr()
        ends = matrix.indptr[1:]
        self.starts = (matrix.indptr + np.arange(len(matrix.indptr))).astype(np.intc)
        self.columns = np.insert(matrix.indices, ends, -1).astype(np.intc)
        self.values = np.insert(matrix.data, ends, 0).astype(np.float32)

    cdef inline void times(self, Py_ssize_t row, const float *vectors, float *out) noexcept nogil:
        cdef float sums[LANES]
        cdef const float *source
        cdef float value
        cdef Py_ssize_t j, at = self.starts[row]
        for j in range(LANES):
            sums[j] = 0
        while self.columns[at] >= 0:
            source, value = vectors + <Py_ssize_t>self.columns[at] * LANES, self.values[at]
            for j in range(LANES):
                sums[j] += value * source[j]
            at += 1
        for j in range(LANES):
            out[j] = sums[j]


@cython.final
cdef class Bigram:
    """`moves[i, j]` weights a frame of pdf j after one of pdf i. It never changes, so threads can share it."""

    cdef Rows onward, back
    cdef const float[::1] start

    def __init__(self, moves, const float[::1] start):
        if moves.shape != (start.shape[0], start.shape[0]):
            raise ValueError("the moves must be a square matrix, with a row for each start")
        self.onward, self.back, self.start = Rows(moves.T), Rows(moves), start

    def slopes(self, const float[:, :, ::1] likelihoods, float[:, :, ::1] right, int repeats, float boost, float share):
        """Sets right = share posteriors - right, with the posteriors of likelihoods (1 - boost right)."""
        cdef Py_ssize_t steps = likelihoods.shape[1], pdfs = likelihoods.shape[2], group, step, lane, first, i
        if np.shape(right) != np.shape(likelihoods) or pdfs != self.start.shape[0] or min(steps, repeats) < 1:
            raise ValueError("the likelihoods do not fit the bigram")
        cdef float[:, :, ::1] lanes = np.ones((steps, pdfs, LANES), np.float32)
        cdef float[:, :, ::1] forward = np.empty((steps * repeats, pdfs, LANES), np.float32)
        cdef float[:, :, ::1] scratch = np.empty((3, pdfs, LANES), np.float32)
        cdef float[:, ::1] gains = np.empty((steps * repeats + 1, LANES), np.float32)
        cdef Py_ssize_t count
        cdef float value, weight = share / repeats
        with nogil:
            for group in range((likelihoods.shape[0] + LANES - 1) // LANES):
                first = group * LANES
                count = min(LANES, likelihoods.shape[0] - first)
                for step in range(steps):
                    for i in range(pdfs):
                        for lane in range(count):
                            value = likelihoods[first + lane, step, i]
                            lanes[step, i, lane] = value - value * boost * right[first + lane, step, i]
                self.run_forward(lanes, repeats, forward, gains)
                for step in range(steps - 1, -1, -1):
                    self.run_back(step, lanes, repeats, forward, gains, scratch)
                    for i in range(pdfs):
                        for lane in range(count):
                            right[first + lane, step, i] = weight * scratch[2, i, lane] - right[first + lane, step, i]

    cdef void run_forward(self, float[:, :, ::1] lanes, int repeats, float[:, :, ::1] forward,
                          float[:, ::1] gains) noexcept nogil:
        """forward[t] = gains[t] likelihoods[t] moves' forward[t - 1], and gains[t] = 1 / sum forward[t - 1]"""
        cdef float sums[LANES]
        cdef float totals[LANES]
        cdef float gain[LANES]
        cdef const float *own
        cdef float *to
        cdef Py_ssize_t t, i, j
        for j in range(LANES):
            gain[j] = gains[0, j] = 1
        for t in range(forward.shape[0]):
            own, to = &lanes[t // repeats, 0, 0], &forward[t, 0, 0]
            memset(totals, 0, sizeof(totals))
            for i in range(forward.shape[1]):
                if t:
                    self.onward.times(i, to - forward.shape[1] * LANES, sums)
                else:
                    for j in range(LANES):
                        sums[j] = self.start[i]
                for j in range(LANES):
                    sums[j] *= own[i * LANES + j] * gain[j]
                    totals[j] += sums[j]
                for j in range(LANES):
                    to[i * LANES + j] = sums[j]
            for j in range(LANES):
                gain[j] = gains[t + 1, j] = 1 / totals[j]

    cdef void run_back(self, Py_ssize_t step, float[:, :, ::1] lanes, int repeats, float[:, :, ::1] forward,
                       float[:, ::1] gains, float[:, :, ::1] scratch) noexcept nogil:
        """Sums a step's forward[t] backward[t] in scratch[2], where backward[t] = moves scratch[(t + 1) % 2],

        and scratch[t % 2] = gains[t] likelihoods[t] backward[t].
        """
        cdef float sums[LANES]
        cdef float shares[LANES]
        cdef float gain[LANES]
        cdef const float *own = &lanes[step, 0, 0]
        cdef const float *before
        cdef float *posteriors = &scratch[2, 0, 0]
        cdef float *to
        cdef Py_ssize_t t, i, j
        memset(posteriors, 0, forward.shape[1] * LANES * sizeof(float))
        for t in range((step + 1) * repeats - 1, step * repeats - 1, -1):
            before, to = &forward[t, 0, 0], &scratch[t % 2, 0, 0]
            for j in range(LANES):
                gain[j] = gains[t, j]
            for i in range(forward.shape[1]):
                if t + 1 < forward.shape[0]:
                    self.back.times(i, &scratch[(t + 1) % 2, 0, 0], sums)
                else:
                    for j in range(LANES):
                        sums[j] = gains[t + 1, j]
                for j in range(LANES):
                    shares[j] = posteriors[i * LANES + j] + before[i * LANES + j] * sums[j]
                    sums[j] *= own[i * LANES + j] * gain[j]
                for j in range(LANES):
                    posteriors[i * LANES + j] = shares[j]
                for j in range(LANES):
                    to[i * LANES + j] = sums[j]

"""Asks a small network how much each stretch that the search took for a phone looks like that phone.

The network sees a phone whole, with its length and its neighbours, which an HMM's frame scores never do.
"""

cimport cython
from libc.math cimport expf, logf
from libc.stdint cimport int64_t

from rtasr.ext.features.environment cimport Environment
from rtasr.ext.search.lattice cimport Segment, phone_of, segments_of
from rtasr.ext.acoustic.network cimport Network, log_sum_exp
from rtasr.ext.acoustic.scorer cimport GARBAGE, SILENCE, STATES
from rtasr.ext.acoustic.utterance cimport UtteranceScorer
from rtasr.ext.simd.kernels cimport BLOCK, MAX_DIMS

import numpy as np

from rtasr.ext.simd.kernels import matrix, zeros

cdef enum:
    INSIDE = 6      # equal parts of the phone
    BESIDE = 3      # stretches of 2, 3 and 4 frames on each side
    PARTS = INSIDE + 2 * BESIDE
    SIZE = (PARTS + 1) * BLOCK + 2  # the noise too, and the length
INPUTS = SIZE
cdef float TYPICAL_LOSS = 0.7  # the negative log posterior of a right phone
cdef float WORST_SCORE = -8  # one phone, which may just be misplaced, cannot condemn a sentence


@cython.final
cdef class Describer:
    """Makes the network's input from the first sixteen cepstra, less `center` and times `scale`."""

    cdef const float[::1] center, scale

    def __init__(self, center, scale):
        self.center, self.scale = matrix(center), matrix(scale)
        if self.center.shape[0] != BLOCK or self.scale.shape[0] != BLOCK:
            raise ValueError("the verifier takes 1 to 16 cepstra")

    def rows(self, Environment environment not None, const int[:, :] spans):
        """(spans, INPUTS), for rows of start and end frames."""
        result = np.empty((spans.shape[0], SIZE), np.float32)
        cdef float[:, ::1] out = result
        cdef Py_ssize_t i
        with nogil:
            for i in range(spans.shape[0]):
                self.describe(environment, spans[i, 0], spans[i, 1], &out[i, 0])
        return result

    cdef void describe(self, Environment environment, int64_t start, int64_t end, float *out) noexcept nogil:
        cdef float offset[MAX_DIMS]
        cdef int part, d, reach = 0, length = max(end - start, 1)
        environment.offset(offset)
        for part in range(INSIDE):
            environment.average(start + part * length // INSIDE, start + ((part + 1) * length + INSIDE - 1) // INSIDE,
                                out + part * BLOCK)
        for part in range(BESIDE):
            environment.average(start - reach - part - 2, start - reach, out + (INSIDE + 2 * part) * BLOCK)
            environment.average(end + reach, end + reach + part + 2, out + (INSIDE + 2 * part + 1) * BLOCK)
            reach += part + 2
        for d in range(BLOCK):
            out[PARTS * BLOCK + d] = environment._noise[d]
        for part in range(PARTS + 1):
            for d in range(BLOCK):
                out[part * BLOCK + d] = (out[part * BLOCK + d] - offset[d] - self.center[d]) * self.scale[d]
        out[SIZE - 2], out[SIZE - 1] = 2 * logf(min(length, 100) / 8.0), 2 * (length <= 3)


cdef class Verifier:
    """A phone's score is its log posterior less `typical[phone]`, the mean when it is right. Without a network, 0."""

    cdef Describer describer
    cdef Network network
    cdef const float[::1] typical
    cdef float[::1] scratch

    def __init__(self, Describer describer=None, Network network=None, const float[::1] typical=None):
        if network is None:
            return
        if network.inputs != SIZE or network.memory or typical.shape[0] != network.outputs or describer is None:
            raise ValueError("the verifier's network is malformed")
        self.describer, self.network, self.typical = describer, network, typical
        self.scratch = zeros(network.outputs + BLOCK)

    def words(self, Environment environment not None, int64_t origin, path, dict known not None):
        """For each word: its number, start, end, phones, their summed and least score, acoustic cost, and phones of
        the least possible length. `known` saves scoring a phone twice for paths through the same frames."""
        cdef const Segment *segments = segments_of(path, 1 << 16)
        cdef const Segment *segment
        cdef int start = -1, phones = 0, rushed = 0
        cdef float score, total = 0, least = 1e9, acoustic = 0
        cdef Py_ssize_t i
        words = []
        for i in range(len(path)):
            segment = &segments[i]
            if segment.unit and start < 0:
                start = segment.start
            if phone_of(segment.unit) > GARBAGE:
                key = (<int64_t>segment.unit << 48) | (<int64_t>segment.start << 24) | segment.end
                if key not in known:
                    known[key] = self.score(environment, origin, segment)
                score = known[key]
                phones, total, least = phones + 1, total + score, min(least, score)
                acoustic, rushed = acoustic + segment.acoustic, rushed + (segment.end - segment.start <= STATES)
            if segment.word >= 0:
                words.append((segment.word, origin + start, origin + segment.end, phones, total,
                              least if phones else 0, acoustic, rushed))
                start, phones, rushed, total, least, acoustic = -1, 0, 0, 0, 1e9, 0
        return words

    cdef float score(self, Environment environment, int64_t origin, const Segment *segment) noexcept:
        cdef float inputs[SIZE]
        cdef const float *outputs
        cdef int phone = phone_of(segment.unit)
        if self.network is None or phone >= self.network.outputs:
            return 0
        self.describer.describe(environment, origin + segment.start, origin + segment.end, inputs)
        outputs = self.network.step(inputs)
        return max(outputs[phone] - log_sum_exp(outputs, self.network.outputs, &self.scratch[0]) - self.typical[phone],
                   WORST_SCORE)


@cython.final
cdef class PosteriorVerifier(Verifier):
    """A phone's score is the log of its mean posterior, as the second pass's network has heard its frames."""

    cdef UtteranceScorer scorer
    cdef const int[::1] pdfs, bounds  # of each phone in turn

    def __init__(self, UtteranceScorer scorer not None, phone_of_pdf):
        self.scorer, self.pdfs = scorer, np.argsort(phone_of_pdf[:scorer.pdfs]).astype(np.intc)
        self.bounds = np.append(0, np.bincount(phone_of_pdf[:scorer.pdfs]).cumsum()).astype(np.intc)

    cdef float score(self, Environment environment, int64_t origin, const Segment *segment) noexcept:
        cdef int frame, i, phone = min(phone_of(segment.unit), self.bounds.shape[0] - 2)
        cdef const float *row = NULL
        cdef float posterior = 0, total = 0, top
        for frame in range(segment.start, segment.end):
            if row != self.scorer.row(origin + frame):
                row, posterior = self.scorer.row(origin + frame), 0
                top = max(row[SILENCE], row[GARBAGE])
                for i in range(self.bounds[phone], self.bounds[phone + 1]):
                    posterior += expf(row[self.pdfs[i]] - top)
                posterior /= expf(row[SILENCE] - top) + expf(row[GARBAGE] - top)
            total += posterior
        return max(logf(total / (segment.end - segment.start) + 1e-9) + TYPICAL_LOSS, WORST_SCORE)

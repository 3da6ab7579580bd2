"""What the search asks of an acoustic model: the cost of a pdf at a frame, computed lazily and in batches.

Costs are relative to the better of silence and garbage, so a path's cost is a likelihood ratio.
"""

from rtasr.ext.search.lattice cimport Segment, segments_of, state_at

import numpy as np

from rtasr.ext.simd.kernels import zeros

cdef float MUTED_COST = 8    # of speech in a frame that cannot hold any
cdef float MUTED_BELOW = 14  # nats under the speech level: about 60 dB
cdef float MOST_ODDS = 3     # of the detector's, that count
cdef float MOST_DOUBT = 5
cdef int64_t NO_BATCH = -1000
NOTHING = np.zeros(0, np.float32)


cdef class Scorer:
    def __init__(self, stay, int batch, int lookahead):
        if not 0 < batch <= BATCH or len(stay) <= GARBAGE:
            raise ValueError("a scorer needs a silence and a garbage pdf, and batches of one to four frames")
        self.pdfs, self.batch, self.lookahead, self.garbage_penalty = len(stay), batch, lookahead, 1e9
        self.stay = -np.log(stay, dtype=np.float32)
        self.costs, self.stamps, self.first = zeros(self.pdfs, BATCH), np.zeros(self.pdfs, np.int64), NO_BATCH
        self.excused = NOTHING

    def bind(self, Environment environment not None):
        """For a stream, which refreshes the scorer itself."""
        self.environment, self.frames = environment, environment.frames

    def adapt(self, Environment environment not None):
        """Scores this environment's frames from now on, normalised and compensated for it as it is now."""
        self.bind(environment)
        with nogil:
            self.refresh()

    def follow(self, Environment environment not None):
        """As `adapt`, but free if nothing has changed since then."""
        if environment is not self.environment or environment.changes != self.seen_changes:
            self.adapt(environment)

    def table(self, int64_t first, int64_t end):
        """The costs (frames, pdfs) that a search would see."""
        cdef int64_t frame
        cdef int pdf
        result = np.empty((end - first, self.pdfs), np.float32)
        cdef float[:, ::1] out = result
        for frame in range(first, end):
            seek(self, frame)
            for pdf in range(self.pdfs):
                out[frame - first, pdf] = emission(self, pdf)
        return result

    def path_costs(self, path, int64_t origin, int64_t first, int64_t end):
        """Of each frame in [first, end) on a path, without transitions, and with silence paying in full for speech.

        Frames that the path does not reach count as silence.
        """
        cdef const Segment *segments = segments_of(path, self.pdfs)
        cdef Py_ssize_t at = 0, count = len(path)
        cdef int64_t frame
        cdef int pdf
        cdef float[::1] out = np.empty(end - first, np.float32)
        for frame in range(first, end):
            while at < count and origin + segments[at].end <= frame:
                at += 1
            pdf = SILENCE
            if at < count and origin + segments[at].start <= frame:
                pdf = segments[at].pdfs[state_at(&segments[at], frame - origin)]
            seek(self, frame)
            out[frame - first] = emission(self, pdf) - self.stay[pdf] if pdf else max(0, self.excess[self.phase])
        return out.base

    def speech(self, int64_t first, int64_t end):
        """The log odds of speech in each of these frames."""
        cdef float[::1] out = np.empty(end - first, np.float32)
        cdef int64_t frame
        for frame in range(first, end):
            out[frame - first] = self.speech_odds(frame)
        return out.base

    def excuse(self, costs=NOTHING, int64_t first=0):
        """From frame `first` on, silence costs at most so much: that is how words are skipped."""
        self.excused, self.excused_from = costs, first
        self.discard()

    cdef void discard(self) noexcept nogil:
        self.first = self.visited = NO_BATCH

    cdef void compensate(self) noexcept nogil:
        """Takes note of the environment."""

    cdef void prepare(self) noexcept nogil:
        """Reads the frames of the batch that starts at `visited`."""

    cdef void score(self, int pdf, float *costs) noexcept nogil:
        """Writes the batch's negative log likelihoods."""

    cdef void refresh(self) noexcept nogil:
        self.discard()
        self.seen_changes = self.environment.changes
        self.compensated = False  # which can wait until something is scored
        if self.detector is not None:
            self.detector.batch = -1

    cdef bint is_muted(self, int64_t frame) noexcept nogil:
        frame = min(frame, self.frames.count - 1)
        return self.frames.silent(frame) or self.frames.level(frame) < self.environment.level - MUTED_BELOW

    cdef float speech_odds(self, int64_t frame) noexcept nogil:
        """As a log. Without a detector, it is how much better garbage fits than silence."""
        if self.is_muted(frame):
            return -MUTED_COST
        if self.detector is not None:
            return self.detector.speech_odds(self.environment, frame)
        seek(self, frame)
        return (emission(self, SILENCE) - self.stay[SILENCE] - emission(self, GARBAGE) + self.stay[GARBAGE]
                + self.silence_bonus / 2)

    cdef void visit(self, int64_t frame) noexcept nogil:
        """Goes to a frame without scoring anything."""
        self.phase = frame % self.batch
        if not self.compensated:
            self.compensated = True
            self.compensate()
        if self.visited != frame - self.phase:
            self.first, self.visited = NO_BATCH, frame - self.phase
            self.prepare()

    cdef void start_batch(self, int64_t first) noexcept nogil:
        cdef float silence[BATCH]
        cdef float garbage[BATCH]
        cdef float excess, cost
        cdef int i
        self.visit(first)
        self.first = first
        self.stamp += 1
        self.score(SILENCE, silence)
        self.score(GARBAGE, garbage)
        for i in range(self.batch):
            silence[i] -= self.silence_bonus
            if self.detector is not None:
                silence[i] += self.detector_weight * max(-MOST_DOUBT, min(self.speech_odds(first + i), MOST_ODDS))
            self.muted[i] = self.is_muted(first + i)
            self.excess[i] = excess = -MUTED_COST if self.muted[i] else silence[i] - garbage[i]
            self.background[i] = min(silence[i], garbage[i])
            cost = max(0, min(excess, self.garbage_penalty))
            if 0 <= first + i - self.excused_from < self.excused.shape[0]:
                cost = min(cost, self.excused[first + i - self.excused_from])
            self.costs[SILENCE, i] = cost + self.stay[SILENCE]
            self.costs[GARBAGE, i] = max(0, -excess) + self.stay[GARBAGE]
        self.stamps[SILENCE] = self.stamps[GARBAGE] = self.stamp

    cdef void fill(self, int pdf) noexcept nogil:
        cdef float *costs = &self.costs[pdf, 0]
        cdef int i
        self.score(pdf, costs)
        for i in range(BATCH):
            costs[i] = (MUTED_COST if self.muted[i] else costs[i] - self.background[i]) + self.stay[pdf]
        self.stamps[pdf] = self.stamp
        self.scored += 1


cdef class TableScorer(Scorer):
    """Costs computed elsewhere, as (frames, pdfs)."""

    cdef const float[:, ::1] given

    def __init__(self, stay, const float[:, ::1] costs):
        Scorer.__init__(self, stay, 1, 0)
        if costs.shape[1] != self.pdfs:
            raise ValueError("the table needs a column for each pdf")
        self.given = costs

    cdef void score(self, int pdf, float *costs) noexcept nogil:
        costs[0] = self.given[min(self.visited, self.given.shape[0] - 1), pdf]

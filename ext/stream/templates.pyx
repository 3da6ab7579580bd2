"""Follows a stream with templates, and says when a word is over."""

cimport cython
from libc.stdint cimport int64_t

from rtasr.ext.templates.dtw cimport Dtw, Match
from rtasr.ext.templates.distance cimport FrameDistance
from rtasr.ext.simd.kernels cimport BATCH, MAX_DIMS
from rtasr.ext.stream.endpoint cimport PathState
from rtasr.ext.stream.loop cimport Signal, Watcher
from rtasr.ext.stream.speech cimport SpeechWatcher


@cython.final
cdef class TemplateWatcher(SpeechWatcher):
    """`rows` are the dtw's vectors before any noise. Without `rules` it offers each peak, pause or no pause."""

    cdef Dtw dtw
    cdef FrameDistance likeness
    cdef const float[:, ::1] rows
    cdef float batch[BATCH * MAX_DIMS]
    cdef int64_t batch_first
    cdef bint stale
    cdef int longest_word
    cdef float least_gain

    def __init__(self, lane, scorer, Dtw dtw not None, const float[:, ::1] rows, int longest_word, rules,
                 float least_gain):
        SpeechWatcher.__init__(self, lane, scorer, rules)
        self.dtw, self.likeness, self.rows = dtw, dtw.likeness, rows
        self.longest_word, self.least_gain = longest_word, least_gain
        if rows.shape[0] != dtw.vectors.shape[0] or rows.shape[1] != 2 * self.likeness.bands:
            raise ValueError("the rows are not the dtw's")

    cdef int adapt(self) except -1 nogil:
        self.stale = True
        return SpeechWatcher.adapt(self)

    cdef int begin(self) except -1 nogil:
        self.dtw.restart()
        return SpeechWatcher.begin(self)

    cdef int step(self) except -1 nogil:
        cdef int64_t frame = self.frame - 1
        self.mark_speech()
        # Once there has been more speech than any word has, this is talk, and only its end matters.
        if self.endpointer is None or 2 * self.voiced < 3 * self.longest_word:
            self.match(frame)
        cdef int64_t quiet = self.frame - max(self.last_voice, self.onset)
        cdef Match best = self.dtw.best
        if self.endpointer is None:
            if best.cost >= -self.least_gain:
                return Signal.QUIET * (quiet >= self.settings.half_word_wait or self.dtw.time > 1 << 27)
            if not self.peaks.offer(self.start + best.start, self.start + best.end, best.cost):
                self.dtw.forget_matches()
            elif self.frame - self.peaks.end >= self.settings.peak_wait:
                return self.finish()
            return Signal.NOTHING
        cdef int state = (PathState.POOR_FIT * (self.dtw.time < self.frame - self.start)
                          | PathState.FAINT * (self.voiced > 0 and self.last_loud > self.first_voice
                                               and self.is_faint())
                          | PathState.FINISHED * (self.dtw.lead > min(0, best.cost) - self.least_gain))
        if self.frame - self.start >= self.settings.longest_utterance or (
                self.frame >= self.not_before and self.endpointer.ends(state, self.dtw.time - best.end, quiet)):
            return self.finish()
        return Signal.NOTHING

    cdef int finish(self) except -1 nogil:
        if self.endpointer is None:
            return Watcher.finish(self)
        return Signal.DECIDE if self.voiced >= self.settings.least_speech else Signal.QUIET

    cdef void match(self, int64_t frame) noexcept nogil:
        cdef float vector[MAX_DIMS]
        cdef Py_ssize_t i
        if self.stale:
            self.likeness.adapt(self.environment)
            for i in range(self.rows.shape[0]):
                self.likeness.describe(&self.rows[i, 0], True, &self.dtw.vectors[i, 0])
        if self.stale or not 0 <= frame - self.batch_first < BATCH:
            self.batch_first, self.stale = frame - frame % BATCH, False
            self.likeness.projection.project(self.batch_first, self.batch)
        self.likeness.describe(self.batch + (frame - self.batch_first) * 2 * self.likeness.bands, False, vector)
        self.dtw.step(vector)

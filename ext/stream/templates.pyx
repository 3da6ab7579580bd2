"""Follows a stream with templates, and says when a word is over."""

cimport cython
from libc.stdint cimport int64_t

from rtasr.ext.templates.dtw cimport Dtw
from rtasr.ext.features.environment cimport Environment
from rtasr.ext.features.frames cimport LOOKAHEAD
from rtasr.ext.templates.distance cimport FrameDistance
from rtasr.ext.simd.kernels cimport BATCH, MAX_DIMS
from rtasr.ext.stream.loop cimport Signal, Watcher

# In frames.
cdef int PAUSE = 22
cdef int LONG_PAUSE = 60    # waited while a template is still half matched
cdef int PEAK_WAIT = 10
cdef int LEAST_SOUND = 5
cdef int LONGEST = 2000
cdef float LOUD_RANGE = 4   # nats under the speech level
cdef float LOUD_SHARE = 0.45  # or this share of the way down to the noise


@cython.final
cdef class TemplateWatcher(Watcher):
    """`rows` are the dtw's vectors before any noise. With `spotting` it offers each peak, pause or no pause."""

    cdef Dtw dtw
    cdef FrameDistance likeness
    cdef const float[:, ::1] rows
    cdef float batch[BATCH * MAX_DIMS]
    cdef int64_t batch_first
    cdef bint spotting, stale
    cdef int longest_word
    cdef float least_gain, offered_cost
    cdef int offered_end
    cdef readonly int64_t first_voice, last_voice
    cdef readonly int voiced
    cdef public int64_t not_before

    def __init__(self, Environment environment, Dtw dtw not None, const float[:, ::1] rows, int longest_word,
                 bint spotting, float least_gain):
        Watcher.__init__(self, environment)
        self.dtw, self.likeness, self.rows, self.longest_word = dtw, dtw.likeness, rows, longest_word
        self.spotting, self.least_gain = spotting, least_gain
        if rows.shape[0] != dtw.vectors.shape[0] or rows.shape[1] != 2 * self.likeness.bands:
            raise ValueError("the rows are not the dtw's")

    @property
    def exhausted(self):
        return self.frame - self.start >= LONGEST

    def speech(self, int64_t first, int64_t end, float level):
        """How many of these frames are loud, each counted by how near it comes to `level`."""
        cdef float total = 0, threshold = self.loud_from(level)
        cdef int64_t frame
        for frame in range(max(first, self.start), min(end, self.frame)):
            if not self.environment.frames.silent(frame):
                total += max(0, min(1, 2 * (self.environment.frames.level(frame) - threshold) / (level - threshold)))
        return total

    cdef float loud_from(self, float level) noexcept nogil:
        return level - max(0.3, min(LOUD_RANGE, LOUD_SHARE * (level - self.environment.noise_level)))

    cdef int64_t needs(self) noexcept nogil:
        return self.frame - self.frame % BATCH + BATCH + LOOKAHEAD

    cdef int adapt(self) except -1 nogil:
        self.stale = True
        return 0

    cdef int begin(self) except -1 nogil:
        self.dtw.restart()
        self.first_voice = self.last_voice = self.start
        self.voiced = self.not_before = self.offered_end = 0
        return 0

    cdef int step(self) except -1 nogil:
        cdef int64_t frame = self.frame - 1
        if (self.environment.frames.level(frame) > self.loud_from(self.environment.level)
                and not self.environment.frames.silent(frame)):
            self.first_voice = self.first_voice if self.voiced else frame
            self.last_voice = self.frame
            self.voiced += 1
        # Once there has been more sound than any word has, this is talk, and only its end matters.
        if self.spotting or 2 * self.voiced < 3 * self.longest_word:
            self.match(frame)
        cdef int64_t quiet = self.frame - max(self.last_voice, self.onset)
        cdef int64_t since = self.frame - self.start - self.dtw.best.end
        if self.spotting:
            if self.dtw.best.cost < -self.least_gain:
                if self.dtw.best.start < self.offered_end and self.dtw.best.cost >= self.offered_cost:
                    self.dtw.forget_matches()
                elif since >= PEAK_WAIT:
                    return self.finish()
                return Signal.NOTHING
            return Signal.QUIET if quiet >= LONG_PAUSE or self.dtw.time > 1 << 27 else Signal.NOTHING
        if self.frame - self.start >= LONGEST:
            return self.finish()
        if quiet < PAUSE or self.frame < self.not_before:
            return Signal.NOTHING
        if quiet >= LONG_PAUSE or self.dtw.time < self.frame - self.start or (
                since >= PEAK_WAIT and self.dtw.lead > min(0, self.dtw.best.cost) - self.least_gain):
            return self.finish()
        return Signal.NOTHING

    cdef int finish(self) except -1 nogil:
        if not self.spotting:
            return Signal.DECIDE if self.voiced >= LEAST_SOUND else Signal.QUIET
        if self.dtw.best.cost >= -self.least_gain or self.dtw.best.end == self.offered_end:
            return Signal.QUIET
        self.offered_cost, self.offered_end = self.dtw.best.cost, self.dtw.best.end
        return Signal.DECIDE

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

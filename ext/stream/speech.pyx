"""The speech track that every kind of target shares: the VAD's odds, smoothed into a flag for each frame."""

from rtasr.ext.features.frames cimport LOOKAHEAD
from rtasr.ext.simd.kernels cimport BATCH

import numpy as np


cdef class SpeechWatcher(Watcher):
    """Notes which frames hold speech of any kind."""

    def __init__(self, lane, Scorer scorer not None, rules=None):
        Watcher.__init__(self, lane, rules)
        self.scorer, self.voice = scorer, np.zeros(self.environment.frames.mask + 1, np.uint8)
        scorer.bind(self.environment)

    def speech(self, int64_t first, int64_t end, float level):
        """How many of these frames hold speech, each counted by how near it comes to `level`."""
        return self.count_speech(first, end, level)

    cdef float count_speech(self, int64_t first, int64_t end, float level) noexcept nogil:
        cdef float total = 0
        cdef int64_t frame
        for frame in range(max(first, 0), min(end, self.frame)):
            if self.voice[frame & self.environment.frames.mask]:
                total += max(0, min(1, 1.25 + (self.environment.frames.level(frame) - level) / 3))
        return total

    cdef int64_t needs(self) noexcept nogil:
        cdef int batch = self.scorer.batch
        return max(self.frame - self.frame % batch + batch + self.scorer.lookahead,
                   self.frame - self.frame % BATCH + BATCH + LOOKAHEAD)

    cdef int adapt(self) except -1 nogil:
        self.scorer.refresh()
        return 0

    cdef int begin(self) except -1 nogil:
        cdef int64_t frame
        if self.stream != self.environment.frames.stream:
            self.stream, self.marked = self.environment.frames.stream, 0
        for frame in range(max(self.marked, self.start - self.voice.shape[0]), self.start):
            self.voice[frame & self.environment.frames.mask] = False
        self.evidence, self.last_loud = 0, self.start
        return Watcher.begin(self)

    cdef void mark_speech(self) noexcept nogil:
        """Judges the frame before `frame`."""
        cdef int64_t frame = self.frame - 1
        cdef float step = self.settings.evidence_step, odds = step, level = self.environment.frames.level(frame)
        # In talk that stays loud, it is enough to ask now and then whether that is still speech.
        if not (self.hopeless and self.evidence >= self.settings.evidence_most
                and frame // BATCH != self.asked // BATCH and frame - self.asked < self.settings.skim_wait
                and level > max(self.environment.level - self.settings.loud_within, self.environment.quiet)):
            odds, self.asked = self.scorer.speech_odds(frame) + self.settings.voice_bias, frame
        self.evidence = max(0, min(self.evidence + max(-step, min(odds, step)), self.settings.evidence_most))
        cdef bint speech = odds > 0 and self.evidence >= self.settings.evidence_needed
        self.voice[frame & self.environment.frames.mask], self.marked = speech, self.frame
        if speech:
            self.note_voice()
        if level > self.environment.level - self.settings.faint_below:
            self.last_loud = self.frame

    cdef bint is_faint(self) noexcept nogil:
        """Whether all that has been heard lately is much fainter than the talker."""
        return self.frame - self.last_loud >= self.settings.faint_wait

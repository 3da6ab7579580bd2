"""The two ways that a Viterbi search follows a stream: whole utterances, and keywords anywhere."""

cimport cython
from libc.stdint cimport int64_t, uint8_t

from rtasr.ext.features.environment cimport Environment
from rtasr.ext.features.frames cimport LOOKAHEAD
from rtasr.ext.search.graph cimport NO_WORD, Node
from rtasr.ext.simd.kernels cimport BATCH
from rtasr.ext.stream.loop cimport Signal, Watcher
from rtasr.ext.search.viterbi cimport Token, Viterbi

import numpy as np

cdef float NEVER = 1e29
# Evidence of speech is a clipped running sum of its log odds.
cdef float EVIDENCE_STEP = 3
cdef float EVIDENCE_NEEDED = 7
cdef float EVIDENCE_MOST = 10
cdef float VOICE_BIAS = 1.0
cdef int LEAD = 24              # frames searched before the first speech
cdef int QUIET_SLACK = 8
cdef int LEAST_SPEECH = 4       # frames
cdef int PAUSE = 30             # frames without speech that end a stretch of it
cdef int STUCK_WAIT = 55        # the same, whatever state the best path is in
cdef float NOISY = 5.5          # nats from the noise to the speech's peak: about 24 dB
cdef int MASKED_WAIT = 18       # more frames under that: noise hides the ends of words, and so lengthens a pause
cdef int LEAST_LISTEN = 20      # frames after an onset
cdef float RIVAL_BEAM = 30
cdef float DOUBTFUL_COST = 0    # a path that fits worse than garbage is probably other talk
cdef int PEAK_WAIT = 10
cdef int LONGEST_KEYWORD = 400
LONGEST_UTTERANCE = 2000


cdef class SpeechWatcher(Watcher):
    """Runs the search, and notes which frames hold speech of any kind."""

    cdef readonly Viterbi search
    cdef float evidence
    cdef bint searching
    cdef readonly int64_t first_voice, last_voice
    cdef readonly int voiced
    cdef uint8_t[::1] voice     # a ring beside the frames
    cdef int64_t marked, stream  # up to which frame, and of which stream, it is filled

    def __init__(self, Environment environment not None, Viterbi search not None):
        Watcher.__init__(self, environment)
        self.search, self.voice = search, np.zeros(environment.frames.mask + 1, np.uint8)
        search.scorer.bind(environment)

    def speech(self, int64_t first, int64_t end, float level):
        """How many of these frames hold speech, each counted by how near it comes to `level`."""
        cdef float total = 0
        cdef int64_t frame
        for frame in range(max(first, 0), min(end, self.frame)):
            if self.voice[frame & self.environment.frames.mask]:
                total += max(0, min(1, 1.25 + (self.environment.frames.level(frame) - level) / 3))
        return total

    cdef int64_t needs(self) noexcept nogil:
        cdef int batch = self.search.scorer.batch
        return max(self.frame - self.frame % batch + batch + self.search.scorer.lookahead,
                   self.frame - self.frame % BATCH + BATCH + LOOKAHEAD)

    cdef int adapt(self) except -1 nogil:
        self.search.scorer.refresh()
        return 0

    cdef int begin(self) except -1 nogil:
        cdef int64_t frame
        if self.stream != self.environment.frames.stream:
            self.stream, self.marked = self.environment.frames.stream, 0
        for frame in range(max(self.marked, self.start - self.voice.shape[0]), self.start):
            self.voice[frame & self.environment.frames.mask] = False
        self.evidence = self.voiced = self.searching = 0
        self.first_voice = self.last_voice = self.start
        return 0

    cdef int advance(self) except -1 nogil:
        """The search waits until there is speech, and then catches up. Returns whether it has begun."""
        cdef int64_t frame = self.frame - 1
        cdef float odds = self.search.scorer.speech_odds(frame) + VOICE_BIAS
        self.evidence = max(0, min(self.evidence + max(-EVIDENCE_STEP, min(odds, EVIDENCE_STEP)), EVIDENCE_MOST))
        cdef bint speech = odds > 0 and self.evidence >= EVIDENCE_NEEDED
        self.voice[frame & self.environment.frames.mask], self.marked = speech, self.frame
        if speech:
            self.first_voice = self.first_voice if self.voiced else frame
            self.last_voice = self.frame
            self.voiced += 1
        if not self.searching and self.voiced >= LEAST_SPEECH:
            self.searching = True
            self.search.restart(max(self.start, self.first_voice - LEAD))
        while self.searching and self.search.origin + self.search.time < self.frame:
            self.search.step()
        return self.searching

    cdef bint paused(self) noexcept nogil:
        return self.frame >= self.onset + LEAST_LISTEN and self.frame >= self.last_voice + PAUSE


@cython.final
cdef class UtteranceWatcher(SpeechWatcher):
    """Ends an utterance after a pause whose length depends on what the grammar says can follow."""

    cdef public int finished_wait, complete_wait, unfinished_wait, doubtful_wait  # in frames
    cdef public int64_t not_before  # a decision that Python has put off
    cdef int longest, shown

    def __init__(self, environment, search, int finished_wait, int complete_wait, int unfinished_wait):
        SpeechWatcher.__init__(self, environment, search)
        self.finished_wait, self.complete_wait, self.unfinished_wait = finished_wait, complete_wait, unfinished_wait
        self.doubtful_wait, self.longest = PAUSE, LONGEST_UTTERANCE

    @property
    def exhausted(self):
        """Whether the search cannot go on."""
        return self.search.time >= self.longest or not self.search.active

    def at_an_end(self):
        """False if the best path is a good start of a sentence, but no more, or there was no time for more."""
        if self.exhausted:
            return False
        return self.search.best > DOUBTFUL_COST or (
            self.search.graph.node[self.search.tokens[self.search.leader].node].final < NEVER)

    cdef int begin(self) except -1 nogil:
        self.shown, self.not_before = NO_WORD, 0
        return SpeechWatcher.begin(self)

    cdef int step(self) except -1 nogil:
        if not self.advance():
            return Signal.QUIET if self.paused() else Signal.NOTHING
        if self.search.time >= self.longest or not self.search.active:
            return self.finish()
        if self.frame % self.search.scorer.batch:
            return Signal.NOTHING
        cdef int record = self.search.leading_record(), wait, word
        cdef int complete_wait = self.complete_wait
        if self.environment.peak - self.environment.noise_level < NOISY:
            complete_wait += MASKED_WAIT
        cdef const Node *node = &self.search.graph.node[self.search.tokens[self.search.leader].node]
        # A path that is stuck in a word can explain any length of noise with one of its phones.
        if self.frame >= self.not_before and self.frame - self.last_voice >= (
                STUCK_WAIT if self.search.best > DOUBTFUL_COST else self.unfinished_wait + STUCK_WAIT):
            return self.finish()
        if self.search.records[record].node < 0:
            return self.finish() if self.paused() and not node.unit else Signal.NOTHING
        if not node.unit and self.frame >= self.not_before:
            if node.final > NEVER:
                wait = self.unfinished_wait
            elif node.count or self.has_rival():
                wait = complete_wait
            else:
                wait = self.finished_wait
            if self.search.time - self.search.records[record].end >= wait and self.frame - self.last_voice >= (
                    self.doubtful_wait if self.search.best > DOUBTFUL_COST
                    else min(wait, complete_wait) - QUIET_SLACK):
                return Signal.DECIDE
        if (self.frame % 12 == 0 or not node.unit) and self.search.best < DOUBTFUL_COST:
            word = self.words_hash(record)
            if word != self.shown:
                self.shown = word
                return Signal.PARTIAL
        return Signal.NOTHING

    cdef int finish(self) except -1 nogil:
        return Signal.DECIDE if self.searching else Signal.QUIET

    cdef int words_hash(self, int record) noexcept nogil:
        cdef unsigned total = NO_WORD
        while self.search.records[record].node >= 0:
            if self.search.graph.node[self.search.records[record].node].word != NO_WORD:
                total = total * 1000003U + self.search.graph.node[self.search.records[record].node].word
            record = self.search.records[record].previous
        return <int>total

    cdef bint has_rival(self) noexcept nogil:
        """Whether a path that could go on is nearly as good, having itself paused."""
        cdef const Token *token
        cdef int i
        for i in range(self.search.active):
            token = &self.search.tokens[i]
            if (not self.search.graph.node[token.node].unit and self.search.graph.node[token.node].count
                    and token.costs[3] < self.search.best + RIVAL_BEAM
                    and self.search.records[<int><unsigned>token.backs[3]].node >= 0):
                return True
        return False


@cython.final
cdef class KeywordWatcher(SpeechWatcher):
    """Offers each peak of a keyword's likelihood ratio once."""

    cdef public float most_cost                     # of a candidate
    cdef readonly int64_t found_start, found_end    # the latest candidate
    cdef float found_cost
    cdef bint waiting

    def __init__(self, environment, Viterbi search not None, float most_cost):
        SpeechWatcher.__init__(self, environment, search)
        self.most_cost, search.spotting = most_cost, True

    cdef int begin(self) except -1 nogil:
        self.waiting, self.found_end = False, -1
        return SpeechWatcher.begin(self)

    cdef int step(self) except -1 nogil:
        if not self.advance():
            return Signal.QUIET if self.paused() else Signal.NOTHING
        cdef int record = self.search.best_ending()
        cdef float cost = self.search.records[record].cost if record >= 0 else NEVER
        cdef int64_t start
        if cost < self.most_cost:
            while self.search.records[record].node >= 0:
                record = self.search.records[record].previous
            start = self.search.origin + self.search.records[record].end
            if cost < self.found_cost or start >= self.found_end and not self.waiting:
                self.found_start, self.found_end, self.found_cost, self.waiting = start, self.frame, cost, True
        if self.search.time >= 2 * LONGEST_KEYWORD:
            self.search.forget(LONGEST_KEYWORD)
        if self.waiting:
            return self.finish() if self.frame - self.found_end >= PEAK_WAIT else Signal.NOTHING
        return Signal.QUIET if self.paused() else Signal.NOTHING

    cdef int finish(self) except -1 nogil:
        if not self.waiting:
            return Signal.QUIET
        self.waiting = False
        return Signal.DECIDE

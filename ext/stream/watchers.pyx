"""The two ways that a Viterbi search follows a stream: whole utterances, and keywords anywhere."""

cimport cython
from libc.stdint cimport int64_t

from rtasr.ext.search.graph cimport NO_WORD, Node
from rtasr.ext.stream.endpoint cimport PathState
from rtasr.ext.stream.loop cimport Signal
from rtasr.ext.stream.nearer cimport NearerVoice, peak, stands_out
from rtasr.ext.stream.speech cimport SpeechWatcher
from rtasr.ext.search.viterbi cimport Token, Viterbi

cdef float NEVER = 1e29
# A keyword has no leeway left with so many frames of speech in the half second before it, or after it, or if it is so
# many nats fainter than the talker.
cdef float SPEECH_BEFORE = 32, SPEECH_AFTER = 10, FAINTER = 1.6
# In frames.
cdef int LEAST_ALONE = 30, MOST_ALONE = 150
cdef int SOFT_START = 25  # a word may be faint for so long before its loud part
cdef int LONGEST_MISS = 100  # of the VAD; a longer sound is the background
cdef int JUDGED_MARGIN = 2
cdef int64_t UNHEARD = -1, SPENT = -2


cdef class SearchWatcher(SpeechWatcher):
    """Runs a search over the speech."""

    cdef readonly Viterbi search
    cdef bint searching

    def __init__(self, lane, Viterbi search not None, rules=None):
        SpeechWatcher.__init__(self, lane, search.scorer, rules)
        self.search = search

    cdef int begin(self) except -1 nogil:
        self.searching = False
        return SpeechWatcher.begin(self)

    cdef int advance(self) except -1 nogil:
        """The search waits until there is speech, and then catches up. Returns whether it has begun."""
        self.mark_speech()
        if not self.searching and self.voiced >= self.settings.least_speech:
            self.searching = True
            self.search.restart(max(self.start, self.first_voice - self.settings.search_lead))
        if self.searching:
            self.search_on()
        return self.searching

    cdef int search_on(self) except -1 nogil:
        while not self.hopeless and self.search.origin + self.search.time < self.frame:
            self.search.step()
        return 0

    cdef int64_t find_start(self, int64_t frame) noexcept nogil:
        """Where the loud sound that leads up to this frame began, if it did. The VAD may miss it, as a child's."""
        cdef int64_t first = frame, at, earliest = max(self.earliest, 0)
        cdef float least = max(self.environment.level - self.settings.background_range, self.environment.quiet)
        for at in range(frame - 1, earliest - 1, -1):
            if first - at > self.settings.clear_pause:
                break
            if self.environment.frames.level(at) > least:
                if frame - at > LONGEST_MISS:
                    return frame
                first = at
        return first

    cdef bint paused(self) noexcept nogil:
        return self.frame >= max(self.onset + self.settings.least_listen, self.last_voice + self.settings.no_match_wait)


@cython.final
cdef class UtteranceWatcher(SearchWatcher):
    """Ends an utterance after a pause whose length depends on what the grammar says can follow."""

    cdef int shown
    cdef int64_t last_near                          # the end of the last frame too loud for the background
    cdef public int longest                         # frames that a command can last; with 0, no speech is hopeless
    cdef public int64_t talk_until                  # speech that starts before this frame is likely to be more talk,
    cdef public float talk_level                    # unless it is much louder
    cdef bint hands_on                              # a network will hear what the first pass could not
    cdef readonly NearerVoice nearer

    def __init__(self, lane, Viterbi search not None, rules, bint hands_on):
        SearchWatcher.__init__(self, lane, search, rules)
        self.hands_on, self.nearer = hands_on, NearerVoice(self.environment.frames)

    @property
    def exhausted(self):
        return self.is_exhausted()

    @property
    def in_talk(self):
        return self.is_in_talk()

    @property
    def bare(self):
        return self.is_bare()

    def sound_start(self, int64_t frame):
        return self.find_start(frame)

    def at_an_end(self):
        """False if the best path is a good start of a sentence, but no more, or there was no time for more."""
        if self.exhausted:
            return False
        return self.search.best > 0 or (
            self.search.graph.node[self.search.tokens[self.search.leader].node].final < NEVER)

    cdef bint is_in_talk(self) noexcept nogil:
        return self.first_voice < self.talk_until and self.environment.level < self.talk_level + self.settings.misjudged

    cdef bint is_bare(self) noexcept nogil:
        """Whether the whole stream is so short that the VAD may have taken its word for the noise."""
        return self.hands_on and self.environment.frames.ended and (
            self.environment.frames.count < self.settings.cold_start)

    cdef bint is_exhausted(self) noexcept nogil:
        return self.frame - self.search.origin >= self.settings.longest_utterance or not self.search.active

    cdef int begin(self) except -1 nogil:
        self.shown, self.last_near = NO_WORD, self.start
        self.nearer.restart()
        return SearchWatcher.begin(self)

    cdef int step(self) except -1 nogil:
        cdef float before = self.search.best if self.searching else 0
        if not self.advance():
            return Signal.QUIET if self.paused() and not self.is_bare() else Signal.NOTHING
        if self.is_exhausted():
            return self.finish()
        if self.environment.frames.level(self.frame - 1) > self.environment.level - self.settings.background_range:
            self.last_near = self.frame
        if self.frame - self.last_near < self.settings.near_span:
            self.loss += self.search.best - before
        if self.longest and not self.hopeless:
            self.hopeless = self.loss > self.settings.mismatch_cost * min(self.voiced, self.longest) + (
                self.settings.cost_in_talk if self.is_in_talk() else self.settings.hopeless_cost)
        if self.hopeless:
            return Signal.DECIDE * self.ends(PathState.HOPELESS, 0)
        if self.frame % self.search.scorer.batch:
            return Signal.NOTHING
        cdef int record = self.search.leading_record(), word
        cdef const Node *node = &self.search.graph.node[self.search.tokens[self.search.leader].node]
        cdef bint begun = self.search.records[record].node >= 0
        cdef int state = (PathState.SILENT * (not node.unit) | PathState.BEGUN * begun
                          | PathState.POOR_FIT * (self.search.best > 0)
                          | PathState.FAINT * self.is_faint())
        if begun and not node.unit and node.final < NEVER:
            state |= PathState.COMPLETE | PathState.FINISHED * (not node.count and not self.has_rival())
        if (begun or self.paused()) and self.ends(state, self.search.time - self.search.records[record].end):
            return Signal.DECIDE
        if begun and (self.frame % 12 == 0 or not node.unit) and self.search.best < 0:
            word = self.words_hash(record)
            if word != self.shown:
                self.shown = word
                return Signal.PARTIAL
        return Signal.NOTHING

    cdef int finish(self) except -1 nogil:
        if not self.searching and self.is_bare() and self.frame > self.start:
            self.first_voice, self.last_voice, self.searching = self.start, self.frame, True
            self.search.restart(self.start)
            self.search_on()
        return Signal.DECIDE if self.searching else Signal.QUIET

    cdef bint ends(self, int state, int64_t path_quiet) noexcept nogil:
        if self.frame < self.not_before:
            return False
        if (self.hands_on and self.frame - self.last_voice < self.settings.clear_pause
                and not (self.hopeless or self.is_in_talk()) and self.nearer.has_ended(self.start, self.frame)):
            state |= PathState.NEARER
        return self.endpointer.ends(state, path_quiet, self.frame - self.last_voice)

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
                    and token.costs[3] < self.search.best + self.settings.rival_beam
                    and self.search.records[<int><unsigned>token.backs[3]].node >= 0):
                return True
        return False


@cython.final
cdef class KeywordWatcher(SearchWatcher):
    """Offers each peak of a keyword's likelihood ratio once, and a few words that stand out, whatever they fit."""

    cdef float most_cost    # of a candidate inside talk
    cdef float leeway       # more, for one that stands out
    cdef int64_t burst      # where the first loud speech began; UNHEARD before it, and SPENT after it
    cdef int64_t first_judged, last_judged  # the last candidate

    def __init__(self, lane, Viterbi search not None, float most_cost, float leeway):
        SearchWatcher.__init__(self, lane, search)
        self.most_cost, self.leeway, search.spotting = most_cost, leeway, True

    cdef int begin(self) except -1 nogil:
        if self.stream != self.environment.frames.stream:
            self.first_judged = self.last_judged = 0
        self.burst = UNHEARD if self.leeway else SPENT
        return SearchWatcher.begin(self)

    cdef int step(self) except -1 nogil:
        if not self.advance():
            return Signal.QUIET if self.paused() else Signal.NOTHING
        if self.burst == UNHEARD and self.last_loud == self.last_voice == self.frame:
            self.burst = self.frame
        cdef int record = self.search.best_ending()
        cdef float cost = self.search.records[record].cost if record >= 0 else NEVER
        if cost < self.most_cost + self.leeway:
            while self.search.records[record].node >= 0:
                record = self.search.records[record].previous
            self.peaks.offer(self.search.origin + self.search.records[record].end, self.frame, cost)
        if self.search.time >= 2 * self.settings.longest_keyword:
            self.search.forget(self.settings.longest_keyword)
        if self.peaks.waiting:
            return Signal.DECIDE * (self.frame - self.peaks.end >= self.settings.keyword_wait and self.take_peak())
        if self.paused():
            return self.finish()
        return Signal.DECIDE * (self.frame - self.last_loud >= self.settings.clear_pause and self.take_burst())

    cdef int finish(self) except -1 nogil:
        return Signal.DECIDE if self.take_peak() or self.take_burst() else Signal.QUIET

    cdef bint take_peak(self) noexcept nogil:
        if not self.peaks.take():
            return False
        cdef int64_t start = self.peaks.start, end = self.peaks.end
        cdef float level = self.environment.level
        cdef float hidden = (self.count_speech(start - 60, start - 5, level) / SPEECH_BEFORE
                             + self.count_speech(end + 5, self.frame, level) / SPEECH_AFTER
                             + max(0, level - peak(self.environment.frames, start, end)) / FAINTER)
        return self.peaks.cost < self.most_cost + self.leeway * max(0, 1 - hidden) and self.is_new(start, end)

    cdef bint take_burst(self) noexcept nogil:
        """They are worth the second pass, even if the first has lost its way in them."""
        if self.burst < 0:
            return False
        cdef int64_t burst = self.find_start(self.burst)
        cdef bint alone = self.last_voice - min(self.first_voice, burst) <= MOST_ALONE and (
            self.paused() or self.environment.frames.ended)
        if not (alone or stands_out(self.environment.frames, burst, self.last_loud)):
            self.burst = self.burst if self.frame - self.first_voice <= MOST_ALONE else SPENT
            return False
        self.burst = SPENT
        cdef int64_t start = max(min(self.first_voice, burst), burst - SOFT_START)
        if (self.voiced + max(0, self.first_voice - start) < LEAST_ALONE or self.last_loud - burst > MOST_ALONE
                or not self.is_new(burst, self.last_loud)):
            return False
        self.peaks.start, self.peaks.end, self.peaks.cost = start, self.last_voice, self.most_cost
        return True

    cdef bint is_new(self, int64_t start, int64_t end) noexcept nogil:
        """Whether the second pass has yet to hear these frames. It is then taken to."""
        if self.leeway and self.first_judged - JUDGED_MARGIN <= start and end <= self.last_judged + JUDGED_MARGIN:
            return False
        self.first_judged, self.last_judged = start, end
        return True

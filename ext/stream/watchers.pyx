"""The two ways that a Viterbi search follows a stream: whole utterances, and keywords anywhere."""

cimport cython
from libc.stdint cimport int64_t

from rtasr.ext.search.graph cimport NO_WORD, Node
from rtasr.ext.stream.endpoint cimport PathState
from rtasr.ext.stream.loop cimport Signal
from rtasr.ext.stream.speech cimport SpeechWatcher
from rtasr.ext.search.viterbi cimport Token, Viterbi

cdef float NEVER = 1e29
# A keyword has no leeway left with so many frames of speech in the half second before it, or after it, or if it is so
# many nats fainter than the talker.
cdef float SPEECH_BEFORE = 32, SPEECH_AFTER = 10, FAINTER = 1.6
cdef int LEAST_ALONE = 30, MOST_ALONE = 150  # frames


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
        while self.searching and not self.hopeless and self.search.origin + self.search.time < self.frame:
            self.search.step()
        return self.searching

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

    @property
    def exhausted(self):
        return self.is_exhausted()

    @property
    def in_talk(self):
        return self.is_in_talk()

    def at_an_end(self):
        """False if the best path is a good start of a sentence, but no more, or there was no time for more."""
        if self.exhausted:
            return False
        return self.search.best > 0 or (
            self.search.graph.node[self.search.tokens[self.search.leader].node].final < NEVER)

    cdef bint is_in_talk(self) noexcept nogil:
        return self.first_voice < self.talk_until and self.environment.level < self.talk_level + self.settings.misjudged

    cdef bint is_exhausted(self) noexcept nogil:
        return self.frame - self.search.origin >= self.settings.longest_utterance or not self.search.active

    cdef int begin(self) except -1 nogil:
        self.shown, self.last_near = NO_WORD, self.start
        return SearchWatcher.begin(self)

    cdef int step(self) except -1 nogil:
        cdef float before = self.search.best if self.searching else 0
        if not self.advance():
            return Signal.QUIET if self.paused() else Signal.NOTHING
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
            return Signal.DECIDE * (self.frame >= self.not_before
                                    and self.endpointer.ends(PathState.HOPELESS, 0, self.frame - self.last_voice))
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
        if self.frame >= self.not_before and (begun or self.paused()) and self.endpointer.ends(
                state, self.search.time - self.search.records[record].end, self.frame - self.last_voice):
            return Signal.DECIDE
        if begun and (self.frame % 12 == 0 or not node.unit) and self.search.best < 0:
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
                    and token.costs[3] < self.search.best + self.settings.rival_beam
                    and self.search.records[<int><unsigned>token.backs[3]].node >= 0):
                return True
        return False


@cython.final
cdef class KeywordWatcher(SearchWatcher):
    """Offers each peak of a keyword's likelihood ratio once."""

    cdef float most_cost    # of a candidate inside talk
    cdef float leeway       # more, for one that stands out

    def __init__(self, lane, Viterbi search not None, float most_cost, float leeway):
        SearchWatcher.__init__(self, lane, search)
        self.most_cost, self.leeway, search.spotting = most_cost, leeway, True

    cdef int step(self) except -1 nogil:
        if not self.advance():
            return Signal.QUIET if self.paused() else Signal.NOTHING
        cdef int record = self.search.best_ending()
        cdef float cost = self.search.records[record].cost if record >= 0 else NEVER
        if cost < self.most_cost + self.leeway:
            while self.search.records[record].node >= 0:
                record = self.search.records[record].previous
            self.peaks.offer(self.search.origin + self.search.records[record].end, self.frame, cost)
        if self.search.time >= 2 * self.settings.longest_keyword:
            self.search.forget(self.settings.longest_keyword)
        if self.peaks.waiting:
            return self.finish() if self.frame - self.peaks.end >= self.settings.keyword_wait else Signal.NOTHING
        return self.finish() if self.paused() else Signal.NOTHING

    cdef int finish(self) except -1 nogil:
        # A few words said alone are worth the second pass, even if the first has lost its way in them.
        if self.leeway and self.peaks.end < 0 and LEAST_ALONE <= self.voiced and (
                self.last_voice - self.first_voice <= MOST_ALONE):
            self.peaks.offer(self.first_voice, self.last_voice, self.most_cost + self.leeway / 2)
        if not self.peaks.take():
            return Signal.QUIET
        cdef int64_t frame, start = self.peaks.start, end = self.peaks.end
        cdef float level = self.environment.level, peak = -NEVER
        for frame in range(start, end):
            peak = max(peak, self.environment.frames.level(frame))
        cdef float hidden = (self.count_speech(start - 60, start - 5, level) / SPEECH_BEFORE
                             + self.count_speech(end + 5, self.frame, level) / SPEECH_AFTER
                             + max(0, level - peak) / FAINTER)
        return Signal.DECIDE * (self.peaks.cost < self.most_cost + self.leeway * max(0, 1 - hidden))

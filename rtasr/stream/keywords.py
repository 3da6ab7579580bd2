"""Listens for keywords, also inside other talk."""

from rtasr.confidence import evidence
from rtasr.ext.stream.loop import Stream
from rtasr.ext.stream.watchers import KeywordWatcher
from rtasr.language.compiled import Compiled
from rtasr.search.decoder import Decoder
from rtasr.stream.listener import Listener, Verdict

HOPELESS = -3.5  # a mean phone score that no second pass rescues
BEFORE = 30  # frames in which other speech shows that a keyword does not stand alone
TALK_SPAN = 300  # frames in which it shows that someone is talking
TALK_MARGIN = 1.5  # nats; only speech about as loud as the keyword counts as that


class KeywordListener(Listener):
    spots = True

    def __init__(self, stream: Stream, decoder: Decoder, target: Compiled) -> None:
        self.stream, self.decoder, self.target, self.model = stream, decoder, target, decoder.model
        self.watcher: KeywordWatcher = KeywordWatcher(
            stream, decoder.viterbi(target.graph), self.model.search.keyword_cost
        )
        self.search = decoder.viterbi(target.graph)

    def conclude(self, insist: bool) -> Verdict | None:
        first, end, environment = self.watcher.peaks.start, self.watcher.peaks.end, self.stream.environment
        candidates = self._candidates(first, end)
        if not candidates or evidence.acoustic_evidence(candidates[0].words, environment)["score"] < HOPELESS:
            return None
        self.stream.measure(first, end)
        self.decoder.fit_channel(environment, self.search.path(), first)
        self.decoder.scorer.follow(environment)
        if not (candidates := self._candidates(first, end)):
            self.decoder.settle(environment, 0)
            return None
        facts, shares = evidence.acoustic_evidence(candidates[0].words, environment), evidence.posteriors(candidates)
        near = self.other_speech(4, before=[(first - BEFORE, first, 0)], after=[(end, self.watcher.frame, 0)])
        talk = self.other_speech(8, talk=[(first - TALK_SPAN, first - BEFORE, TALK_MARGIN)])
        facts = evidence.with_other_speech(facts, **near, **talk)
        each = evidence.word_evidence(candidates, shares, environment)
        event = evidence.make_event(
            self.model, self.target.words, candidates, shares, self.model.confidence.keyword(facts), each
        )
        return Verdict(event, first, end, True, facts, each)

    def _candidates(self, first: int, end: int) -> list[evidence.Candidate]:
        self.search.search(first, end)
        found = self.decoder.n_best(self.decoder.lattice(self.search, False), 3)
        return evidence.verify(
            found, self.decoder.verifier, self.stream.environment, first, self.model.search.verifier_weight
        )

    def settle(self, verdict: Verdict, accepted: bool) -> None:
        self.decoder.settle(self.stream.environment, (verdict.end - verdict.first) * accepted)

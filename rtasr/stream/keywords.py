"""Listens for keywords, also inside other talk."""

from math import log1p

import numpy as np

from rtasr.confidence import evidence, regret
from rtasr.confidence.evidence import Candidate, Evidence
from rtasr.events import Doubt
from rtasr.ext.stream.loop import Lane
from rtasr.ext.stream.watchers import KeywordWatcher
from rtasr.language.compiled import Compiled
from rtasr.search.decoder import Decoder, Hypothesis, Searcher
from rtasr.stream.listener import Listener, Verdict

HOPELESS = -3.5  # a mean phone score that no second pass rescues
HOPELESS_RATIO = 0.2  # nats a frame over the filler model; no open search is spent below it
BEFORE = 30  # frames in which other speech shows that a keyword does not stand alone
TALK_SPAN = 300  # frames in which it shows that someone is talking
TALK_MARGIN = 1.5  # nats; only speech about as loud as the keyword counts as that


class KeywordListener(Listener):
    spots = True

    def __init__(self, lane: Lane, decoder: Decoder, second: Searcher, target: Compiled) -> None:
        self.lane, self.second, self.target = lane, second, target
        limits = second.model.search.keyword_cost, second.model.search.keyword_leeway
        self.watcher = KeywordWatcher(lane, decoder.viterbi(target.graph), *limits)
        self.search = second.viterbi(target.graph)

    def conclude(self, threshold: float) -> Verdict | None:
        span, second = range(self.watcher.peaks.start, self.watcher.peaks.end), self.second
        if not second.own_scores:
            found = self._searched(span)
            if not found or evidence.acoustic_evidence(found[0].words, second.environment)["score"] < HOPELESS:
                return None
            window = second.hear(self.lane, span, span, self.search.path(), 0)
            found = self._searched(window)
        else:
            span = range(max(0, span.start - self.lane.settings.keyword_lead), span.stop)
            window = second.hear(self.lane, span, range(span.start, self.watcher.frame), None, self.watcher.earliest)
            window = second.worth_searching(window)
            path = self.search.spot(window.start, window.stop)
            found = [] if path is None else self._verified([Hypothesis(0, path)], window)
        verdict = self._judged(found, window) if found else None
        second.finish()
        if not verdict:
            second.settle(0)
        return verdict

    def _searched(self, span: range) -> list[Candidate]:
        self.search.search(span.start, span.stop)
        return self._verified(self.second.n_best(self.second.lattice(self.search, False), 3), span)

    def _verified(self, found: list[Hypothesis], window: range) -> list[Candidate]:
        second = self.second
        return evidence.verify(
            found, second.verifier, second.environment, window.start, second.model.search.verifier_weight
        )

    def _judged(self, candidates: list[Candidate], window: range) -> Verdict | None:
        environment, model, words, doubt = self.second.environment, self.second.model, candidates[0].words, None
        first, end, shares = words[0].start, words[-1].end, evidence.posteriors(candidates)
        facts = evidence.acoustic_evidence(words, environment)
        near = self.other_speech(4, before=[(first - BEFORE, first, 0)], after=[(end, self.watcher.frame, 0)])
        if model.open_vocabulary:
            if facts["ratio"] < HOPELESS_RATIO:
                return None
            exactness, doubt = self._exactness(candidates[0], window, facts)
            facts |= exactness
        talk = self.other_speech(8, talk=[(first - TALK_SPAN, first - BEFORE, TALK_MARGIN)])
        facts = evidence.with_other_speech(facts, **near, **talk)
        each = evidence.word_evidence(candidates, shares, environment)
        event = evidence.make_event(model, self.target.words, candidates, shares, model.confidence.keyword(facts), each)
        return Verdict(event, first, end, environment.level, True, facts, each, doubt)

    def _exactness(self, best: Candidate, window: range, facts: Evidence) -> tuple[Evidence, Doubt | None]:
        """Only the keyword's own frames are judged, and whether its ends fall inside longer words."""
        span, scorer = range(best.words[0].start, best.words[-1].end), self.second.scorer
        costs = scorer.path_costs(best.path, window.start, span.start, span.stop)
        everywhere = np.ones(len(span), bool)
        comparison = regret.compare(self.second, window, span, costs, everywhere, everywhere, facts)
        found, speech = dict(comparison.evidence), self.second.speech(window)
        for name, edge in (("start", span.start), ("end", span.stop)):
            inside = [min(edge - start, end - edge) for _, start, end in comparison.rivals if start < edge < end]
            found[f"{name} inside a word"] = log1p(max(inside, default=0) / 4)
        found["speech before"] = log1p(speech[: span.start - window.start][-12:].sum() / 3)
        found["speech after"] = log1p(speech[span.stop - window.start :][:12].sum() / 3)
        return found, regret.doubt(comparison, self.target.words, best.words)

    def settle(self, verdict: Verdict, accepted: bool) -> None:
        self.second.settle((verdict.end - verdict.first) * accepted)

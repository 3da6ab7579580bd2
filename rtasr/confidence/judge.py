"""Reads an utterance again with a grammar, and gathers the evidence that this is exactly what was said."""

from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from math import exp, inf, log1p
from typing import NamedTuple

import numpy as np

from rtasr.confidence import evidence, regret
from rtasr.confidence.evidence import Candidate, Evidence, with_whole_wildcards
from rtasr.events import Doubt
from rtasr.ext.confidence.stretches import after_pause, nearness
from rtasr.ext.search.graph import Graph
from rtasr.ext.search.viterbi import Viterbi
from rtasr.language.compiled import Compiled
from rtasr.language.pronouncer import WILDCARD
from rtasr.search import skipping
from rtasr.search.decoder import Searcher
from rtasr.search.skipping import Excuse
from rtasr.storage import Array

ALTERNATIVES = 5
UNFINISHED = 20  # nats by which the start of a sentence must beat every whole one
HOPELESS_SPEECH, HOPELESS_RATIO = 120, 0.4  # frames left over, and nats a frame; no open search is spent beyond them
HOPELESS_SCORE = -2.4  # the mean of a sentence's phones; music can be read as one that fits so badly
BRIEF, LEAST_LEFT = 85, 6  # frames; words to skip are sought in so short a window, or with so much speech left over
SURE_PHONE = -0.5  # a score; if none is worse, a brief word was no "um"
SURE_RATIO, SURE_LEFT = 2, 2  # with so many nats a frame too, and so few left over, no open search is needed
DRAWN_OUT, LEAST_TWICE = 15, 45  # frames of speech, for each phone and in all, which may be the command said again
HOPELESS_REGRET = 3.0  # beyond it, no time is spent on what the readings mean
ASTRAY_REGRET = 2.5
MOST_PAUSES = 2  # after which a command is sought; the last may be a hesitation in it
MOST_MARGIN = 80  # nats
TIE = 4  # nats; a smaller margin is no better than chance
TOO_CLOSE = 15


class Reading(NamedTuple):
    candidates: list[Candidate]  # the N-best list; it may be empty
    speech: range  # the frames from the first speech to the last; empty if there is none
    unfinished: bool  # it is a good start of a sentence, but no more
    evidence: Evidence | None = None  # of exactness; None if it is hopeless, or the model has no open vocabulary
    doubt: Doubt | None = None
    posterior: float = 1.0  # against the nearest listed rival
    ambiguous: bool = False
    excuses: Sequence[Excuse] = ()  # where words were skipped
    skipped: bool = False  # all of it was courtesy or hesitation


class Judge:
    def __init__(
        self, searcher: Searcher, target: Compiled, skips: Callable[[], Graph] | None, clear_pause: int
    ) -> None:
        self.searcher, self.target, self.skips, self.clear_pause = searcher, target, skips, clear_pause
        self.search = searcher.viterbi(target.graph, target.ngrams)
        self.meaning = lru_cache(1)(lambda words: target.meaning(list(words)))  # a parse takes milliseconds
        model = searcher.model  # whose first pass may have a confidence that was fitted without the open vocabulary
        self.exact = (
            bool(model.open_vocabulary) and "loose regret" in model.confidence.command.names and not target.ngrams
        )

    @cached_property
    def _has_wildcard(self) -> bool:
        return WILDCARD in self.target.words

    @cached_property
    def _skip_search(self) -> Viterbi | None:
        return skipping.skip_search(self.searcher, self.skips()) if self.skips and not self.target.ngrams else None

    def read(self, window: range, insist: bool) -> Reading:
        """The searcher must have heard the window. With `insist`, any match beats none."""
        speech = self.searcher.speech(window := self.searcher.worth_searching(window))
        whole = self._read(window, speech, insist)
        if not (self.exact and whole.candidates and whole.speech) or _regret(whole) < ASTRAY_REGRET:
            return whole
        # The grammar may have taken the end of other talk for the start of a command that follows it.
        since = whole.speech.stop - window.start - 1
        for _ in range(MOST_PAUSES):
            since = after_pause(speech[: max(since, 0)], self.clear_pause)
            if window.start + since <= whole.candidates[0].words[0].start:
                break
            last = self._read(range(window.start + since, window.stop), speech[since:], False)
            if last.evidence and _regret(last) < ASTRAY_REGRET:
                return last._replace(evidence=last.evidence | {"earlier speech": 1.0})
            since -= self.clear_pause
        return whole

    def _read(self, window: range, speech: Array, insist: bool) -> Reading:
        reading, spoken = self._search(window, speech, [], insist)
        words, left = reading.candidates[0].words if reading.candidates else [], np.count_nonzero(speech & ~spoken)
        unsure = len(window) < BRIEF and min([word.worst for word in words], default=-inf) < SURE_PHONE
        excuses: list[Excuse] = []
        wildcard = not all(word.phones for word in words)  # which leaves nothing over, whatever was said
        if (unsure or wildcard or left >= LEAST_LEFT) and self._skip_search:
            if excuses := skipping.skippable(self.searcher, self._skip_search, window, speech):
                reading, spoken = self._search(window, speech, excuses, insist)
            if excuses and not insist and self._all_skipped(excuses, reading.candidates, window, speech):
                return reading._replace(candidates=[], unfinished=False, skipped=True)
        frames, phones = np.count_nonzero(speech), sum([word.phones for word in words])
        ample = frames >= LEAST_TWICE and (frames >= DRAWN_OUT * phones or 3 * left > frames)
        if phones and ample and (again := self._repeats(window, excuses)):
            reading, spoken = self._search(window, speech, excuses + again, insist)
        return self._weigh(reading, window, speech, spoken, insist) if self.exact and reading.candidates else reading

    def _repeats(self, window: range, excuses: list[Excuse]) -> list[Excuse]:
        if self.target.ngrams:
            return []
        with self.searcher.excusing(skipping.as_costs(excuses, window), window):
            return skipping.repeats(self.searcher, self.search, window)

    def _search(self, window: range, speech: Array, excuses: list[Excuse], insist: bool) -> tuple[Reading, Array]:
        """With flags for the frames of its words."""
        searcher, search, origin = self.searcher, self.search, window.start
        with searcher.excusing(skipping.as_costs(excuses, window), window):
            search.search(origin, window.stop)
            unfinished = search.best < 0 and search.shortfall() > UNFINISHED and bool(search.words())
            found = searcher.n_best(searcher.lattice(search, insist), ALTERNATIVES, self.target.ngrams)
        weight = searcher.model.search.verifier_weight
        candidates = evidence.verify(found, searcher.verifier, searcher.environment, origin, weight)
        if self._has_wildcard:
            candidates = with_whole_wildcards(candidates, self.target.accepts)
        frames, spoken = (np.flatnonzero(speech) + origin).tolist(), np.zeros(len(window), bool)
        for word in candidates[0].words if candidates else ():
            spoken[word.start - origin : word.end - origin] = True
        used = [one for one in excuses if spoken[one.start - origin : one.end - origin].mean() < skipping.MOST_SHARED]
        heard = range(frames[0], frames[-1] + 1) if frames else range(0)
        return Reading(candidates, heard, unfinished, excuses=used), spoken

    def _all_skipped(
        self, excuses: Sequence[Excuse], candidates: Sequence[Candidate], window: range, speech: Array
    ) -> bool:
        left = np.count_nonzero(speech & np.isinf(skipping.as_costs(excuses, window)))
        own = sum([word.acoustic for word in candidates[0].words]) if candidates else np.inf
        return (
            bool(left < LEAST_LEFT)
            and sum([one.costs.sum() + skipping.HANDICAP * len(one.costs) for one in excuses]) < own - 15
        )

    def _weigh(self, reading: Reading, window: range, speech: Array, spoken: Array, insist: bool) -> Reading:
        searcher, (best, *others), origin = self.searcher, reading.candidates, window.start
        first, facts = best.words[0].start - origin, evidence.acoustic_evidence(best.words, searcher.environment)
        if not insist and (
            facts["ratio"] < HOPELESS_RATIO or (facts["length"] > 0 and facts["score"] < HOPELESS_SCORE)
        ):
            return reading
        levels = searcher.environment.frames.levels(origin, window.stop)
        near = nearness(levels, spoken)
        since = after_pause((speech & (near > 0.3))[:first], self.clear_pause)
        excused = skipping.as_costs(reading.excuses, window, 0)
        unexcused = np.isinf(excused)
        if not insist and near[since:] @ (speech & ~spoken & unexcused)[since:] > HOPELESS_SPEECH:
            return reading
        costs = searcher.scorer.path_costs(best.path, origin, origin, window.stop)
        costs = np.where(spoken | unexcused, costs, excused)
        for word in best.words:
            near[word.start - origin : word.end - origin] = bool(word.phones)  # a wildcard takes whatever was said
        judged = range(origin + since, window.stop)
        sure = searcher.own_scores and facts["worst phone"] > SURE_PHONE and facts["ratio"] > SURE_RATIO
        if sure and not reading.excuses and costs @ ~spoken < SURE_LEFT:
            comparison = regret.unrivalled(costs, spoken, facts)
        else:
            comparison = regret.compare(searcher, judged, judged, costs[since:], near[since:], spoken[since:], facts)
        plausible = comparison.evidence["loose regret"] < HOPELESS_REGRET
        rival = next((one for one in others if not plausible or self._differs(one, best)), None)
        margin = min(rival.cost - best.cost, MOST_MARGIN) if rival else MOST_MARGIN
        facts |= comparison.evidence | {"margin": log1p(margin / 4) - 3, "earlier speech": float(speech[:since].any())}
        posterior = 1 / (1 + exp((TIE - margin) / TIE)) if rival else 1.0
        doubt = regret.doubt(comparison, self.target.words, best.words)
        if ambiguous := bool(rival and margin < TOO_CLOSE and facts["loose regret"] < 1):
            assert rival
            doubt = self._difference(best, rival)
        return reading._replace(evidence=facts, doubt=doubt, posterior=posterior, ambiguous=ambiguous)

    def _text(self, candidate: Candidate) -> list[str]:
        return [self.target.words[word.number] for word in candidate.words]

    def _differs(self, one: Candidate, best: Candidate) -> bool:
        """In meaning, where the grammar gives slots; or else in more than apostrophes and unstressed words."""
        if one.cost - best.cost > MOST_MARGIN / 2:
            return True
        texts, weak = (self._text(one), self._text(best)), self.searcher.model.weak_words
        strong = [[word.replace("'", "") for word in text if word.lower() not in weak] for text in texts]
        if (meaning := self.meaning(tuple(texts[1])))[1]:
            return self.target.meaning(texts[0]) != meaning
        return strong[0] != strong[1] or not strong[0]

    def _difference(self, best: Candidate, rival: Candidate) -> Doubt:
        own, other = self._text(best), self._text(rival)
        for side in (0, -1):
            while own and other and own[side] == other[side]:
                del own[side], other[side]
        return Doubt(" ".join(own), " ".join(other))


def _regret(reading: Reading) -> float:
    return reading.evidence["loose regret"] if reading.evidence else inf

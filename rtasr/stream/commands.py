"""Listens for utterances: the sentences of a grammar, or dictation."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from itertools import pairwise
from math import ceil, exp, prod
from typing import NamedTuple

import numpy as np

from rtasr.confidence import evidence
from rtasr.confidence.evidence import Evidence
from rtasr.confidence.judge import Judge, Reading
from rtasr.events import Event, Word
from rtasr.ext.search.graph import Graph
from rtasr.ext.search.viterbi import Viterbi
from rtasr.ext.stream.loop import Lane
from rtasr.ext.stream.watchers import UtteranceWatcher
from rtasr.language.compiled import Compiled
from rtasr.search.decoder import Decoder, Searcher
from rtasr.stream.endpoint import utterance_rules, utterance_waits
from rtasr.stream.listener import Listener, Span, TalkContext, Verdict, Wait

LIVE_SHARE = 0.7  # of `max_active` for the first pass, which need only find the end and the channel
LEAST_ACTIVE = 100  # HMMs; with fewer it often loses its way
BACKGROUND_SHARE = 0.65  # the quantile of the levels before a command that is its background, and not its wake word
PLAUSIBLE = 0.02  # the confidence below which a sentence is not waited on


class _Held(NamedTuple):
    """A verdict whose wait is still running."""

    voice: tuple[int, int] | None  # the VAD's first and last frames of speech; None if that was still going on
    frame: int  # at which it was reached
    verdict: Verdict


class CommandListener(Listener):
    def __init__(
        self,
        lane: Lane,
        decoder: Decoder,
        second: Searcher,
        target: Compiled,
        pause: float | None = None,
        skipped: frozenset[str] = frozenset(),
        skips: Callable[[], Graph] | None = None,
    ) -> None:
        """`skips` makes the graph of the phrases that mean nothing, and `skipped` holds those of one word."""
        self.lane, self.decoder, self.second, self.target, self.skipped = lane, decoder, second, target, skipped
        self.judge = Judge(second, target, skips, lane.settings.clear_pause)
        live, settings = decoder.viterbi(target.graph, target.ngrams), decoder.model.stream
        live.max_active = max(ceil(LIVE_SHARE * live.max_active), min(live.max_active, LEAST_ACTIVE))
        if second is not decoder and not target.ngrams:  # "please" may lead it into "play", and it cannot skip words
            live.false_start = settings.false_start
        self.waits = utterance_waits(settings, pause or (settings.dictation_wait if target.ngrams else None))
        # The first pass cannot see that only the grammar's own "please" may follow, so then it asks early.
        early = any(word.lower() in skipped for word in target.words)
        waits = self.waits | {"complete": self.waits["finished"]} if early and not target.ngrams else self.waits
        self.watcher: UtteranceWatcher = UtteranceWatcher(lane, live, utterance_rules(settings, waits))
        self.reset()

    def reset(self) -> None:
        self.context = TalkContext(self.lane, self.watcher)
        self.held: _Held | None = None

    def partial(self) -> Event | None:
        return self._so_far(self.watcher.search)

    def _so_far(self, search: Viterbi) -> Event | None:
        names, seconds = self.target.words, self.seconds
        if words := [Word(names[word], seconds(start), seconds(end), 0.0) for word, start, end in search.words()]:
            return Event("partial", " ".join([word.text for word in words]), 0.0, words[0].start, words[-1].end, words)
        return None

    def conclude(self, threshold: float) -> Verdict | Wait:
        watcher = self.watcher
        first, end = voice = watcher.first_voice, watcher.last_voice
        if live := watcher.search.words():
            first, end = min(first, live[0][1]), max(end, live[-1][2])
        if not self.target.ngrams and (wait := self.context.wait(first, end)):
            return wait
        # Fainter speech that goes on is a television behind a command, or else the rest of some talk.
        background = bool(watcher.endpointer and watcher.endpointer.rule == "background")
        if background and not (self.lane.ended or watcher.exhausted or self._as_before(first)):
            return Wait(watcher.frame + 1)
        faint = background and not self.lane.ended and watcher.frame < voice[1] + self.lane.settings.no_match_wait
        held, settings = self.held, self.lane.settings
        hopeless = held and held.verdict.event.confidence < max(threshold, PLAUSIBLE)
        if not held or (
            held.voice != voice and not (faint and hopeless and watcher.frame < held.frame + settings.faint_wait)
        ):
            held = self.held = _Held(
                None if faint else voice, watcher.frame, self._verdict(range(first, end), threshold)
            )
            self.second.finish()
        # The second pass knows better than the first where the speech ended, and what could follow it.
        verdict = held.verdict
        grace = min(settings.finished_share * (verdict.end - verdict.first), settings.no_match_wait)
        if self.second is self.decoder and verdict.event.words:  # and its speech is the VAD's, which ends late
            end = round(verdict.event.end / self.lane.seconds)
        else:
            end = verdict.end
        until = end + round(self.waits[verdict.rule] / self.lane.seconds + grace * (verdict.rule == "finished"))
        if faint and verdict.event.confidence < max(threshold, PLAUSIBLE):
            until = watcher.frame + settings.vad_slack  # talk is not to be cut into pieces
        elif faint:
            # It may be the talker again, softly, after a hesitation; the network must hear enough of it to tell.
            until = max(until, end + settings.faint_wait) + settings.heard_before
            until = min(until, watcher.frame + settings.no_match_wait)
        if watcher.frame < until and not (self.lane.ended or watcher.exhausted):
            return Wait(until)
        self.held = None
        return verdict

    def _as_before(self, first: int) -> bool:
        """Whether the latest sound is about as loud as what went before the speech, and so not the talker's own."""
        levels, settings, now = self.lane.front.frames.levels, self.lane.settings, self.watcher.frame
        before = np.sort(levels(max(0, first - settings.level_span), first + 1))
        latest = levels(max(0, now - settings.faint_wait), now).max()
        return bool(latest <= before[int(BACKGROUND_SHARE * len(before))] + settings.background_range)

    def _verdict(self, speech: range, threshold: float) -> Verdict:
        watcher, search, insist = self.watcher, self.watcher.search, not threshold or bool(self.target.ngrams)
        complete, path = watcher.at_an_end(), search.path()
        if not insist and not self._promising(path is not None):
            event = replace(self._so_far(search) or self.nothing(speech.start, speech.stop), kind="rejected")
            return Verdict(event, speech.start, speech.stop, self.lane.environment.level, complete, rule="no match")
        window = self.second.hear(self.lane, speech, range(search.origin, watcher.frame), path, watcher.earliest)
        reading = self.judge.read(window, insist)
        if self.second is not self.decoder:
            speech, complete = reading.speech or speech, not (reading.unfinished or watcher.exhausted)
        if reading.candidates:
            verdict = self._judged(reading, speech, threshold)
        else:
            event = self._so_far(self.judge.search) or self.nothing(speech.start, speech.stop)
            verdict = Verdict(replace(event, kind="rejected"), speech.start, speech.stop, self.second.environment.level)
        negligible = reading.skipped or not (reading.speech or insist)
        return verdict._replace(
            complete=complete, rule=self._rule(reading, verdict.event, threshold), negligible=negligible
        )

    def _promising(self, at_an_end: bool) -> bool:
        """Whether the first pass's result is worth a second. Only running talk is worth the risk of sparing it."""
        if self.second is self.decoder:  # the same scores all but never reach an end of the grammar the second time
            return at_an_end
        search, settings, voiced = self.watcher.search, self.lane.settings, self.watcher.voiced
        if not self.context.goes_on(self.watcher.first_voice):
            return True
        if not at_an_end or voiced <= settings.brief:
            return at_an_end
        phones = (path := search.leading_path())[path["unit"] > 0]
        if (phones["end"] - phones["start"]).sum() > settings.brief:
            return search.best <= settings.worst_sentence_fit * voiced
        return search.best <= settings.spare_cost + settings.worst_word_fit * voiced

    def _rule(self, reading: Reading, event: Event, threshold: float) -> str:
        if self.target.ngrams:
            return "complete"
        if reading.unfinished:
            return "unfinished"
        if event.confidence >= min(threshold, PLAUSIBLE) and reading.candidates:
            if self.target.can_go_on([word.number for word in reading.candidates[0].words], self.skipped):
                return "complete"
            if event.confidence >= threshold:
                return "finished"
        return "no match"

    def _judged(self, reading: Reading, speech: range, threshold: float) -> Verdict:
        candidates, environment, model = reading.candidates, self.second.environment, self.second.model
        words, shares = candidates[0].words, evidence.posteriors(candidates)
        each, facts = evidence.word_evidence(candidates, shares, environment), Evidence()
        if self.target.ngrams:  # anything may be said, so the question is whether any of it was understood
            confidence = 1 - prod([1 - model.confidence.word(one) for one in each]) ** (len(each) ** -0.5)
        elif self.judge.exact and not reading.evidence:
            confidence = 0.0
        else:
            spoken = sum([word.end - word.start for word in words]) + 20
            facts = (reading.evidence or self._inexact_evidence(reading, each, spoken)) | {"choice": self.target.choice}
            facts["talk"] = self.context.talk(words[0].start) * exp(-spoken / 150)
            confidence = min(model.confidence.command(facts), reading.posterior)
        event = evidence.make_event(model, self.target.words, candidates, shares, confidence, each)
        if confidence >= threshold:
            event.intent, event.slots = deepcopy(self.judge.meaning(tuple([word.text for word in event.words])))
        first, end = min(speech.start, words[0].start), max(speech.stop, words[-1].end)
        return Verdict(event, first, end, environment.level, True, facts, each, reading.doubt, reading.ambiguous)

    def _inexact_evidence(self, reading: Reading, each: list[Evidence], spoken: int) -> Evidence:
        """For a model with no open vocabulary: the fit, the speech that the words leave over, and their rivals."""
        words, gaps = reading.candidates[0].words, dict[str, list[Span]](before=[], between=[], after=[])
        spans = sorted([(one.start, one.end) for one in words] + [(one.start, one.end) for one in reading.excuses])
        for (_, first), (end, _) in pairwise([(0, self.watcher.start), *spans, (self.watcher.frame, 0)]):
            gaps["before" if end <= words[0].start else "after" if first >= words[-1].end else "between"].append(
                (first, end, 0)
            )
        others = self.other_speech(spoken / 20, **gaps)
        facts = evidence.with_other_speech(evidence.acoustic_evidence(words, self.second.environment), **others)
        doubt = sum([(1 - one["posterior"]) * word.phones for one, word in zip(each, words, strict=True)])
        return facts | {"doubt": doubt / max(1, sum([word.phones for word in words]))}

    def settle(self, verdict: Verdict, accepted: bool) -> None:
        self.context.note(verdict, accepted or verdict.negligible)
        self.second.settle((verdict.end - verdict.first) * accepted)

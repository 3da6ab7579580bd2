"""Listens for utterances: the sentences of a grammar, or dictation."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from itertools import pairwise
from math import ceil, exp, prod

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
from rtasr.storage import Array
from rtasr.stream.endpoint import utterance_rules, utterance_waits
from rtasr.stream.listener import Listener, Span, TalkContext, Verdict, Wait
from rtasr.stream.pending import PLAUSIBLE, Pending

# The first pass's shares of the model's beam and `max_active`, and the HMMs that it keeps in any case.
WIDE = 1.0, 0.7, 100  # it must find the end and the channel
NARROW = 0.75, 0.35, 50  # with a network to follow, only the end
WORD_FRAMES, LONG_SENTENCE = 40, 50  # a word takes about so long, and so many fill an utterance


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
        beam, share, least = NARROW if second.own_scores else WIDE
        live.beam, live.word_beam = beam * live.beam, beam * live.word_beam
        live.max_active = max(ceil(share * live.max_active), min(live.max_active, least))
        if hands_on := second.own_scores and not target.ngrams:
            live.false_start = settings.false_start  # "please" may lead it into "play", and it cannot skip words
        self.waits = utterance_waits(settings, pause or (settings.dictation_wait if target.ngrams else None))
        # The first pass cannot see that only the grammar's own "please" may follow, so then it asks early.
        early = any(word.lower() in skipped for word in target.words)
        waits = self.waits | {"complete": self.waits["finished"]} if early and not target.ngrams else self.waits
        self.watcher: UtteranceWatcher = UtteranceWatcher(lane, live, utterance_rules(settings, waits), hands_on)
        self.watcher.longest = 0 if target.ngrams else WORD_FRAMES * target.most_words(LONG_SENTENCE)
        self.reset()

    def reset(self) -> None:
        self.watcher.talk_until = 0
        self.context = TalkContext(self.lane, self.watcher)
        self.pending = Pending(self.lane, self.watcher, self.waits)

    def partial(self) -> Event | None:
        return self._so_far(self.watcher.search)

    def _so_far(self, search: Viterbi) -> Event | None:
        names, seconds = self.target.words, self.seconds
        if words := [Word(names[word], seconds(start), seconds(end), 0.0) for word, start, end in search.words()]:
            return Event("partial", " ".join([word.text for word in words]), 0.0, words[0].start, words[-1].end, words)
        return None

    def conclude(self, threshold: float) -> Verdict | Wait | None:
        watcher = self.watcher
        if self.pending.rule == "nearer voice" and not self.lane.ended:
            return self.pending.over_talk(watcher.nearer, threshold, lambda said: self._heard(said, None, threshold))
        first, end = watcher.first_voice, watcher.last_voice
        if live := watcher.search.words():
            first, end = min(first, live[0][1]), max(end, live[-1][2])
        if not self.target.ngrams and (wait := self.context.wait(first, end)):
            return wait
        return self.pending.decide(first, threshold, lambda: self._verdict(range(first, end), threshold))

    def _verdict(self, speech: range, threshold: float) -> Verdict:
        watcher, search, insist = self.watcher, self.watcher.search, not threshold or bool(self.target.ngrams)
        path = search.path()
        if not insist and ((noise := self._only_noise()) or not self._promising(path is not None)):
            event = replace(self._so_far(search) or self.nothing(speech.start, speech.stop), kind="rejected")
            level, complete = self.lane.environment.level, watcher.at_an_end()
            return Verdict(event, speech.start, speech.stop, level, complete, rule="no match", negligible=noise)
        if self.second.own_scores:
            speech = range(watcher.sound_start(speech.start), speech.stop)
        return self._heard(speech, path, threshold, insist)

    def _heard(self, speech: range, path: Array | None, threshold: float, insist: bool = False) -> Verdict:
        watcher, complete = self.watcher, self.watcher.at_an_end()
        searched = range(watcher.search.origin, watcher.frame)
        window = self.second.hear(self.lane, speech, searched, path, watcher.earliest)
        reading = self._read(window, insist)
        if self.second.own_scores:
            speech, complete = reading.speech or speech, not (reading.unfinished or watcher.exhausted)
        voiced = watcher.voiced >= self.lane.settings.least_speech  # a bare clip is heard whatever the VAD said
        if reading.candidates and (reading.speech or voiced):
            verdict = self._judged(reading, speech, threshold)
        else:
            event = self._so_far(self.judge.search) or self.nothing(speech.start, speech.stop)
            verdict = Verdict(replace(event, kind="rejected"), speech.start, speech.stop, self.second.environment.level)
        self.second.finish()
        if verdict.event.words and not self.second.own_scores:  # its speech is the VAD's, which ends late
            verdict = verdict._replace(lag=verdict.end - round(verdict.event.end / self.lane.seconds))
        rule = self._rule(reading, verdict.event, threshold)
        negligible = reading.skipped or not (reading.speech or (insist and voiced))
        return verdict._replace(complete=complete, rule=rule, negligible=negligible)

    def _read(self, window: range, insist: bool) -> Reading:
        return self.judge.read(window, insist)

    def _only_noise(self) -> bool:
        """Whether it is the background after a command, or is too short for a word and fits none."""
        watcher = self.watcher
        if watcher.bare or not self.second.own_scores:
            return False
        fits = watcher.search.best <= 0
        brief = watcher.voiced < self.lane.settings.least_word
        return (brief and not fits) or self.context.behind(watcher.first_voice, fits)

    def _promising(self, at_an_end: bool) -> bool:
        """Whether the first pass's result is worth a second. Only running talk is worth the risk of sparing it."""
        watcher, spare = self.watcher, self.lane.settings.spare_cost
        if not self.second.own_scores:  # the same scores all but never reach an end of the grammar the second time
            return at_an_end and not watcher.hopeless
        most = spare - self.lane.settings.gain_in_talk * min(watcher.voiced, watcher.longest) if at_an_end else -spare
        return not watcher.hopeless and (not watcher.in_talk or watcher.loss < max(most, -spare))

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
            by_chance = exp(-spoken / 150)  # talk seldom holds a long command
            facts["talk"] = self.context.talk(words[0].start) * by_chance
            facts["earlier speech"] = facts.get("earlier speech", 0.0) * by_chance
            confidence = min(model.confidence.command(facts), reading.posterior)
        event = evidence.make_event(model, self.target.words, candidates, shares, confidence, each)
        if confidence >= threshold:
            event.intent, slots = self.judge.meaning(tuple([word.text for word in event.words]))
            event.slots = deepcopy(slots) if slots else {}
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
        self.context.note(verdict, accepted)
        self.pending.held = None
        attempt = verdict.event.confidence >= PLAUSIBLE  # and so what follows may be the next
        self.watcher.talk_until, self.watcher.talk_level = 0 if attempt else self.context.until, self.context.level
        self.second.settle((verdict.end - verdict.first) * accepted)

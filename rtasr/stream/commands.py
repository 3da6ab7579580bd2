"""Listens for utterances: the sentences of a grammar, or dictation."""

from dataclasses import replace
from itertools import pairwise
from math import ceil, exp, log1p, prod

from rtasr.confidence import evidence
from rtasr.confidence.evidence import Candidate, Evidence, HeardWord
from rtasr.events import Event, Word
from rtasr.ext.stream.loop import Stream
from rtasr.ext.stream.watchers import UtteranceWatcher
from rtasr.language.compiled import Compiled
from rtasr.search.decoder import Decoder
from rtasr.storage import Array
from rtasr.stream.listener import Listener, TalkContext, Verdict

ALTERNATIVES = 5
FINISHED_WAIT = 0.12  # seconds after a command that nothing can follow; a stop's closure can last as long
COMPLETE_WAIT = 0.32  # after one that may go on
UNFINISHED_WAIT = 1.0
DICTATION_WAIT = 0.6
LIVE_SHARE = 0.7  # of the search's room for the first pass, which need only find the end and the channel
LEAST_ROOM = 100  # HMMs; with fewer it often loses its way


class CommandListener(Listener):
    def __init__(self, stream: Stream, decoder: Decoder, target: Compiled, pause: float | None = None) -> None:
        self.stream, self.decoder, self.target, self.model = stream, decoder, target, decoder.model
        self.search, self.seconds = decoder.viterbi(target.graph, target.ngrams), self.model.features.frame_seconds
        self.room = self.search.max_active
        self.search.max_active = max(ceil(LIVE_SHARE * self.room), min(self.room, LEAST_ROOM))
        pause = pause or (DICTATION_WAIT if target.ngrams else COMPLETE_WAIT)
        waits = (round(wait / self.seconds) for wait in (FINISHED_WAIT, pause, max(pause, UNFINISHED_WAIT)))
        self.watcher: UtteranceWatcher = UtteranceWatcher(stream.environment, self.search, *waits)
        self.context = TalkContext()

    def reset(self) -> None:
        self.context = TalkContext()

    def partial(self) -> Event | None:
        names, seconds = self.target.words, self.seconds
        words = [
            Word(names[word], round(start * seconds, 3), round(end * seconds, 3), 0.0)
            for word, start, end in self.search.words()
        ]
        if not words:
            return None
        return Event("partial", " ".join([word.text for word in words]), 0.0, words[0].start, words[-1].end, words)

    def conclude(self, insist: bool) -> Verdict | None:
        watcher, search = self.watcher, self.search
        live, (first, end) = search.words(), (watcher.first_voice, watcher.last_voice)
        if live:
            first, end = (
                (min(first, live[0][1]), max(end, live[-1][2])) if watcher.voiced else (live[0][1], live[-1][2])
            )
        if not self.target.ngrams and self.context.postpones(self.stream, watcher, first, end):
            return None
        complete, path = watcher.at_an_end(), search.path()
        self.stream.measure(first, end)
        insist = insist or bool(self.target.ngrams)
        # Noise and other talk mostly reach no end of the grammar, and a second pass all but never changes that.
        candidates = self._second_pass(path, insist) if insist or path is not None else []
        if not candidates:
            so_far = self.partial() or Event(
                "final", "", 0.0, round(first * self.seconds, 3), round(end * self.seconds, 3)
            )
            return Verdict(replace(so_far, kind="rejected"), first, end, complete)
        verdict = self._judge(candidates)
        return verdict._replace(first=min(first, verdict.first), end=max(end, verdict.end), complete=complete)

    def _second_pass(self, path: Array | None, insist: bool) -> list[Candidate]:
        decoder, search, environment = self.decoder, self.search, self.stream.environment
        decoder.fit_channel(environment, path, search.origin)
        live_room, search.max_active = search.max_active, self.room
        decoder.search_again(search, environment)
        found = decoder.hypotheses(decoder.lattice(search, insist), ALTERNATIVES, self.target.ngrams)
        search.max_active = live_room
        return evidence.verify(found, decoder.verifier, environment, search.origin, self.model.search.verifier_weight)

    def _judge(self, candidates: list[Candidate]) -> Verdict:
        environment, words, shares = self.stream.environment, candidates[0].words, evidence.posteriors(candidates)
        each = evidence.word_evidence(candidates, shares, environment)
        facts = self._with_unexplained(evidence.acoustic_evidence(words, environment), words)
        # Rivals that differ in one word of many are no reason to doubt that a command was given.
        facts["doubt"] = sum(
            [(1 - one["posterior"]) * word.phones for one, word in zip(each, words, strict=True)]
        ) / max(1, sum([word.phones for word in words]))
        facts["choice"] = self.target.choice
        if self.target.ngrams:  # anything may be said, so the question is whether any of it was understood
            confidence = 1 - prod([1 - self.model.confidence.word(one) for one in each]) ** (len(each) ** -0.5)
        else:
            confidence = self.model.confidence.command(facts)
        event = evidence.make_event(self.model, self.target.words, candidates, shares, confidence, each)
        event.intent, event.slots = self.target.meaning([word.text for word in event.words])
        return Verdict(event, words[0].start, words[-1].end, True, facts, each)

    def _with_unexplained(self, facts: Evidence, words: list[HeardWord]) -> Evidence:
        """Adds the speech that the words leave over: before, between and after them."""
        watcher, level = self.watcher, self.stream.environment.level
        spoken = sum([word.end - word.start for word in words]) + 20
        frames = {
            "before": watcher.speech(watcher.start, words[0].start, level),
            "between": sum([watcher.speech(a.end, b.start, level) for a, b in pairwise(words) if b.start > a.end]),
            "after": watcher.speech(words[-1].end, watcher.frame, level),
        }
        facts = evidence.with_other_speech(facts, **{name: log1p(20 * one / spoken) for name, one in frames.items()})
        return facts | {"talk": self.context.talk(words[0].start, level) * exp(-spoken / 150)}

    def settle(self, verdict: Verdict, accepted: bool) -> None:
        self.context.note(self.stream, self.watcher, verdict, accepted)
        self.decoder.settle(self.stream.environment, (verdict.end - verdict.first) * accepted)

"""Listens for utterances: the sentences of a grammar, or dictation."""

from dataclasses import replace
from itertools import pairwise
from math import ceil, exp, prod

from rtasr.confidence import evidence
from rtasr.confidence.evidence import Candidate, Evidence, HeardWord
from rtasr.events import Event, Word
from rtasr.ext.search.viterbi import Viterbi
from rtasr.ext.stream.loop import Stream
from rtasr.ext.stream.watchers import UtteranceWatcher
from rtasr.language.compiled import Compiled
from rtasr.search.decoder import Decoder
from rtasr.storage import Array
from rtasr.stream.endpoint import utterance_rules
from rtasr.stream.listener import Listener, TalkContext, Verdict, Wait

ALTERNATIVES = 5
LIVE_SHARE = 0.7  # of `max_active` for the first pass, which need only find the end and the channel
LEAST_ACTIVE = 100  # HMMs; with fewer it often loses its way


class CommandListener(Listener):
    def __init__(self, stream: Stream, decoder: Decoder, target: Compiled, pause: float | None = None) -> None:
        self.stream, self.decoder, self.target, self.model = stream, decoder, target, decoder.model
        live, self.search = (decoder.viterbi(target.graph, target.ngrams) for _ in range(2))
        live.max_active = max(ceil(LIVE_SHARE * live.max_active), min(live.max_active, LEAST_ACTIVE))
        settings = self.model.stream
        pause = pause or (settings.dictation_wait if target.ngrams else settings.complete_wait)
        self.watcher: UtteranceWatcher = UtteranceWatcher(stream, live, utterance_rules(settings, pause))
        self.reset()

    def reset(self) -> None:
        self.context = TalkContext(self.stream, self.watcher)

    def partial(self) -> Event | None:
        return self._so_far(self.watcher.search)

    def _so_far(self, search: Viterbi) -> Event | None:
        names, seconds = self.target.words, self.seconds
        if words := [Word(names[word], seconds(start), seconds(end), 0.0) for word, start, end in search.words()]:
            return Event("partial", " ".join([word.text for word in words]), 0.0, words[0].start, words[-1].end, words)
        return None

    def conclude(self, insist: bool) -> Verdict | Wait:
        watcher, search = self.watcher, self.watcher.search
        first, end = watcher.first_voice, watcher.last_voice
        if live := search.words():
            first, end = min(first, live[0][1]), max(end, live[-1][2])
        if not self.target.ngrams and (wait := self.context.wait(first, end)):
            return wait
        complete, path, candidates = watcher.at_an_end(), search.path(), []
        self.stream.measure(first, end)
        insist = insist or bool(self.target.ngrams)
        # Noise and other talk mostly reach no end of the grammar, and a second pass all but never changes that.
        if insist or path is not None:
            search, candidates = self.search, self._second_pass(path, search.origin, watcher.frame, insist)
        if not candidates:
            return Verdict(
                replace(self._so_far(search) or self.nothing(first, end), kind="rejected"), first, end, complete
            )
        verdict = self._judge(candidates)
        return verdict._replace(first=min(first, verdict.first), end=max(end, verdict.end), complete=complete)

    def _second_pass(self, path: Array | None, first: int, end: int, insist: bool) -> list[Candidate]:
        decoder, environment = self.decoder, self.stream.environment
        decoder.fit_channel(environment, path, first)
        decoder.scorer.follow(environment)
        self.search.search(first, end)
        found = decoder.n_best(decoder.lattice(self.search, insist), ALTERNATIVES, self.target.ngrams)
        return evidence.verify(found, decoder.verifier, environment, first, self.model.search.verifier_weight)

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
        spoken = sum([word.end - word.start for word in words]) + 20
        others = self.other_speech(
            spoken / 20,
            before=[(self.watcher.start, words[0].start, 0)],
            between=[(a.end, b.start, 0) for a, b in pairwise(words)],
            after=[(words[-1].end, self.watcher.frame, 0)],
        )
        talk = self.context.talk(words[0].start) * exp(-spoken / 150)
        return evidence.with_other_speech(facts, **others) | {"talk": talk}

    def settle(self, verdict: Verdict, accepted: bool) -> None:
        self.context.note(verdict, accepted)
        self.decoder.settle(self.stream.environment, (verdict.end - verdict.first) * accepted)

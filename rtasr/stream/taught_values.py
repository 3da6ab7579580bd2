"""Listens for a grammar with taught words among its values. Its search finds them, and their takes name them."""

from copy import deepcopy
from dataclasses import replace
from typing import Any

from rtasr.confidence.judge import Reading
from rtasr.events import Alternative, Doubt
from rtasr.language.taught import Taught
from rtasr.search.second_pass import NetworkPass
from rtasr.stream.commands import CommandListener
from rtasr.stream.listener import Verdict


class TaughtValueListener(CommandListener):
    def __init__(self, taught: Taught, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.namers = {token: words.listener(self.lane, self.decoder.model, False) for token, words in taught.items()}

    def _read(self, window: range, insist: bool) -> Reading:
        """A taught word may be so unlike the words before it that the network takes it for another talker's."""
        reading, second = super()._read(window, insist), self.second
        if not (reading.unfinished and reading.speech and isinstance(second, NetworkPass)):
            return reading
        rest = range(reading.speech.stop, window.stop)
        if self.watcher.speech(rest.start, rest.stop, self.lane.environment.level) < self.lane.settings.least_word:
            return reading
        second.hear_apart(self.lane, rest)
        return super()._read(window, insist)

    def _judged(self, reading: Reading, speech: range, threshold: float) -> Verdict:
        """The command is no surer than the least sure of its taught words."""
        verdict, heard = super()._judged(reading, speech, threshold), reading.candidates[0].words
        event, others = verdict.event, [(one.start, one.end) for one in heard]
        others += [(one.start, one.end) for one in reading.excuses]
        for place, word in enumerate(heard):
            if (token := self.target.words[word.number]) not in self.namers:
                continue
            first = max([self.watcher.earliest, *(end for _, end in others if end <= word.start)])
            stop = min([self.watcher.frame, *(start for start, _ in others if start >= word.end)])
            named = self.namers[token].name(range(word.start, word.end), range(first, stop))
            if named is None:
                return verdict._replace(event=replace(event, kind="rejected", confidence=0.0, intent=None, slots={}))
            event.words[place] = event.words[place]._replace(text=named.text, confidence=named.confidence)
            if named.confidence < event.confidence:
                event.confidence, verdict = named.confidence, verdict._replace(doubt=Doubt(named.text, ""))
        texts = [word.text for word in event.words]
        event.text, (event.intent, event.slots) = " ".join(texts), deepcopy(self.judge.meaning(tuple(texts)))
        rivals = [one for one in event.alternatives[1:] if not self.namers.keys() & one.text.split()]
        event.alternatives = [
            Alternative(event.text, event.confidence),
            *(one._replace(confidence=min(one.confidence, event.confidence)) for one in rivals),
        ]
        return verdict

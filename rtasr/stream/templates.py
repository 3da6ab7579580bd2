"""Listens for enrolled words: a quick pass over all templates as the audio comes, then a close look at the best."""

from math import inf

import numpy as np

from rtasr.acoustic.model import Model
from rtasr.confidence.classifier import Logistic
from rtasr.confidence.evidence import Evidence
from rtasr.events import Alternative, Event, Word
from rtasr.ext.stream.loop import Lane
from rtasr.ext.stream.templates import TemplateWatcher
from rtasr.ext.templates.dtw import Dtw
from rtasr.storage import Array
from rtasr.stream.endpoint import Rule
from rtasr.stream.listener import Listener, TalkContext, Verdict, Wait
from rtasr.templates.comparison import ALONE, CepstralComparison, Match
from rtasr.templates.embedding import NetworkComparison
from rtasr.templates.prepared import Options, Prepared
from rtasr.templates.space import MOST_BACKGROUND, Space

SHORTLIST = 8  # words
TALK_SHORTLIST = 2  # when there was more speech than any word has
BLIND_SHORTLIST = 40  # when the quick pass matched nothing
NETWORK_SHORTLIST = 200  # cepstra rank another person's words badly, and a step of the network's is three frames
WEAK_ENDS = 25  # frames
MARGIN = 12  # frames
SLOWEST, SPARE = 2, 30  # more speech than so many times the longest word, and so many frames, is talk
SPOTTING_BACKGROUND = 0.45  # a frame must be at least this like the template to count for it
LEAST_GAIN = 3.0


class TemplateListener(Listener):
    def __init__(
        self,
        lane: Lane,
        model: Model,
        words: Prepared,
        options: Options,
        close: CepstralComparison | NetworkComparison,
        judge: Logistic,
        rules: list[Rule] | None,
    ) -> None:
        """Without `rules` it spots the words inside other talk."""
        self.lane, self.words, self.close, self.judge, self.spots = lane, words, close, judge, rules is None
        # The watcher's likeness follows the stream by itself, so it is not shared.
        live = Space(model.features, options.distance, options.power).likeness
        limits = {
            name: value for name in ("band", "ceiling", "keep", "beam") if (value := getattr(options, name)) is not None
        }
        background = SPOTTING_BACKGROUND if self.spots else MOST_BACKGROUND
        self.dtw = Dtw(live, live.vectors(words.rows, True), words.codes, words.bounds, background, **limits)
        self.longest = int(np.diff(words.bounds).max())
        self.watcher = TemplateWatcher(lane, model.scorer(), self.dtw, words.rows, self.longest, rules, LEAST_GAIN)
        self.reset()

    def reset(self) -> None:
        self.context = TalkContext(self.lane, self.watcher)

    def conclude(self, threshold: float) -> Verdict | Wait | None:
        watcher = self.watcher
        if not self.spots and (wait := self.context.wait(watcher.first_voice, watcher.last_voice)):
            return wait
        costs, starts, ends = self.dtw.results()
        best = int(costs.argmin())
        start, stop = watcher.start + int(starts[best]), watcher.start + int(ends[best])
        first, end = (start, stop) if self.spots else self._foreground()
        if costs[best] == inf or not (first < stop and start < end):
            start, stop = first, min(end, first + 2 * self.longest)
        self.lane.measure(start, stop)
        match = self._compare(costs, range(start, stop), range(first, end), bool(threshold))
        verdict = self._verdict(match, self._isolation(match.start, match.end)) if match else None
        if self.spots:
            return verdict
        verdict = verdict or Verdict(self.nothing(first, end), first, end, self.lane.environment.level)
        return verdict._replace(first=min(first, verdict.first), end=max(end, verdict.end))

    def settle(self, verdict: Verdict, accepted: bool) -> None:
        self.context.note(verdict, accepted)

    def name(self, speech: range, room: range) -> Event | None:
        """Which word a grammar found in these frames. All the speech in `room`, round them, should be its own."""
        self.lane.measure(speech.start, speech.stop)
        words, costs = list(range(len(self.words.names))), np.zeros(len(self.words.templates))
        if isinstance(self.close, NetworkComparison):
            match: Match | None = self.close.compare(words, costs, *self.close.hear(speech, room, False))
        else:
            window = range(max(room.start, speech.start - MARGIN), min(room.stop, speech.stop + MARGIN))
            match = self.close.compare(words, costs, window)
        return match and self._verdict(match, ALONE).event

    def _foreground(self) -> tuple[int, int]:
        """The speech, less what is much fainter at its ends: a television may run into the word."""
        first, end = self.watcher.first_voice, self.watcher.last_voice
        levels = self.lane.front.frames.levels(first, end)
        loud = first + np.flatnonzero(levels >= levels.max() - self.lane.settings.misjudged)
        return max(first, int(loud[0]) - WEAK_ENDS), min(end, int(loud[-1]) + WEAK_ENDS)

    def _compare(self, costs: Array, quick: range, speech: range, may_reject: bool) -> Match | None:
        """`costs` are the quick pass's, and `quick` is its best match."""
        watcher = self.watcher
        words = np.argsort(np.minimum.reduceat(costs, self.words.firsts[:-1]), kind="stable").tolist()
        voiced = min(watcher.voiced, len(speech)) if may_reject and not self.spots else 0
        if isinstance(self.close, NetworkComparison):
            if voiced > SLOWEST * self.longest + SPARE:
                return None
            heard = self.close.hear(speech, range(0 if self.spots else watcher.earliest, watcher.frame), self.spots)
            return self.close.compare(words[:NETWORK_SHORTLIST], costs, *heard, may_reject)
        window = range(
            max(watcher.start, min(quick.start, max(speech.start, quick.start - 40)) - MARGIN),
            min(watcher.frame, max(quick.stop, min(speech.stop, quick.stop + 40)) + MARGIN),
        )
        count = TALK_SHORTLIST if voiced > self.longest else SHORTLIST if costs.min() < inf else BLIND_SHORTLIST
        return self.close.compare(words[:count], costs, window)

    def _verdict(self, match: Match, isolation: Evidence) -> Verdict:
        facts, names = match.evidence | isolation, self.words.names
        confidence, name = self.judge(facts), names[match.words[0]]
        times = self.seconds(match.start), self.seconds(match.end)
        shares = np.exp(np.minimum(0, np.minimum.accumulate(match.gaps[0] - np.array(match.gaps)) * 30))
        alternatives = [
            Alternative(names[word], confidence * float(share))
            for word, share in zip(match.words[:SHORTLIST], shares, strict=False)
        ]
        event = Event("final", name, confidence, *times, [Word(name, *times, confidence)], alternatives)
        return Verdict(event, match.start, match.end, self.lane.environment.level, True, facts)

    def _isolation(self, start: int, end: int) -> Evidence:
        if self.spots:  # a command may follow at once
            return self.other_speech(8, before=[(start - 30, start, 0)], after=[], talk=[])
        others = self.other_speech(3, before=[(self.watcher.start, start, 0)], after=[(end, self.watcher.frame, 0)])
        return others | {"talk": self.context.talk(start)}

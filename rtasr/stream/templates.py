"""Listens for enrolled words: a quick pass over all templates as the audio comes, then a close look at the best."""

from functools import cache
from math import inf, log, log1p

import numpy as np

from rtasr import storage
from rtasr.acoustic.model import SHIPPED, Model
from rtasr.confidence.classifier import Logistic
from rtasr.confidence.evidence import Evidence, signal_to_noise
from rtasr.events import Alternative, Event, Word
from rtasr.ext.stream.loop import Lane
from rtasr.ext.stream.templates import TemplateWatcher
from rtasr.ext.templates.dtw import Dtw
from rtasr.storage import Array
from rtasr.stream.endpoint import Rule
from rtasr.stream.listener import Listener, TalkContext, Verdict, Wait
from rtasr.templates.prepared import Options, Prepared
from rtasr.templates.space import MOST_BACKGROUND, Comparison, Space, mean_distances, padded

CONFIDENCE_FILE = SHIPPED / "templates" / "confidence.npz"
SHORTLIST = 8  # words
TALK_SHORTLIST = 2  # when there was more speech than any word has
BLIND_SHORTLIST = 40  # when the quick pass matched nothing
TAKES_COMPARED = 5  # of each
SECOND_TAKE = 0.35  # its share in a word's cost
MARGIN = 12  # frames
SPOTTING_BACKGROUND = 0.45  # a frame must be at least this like the template to count for it
LEAST_GAIN = 3.0
WORST_SPAN = 10  # frames


@cache
def shipped_confidence() -> Logistic:
    return storage.load(CONFIDENCE_FILE, Logistic)


class TemplateListener(Listener):
    def __init__(
        self,
        lane: Lane,
        model: Model,
        space: Space,
        words: Prepared,
        options: Options,
        confidence: Logistic | None,
        spotting: bool,
        rules: list[Rule],
    ) -> None:
        self.lane, self.space, self.spots, self.judge = lane, space, spotting, confidence or shipped_confidence()
        self.names, self.takes, self.templates, self.firsts, rows, codes, bounds = words
        self.spreads, self.adds_takes = dict[int, float](), options.average and options.rescore
        # The watcher's likeness follows the stream by itself, so it is not shared.
        self.ranking, live = (Space(space.features, options.distance, options.power) for _ in range(2))
        limits = {
            name: value for name in ("band", "ceiling", "keep", "beam") if (value := getattr(options, name)) is not None
        }
        background = SPOTTING_BACKGROUND if spotting else MOST_BACKGROUND
        self.dtw = Dtw(live.likeness, live.likeness.vectors(rows, True), codes, bounds, background, **limits)
        self.longest = int(np.diff(bounds).max())
        self.watcher = TemplateWatcher(
            lane, model.scorer(), self.dtw, rows, self.longest, None if spotting else rules, LEAST_GAIN
        )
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
        first, end = (start, stop) if self.spots else (watcher.first_voice, watcher.last_voice)
        if costs[best] == inf:
            start, stop = first, min(end, first + 2 * self.longest)
        self.lane.measure(start, stop)
        window = (
            max(watcher.start, min(start, max(first, start - 40)) - MARGIN),
            min(watcher.frame, max(stop, min(end, stop + 40)) + MARGIN),
        )
        is_talk = threshold and not self.spots and watcher.voiced > self.longest
        count = TALK_SHORTLIST if is_talk else SHORTLIST if costs[best] < inf else BLIND_SHORTLIST
        words = np.argsort(np.minimum.reduceat(costs, self.firsts[:-1]), kind="stable")[:count]
        verdict = self._compare(words.tolist(), costs, window)
        if self.spots:
            return verdict
        verdict = verdict or Verdict(self.nothing(first, end), first, end, self.lane.environment.level)
        return verdict._replace(first=min(first, verdict.first), end=max(end, verdict.end))

    def settle(self, verdict: Verdict, accepted: bool) -> None:
        self.context.note(verdict, accepted)

    def _templates_of(self, word: int, quick_costs: Array) -> list[Array]:
        """Its best in the quick pass; and its takes, if that had only their average."""
        first, end = self.firsts[word : word + 2]
        best = [self.templates[first + place][:] for place in np.argsort(quick_costs[first:end])[:TAKES_COMPARED]]
        return best + self.takes[word][:TAKES_COMPARED] if self.adds_takes and self.takes[word][1:] else best

    def _compare(self, words: list[int], quick_costs: Array, window: tuple[int, int]) -> Verdict | None:
        environment = self.lane.environment
        rows = self.space.projection.features(environment, *window)
        chosen = [self._templates_of(word, quick_costs) for word in words]
        templates = [template for own in chosen for template in own]
        if self.lane.ended:  # a clip may be cut closer to the word than a template was
            rows = np.vstack([rows, padded(rows)[: len(rows) // 3]])
        self.space.likeness.follow(environment)
        ranked = found = Comparison.of(self.space.likeness, rows, templates)
        if self.ranking.distance != self.space.distance:  # the confidence is always judged by the cosine
            self.ranking.likeness.follow(environment)
            ranked = Comparison.of(self.ranking.likeness, rows, templates)
        groups = np.split(np.arange(len(templates)), np.cumsum(list(map(len, chosen)))[:-1])
        order = [
            place for _, place in sorted((_word_cost(ranked.costs[group]), place) for place, group in enumerate(groups))
        ]
        order = [place for place in order if found.costs[groups[place]].min() < inf]
        if not order:
            return None
        own = groups[order[0]]
        best = int(own[found.costs[own].argmin()])
        start, end = window[0] + int(found.starts[best]), min(window[0] + int(found.ends[best]), window[1])
        start = min(start, end - 1)
        gaps = [min(_word_cost(found.costs[groups[place]]) - found.costs[best], 1e3) / (end - start) for place in order]
        facts = self._evidence(found, best, words[order[0]], gaps, len(templates[best])) | self._isolation(start, end)
        confidence, name, times = (
            self.judge(facts),
            self.names[words[order[0]]],
            (self.seconds(start), self.seconds(end)),
        )
        shares = np.exp(np.minimum(0, np.minimum.accumulate(gaps[0] - np.array(gaps)) * 30))
        alternatives = [
            Alternative(self.names[words[place]], confidence * float(share))
            for place, share in zip(order, shares, strict=True)
        ]
        event = Event("final", name, confidence, *times, [Word(name, *times, confidence)], alternatives)
        return Verdict(event, start, end, environment.level, True, facts)

    def _evidence(self, found: Comparison, best: int, word: int, gaps: list[float], length: int) -> Evidence:
        """`gaps` are the words' costs per frame above the best template's."""
        distances = found.distances(self.space.likeness, best)
        background = np.minimum(
            self.space.likeness.distances(found.heard[found.starts[best] : found.ends[best]]), MOST_BACKGROUND
        )
        distance = max(float(distances.mean()), 0.03)
        snr = signal_to_noise(self.lane.environment)
        size = log(len(distances) / 50)
        worst = float(np.convolve(distances, np.full(WORST_SPAN, 1 / WORST_SPAN)).max())
        spread = self._spread(word)
        facts = {
            "distance": log(distance / 0.2),
            "worst stretch": log(max(worst, 0.05) / 0.35),
            "second take": min(gaps[0], 0.3),
            "spread": log(spread / 0.2),
            "contrast": float(background.mean()),
            "stretch": abs(log(len(distances) / length)),
            "length": size,
            "snr": snr,
            "distance by snr": log(distance / 0.2) * snr,
            "rivals": float(len(gaps) > 1),
            "margin": log1p(min(gaps[1] - gaps[0], 0.4) / distance) if len(gaps) > 1 and gaps[1] > gaps[0] else 0.0,
            "choice": log(len(self.names)),
        }
        return facts | {"margin by choice": facts["margin"] * facts["choice"]}

    def _isolation(self, start: int, end: int) -> Evidence:
        if self.spots:  # a command may follow at once
            return self.other_speech(8, before=[(start - 30, start, 0)], after=[], talk=[])
        others = self.other_speech(3, before=[(0, start, 0)], after=[(end, self.watcher.frame, 0)])
        return others | {"talk": self.context.talk(start)}

    def _spread(self, word: int) -> float:
        """How far the word's own takes lie apart. It leaves the space following no environment."""
        if word not in self.spreads:
            takes = self.takes[word][:TAKES_COMPARED]
            gaps = [mean_distances(self.space, take, takes[:i]).mean() for i, take in enumerate(takes) if i]
            self.spreads[word] = max(float(np.mean([*gaps, 0.2])), 0.03)
        return self.spreads[word]


def _word_cost(costs: Array) -> float:
    """Mostly the best take's, and a little the second's."""
    least = sorted(costs.tolist())
    return least[0] + SECOND_TAKE * min(least[1] - least[0], 10) if len(least) > 1 and least[0] < inf else least[0]

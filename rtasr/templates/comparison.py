"""The close comparison of a candidate with the takes of a few words: what it gives, and how it is done on cepstra."""

from math import inf, log, log1p
from typing import NamedTuple

import numpy as np

from rtasr.confidence.evidence import Evidence, signal_to_noise
from rtasr.ext.stream.loop import Lane
from rtasr.storage import Array
from rtasr.templates.prepared import Options, Prepared
from rtasr.templates.space import MOST_BACKGROUND, Comparison, Space, mean_distances, padded

TAKES_COMPARED = 5  # of each word
SECOND_TAKE = 0.35  # its share in a word's cost
WORST_SPAN = 10  # frames
ALONE = {"before": 0.0, "after": 0.0, "talk": 0.0}  # the evidence of no other speech


class Match(NamedTuple):
    words: list[int]  # best first
    distance: float  # the mean, from the best template
    gaps: list[float]  # the words' distances above that
    start: int  # frames
    end: int
    evidence: Evidence


def word_cost(costs: Array) -> float:
    """Mostly the best take's, and a little the second's."""
    least = sorted(costs.tolist())
    return least[0] + SECOND_TAKE * min(least[1] - least[0], 10) if len(least) > 1 and least[0] < inf else least[0]


def match_evidence(
    distances: Array, worst_span: int, gaps: list[float], spread: float, vocabulary: int, snr: float
) -> Evidence:
    """What both kinds of comparison tell. `distances` are along the best template's path."""
    distance = max(float(distances.mean()), 0.03)
    worst = float(np.convolve(distances, np.full(worst_span, 1 / worst_span)).max())
    margin = log1p(min(gaps[1] - gaps[0], 0.4) / distance) if len(gaps) > 1 and gaps[1] > gaps[0] else 0.0
    return {
        "distance": log(distance / 0.2),
        "worst stretch": log(max(worst, 0.05) / 0.35),
        "second take": min(gaps[0], 0.3),
        "spread": log(spread / 0.2),
        "snr": snr,
        "distance by snr": log(distance / 0.2) * snr,
        "rivals": float(len(gaps) > 1),
        "margin": margin,
        "choice": log(vocabulary),
        "margin by choice": margin * log(vocabulary),
    }


class CepstralComparison:
    """For a model with no second pass. It compares voices as much as words."""

    def __init__(self, lane: Lane, space: Space, words: Prepared, options: Options) -> None:
        self.lane, self.space, self.words = lane, space, words
        self.spreads, self.adds_takes = dict[int, float](), options.average and options.rescore
        self.ranking = Space(space.features, options.distance, options.power)

    def compare(self, words: list[int], quick_costs: Array, window: range) -> Match | None:
        environment, likeness = self.lane.environment, self.space.likeness
        rows = self.space.projection.features(environment, window.start, window.stop)
        chosen = [self._templates_of(word, quick_costs) for word in words]
        templates = [template for own in chosen for template in own]
        if self.lane.ended:  # a clip may be cut closer to the word than a template was
            rows = np.vstack([rows, padded(rows)[: len(rows) // 3]])
        likeness.follow(environment)
        ranked = found = Comparison.of(likeness, rows, templates)
        if self.ranking.distance != self.space.distance:  # the confidence is always judged by the cosine
            self.ranking.likeness.follow(environment)
            ranked = Comparison.of(self.ranking.likeness, rows, templates)
        groups = np.split(np.arange(len(templates)), np.cumsum(list(map(len, chosen)))[:-1])
        order = sorted(range(len(words)), key=lambda place: word_cost(ranked.costs[groups[place]]))
        order = [place for place in order if found.costs[groups[place]].min() < inf]
        if not order:
            return None
        own = groups[order[0]]
        best = int(own[found.costs[own].argmin()])
        end = min(window.start + int(found.ends[best]), window.stop)
        start = min(window.start + int(found.starts[best]), end - 1)
        gaps = [min(word_cost(found.costs[groups[place]]) - found.costs[best], 1e3) / (end - start) for place in order]
        distances = found.distances(likeness, best)
        background = likeness.distances(found.heard[found.starts[best] : found.ends[best]])
        spread, snr = self._spread(words[order[0]]), signal_to_noise(environment)
        facts = match_evidence(distances, WORST_SPAN, gaps, spread, len(self.words.names), snr) | {
            "contrast": float(np.minimum(background, MOST_BACKGROUND).mean()),
            "stretch": abs(log(len(distances) / len(templates[best]))),
            "length": log(len(distances) / 50),
        }
        return Match([words[place] for place in order], float(distances.mean()), gaps, start, end, facts)

    def distortion(self, frames: range) -> float:
        """Their mean distance from the nearest codewords. It is low for a voice that taught, whatever that says."""
        likeness, environment = self.space.likeness, self.lane.environment
        likeness.follow(environment)
        heard = likeness.vectors(self.space.projection.features(environment, frames.start, frames.stop), False)
        return 1 - float((heard @ likeness.vectors(self.words.rows, True).T).max(axis=1).mean())

    def _templates_of(self, word: int, quick_costs: Array) -> list[Array]:
        """Its best in the quick pass; and its takes, if that had only their average."""
        (first, end), takes = self.words.firsts[word : word + 2], self.words.takes[word]
        places = np.argsort(quick_costs[first:end])[:TAKES_COMPARED]
        best = [self.words.templates[first + place][:] for place in places]
        return best + takes[:TAKES_COMPARED] if self.adds_takes and takes[1:] else best

    def _spread(self, word: int) -> float:
        """How far the word's own takes lie apart. It leaves the space following no environment."""
        if word not in self.spreads:
            takes = self.words.takes[word][:TAKES_COMPARED]
            gaps = [mean_distances(self.space, take, takes[:i]).mean() for i, take in enumerate(takes) if i]
            self.spreads[word] = max(float(np.mean([*gaps, 0.2])), 0.03)
        return self.spreads[word]

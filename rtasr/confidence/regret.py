"""Is it exactly what was said? The target's reading is set against an open vocabulary's reading of the same scores.

A frame's regret is what it costs on the target's path, less what it costs on the open one. A right command has
little anywhere. A wrong word, or one that the target had to call silence, has much in one place, so the evidence is
the worst stretch, max over a < b of sum_{a <= t < b} (regret_t - slack), and not the mean.
"""

from collections.abc import Iterable, Sequence
from math import log1p
from typing import NamedTuple

import numpy as np

from rtasr.confidence.evidence import Evidence, HeardWord
from rtasr.events import Doubt
from rtasr.ext.confidence.stretches import worst_stretch
from rtasr.search.decoder import Searcher, word_spans
from rtasr.storage import Array

SLACKS = {"tight regret": 0.5, "regret": 1.5, "loose regret": 3.5}  # nats a frame; an accent costs a little everywhere
UNIT = 8  # nats


class Comparison(NamedTuple):
    evidence: Evidence
    worst: range  # frames; empty if the open reading is nowhere much better
    rivals: list[tuple[str, int, int]]  # the open reading's words, with their frames


def compare(
    searcher: Searcher, window: range, judged: range, costs: Array, weights: Array, spoken: Array, facts: Evidence
) -> Comparison:
    """`costs`, `weights` and the flags `spoken` are of the `judged` frames, within the open search's `window`."""
    names, path = searcher.open_reading(window)
    rival = searcher.scorer.path_costs(path, window.start, judged.start, judged.stop)
    found, start, end = _evidence(weights * (costs - rival), rival, spoken, facts)
    rivals = [(names[word], window.start + start, window.start + end) for word, start, end, _ in word_spans(path)]
    return Comparison(found, range(judged.start + start, judged.start + end), rivals)


def unrivalled(costs: Array, spoken: Array, facts: Evidence) -> Comparison:
    """For a reading so clear that the open one could only be the same."""
    return Comparison(_evidence(0 * costs, costs, spoken, facts)[0], range(0), [])


def _evidence(regrets: Array, rival: Array, spoken: Array, facts: Evidence) -> tuple[Evidence, int, int]:
    """With the first and end frames of the worst stretch."""
    stretches = {name: worst_stretch(regrets, slack) for name, slack in SLACKS.items()}
    found = {name: log1p(total / UNIT) for name, (total, _, _) in stretches.items()}
    frames = int(np.count_nonzero(spoken))
    mean, clarity = max(-0.5, min(float(regrets @ spoken) / frames, 3)), -float(rival @ spoken) / frames / 2 - 1
    _, start, end = stretches["regret"]
    elsewhere = max(worst_stretch(part, SLACKS["regret"])[0] for part in (regrets[:start], regrets[end:]))
    found |= {
        "next regret": log1p(elsewhere / UNIT),  # an accent or a noise has several such places, and a wrong word one
        "mean regret": mean,
        "regret outside": log1p(worst_stretch(regrets * ~spoken, SLACKS["regret"])[0] / UNIT),
        "much regret": max(found["loose regret"] - 1, 0),
        "clarity": clarity,
        "regret by clarity": found["regret"] * clarity,
        "regret by snr": found["regret"] * facts["snr"],
        "regret by length": found["regret"] * facts["length"],
        "mean regret by length": mean * facts["length"],
    }
    return found, start, end


def doubt(comparison: Comparison, names: Sequence[str], words: Sequence[HeardWord]) -> Doubt | None:
    """The words of both readings in the worst stretch."""
    own = [(names[word.number], word.start, word.end) for word in words]
    heard = _within(comparison.rivals, comparison.worst)
    span = range(heard[0][1], heard[-1][2]) if heard else comparison.worst
    expected, said = (" ".join([word[0] for word in some]) for some in (_within(own, span), heard))
    return Doubt(expected, said) if span and expected.lower() != said else None


def _within(words: Iterable[tuple[str, int, int]], span: range) -> list[tuple[str, int, int]]:
    """Those that share a good part of their frames, or of the span's, with it."""
    return [
        (text, start, end)
        for text, start, end in words
        if min(end, span.stop) - max(start, span.start) > 0.4 * min(end - start, len(span))
    ]

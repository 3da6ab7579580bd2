"""The expectation step of maximum-likelihood training, over one shard: by Viterbi alignment or by Baum-Welch."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rtasr.acoustic.gmm import BLOCK
from rtasr.acoustic.model import Model
from rtasr.acoustic.tree import GARBAGE, SILENCE
from rtasr.ext.acoustic.scorer import Scorer
from rtasr.ext.train.baum_welch import forward_backward
from rtasr.ext.train.statistics import Accumulator
from rtasr.storage import Array
from rtasr.train.corpus.align import transcript_graph
from rtasr.train.corpus.shards import Shard, state_durations
from rtasr.train.gmm.mixtures import Mixtures

BAUM_WELCH_BEAM = 200
LEAST_POSTERIOR = 1e-4


class Occupancy(NamedTuple):
    """Weights of (frame, pdf), in order of frame."""

    frames: Array
    pdfs: Array
    weights: Array

    @classmethod
    def of(cls, frames: Array, pdfs: Array, weights: Array) -> "Occupancy":
        return cls(
            *(np.ascontiguousarray(values, dtype) for values, dtype in ((frames, "i4"), (pdfs, "i4"), (weights, "f4")))
        )

    @classmethod
    def aligned(cls, pdfs: Array) -> "Occupancy":
        return cls.of(np.arange(len(pdfs)), pdfs, np.ones(len(pdfs)))

    def where(self, chosen: Array) -> "Occupancy":
        return Occupancy(self.frames[chosen], self.pdfs[chosen], self.weights[chosen])


class Sums(NamedTuple):
    gaussians: Array  # (lanes, 1 + 2 dims)
    visits: Array  # (2, pdfs): times entered, and frames stayed
    likelihood: float  # of the frames of speech
    frames: float


def new_sums(model: Model) -> Array:
    blocks, _, dims = model.gmm.gaussians.means.shape
    return np.zeros((blocks * BLOCK, 1 + 2 * dims))


def expect(shard: Shard, model: Model, baum_welch: bool = False, longest: int | None = None, thinning: int = 1) -> Sums:
    """Silence and garbage have frames to spare and are dear to score, so they can see one batch in `thinning`."""
    scorer = model.gmm_scorer()
    accumulator, sums, visits = Accumulator(scorer), new_sums(model), np.zeros((2, len(model.stay)))
    likelihood = frames = 0.0
    for occupancy in occupancies(shard, model, scorer, visits, baum_welch, longest):
        speech, batch = occupancy.pdfs > GARBAGE, occupancy.frames // 4 + len(occupancy.frames)
        likelihood += accumulator.add(sums, *(spoken := occupancy.where(speech)))
        frames += float(spoken.weights.sum())
        background = occupancy._replace(pdfs=np.where(occupancy.pdfs == SILENCE, SILENCE, GARBAGE).astype("i4"))
        accumulator.add(sums, *background.where(batch % np.where(speech, thinning**2, thinning) == 0))
    return Sums(sums, visits, likelihood, frames)


def occupancies(
    shard: Shard, model: Model, scorer: Scorer, visits: Array, baum_welch: bool, longest: int | None = None
) -> Iterator[Occupancy]:
    """Of each take in turn, with the scorer adapted to it. Adds to `visits`."""
    return _soft(shard, model, scorer, visits, longest) if baum_welch else _hard(shard, model, scorer, visits)


def _hard(shard: Shard, model: Model, scorer: Scorer, visits: Array) -> Iterator[Occupancy]:
    paths = []
    for take in shard.takes(model.features, model.tree):
        scorer.adapt(take.environment)
        paths.append(take.path)
        yield Occupancy.aligned(take.pdfs())
    if paths:
        segments = np.concatenate(paths)
        np.add.at(visits[0], segments["pdfs"], 1)
        np.add.at(visits[1], segments["pdfs"], state_durations(segments))


def _soft(shard: Shard, model: Model, scorer: Scorer, visits: Array, longest: int | None) -> Iterator[Occupancy]:
    texts = shard.transcripts().texts
    for take in shard.takes(model.features):
        if take.length > (longest or take.length):
            continue
        scorer.adapt(take.environment)
        graph = transcript_graph(model, texts[take.number])
        if found := forward_backward(graph, scorer, take.length, BAUM_WELCH_BEAM):
            posteriors, entered, _ = found
            np.add.at(visits[0], graph.nodes["pdfs"], entered[:, None])
            np.add.at(visits[1], graph.nodes["pdfs"], posteriors.sum(axis=0))
            frames, nodes, states = np.nonzero(posteriors > LEAST_POSTERIOR)
            yield Occupancy.of(frames, graph.nodes["pdfs"][nodes, states], posteriors[frames, nodes, states])


def with_mixtures(model: Model, mixtures: Mixtures) -> Model:
    return replace(model, acoustics=replace(model.gmm, gaussians=mixtures.pack()))


def with_transitions(model: Model, visits: Array) -> Model:
    """A state's self-loop has probability 1 - entries / frames."""
    entered, stayed = visits
    stay = np.where(entered >= 5, 1 - entered / np.maximum(stayed, 1), model.stay)
    return replace(model, stay=stay.clip(0.05, 0.95).astype("f4"))

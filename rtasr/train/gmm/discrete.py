"""Discrete HMMs: LBG codebooks over parts of the features, and each pdf's distribution over them by Baum-Welch."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from rtasr.acoustic.discrete import Discrete
from rtasr.acoustic.model import Model
from rtasr.acoustic.tree import GARBAGE
from rtasr.features.codebook import lbg
from rtasr.storage import Array
from rtasr.train.corpus.shards import Shard, add_up, map_shards
from rtasr.train.corpus.workspace import Step, Workspace
from rtasr.train.gmm.likelihood import occupancies, with_transitions

log = logging.getLogger(__name__)
PART_DIMS = 5
CODEWORDS = 128
FLOOR = 1e-4  # or one unseen codeword would veto a word
SMOOTHING = 10  # frames of the distribution of all speech
COST_STEP = -np.log(FLOOR) / 250


class Counts(NamedTuple):
    table: Array  # (parts, codewords, pdfs)
    visits: Array


def discrete_steps(work: Workspace) -> Iterator[Step]:
    """From a Gaussian model, whose tree, features and alignment they start with."""
    yield "codebooks", partial(with_codebooks, _as_heard(work.mixed(0))[:3])
    yield "discrete, from the alignment", partial(iterate, _as_heard(work.all_copies), False)
    yield from [("discrete, by Baum-Welch", partial(iterate, _as_heard(work.mixed(0)), True))] * 2


def _as_heard(shards: Sequence[Shard]) -> list[Shard]:
    return [shard._replace(normalised=False) for shard in shards]  # only Gaussians can fit a channel


def with_codebooks(shards: Sequence[Shard], model: Model) -> Model:
    space = model.gmm.space
    parts = max(1, space.transform.shape[2] // PART_DIMS)
    # Each part gets strong and weak dimensions.
    dealt = np.arange(parts * PART_DIMS).reshape(PART_DIMS, parts).T.ravel()
    space = replace(space, transform=np.ascontiguousarray(space.transform[:, :, dealt]))
    projection = space.projection()
    rows = np.concatenate(
        [
            projection.features(take.environment, 0, take.length)[::5]
            for shard in shards
            for take in shard.takes(model.features)
        ]
    )
    books = [lbg(part, CODEWORDS)[0] for part in np.split(rows, parts, axis=1)]
    codebooks = np.array([book[: min(map(len, books))] for book in books], "f4")
    return replace(
        model, acoustics=Discrete(space, COST_STEP, codebooks, np.zeros((*codebooks.shape[:2], len(model.stay)), "u1"))
    )


def count(shard: Shard, model: Model, baum_welch: bool) -> Counts:
    scorer: Any = model.scorer()
    assert isinstance(model.acoustics, Discrete)
    table, visits = np.zeros(model.acoustics.costs.shape), np.zeros((2, len(model.stay)))
    for frames, pdfs, weights in occupancies(shard, model, scorer, visits, baum_welch):
        for counts, codes in zip(table, scorer.codes()[frames].T, strict=True):
            np.add.at(counts.ravel(), codes * counts.shape[1] + pdfs, weights.astype(float))
    return Counts(table, visits)


def distributions(table: Array, smoothing: float = SMOOTHING, floor: float = FLOOR) -> Array:
    """b_j(k) = (n_j(k) + smoothing p(k)) / (n_j + smoothing), floored; p is of all speech. (parts, codewords, pdfs)"""
    speech = table[:, :, GARBAGE:].sum(axis=2, keepdims=True)
    smoothed = table + smoothing * speech / speech.sum(axis=1, keepdims=True)
    floored = np.maximum(smoothed / smoothed.sum(axis=1, keepdims=True), floor)
    return floored / floored.sum(axis=1, keepdims=True)


def iterate(shards: Sequence[Shard], baum_welch: bool, model: Model) -> Model:
    counts = add_up(map_shards("counts", count, shards, model, baum_welch))
    costs = np.rint(-np.log(distributions(counts.table)) / COST_STEP).astype("u1")
    return with_transitions(replace(model, acoustics=replace(model.acoustics, costs=costs)), counts.visits)

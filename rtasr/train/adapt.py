"""Fits a model to one user's voice and microphone, or its stereo compensations to one noise."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rtasr.acoustic.model import Model
from rtasr.acoustic.tree import GARBAGE
from rtasr.audio.manifest import Utterance
from rtasr.evaluation import Report, evaluate
from rtasr.language.grammar import Grammar
from rtasr.language.vocabulary import vocabulary
from rtasr.recognizer import Recognizer
from rtasr.storage import Array, require
from rtasr.train.adapt_network import with_adapted_network
from rtasr.train.corpus.align import align_shard, fit_channels
from rtasr.train.corpus.augment import Conditions
from rtasr.train.corpus.shards import add_up, map_shards
from rtasr.train.corpus.workspace import Material, Workspace
from rtasr.train.discriminative.ebw import own_moments
from rtasr.train.discriminative.iterations import Plan
from rtasr.train.gmm.likelihood import expect, with_mixtures
from rtasr.train.gmm.mixtures import Mixtures, mean_and_variance, moments
from rtasr.train.gmm.stereo import with_stereo
from rtasr.train.pipeline import align_held_out, align_shards, discriminated, speech_of

HELD_OUT = 0.2
LEAST_CLIPS = 5
PHONE_PRIOR, STATE_PRIOR, MEAN_PRIOR, VARIANCE_PRIOR = 40, 20, 10, 100  # frames
MINUTES_FOR_MPE = 4


class Comparison(NamedTuple):
    report: Report
    fit: float  # log likelihood per frame of speech, in the first pass


def shifted(mixtures: Mixtures, sums: Array, groups: Array, prior: float) -> Mixtures:
    """Moves the means of each group of pdfs together, so that contexts which the user never said move too.

    Over a group's Gaussians with sums (n, x): shift = sum (x - n mu) / v / (prior + sum n / v), (groups, dims).
    """
    (counts, firsts, _), lanes = moments(sums), groups[mixtures.pdfs]
    gradients, precisions = np.zeros((2, groups.max() + 1, firsts.shape[1]))
    np.add.at(gradients, lanes, (firsts - counts * mixtures.means) / mixtures.variances)
    np.add.at(precisions, lanes, counts / mixtures.variances)
    shifts = (gradients / (precisions + prior))[lanes] * (mixtures.pdfs > GARBAGE)[:, None]
    return replace(mixtures, means=mixtures.means + shifts)


def maximum_a_posteriori(mixtures: Mixtures, sums: Array) -> Mixtures:
    """MAP: tau frames of each Gaussian's own moments join its sums, so mu' = (x + tau mu) / (n + tau)."""
    speech = sums * (mixtures.pdfs > GARBAGE)[:, None]  # one room's quiet must not narrow the model of all noise
    means = mean_and_variance(speech + MEAN_PRIOR * own_moments(mixtures))[0]
    variances = mean_and_variance(speech + VARIANCE_PRIOR * own_moments(mixtures))[1]
    return replace(mixtures, means=means, variances=variances)


def _workspace(
    base: Model, utterances: Sequence[Utterance], folder: Path, conditions: Conditions, held_out: float, copies: int
) -> tuple[Workspace, Model]:
    """With the base model's words, and every shard aligned."""
    lexicon = vocabulary(base).lexicon
    one_speaker = [utterance._replace(speaker="") for utterance in utterances]
    material = Material([one_speaker], lexicon, conditions, copies, held_out, guessing=True, g2p_from=base.words_folder)
    work = Workspace(
        folder, material, base.features, (base.gmm.gaussians.steps.tolist(), base.gmm.gaussians.weight_costs.sum())
    )
    model = replace(base, folder=work.folder, words_from="")
    return work, align_shards(work, work.shards, model)


def _updated(work: Workspace, model: Model, updates: Sequence[Callable[[Mixtures, Array], Mixtures]]) -> Model:
    list(map_shards("channels", fit_channels, work.all_copies, model))
    for update in updates:
        sums = add_up(map_shards("statistics", expect, work.all_copies, model))
        require(sums.frames, "no recording fits its transcript")
        once = sums.gaussians / 2  # there are two copies of each recording
        model = with_mixtures(model, update(Mixtures.unpack(model.gmm.gaussians), once))
    return model


def adapt(
    base: Model, utterances: Sequence[Utterance], folder: Path, grammar: Grammar | None = None
) -> tuple[Comparison, Comparison]:
    """Saves the adapted model, and returns how the held-out clips fare before and after."""
    require(len(utterances) >= LEAST_CLIPS, f"adapting needs at least {LEAST_CLIPS} recordings")
    work, before = _workspace(base, utterances, folder, Conditions(snr=(8, 25), speed_range=0.04), HELD_OUT, 1)
    require(work.held_out, "none of the held-out recordings can be used")
    by_phone = partial(shifted, groups=base.tree.phone_of_pdf, prior=PHONE_PRIOR)
    by_state = partial(shifted, groups=np.arange(base.tree.pdf_count), prior=STATE_PRIOR)
    model = _updated(work, align_held_out(work, before), [by_phone])
    list(map_shards("aligning", align_shard, work.shards, model))  # a strong accent was aligned only roughly
    model = _updated(work, model, [by_phone, by_state, maximum_a_posteriori])
    if work.hours(work.shards) * 60 >= MINUTES_FOR_MPE:
        model = discriminated(work, Plan(iterations=2, damping=4), model)
    if model.second_pass:
        model = with_adapted_network(model, [one for shard in work.shards for one in work.utterances(shard)])
    clips = [one for shard in work.held_out for one in work.utterances(shard)]
    target = grammar or Grammar(
        sorted({one.text for shard in work.shards + work.held_out for one in work.utterances(shard)})
    )
    results = []
    for candidate in (before, model):
        sums = add_up(map_shards("held-out", expect, work.held_out, candidate))
        results.append(
            Comparison(
                evaluate(Recognizer(target, model=candidate), target, clips), sums.likelihood / max(sums.frames, 1)
            )
        )
    model.save(folder)
    shutil.rmtree(work.work)
    return results[0], results[1]


def fit_noise(base: Model, utterances: Sequence[Utterance], noises: Sequence[Utterance], folder: Path) -> None:
    """Saves the model with its stereo compensations fitted to these noises, mixed into this clean speech."""
    for noise in noises:
        require(np.ptp(noise.audio()) > 0, f"{noise.name} is silent")
    conditions = Conditions(noises, synthetic=False)
    work, model = _workspace(base, utterances, folder, conditions, 0, 0)
    with_stereo(model, speech_of(work, model, True), conditions).save(folder)
    shutil.rmtree(work.work)

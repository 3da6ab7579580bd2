"""Fits a model to one user's voice and microphone, or its stereo compensations to one noise."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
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
from rtasr.train.align import align_shard, fit_channels
from rtasr.train.augment import Conditions
from rtasr.train.discriminative import Plan
from rtasr.train.ebw import own_moments
from rtasr.train.likelihood import expect, with_mixtures
from rtasr.train.mixtures import Mixtures, mean_and_variance, moments
from rtasr.train.pipeline import align_held_out, discriminated, speech_of
from rtasr.train.shards import add_up, map_shards
from rtasr.train.stereo import with_stereo
from rtasr.train.workspace import Material, Workspace

HELD_OUT = 0.2
LEAST_CLIPS = 5
TRANSFORM_PRIOR = 1500  # frames that hold the linear transform to the identity
MEAN_PRIOR, VARIANCE_PRIOR = 15, 100  # frames
MINUTES_FOR_MPE = 4


class Comparison(NamedTuple):
    report: Report
    fit: float  # log likelihood per frame of speech


def linear_transform(mixtures: Mixtures, sums: Array) -> Mixtures:
    """MLLR: one affine map of all the speech means, so that sounds which the user never said move too."""
    speech = (mixtures.pdfs > GARBAGE) & (mixtures.weights > 0)
    counts, firsts, _ = moments(sums[speech] + TRANSFORM_PRIOR / speech.sum() * own_moments(mixtures)[speech])
    inputs, means = np.column_stack([np.ones(len(mixtures.means)), mixtures.means]), mixtures.means.copy()
    moved = mixtures.pdfs >= GARBAGE
    for d, variances in enumerate(mixtures.variances[speech].T):
        weighted = inputs[speech].T / variances
        means[moved, d] = (
            inputs[moved] @ np.linalg.lstsq(weighted @ (counts * inputs[speech]), weighted @ firsts[:, d])[0]
        )
    return replace(mixtures, means=means)


def maximum_a_posteriori(mixtures: Mixtures, sums: Array) -> Mixtures:
    speech = sums * (mixtures.pdfs > GARBAGE)[:, None]  # one room's quiet must not narrow the model of all noise
    means = mean_and_variance(speech + MEAN_PRIOR * own_moments(mixtures))[0]
    return replace(
        mixtures, means=means, variances=mean_and_variance(speech + VARIANCE_PRIOR * own_moments(mixtures))[1]
    )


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
    work.skip([reason for reasons in map_shards("aligning", align_shard, work.shards, model) for reason in reasons])
    return work, model


def adapt(
    base: Model, utterances: Sequence[Utterance], folder: Path, grammar: Grammar | None = None
) -> tuple[Comparison, Comparison]:
    """Saves the adapted model, and returns how the held-out clips fare before and after."""
    require(len(utterances) >= LEAST_CLIPS, f"adapting needs at least {LEAST_CLIPS} recordings")
    work, before = _workspace(base, utterances, folder, Conditions(snr=(8, 25), speed_range=0.04), HELD_OUT, 1)
    require(work.held_out, "none of the held-out recordings can be used")
    list(map_shards("channels", fit_channels, work.all_copies, before))
    model = align_held_out(work, before)
    for update in (linear_transform, maximum_a_posteriori):
        sums = add_up(map_shards("statistics", expect, work.all_copies, model))
        require(sums.frames, "no recording fits its transcript")
        once = sums.gaussians / 2  # there are two copies of each recording
        model = with_mixtures(model, update(Mixtures.unpack(model.gmm.gaussians), once))
    if work.hours(work.shards) * 60 >= MINUTES_FOR_MPE:
        model = discriminated(work, Plan(iterations=2, damping=4), model)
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

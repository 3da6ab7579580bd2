"""Fits the confidences to trials on speakers that the model has not seen."""

import logging
from collections.abc import Container, Sequence
from dataclasses import replace
from math import log as ln
from pathlib import Path

import numpy as np

from rtasr.acoustic.model import Model
from rtasr.confidence.classifier import Confidence, Logistic
from rtasr.confidence.fitting import Outcome, acceptance, fit_confidence
from rtasr.storage import Array
from rtasr.train.calibration.open_vocabulary import with_open_vocabulary
from rtasr.train.calibration.trials import Trials, run_trials
from rtasr.train.corpus.shards import add_up, map_shards
from rtasr.train.corpus.workspace import Workspace

log = logging.getLogger(__name__)
# At confidence 0.5, for keywords of six phones or more. The trials' keywords are common words in noisy talk; words
# that people choose to wake a device with raise under half as many.
FALSE_PER_KEYWORD_HOUR = 0.55
LEAST_WRONG = 0.3  # wrong commands for each right one, at any length
MOST_JOBS = 12  # of a shard each
LEAST_KEYWORD_HOURS = 20  # to set that rate from


def calibrated(model: Model, work: Workspace, unreliable: Container[Path] = ()) -> Model:
    """The held-out shards must be aligned. No trial is made of the `unreliable` files, whose text may be wrong."""
    model = model if model.open_vocabulary else with_open_vocabulary(model, work)
    model = with_confidence(model, Trials([], [], [], 0))  # the defaults, with which the trials are run
    if not work.held_out:
        log.warning("nothing was held out, so the confidence is not calibrated")
        return model
    jobs = [(shard, work.utterances(shard), seed) for seed in range(3) for shard in work.held_out][:MOST_JOBS]
    return with_confidence(
        model, add_up(map_shards("trials", run_trials, jobs, model, work.material.conditions, unreliable))
    )


def with_confidence(model: Model, trials: Trials) -> Model:
    """Of its last pass."""
    prior = Confidence.exact()
    # A long near miss is often hopeless, and so leaves no outcome. Left so, length alone would earn belief.
    weights = _wrong_weights(trials.commands, LEAST_WRONG).clip(1)
    command = fit_confidence(trials.commands, prior.command, _strength(trials.commands), weights)
    # Short keywords raise far more false candidates. Left so, the fit would simply never believe a short one.
    weights = _wrong_weights(trials.keywords, 10).clip(0, 1)
    keyword = fit_confidence(trials.keywords, prior.keyword, _strength(trials.keywords), weights)
    word = fit_confidence(trials.words, prior.word)
    if trials.keyword_hours >= LEAST_KEYWORD_HOURS:
        keyword = _at_false_rate(keyword, trials)
    for name, outcomes, judge in (("commands", trials.commands, command), ("keywords", trials.keywords, keyword)):
        if outcomes:
            log.info("  %s: %s", name, acceptance(judge, outcomes))
    if model.second_pass:
        return replace(
            model, second_pass=replace(model.second_pass, confidence=Confidence(None, command, keyword, word))
        )
    return replace(model, confidence=Confidence(model.confidence.phones, command, keyword, word))


def _strength(outcomes: Sequence[Outcome]) -> float:
    """The prior keeps a share of the say: more trials of the same few speakers are not more kinds of use."""
    return max(3, len(outcomes) / 600)


def _wrong_weights(outcomes: Sequence[Outcome], times: float) -> Array:
    """With which the wrong outcomes of each length weigh so many times as much as the right ones."""
    lengths = np.unique([round(3 * one.evidence["length"]) for one in outcomes], return_inverse=True)[1]
    right = np.array([one.right for one in outcomes], bool)
    hits, others = np.bincount(lengths, right), np.bincount(lengths, ~right)
    return np.where(right, 1, (times * (hits + 1) / (others + 1))[lengths])


def _at_false_rate(judge: Logistic, trials: Trials) -> Logistic:
    worst: dict[tuple[object, ...], float] = {}
    for evidence, right, occasion in trials.keywords:
        if occasion and not right and evidence["length"] >= 0:
            worst[occasion] = max(worst.get(occasion, 1e-9), judge(evidence))
    hits = [one.evidence["length"] >= 0 for one in trials.keywords if one.right]
    allowed = round(FALSE_PER_KEYWORD_HOUR * trials.keyword_hours * np.mean(hits or [False]))
    if len(worst) <= allowed:
        return judge
    edge = min(sorted(worst.values())[-1 - allowed], 1 - 1e-9)
    return replace(judge, bias=judge.bias - ln(edge / (1 - edge)))

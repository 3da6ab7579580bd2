"""The whole of `rtasr train`: maximum likelihood, the wanted scorer or criterion, compensation, and confidence."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from rtasr.acoustic.model import Model
from rtasr.storage import Array, require
from rtasr.train.calibration.fit import calibrated
from rtasr.train.corpus.align import align_shard, fit_channels
from rtasr.train.corpus.shards import Shard, map_shards
from rtasr.train.corpus.workspace import Material, Step, Workspace
from rtasr.train.discriminative import iterations as discriminative
from rtasr.train.discriminative.heldout import best_model
from rtasr.train.discriminative.iterations import Plan
from rtasr.train.discriminative.lattices import Unigram
from rtasr.train.gmm.discrete import discrete_steps
from rtasr.train.gmm.recipe import Recipe, Trainer
from rtasr.train.gmm.stereo import with_stereo
from rtasr.train.neural.vad import with_vad
from rtasr.train.neural.verifier import with_verifier

log = logging.getLogger(__name__)
SCORERS = ("gmm", "discrete", "dnn", "cnn", "lstm")


@dataclass(frozen=True)
class Goal:
    """What is made of the maximum-likelihood model. One folder can serve several goals in turn."""

    scorer: str = "gmm"
    plan: Plan | None = None  # for discriminative training
    network: dict[str, Any] = field(default_factory=dict)  # epochs, width

    def __post_init__(self) -> None:
        require(self.scorer in SCORERS, f"the scorer must be one of {', '.join(SCORERS)}")
        require(self.scorer == "gmm" or not self.plan, "discriminative training is for the gmm scorer")

    @property
    def name(self) -> str:
        return ".".join(
            map(
                str,
                [self.scorer, *([self.plan.label, self.plan.iterations] if self.plan else []), *self.network.values()],
            )
        )


def train(folder: Path, material: Material, recipe: Recipe, goal: Goal) -> Model:
    """Trains a model into `folder`. Run again, it carries on where it stopped."""
    work = Workspace(folder, material, recipe.features, recipe)
    model = finished(work, base_model(work, recipe), goal)
    model.save(folder)
    return model


def base_model(work: Workspace, recipe: Recipe) -> Model:
    """Maximum likelihood, with what does not depend on later steps: the front-end compensations and the verifier."""
    steps: list[Step] = [
        ("held-out speakers", partial(align_held_out, work)),
        (
            "front-end compensation",
            lambda model: with_stereo(model, speech_of(work, model, False), work.material.conditions),
        ),
        ("speech detector", partial(with_vad, work)),
        ("verifier", lambda model: with_verifier(model, work.all_copies, work.copies_of(work.held_out[:2]))),
    ]
    return work.run_steps("base", Trainer(work, recipe).run, steps)


def finished(work: Workspace, model: Model, goal: Goal) -> Model:
    steps: list[Step] = [*goal_steps(work, goal), ("confidence", partial(calibrated, work=work))]
    return work.run_steps(goal.name, lambda: model, steps)


def goal_steps(work: Workspace, goal: Goal) -> list[Step]:
    steps: list[Step] = []
    if goal.plan:
        steps.append((goal.plan.name, partial(discriminated, work, goal.plan)))
    elif goal.scorer == "discrete":
        steps += discrete_steps(work)
    elif goal.scorer != "gmm":
        from rtasr.train.neural.hybrid import NetworkPlan, train_network

        steps.append((goal.scorer, partial(train_network, work=work, plan=NetworkPlan(goal.scorer, **goal.network))))
    return steps


def align_shards(work: Workspace, shards: Sequence[Shard], model: Model) -> Model:
    """Names each utterance that does not fit."""
    work.skip(list(chain.from_iterable(map_shards("aligning", align_shard, shards, model))))
    return model


def align_held_out(work: Workspace, model: Model) -> Model:
    align_shards(work, work.held_out, model)
    list(map_shards("channels", fit_channels, work.copies_of(work.held_out), model))
    return model


def speech_of(work: Workspace, model: Model, with_pdfs: bool) -> list[tuple[Array, Array | None]]:
    found: list[tuple[Array, Array | None]] = []
    for shard in work.shards[:2]:
        utterances = work.utterances(shard)
        found += [
            (utterances[take.number].audio(), take.pdfs() if with_pdfs else None)
            for take in shard.takes(model.features, model.tree)
        ]
    return found


def discriminated(work: Workspace, plan: Plan, model: Model) -> Model:
    """The iteration that held-out speech likes best, which may be none."""
    unigram = Unigram(work.shards + work.held_out)
    tested = work.copies_of(work.held_out[:1] if len(work.shards) > 8 else work.held_out)[:4]
    if not tested:
        log.warning("nothing was held out to choose an iteration with, so the maximum-likelihood model is kept")
        return model
    return best_model(_candidates(model, work.all_copies, plan, unigram), tested, unigram)


def _candidates(model: Model, shards: Sequence[Shard], plan: Plan, unigram: Unigram) -> Iterator[tuple[str, Model]]:
    yield "the starting model", model
    for number, trained in enumerate(discriminative.iterations(model, shards, plan, unigram), 1):
        yield f"{plan.name} iteration {number}", trained

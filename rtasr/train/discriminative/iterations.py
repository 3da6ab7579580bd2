"""Discriminative training on fixed lattices, with data selection. Held-out speakers choose the iteration."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from rtasr import storage
from rtasr.acoustic.model import Model
from rtasr.ext.train.arcs import rescore, spread
from rtasr.ext.train.statistics import Accumulator
from rtasr.storage import Array, array, require
from rtasr.train.corpus.shards import Shard, add_up, map_shards, per_frame
from rtasr.train.discriminative import selection
from rtasr.train.discriminative.criteria import CRITERIA, MUTUAL_INFORMATION, arc_gradients
from rtasr.train.discriminative.ebw import extended_baum_welch
from rtasr.train.discriminative.lattices import Unigram, make_lattices, takes_with_lattices
from rtasr.train.discriminative.selection import PhonePosteriors, Selection, Survey
from rtasr.train.gmm.likelihood import Occupancy, new_sums, with_mixtures
from rtasr.train.gmm.mixtures import Mixtures, variance_floor

log = logging.getLogger(__name__)
SURVEYED_SHARDS = 4


@dataclass(frozen=True)
class Plan:
    criterion: str = "mpe"
    selection: tuple[str, ...] = ()
    iterations: int = 8
    tau: float = 50  # frames of I-smoothing
    damping: float = 2.0

    def __post_init__(self) -> None:
        require(self.criterion in CRITERIA, f"the criterion must be one of {', '.join(CRITERIA)}")

    @property
    def name(self) -> str:
        return "+".join((self.criterion, *self.selection))

    @property
    def label(self) -> str:
        """Of all that an iteration's result depends on."""
        return f"{self.name}.tau{self.tau:g}.e{self.damping:g}"


class Statistics(NamedTuple):
    numerator: Array
    denominator: Array
    likelihood: Array  # the maximum-likelihood sums of the reference
    objective: float
    phones: int


@dataclass
class Progress:
    """The state after an iteration."""

    mixtures: Mixtures
    before: Mixtures
    objective: float  # of `before`
    damping: float
    margin: float
    boosting: Array = array("f8", None, selection.N_BEST)


def gather(job: tuple[Shard, dict[int, float]], model: Model, criterion: str, chosen: Selection) -> Statistics:
    """A (frame, pdf) weighs h = sum_q dF/dl_q times its selection. h > 0 joins the numerator, h < 0 the denominator."""
    shard, utterance_weights = job
    scorer, phones = model.gmm_scorer(), PhonePosteriors(model.tree)
    accumulator, (numerator, denominator, likelihood) = Accumulator(scorer), (new_sums(model) for _ in range(3))
    objective, count = 0.0, 0
    for take, lattice, reference in takes_with_lattices(shard, model):
        scorer.adapt(take.environment)
        gradients = arc_gradients(criterion, lattice, reference, rescore(scorer, lattice.segments))
        arc_weights = gradients.weights * chosen.arc_weights(gradients) * utterance_weights.get(take.number, 1)
        entries = Occupancy(*spread(lattice.segments, arc_weights, scorer.pdfs))
        weights, smoothing = chosen.frame_weights(entries, lattice, gradients, reference, phones, accumulator)
        signed = (entries.weights * weights).astype("f4")
        accumulator.add(numerator, entries.frames, entries.pdfs, signed)
        accumulator.add(denominator, entries.frames, entries.pdfs, -signed)
        if criterion not in MUTUAL_INFORMATION:  # which smooths towards the last model
            truth = lattice.segments[reference]
            aligned = Occupancy.aligned(per_frame(truth, truth["pdfs"], take.length))
            accumulator.add(likelihood, aligned.frames, aligned.pdfs, (aligned.weights * smoothing).astype("f4"))
        objective, count = objective + gradients.objective, count + gradients.phones
    return Statistics(numerator, denominator, likelihood, objective, count)


def survey(shard: Shard, model: Model, plan: Plan) -> Survey:
    scorer, phones = model.gmm_scorer(), PhonePosteriors(model.tree)
    found = Survey([], np.zeros(len(selection.MARGIN_BINS) - 1), np.zeros(2), [])
    for take, lattice, reference in takes_with_lattices(shard, model):
        scorer.adapt(take.environment)
        costs = rescore(scorer, lattice.segments)
        gradients = arc_gradients(plan.criterion, lattice, reference, costs)
        found.accuracies.append(gradients.objective / gradients.phones)
        margins, sizes = np.abs(gradients.advantages), np.abs(gradients.weights)
        found.margins[:] += np.histogram(margins, len(found.margins), (0, selection.MARGIN_BINS[-1]), weights=sizes)[0]
        found.frame_loss[:] += selection.frame_loss(phones.table(lattice, gradients, reference)[1], phones.phones)
        if "ul" in plan.selection:
            found.nbest.append((take.number, selection.nbest_posteriors(lattice, reference, costs)))
    return found


def iterations(model: Model, shards: Sequence[Shard], plan: Plan, unigram: Unigram) -> Iterator[Model]:
    """The model after each iteration. Lattices and finished iterations are kept beside the shards."""
    list(map_shards("lattices", make_lattices, shards, model, unigram))
    start = Mixtures.unpack(model.gmm.gaussians)
    nothing = np.zeros((0, selection.N_BEST))
    progress = Progress(start, before=start, objective=-1e30, damping=plan.damping, margin=0, boosting=nothing)
    for iteration in range(plan.iterations):
        path = shards[0].folder / f"{plan.label}.{iteration + 1}.npz"
        if not path.exists():
            storage.save(path, _iterate(with_mixtures(model, progress.mixtures), shards, plan, iteration, progress))
        progress = storage.load(path, Progress)
        yield with_mixtures(model, progress.mixtures)


def _iterate(model: Model, shards: Sequence[Shard], plan: Plan, iteration: int, progress: Progress) -> Progress:
    chosen, weights = Selection(), [dict[int, Array]() for _ in shards]
    if plan.selection:
        surveys = list(
            map_shards("survey", survey, shards if "ul" in plan.selection else shards[:SURVEYED_SHARDS], model, plan)
        )
        whole = add_up(iter(surveys))
        progress = replace(progress, margin=progress.margin or Selection.margin_of(whole))
        chosen = Selection.plan(plan.selection, iteration, whole, progress.margin)
        if "ul" in plan.selection:
            posteriors = np.array([row for _, row in whole.nbest])
            boosting, values = selection.boost_utterances(
                progress.boosting if iteration else np.ones_like(posteriors[:, 1:]), posteriors
            )
            progress, each = replace(progress, boosting=boosting), iter(values.tolist())
            weights = [{number: next(each) for number, _ in one.nbest} for one in surveys]
    sums = add_up(map_shards(plan.name, gather, list(zip(shards, weights, strict=True)), model, plan.criterion, chosen))
    require(sums.phones, "no utterance has a lattice")
    objective, current, before = sums.objective / sums.phones, progress.mixtures, progress.before
    log.info(
        "%s %d: objective %.4f a phone, numerator %.0f, denominator %.0f",
        plan.name,
        iteration + 1,
        objective,
        *(one[:, 0].sum() for one in sums[:2]),
    )
    if objective < progress.objective:  # the step was too long: take half of it, and shorter ones from now on
        halfway = {
            name: (getattr(current, name) + getattr(before, name)) / 2 for name in ("weights", "means", "variances")
        }
        return replace(progress, mixtures=replace(current, **halfway), damping=2 * progress.damping)
    floor = variance_floor(sums.numerator + sums.denominator)
    updated = extended_baum_welch(
        current, sums.numerator, sums.denominator, sums.likelihood, tau=plan.tau, damping=progress.damping, floor=floor
    )
    return replace(progress, mixtures=updated, before=current, objective=objective)

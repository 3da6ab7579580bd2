"""Trains the second pass's network on a Gaussian model's alignments, by frames and then by sequences."""

import logging
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from itertools import chain, cycle, islice
from math import ceil
from typing import NamedTuple

import numpy as np
import torch
from joblib import effective_n_jobs, parallel_config
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel

from rtasr.acoustic.model import Model, SearchSettings, SecondPass
from rtasr.acoustic.tree import GARBAGE, SILENCE
from rtasr.confidence.classifier import Confidence
from rtasr.ext.acoustic.hybrid import FRAMES_PER_STEP
from rtasr.ext.acoustic.stages import SPAN, SPECTRA
from rtasr.storage import Array
from rtasr.train.corpus.shards import Shard, map_shards
from rtasr.train.corpus.workspace import Workspace
from rtasr.train.neural.learning import Learner, aligned_pdfs, half_precision
from rtasr.train.neural.lfmmi import DenominatorGraph
from rtasr.train.neural.scenes import Example, make_examples
from rtasr.train.neural.utterance import Network, Shape

log = logging.getLogger(__name__)
ROWS, ROW = 8, SPAN  # a batch has so many rows of so many steps; the few examples that are longer are left out
CHUNK = 64  # steps, in which sequence training takes a row
TOGETHER = 2  # batches to an update
SHARDS_MIXED = 4  # in a round, after which there is a checkpoint
PASSES = 4  # rounds that each example serves in, with other masks; making it costs as much as one
AVERAGING = 0.997  # of the weights, for each update
WARM_UP = 0.6  # rounds
MASKED_BANDS, MASKED_STEPS = 5, 2  # at most
COLOURING = 0.15  # in the input's units
COUNTED = 1e8  # labels that a stored network's priors stand for
SETTINGS = SearchSettings(
    beam=80,
    word_beam=65,
    max_active=130,
    lattice_beam=35,
    silence_bonus=0,
    speech_odds=2.5,
    garbage_cost=0.7,
    verifier_weight=0,
    keyword_cost=-20,
    keyword_leeway=130,
)


@dataclass(frozen=True)
class Plan:
    epochs: float = 6
    sequence_share: float = 0.45  # of the training, at its end
    decay_share: float = 0.9  # in which the rate falls to nothing; at a steady rate the loss soon stalls
    rate: float = 3e-3
    seed: int = 0  # a run that carries on from a model needs a new one, to get new examples
    shape: Shape = field(default_factory=Shape)  # of a network that starts afresh


class Batch(NamedTuple):
    inputs: Tensor  # (rows, steps, size)
    pdfs: Tensor  # (rows, steps, frames)
    owners: Tensor  # (rows, steps): another number for each example, and 0 in the gaps that keep them apart


def batches(examples: Sequence[Example], gap: int, random: np.random.Generator | None) -> Iterator[Batch]:
    """Examples end to end. With `random` they are shuffled and masked."""
    waiting, size = [one for one in examples if len(one.inputs) <= ROW], examples[0].inputs.shape[1]
    if random:
        random.shuffle(waiting)
    while waiting:
        inputs, pdfs = np.zeros((ROWS, ROW, size), "f4"), np.full((ROWS, ROW, FRAMES_PER_STEP), SILENCE)
        owners = np.zeros((ROWS, ROW), "i2")
        for row in range(ROWS):
            used = 0
            for place in reversed(range(max(0, len(waiting) - 80), len(waiting))):
                if (end := used + len(waiting[place].inputs)) <= ROW:
                    (inputs[row, used:end], pdfs[row, used:end]), owners[row, used:end] = waiting.pop(place), end
                    if random:
                        _mask(inputs[row, used:end].reshape(end - used, SPECTRA, -1), random)
                    used = end + gap
        yield Batch(*map(torch.from_numpy, (inputs, pdfs, owners)))


def _mask(spectra: Array, random: np.random.Generator) -> None:
    colour = np.interp(np.linspace(0, 3, spectra.shape[2]), range(4), random.normal(0, COLOURING, 4))
    spectra += colour.astype("f4") * (spectra > spectra.min())
    if random.random() < 0.5:
        for first in random.integers(spectra.shape[2], size=2):
            spectra[:, :, first : first + random.integers(MASKED_BANDS + 1)] = 0
        for first in random.integers(len(spectra), size=len(spectra) // 40):
            spectra[first : first + random.integers(MASKED_STEPS + 1), :FRAMES_PER_STEP] = 0


@torch.no_grad()
def _average(means: Sequence[Tensor], values: Sequence[Tensor], count: Tensor | int) -> None:
    """Over the last tenth of the updates at first, so that a short run does not end near where it began."""
    for mean, value in zip(means, values, strict=True):
        mean.lerp_(value, max(1 - AVERAGING, 10 / (10 + int(count))))


def _chunks(rows: Tensor) -> Tensor:
    return rows.view(-1, CHUNK, rows.shape[2])


def _learn(learner: Learner, batch: Batch, denominator: DenominatorGraph | None, device: str) -> None:
    inputs, pdfs, owners = (part.to(device) for part in batch)
    with half_precision(device):
        outputs = learner.network(inputs, owners)
    heard, real = outputs.detach(), owners > 0
    heard[..., SILENCE] += 10 * ~real  # a sequence passes through a gap as silence
    gradients = learner.gradients(_chunks(heard), _chunks(pdfs), denominator)
    outputs.backward(gradients.view(outputs.shape).mul_((real / real.numel()).to(outputs.dtype)[..., None]))


def _updates(
    learner: Learner, coming: Iterator[Batch], denominator: DenominatorGraph | None, device: str, jobs: int
) -> Iterator[int]:
    """Yields the count of batches whenever an update's gradients are ready.

    Each batch has a thread, since these matrices are too small to share among cores.
    """
    threads = min(jobs, TOGETHER) if device == "cpu" else 1
    with ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(jobs // threads,)) as pool:
        group, count = list(islice(coming, TOGETHER)), 0
        while group:
            for batch in group:
                learner.counts += np.bincount(batch.pdfs[batch.owners > 0].ravel(), minlength=len(learner.counts))
            running = [pool.submit(_learn, learner, batch, denominator, device) for batch in group]
            group = list(islice(coming, TOGETHER))
            for one in running:
                one.result()
            yield (count := count + len(running))


@torch.no_grad()
def held_out_errors(network: nn.Module, tests: Sequence[Batch], device: str) -> tuple[float, float]:
    """Over the steps with speech: the cross-entropy, and the share whose best pdf is none of their frames'."""
    totals = np.zeros(3)
    for batch in tests:
        inputs, pdfs, owners = (part.to(device) for part in batch)
        with half_precision(device):
            logs, speech = network(inputs, owners).float().log_softmax(2), pdfs.any(2)
        parts = -logs.gather(2, pdfs).mean(2), (logs.argmax(2, keepdim=True) != pdfs).all(2), speech
        totals += [part[speech].sum().item() for part in parts]
    return totals[0] / max(totals[2], 1), totals[1] / max(totals[2], 1)


def with_second_pass(model: Model, work: Workspace, plan: Plan, keep: Callable[[Model], None] | None = None) -> Model:
    """It carries on from the model's own network if that has one, and resumes after the last finished round.

    `keep` gets the model after each round. The confidence is not fitted here.
    """
    torch.manual_seed(plan.seed)
    device, known, jobs = "cuda" if torch.cuda.is_available() else "cpu", model.second_pass, effective_n_jobs(None)
    inputs, pdfs = SPECTRA * model.features.bands, len(model.stay)
    network = (Network.of(known.network) if known else Network(inputs, pdfs, plan.shape)).to(device)
    average = AveragedModel(network, multi_avg_fn=_average)
    learner, gap = Learner(network, network.hidden_weights, pdfs, average), network.reach
    if known:
        learner.counts = COUNTED * np.exp(known.network.log_priors, dtype=float)
        learner.counts[GARBAGE] = 1
    denominator = DenominatorGraph(aligned_pdfs(model, work), model.stay)
    random, path = np.random.default_rng(plan.seed), work.work / f"second-pass.{plan.seed}.pt"
    order = [work.shards[i] for _ in range(ceil(plan.epochs)) for i in random.permutation(len(work.shards))]
    mixed = max(SHARDS_MIXED, jobs)
    rounds, done = ceil(plan.epochs * len(work.shards) / mixed), learner.resume(path)

    def made(shards: Sequence[Shard], seed: int) -> list[Example]:
        tasks = [(shard, work.utterances(shard)) for shard in shards]
        with parallel_config(n_jobs=jobs):  # which a new thread does not inherit
            found = map_shards(
                "examples", make_examples, tasks, model.features, model.tree, work.material.conditions, seed
            )
            return [example for examples in found for example in examples]

    def result() -> Model:
        assert isinstance(average.module, Network)
        stored = average.module.export(learner.log_priors(True))
        return replace(
            model,
            second_pass=replace(known, network=stored) if known else SecondPass(stored, SETTINGS, Confidence.exact()),
        )

    tests = list(batches(made(work.held_out[:1], 0)[::2], gap, None)) if work.held_out else []
    recent = deque[list[Example]](maxlen=PASSES)
    with ThreadPoolExecutor(1) as maker:
        first = max(0, done + 1 - PASSES) if done < rounds else done
        coming = maker.submit(made, order[first * mixed :][:mixed], 10_000 * plan.seed + first)
        for number in range(first, rounds):
            recent.append(coming.result())
            if number + 1 < rounds:
                coming = maker.submit(made, order[(number + 1) * mixed :][:mixed], 10_000 * plan.seed + number + 1)
            if number < done:
                continue
            examples = list(chain.from_iterable(islice(cycle(recent), PASSES)))
            total = sum(len(one.inputs) + gap for one in examples) / ROWS / ROW
            sequences = denominator if number >= (1 - plan.sequence_share) * rounds else None
            shuffled = batches(examples, gap, np.random.default_rng([plan.seed, number]))
            for count in _updates(learner, shuffled, sequences, device, jobs):
                at = number + min(count / total, 1)
                learner.update(plan.rate * min(at / WARM_UP + 0.02, 1, (1 - at / rounds) / plan.decay_share + 0.005))
                average.update_parameters(network)
            stamp, errors = time.strftime("%H:%M:%S"), held_out_errors(average, tests, device)
            log.info("%s round %d of %d: held-out cross-entropy %.3f, errors %.3f", stamp, number + 1, rounds, *errors)
            learner.save(path, number + 1)
            if keep:
                keep(result())
    return result()

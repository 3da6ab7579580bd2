"""Trains the second pass's network on a Gaussian model's alignments, by frames and then by sequences."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from itertools import chain, islice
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
from rtasr.storage import Array
from rtasr.train.corpus.shards import Shard, map_shards
from rtasr.train.corpus.workspace import Workspace
from rtasr.train.neural.learning import Learner, aligned_pdfs, half_precision
from rtasr.train.neural.lfmmi import DenominatorGraph
from rtasr.train.neural.scenes import Example, make_examples
from rtasr.train.neural.utterance import Network, Shape

log = logging.getLogger(__name__)
CHUNKS, CHUNK = 32, 64  # a batch is one row of so many steps, which sequence training takes in chunks
TOGETHER = 2  # batches to an update
SHARDS_MIXED = 4  # in a round, after which there is a checkpoint
PASSES = 3  # over each round's examples, with other masks; making them costs as much as one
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
    sequence_share: float = 0.3  # of the training, at its end
    decay_share: float = 0.9  # in which the rate falls to nothing; at a steady rate the loss soon stalls
    rate: float = 3e-3
    seed: int = 0  # a run that carries on from a model needs a new one, to get new examples
    shape: Shape = field(default_factory=Shape)  # of a network that starts afresh


class Batch(NamedTuple):
    inputs: Tensor  # (steps, size)
    pdfs: Tensor  # (steps, frames)
    real: Tensor  # (steps, 1): 0 in the gaps that keep examples from hearing each other


def batches(examples: Sequence[Example], gap: int, random: np.random.Generator | None) -> Iterator[Batch]:
    """Examples end to end. With `random` they are shuffled and masked."""
    steps, size = CHUNKS * CHUNK, examples[0].inputs.shape[1]
    waiting = [one for one in examples if len(one.inputs) <= steps]
    if random:
        random.shuffle(waiting)
    while waiting:
        inputs, pdfs = np.zeros((steps, size), "f4"), np.full((steps, FRAMES_PER_STEP), SILENCE)
        real, used = np.zeros((steps, 1), "f4"), 0
        for place in reversed(range(max(0, len(waiting) - 80), len(waiting))):
            if (end := used + len(waiting[place].inputs)) <= steps:
                (inputs[used:end], pdfs[used:end]), real[used:end] = waiting.pop(place), 1
                if random:
                    _mask(inputs[used:end].reshape(end - used, FRAMES_PER_STEP + 2, -1), random)
                used = end + gap
        yield Batch(*map(torch.from_numpy, (inputs, pdfs, real)))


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


def _learn(learner: Learner, batch: Batch, denominator: DenominatorGraph | None, device: str) -> None:
    inputs, pdfs, real = (part.to(device) for part in batch)
    with half_precision(device):
        outputs = learner.network(inputs, real)
    heard = outputs.detach().clone()
    heard[:, SILENCE] += 10 * (1 - real[:, 0])  # a sequence passes through a gap as silence
    gradients = learner.gradients(heard.view(CHUNKS, CHUNK, -1), pdfs.view(CHUNKS, CHUNK, -1), denominator)
    outputs.backward(gradients.flatten(0, 1).mul_((real / len(real)).to(outputs.dtype)))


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
                learner.counts += np.bincount(batch.pdfs[batch.real[:, 0] > 0].ravel(), minlength=len(learner.counts))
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
        inputs, pdfs, real = (part.to(device) for part in batch)
        with half_precision(device):
            logs, speech = network(inputs, real).float().log_softmax(1), pdfs.any(1)
        parts = -logs.gather(1, pdfs).mean(1), (logs.argmax(1)[:, None] != pdfs).all(1), speech
        totals += [part[speech].sum().item() for part in parts]
    return totals[0] / max(totals[2], 1), totals[1] / max(totals[2], 1)


def with_second_pass(model: Model, work: Workspace, plan: Plan, keep: Callable[[Model], None] | None = None) -> Model:
    """It carries on from the model's own network if that has one, and resumes after the last finished round.

    `keep` gets the model after each round. The confidence is not fitted here.
    """
    torch.manual_seed(plan.seed)
    device, known, jobs = "cuda" if torch.cuda.is_available() else "cpu", model.second_pass, effective_n_jobs(None)
    inputs, pdfs = (FRAMES_PER_STEP + 2) * model.features.bands, len(model.stay)
    network = (Network.of(known.network) if known else Network(inputs, pdfs, plan.shape)).to(device)
    average = AveragedModel(network, multi_avg_fn=_average)
    learner, gap = Learner(network, network.blocks.parameters(), pdfs, average), network.reach
    if known:
        learner.counts = COUNTED * np.exp(known.network.log_priors, dtype=float)
        learner.counts[GARBAGE] = 1
    denominator = DenominatorGraph(aligned_pdfs(model, work), model.stay, device)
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
    with ThreadPoolExecutor(1) as maker:
        coming = maker.submit(made, order[done * mixed :][:mixed], 10_000 * plan.seed + done)
        for number in range(done, rounds):
            examples = coming.result()
            if number + 1 < rounds:
                coming = maker.submit(made, order[(number + 1) * mixed :][:mixed], 10_000 * plan.seed + number + 1)
            total = PASSES * sum(len(one.inputs) + gap for one in examples) / CHUNKS / CHUNK
            sequences = denominator if number >= (1 - plan.sequence_share) * rounds else None
            passes = (batches(examples, gap, np.random.default_rng([number, turn])) for turn in range(PASSES))
            for count in _updates(learner, chain.from_iterable(passes), sequences, device, jobs):
                at = number + min(count / total, 1)
                learner.update(plan.rate * min(at / WARM_UP + 0.02, 1, (1 - at / rounds) / plan.decay_share + 0.005))
                average.update_parameters(network)
            stamp, errors = time.strftime("%H:%M:%S"), held_out_errors(average, tests, device)
            log.info("%s round %d of %d: held-out cross-entropy %.3f, errors %.3f", stamp, number + 1, rounds, *errors)
            learner.save(path, number + 1)
            if keep:
                keep(result())
    return result()

"""Trains the second pass's network on a Gaussian model's alignments, by frames and then by sequences."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from joblib import parallel_config
from torch import Tensor, nn
from torch.nn import functional
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from rtasr import storage
from rtasr.acoustic.layers import Layer
from rtasr.acoustic.model import Model
from rtasr.acoustic.tree import SILENCE
from rtasr.acoustic.utterance import Block, UtteranceNetwork
from rtasr.ext.acoustic.hybrid import FRAMES_PER_STEP
from rtasr.storage import Array
from rtasr.train.corpus.shards import Shard, map_shards
from rtasr.train.corpus.workspace import Workspace
from rtasr.train.neural.examples import network_features
from rtasr.train.neural.hybrid import _aligned_pdfs, _log_priors
from rtasr.train.neural.lfmmi import DenominatorGraph
from rtasr.train.neural.scenes import Example, make_examples

log = logging.getLogger(__name__)
CHUNKS, CHUNK = 32, 64  # a batch is one row of so many steps, which sequence training takes in chunks
TOGETHER = 2  # batches to an update
SHARDS_MIXED = 4
PASSES = 3  # over each version of the speech, with other masks
PEAK_RATE, DECAY, AVERAGING = 3e-3, 0.05, 0.997
MASKED_BANDS, MASKED_STEPS = 5, 2  # at most
COLOURING = 0.15  # in the input's units


@dataclass(frozen=True)
class Plan:
    epochs: float = 8
    sequence_share: float = 0.3  # of the training, at its end
    channels: int = 192
    hidden: int = 448
    blocks: int = 8
    taps: int = 7


class Batch(NamedTuple):
    inputs: Tensor  # (steps, size)
    pdfs: Tensor  # (steps, frames)
    real: Tensor  # (steps, 1): 0 in the gaps that keep examples from hearing each other


class _Block(nn.Module):
    def __init__(self, plan: Plan) -> None:
        super().__init__()
        self.filters = nn.Parameter(torch.randn(plan.channels, 1, plan.taps, 1) * 0.25)
        self.filters.data[:, :, plan.taps // 2] += 0.5
        self.widen, self.shrink = nn.Linear(plan.channels, plan.hidden), nn.Linear(plan.hidden, plan.channels)

    def forward(self, values: Tensor, real: Tensor) -> Tensor:
        image = (values * real)[None, :, None].permute(0, 3, 1, 2)  # channels last, which has the fast kernels
        mixed = functional.conv2d(
            image, self.filters, padding=(self.filters.shape[2] // 2, 0), groups=len(self.filters)
        )
        return values + self.shrink(self.widen(_norm(mixed.permute(0, 2, 3, 1).reshape(values.shape))).relu_())


class Network(nn.Module):
    """As `UtteranceNetwork`."""

    def __init__(self, inputs: int, pdfs: int, plan: Plan) -> None:
        super().__init__()
        self.stem, self.head = nn.Linear(inputs, plan.channels), nn.Linear(plan.channels, pdfs)
        self.blocks = nn.ModuleList(_Block(plan) for _ in range(plan.blocks))
        self.register_buffer("counts", torch.ones(pdfs, dtype=torch.float64))

    def forward(self, inputs: Tensor, real: Tensor) -> Tensor:
        values = self.stem(inputs)
        real = real.to(values.dtype)
        for block in self.blocks:
            values = block(values, real)
        return self.head(_norm(values))

    def export(self) -> UtteranceNetwork:
        def packed(layer: nn.Linear) -> Layer:
            return Layer.pack("linear", layer.weight.numpy(force=True).T, layer.bias.numpy(force=True))

        blocks = [
            Block(packed(one.widen), packed(one.shrink), one.filters.numpy(force=True)[:, 0, :, 0].T.copy())
            for one in self.blocks
        ]
        return UtteranceNetwork(
            packed(self.stem), blocks, packed(self.head), _log_priors(self.counts.numpy(force=True))
        )


def _norm(values: Tensor) -> Tensor:
    return functional.layer_norm(values, values.shape[1:])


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


def _learn(network: Network, batch: Batch, denominator: DenominatorGraph | None) -> None:
    with torch.autocast("cpu", torch.bfloat16):
        outputs = network(batch.inputs, batch.real)
    with torch.no_grad():
        network.counts += torch.bincount(batch.pdfs[batch.real[:, 0] > 0].ravel(), minlength=len(network.counts))
        if denominator:
            heard = outputs.clone()
            heard[batch.real[:, 0] == 0, SILENCE] += 10
            shape = (CHUNKS, CHUNK, -1)
            gradients = denominator.gradients(
                heard.view(shape), _log_priors(network.counts.numpy()), batch.pdfs.view(shape)
            )
            gradients = gradients.flatten(0, 1)
        else:
            gradients = outputs.softmax(1)
            gradients.scatter_add_(
                1, batch.pdfs, torch.full(batch.pdfs.shape, -1 / FRAMES_PER_STEP, dtype=gradients.dtype)
            )
        gradients.mul_((batch.real / len(gradients)).to(gradients.dtype))
    outputs.backward(gradients)


@torch.no_grad()
def held_out_loss(network: nn.Module, tests: Sequence[Batch]) -> tuple[float, float]:
    total = wrong = count = 0.0
    for batch in tests:
        with torch.autocast("cpu", torch.bfloat16):
            logs = network(batch.inputs, batch.real).float().log_softmax(1)
        speech = (batch.pdfs > 0).any(1)
        total += -logs.gather(1, batch.pdfs)[speech].mean(1).sum().item()
        wrong += (logs.argmax(1)[:, None] != batch.pdfs).all(1)[speech].sum().item()
        count += speech.sum().item()
    return total / count, wrong / count


def train(gmm: Model, work: Workspace, plan: Plan, publish: Callable) -> None:
    torch.manual_seed(0)
    features = network_features(gmm.features)
    network = Network((FRAMES_PER_STEP + 2) * features.bands, len(gmm.stay), plan)
    average = AveragedModel(network, multi_avg_fn=get_ema_multi_avg_fn(AVERAGING))
    hidden = {weights: None for weights in network.blocks.parameters() if weights.ndim == 2}
    rest = [weights for weights in network.parameters() if weights not in hidden]
    optimisers = [
        torch.optim.Muon(list(hidden), weight_decay=DECAY, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(rest, weight_decay=DECAY, betas=(0.9, 0.98), fused=True),
    ]
    denominator, path, done = DenominatorGraph(_aligned_pdfs(gmm, work), gmm.stay), work.work / "second-pass.pt", 0
    parts = [network, average, *optimisers]
    if path.exists():
        saved = torch.load(path, weights_only=True)
        for part, state in zip(parts, saved["states"], strict=True):
            part.load_state_dict(state)
        done = saved["rounds"]

    def made(shards: Sequence[Shard], seed: int) -> list[Example]:
        jobs = [(shard, work.utterances(shard)) for shard in shards]
        with parallel_config(n_jobs=2):
            results = map_shards("examples", make_examples, jobs, features, gmm.tree, work.material.conditions, seed)
            return [one for some in results for one in some]

    tests = list(batches(made(work.held_out[:1], 0)[::2], plan.taps // 2, None))
    order = [work.shards[i] for epoch in range(99) for i in np.random.default_rng(epoch).permutation(len(work.shards))]
    with ThreadPoolExecutor(1) as maker:
        coming = maker.submit(made, order[done * SHARDS_MIXED :][:SHARDS_MIXED], done)
        number = done
        while True:
            import json

            control = json.load(open("/tmp/w/control.json"))
            rounds = control["rounds"]
            if number >= rounds:
                break
            t0 = time.time()
            examples, random = coming.result(), np.random.default_rng(number)
            t1, c1 = time.time(), time.thread_time()
            coming = maker.submit(made, order[(number + 1) * SHARDS_MIXED :][:SHARDS_MIXED], number + 1)
            total, count = PASSES * sum(len(one.inputs) + 3 for one in examples) / CHUNKS / CHUNK, 0
            for _ in range(PASSES):
                for batch in batches(examples, plan.taps // 2, random):
                    progress, count = number + min(count / total, 1), count + 1
                    _learn(network, batch, denominator if number >= control["sequence_from"] else None)
                    if count % TOGETHER == 0:
                        torch.nn.utils.clip_grad_norm_(network.parameters(), 1)
                        pace = min(
                            progress / 0.6 + 0.02, 1, (rounds - progress) / (rounds - control["decay_from"]) + 0.005
                        )
                        for optimiser in optimisers:
                            optimiser.param_groups[0]["lr"] = PEAK_RATE * pace
                            optimiser.step()
                        network.zero_grad()
                        if count % (4 * TOGETHER) == 0:
                            average.multi_avg_fn = get_ema_multi_avg_fn(AVERAGING**4)
                            average.update_parameters(network)
            number += 1
            log.info(
                "%s round %d of %d: %d batches; waited %.0f s, took %.0f s (cpu %.0f); held-out %.3f %.3f",
                time.strftime("%H:%M:%S"),
                number,
                rounds,
                count,
                t1 - t0,
                time.time() - t1,
                time.thread_time() - c1,
                *held_out_loss(average, tests),
            )
            with storage.replacing(path) as file:
                torch.save({"states": [part.state_dict() for part in parts], "rounds": number}, file)
            publish(average.module.export(), number)

"""Trains a hybrid network on a Gaussian model's alignments, by frames and then by sequences."""

import logging
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import ceil

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from rtasr import storage
from rtasr.acoustic.hybrid import Hybrid
from rtasr.acoustic.model import Model, SearchSettings
from rtasr.acoustic.tree import GARBAGE
from rtasr.ext.acoustic.hybrid import FRAMES_PER_STEP, Inputs
from rtasr.storage import Array
from rtasr.train.corpus.shards import Shard, map_shards
from rtasr.train.corpus.workspace import Workspace
from rtasr.train.neural import networks
from rtasr.train.neural.examples import fresh_examples, network_features
from rtasr.train.neural.lfmmi import DenominatorGraph

log = logging.getLogger(__name__)
CHUNK = 64  # steps
UNSCORED = 5  # at a chunk's start, where the history is zeros
BATCH = 32  # chunks
SHARDS_MIXED = 6
PASSES = 2  # over each epoch's examples, which take half as long to make as to learn from; more for a tiny corpus
LEAST_UPDATES = 600
ENOUGH_UPDATES, MOST_TOGETHER = 3000, 4  # beyond so many, up to four batches share an update, which is costly
SEQUENCE_SHARE = 0.4  # of the training, at its end
PEAK_RATE = 2.5e-3
DECAY = 0.05
GARBAGE_LEAD = 2.0  # nats that any speech is given over speech as a whole, as a good state has about five
SETTINGS = SearchSettings(
    beam=110,
    word_beam=85,
    max_active=220,
    lattice_beam=45,
    silence_bonus=-0.5,
    detector_weight=0.5,
    garbage_cost=2,
    silence_cost=5,
    verifier_weight=3,
)


@dataclass(frozen=True)
class NetworkPlan:
    architecture: str = "cnn"
    epochs: int = 10
    width: int = 384


def train_network(gmm: Model, work: Workspace, plan: NetworkPlan) -> Model:
    """Resumes after the last finished epoch."""
    torch.manual_seed(0)
    inputs, pdfs = Inputs(network_features(gmm.features).transform().T), len(gmm.stay)
    network = networks.build(inputs.size, networks.shapes(plan.architecture, plan.width, pdfs))
    optimisers, denominator = _optimisers(network), DenominatorGraph(_aligned_pdfs(gmm, work), gmm.stay)
    batches = work.hours(work.shards) * 3600 / gmm.features.frame_seconds / FRAMES_PER_STEP / CHUNK / BATCH
    passes = max(PASSES, ceil(LEAST_UPDATES / batches / plan.epochs))
    together = int(np.clip(batches * passes * plan.epochs // ENOUGH_UPDATES, 1, MOST_TOGETHER))
    path, counts, done = work.work / f"{plan.architecture}.{plan.width}.{plan.epochs}.pt", np.ones(pdfs), 0
    parts: list[torch.nn.Module | torch.optim.Optimizer] = [network, *optimisers]
    if path.exists():
        saved = torch.load(path, weights_only=True)
        for part, state in zip(parts, saved["states"], strict=True):
            part.load_state_dict(state)
        counts, done = saved["counts"].numpy(), saved["epochs"]
    for epoch in range(done, plan.epochs):
        losses = []
        for number, (share, rows, labels) in enumerate(_batches(gmm, work, epoch, passes), 1):
            progress = (epoch + share) / plan.epochs
            counts += np.bincount(labels.ravel(), minlength=pdfs)
            sequences = denominator if progress > 1 - SEQUENCE_SHARE else None
            losses.append(_learn(network, torch.from_numpy(rows), torch.from_numpy(labels), counts, sequences))
            if number % together == 0:
                _update(network, optimisers, min(progress / 0.02 + 0.02, 1, (1 - progress) / 0.7 + 0.005))
        network.zero_grad()
        stamp = time.strftime("%H:%M:%S")
        log.info("%s epoch %d of %d: cross-entropy %.3f", stamp, epoch + 1, plan.epochs, np.mean(losses or [0]))
        with storage.replacing(path) as file:
            states = [part.state_dict() for part in parts]
            torch.save({"states": states, "counts": torch.from_numpy(counts), "epochs": epoch + 1}, file)
    return as_model(gmm, network, counts)


def _optimisers(network: torch.nn.Sequential) -> list[torch.optim.Optimizer]:
    """Muon for the hidden layers' matrices, where it learns more from each example than Adam does."""
    hidden = {weights: None for weights in network[:-1].parameters() if weights.ndim == 2}
    rest = [weights for weights in network.parameters() if weights not in hidden]
    return [
        torch.optim.Muon(list(hidden), weight_decay=DECAY, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(rest, weight_decay=DECAY, betas=(0.9, 0.98), fused=True),
    ]


def _update(network: torch.nn.Module, optimisers: Sequence[torch.optim.Optimizer], pace: float) -> None:
    torch.nn.utils.clip_grad_norm_(network.parameters(), 1)
    for optimiser in optimisers:
        optimiser.param_groups[0]["lr"] = PEAK_RATE * pace
        optimiser.step()
    network.zero_grad()


def _learn(
    network: torch.nn.Sequential, rows: Tensor, labels: Tensor, counts: Array, denominator: DenominatorGraph | None
) -> float:
    """Adds a batch's gradient, and returns its cross-entropy. Each step answers for the pdfs of its three frames."""
    with torch.autocast("cpu", torch.bfloat16, enabled=torch.cpu._is_avx512_bf16_supported()):
        outputs, labels = network[-1](network[:-1](rows)[:, UNSCORED:]), labels[:, UNSCORED:]
    with torch.no_grad():
        gradients = outputs.softmax(2)
        loss = -gradients.gather(2, labels).float().clamp(min=1e-30).log().mean()
        if denominator:
            gradients = denominator.gradients(outputs, _log_priors(counts), labels)
        else:
            gradients.scatter_add_(2, labels, torch.full(labels.shape, -1 / FRAMES_PER_STEP, dtype=gradients.dtype))
    outputs.backward(gradients.div_(labels[..., 0].numel()))
    return loss.item()


def _aligned_pdfs(gmm: Model, work: Workspace) -> Iterator[Array]:
    return (take.path["pdfs"].ravel() for shard in work.shards for take in shard.takes(gmm.features, gmm.tree))


def _log_priors(counts: Array) -> Array:
    return np.log(np.maximum(counts / counts.sum(), 1e-6), dtype="f4")


def as_model(gmm: Model, network: torch.nn.Sequential, counts: Array) -> Model:
    features, log_priors = network_features(gmm.features), _log_priors(counts)
    log_priors[GARBAGE] = np.logaddexp.reduce(log_priors[GARBAGE + 1 :]) - GARBAGE_LEAD
    hybrid = Hybrid(networks.export(network), features.transform().T.astype("f4"), log_priors)
    return replace(gmm, features=features, acoustics=hybrid, search=SETTINGS)


def _batches(gmm: Model, work: Workspace, epoch: int, passes: int) -> Iterator[tuple[float, Array, Array]]:
    """How much of the epoch is done, inputs (chunks, steps, size) and labels (chunks, steps, frames)."""
    random = np.random.default_rng(epoch)
    order = [work.shards[i] for i in random.permutation(len(work.shards))]
    groups: Sequence[list[Shard]] = [
        order[first : first + SHARDS_MIXED] for first in range(0, len(order), SHARDS_MIXED)
    ]
    for number, group in enumerate(tqdm(groups, f"epoch {epoch + 1}", leave=False, disable=None)):
        jobs = [(shard, work.utterances(shard)) for shard in group]
        made = list(
            map_shards("examples", fresh_examples, jobs, gmm.features, gmm.tree, work.material.conditions, epoch)
        )
        rows, labels = (np.concatenate(part) for part in zip(*made, strict=True))
        del made
        offsets = random.integers(min(CHUNK, len(rows) // 4 + 1), size=passes)
        starts = np.concatenate([np.arange(offset, len(rows) - CHUNK, CHUNK - UNSCORED) for offset in offsets])
        random.shuffle(starts)
        for first in range(0, len(starts) - 1, BATCH):
            steps = starts[first : first + BATCH, None] + np.arange(CHUNK)
            yield (number + first / len(starts)) / len(groups), rows[steps].astype("f4"), labels[steps].astype(np.int64)

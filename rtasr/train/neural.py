"""Trains a hybrid network on a Gaussian model's alignments, with fresh noise, rooms and speeds in every epoch."""

import logging
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import ceil

import numpy as np
import torch
from tqdm import tqdm

from rtasr import storage
from rtasr.acoustic.model import Model, SearchSettings
from rtasr.acoustic.others import Hybrid
from rtasr.acoustic.tree import GARBAGE
from rtasr.ext.hybrid import FRAMES_PER_STEP, Inputs
from rtasr.storage import Array
from rtasr.train import networks
from rtasr.train.examples import fresh_examples, network_features
from rtasr.train.shards import Shard, map_shards
from rtasr.train.workspace import Workspace

log = logging.getLogger(__name__)
CHUNK = 64  # steps
UNSCORED = 5  # at a chunk's start, where the history is zeros
BATCH = 32  # chunks
SHARDS_MIXED = 6
LEAST_UPDATES = 600
PEAK_RATE = 2.5e-3
DECAY = 0.05
GARBAGE_LEAD = 2.0  # nats that any speech is given over speech as a whole, as a good state has about five
SETTINGS = SearchSettings(
    beam=110,
    word_beam=85,
    max_active=220,
    lattice_beam=45,
    silence_bonus=2,
    word_cost=3,
    silence_cost=5,
    verifier_weight=3,
)


@dataclass(frozen=True)
class NetworkPlan:
    architecture: str = "cnn"
    epochs: int = 20
    width: int = 384


def train_network(gmm: Model, work: Workspace, plan: NetworkPlan) -> Model:
    """Resumes after the last finished epoch."""
    torch.manual_seed(0)
    inputs, pdfs = Inputs(network_features(gmm.features).transform().T), len(gmm.stay)
    network = networks.build(inputs.size, networks.shapes(plan.architecture, plan.width, pdfs))
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=DECAY, betas=(0.9, 0.98), fused=True)
    per_epoch = work.hours(work.shards) * 3600 / gmm.features.frame_seconds / FRAMES_PER_STEP / CHUNK / BATCH
    epochs, counts, done = plan.epochs, np.ones(pdfs), 0
    passes = ceil(LEAST_UPDATES / per_epoch / epochs)  # over each epoch's examples; more than one for a tiny corpus
    path = work.work / f"{plan.architecture}.{plan.width}.{plan.epochs}.pt"
    if path.exists():
        saved = torch.load(path, weights_only=True)
        network.load_state_dict(saved["network"])
        optimiser.load_state_dict(saved["optimiser"])
        counts, done = saved["counts"].numpy(), saved["epochs"]
    for epoch in range(done, epochs):
        losses = []
        for share, rows, labels in _batches(gmm, work, epoch, passes):
            progress = (epoch + share) / epochs
            for group in optimiser.param_groups:
                group["lr"] = PEAK_RATE * min(progress / 0.03 + 0.02, 1, (1 - progress) / 0.7 + 0.005)
            loss = cross_entropy(forward(network, torch.from_numpy(rows)), torch.from_numpy(labels))
            optimiser.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 2)
            optimiser.step()
            losses.append(loss.item())
            counts += np.bincount(labels.ravel(), minlength=pdfs)
        log.info(
            "%s epoch %d of %d: cross-entropy %.3f",
            time.strftime("%H:%M:%S"),
            epoch + 1,
            epochs,
            np.mean(losses or [0]),
        )
        with storage.replacing(path) as file:
            state = {"network": network.state_dict(), "optimiser": optimiser.state_dict()}
            torch.save(state | {"counts": torch.from_numpy(counts), "epochs": epoch + 1}, file)
    return as_model(gmm, network, counts)


def forward(network: torch.nn.Module, rows: torch.Tensor) -> torch.Tensor:
    with torch.autocast("cpu", torch.bfloat16, enabled=torch.cpu._is_avx512_bf16_supported()):
        return network(rows)


def cross_entropy(outputs: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """Each step answers for the pdfs of its three frames."""
    return -outputs[:, UNSCORED:].log_softmax(2).gather(2, labels[:, UNSCORED:]).float().mean()


def as_model(gmm: Model, network: torch.nn.Sequential, counts: Array) -> Model:
    features, log_priors = network_features(gmm.features), np.log(np.maximum(counts / counts.sum(), 1e-6))
    log_priors[GARBAGE] = np.logaddexp.reduce(log_priors[GARBAGE + 1 :]) - GARBAGE_LEAD
    hybrid = Hybrid(networks.export(network), features.transform().T.astype("f4"), log_priors.astype("f4"))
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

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

from rtasr.acoustic.hybrid import Hybrid
from rtasr.acoustic.model import Model, SearchSettings
from rtasr.ext.acoustic.hybrid import FRAMES_PER_STEP, Inputs
from rtasr.storage import Array
from rtasr.train.corpus.shards import Shard, map_shards
from rtasr.train.corpus.workspace import Workspace
from rtasr.train.neural import networks
from rtasr.train.neural.examples import fresh_examples, network_features
from rtasr.train.neural.learning import Learner, aligned_pdfs, half_precision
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
    learner, denominator = (
        Learner(network, network[:-1].parameters(), pdfs),
        DenominatorGraph(aligned_pdfs(gmm, work), gmm.stay),
    )
    batches = work.hours(work.shards) * 3600 / gmm.features.frame_seconds / FRAMES_PER_STEP / CHUNK / BATCH
    passes = max(PASSES, ceil(LEAST_UPDATES / batches / plan.epochs))
    together = int(np.clip(batches * passes * plan.epochs // ENOUGH_UPDATES, 1, MOST_TOGETHER))
    path = work.work / f"{plan.architecture}.{plan.width}.{plan.epochs}.pt"
    for epoch in range(learner.resume(path), plan.epochs):
        losses = []
        for number, (share, rows, labels) in enumerate(_batches(gmm, work, epoch, passes), 1):
            progress = (epoch + share) / plan.epochs
            learner.counts += np.bincount(labels.ravel(), minlength=pdfs)
            sequences = denominator if progress > 1 - SEQUENCE_SHARE else None
            losses.append(_learn(network, learner, torch.from_numpy(rows), torch.from_numpy(labels), sequences))
            if number % together == 0:
                learner.update(PEAK_RATE * min(progress / 0.02 + 0.02, 1, (1 - progress) / 0.7 + 0.005))
        network.zero_grad()
        stamp = time.strftime("%H:%M:%S")
        log.info("%s epoch %d of %d: cross-entropy %.3f", stamp, epoch + 1, plan.epochs, np.mean(losses or [0]))
        learner.save(path, epoch + 1)
    features = network_features(gmm.features)
    hybrid = Hybrid(networks.export(network), features.transform().T.astype("f4"), learner.log_priors(True))
    return replace(gmm, features=features, acoustics=hybrid, search=SETTINGS)


def _learn(
    network: torch.nn.Sequential, learner: Learner, rows: Tensor, labels: Tensor, denominator: DenominatorGraph | None
) -> float:
    """Adds a batch's gradient, and returns its cross-entropy. Each step answers for the pdfs of its three frames."""
    with half_precision("cpu"):
        outputs, labels = network[-1](network[:-1](rows)[:, UNSCORED:]), labels[:, UNSCORED:]
    loss = -outputs.detach().log_softmax(2).gather(2, labels).float().mean()
    outputs.backward(learner.gradients(outputs, labels, denominator).div_(labels[..., 0].numel()))
    return loss.item()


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

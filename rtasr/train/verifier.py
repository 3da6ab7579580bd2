"""Trains the phone verifier: a classifier of whole stretches of frames, as a phone, as noise, or as no single phone."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from math import ceil

import numpy as np
from scipy.special import log_softmax
from tqdm import tqdm

from rtasr.acoustic.confidence import PhoneNetwork
from rtasr.acoustic.layers import Layer
from rtasr.acoustic.model import Model
from rtasr.acoustic.tree import GARBAGE, SILENCE
from rtasr.ext.verifier import INPUTS, Describer
from rtasr.storage import Array
from rtasr.train.shards import Shard, Take

log = logging.getLogger(__name__)
CEPSTRA = 16
BATCH = 512
EPOCHS = 3
LEAST_STEPS = 500
SHARDS_MIXED = 3
LEARNING_RATE = 2e-3
DECAY = 0.03
STRAY_SHARE = 0.5  # stretches at random places, for each true phone
SAME_PHONE, NO_PHONE = 0.7, 0.45  # overlap over union, above and below which a stretch is or is not a phone


def examples(take: Take, random: np.random.Generator) -> tuple[Array, Array]:
    """Spans and their labels: each phone, its ends a little off as a search's are, and some stretches at random."""
    path = take.path[take.path["end"] > take.path["start"]]
    phones = path[path["unit"] >> 2 > GARBAGE]
    starts, ends = (phones[side] + random.integers(-1, 2, len(phones)) for side in ("start", "end"))
    spans = np.column_stack([starts, np.maximum(ends, starts + 3)])
    firsts = random.integers(0, take.length, ceil(STRAY_SHARE * len(phones)) + 1)
    lasts = firsts + np.rint(3 * np.exp(random.uniform(0, 2.4, len(firsts)))).astype(int)
    shared = np.minimum(lasts[:, None], phones["end"]) - np.maximum(firsts[:, None], phones["start"])
    likeness = shared / (np.maximum(lasts[:, None], phones["end"]) - np.minimum(firsts[:, None], phones["start"]))
    best, spoken = likeness.max(axis=1, initial=0), shared.clip(0).sum(axis=1) > (lasts - firsts) / 3
    labels = np.where(spoken, GARBAGE, SILENCE)
    if len(phones):
        labels = np.where(best > SAME_PHONE, phones["unit"][likeness.argmax(axis=1)] >> 2, labels)
    clear = (best > SAME_PHONE) | (best < NO_PHONE)
    return np.vstack([spans, np.column_stack([firsts, lasts])[clear]]).astype("i4"), np.append(phones["unit"] >> 2, labels[clear])


class Perceptron:
    """Rectified layers and a softmax, trained by AdamW."""

    def __init__(self, sizes: Sequence[int], random: np.random.Generator) -> None:
        self.weights = [(random.standard_normal(shape) * np.sqrt(2 / shape[0])).astype("f4") for shape in pairwise(sizes)]
        self.biases = [np.zeros(size, "f4") for size in sizes[1:]]
        self.moments = [np.zeros((2, *values.shape), "f4") for values in self.weights + self.biases]
        self.steps = 0

    def activations(self, inputs: Array) -> list[Array]:
        found = [inputs]
        for layer, (weights, biases) in enumerate(zip(self.weights, self.biases, strict=True), 1):
            found.append(found[-1] @ weights + biases)
            if layer < len(self.weights):
                np.maximum(found[-1], 0, out=found[-1])
        return found

    def gradients(self, inputs: Array, labels: Array) -> tuple[float, list[Array]]:
        """The mean cross-entropy, and its slope in the weights and then the biases."""
        *hidden, outputs = self.activations(inputs)
        logs, rows = log_softmax(outputs, axis=1), np.arange(len(labels))
        slope = np.exp(logs) / len(labels)
        slope[rows, labels] -= 1 / len(labels)
        of_weights, of_biases = [], []
        for layer in reversed(range(len(hidden))):
            of_weights.append(hidden[layer].T @ slope)
            of_biases.append(slope.sum(axis=0))
            slope = (slope @ self.weights[layer].T) * (hidden[layer] > 0) if layer else slope
        return float(-logs[rows, labels].mean()), of_weights[::-1] + of_biases[::-1]

    def learn(self, inputs: Array, labels: Array, rate: float) -> float:
        loss, gradients = self.gradients(inputs, labels)
        self.steps += 1
        size = rate * (1 - 0.99**self.steps) ** 0.5 / (1 - 0.9**self.steps)
        for values, gradient, (mean, square) in zip(self.weights + self.biases, gradients, self.moments, strict=True):
            mean += 0.1 * (gradient + 1e-20 - mean)  # the constants keep a dead unit's moments from turning denormal
            square += 0.01 * (gradient * gradient + 1e-16 - square)
            values -= size * mean / np.sqrt(square) + rate * DECAY * values
        return loss


def with_verifier(model: Model, shards: Sequence[Shard], unseen: Sequence[Shard]) -> Model:
    """`unseen` shards, which are aligned too, show what each phone typically scores."""
    random, count = np.random.default_rng(0), min(model.features.cepstra, CEPSTRA)
    plain = Describer(np.zeros(count), np.ones(count))
    sample = next(_batches(model, plain, shards[:SHARDS_MIXED], random, 1 << 30))[0]
    center, scale = sample[:, :count].mean(axis=0), 1 / (sample[:, :count].std(axis=0) + 1e-6)
    describer, per_epoch = Describer(center, scale), len(sample) * len(shards) / len(shards[:SHARDS_MIXED])
    hidden = (512, 384, 256) if per_epoch > 1e6 else (256, 128) if per_epoch > 1e5 else (128,)
    network, epochs = Perceptron((INPUTS, *hidden, len(model.tree.phones)), random), max(EPOCHS, ceil(LEAST_STEPS * BATCH / per_epoch))
    steps, losses = epochs * ceil(per_epoch / BATCH), []
    with tqdm(desc="verifier", total=steps, leave=False, disable=None) as progress:
        for _ in range(epochs):
            for inputs, labels in _batches(model, describer, [shards[i] for i in random.permutation(len(shards))], random, BATCH):
                rate = LEARNING_RATE * min((network.steps + 1) / 100, max(1 - network.steps / steps, 0.01))
                losses.append(network.learn(inputs, labels, rate))
                progress.update()
    totals, counts = np.zeros((2, len(model.tree.phones)))
    for inputs, labels in _batches(model, describer, unseen or shards[:SHARDS_MIXED], random, 8192):
        np.add.at(totals, labels, log_softmax(network.activations(inputs)[-1], axis=1)[np.arange(len(labels)), labels])
        np.add.at(counts, labels, 1)
    mean = totals.sum() / counts.sum()
    log.info("  cross-entropy %.3f in training, %.3f on other speakers", np.mean(losses[-100:]), -mean)
    kinds = ["relu"] * len(hidden) + ["linear"]
    layers = [Layer.pack(*layer) for layer in zip(kinds, network.weights, network.biases, strict=True)]
    phones = PhoneNetwork(layers, center, scale, ((totals + 10 * mean) / (counts + 10)).astype("f4"))
    return replace(model, confidence=replace(model.confidence, phones=phones))


def _batches(model: Model, describer: Describer, shards: Sequence[Shard], random: np.random.Generator, size: int) -> Iterator[tuple[Array, Array]]:
    for first in range(0, len(shards), SHARDS_MIXED):
        rows, targets = [np.zeros((0, INPUTS), "f4")], [np.zeros(0, int)]
        for shard in shards[first : first + SHARDS_MIXED]:
            for take in shard.takes(model.features, model.tree):
                spans, labels = examples(take, random)
                rows.append(describer.rows(take.environment, spans))
                targets.append(labels)
        inputs, labels = np.concatenate(rows), np.concatenate(targets)
        order = random.permutation(len(labels))
        for chosen in np.array_split(order, ceil(len(order) / size)) if len(order) else ():
            yield inputs[chosen], labels[chosen]

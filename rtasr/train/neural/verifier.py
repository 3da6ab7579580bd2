"""Trains the phone verifier: a classifier of whole stretches of frames, as a phone, as noise, or as no single phone."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from math import ceil

import numpy as np
from scipy.special import log_softmax

from rtasr.acoustic.model import Model
from rtasr.acoustic.tree import GARBAGE, SILENCE, phone_of
from rtasr.confidence.classifier import PhoneNetwork
from rtasr.ext.confidence.verifier import INPUTS, Describer
from rtasr.storage import Array
from rtasr.train.corpus.shards import Shard, Take
from rtasr.train.neural.perceptron import BATCH, LEAST_STEPS, Perceptron, shuffled_batches

log = logging.getLogger(__name__)
CEPSTRA = 16
EPOCHS = 3
SHARDS_MIXED = 3
STRAY_SHARE = 0.5  # stretches at random places, for each true phone
SAME_PHONE, NO_PHONE = 0.7, 0.45  # overlap over union, above and below which a stretch is or is not a phone


def examples(take: Take, random: np.random.Generator) -> tuple[Array, Array]:
    """Spans and their labels: each phone, its ends a little off as a search's are, and some stretches at random."""
    path = take.path[take.path["end"] > take.path["start"]]
    phones = path[phone_of(path["unit"]) > GARBAGE]
    starts, ends = (phones[side] + random.integers(-1, 2, len(phones)) for side in ("start", "end"))
    spans = np.column_stack([starts, np.maximum(ends, starts + 3)])
    firsts = random.integers(0, take.length, ceil(STRAY_SHARE * len(phones)) + 1)
    lasts = firsts + np.rint(3 * np.exp(random.uniform(0, 2.4, len(firsts)))).astype(int)
    shared = np.minimum(lasts[:, None], phones["end"]) - np.maximum(firsts[:, None], phones["start"])
    likeness = shared / (np.maximum(lasts[:, None], phones["end"]) - np.minimum(firsts[:, None], phones["start"]))
    best, spoken = likeness.max(axis=1, initial=0), shared.clip(0).sum(axis=1) > (lasts - firsts) / 3
    labels = np.where(spoken, GARBAGE, SILENCE)
    if len(phones):
        labels = np.where(best > SAME_PHONE, phone_of(phones["unit"][likeness.argmax(axis=1)]), labels)
    clear = (best > SAME_PHONE) | (best < NO_PHONE)
    return np.vstack([spans, np.column_stack([firsts, lasts])[clear]]).astype("i4"), np.append(
        phone_of(phones["unit"]), labels[clear]
    )


def with_verifier(model: Model, shards: Sequence[Shard], unseen: Sequence[Shard]) -> Model:
    """`unseen` shards, which are aligned too, show what each phone typically scores."""
    random, count = np.random.default_rng(0), min(model.features.cepstra, CEPSTRA)
    sample = _examples_of(model, Describer(np.zeros(count), np.ones(count)), shards[:SHARDS_MIXED], random)[0][
        :, :count
    ]
    center, scale = sample.mean(axis=0), 1 / (sample.std(axis=0) + 1e-6)
    describer = Describer(center, scale)
    per_epoch = ceil(len(sample) * len(shards) / len(shards[:SHARDS_MIXED]) / BATCH)
    hidden = (512, 384, 256) if per_epoch > 2000 else (256, 128) if per_epoch > 200 else (128,)
    network = Perceptron((INPUTS, *hidden, len(model.tree.phones)), random)
    epochs = max(EPOCHS, ceil(LEAST_STEPS / per_epoch))
    order = [shards[i] for _ in range(epochs) for i in random.permutation(len(shards))]
    groups = (
        _examples_of(model, describer, order[first : first + SHARDS_MIXED], random)
        for first in range(0, len(order), SHARDS_MIXED)
    )
    loss = network.train(
        "verifier", (batch for group in groups for batch in shuffled_batches(*group, random)), epochs * per_epoch
    )
    totals, counts = np.zeros((2, len(model.tree.phones)))
    for inputs, labels in shuffled_batches(
        *_examples_of(model, describer, unseen or shards[:SHARDS_MIXED], random), random
    ):
        np.add.at(totals, labels, log_softmax(network.activations(inputs)[-1], axis=1)[np.arange(len(labels)), labels])
        np.add.at(counts, labels, 1)
    mean = totals.sum() / counts.sum()
    log.info("  cross-entropy %.3f in training, %.3f on held-out speech", loss, -mean)
    phones = PhoneNetwork(network.layers(), center, scale, ((totals + 10 * mean) / (counts + 10)).astype("f4"))
    return replace(model, confidence=replace(model.confidence, phones=phones))


def _examples_of(
    model: Model, describer: Describer, shards: Sequence[Shard], random: np.random.Generator
) -> tuple[Array, Array]:
    rows, targets = [np.zeros((0, INPUTS), "f4")], [np.zeros(0, int)]
    for shard in shards:
        for take in shard.takes(model.features, model.tree):
            spans, labels = examples(take, random)
            rows.append(describer.rows(take.environment, spans))
            targets.append(labels)
    return np.concatenate(rows), np.concatenate(targets)

"""Fits the second pass's network to one voice, in numpy, by moving only its first layer.

That layer sees spectra and knows no words, so a few words do little harm to the others. The targets mix
each step's aligned pdf with the network's own posteriors, which is KL regularisation towards the network as it was.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rtasr.acoustic.layers import Layer
from rtasr.acoustic.model import Model
from rtasr.audio.manifest import Utterance
from rtasr.ext.acoustic.hybrid import FRAMES_PER_STEP
from rtasr.search.alignment import best_path
from rtasr.search.second_pass import Recording
from rtasr.storage import Array, require
from rtasr.train.corpus.align import transcript_graph
from rtasr.train.corpus.augment import Augmenter, Conditions
from rtasr.train.corpus.shards import per_frame
from rtasr.train.neural.float_network import FloatNetwork

CONDITIONS = Conditions(snr=(8, 30), room_share=0.2, dry_share=1, speed_range=0.06, babbles=1)
EPOCHS, BATCH, MOST_UPDATES = 8, 150, 600  # a batch is in steps
CLEAN_SHARE = 0.6
RATE = 1e-3  # Adam's, at first
# This share of the recordings is also heard backwards, with no target but the network's own. Otherwise it learns that
# whatever this voice says is one of the recorded words.
BACKWARDS_SHARE = 0.5
TRUST = 0.3  # the share of the network's own posteriors in the targets


class Example(NamedTuple):
    inputs: Array  # (steps, size)
    targets: Array  # (steps, pdfs)


def with_adapted_network(model: Model, utterances: Sequence[Utterance]) -> Model:
    stored, random = model.second_pass, np.random.default_rng(0)
    assert stored
    network, recordings = FloatNetwork(stored.network), [(one.audio(), one.text) for one in utterances]
    augmenter = Augmenter(CONDITIONS, [samples for samples, _ in recordings], random)
    steps = sum(len(samples) for samples, _ in recordings) / model.features.step / FRAMES_PER_STEP
    updates = min(int(EPOCHS * steps / BATCH) + 1, MOST_UPDATES)
    examples = _examples(model, recordings, augmenter)
    mean, square = np.zeros((2, *network.stem.shape), "f4")
    for update in range(1, updates + 1):
        gradient = _gradient(network, examples)
        mean, square = 0.9 * mean + 0.1 * gradient, 0.99 * square + 0.01 * gradient**2
        direction = mean / (1 - 0.9**update) / (np.sqrt(square / (1 - 0.99**update)) + 1e-8)
        network.stem -= RATE * (1 - (update - 1) / updates) * direction
    stem = Layer.pack("linear", network.stem[:-1], network.stem[-1])
    return replace(model, second_pass=replace(stored, network=replace(stored.network, stem=stem)))


def _examples(model: Model, recordings: list[tuple[Array, str]], augmenter: Augmenter) -> Iterator[Example]:
    """Without end: the recordings in random order, some in fresh noise, each aligned by the network as it was."""
    graphs = {text: transcript_graph(model, text) for _, text in recordings}
    while True:
        aligned = 0
        for number in augmenter.random.permutation(len(recordings)):
            samples, text = recordings[number]
            clean = augmenter.random.random() < CLEAN_SHARE
            heard = Recording(model, samples if clean else augmenter(samples).samples)
            if (path := best_path(graphs[text], heard.scorer, 0, heard.frames)) is not None:
                pdfs = per_frame(path, path["pdfs"].astype("i4"), FRAMES_PER_STEP * len(heard.inputs))
                targets = TRUST * heard.scorer.posteriors()
                targets[np.arange(len(targets)), pdfs[1::FRAMES_PER_STEP]] += 1 - TRUST
                aligned += 1
                yield Example(heard.inputs, targets)
            if augmenter.random.random() < BACKWARDS_SHARE:
                other = Recording(model, samples[::-1].copy())
                yield Example(other.inputs, other.scorer.posteriors())
        require(aligned, "no recording fits its transcript")


def _gradient(network: FloatNetwork, examples: Iterator[Example]) -> Array:
    """Of the cross-entropy of the next batch."""
    total, steps = np.zeros_like(network.stem), 0
    while steps < BATCH:
        inputs, targets = next(examples)
        posteriors, backward = network.forward(inputs)
        total += backward(posteriors - targets)
        steps += len(inputs)
    return total

"""Fits the second pass's network to one voice, in numpy, by moving only its first layer.

That layer sees spectra and knows no words, so a few words do little harm to the others. The targets mix
each step's aligned pdf with the network's own posteriors, which is KL regularisation towards the network as it was.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from rtasr.acoustic.layers import Layer
from rtasr.acoustic.model import Model
from rtasr.acoustic.utterance import UtteranceNetwork
from rtasr.audio.manifest import Utterance
from rtasr.ext.acoustic.hybrid import FRAMES_PER_STEP
from rtasr.search.alignment import best_path
from rtasr.search.second_pass import Recording
from rtasr.storage import Array, require
from rtasr.train.corpus.align import transcript_graph
from rtasr.train.corpus.augment import Augmenter, Conditions
from rtasr.train.corpus.shards import per_frame

CONDITIONS = Conditions(snr=(8, 30), room_share=0.2, dry_share=1, speed_range=0.06, babbles=1)
EPOCHS, BATCH, MOST_UPDATES = 8, 150, 600  # a batch is in steps
CLEAN_SHARE = 0.6
RATE = 1e-3  # Adam's, at first
TRUST = 0.3  # the share of the network's own posteriors in the targets


class Example(NamedTuple):
    inputs: Array  # (steps, size)
    targets: Array  # (steps, pdfs)


class FloatNetwork:
    """`UtteranceNetwork` with float weights, and the gradient for its stem."""

    def __init__(self, stored: UtteranceNetwork) -> None:
        self.stem, self.head = _floats(stored.stem), _floats(stored.head)
        self.blocks = [(block.filters, _floats(block.widen), _floats(block.shrink)) for block in stored.blocks]

    def forward(self, inputs: Array, real: Array) -> tuple[Array, list[tuple[Array, ...]]]:
        """The posteriors, and what `backward` needs. Where `real` (steps, 1) is 0, the filters read zeros."""
        values, tape = _affine(inputs, self.stem), list[tuple[Array, ...]]()
        for filters, widen, shrink in self.blocks:
            normed, gains = _norm(_filtered(values * real, filters))
            hidden = np.maximum(_affine(normed, widen), 0)
            values = values + _affine(hidden, shrink)
            tape.append((normed, gains, hidden))
        tape.append(_norm(values))
        return softmax(_affine(tape[-1][0], self.head), axis=1), tape

    def backward(self, inputs: Array, real: Array, tape: list[tuple[Array, ...]], errors: Array) -> Array:
        """The stem's gradient, given that of the head's outputs."""
        gradient = _norm_gradient(errors @ self.head[:-1].T, *tape[-1])
        for (filters, widen, shrink), (normed, gains, hidden) in zip(self.blocks[::-1], tape[-2::-1], strict=True):
            inner = ((gradient @ shrink[:-1].T) * (hidden > 0)) @ widen[:-1].T
            gradient += _filtered(_norm_gradient(inner, normed, gains), filters[::-1]) * real
        return np.vstack([inputs.T @ gradient, gradient.sum(axis=0)])


def with_adapted_network(model: Model, utterances: Sequence[Utterance]) -> Model:
    stored, random = model.second_pass, np.random.default_rng(0)
    assert stored
    network, recordings = FloatNetwork(stored.network), [(one.audio(), one.text) for one in utterances]
    augmenter = Augmenter(CONDITIONS, [samples for samples, _ in recordings], random)
    steps = sum(len(samples) for samples, _ in recordings) / model.features.step / FRAMES_PER_STEP
    updates = min(int(EPOCHS * steps / BATCH) + 1, MOST_UPDATES)
    examples, reach = _examples(model, recordings, augmenter), len(stored.network.blocks[0].filters) // 2
    mean, square = np.zeros((2, *network.stem.shape), "f4")
    for update in range(1, updates + 1):
        inputs, real, targets = _batch(examples, reach)
        posteriors, tape = network.forward(inputs, real)
        gradient = network.backward(inputs, real, tape, (posteriors - targets) * real)  # of the cross-entropy
        mean, square = 0.9 * mean + 0.1 * gradient, 0.99 * square + 0.01 * gradient**2
        direction = mean / (1 - 0.9**update) / (np.sqrt(square / (1 - 0.99**update)) + 1e-8)
        network.stem -= RATE * (1 - (update - 1) / updates) * direction
    stem = Layer.pack("linear", network.stem[:-1], network.stem[-1])
    return replace(model, second_pass=replace(stored, network=replace(stored.network, stem=stem)))


def _examples(model: Model, recordings: list[tuple[Array, str]], augmenter: Augmenter) -> Iterator[Example]:
    """Without end: the recordings in random order, some in fresh noise, each aligned by the network as it was."""
    assert model.second_pass
    head = model.second_pass.network.head.dense
    graphs = {text: transcript_graph(model, text) for _, text in recordings}
    while True:
        aligned = 0
        for number in augmenter.random.permutation(len(recordings)):
            samples, text = recordings[number]
            clean = augmenter.random.random() < CLEAN_SHARE
            heard = Recording(model, samples if clean else augmenter(samples).samples)
            if (path := best_path(graphs[text], heard.scorer, 0, heard.frames)) is not None:
                pdfs = per_frame(path, path["pdfs"].astype("i4"), FRAMES_PER_STEP * len(heard.inputs))
                targets = TRUST * softmax(head.run(heard.hidden), axis=1)
                targets[np.arange(len(targets)), pdfs[1::FRAMES_PER_STEP]] += 1 - TRUST
                aligned += 1
                yield Example(heard.inputs, targets)
        require(aligned, "no recording fits its transcript")


def _batch(examples: Iterator[Example], reach: int) -> list[Array]:
    """Inputs, `real` and targets, with a gap after each example that the filters cannot reach across."""
    parts, size = [], 0
    while size < BATCH:
        inputs, targets = next(examples)
        real = np.ones((len(inputs), 1), "f4")
        parts.append([np.pad(one, ((0, reach), (0, 0))) for one in (inputs, real, targets)])
        size += len(inputs)
    return [np.vstack(column) for column in zip(*parts, strict=True)]


def _floats(layer: Layer) -> Array:
    """The weights, with the biases as a last row."""
    return np.vstack([layer.weights * layer.scales, layer.biases])


def _affine(values: Array, layer: Array) -> Array:
    return values @ layer[:-1] + layer[-1]


def _filtered(values: Array, filters: Array) -> Array:
    reach = len(filters) // 2
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(values, ((reach, reach), (0, 0))), len(values), axis=0)
    return np.einsum("kct,kc->tc", windows, filters)


def _norm(values: Array) -> tuple[Array, Array]:
    gains = 1 / np.sqrt(values.var(axis=1, keepdims=True) + 1e-5)
    return (values - values.mean(axis=1, keepdims=True)) * gains, gains


def _norm_gradient(gradient: Array, normed: Array, gains: Array) -> Array:
    """For y = gain (x - mean x): dx = gain (dy - mean dy - y mean(y dy))."""
    along = (gradient * normed).mean(axis=1, keepdims=True)
    return gains * (gradient - gradient.mean(axis=1, keepdims=True) - normed * along)

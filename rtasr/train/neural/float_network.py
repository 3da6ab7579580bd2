"""The second pass's network in numpy, with the gradient of its stem, so that adapting needs no PyTorch.

Each part returns what it computes, and a function that takes the gradient of that to the gradient of its input.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import softmax

from rtasr.acoustic.layers import Layer
from rtasr.acoustic.utterance import UtteranceNetwork
from rtasr.ext.acoustic.stages import HOP, NEIGHBOURS, PATCH, SPAN, SPECTRA
from rtasr.storage import Array

Step = tuple[Array, Callable[[Array], Array]]


class FloatNetwork:
    def __init__(self, stored: UtteranceNetwork) -> None:
        self.stem, self._head = _floats(stored.stem), _floats(stored.head)
        self._convolved: Callable[[Array], Array] | None = None
        if front := stored.convolution:
            layers = map(_floats, (front.first, front.second, front.project))
            self._convolved = partial(_convolved, front.places, *layers)
        self._stages: list[Callable[[Array], Step]] = []
        for block in stored.blocks:
            if one := block.attention:
                self._stages.append(partial(_attention, _floats(one.split), _floats(one.merge), one.heads))
            self._stages.append(partial(_feed_forward, block.filters, _floats(block.widen), _floats(block.shrink)))

    def forward(self, inputs: Array) -> Step:
        """The posteriors. The function takes the gradient of the head's outputs, and gives the stem's."""
        values, tape = _affine(inputs, self.stem), []
        if self._convolved:
            values += self._convolved(inputs)
        for stage in self._stages:
            added, back = stage(values)
            values = values + added
            tape.append(back)
        normed, through_norm = _norm(values)

        def backward(errors: Array) -> Array:
            gradient = through_norm(errors @ self._head[:-1].T)
            for back in reversed(tape):
                gradient += back(gradient)
            return np.vstack([inputs.T @ gradient, gradient.sum(axis=0)])

        return softmax(_affine(normed, self._head), axis=1), backward


def _convolved(places: Array, first: Array, second: Array, project: Array, inputs: Array) -> Array:
    def patches(values: Array, size: int, hop: int) -> Array:
        padded = np.pad(values, [(0, 0), 2 * ((size - hop) // 2,), (0, 0)])
        return sliding_window_view(padded, size, axis=1)[:, ::hop].swapaxes(2, 3).reshape(-1, size * values.shape[2])

    maps = _affine(patches(inputs.reshape(len(inputs), SPECTRA, -1).swapaxes(1, 2), PATCH, HOP), first)
    maps = np.maximum(maps.reshape(-1, *places.shape) + places, 0)
    maps = np.maximum(_affine(patches(maps, NEIGHBOURS, 1), second), 0)
    return _affine(maps.reshape(len(inputs), -1), project)


def _attention(split: Array, merge: Array, heads: int, values: Array) -> Step:
    (normed, through_norm), steps, spans = _norm(values), len(values), np.arange(len(values)) // SPAN
    queries, keys, contents = _affine(normed, split).reshape(steps, 3, heads, -1).transpose(1, 2, 0, 3)
    scale, near = queries.shape[2] ** -0.5, np.abs(spans[:, None] - spans) <= 1
    weights = softmax(np.where(near, scale * queries @ keys.swapaxes(1, 2), -np.inf), axis=2)

    def back(gradient: Array) -> Array:
        """For w = softmax(s): ds = w (dw - sum(w dw))."""
        mixed = (gradient @ merge[:-1].T).reshape(steps, heads, -1).swapaxes(0, 1)
        scores = weights * (mixed @ contents.swapaxes(1, 2))
        scores = scale * (scores - weights * scores.sum(axis=2, keepdims=True))
        parts = np.array([scores @ keys, scores.swapaxes(1, 2) @ queries, weights.swapaxes(1, 2) @ mixed])
        return through_norm(parts.transpose(2, 0, 1, 3).reshape(steps, -1) @ split[:-1].T)

    return _affine((weights @ contents).swapaxes(0, 1).reshape(steps, -1), merge), back


def _feed_forward(filters: Array, widen: Array, shrink: Array, values: Array) -> Step:
    normed, through_norm = _norm(_filtered(values, filters))
    hidden = np.maximum(_affine(normed, widen), 0)

    def back(gradient: Array) -> Array:
        return _filtered(through_norm(((gradient @ shrink[:-1].T) * (hidden > 0)) @ widen[:-1].T), filters[::-1])

    return _affine(hidden, shrink), back


def _norm(values: Array) -> Step:
    gains = 1 / np.sqrt(values.var(axis=1, keepdims=True) + 1e-5)
    normed = (values - values.mean(axis=1, keepdims=True)) * gains

    def back(gradient: Array) -> Array:
        """For y = gain (x - mean x): dx = gain (dy - mean dy - y mean(y dy))."""
        along = (gradient * normed).mean(axis=1, keepdims=True)
        return gains * (gradient - gradient.mean(axis=1, keepdims=True) - normed * along)

    return normed, back


def _filtered(values: Array, filters: Array) -> Array:
    reach = len(filters) // 2
    windows = sliding_window_view(np.pad(values, ((reach, reach), (0, 0))), len(values), axis=0)
    return np.einsum("kct,kc->tc", windows, filters)


def _floats(layer: Layer) -> Array:
    """The weights, with the biases as a last row."""
    return np.vstack([layer.weights * layer.scales, layer.biases])


def _affine(values: Array, layer: Array) -> Array:
    return values @ layer[:-1] + layer[-1]

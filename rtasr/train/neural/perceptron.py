"""A small classifier in numpy, so that training a Gaussian model needs no PyTorch."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np
from scipy.special import log_softmax
from tqdm import tqdm

from rtasr.acoustic.layers import Layer
from rtasr.storage import Array

BATCH = 512
LEAST_STEPS = 500
LEARNING_RATE = 2e-3
DECAY = 0.03


class Perceptron:
    """Rectified layers and a softmax, trained by AdamW."""

    def __init__(self, sizes: Sequence[int], random: np.random.Generator) -> None:
        self.weights = [
            (random.standard_normal(shape) * np.sqrt(2 / shape[0])).astype("f4") for shape in pairwise(sizes)
        ]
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
        """The mean cross-entropy, and its gradient in the weights and then the biases.

        At the output g = (softmax - one-hot) / rows, (rows, classes). A layer with input h has dW = h' g and
        db = sum g, and passes back g W' where h > 0.
        """
        *hidden, outputs = self.activations(inputs)
        logs, rows = log_softmax(outputs, axis=1), np.arange(len(labels))
        gradient = np.exp(logs) / len(labels)
        gradient[rows, labels] -= 1 / len(labels)
        of_weights, of_biases = [], []
        for layer in reversed(range(len(hidden))):
            of_weights.append(hidden[layer].T @ gradient)
            of_biases.append(gradient.sum(axis=0))
            gradient = (gradient @ self.weights[layer].T) * (hidden[layer] > 0) if layer else gradient
        return float(-logs[rows, labels].mean()), of_weights[::-1] + of_biases[::-1]

    def learn(self, inputs: Array, labels: Array, rate: float) -> float:
        """m and s are running means of g and g^2; w -= rate (m / sqrt(s) + DECAY w), with their start at 0 undone."""
        loss, gradients = self.gradients(inputs, labels)
        self.steps += 1
        size = rate * (1 - 0.99**self.steps) ** 0.5 / (1 - 0.9**self.steps)
        for values, gradient, (mean, square) in zip(self.weights + self.biases, gradients, self.moments, strict=True):
            mean += 0.1 * (gradient + 1e-20 - mean)  # the constants keep a dead unit's moments from turning denormal
            square += 0.01 * (gradient * gradient + 1e-16 - square)
            values -= size * mean / np.sqrt(square) + rate * DECAY * values
        return loss

    def train(self, title: str, batches: Iterable[tuple[Array, Array]], steps: int) -> float:
        """Returns the cross-entropy near the end."""
        losses = []
        for inputs, labels in tqdm(batches, title, steps, leave=False, disable=None):
            rate = LEARNING_RATE * min((self.steps + 1) / 100, max(1 - self.steps / steps, 0.01))
            losses.append(self.learn(inputs, labels, rate))
        return float(np.mean(losses[-100:]))

    def layers(self) -> list[Layer]:
        kinds = ["relu"] * (len(self.weights) - 1) + ["linear"]
        return [Layer.pack(*layer) for layer in zip(kinds, self.weights, self.biases, strict=True)]


def shuffled_batches(inputs: Array, labels: Array, random: np.random.Generator) -> Iterable[tuple[Array, Array]]:
    order = random.permutation(len(labels))
    for first in range(0, len(order), BATCH):
        yield inputs[order[first : first + BATCH]].astype("f4", copy=False), labels[order[first : first + BATCH]]

"""A network's layers as they are stored: a byte a weight, with a scale for each output."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rtasr.ext.acoustic.dense import Dense
from rtasr.ext.acoustic.network import Network
from rtasr.ext.simd.kernels import matrix
from rtasr.ext.stream.vad import INPUTS, Vad
from rtasr.storage import Array, Caching, array


@dataclass(eq=False, repr=False)
class Layer(Caching):
    """The weights' rows take the input at each offset in turn, then an LSTM's own last output."""

    kind: str  # linear, relu or lstm
    offsets: list[int]  # steps back
    residual: bool  # the input is added to the output
    weights: Array = array("i1", None, None)
    scales: Array = array("f4", None)
    biases: Array = array("f4", None)

    @classmethod
    def pack(
        cls, kind: str, weights: Array, biases: Array, offsets: tuple[int, ...] = (0,), residual: bool = False
    ) -> "Layer":
        scales = np.maximum(np.abs(weights).max(axis=0), 1e-12) / 127
        return cls(
            kind,
            list(offsets),
            residual,
            np.rint(weights / scales).astype("i1"),
            scales.astype("f4"),
            biases.astype("f4"),
        )

    @cached_property
    def dense(self) -> Dense:
        return Dense(self)

    @cached_property
    def padded_weights(self) -> Array:
        return matrix(self.weights, 128, np.int8)


@dataclass(eq=False, repr=False)
class SpeechNetwork:
    layers: list[Layer]
    center: Array = array("f4", None)
    scale: Array = array("f4", None)

    def detector(self) -> Vad:
        return Vad(self.center, self.scale, Network(INPUTS, self.layers))

"""The hybrid networks in PyTorch, and their conversion to the layers that the run time reads."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import nn

from rtasr.acoustic.layers import Layer

ARCHITECTURES = ("dnn", "cnn", "lstm")
BOTTLENECK = 128


class Shape(NamedTuple):
    kind: str
    outputs: int
    offsets: tuple[int, ...] = (0,)


def shapes(architecture: str, width: int, pdfs: int) -> list[Shape]:
    """Rectifiers come last in each layer, so that most of what the next one reads is zero, which costs nothing."""
    hidden = {
        "dnn": [Shape("relu", width, tuple(range(8))), *[Shape("relu", width * 4 // 3)] * 4],
        "cnn": [Shape("relu", width, (0, 1, 2)), *(Shape("relu", width, (0, back)) for back in (1, 1, 2, 3, 4))],
        "lstm": [Shape("relu", width, (0, 1, 2)), *[Shape("lstm", width * 2 // 3 // 32 * 32)] * 2],
    }
    return [*hidden[architecture], Shape("linear", BOTTLENECK), Shape("linear", pdfs)]


class Stage(nn.Module):
    """Takes (batch, steps, inputs). The time before the first step is zeros, as in the run time."""

    def __init__(self, inputs: int, shape: Shape) -> None:
        super().__init__()
        self.shape, depth = shape, inputs * len(shape.offsets)
        self.weights = (
            nn.LSTM(depth, shape.outputs, batch_first=True) if shape.kind == "lstm" else nn.Linear(depth, shape.outputs)
        )
        self.norm = nn.BatchNorm1d(shape.outputs) if shape.kind == "relu" else None

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        if (reach := max(self.shape.offsets)) > 0:
            padded = nn.functional.pad(inputs, (0, 0, reach, 0))
            inputs = torch.cat([padded[:, reach - back : padded.shape[1] - back] for back in self.shape.offsets], dim=2)
        outputs = self.weights(inputs)
        if self.norm is not None:
            return self.norm(outputs.flatten(0, 1)).relu_().view(outputs.shape)
        return outputs[0] if self.shape.kind == "lstm" else outputs

    @torch.no_grad()
    def export(self) -> Layer:
        own = self.weights
        if isinstance(own, nn.LSTM):
            hidden, recurrent, *biases = own.parameters()
            weights, bias = torch.cat([hidden, recurrent], dim=1).T, biases[0] + biases[1]
        else:
            weights, bias = own.weight.T, own.bias
        if self.norm is not None:
            assert self.norm.running_var is not None and self.norm.running_mean is not None
            gain = self.norm.weight / torch.sqrt(self.norm.running_var + self.norm.eps)
            weights, bias = weights * gain, (bias - self.norm.running_mean) * gain + self.norm.bias
        return Layer.pack(self.shape.kind, weights.detach().numpy(), bias.detach().numpy(), self.shape.offsets)


def build(inputs: int, layers: Sequence[Shape]) -> nn.Sequential:
    sizes = [inputs, *(shape.outputs for shape in layers)]
    return nn.Sequential(*map(Stage, sizes, layers))


def export(network: nn.Sequential) -> list[Layer]:
    return [stage.export() for stage in network if isinstance(stage, Stage)]

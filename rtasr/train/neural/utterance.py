"""The whole-utterance network in PyTorch, and its conversion to and from the stored one."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from rtasr.acoustic.layers import Layer
from rtasr.acoustic.utterance import Block, UtteranceNetwork
from rtasr.storage import Array


class Shape(NamedTuple):
    channels: int = 192
    hidden: int = 448
    blocks: int = 8
    taps: int = 7  # so it hears 0.72 s each way


class _Block(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.filters = nn.Parameter(torch.randn(shape.channels, 1, shape.taps, 1) * 0.25)
        self.filters.data[:, :, shape.taps // 2] += 0.5
        self.widen, self.shrink = nn.Linear(shape.channels, shape.hidden), nn.Linear(shape.hidden, shape.channels)

    def forward(self, values: Tensor, real: Tensor) -> Tensor:
        image = (values * real)[None, :, None].permute(0, 3, 1, 2)  # channels last, which has the fast kernels
        mixed = functional.conv2d(
            image, self.filters, padding=(self.filters.shape[2] // 2, 0), groups=len(self.filters)
        )
        return values + self.shrink(self.widen(_norm(mixed.permute(0, 2, 3, 1).reshape(values.shape))).relu_())


class Network(nn.Module):
    """As `UtteranceNetwork`."""

    def __init__(self, inputs: int, pdfs: int, shape: Shape) -> None:
        super().__init__()
        self.stem, self.head = nn.Linear(inputs, shape.channels), nn.Linear(shape.channels, pdfs)
        self.reach = shape.taps // 2  # steps, of one block
        self.blocks = nn.ModuleList(_Block(shape) for _ in range(shape.blocks))

    def forward(self, inputs: Tensor, real: Tensor) -> Tensor:
        """(steps, size) to (steps, pdfs). Where `real` (steps, 1) is 0, the filters read zeros, as beyond an end."""
        values = self.stem(inputs)
        real = real.to(values.dtype)
        for block in self.blocks:
            values = block(values, real)
        return self.head(_norm(values))

    def export(self, log_priors: Array) -> UtteranceNetwork:
        def packed(layer: nn.Linear) -> Layer:
            return Layer.pack("linear", layer.weight.numpy(force=True).T, layer.bias.numpy(force=True))

        blocks = [
            Block(packed(one.widen), packed(one.shrink), one.filters.numpy(force=True)[:, 0, :, 0].T.copy())
            for one in self._blocks
        ]
        return UtteranceNetwork(packed(self.stem), blocks, packed(self.head), log_priors)

    @classmethod
    @torch.no_grad()
    def of(cls, stored: UtteranceNetwork) -> "Network":
        shape = Shape(
            len(stored.head.weights),
            len(stored.blocks[0].widen.scales),
            len(stored.blocks),
            len(stored.blocks[0].filters),
        )
        network = cls(len(stored.stem.weights), len(stored.log_priors), shape)
        pairs = [(network.stem, stored.stem), (network.head, stored.head)]
        for own, block in zip(network._blocks, stored.blocks, strict=True):
            own.filters.copy_(torch.tensor(block.filters.T)[:, None, :, None])
            pairs += [(own.widen, block.widen), (own.shrink, block.shrink)]
        for linear, layer in pairs:
            linear.weight.copy_(torch.tensor(layer.weights * layer.scales).T)
            linear.bias.copy_(torch.tensor(layer.biases))
        return network

    @property
    def _blocks(self) -> list[_Block]:
        return [block for block in self.blocks if isinstance(block, _Block)]


def _norm(values: Tensor) -> Tensor:
    return functional.layer_norm(values, values.shape[1:])

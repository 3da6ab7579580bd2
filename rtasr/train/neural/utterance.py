"""The whole-utterance network in PyTorch, and its conversion to and from the stored one."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from rtasr.acoustic.layers import Layer
from rtasr.acoustic.utterance import Attention, Block, Convolution, UtteranceNetwork
from rtasr.ext.acoustic.stages import HOP, NEIGHBOURS, PATCH, SPECTRA
from rtasr.storage import Array

HEAD_SIZE = 32


class Shape(NamedTuple):
    channels: int = 192
    hidden: int = 384
    blocks: int = 8
    taps: int = 7
    attending: tuple[int, ...] = (2, 4, 6)  # the blocks that begin with attention
    heads: int = 2
    maps: int = 32  # of the convolutions along frequency; 0 for none

    @classmethod
    def of(cls, stored: UtteranceNetwork) -> "Shape":
        first = stored.blocks[0]
        heads = {place: block.attention.heads for place, block in enumerate(stored.blocks) if block.attention}
        maps = stored.convolution.places.shape[1] if stored.convolution else 0
        (channels, hidden), taps = first.widen.weights.shape, len(first.filters)
        return cls(channels, hidden, len(stored.blocks), taps, tuple(heads), max(heads.values(), default=0), maps)


class _Linear(nn.Linear):
    def export(self) -> Layer:
        return Layer.pack("linear", self.weight.numpy(force=True).T, self.bias.numpy(force=True))

    def restore(self, stored: Layer) -> None:
        self.weight.copy_(torch.tensor(stored.weights * stored.scales).T)
        self.bias.copy_(torch.tensor(stored.biases))


class _Convolution(nn.Module):
    def __init__(self, bands: int, shape: Shape) -> None:
        super().__init__()
        self.places = nn.Parameter(torch.zeros(bands // HOP, shape.maps))
        self.first, self.second = _Linear(PATCH * SPECTRA, shape.maps), _Linear(NEIGHBOURS * shape.maps, shape.maps)
        self.project = _Linear(self.places.numel(), shape.channels)

    def forward(self, inputs: Tensor) -> Tensor:
        bands = inputs.flatten(0, 1).unflatten(1, (SPECTRA, -1)).mT.flatten(1)
        patches = functional.pad(bands, 2 * [(PATCH - HOP) // 2 * SPECTRA]).unfold(1, PATCH * SPECTRA, HOP * SPECTRA)
        maps = self.first(patches.contiguous())
        image = (maps + self.places.to(maps.dtype)).relu_()[None].permute(0, 3, 1, 2)
        weights = self.second.weight.unflatten(1, (1, NEIGHBOURS, -1)).permute(0, 3, 1, 2)
        maps = functional.conv2d(image, weights, self.second.bias, padding=(0, NEIGHBOURS // 2)).relu_()
        return self.project(maps.permute(0, 2, 3, 1).reshape(*inputs.shape[:2], -1))

    def export(self) -> Convolution:
        places = self.places.numpy(force=True).copy()
        return Convolution(self.first.export(), self.second.export(), self.project.export(), places)

    def restore(self, stored: Convolution) -> None:
        self.first.restore(stored.first)
        self.second.restore(stored.second)
        self.project.restore(stored.project)
        self.places.copy_(torch.tensor(stored.places))


class _Attention(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.heads, size = shape.heads, shape.heads * HEAD_SIZE
        self.split, self.merge = _Linear(shape.channels, 3 * size), _Linear(size, shape.channels)

    def forward(self, values: Tensor, barred: Tensor) -> Tensor:
        """Written out, since on a CPU the library's own takes three times as long."""
        parts = self.split(_norm(values)).unflatten(2, (3, self.heads, HEAD_SIZE))
        queries, keys, contents = parts.permute(2, 0, 3, 1, 4)
        weights = ((queries * HEAD_SIZE**-0.5) @ keys.mT).add_(barred).softmax(3)
        return values + self.merge((weights @ contents).transpose(1, 2).flatten(2))

    def export(self) -> Attention:
        return Attention(self.split.export(), self.merge.export(), self.heads)

    def restore(self, stored: Attention) -> None:
        self.split.restore(stored.split)
        self.merge.restore(stored.merge)


class _Block(nn.Module):
    def __init__(self, shape: Shape, attends: bool) -> None:
        super().__init__()
        self.attention = _Attention(shape) if attends else None
        self.filters = nn.Parameter(torch.randn(shape.channels, 1, shape.taps, 1) * 0.25)
        self.filters.data[:, :, shape.taps // 2] += 0.5
        self.widen, self.shrink = _Linear(shape.channels, shape.hidden), _Linear(shape.hidden, shape.channels)

    def forward(self, values: Tensor, real: Tensor, barred: Tensor) -> Tensor:
        values = self.attention(values, barred) if self.attention else values
        image = (values * real)[:, :, None].permute(0, 3, 1, 2)  # channels last, which has the fast kernels
        mixed = functional.conv2d(
            image, self.filters, padding=(self.filters.shape[2] // 2, 0), groups=len(self.filters)
        )
        return values + self.shrink(self.widen(_norm(mixed.permute(0, 2, 3, 1).reshape(values.shape))).relu())

    def export(self) -> Block:
        filters = self.filters.numpy(force=True)[:, 0, :, 0].T.copy()
        attention = self.attention.export() if self.attention else None
        return Block(self.widen.export(), self.shrink.export(), filters, attention)

    def restore(self, stored: Block) -> None:
        self.filters.copy_(torch.tensor(stored.filters.T)[:, None, :, None])
        self.widen.restore(stored.widen)
        self.shrink.restore(stored.shrink)
        if self.attention and stored.attention:
            self.attention.restore(stored.attention)


class Network(nn.Module):
    """As `UtteranceNetwork`."""

    def __init__(self, inputs: int, pdfs: int, shape: Shape) -> None:
        super().__init__()
        self.stem, self.head = _Linear(inputs, shape.channels), _Linear(shape.channels, pdfs)
        self.convolution = _Convolution(inputs // SPECTRA, shape) if shape.maps else None
        self.reach = shape.taps // 2  # steps, of one block's filters
        self.blocks = nn.ModuleList(_Block(shape, place in shape.attending) for place in range(shape.blocks))

    def forward(self, inputs: Tensor, owners: Tensor) -> Tensor:
        """(rows, steps, size) to (rows, steps, pdfs).

        `owners` (rows, steps) numbers the examples in a row. It is 0 in the gaps, where the filters read zeros.
        """
        values = self.stem(inputs)
        if self.convolution:
            values = values + self.convolution(inputs.to(values.dtype))
        real = (owners > 0).to(values.dtype)[..., None]
        barred = (owners[:, None, :, None] != owners[:, None, None]).to(values.dtype).mul_(-1e4)
        for block in self.blocks:
            values = block(values, real, barred)
        return self.head(_norm(values))

    @property
    def hidden_weights(self) -> list[nn.Parameter]:
        return [*self.blocks.parameters(), *(self.convolution.project.parameters() if self.convolution else ())]

    def export(self, log_priors: Array) -> UtteranceNetwork:
        blocks = [one.export() for one in self._blocks]
        convolution = self.convolution.export() if self.convolution else None
        return UtteranceNetwork(self.stem.export(), blocks, self.head.export(), log_priors, convolution)

    @classmethod
    @torch.no_grad()
    def of(cls, stored: UtteranceNetwork) -> "Network":
        network = cls(len(stored.stem.weights), len(stored.log_priors), Shape.of(stored))
        network.stem.restore(stored.stem)
        network.head.restore(stored.head)
        if network.convolution and stored.convolution:
            network.convolution.restore(stored.convolution)
        for own, block in zip(network._blocks, stored.blocks, strict=True):
            own.restore(block)
        return network

    @property
    def _blocks(self) -> list[_Block]:
        return [block for block in self.blocks if isinstance(block, _Block)]


def _norm(values: Tensor) -> Tensor:
    return functional.layer_norm(values, values.shape[-1:])

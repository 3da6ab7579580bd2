"""The second pass's network, which hears an utterance whole."""

from dataclasses import dataclass
from functools import cached_property
from math import ceil

from rtasr.acoustic.layers import Layer
from rtasr.ext.acoustic import stages
from rtasr.ext.acoustic.utterance import UtteranceScorer
from rtasr.storage import Array, Caching, array, require

TAP_DEPTH = 0.75  # of the blocks; taught words are compared there, as the later ones force a sound into English


@dataclass(eq=False, repr=False)
class Convolution:
    """Two convolutions along frequency, whose weights serve every band, and so every pitch and length of throat.

    x += project(relu(second(relu(first(patch) + places)))). A patch is eight bands of a step's spectra, at every
    other band, and `second` reads three neighbouring places.
    """

    first: Layer
    second: Layer
    project: Layer
    places: Array = array("f4", None, None)


@dataclass(eq=False, repr=False)
class Attention:
    """x += merge(softmax(q k' / sqrt(size)) v) for each head, where [q, k, v] = split(norm(x))."""

    split: Layer
    merge: Layer
    heads: int


@dataclass(eq=False, repr=False)
class Block:
    """After any attention, x += shrink(relu(widen(norm(filters * x)))). * filters each channel in time, both ways."""

    widen: Layer
    shrink: Layer
    filters: Array = array("f4", "filter taps", "channels")
    attention: Attention | None = None


@dataclass(eq=False, repr=False)
class UtteranceNetwork(Caching):
    """Log posteriors of the pdfs = log softmax(head(norm(blocks(stem(inputs))))), a step every three frames."""

    stem: Layer
    blocks: list[Block]
    head: Layer
    log_priors: Array = array("f4", "pdfs")
    convolution: Convolution | None = None

    def scorer(self, stay: Array) -> UtteranceScorer:
        require(bool(self.blocks), "the second pass's network has no blocks")
        ends = [stage for stage in self._stages if isinstance(stage, stages.FeedForward)]
        tap = ends[ceil(TAP_DEPTH * len(ends)) - 1]
        return UtteranceScorer(self.stem.dense, self._stages, self.head.dense, self.log_priors, stay, tap)

    @cached_property
    def _stages(self) -> list[stages.Stage]:
        found: list[stages.Stage] = [stages.Convolution(self.convolution)] if self.convolution else []
        for block in self.blocks:
            found += [*([stages.Attention(block.attention)] if block.attention else []), stages.FeedForward(block)]
        return found

"""The second pass's network, which hears an utterance whole."""

from dataclasses import dataclass

from rtasr.acoustic.layers import Layer
from rtasr.ext.acoustic.utterance import UtteranceScorer
from rtasr.storage import Array, array


@dataclass(eq=False, repr=False)
class Block:
    """x += shrink(relu(widen(norm(filters * x)))), where * filters each channel in time, both ways."""

    widen: Layer
    shrink: Layer
    filters: Array = array("f4", "filter taps", "channels")


@dataclass(eq=False, repr=False)
class UtteranceNetwork:
    """Log posteriors of the pdfs = log softmax(head(norm(blocks(stem(inputs))))), a step every three frames."""

    stem: Layer
    blocks: list[Block]
    head: Layer
    log_priors: Array = array("f4", "pdfs")

    def scorer(self, stay: Array) -> UtteranceScorer:
        blocks = [(block.filters, block.widen.dense, block.shrink.dense) for block in self.blocks]
        return UtteranceScorer(self.stem.dense, blocks, self.head.dense, self.log_priors, stay)

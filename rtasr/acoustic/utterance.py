"""The second pass's network, which hears an utterance whole, and its input."""

from dataclasses import dataclass

import numpy as np

from rtasr.acoustic.layers import Layer
from rtasr.ext.acoustic.hybrid import FRAMES_PER_STEP
from rtasr.ext.acoustic.utterance import UtteranceScorer
from rtasr.storage import Array, array

FLOOR, CENTER, SPREAD = -14, -7, 3  # of log mel energies, in nats from the level
LEVEL_FRAMES = 8  # the loudest so many set the level
QUIET_SHARE, LOUD_SHARE = 0.15, 0.3  # of the frames, whose mean spectra stand for the noise and for the voice


def utterance_inputs(spectra: Array, levels: Array, silent: Array) -> Array:
    """(steps, 5 bands): a step's three log mel spectra, then the utterance's noise and voice spectra.

    All are relative to its loudest frames, which tells the network who is in the foreground.
    """
    frames, bands = spectra.shape
    sounding = np.flatnonzero(silent == 0)
    order = sounding[np.argsort(levels[sounding])] if len(sounding) else np.arange(frames)
    scaled = (np.maximum(spectra - levels[order[-LEVEL_FRAMES:]].mean(), FLOOR) - CENTER) / SPREAD
    scaled[silent != 0] = (FLOOR - CENTER) / SPREAD
    steps = -(-frames // FRAMES_PER_STEP)
    rows = np.empty((steps, FRAMES_PER_STEP + 2, bands), np.float32)
    rows[:, :-2] = scaled.take(np.arange(steps * FRAMES_PER_STEP).reshape(steps, -1), axis=0, mode="clip")
    rows[:, -2] = scaled[order[: 1 + int(QUIET_SHARE * len(order))]].mean(axis=0)
    rows[:, -1] = scaled[order[-1 - int(LOUD_SHARE * len(order)) :]].mean(axis=0)
    return rows.reshape(steps, -1)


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

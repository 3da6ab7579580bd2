"""The front end's settings, and the tables that follow from them."""

from dataclasses import dataclass

import numpy as np

from rtasr.audio.samples import RATE
from rtasr.ext.features.environment import Environment
from rtasr.ext.features.frames import Frames
from rtasr.ext.features.frontend import FrontEnd
from rtasr.storage import Array, require

FFT_SIZE = 512
GATE_EDGES = (0, 600, 1500, 3400, RATE)  # Hz
VOWEL_BAND = (200, 3000)  # Hz; the level is measured here, above hum and below most clatter


def _mel(hertz: Array | float) -> Array:
    return 1127 * np.log1p(np.asarray(hertz) / 700)


@dataclass(repr=False)
class FeatureConfig:
    """MFCC or PLP as Kaldi defines them, with c0 and without the lifter, which any later transform would undo."""

    kind: str = "mfcc"
    bands: int = 32
    cepstra: int = 16
    low: float = 60.0  # Hz
    high: float = 7600.0
    length: int = 400  # samples in a frame
    step: int = 160
    range_db: float = 65.0  # how far below its frame's energy a band can fall

    def __post_init__(self) -> None:
        require(self.kind in ("mfcc", "plp"), f"features must be mfcc or plp, not {self.kind!r}")
        require(
            0 < self.cepstra <= self.bands and 8 <= self.bands <= 64, "there must be 8 to 64 bands, and no more cepstra"
        )
        require(0 <= self.low < 300 and 3400 < self.high <= RATE / 2, "the mel filters' range is not for speech")
        require(80 <= self.step <= self.length <= FFT_SIZE and 0 < self.range_db <= 300, "the frames' sizes are wrong")

    @property
    def frame_seconds(self) -> float:
        return self.step / RATE

    def window(self) -> Array:
        return np.hanning(self.length) ** 0.85

    def centers(self) -> Array:
        """Of the mel filters, in Hz."""
        return 700 * np.expm1(np.linspace(_mel(self.low), _mel(self.high), self.bands + 2)[1:-1] / 1127)

    def mel_filters(self) -> Array:
        """(bins, bands)"""
        centers, bins = _mel(self.centers()), _mel(np.arange(FFT_SIZE // 2) * (RATE / FFT_SIZE))
        filters = np.maximum(0, 1 - np.abs(bins[:, None] - centers) / (centers[1] - centers[0]))
        if self.kind == "plp":  # equal loudness
            square = self.centers() ** 2
            filters *= (square / (square + 1.6e5)) ** 2 * (square + 1.44e6) / (square + 9.61e6)
        return filters

    def band_groups(self) -> Array:
        """(bands, 5): the gate's four broad bands, then the vowel band."""
        centers = self.centers()[:, None]
        lows, highs = [*GATE_EDGES[:-1], VOWEL_BAND[0]], [*GATE_EDGES[1:], VOWEL_BAND[1]]
        return ((centers >= lows) & (centers < highs)).astype(float)

    def transform(self) -> Array:
        """(bands, cepstra): the orthonormal DCT, or for PLP the way from loudness to autocorrelation."""
        orders = np.arange(self.cepstra)
        if self.kind == "mfcc":
            dct = np.cos(np.outer(np.arange(self.bands) + 0.5, orders) * np.pi / self.bands)
            return dct * np.sqrt(np.where(orders, 2, 1) / self.bands)
        inverse = np.cos(np.outer(np.arange(self.bands + 2), orders) * np.pi / (self.bands + 1)) / (self.bands + 1)
        inverse[[1, -2]] += inverse[[0, -1]] / 2  # the end bands repeat
        return inverse[1:-1]

    def environment(self, frames: Frames) -> Environment:
        gain = np.sqrt(self.bands) if self.kind == "mfcc" else 1 / 3  # a change of level moves c0 alone
        return Environment(frames, np.array([gain], np.float32))

    def measured(self, frames: Frames) -> Environment:
        """The environment of a whole recording."""
        environment = self.environment(frames)
        environment.measure(0, 0, frames.count)
        return environment

    def analyse(self, samples: Array) -> Frames:
        """The frames of a whole 16 kHz recording."""
        front = FrontEnd(self, 1 << (len(samples) // self.step).bit_length())
        front.feed(samples)
        return Frames(*front.frames.arrays())


def delta_filters(orders: int) -> Array:
    """(orders, 9): the statics, deltas, delta-deltas and, as far as nine frames allow, third differences."""
    delta, third = np.arange(-2, 3) / 10, np.array([-14, 7, 13, 9, 0, -9, -13, -7, 14]) / 600
    return np.array([np.eye(9)[4], np.pad(delta, 2), np.convolve(delta, delta), third][:orders])

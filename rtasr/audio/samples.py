"""Samples in any usual form, to the 16 kHz mono that the front end takes."""

from array import array
from collections.abc import Iterable, Iterator
from numbers import Real
from typing import Any

import numpy as np

from rtasr.storage import Array, require

RATE = 16000
RATES = (4000, 384_000)
POLARITY_BLOCK = 256  # samples
OPPOSITE = -0.7  # a correlation below that of microphones which merely stand apart


def check_rate(rate: Any) -> None:
    valid = isinstance(rate, Real) and RATES[0] <= float(rate) <= RATES[1]
    require(valid, f"the sample rate must be {RATES[0]} to {RATES[1]} Hz, not {rate!r}")


def to_mono(samples: Any) -> Array:
    """A whole recording as finite float32 in [-1, 1], from (samples,) or (samples, channels)."""
    return Mixer().feed(samples)


def as_array(samples: Any) -> Array:
    """In their own type. Bytes, in whatever buffer, are 16-bit little-endian."""
    if _is_bytes(samples):
        samples = bytes(samples)
        require(len(samples) % 2 == 0, "16-bit samples need an even number of bytes")
        samples = np.frombuffer(samples, "<i2")
    values = np.asarray(samples)
    if values.dtype.kind not in "iuf":  # not `require`: wording the fault would cost more than converting a chunk
        raise ValueError(f"samples must be integers or floats, not {values.dtype}")
    if not (values.ndim == 1 or (values.ndim == 2 and 0 < values.shape[1] <= 32)):
        raise ValueError(f"samples must be shaped (samples,) or (samples, channels), not {values.shape}")
    return values


def _to_floats(samples: Any) -> Array:
    values = as_array(samples)
    if values.dtype.kind == "f":
        require(
            not values.size or np.abs(values).max() <= 1e9, "the samples hold NaN, infinite or absurdly large values"
        )
        floats = values.astype(np.float32, copy=False)
    else:  # plain Python integers arrive as int64, and mean 16-bit samples
        floats = values.astype(np.float32)
        floats *= 2.0 ** (1 - 8 * values.itemsize if values.itemsize < 8 else -15)
        if values.dtype.kind == "u":
            floats -= 1
    return floats


def _is_bytes(samples: Any) -> bool:
    if isinstance(samples, np.ndarray | array):  # these state their type
        return False
    try:
        view = memoryview(samples)
    except TypeError:
        return False
    return view.itemsize == view.ndim == 1


class Mixer:
    """Averages a stream's channels. One wired the other way round would cancel the first, so it is inverted.

    Each block takes its polarity from all the blocks before it, so the output does not depend on the chunking.
    """

    def __init__(self) -> None:
        self._rest: Array = np.zeros((0, 0), np.float32)  # (channels, samples) of an unfinished block
        self._sums: Array = np.zeros((2, 0))  # (2, channels): products with the first channel, and squares

    def feed(self, samples: Any) -> Array:
        floats = _to_floats(samples)
        if floats.ndim == 1 or floats.shape[1] == 1:
            return floats.reshape(-1)
        channels = np.ascontiguousarray(floats.T)
        if len(channels) != len(self._rest):
            self._rest, self._sums = channels[:, :0], np.zeros((2, len(channels)))
        begun = self._rest.shape[1]
        if (inverted := self._inverted(channels)).any():
            inverted = np.repeat(inverted, POLARITY_BLOCK, axis=1)[:, begun : begun + len(floats)]
            channels = np.where(inverted, -channels, channels)
        return sum(channels[1:], channels[0]) / np.float32(len(channels))

    def _inverted(self, channels: Array) -> Array:
        """(channels, blocks), for each block that these samples touch."""
        joined = np.concatenate([self._rest, channels], axis=1)
        whole = joined.shape[1] // POLARITY_BLOCK
        blocks = joined[:, : whole * POLARITY_BLOCK].reshape(len(joined), whole, POLARITY_BLOCK)
        blocks = blocks - blocks.mean(axis=2, keepdims=True)  # the channels may share an offset
        added = np.array([np.vecdot(blocks, blocks[0]), np.vecdot(blocks, blocks)])
        products, squares = sums = np.concatenate([self._sums[..., None], added], axis=2).cumsum(axis=2)
        self._rest, self._sums = joined[:, whole * POLARITY_BLOCK :], sums[..., -1]
        return products < OPPOSITE * np.sqrt(squares * squares[0])


def converted(blocks: Iterable[Any], rate: float) -> Iterator[Array]:
    """The blocks of one recording, as 16 kHz mono."""
    check_rate(rate)
    converter = Converter(rate)
    yield from map(converter.feed, blocks)
    yield converter.flush()


def resample(samples: Array, rate: float, to: float = RATE) -> Array:
    if rate == to:
        return samples
    import soxr

    return soxr.resample(samples, rate, to)


class Converter:
    """Mixes and resamples a stream. Its output does not depend on the chunking, and does not drift."""

    def __init__(self, rate: float) -> None:
        self._mixer, self._resampler = Mixer(), None
        if rate != RATE:
            from rtasr.ext.features.resampler import Resampler

            self._resampler = Resampler(rate, RATE)

    def feed(self, samples: Any) -> Array:
        if not self._resampler:
            return self._mixer.feed(samples)
        direct = self._resampler.feed(samples)
        return self._resampler.feed(self._mixer.feed(samples)) if direct is None else direct

    def flush(self) -> Array:
        """What the resampler still holds."""
        return self._resampler.flush() if self._resampler else np.zeros(0, np.float32)

    def reset(self) -> None:
        self._mixer = Mixer()
        if self._resampler:
            self._resampler.reset()

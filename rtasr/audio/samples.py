"""Samples in any usual form, to the 16 kHz mono that the front end takes."""

from numbers import Real
from typing import Any

import numpy as np

from rtasr.storage import Array, require

RATE = 16000
RATES = (4000, 384_000)


def check_rate(rate: Any) -> None:
    valid = isinstance(rate, Real) and RATES[0] <= float(rate) <= RATES[1]
    require(valid, f"the sample rate must be {RATES[0]} to {RATES[1]} Hz, not {rate!r}")


def to_mono(samples: Any) -> Array:
    """Finite float32 in [-1, 1], from (samples,) or (samples, channels). Bytes are 16-bit little-endian."""
    if isinstance(samples, bytes | bytearray):
        require(len(samples) % 2 == 0, "16-bit samples need an even number of bytes")
        samples = np.frombuffer(samples, "<i2")
    values = np.asarray(samples)
    if values.dtype.kind not in "iuf":  # not `require`: wording the fault would cost more than converting a chunk
        raise ValueError(f"samples must be integers or floats, not {values.dtype}")
    if not (values.ndim == 1 or (values.ndim == 2 and 0 < values.shape[1] <= 32)):
        raise ValueError(f"samples must be shaped (samples,) or (samples, channels), not {values.shape}")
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
    if floats.ndim == 1:
        return floats
    return floats[:, 0] if floats.shape[1] == 1 else sum(floats.T[1:], floats[:, 0]) / np.float32(floats.shape[1])


def resample(samples: Array, rate: float, to: float = RATE) -> Array:
    if rate == to:
        return samples
    import soxr

    return soxr.resample(samples, rate, to)


class Resampler:
    """For a stream. Its output does not depend on the chunking, and does not drift."""

    def __init__(self, rate: float) -> None:
        import soxr

        self._stream = soxr.ResampleStream(rate, RATE, 1)

    def feed(self, samples: Any, last: bool = False) -> Array:
        return self._stream.resample_chunk(np.ascontiguousarray(to_mono(samples)), last)

    def reset(self) -> None:
        self._stream.clear()

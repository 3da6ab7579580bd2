"""What a device does to audio before rtasr gets it: telephone bands, codecs, gates, automatic gain and clipping."""

import io

import numpy as np
import soundfile
import soxr
from numpy.random import Generator
from scipy import ndimage

from rtasr.audio.samples import RATE
from rtasr.storage import Array

HOP = 160  # samples that share a gain


def telephone(samples: Array, random: Generator) -> Array:
    """8 kHz, now and then through the eight bits of mu-law."""
    narrow = soxr.resample(samples, RATE, 8000)
    if random.random() < 0.3:
        peak = np.abs(narrow).max() * random.uniform(1, 8) + 1e-20
        codes = np.rint(np.log1p(255 * np.abs(narrow) / peak) * 23)
        narrow = (np.sign(narrow) * np.expm1(codes / 23) * peak / 255).astype(np.float32)
    return np.resize(soxr.resample(narrow, 8000, RATE), len(samples))


def codec(samples: Array, random: Generator) -> Array:
    """Opus or Vorbis at a low rate."""
    file, scaled = io.BytesIO(), samples / (2 * np.abs(samples).max() + 1e-20)
    kind, compression = ("OPUS", random.uniform(0.93, 0.99)) if random.random() < 0.6 else ("VORBIS", 1.0)
    soundfile.write(file, scaled, RATE, kind, format="OGG", compression_level=compression)
    file.seek(0)
    return np.resize(soundfile.read(file, dtype="float32")[0], len(samples))


def noise_gate(samples: Array, random: Generator) -> Array:
    """Whatever is well under the peak is turned down or cut out, after a short hold."""
    powers = _powers(samples)
    loud = powers > powers.max() * 10 ** (-random.uniform(20, 35) / 10)
    hold = random.integers(2, 12)
    held = ndimage.maximum_filter1d(loud, 2 * hold + 1, origin=hold - 1)
    return _with_gains(samples, np.where(held, 1, random.choice([0, 0.03, 0.2])))


def automatic_gain(samples: Array, random: Generator) -> Array:
    """The gain drops at once for a loud sound and creeps back."""
    levels = np.log(_powers(samples) + 1e-20)
    release = np.arange(len(levels)) * random.uniform(0.01, 0.06)
    envelope = np.maximum(np.maximum.accumulate(levels + release) - release, levels.max() - random.uniform(2, 5))
    return _with_gains(samples, np.exp((levels.max() - envelope) * random.uniform(0.25, 0.5)))


def clipping(samples: Array, random: Generator) -> Array:
    limit = np.abs(samples).max() * random.uniform(0.1, 0.6)
    return samples.clip(-limit, limit)


SHARES = {clipping: 0.04, automatic_gain: 0.06, noise_gate: 0.05, codec: 0.015, telephone: 0.13}


def through_a_device(samples: Array, random: Generator) -> Array:
    for effect, share in SHARES.items():
        if random.random() < share and len(samples) > 2 * HOP:
            samples = effect(samples, random)
    return samples


def _powers(samples: Array) -> Array:
    return np.square(samples[: len(samples) // HOP * HOP]).reshape(-1, HOP).mean(axis=1)


def _with_gains(samples: Array, gains: Array) -> Array:
    return samples * np.interp(np.arange(len(samples)) / HOP - 0.5, np.arange(len(gains)), gains).astype(np.float32)

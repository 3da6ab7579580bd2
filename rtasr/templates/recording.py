"""Records one take of a word from a microphone."""

import time
from collections.abc import Callable

import numpy as np

from rtasr.audio.microphone import Microphone
from rtasr.audio.samples import RATE
from rtasr.features.config import FeatureConfig
from rtasr.storage import Array

PATIENCE = 8  # seconds
LEAST_SNR = 3  # nats
LOUD_RANGE = 4.5
# In frames.
LEAST_WORD = 10
PAUSE = 50


def record_take(microphone: Microphone, show_level: Callable[[float], None]) -> Array:
    """Until a sound has come and gone, or nobody has spoken for a while."""
    features, samples, deadline = FeatureConfig(), np.zeros(0, np.float32), time.monotonic() + PATIENCE
    while time.monotonic() < deadline and len(samples) < PATIENCE * RATE:
        chunk = microphone.read().samples
        show_level(float(np.abs(chunk).max(initial=0)))
        samples = np.concatenate([samples, chunk])
        environment = features.measured(features.analyse(samples))
        _, levels, silent = environment.frames.arrays()
        floor = environment.noise_level if not silent[-PAUSE:].any() else -np.inf
        loud = np.flatnonzero((levels > max(environment.peak - LOUD_RANGE, floor + LEAST_SNR / 2)) & (silent == 0))
        if environment.peak > floor + LEAST_SNR and len(loud) >= LEAST_WORD and len(levels) - loud[-1] > PAUSE:
            break
    return samples

"""Speech in noise, at a given signal-to-noise ratio."""

from collections.abc import Sequence

import numpy as np

from rtasr.storage import Array, require

STEP = 160  # samples


def speech_power(samples: Array) -> float:
    """Of the 10 ms stretches within 25 dB of the loudest."""
    powers = np.square(samples[: len(samples) // STEP * STEP]).reshape(-1, STEP).mean(axis=1)
    return float(powers[powers >= powers.max() / 316].mean())


class NoiseMixer:
    """Each call takes the next stretch of the noise, so the same recordings always meet the same sounds."""

    def __init__(self, noises: Sequence[Array], snr: float) -> None:
        require(-30 <= snr <= 100, f"the SNR must be -30 to 100 dB, not {snr}")
        require(all(noise.any() for noise in noises), "a noise recording is silent")
        self.noise = np.concatenate([noise / np.sqrt(np.mean(np.square(noise))) for noise in noises])
        self.snr, self._used = snr, 0

    def __call__(self, speech: Array) -> Array:
        if len(speech) < STEP:
            return speech
        noise = self.noise.take(np.arange(self._used, self._used + len(speech)) % len(self.noise))
        self._used += len(speech)
        return speech + noise * np.float32(np.sqrt(speech_power(speech) / 10 ** (self.snr / 10)))

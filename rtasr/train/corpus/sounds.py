"""Synthetic rooms and noises, to widen the few that any corpus has. All are 16 kHz float32."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from scipy import fft, signal

from rtasr.audio.samples import RATE
from rtasr.storage import Array


def unit_power(samples: Array) -> Array:
    return (samples / np.sqrt(np.mean(samples**2) + 1e-20)).astype(np.float32)


def excerpt(samples: Array, length: int, random: Generator) -> Array:
    """From a random place, looping if need be."""
    start = random.integers(len(samples))
    if start + length <= len(samples):
        return samples[start : start + length]
    return np.resize(np.roll(samples, -start), length)


def _shape(bins: int, random: Generator, roughness_db: float, tilt_db: float) -> Array:
    """A smooth random gain for each frequency."""
    place = np.log1p(np.linspace(0, RATE / 2, bins) / 300) / np.log1p(RATE / 2 / 300)
    gains = np.interp(place, np.linspace(0, 1, 7), random.normal(0, roughness_db, 7)) + tilt_db * place
    return 10 ** (gains / 20)


def microphone(random: Generator) -> Array:
    """A short response: a random colouring, now and then without bass or with a telephone's bandwidth."""
    hertz = np.linspace(0, RATE / 2, 129)
    gains = _shape(len(hertz), random, 3, random.normal(0, 4))
    if random.random() < 0.3:
        gains /= np.sqrt(1 + (random.uniform(100, 400) / (hertz + 1)) ** 4)
    if random.random() < 0.1:
        gains *= hertz < random.choice([3800, 3800, 5400, 7000])
    symmetric = fft.fftshift(fft.irfft(gains**2 + 1e-7))[1:] * np.hanning(255)
    return signal.minimum_phase(symmetric, n_fft=4096).astype(np.float32)


def room(random: Generator) -> Array:
    """A direct sound, early reflections that thicken into a tail, and highs that die sooner than lows."""
    rt60 = np.exp(random.uniform(np.log(0.22), np.log(1.0)))
    seconds = np.arange(int(min(rt60, 0.8) * RATE)) / RATE
    density = np.minimum(1, 0.01 + (seconds / random.uniform(0.02, 0.08)) ** 2)
    spectrum = fft.rfft(
        random.standard_normal(len(seconds)) * (random.random(len(seconds)) < density) / np.sqrt(density)
    )
    tail, place = np.zeros(len(seconds)), np.linspace(0, 1, len(spectrum)) ** 0.5 * 3
    for band, share in enumerate(np.linspace(1.15, random.uniform(0.4, 1), 4)):
        part = fft.irfft(spectrum * np.maximum(0, 1 - np.abs(place - band)), len(seconds))
        tail += part * 10 ** (-3 * seconds / (rt60 * share))
    tail[: random.integers(16, 100)] = 0
    tail /= np.linalg.norm(tail)
    tail[0] = 10 ** (random.uniform(-16, 4) / 20)
    return tail.astype(np.float32)


def steady(length: int, random: Generator) -> Array:
    """A fan, a motor or a tap: coloured noise, perhaps with a hum and a slow swell."""
    spectrum = fft.rfft(random.standard_normal(length, np.float32))
    noise = unit_power(fft.irfft(spectrum * _shape(len(spectrum), random, 4, random.uniform(-35, 5)), length))
    seconds = np.arange(length) / RATE
    if random.random() < 0.4:
        hum = _tone(random.choice([50, 60, 100, 120, random.uniform(70, 400)]), length, random.random(12) ** 3)
        noise = noise + unit_power(hum) * random.uniform(0.3, 2)
    return unit_power(noise * (1 + random.random() ** 3 * 0.6 * np.sin(2 * np.pi * random.uniform(0.2, 3) * seconds)))


def clatter(length: int, random: Generator) -> Array:
    """Dishes, cutlery and doors: struck resonances and thuds in a room, over a steady background."""
    sound = np.zeros(length + RATE, np.float32)
    seconds = np.arange(RATE // 3, dtype=np.float32) / RATE
    for start in random.integers(length, size=1 + int(length / RATE * random.uniform(0.7, 5))):
        pitches = np.exp(random.uniform(np.log(random.choice([80, 400, 1200])), np.log(7500), (5, 1))).astype("f4")
        decays = (np.exp(random.uniform(np.log(0.004), np.log(0.07))) * random.uniform(0.5, 1.5, (5, 1))).astype("f4")
        hit = (np.sin(2 * np.pi * pitches * seconds) * np.exp(-seconds / decays) * random.random((5, 1))).sum(axis=0)
        hit += random.standard_normal(len(seconds)) * np.exp(-seconds / random.uniform(0.002, 0.03)) * random.random()
        sound[start : start + len(hit)] += hit * 10 ** (random.normal(0, 6) / 20)
    wet = unit_power(signal.oaconvolve(sound, room(random))[:length])
    return unit_power(wet + steady(length, random) * 10 ** (random.uniform(-20, 0) / 20))


def music(length: int, random: Generator) -> Array:
    """A few voices that play notes of a scale in time, perhaps with a beat."""
    sound, beat = np.zeros(length + 4 * RATE, np.float32), int(RATE * random.uniform(0.15, 0.45))
    for _ in range(random.integers(2, 5)):
        timbre, base = random.random(10) / np.arange(1, 11) ** random.uniform(0.3, 2), 55 * 2 ** random.integers(4)
        start, decay = 0, random.uniform(0.15, 3) * RATE
        while start < length:
            size = beat * random.choice([1, 1, 2, 4])
            pitch = base * 2 ** (random.choice([0, 2, 4, 5, 7, 9, 11, 12, 14, 16]) / 12)
            envelope = np.exp(-np.arange(size) / decay) * np.minimum(
                1, np.minimum(np.arange(size), np.arange(size)[::-1]) / 200
            )
            sound[start : start + size] += _tone(pitch, size, timbre) * envelope
            start += size
    drums = steady(length, random) * np.exp(-(np.arange(length) % (2 * beat)) / random.uniform(200, 1500))
    return unit_power(unit_power(sound[:length]) + drums * random.uniform(0, 3))


def alarm(length: int, random: Generator) -> Array:
    """A timer, a ring tone or a doorbell: a few notes, held or struck, over and over."""
    timbre, size = random.random(5) / np.arange(1, 6) ** random.uniform(0.5, 3), int(RATE * random.uniform(0.06, 0.5))
    pitches = np.exp(random.uniform(np.log(300), np.log(3000))) * 2 ** (random.integers(-5, 8, 6) / 12)
    decay = random.uniform(0.04, 0.4) * RATE if random.random() < 0.6 else np.inf
    envelope = np.exp(-np.arange(size) / decay) * (np.arange(size) < size * random.choice([0.5, 0.8, 1, 1]))
    notes = [_tone(pitch, size, timbre) * envelope for pitch in pitches[: random.integers(1, 7)]]
    return unit_power(np.resize(np.concatenate([*notes, np.zeros(size * random.choice([0, 0, 1, 3]))]), length))


def babble(length: int, speech: Sequence[Array], random: Generator) -> Array:
    voices = [
        np.concatenate([speech[i] for i in random.integers(len(speech), size=4)])
        for _ in range(random.choice([2, 3, 3, 4, 4, 5, 6, 9]))
    ]
    return unit_power(np.sum([excerpt(unit_power(voice), length, random) for voice in voices], axis=0))


def _tone(pitch: float, length: int, harmonics: Array) -> Array:
    heard = harmonics[: int(RATE / 2 / pitch)]
    period = np.sin(np.outer(np.linspace(0, 2 * np.pi, 1024, endpoint=False), np.arange(1, len(heard) + 1))) @ heard
    return period[(np.arange(length) * (1024 * pitch / RATE)).astype(int) % 1024]

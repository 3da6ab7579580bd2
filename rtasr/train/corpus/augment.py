"""Makes clean speech sound as it does at home: another pace, a room, a microphone, and noise."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
import soxr
from numpy.random import Generator
from scipy import signal

from rtasr.audio.manifest import Utterance
from rtasr.audio.mixing import speech_power
from rtasr.audio.samples import RATE
from rtasr.storage import Array
from rtasr.train.corpus import sounds

BANK_SECONDS = 12


@dataclass(frozen=True)
class Conditions:
    noises: Sequence[Utterance] = ()  # recordings, whose text is their kind
    rooms: Sequence[Utterance] = ()
    synthetic: bool = True  # also babble, simulated rooms and made-up noises and microphones
    snr: tuple[float, float] = (0, 22)  # dB
    noisy_share: float = 0.75
    babbles: int = 5  # in the bank of made-up noises, beside eleven others
    room_share: float = 0.5  # of the noisy versions
    dry_share: float = 0.0  # of the others; the original is dry already
    speed_range: float = 0.12
    margin: float = 0.4  # the most seconds of noise alone at each end


class Version(NamedTuple):
    samples: Array
    speed: float
    lead: int  # samples before the speech


class Augmenter:
    """Draws a bank of rooms and noises once, and a fresh mixture from it for each call."""

    def __init__(self, conditions: Conditions, speech: Sequence[Array], random: Generator) -> None:
        self.conditions, self.random, self._read = conditions, random, cache(Utterance.audio)
        by_kind = defaultdict(list)
        for noise in conditions.noises:
            by_kind[noise.text].append(noise)
        self.kinds, self.made, self.rooms, self.microphones = list(by_kind.values()), [], [], [np.ones(1, np.float32)]
        if conditions.synthetic:
            length = BANK_SECONDS * RATE
            makers = [sounds.steady] * 5 + [sounds.clatter] * 5 + [sounds.music]
            self.made = [make(length, random) for make in makers] + [
                sounds.babble(length, speech, random) for _ in range(conditions.babbles)
            ]
            self.rooms = [sounds.room(random) for _ in range(32)]
            self.microphones = [sounds.microphone(random) for _ in range(48)]

    def noise(self, length: int) -> Array:
        """Of unit power."""
        random = self.random
        if self.kinds and (not self.made or random.random() < 0.4):
            kind = self.kinds[random.integers(len(self.kinds))]
            source = self._read(kind[random.integers(len(kind))])
        else:
            source = self.made[random.integers(len(self.made))]
        return sounds.unit_power(sounds.excerpt(source, length, random))

    def room(self) -> Array | None:
        recorded, random = self.conditions.rooms, self.random
        if recorded and (not self.rooms or random.random() < 0.35):
            return self._read(recorded[int(random.integers(len(recorded)))])
        return self.rooms[random.integers(len(self.rooms))] if self.rooms else None

    def __call__(self, samples: Array) -> Version:
        conditions, random = self.conditions, self.random
        speed = round(1 + random.uniform(-1, 1) * conditions.speed_range, 2)
        if speed != 1:
            samples = soxr.resample(samples, round(RATE * speed), RATE, "MQ")
        noisy = random.random() < conditions.noisy_share
        lead, tail = (random.uniform(0, conditions.margin * noisy, 2) * 100).astype(int) * (RATE // 100)
        samples = np.pad(samples, (lead, tail))
        response = self.microphones[random.integers(len(self.microphones))]
        if (
            random.random() < (conditions.room_share if noisy else 1 - conditions.dry_share)
            and (room := self.room()) is not None
        ):
            response = signal.convolve(response, room)
        if len(response) > 1:
            samples = signal.oaconvolve(samples, response)[: len(samples)]
        snr = random.uniform(*conditions.snr) if noisy else random.uniform(30, 60)
        noise = self.noise(len(samples))
        if self.made and random.random() < 0.5:  # under a bark or a sneeze, a room is never silent
            noise = noise + sounds.excerpt(self.made[random.integers(5)], len(samples), random) * np.float32(
                random.uniform(0.03, 0.5)
            )
        gain = np.sqrt(speech_power(samples) / 10 ** (snr / 10))
        return Version(samples + noise * np.float32(gain), speed, int(lead))

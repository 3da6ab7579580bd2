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
from rtasr.train.corpus import devices, sounds

BANK_SECONDS = 12
TALKER_SHARE, TALKER_SNR = 0.3, (6, 25)  # one other talker, so many dB under the voice
TUNE_SHARE, TUNE_SNR = 0.16, (0, 20)  # music or an alarm
CHILD_SHARE, CHILD_SPEEDS = 0.08, (1.15, 1.4)  # played faster, which raises pitch and formants
KINDS_WITH_TALK = ("home_false_activations", "cafe", "coffee_shop")
ONSET_SHARE = 0.06  # of noises that come on during the recording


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
    at_home: bool = False  # also a television, music or an alarm behind the voice, children, and what devices do


class Version(NamedTuple):
    samples: Array
    speed: float
    lead: int  # samples before the speech
    talker: bool = False  # whether one other person is heard


class Augmenter:
    """Draws a bank of rooms and noises once, and a fresh mixture from it for each call."""

    def __init__(self, conditions: Conditions, speech: Sequence[Array], random: Generator) -> None:
        self.conditions, self.random, self._read = conditions, random, cache(Utterance.audio)
        by_kind = defaultdict(list)
        for noise in conditions.noises:
            by_kind[noise.text].append(noise)
        self.speech, self.music = speech, by_kind.pop("music", []) if conditions.at_home else []
        self.talkers: list[Array] = []
        self.alarms = [sounds.alarm(4 * RATE, random) for _ in range(24 * conditions.at_home)]
        self.kinds, self.made, self.rooms, self.microphones = list(by_kind.values()), [], [], [np.ones(1, np.float32)]
        # A household's own noises come in few kinds but many recordings.
        sizes = np.array([len(kind) ** (0.35 * conditions.at_home) for kind in self.kinds])
        self.kind_shares = sizes / sizes.sum()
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
            kind = self.kinds[random.choice(len(self.kinds), p=self.kind_shares)]
            source = self._read(kind[random.integers(len(kind))])
        else:
            source = self.made[random.integers(len(self.made))]
        return sounds.unit_power(sounds.excerpt(source, length, random))

    def voiceless_noise(self, length: int) -> Array:
        """A recorded noise of a kind that holds no talk, of unit power."""
        kinds = [kind for kind in self.kinds if kind[0].text not in KINDS_WITH_TALK]
        if not kinds:
            return sounds.clatter(length, self.random)
        sizes = np.sqrt(list(map(len, kinds)))
        kind = kinds[self.random.choice(len(kinds), p=sizes / sizes.sum())]
        source = self._read(kind[self.random.integers(len(kind))])
        return sounds.unit_power(sounds.excerpt(source, length, self.random))

    def room(self) -> Array | None:
        recorded, random = self.conditions.rooms, self.random
        if recorded and (not self.rooms or random.random() < 0.35):
            return self._read(recorded[int(random.integers(len(recorded)))])
        return self.rooms[random.integers(len(self.rooms))] if self.rooms else None

    def tune(self, length: int) -> Array:
        """Music or an alarm, of unit power."""
        random, source = self.random, self.alarms[self.random.integers(len(self.alarms))]
        if self.music and random.random() < 0.65:
            source = self._read(self.music[random.integers(len(self.music))])
        return sounds.unit_power(sounds.excerpt(source, length, random))

    def talker(self, length: int) -> Array:
        """Someone else, mostly across a room, whose speech has unit power."""
        random = self.random
        if not (self.talkers and random.random() < 0.97):  # a few seconds of each are used, so each serves often
            voice = np.concatenate([self.speech[i] for i in random.integers(len(self.speech), size=8).tolist()])
            voice = self._in_place(voice[: BANK_SECONDS * RATE], 0.85)
            self.talkers.append(voice / np.float32(np.sqrt(speech_power(voice) + 1e-20)))
        return sounds.excerpt(self.talkers[random.integers(len(self.talkers))], length, random)

    def __call__(self, samples: Array, margins: tuple[float, float] | None = None, crowded: bool = False) -> Version:
        """`margins` are the seconds to add before and after; by default they are drawn.

        If it is `crowded`, a talker or a tune is always heard too.
        """
        conditions, random = self.conditions, self.random
        speed = round(1 + random.uniform(-1, 1) * conditions.speed_range, 2)
        if conditions.at_home and random.random() < CHILD_SHARE:
            speed = round(random.uniform(*CHILD_SPEEDS), 2)
        if speed != 1:
            samples = soxr.resample(samples, round(RATE * speed), RATE, "MQ")
        noisy = random.random() < conditions.noisy_share
        seconds = np.array(margins) if margins else random.uniform(0, conditions.margin * noisy, 2)
        lead, tail = (seconds * 100).astype(int) * (RATE // 100)
        samples = np.pad(samples, (lead, tail))
        samples = self._in_place(samples, conditions.room_share if noisy else 1 - conditions.dry_share)
        power, length = speech_power(samples), len(samples)
        snr = random.uniform(*conditions.snr) if noisy else random.uniform(30, 60)
        noise = self.noise(length)
        if self.made and random.random() < 0.5:  # under a bark or a sneeze, a room is never silent
            noise = noise + sounds.excerpt(self.made[random.integers(5)], length, random) * np.float32(
                random.uniform(0.03, 0.5)
            )
        if not conditions.at_home:
            return Version(samples + noise * _gain(power, snr), speed, int(lead))
        if random.random() < ONSET_SHARE:
            noise = noise * np.where(np.arange(length) < random.integers(length // 3 + 1), np.float32(0.03), 1)
        if (draw := random.uniform(0, TALKER_SHARE + TUNE_SHARE if crowded else 1)) < TALKER_SHARE + TUNE_SHARE:
            source, snrs = (self.talker, TALKER_SNR) if draw < TALKER_SHARE else (self.tune, TUNE_SNR)
            samples, snr = samples + source(length) * _gain(power, random.uniform(*snrs)), snr + random.uniform(5, 30)
        samples = devices.through_a_device(samples + noise * _gain(power, snr), random)
        return Version(samples, speed, int(lead), draw < TALKER_SHARE)

    def _in_place(self, samples: Array, room_share: float) -> Array:
        """Through a microphone, and perhaps a room."""
        response = self.microphones[self.random.integers(len(self.microphones))]
        if self.random.random() < room_share and (room := self.room()) is not None:
            response = signal.convolve(response, room, method="fft")
        return signal.convolve(samples, response, method="fft")[: len(samples)] if len(response) > 1 else samples


def _gain(power: float, snr: float) -> np.float32:
    return np.float32(np.sqrt(power / 10 ** (snr / 10)))

"""Test recordings with noise around and under them, and how a recognizer fares on them."""

import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rtasr import Event, Recognizer
from rtasr.audio.manifest import read_corpus
from rtasr.audio.mixing import speech_power
from rtasr.audio.samples import RATE
from rtasr.storage import Array, StrPath
from rtasr.train.corpus.sounds import excerpt, unit_power


class Clip(NamedTuple):
    samples: Array
    text: str
    speaker: str


def read_clips(source: StrPath, every: int = 1) -> list[Clip]:
    """Leaves out those that hold no command: their text is in angle brackets."""
    commands = [one for one in read_corpus(source) if not one.text.startswith("<")]
    return [Clip(one.audio(), one.text.lower(), one.speaker) for one in commands[::every]]


def read_noises(source: StrPath) -> list[Array]:
    return [one.audio() for one in read_corpus(source, needs_text=False)]


def pcm(samples: Array) -> Array:
    return np.rint(samples * 32767 / max(1.0, np.abs(samples).max())).astype("<i2")


def in_noise(clips: Sequence[Clip], noises: Sequence[Array], snr: float, margin: float = 1) -> list[Clip]:
    """With `margin` seconds of noise alone on each side."""
    random, mixed = np.random.default_rng(0), []
    for number, clip in enumerate(clips):
        samples = np.pad(clip.samples, round(margin * RATE))
        noise = unit_power(excerpt(noises[number % len(noises)], len(samples), random))
        gain = np.sqrt(speech_power(clip.samples) / 10 ** (snr / 10))
        mixed.append(clip._replace(samples=(samples + gain * noise).astype("f4")))
    return mixed


def finals(recognizer: Recognizer, samples: Array, chunk_seconds: float = 0.02) -> list[Event]:
    """Of one stream, from a cold start."""
    recognizer.reset()
    events, step = [], round(chunk_seconds * recognizer.sample_rate)
    for first in range(0, len(samples), step):
        events += recognizer.feed(samples[first : first + step])
    return [event for event in events + recognizer.flush() if event.kind == "final"]


def forced_accuracy(recognizer: Recognizer, clips: Sequence[Clip]) -> tuple[float, float]:
    """The percentage of clips whose most confident result is right, and the CPU in ms for each second."""
    began = time.process_time()
    heard = [max(finals(recognizer, clip.samples), key=lambda one: one.confidence, default=None) for clip in clips]
    cpu = 1000 * (time.process_time() - began) * RATE / sum(len(clip.samples) for clip in clips)
    right = [event is not None and event.text == clip.text for event, clip in zip(heard, clips, strict=True)]
    return 100 * sum(right) / len(right), cpu

"""Synthetic speech (made by tools/make_fixtures.py), synthetic noise, and ways to run the product."""

import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np

from rtasr.audio.manifest import read_corpus

RATE = 16000
SPEECH = Path(__file__).parent / "speech"
PHRASES = ["lights on", "lights off", "open the door", "play some music", "make it warmer"]


@cache
def takes(text, speaker="john"):
    return [one.audio() for one in read_corpus(SPEECH) if (one.text, one.speaker) == (text, speaker)]


def said(text, speaker="john"):
    return takes(text, speaker)[0]


def noise(seconds, level=1e-3, seed=0):
    return np.random.default_rng(seed).normal(0, level, round(seconds * RATE)).astype(np.float32)


def scene(*parts, level=5e-4, seed=0):
    """Texts, samples and pauses in seconds, in a quiet room."""
    pieces = [
        said(one) if isinstance(one, str) else np.zeros(round(one * RATE)) if np.isscalar(one) else one for one in parts
    ]
    joined = np.concatenate(pieces).astype(np.float32)
    return joined + noise(len(joined) / RATE, level, seed)


def hear(recognizer, samples, chunk=None, kinds=("final",)):
    recognizer.reset()
    step = chunk or len(samples) or 1
    events = [
        event for first in range(0, len(samples), step) for event in recognizer.feed(samples[first : first + step])
    ]
    return [event for event in events + recognizer.flush() if event.kind in kinds]


def texts(recognizer, samples):
    return [event.text for event in hear(recognizer, samples)]


def pcm(samples):
    return np.rint(samples * 32767).astype(np.int16)


def command(*arguments):
    return [sys.executable, "-m", "rtasr", *map(str, arguments)]


def run(*arguments, stdin=b"", **options):
    done = subprocess.run(command(*arguments), input=stdin, capture_output=True, timeout=300, check=False, **options)
    return done.returncode, done.stdout.decode(), done.stderr.decode()


def phrase_options(phrases=PHRASES):
    return [f"--phrase={phrase}" for phrase in phrases]

"""Floors, a few points under today's accuracy, on recordings that are not part of the project."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

from rtasr import Grammar, Keywords, Recognizer, Templates
from rtasr.audio.manifest import read_corpus
from tests.helpers import RATE, hear, scene, texts

SETS = Path(os.environ.get("RTASR_EVAL", Path(__file__).parents[2] / "shared" / "eval"))
WORDS = ["yes", "no", "up", "down", "left", "right", "on", "off", "stop", "go"]
pytestmark = pytest.mark.skipif(not SETS.is_dir(), reason="set RTASR_EVAL to the folder of evaluation recordings")


def clips(name, every=1):
    return [(one.text, one.audio()) for one in read_corpus(SETS / name)[::every]]


def over(audio, background, snr):
    if snr is None:
        return audio
    powers = np.square(audio[: len(audio) // 160 * 160]).reshape(-1, 160).mean(axis=1)
    noise = np.resize(np.roll(background, 7 * len(audio)), len(audio) + 4 * RATE)
    return np.pad(audio, 2 * RATE) + noise * np.sqrt(
        powers[powers > powers.max() / 316].mean() / noise.var() / 10 ** (snr / 10)
    )


def background(name):
    talk = np.concatenate([audio / audio.std() for _, audio in clips("talk", 12)])
    return talk if name == "talk" else dict(clips("noise"))[name]


@pytest.mark.parametrize(("noise", "snr", "floor"), [("kitchen", None, 0.9), ("kitchen", 10, 0.8), ("talk", 20, 0.8)])
def test_orders(noise, snr, floor):
    recognizer, sound = Recognizer(Grammar.load(SETS / "coffee" / "coffee.yaml")), background(noise)
    right = [
        [event.slots for event in hear(recognizer, over(audio, sound, snr))] == [json.loads(text)]
        for text, audio in clips("coffee", 4)
    ]
    assert np.mean(right) >= floor


def test_a_hesitation_before_an_optional_part_does_not_cut_an_order():
    recognizer, right = Recognizer(Grammar.load(SETS / "coffee" / "coffee.yaml")), []
    for _, audio in clips("coffee", 3):
        for event in hear(recognizer, audio):
            for at in [round(word.start * RATE) for word in event.words if word.text == "with"]:
                paused = scene(audio[:at], 0.5, audio[at:], 1, level=audio.std() / 100)
                right.append(all(one.slots == event.slots for one in hear(recognizer, paused)))
    assert len(right) > 30 and np.mean(right) >= 0.85


def test_words_among_others():
    recognizer = Recognizer(WORDS)
    assert (
        np.mean([texts(recognizer, audio) == ([text] if text in WORDS else []) for text, audio in clips("words", 5)])
        >= 0.86
    )


@pytest.mark.parametrize(("snr", "floor"), [(None, 0.92), (10, 0.8)])
def test_wake_words(snr, floor):
    said, sound = clips("wake", 3), background("kitchen")
    recognizer = Recognizer(Keywords(sorted({text for text, _ in said})))
    assert np.mean([texts(recognizer, over(audio, sound, snr)) == [text] for text, audio in said]) >= floor


def test_talk_fires_nothing():
    talk = background("talk") / 20
    for target in (WORDS, Grammar.load(SETS / "coffee" / "coffee.jsgf"), Keywords(["computer", "jarvis"])):
        assert texts(Recognizer(target), talk) == []


def test_taught_words():
    everything, templates, tests = read_corpus(SETS / "enrol"), Templates(), []
    for one in everything:
        if one.speaker == everything[0].speaker:
            (templates.add if templates.words.get(one.text, 0) < 3 else lambda *take: tests.append(take))(
                one.text, one.audio()
            )
    recognizer = Recognizer(templates)
    assert np.mean([texts(recognizer, audio) == [text] for text, audio in tests]) >= 0.88

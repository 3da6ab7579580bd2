"""A recognizer in noise."""

import numpy as np
import pytest

import rtasr
from rtasr.train.corpus import sounds
from tests.helpers import PHRASES, RATE, hear, noise, said, scene, texts


@pytest.mark.parametrize("method", ["splice", "ud", "fe-jud", "jud"])
def test_each_method_works_at_once_in_noise(method):
    recognizer = rtasr.Recognizer(PHRASES, compensation=method, threshold=0)
    assert sum(texts(recognizer, scene(1, phrase, 1, level=0.012)) == [phrase] for phrase in PHRASES) >= 4


def test_a_fan_that_comes_and_goes_and_a_talker_who_moves(recognizer):
    parts = [
        0.5,
        "lights on",
        3,
        "open the door",
        3,
        said("play some music") / 15,
        1,
        "make it warmer",
        1,
        "lights off",
        1,
    ]
    audio = scene(*parts, level=2e-4)
    audio[2 * RATE : 7 * RATE] += sounds.steady(5 * RATE, np.random.default_rng(1)) * 0.015
    assert texts(recognizer, audio) == ["lights on", "open the door", "play some music", "make it warmer", "lights off"]


@pytest.mark.parametrize("cut", [0, 0.05])
def test_a_cold_start_in_the_word_and_digital_silence(recognizer, cut):
    word = said("make it warmer")[round(cut * RATE) :]
    for audio in (
        word,
        scene(word, 1, level=3e-3),
        np.pad(word, 2 * RATE),
        np.concatenate([noise(1), np.pad(word, RATE)]),
    ):
        assert texts(recognizer, audio) == ["make it warmer"]


def test_clatter_does_not_keep_an_utterance_open(recognizer):
    audio = scene(2, "open the door", 4)
    audio += sounds.clatter(len(audio), np.random.default_rng(2)) * 0.008
    events = recognizer.feed(audio[: 2 * RATE + len(said("open the door")) + RATE // 2])
    assert (
        [event.text for event in events if event.kind == "final"]
        == [event.text for event in hear(recognizer, audio)]
        == ["open the door"]
    )

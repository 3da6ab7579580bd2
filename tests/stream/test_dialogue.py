import threading
from dataclasses import replace

import numpy as np
import pytest

from rtasr import Grammar, Keywords, Recognizer
from rtasr.train.corpus import sounds
from tests.helpers import PHRASES, RATE, hear, noise, said, scene, texts

ALL = ("partial", "final", "rejected")
TALK = "the train to the city was late again this morning"
WAKE = "hey computer"
CHIME = (0.2 * np.sin(np.arange(6000) * 0.2) * np.exp(-np.arange(6000) / 2000)).astype("f4")


def outcomes(events):
    return [
        (event.kind, event.text if event.kind == "final" else event.reason)
        for event in events
        if event.kind != "partial"
    ]


@pytest.mark.parametrize(
    "between", [CHIME, "banana", "thank you", sounds.clatter(RATE, np.random.default_rng(0)) / 40], ids=range(4)
)
def test_the_wait_after_a_wake_word_lasts_through_stray_sounds(between):
    events = hear(Recognizer(PHRASES, wake=WAKE), scene(0.5, WAKE, 0.5, between, 1.2, "lights off", 1), kinds=ALL)
    assert outcomes(events) == [("final", "lights off")] and events[-1].wake == WAKE


def test_a_clear_sentence_that_is_no_command_closes_the_wait():
    events = hear(Recognizer(PHRASES, wake=WAKE), scene(0.5, WAKE, 0.5, TALK, 1.2, "lights off", 1), kinds=ALL)
    assert outcomes(events) == [("rejected", "no match")]


@pytest.mark.parametrize(("second", "expected"), [(WAKE, ("final", "lights on")), ("banana", ("rejected", "timeout"))])
def test_only_the_wake_word_starts_the_wait_anew(second, expected):
    audio = scene(0.5, WAKE, 1, second, 1.6, "lights on", 1)
    assert outcomes(hear(Recognizer(PHRASES, wake=WAKE, wake_timeout=2.2), audio, kinds=ALL)) == [expected]


def test_a_command_may_hold_the_wake_word():
    about = "I asked the computer about the weather today"
    events = hear(Recognizer([about], wake="computer"), scene(0.5, WAKE, 0.6, about, 7), kinds=ALL)
    assert outcomes(events) == [("final", about)]


def test_a_question_needs_no_wake_word_and_is_asked_once():
    recognizer = Recognizer(PHRASES, wake=WAKE)
    recognizer.feed(noise(1))
    recognizer.ask(["yes", "no"])
    assert outcomes(recognizer.feed(scene(0.5, "yes", 1, "yes", 1, "lights on", 1))) == [("final", "yes")]
    recognizer.ask(["yes", "no"], timeout=1)
    assert outcomes(recognizer.feed(scene(2, "yes", 1, WAKE, 0.4, "lights on", 1))) == [
        ("rejected", "timeout"),
        ("final", "lights on"),
    ]


@pytest.mark.parametrize("chunk", [None, 333])
@pytest.mark.parametrize("wake", [None, WAKE])
def test_keywords_are_live_beside_the_commands(wake, chunk):
    recognizer = Recognizer(PHRASES, wake=wake, keywords=["umbrella"])
    audio = scene(0.5, "umbrella", 1.5, *([WAKE, 0.4] if wake else []), "lights on", 1, "umbrella", 1)
    assert outcomes(hear(recognizer, audio, chunk, ALL)) == [
        ("final", text) for text in ("umbrella", "lights on", "umbrella")
    ]


def test_a_short_word_soon_after_talk_is_believed_less_and_a_whole_command_fires():
    recognizer = Recognizer([*PHRASES, "stop"], threshold=0.01)
    alone, after = (hear(recognizer, scene(0.5, TALK, gap, "stop", 1))[-1] for gap in (8, 0.6))
    assert (alone.text, after.text) == ("stop", "stop")
    assert after.confidence / (1 - after.confidence) < 0.6 * alone.confidence / (1 - alone.confidence)
    assert texts(Recognizer(PHRASES), scene(0.5, TALK, 0.5, "play some music", 1)) == ["play some music"]


def test_the_nearer_voice_is_heard_over_a_television():
    show = np.tile(
        np.concatenate([said(TALK, "ljspeech"), said("I asked the computer about the weather today", "ljspeech")]), 4
    )
    room = np.convolve(show, sounds.room(np.random.default_rng(3))[:4000])[: 20 * RATE]
    audio = np.resize(scene(12, "play some music", 7), len(room)) + room * (
        said("play some music").std() / room.std() / 7
    )
    recognizer = Recognizer(PHRASES)
    heard = [
        (at, event)
        for at in range(0, len(audio), 800)
        for event in recognizer.feed(audio[at : at + 800])
        if event.kind == "final"
    ]
    ((at, event),) = heard
    assert (event.text, event.start) == ("play some music", pytest.approx(12, abs=0.2)) and at / RATE < event.end + 1.2


@pytest.mark.parametrize("gain", [0.3, 0.4])
def test_a_command_that_goes_on_more_softly_is_not_cut(gain):
    recognizer = Recognizer(["one large coffee", f"one large coffee {TALK}"])
    assert texts(recognizer, scene(0.5, "one large coffee", gain * said(TALK), 1)) == [f"one large coffee {TALK}"]


def test_the_waits_are_the_models_to_set(model):
    def decided_at(model):
        recognizer, audio = Recognizer(PHRASES, model=model), scene(0.5, "lights on", 2)
        return next(at for at in range(0, len(audio), 160) if outcomes(recognizer.feed(audio[at : at + 160]))) / RATE

    slower = replace(model, stream=replace(model.stream, finished_wait=model.stream.finished_wait + 0.5))
    assert decided_at(slower) - decided_at(model) == pytest.approx(0.5, abs=0.1)


def test_the_pause_applies_to_taught_words_too():
    from rtasr import Templates
    from tests.helpers import takes

    templates = Templates()
    for take in takes("window")[:3]:
        templates.add("window", scene(0.3, take, 0.3))
    audio = scene(0.5, takes("window")[3], 0.7)
    assert [len(Recognizer(templates, pause=pause).feed(audio)) for pause in (None, 1)] == [1, 0]


def test_any_thread_may_call_a_recognizer_while_another_feeds_it():
    recognizer, audio, done = Recognizer(PHRASES), scene(0.3, "lights on", 0.5), threading.Event()
    calls = [recognizer.reset, recognizer.flush, lambda: recognizer.feed(audio), lambda: recognizer.ask(["yes"])]
    calls += [lambda target=target: recognizer.set_target(target) for target in (Keywords(["stop"]), Grammar(PHRASES))]

    def meddle():
        while not done.is_set():
            for call in calls:
                call()

    (other := threading.Thread(target=meddle)).start()
    try:
        for _ in range(40):
            for first in range(0, len(audio), 3200):
                recognizer.feed(audio[first : first + 3200])
        assert other.is_alive()
    finally:
        done.set()
        other.join()
    assert texts(recognizer, audio) == ["lights on"]


def test_a_model_named_twice_is_one_model():
    audio = scene(0.5, "lights on", 0.5)
    assert hear(Recognizer(PHRASES, model=["en", "en"]), audio) == hear(Recognizer(PHRASES), audio)

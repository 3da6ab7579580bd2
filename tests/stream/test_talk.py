"""Left on beside talk, it does little, and still hears."""

from dataclasses import replace

import numpy as np
import pytest

from rtasr import Grammar, Keywords, Recognizer
from rtasr.audio.manifest import read_corpus
from rtasr.language.compiled import compile_target
from tests.helpers import PHRASES, RATE, SPEECH, hear, said, scene, texts


@pytest.fixture(scope="module")
def talk():
    """Twelve seconds with no pause."""
    clips = [one.audio() for one in read_corpus(SPEECH) if one.text.count(" ") > 3]
    loud = [np.flatnonzero(np.abs(clip) > 0.03) for clip in clips]
    return np.resize(np.concatenate([clip[at[0] : at[-1]] for clip, at in zip(clips, loud, strict=True)]), 12 * RATE)


def test_hopeless_talk_is_searched_only_at_its_start_and_is_one_rejection(talk):
    recognizer = Recognizer(PHRASES)
    events = hear(recognizer, scene(0.5, talk, 1), kinds=["final", "rejected"])
    commands = recognizer.dialogue.commands
    assert [(event.kind, event.reason) for event in events] == [("rejected", "no match")]
    assert (events[0].start, events[0].end) == pytest.approx((0.5, 12.5), abs=0.2) and len(events[0].audio) >= len(talk)
    assert commands.watcher.search.steps < 800 and commands.judge.search.steps == 0


def test_a_command_is_heard_after_hopeless_talk_but_not_as_its_end(talk):
    recognizer, command = Recognizer(PHRASES), said("open the door")
    assert texts(recognizer, scene(0.5, talk, 0.6, command, 1)) == ["open the door"]
    assert texts(recognizer, scene(0.5, talk, command[np.abs(command).cumsum() > 1], 1)) == []


@pytest.mark.parametrize("text", ["open the door", "could you please open the door"])
def test_a_nearer_voice_breaks_into_hopeless_talk(talk, text):
    heard = scene(0.5, talk / 10, 1)
    heard[7 * RATE :][: len(said(text))] += said(text)
    assert texts(Recognizer(PHRASES), heard) == ["open the door"]


@pytest.mark.parametrize("start", [4, 5, 6])
def test_a_nearer_voice_is_answered_while_the_television_talks_on(talk, start):
    heard, command = scene(0.5, np.tile(talk, 2) / 4.5), said("open the door")
    heard[start * RATE :][: len(command)] += command
    events = Recognizer(PHRASES).feed(heard[: start * RATE + len(command) + 2 * RATE])
    assert [event.text for event in events if event.kind == "final"] == ["open the door"]


@pytest.mark.parametrize("text", ["don't open the door", "open the door in ten minutes"])
def test_a_near_miss_over_the_television_is_not_cut_to_a_command(talk, text):
    heard = scene(0.5, talk[: 9 * RATE] / 4.5, 1)
    heard[5 * RATE :][: len(said(text))] += said(text)
    assert texts(Recognizer(PHRASES), heard) == []


def test_a_television_that_says_a_command_just_after_the_user_is_not_obeyed(talk):
    recognizer, first, faint = Recognizer(PHRASES), said("open the door"), said("lights off") / 6
    assert texts(recognizer, scene(3, first, 1, faint, 1)) == ["open the door", "lights off"]
    assert texts(recognizer, scene(0.5, talk[: 3 * RATE] / 6, 0.5, first, 1, faint, 1)) == ["open the door"]


def test_a_wake_word_that_stands_out_is_heard_though_the_first_pass_finds_none(model, talk):
    network = model.second_pass
    blind = replace(model, second_pass=replace(network, search=replace(network.search, keyword_cost=-1e6)))
    heard, word = scene(talk[: 8 * RATE] / 10), said("hey computer")
    heard[4 * RATE :][: len(word)] += word
    assert texts(Recognizer(Keywords(["hey computer"]), model=blind), heard) == ["hey computer"]


def test_what_the_vad_misses_is_still_heard(model):
    late = replace(model, stream=replace(model.stream, evidence_needed=120, evidence_most=120))
    recognizer = Recognizer(["open the door", "stop"], model=late)
    assert texts(recognizer, said("stop")) == ["stop"]
    assert texts(recognizer, scene(1, "open the door", 2)) == ["open the door"]
    assert texts(recognizer, scene(1, "don't open the door", 2)) == []


@pytest.mark.parametrize(("target", "most"), [(Grammar(["go", "stop"]), 1), (Grammar.loop(["go", "stop"]), 50)])
def test_a_loop_may_fill_an_utterance_and_a_word_may_not(model, target, most):
    assert compile_target(target, model, None).most_words(50) == most

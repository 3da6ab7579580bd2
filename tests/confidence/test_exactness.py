import json
import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rtasr import Doubt, Recognizer
from rtasr.confidence.classifier import Logistic
from rtasr.confidence.evidence import Candidate, HeardWord, with_whole_wildcards
from rtasr.ext.confidence.stretches import after_pause, extent, nearness, worst_stretch
from tests.helpers import PHRASES, hear, said, scene, texts

LISTED = [*PHRASES, "lock the door", "turn on the kitchen light", "stop"]


@given(st.lists(st.integers(-5, 5), min_size=1, max_size=20))
def test_the_worst_stretch_is_that_of_brute_force(regrets):
    total, start, end = worst_stretch(np.array(regrets, "f4"), 0.5)
    sums = {(a, b): sum(regrets[a:b]) - 0.5 * (b - a) for b in range(len(regrets) + 1) for a in range(b + 1)}
    assert total == max(sums.values()) == sums[start, end]


@given(st.lists(st.booleans(), max_size=30), st.integers(1, 6))
def test_the_last_pause_and_the_extent_are_those_of_a_string_search(flags, frames):
    text, speech = "".join("S" if flag else "." for flag in flags), np.array(flags, bool)
    pauses = [found.end() - frames // 2 for found in re.finditer(rf"(?<=S)\.{{{frames},}}", text)]
    assert after_pause(speech, frames) == [0, *pauses][-1]
    assert extent(speech.astype("f4"), 0.5, 7) == range(7 + text.find("S"), 7 + text.rfind("S") + any(flags))


def test_nearness_falls_from_the_words_level_to_their_background():
    levels, spoken = np.repeat([5, 4, 3.15, 2, -np.inf], 40).astype("f4"), np.arange(200) < 40
    np.testing.assert_allclose(nearness(levels, spoken)[20::40], [1, 1, 0.5, 0, 0], atol=1e-5)


@pytest.mark.parametrize(
    "text", ["unlock the door", "don't open the door", "open the door in ten minutes", "open the window"]
)
def test_a_near_miss_does_not_fire_though_its_command_does(text):
    recognizer = Recognizer(LISTED)
    assert texts(recognizer, scene(0.5, text, 1.5, "lock the door", 1, "open the door", 1)) == [
        "lock the door",
        "open the door",
    ]


def test_a_rejection_says_what_was_heard_instead():
    (event,) = hear(Recognizer(LISTED), scene(0.5, "open the window", 1), kinds=["rejected"])
    assert event.text == "open the door" and "door" in event.doubt.expected and "window" in event.doubt.heard
    assert json.loads(json.dumps(event.to_dict()))["doubt"] == {"expected": event.doubt[0], "heard": event.doubt[1]}
    assert list(map(str, [Doubt("lock", "unlock"), Doubt("", "never"), Doubt("on", "")])) == [
        "heard 'unlock', not 'lock'", "also heard 'never'", "did not hear 'on'",
    ]  # fmt: skip


def test_two_spellings_of_one_sentence_are_no_rivals():
    assert texts(Recognizer(["lights on", "light's on"]), scene(0.5, "lights on", 1)) in (["lights on"], ["light's on"])


def test_the_open_vocabulary_has_plain_words_of_books_and_of_commands(model):
    words = model.open_vocabulary.words
    assert {"the", "window", "unlock", "timer"} <= set(words) and all(
        word[0].isalnum() & word[-1].isalnum() for word in words
    )


def test_two_readings_that_cannot_be_told_apart_are_both_offered():
    recognizer = Recognizer(["lights on", "lights awn"], lexicon={"on": "AA N", "awn": "AA N"})
    (event,) = hear(recognizer, scene(0.5, "lights on", 1), kinds=["final", "rejected"])
    assert (event.kind, event.reason, sorted(event.doubt)) == ("rejected", "ambiguous", ["awn", "on"])
    assert {one.text for one in event.alternatives} == {"lights on", "lights awn"}


@pytest.mark.parametrize(
    ("text", "speaker", "expected"),
    [
        ("could you please open the door", "john", "open the door"),
        ("play some music please", "john", "play some music"),
        ("turn on the, uh, kitchen light", "ljspeech", "turn on the kitchen light"),
    ],
)
def test_courtesy_and_hesitation_are_left_out(text, speaker, expected):
    assert texts(Recognizer(LISTED), scene(0.5, said(text, speaker), 1)) == [expected]


def test_the_skipped_words_can_be_changed_and_the_grammars_own_win():
    polite, late = (scene(0.5, text, 1) for text in ("could you please open the door", "open the door in ten minutes"))
    recognizer = Recognizer(LISTED, skip=["in ten minutes"])
    assert (texts(recognizer, polite), texts(recognizer, late)) == ([], ["open the door"])
    own = ["play some music", "play some music please", "thank you"]
    assert texts(Recognizer(own), scene(0.5, own[1], 1, own[2], 1)) == own[1:]
    assert hear(Recognizer(LISTED), scene(0.5, "thank you", 1), kinds=["final", "rejected"]) == []


def test_a_command_said_three_times_in_a_breath_fires_but_a_mixture_does_not():
    recognizer, on, off = Recognizer(LISTED), said("lights on")[:-800], said("lights off")[:-800]
    assert texts(recognizer, scene(0.5, on, on, on, 1)) in (["lights on"] * count for count in (1, 2, 3))
    assert texts(recognizer, scene(0.5, on[:-800], off, 1)) == []


def test_a_short_word_said_three_times_is_not_taken_for_one_long_one():
    word = said("stop")[np.abs(said("stop")).cumsum() > 1][:6000]
    assert texts(Recognizer(["stop", "go"]), scene(0.5, word, word, word, 1)) == ["stop"]


def test_the_first_pass_alone_still_hears(model):
    alone = replace(model, second_pass=None)
    assert texts(Recognizer(PHRASES, model=alone), scene(0.5, "lights on", 1, "banana", 1)) == ["lights on"]


def test_missing_evidence_is_an_error():
    with pytest.raises(KeyError, match="regret"):
        Logistic.of(0, regret=1)({"ratio": 1.0})


@pytest.mark.parametrize(("least", "spans"), [(1, [(0, 9), (10, 49)]), (2, [(0, 9), (10, 19), (20, 49)])])
def test_a_wildcard_heard_in_pieces_is_joined_as_far_as_the_grammar_lets_it(least, spans):
    words = [HeardWord(min(place, 1), 10 * place, 10 * place + 9, 3 * (not place), 0, 0, 0, 0) for place in range(5)]
    candidates = [Candidate(0, words, None), Candidate(1, words[:4], None)]
    (whole,) = with_whole_wildcards(candidates, lambda said: said.count(1) >= least)
    assert [(word.start, word.end) for word in whole.words] == spans

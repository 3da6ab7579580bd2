"""Taught words across voices, over a television, and in grammars."""

import json

import numpy as np
import pytest
import soundfile

from rtasr import Grammar, Recognizer, Templates
from rtasr.audio.samples import resample
from rtasr.confidence.classifier import Logistic
from rtasr.evaluation import expected_results
from rtasr.ext.templates.symmetric import warp
from rtasr.language.advice import check
from tests.helpers import PHRASES, RATE, hear, run, said, scene, takes, texts
from tests.templates.test_templates import TALK, WORDS, enrolled, new_take

SENTENCES = """
language: en
intents:
  Play:
    data:
      - sentences: ["play some music {name}", "{name} lights on"]
  Stop:
    data:
      - sentences: ["stop"]
"""


@pytest.mark.parametrize("seed", range(4))
def test_symmetric_warping_equals_brute_force(seed):
    random = np.random.default_rng(seed)
    distances, skips = random.random((4, 6)).astype("f4"), random.random(6).astype("f4")

    def onward(j, t):
        moves = [(j + 1, t + 1, 2, 0), (j + 1, t, 1, 0.1), (j, t + 1, 1, 0.1)]
        ways = [weight * distances[a, b] + extra + onward(a, b) for a, b, weight, extra in moves if a < 4 and b < 6]
        return min([*ways, skips[t + 1 :].sum() if j == 3 else np.inf])

    best, bounds = min(skips[:t].sum() + 2 * distances[0, t] + onward(0, t) for t in range(6)), np.array([0, 4], "i4")
    assert warp(distances, bounds, skips, 0.1)[0] == pytest.approx(best, abs=1e-5)
    j, t = warp(distances, bounds, skips, 0.1, True).T
    diagonal = np.append(True, np.diff(j + t) == 2)
    along = np.where(diagonal, 2 * distances[j, t], distances[j, t] + 0.1).sum()
    assert along + skips[: t[0]].sum() + skips[t[-1] + 1 :].sum() == pytest.approx(best, abs=1e-5)


def test_what_one_voice_taught_another_may_say_and_teach():
    templates = Templates()
    for phrase in PHRASES[:4]:
        for rate in (1, 1.02):
            templates.add(phrase, scene(0.4, resample(said(phrase), RATE * rate), 0.4))
    recognizer, others = Recognizer(templates), [scene(0.6, said(phrase, "ljspeech"), 0.9) for phrase in PHRASES]
    heard = [texts(recognizer, audio) for audio in others]
    assert all(found in ([], [phrase]) for found, phrase in zip(heard, PHRASES, strict=True))
    assert sum(map(len, heard)) >= 2
    assert [texts(Recognizer(templates, threshold=0), audio)[0] for audio in others[:4]] == PHRASES[:4]
    templates.add(PHRASES[2], others[2])
    with pytest.raises(ValueError, match="odd"):
        templates.add(PHRASES[2], others[3])


@pytest.mark.parametrize("model", ["en", "en-neural"])
def test_a_word_is_heard_over_a_television(model):
    audio = scene(3, takes("umbrella")[3], 3)
    audio += np.resize(said(TALK), len(audio)) / 12
    events = hear(Recognizer(enrolled(), model=model), audio)
    assert [event.text for event in events] == ["umbrella"] and events[0].start == pytest.approx(3, abs=0.15)


def test_a_confidence_refitted_on_cepstra_alone_still_decides(tmp_path):
    templates = enrolled()
    templates.confidence = Logistic.of(-1, contrast=0)
    templates.save(tmp_path / "w")
    events = hear(Recognizer(Templates.load(tmp_path / "w"), threshold=0), new_take("radio"))
    assert [(event.text, round(event.confidence, 2)) for event in events] == [("radio", 0.27)]


def contacts():
    """Their names say nothing of their sounds, and one is also a typed word of the grammar."""
    templates = Templates()
    for name, word in zip(["стоп", "Aunt Zainab", "stop"], WORDS[1:], strict=True):
        for take in takes(word)[:3]:
            templates.add(name, scene(0.4, take, 0.4))
    return templates


@pytest.mark.parametrize("model", ["en", "en-neural"])
def test_taught_words_are_list_values(write, model):
    grammar = Grammar.load(write("a.yaml", SENTENCES), {"name": ["make it warmer", contacts()]})
    recognizer = Recognizer(grammar, model=model)

    def heard(*parts):
        return [(event.text, event.intent, event.slots) for event in hear(recognizer, scene(0.5, *parts, 1))]

    assert heard("play some music", takes("radio")[3]) == [
        ("play some music Aunt Zainab", "Play", {"name": "Aunt Zainab"})
    ]
    assert heard(takes("umbrella")[3], "lights on") == [("stop lights on", "Play", {"name": "stop"})]
    assert heard("play some music", "make it warmer")[0][2] == {"name": "make it warmer"}
    assert heard("stop") == [("stop", "Stop", {})]
    assert heard("play some music", takes("kitchen")[3]) == heard(takes("umbrella")[3]) == []
    assert expected_results("Aunt Zainab lights on", grammar) == ["aunt zainab lights on"]
    assert not check(grammar, model).guessed


def test_a_templates_file_is_a_list_on_the_command_line(write, tmp_path):
    contacts().save(tmp_path / "names.npz")
    soundfile.write(tmp_path / "a.wav", scene(0.5, "play some music", takes("window")[3], 0.5), RATE)
    grammar, names = write("a.yaml", SENTENCES), f"name={tmp_path / 'names.npz'}"
    status, out, notes = run("decode", tmp_path / "a.wav", "--grammar", grammar, "--list", names, "--json")
    assert status == 0 and json.loads(out)["slots"] == {"name": "стоп"}, notes

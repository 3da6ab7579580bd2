from functools import cache

import numpy as np
import pytest
from scipy.linalg import solve_toeplitz, toeplitz
from scipy.spatial.distance import cdist

from rtasr import Recognizer, Templates
from rtasr.ext.templates.distance import METRICS
from rtasr.ext.templates.dtw import Dtw
from rtasr.features.config import FeatureConfig
from rtasr.templates.space import SCALES, Space
from rtasr.train.corpus import sounds
from tests.helpers import PHRASES, RATE, hear, noise, said, scene, takes, texts

WORDS = ["kitchen", "window", "radio", "umbrella"]
TALK = "the train to the city was late again this morning"


def enrolled(words=WORDS, **options):
    templates = Templates(**options)
    for word in words:
        for seed, take in enumerate(takes(word)[:3]):
            templates.add(word, scene(0.4, take, 0.4, seed=seed))
    return templates


def new_take(word, **options):
    return scene(0.7, takes(word)[3], 0.7, **options)


@pytest.mark.parametrize("seed", range(8))
def test_warping_equals_brute_force(seed):
    random, likeness = np.random.default_rng(seed), Space(FeatureConfig(), "euclidean").likeness
    heard, vectors = (random.normal(size=(count, likeness.size)).astype("f4") for count in (16, 7))
    codes, bounds = random.integers(7, size=15).astype("i4"), np.array([0, 2, 8, 15], "i4")
    local = cdist(heard, vectors[codes]) * SCALES["euclidean"] - np.minimum(likeness.distances(heard), 1.4)[:, None]

    @cache
    def onward(frame, cell, last, stayed):
        ways = [
            onward(frame + 1, cell + step, last, not step)
            for step in (0, 1, 2)
            if frame < 15 and cell + step <= last and (step or not stayed)
        ]
        return local[frame, cell] + min([*ways, 0 if cell == last and not stayed else np.inf])

    dtw = Dtw(likeness, vectors, codes, bounds, 1.4)
    dtw.run(heard)
    for template, (cost, start, end) in enumerate(zip(*dtw.results(), strict=True)):
        assert cost == pytest.approx(
            min(onward(frame, bounds[template], bounds[template + 1] - 1, False) for frame in range(16)), abs=1e-4
        )
        assert local[np.arange(start, end), dtw.path(template)].sum() == pytest.approx(cost, abs=1e-4)


@pytest.mark.parametrize("name", METRICS)
def test_distances_against_their_definitions(name):
    likeness = Space(FeatureConfig(), name, 3).likeness
    rows = np.random.default_rng(0).normal(6, 1, (2, 64)).astype("f4")
    heard, templates = likeness.vectors(rows, False), likeness.vectors(rows, True)
    if name in METRICS[:5]:
        metric = {"manhattan": "cityblock", "maximum": "chebyshev"}.get(name, name)
        expected = cdist(heard[:1], templates[1:], metric, **({"p": 3} if name == "minkowski" else {}))[0, 0]
    else:
        first, second = (
            (1 + np.exp(rows[:, :32].astype(float)))
            @ np.cos(np.outer((np.arange(32) + 0.5) / 32 * np.pi, range(15)))
            / 32
        )
        own, other = (np.append(1, -solve_toeplitz(one[:-1], one[1:])) for one in (first, second))
        ratio, gains = other @ toeplitz(first) @ other / (own @ first), own @ first / (other @ second)
        expected = {
            "itakura-saito": ratio * gains - np.log(gains) - 1,
            "likelihood-ratio": np.log(ratio),
            "model-distortion": ratio - 1,
        }[name]
    assert likeness.distances(heard[:1], templates[1:])[0] == pytest.approx(expected * SCALES[name], rel=1e-3)
    np.testing.assert_allclose(likeness.distances(heard, templates), 0, atol=1e-4)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"average": False},
        {"codebook": 0},
        {"codebook": 64, "rescore": False},
        *({"distance": name} for name in METRICS[1:]),
    ],
    ids=str,
)
def test_a_new_take_of_each_word_is_found_in_a_stream(options):
    events = hear(Recognizer(enrolled(**options), threshold=0), np.concatenate([new_take(word) for word in WORDS]))
    assert [event.text for event in events] == WORDS
    assert events[0].start == pytest.approx(0.7, abs=0.08) and events[0].alternatives[0].text == "kitchen"


@pytest.mark.parametrize("pruning", [{"band": 8}, {"ceiling": 1.0}, {"keep": 60}, {"beam": 3.0}])
def test_each_pruning_saves_work_and_keeps_the_word(pruning):
    visited = []
    for options in ({}, pruning):
        recognizer = Recognizer(enrolled(**{"keep": None, "beam": None} | options))
        assert texts(recognizer, new_take("radio")) == ["radio"]
        visited.append(recognizer.dialogue.commands.dtw.visited)
    assert visited[1] < 0.98 * visited[0]


def test_chunking_gain_and_noise_change_no_word():
    recognizer, audio = Recognizer(enrolled()), new_take("window")
    assert hear(recognizer, audio, 317) == hear(recognizer, audio)
    assert hear(recognizer, audio / 100)[0].confidence == pytest.approx(hear(recognizer, audio)[0].confidence, abs=0.01)
    assert [texts(recognizer, new_take(word, level=0.012)) for word in WORDS] == [[word] for word in WORDS]


@pytest.mark.parametrize("words", [["kitchen"], ["kitchen", "umbrella"]])
def test_other_words_talk_and_noise_are_rejected_with_no_negatives(words):
    recognizer, clatter = Recognizer(enrolled(words)), sounds.clatter(5 * RATE, np.random.default_rng(0)) / 30
    assert texts(recognizer, new_take("kitchen")) == ["kitchen"]
    for audio in (
        new_take("radio"),
        new_take("window"),
        scene(0.5, TALK, 0.5),
        scene(0.5, "turn on the kitchen light", 0.5),
        clatter,
    ):
        assert texts(recognizer, audio) == []
    assert [event.reason for event in hear(recognizer, new_take("radio"), kinds=["rejected"])] == ["no match"]


def test_refitting_silences_a_negative_and_is_saved(tmp_path):
    templates, other = enrolled(), scene(0.5, takes("kitchen")[3][:-2200], 0.5)
    before = hear(Recognizer(templates, threshold=0), other)[0].confidence
    templates.refit([other])
    templates.save(tmp_path / "w")
    recognizer = Recognizer(Templates.load(tmp_path / "w"), threshold=0)
    assert hear(recognizer, other)[0].confidence < min(before, 0.5) < hear(recognizer, new_take("window"))[0].confidence


@pytest.mark.parametrize(
    ("samples", "reason"),
    [
        (lambda: np.zeros(RATE), "silent"),
        (lambda: noise(1), "silent"),
        (lambda: [], "too short"),
        (lambda: np.clip(new_take("kitchen") * 30, -1, 1), "clipped"),
        (lambda: scene(0.5, said("stop")[2500:3300], 0.5), "too short"),
        (lambda: scene(TALK, TALK, TALK), "too long"),
        (lambda: new_take("umbrella"), "odd"),
        (lambda: np.full(RATE, np.nan), "NaN"),
    ],
)
def test_a_bad_take_is_refused_with_its_reason(samples, reason):
    templates = enrolled(["kitchen"])
    with pytest.raises(ValueError, match=reason):
        templates.add("kitchen", samples())
    assert templates.words == {"kitchen": 3}


def test_words_too_alike_are_found():
    templates = enrolled()
    assert templates.similar() == []
    templates.add("kitchen two", new_take("kitchen"))
    assert templates.similar() == [("kitchen", "kitchen two")]


@pytest.mark.parametrize("model", ["en", "en-neural"])
@pytest.mark.parametrize("gap", [0, 1])
def test_an_enrolled_word_wakes_a_grammar(model, gap):
    recognizer = Recognizer(PHRASES, wake=enrolled(["umbrella"]), model=model)
    events = hear(
        recognizer,
        scene(0.5, "lights on", 1, TALK, 1, takes("umbrella")[3], gap, "open the door", 1, "lights off", 0.5),
    )
    assert [(event.wake, event.text) for event in events] == [("umbrella", "open the door")]


def test_recognizers_share_the_prepared_words_until_they_change():
    templates = enrolled(["kitchen", "radio"])
    first, second = Recognizer(templates), Recognizer(templates)
    assert first.dialogue.commands.words is second.dialogue.commands.words
    templates.remove("radio")
    assert texts(first, new_take("radio")) == ["radio"] and texts(Recognizer(templates), new_take("radio")) == []

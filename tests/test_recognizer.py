import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st

import rtasr
from rtasr import Grammar, Keywords, LanguageModel, Recognizer
from rtasr.audio.files import read_audio
from rtasr.train.corpus import sounds
from tests.helpers import PHRASES, RATE, SPEECH, hear, noise, pcm, said, scene, texts

ALL = ("partial", "final", "rejected")
TALK = "the train to the city was late again this morning"
ABOUT = "I asked the computer about the weather today"
ORDER = "#JSGF V1.0; grammar g; public <order> = one (large | small) {size} coffee [with (milk | sugar) {extra}];"
MODELS = ["en", "en-neural"]


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("speaker", ["john", "ljspeech"])
def test_each_phrase_is_heard_once_and_in_time(model, speaker):
    recognizer = Recognizer(PHRASES, model=model)
    for phrase in PHRASES:
        audio = said(phrase, speaker)
        events = recognizer.feed(scene(1, audio, 0.5))  # a microphone is never flushed
        (final,) = [event for event in events if event.kind != "partial"]
        assert (final.kind, final.text, [word.text for word in final.words]) == ("final", phrase, phrase.split())
        assert (final.start, final.end) == pytest.approx((1, 1 + len(audio) / RATE), abs=0.17)
        assert events[0].kind == "partial" and final.alternatives[0] == (phrase, final.confidence)
        recognizer.reset()


@settings(max_examples=25)
@given(
    st.sampled_from([1, 160, 317, 4000]), st.sampled_from(MODELS), st.sampled_from([PHRASES, Keywords(["computer"])])
)
def test_chunking_changes_nothing(chunk, model, target):
    recognizer = Recognizer(target, model=model)
    audio = pcm(scene(0.3, "lights on", 0.6, ABOUT, 0.4, "hey computer", 0.2, level=3e-3))
    whole = hear(recognizer, audio, kinds=ALL)
    assert whole and hear(recognizer, audio, chunk, ALL) == whole


@pytest.mark.parametrize(
    "convert",
    [
        pcm,
        lambda x: x.astype(float),
        lambda x: pcm(x).tobytes(),
        lambda x: pcm(x).tolist(),
        lambda x: pcm(x).astype(">i2"),
        lambda x: np.repeat(x, 2)[::2],
        lambda x: np.column_stack([x, 0 * x]),
        lambda x: pcm(x).astype("i4") << 16,
        lambda x: x * 32768,
        lambda x: x / 1000,
        lambda x: x + 0.2,
    ],
    ids=range(11),
)
def test_any_form_gain_or_offset_of_the_samples_gives_the_same(recognizer, convert):
    audio = scene(0.5, "open the door", 0.5)
    (clean,), (other,) = hear(recognizer, audio), hear(recognizer, convert(audio))
    assert other.text == clean.text
    assert (other.start, other.end, other.confidence) == pytest.approx(
        (clean.start, clean.end, clean.confidence), abs=0.021
    )


@pytest.mark.parametrize("rate", [8000, 22050, 44100, 96000])
def test_any_sample_rate(rate):
    recognizer, audio = Recognizer(PHRASES, rate), soxr.resample(scene(2, "play some music", 0.3), RATE, rate)
    (event,) = hear(recognizer, audio)
    assert (event.text, event.start) == ("play some music", pytest.approx(2, abs=0.1))
    assert hear(recognizer, audio, 441) == [event]


@pytest.mark.parametrize("bad", [np.nan, np.inf, 1e30])
@pytest.mark.parametrize("rate", [16000, 16001])
def test_bad_samples_are_refused_and_spoil_nothing(bad, rate):
    recognizer, audio = Recognizer(PHRASES, rate), scene(0.5, "lights on", 0.5)
    recognizer.feed(audio[:12000])
    with pytest.raises(ValueError, match="NaN"):
        recognizer.feed(np.array([0, bad], "f4"))
    assert [event for event in recognizer.feed(audio[12000:]) + recognizer.flush() if event.kind == "final"] == hear(
        recognizer, audio
    )


@pytest.mark.parametrize(
    "options",
    [{"threshold": 2}, {"sample_rate": 0}, {"compensation": "magic"}, {"pause": -1}, {"preset": "tiny"}, {"wake": []}],
)
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=r"threshold|sample rate|compensation|pause|preset|empty"):
        Recognizer(PHRASES, **options)


def test_results_keep_the_users_spelling():
    assert texts(
        Recognizer(["Set a timer for 12 min.", "Lights ON!"]), scene("set a timer for twelve minutes", 0.6, "lights on")
    ) == [
        "Set a timer for 12 min.",
        "Lights ON!",
    ]


@pytest.mark.parametrize("model", MODELS)
def test_other_words_talk_and_noise_do_not_fire(model):
    recognizer, random = Recognizer([*PHRASES, "computer", "no"], model=model), np.random.default_rng(0)
    made = [make(3 * RATE, random) / 20 for make in (sounds.steady, sounds.clatter, sounds.music)]
    clicks, hum = np.tile(np.eye(1, 5000)[0], 8), np.sin(np.arange(3 * RATE) * 0.02) / 4
    for audio in [scene(0.5, part, 0.5) for part in ("banana", TALK, ABOUT, *made)] + [np.zeros(RATE), clicks, hum]:
        assert texts(recognizer, audio) == []


def test_a_rejection_says_why_and_carries_the_audio(recognizer):
    def rejected(audio):
        return hear(recognizer, audio, kinds=["rejected"])[0]

    audio = scene(1, TALK, 1)
    event = rejected(audio)
    assert event.reason == "no match" and event.confidence < 0.5 and len(event.audio) > 0.9 * len(said(TALK))
    assert event.audio.tobytes() in audio.tobytes()
    assert rejected(np.clip(30 * scene(1, "banana", 1), -1, 1)).reason == "clipped"
    assert rejected(scene(1, "banana", 1) / 5000).reason == "too quiet"
    recognizer.set_target(["set a timer for twelve minutes and turn off the oven"])
    assert rejected(scene(1, "set a timer for twelve minutes", 2)).reason == "cut off"


def test_a_path_that_is_stuck_in_a_word_does_not_hold_the_utterance_open(recognizer):
    """Here the best path ends in a phone that fits the hiss after the word as well as silence does."""
    events = recognizer.feed(read_audio(SPEECH / "banana-through-pulseaudio.flac"))
    assert [event.kind for event in events] == ["rejected"]


def test_threshold_zero_always_gives_the_best_match():
    (event,) = hear(Recognizer([*PHRASES, "no", "an"], threshold=0), scene(0.5, "banana", 0.5))
    confidences = [one.confidence for one in event.alternatives]
    assert confidences == sorted(confidences, reverse=True) and sum(confidences) <= 1
    assert len({one.text for one in event.alternatives}) == len(confidences)


@pytest.mark.parametrize("loop", [False, True])
def test_three_commands_400_ms_apart_give_three_results(write, loop):
    target = (
        Grammar.load(write("g.gram", f"#JSGF V1.0; grammar g; public <s> = ({' | '.join(PHRASES)}) [please];"))
        if loop
        else PHRASES
    )
    assert texts(Recognizer(target), scene(0.5, "lights on", 0.4, "open the door", 0.4, "lights off", 0.5)) == [
        "lights on",
        "open the door",
        "lights off",
    ]


@pytest.mark.parametrize(("gap", "pause"), [(0, None), (0.25, None), (0.6, None), (0.9, 1.1)])
def test_a_pause_before_an_optional_part_does_not_end_the_command(write, gap, pause):
    (event,) = hear(
        Recognizer(Grammar.load(write("o.gram", ORDER)), pause=pause),
        scene(0.5, "one large coffee", gap, "with milk", 0.2),
    )
    assert (event.text, event.intent, event.slots) == (
        "one large coffee with milk",
        "order",
        {"size": "large", "extra": "milk"},
    )


def test_a_shorter_pause_can_be_asked_for():
    recognizer = Recognizer(["one large coffee", "one large coffee with milk"], pause=0.3)
    assert texts(recognizer, scene(1, "one large coffee", 0.6, "with milk", 1)) == ["one large coffee"]


def test_a_wildcard_takes_any_words(write):
    grammar = Grammar.load(
        write(
            "w.yaml",
            "intents: {Ask: {data: [{sentences: ['I asked {whom} about the weather today']}]}}\n"
            "lists: {whom: {wildcard: true}}",
        )
    )
    (event,) = hear(Recognizer(grammar), scene(0.5, ABOUT, 0.5))
    assert (event.text, event.slots) == ("I asked * about the weather today", {"whom": "*"})
    assert event.words[2].end - event.words[2].start > 0.4


@pytest.mark.parametrize("model", MODELS)
def test_a_keyword_fires_once_for_each_time_it_is_said(model):
    recognizer = Recognizer(Keywords(["computer", "umbrella"]), model=model)
    assert texts(recognizer, scene(0.5, ABOUT, TALK, TALK, TALK, "hey computer", 0.2, "umbrella")) == [
        "computer",
        "computer",
        "umbrella",
    ]
    recognizer.feed(scene(0.5, "hey computer"))
    assert hear(recognizer, noise(2), kinds=ALL) == []  # which resets first


@pytest.mark.parametrize("model", MODELS)
def test_a_command_counts_only_after_the_wake_word(model):
    recognizer = Recognizer(PHRASES, wake=["hey computer"], wake_timeout=2, model=model)
    audio = scene(
        0.5,
        "lights on",
        1,
        "hey computer lights off",
        1,
        "hey computer",
        1.2,
        "open the door",
        1,
        "lights on",
        1,
        "hey computer",
        3,
        "lights on",
        1,
    )
    events = hear(recognizer, audio, kinds=ALL)
    outcomes = [(event.kind, event.text or event.reason, event.wake) for event in events if event.kind != "partial"]
    assert outcomes == [
        ("final", "lights off", "hey computer"),
        ("final", "open the door", "hey computer"),
        ("rejected", "timeout", "hey computer"),
    ]
    assert sum(event.kind == "partial" and not event.text for event in events) == 3


def test_the_target_can_be_swapped_even_in_the_middle_of_a_command(recognizer):
    audio = scene(1, "umbrella", 1)
    recognizer.feed(audio[:21000])
    recognizer.set_target(["apple", "umbrella"])
    (event,) = [event for event in recognizer.feed(audio[21000:]) if event.kind == "final"]
    assert (event.text, event.start) == ("umbrella", pytest.approx(1, abs=0.1))


def test_pausing_hears_nothing_and_keeps_the_time(recognizer):
    audio = scene(1, "lights on", 1)
    recognizer.pause()
    assert recognizer.feed(audio) == []
    recognizer.resume()
    assert recognizer.feed(audio)[-1].start == pytest.approx(len(audio) / RATE + 1, abs=0.1)


@pytest.mark.parametrize("model", MODELS)
def test_dictation(model):
    text = [
        "the train was late",
        "i asked about the weather in the city",
        "this morning the computer went to the shop again",
        "late again today",
    ]
    events = hear(Recognizer(LanguageModel.estimate(text), model=model), scene(0.5, TALK, 1, ABOUT, 0.5))
    assert [event.text for event in events] == [TALK, ABOUT.lower()]


@pytest.mark.parametrize("method", ["scores", "rover", "posteriors", "frame-error"])
def test_models_combine(method):
    assert rtasr.transcribe(scene(0.3, "open the door", 0.3), PHRASES, MODELS, method) == "open the door"


def test_a_model_blended_with_itself_scores_as_itself(model):
    from rtasr.acoustic.blend import blend

    environment, tables = model.features.measured(model.features.analyse(scene("stop"))), []
    for one in (model, blend([model, model]), blend([model, rtasr.Model.load("en-neural")], [1, 0])):
        (scorer := one.scorer()).adapt(environment)
        tables.append(scorer.table(0, 30))
    np.testing.assert_allclose(tables[1:], [tables[0]] * 2, atol=1e-3)


def test_alignment_finds_the_words_where_they_were_put():
    words = rtasr.align(scene(1, "banana", 0.7, "stop", 0.4), "Banana, stop!")
    assert [word.text for word in words] == ["Banana,", "stop!"]
    assert [word.start for word in words] == pytest.approx([1, 1.7 + len(said("banana")) / RATE], abs=0.08)
    with pytest.raises(ValueError, match="does not fit"):
        rtasr.align(said("stop"), TALK * 3)


def test_threads_share_a_model_and_a_grammar():
    grammar, audio = Grammar(PHRASES), scene(*[part for phrase in PHRASES * 2 for part in (phrase, 0.6)])
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: hear(Recognizer(grammar), audio, 800, ALL), range(8)))
    assert results == [hear(Recognizer(grammar), audio, kinds=ALL)] * 8


@pytest.mark.parametrize("target", [PHRASES, Keywords(["computer"])])
def test_endless_talk_keeps_memory_flat_and_results_coming(target):
    recognizer, audio = Recognizer(target, threshold=0.2), scene(*[TALK, ABOUT] * 6, 2, "play some music", 0.5)
    tracemalloc.start()
    counts, sizes = [], []
    for _ in range(12):
        counts.append(sum(event.kind == "final" for event in recognizer.feed(audio)))
        sizes.append((tracemalloc.get_traced_memory()[0], recognizer.dialogue.commands.watcher.search.recorded))
    tracemalloc.stop()
    assert min(counts) >= (1 if target is PHRASES else 5)
    assert sizes[-1][0] - sizes[2][0] < 50_000 and max(records for _, records in sizes) < 100_000


def test_a_quiet_room_is_not_searched_and_the_small_preset_searches_less():
    scored = []
    for preset in (None, "small"):
        recognizer = Recognizer(PHRASES, preset=preset)
        assert hear(recognizer, noise(30), kinds=ALL) == [] and recognizer.dialogue.commands.decoder.scorer.scored == 0
        assert texts(recognizer, scene(0.5, "lights off", 0.5)) == ["lights off"]
        scored.append(recognizer.dialogue.commands.decoder.scorer.scored)
    assert scored[1] < 0.9 * scored[0] < 3000


def test_a_phrase_list_loads_numpy_and_little_else():
    code = "import sys, rtasr; rtasr.Recognizer(['go']).feed(b''); print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not loaded & {
        "scipy",
        "soundfile",
        "sounddevice",
        "soxr",
        "lark",
        "yaml",
        "joblib",
        "torch",
        "rtasr.train",
        "asyncio",
    }

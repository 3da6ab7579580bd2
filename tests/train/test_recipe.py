import shutil
import signal
import subprocess
import threading
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile

from rtasr import Model, Recognizer
from rtasr.audio.manifest import Utterance, read_corpus
from rtasr.audio.samples import resample
from rtasr.cli import main
from rtasr.features.config import FeatureConfig
from rtasr.language.lexicon import Lexicon, read_entries
from rtasr.search.alignment import best_path
from rtasr.search.second_pass import Recording
from rtasr.train.corpus.align import transcript_graph
from rtasr.train.corpus.augment import Conditions
from rtasr.train.corpus.prepare import hold_out
from rtasr.train.corpus.workspace import Material, Workspace
from tests.helpers import PHRASES, RATE, command, noise, run, said, scene, texts
from tests.train.toy_language import WORDS, Talker, write_corpus

SENTENCES = [*WORDS, "ka misu", "misu ka", "tila amik sul"]


def right(folder, sentences=SENTENCES, **options):
    recognizer = Recognizer(sentences, model=folder, **options)
    return np.mean([texts(recognizer, Talker(seed).say(text)) == [text] for seed in (50, 51) for text in sentences])


def same_model(one, other):
    with np.load(one / "acoustic.npz") as first, np.load(other / "acoustic.npz") as second:
        return all(np.array_equal(first[name], second[name]) for name in first)


def test_a_language_of_its_own_is_learned_and_other_words_rejected(trained):
    folder, _ = trained
    assert right(folder) >= 0.9
    assert texts(Recognizer(["misu", "sul"], model=folder), Talker(52).say("tila")) == []
    assert all(right(folder, compensation=method, threshold=0) >= 0.9 for method in ("none", "splice", "ud", "fe-jud"))


def test_each_skipped_utterance_is_named_with_its_reason(trained):
    skipped = sorted(line.rsplit("/", 1)[1] for line in trained[1].splitlines() if line.startswith("skipped"))
    expected = [
        "1-0.wav: the audio is too short",
        "1-1.wav: 'blorp' is not in",
        "1-2.wav: the transcript is empty",
        "gone.wav: No such",
        "junk.wav: not audio",
    ]
    assert [line[: len(start)] for line, start in zip(skipped, expected, strict=True)] == expected


def test_a_killed_run_resumes_and_two_workers_give_the_same_model(options, trained, tmp_path):
    with subprocess.Popen(
        command(*options, "--out", tmp_path, "--jobs", 1), stderr=subprocess.PIPE, text=True
    ) as process:
        next(line for line in process.stderr if ": MLLT" in line)
        process.send_signal(signal.SIGKILL)
    status, _, said = run(*options, "--out", tmp_path, "--jobs", 2)
    assert status == 0 and "resuming after step" in said and "computing features" not in said
    assert same_model(tmp_path, trained[0])


def test_a_dask_cluster_gives_the_same_model_though_a_worker_is_killed(options, trained, tmp_path):
    distributed = pytest.importorskip("distributed")
    settings = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None, "host": "127.0.0.1"}
    with distributed.LocalCluster(**settings) as cluster:
        victim = next(iter(cluster.workers.values())).process.process

        def kill_when_busy():
            while not (tmp_path / "work" / "0.alignment.npz").exists():
                time.sleep(0.01)
            victim._process.kill()

        killer = threading.Thread(target=kill_when_busy, daemon=True)
        killer.start()
        status, _, said = run(*options, "--out", tmp_path, "--scheduler", cluster.scheduler_address)
        assert status == 0, said
        assert not killer.is_alive() and not victim.is_alive()
    assert same_model(tmp_path, trained[0])


def test_replaced_recordings_are_trained_on_afresh_and_deleted_ones_cost_nothing(tmp_path, model):
    corpus = write_corpus(tmp_path / "corpus", 2, 3)
    lexicon, runs = Lexicon.build(read_entries(corpus / "lexicon.txt"), ""), []

    def train():
        material = Material([read_corpus(corpus)], lexicon, Conditions(synthetic=False), copies=0, held_out=0)
        work = Workspace(tmp_path / "model", material, FeatureConfig())
        work.run_steps("base", lambda: replace(model), [("a step", lambda model: runs.append(work) or model)])
        return len(runs)

    assert train() == train() == 1
    (corpus / "0-0.wav").unlink()
    assert train() == 1
    soundfile.write(corpus / "1-1.wav", soundfile.read(corpus / "1-1.wav")[0] / 2, RATE)
    assert train() == train() == 2


def test_other_data_or_a_full_folder_is_refused(options, trained, write):
    assert "other data or settings" in run(*options, "--out", trained[0], "--states", 41)[2]
    precious = write(Path("mine", "work", "notes.txt"), "keep me")
    assert "is not empty" in run(*options, "--out", precious.parents[1])[2] and precious.exists()


@pytest.mark.parametrize(
    "extra",
    [
        "--criterion=msfa --selection=psv+fsv+usv --iterations=2", "--criterion=bmmi --selection=ul --iterations=2",
        "--scorer=discrete", "--scorer=cnn --width=96 --epochs=6",
    ],
)  # fmt: skip
def test_one_folder_goes_on_to_other_criteria_and_scorers(options, trained, tmp_path, extra):
    if "cnn" in extra:
        pytest.importorskip("torch")
    shutil.copytree(trained[0], tmp_path, dirs_exist_ok=True)
    assert main([*map(str, options), "--out", str(tmp_path), "--jobs=1", *extra.split()]) == 0
    assert right(tmp_path, threshold=0) >= 0.9


def test_a_kaldi_directory_with_plp_lda_baum_welch_and_soft_tying(corpus, tmp_path):
    rows = [line.split("\t") for line in (corpus / "manifest.tsv").read_text().splitlines()[1:121]]
    for name, column in (
        ("wav.scp", lambda row: corpus / row[0]),
        ("utt2spk", lambda row: row[1]),
        ("text", lambda row: row[2]),
    ):
        (tmp_path / name).write_text("".join(f"{row[0]} {column(row)}\n" for row in rows))
    choices = "--features=plp --transform=lda --baum-welch --soft-tying --states=30 --gaussians=2 --copies=0 --jobs=1"
    assert (
        main(
            ["train", str(tmp_path), f"--lexicon={corpus / 'lexicon.txt'}", f"--out={tmp_path / 'm'}", *choices.split()]
        )
        == 0
    )
    assert right(tmp_path / "m", threshold=0) >= 0.9


def test_folders_of_words_make_a_whole_word_model_that_works_in_noise(tmp_path):
    for word in WORDS:
        (tmp_path / "words" / word).mkdir(parents=True)
        for seed in range(6):
            soundfile.write(tmp_path / "words" / word / f"{seed}.flac", Talker(seed).say(word), RATE)
    assert main(["train", str(tmp_path / "words"), f"--out={tmp_path / 'm'}", "--jobs=1", "--copies=4"]) == 0
    assert right(tmp_path / "m", list(WORDS)) >= 0.9
    recognizer = Recognizer(list(WORDS), model=tmp_path / "m", threshold=0)
    assert sum(texts(recognizer, scene(0.5, Talker(60).say(word), 0.5, level=0.02)) == [word] for word in WORDS) >= 5


@pytest.fixture
def own_voice(tmp_path):
    """A talker unlike any in training: a third higher in every formant."""
    rows = ["path\ttext"]
    for number, phrase in enumerate(PHRASES * 5):
        soundfile.write(
            tmp_path / f"{number}.wav",
            scene(0.3, resample(said(phrase, "ljspeech"), RATE * (1.25 + number / 500)), 0.3, seed=number),
            RATE,
        )
        rows.append(f"{number}.wav\t{phrase}")
    (tmp_path / "manifest.tsv").write_text("\n".join(rows))
    return tmp_path


def test_adapting_fits_held_out_clips_better(own_voice):
    status, report, notes = run("adapt", own_voice / "manifest.tsv", "--out", own_voice / "mine", "--jobs", 1)
    assert status == 0, notes
    (was_right, before), (is_right, after) = [
        (float(row.split()[1][:-1]), float(row.split()[3])) for row in report.splitlines()[1:]
    ]
    assert report.startswith("5 held-out clips") and after > before + 2 and is_right >= max(was_right, 80)
    unheard = scene(0.3, resample(said("lights on", "ljspeech"), RATE * 1.32), 0.3, seed=99)
    costs = []
    for model in (Model.load(), Model.load(own_voice / "mine")):
        heard = Recording(model, unheard)
        path = best_path(transcript_graph(model, "lights on"), heard.scorer, 0, heard.frames)
        costs.append(heard.scorer.path_costs(path, 0, 0, heard.frames).sum())
    assert costs[1] < costs[0] - 20  # the network moved too
    assert texts(
        Recognizer(["zorblax", "open the door"], model=own_voice / "mine"), scene(0.5, "open the door", 0.5)
    ) == ["open the door"]


def test_stereo_compensations_are_fitted_to_a_noise(own_voice):
    soundfile.write(own_voice / "fan.wav", noise(5, 0.1), RATE)
    assert (
        main(
            [
                "fit-noise",
                str(own_voice / "manifest.tsv"),
                f"--noise={own_voice / 'fan.wav'}",
                f"--out={own_voice / 'm'}",
                "--jobs=1",
            ]
        )
        == 0
    )
    model, audio = Model.load(own_voice / "m"), scene(1, said("play some music", "ljspeech"), 1, level=0.02)
    np.testing.assert_array_equal(Recording(model, audio).hidden, Recording(Model.load(), audio).hidden)
    for method in ("splice", "ud", "fe-jud", "stereo-jud"):
        assert texts(Recognizer(PHRASES, model=model, compensation=method, threshold=0), audio) == ["play some music"]


def test_a_tenth_of_each_corpus_speakers_is_held_out():
    corpora = [
        [Utterance(f"{c}{i}", f"{c}{i}", f"{c}{i % size}", "x") for i in range(200)]
        for c, size in (("a", 20), ("b", 50), ("c", 2))
    ]
    training, held = ({one.speaker for one in side} for side in hold_out(corpora, 0.1))
    assert sorted(speaker[0] for speaker in held) == list("aabbbbb") and not training & held

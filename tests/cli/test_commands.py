import json
import os
import shlex
import subprocess
import sys

import pytest
import soundfile
import soxr

from rtasr import Grammar
from rtasr.language import advice
from tests.helpers import RATE, SPEECH, command, pcm, phrase_options, run, scene, takes

TARGET = phrase_options()
TALK = "the train to the city was late again this morning"


@pytest.fixture
def clip(tmp_path):
    def save(name, *parts):
        soundfile.write(tmp_path / name, scene(0.5, *parts, 0.5), RATE)
        return tmp_path / name

    return save


def test_results_go_to_standard_output_and_a_batch_goes_on_past_bad_files(clip, write):
    files = [
        clip("a b.wav", "lights on", 0.6, "banana"),
        "missing.wav",
        write("junk.wav", "junk"),
        clip("c.flac", "open the door"),
    ]
    status, out, err = run("decode", *files, *TARGET)
    assert (status, out) == (1, "lights on\nopen the door\n")
    rejected, missing, junk = err.splitlines()
    assert (
        "rejected, no match" in rejected
        and missing == "rtasr: missing.wav: No such file or directory"
        and "junk.wav: not audio" in junk
    )


def test_word_times_as_json_and_ctm_and_by_alignment(clip):
    path = clip("my clip.wav", "open the door")
    record = json.loads(run("decode", path, *TARGET, "--json")[1])
    assert set(record) >= {
        "kind",
        "text",
        "confidence",
        "start",
        "end",
        "words",
        "alternatives",
        "intent",
        "slots",
        "file",
    }
    for out in (run("decode", path, *TARGET, "--ctm")[1], run("align", path, "--text", "open the door")[1]):
        rows = [row.split() for row in out.splitlines()]
        assert [(*row[:2], row[4]) for row in rows] == [("my_clip", "1", word) for word in ("open", "the", "door")]
        assert [float(row[2]) + float(row[3]) for row in rows] == pytest.approx(
            [word["end"] for word in record["words"]], abs=0.04
        )


def test_raw_samples_on_standard_input_are_answered_as_they_come():
    with subprocess.Popen(
        command("decode", "-", "--rate", 48000, *TARGET), stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as process:
        process.stdin.write(pcm(soxr.resample(scene(0.5, "lights off", 0.6), RATE, 48000)).tobytes())
        process.stdin.flush()
        assert process.stdout.readline() == b"lights off\n"
        process.stdin.close()
        assert process.wait() == 0


def test_a_program_gets_the_text_and_slots_as_data(clip, write, tmp_path):
    evil = f"$(touch {tmp_path}/ran); `touch {tmp_path}/ran`"
    grammar = write(
        "g.yaml",
        json.dumps({"intents": {"Open": {"data": [{"sentences": ["open the {thing}"], "slots": {"my note": evil}}]}}}),
    )
    script = (
        "import json, os, sys; print(json.load(sys.stdin)['intent'],"
        "*(os.environ['RTASR_' + n] for n in ('TEXT', 'SLOT_THING', 'SLOT_MY_NOTE')))"
    )
    options = [
        "--grammar",
        grammar,
        "--list",
        f"thing={write('things.txt', 'door')}",
        "--exec",
        shlex.join([sys.executable, "-c", script]),
    ]
    assert run("decode", clip("a.wav", "open the door"), *options) == (
        0,
        "open the door\n",
        f"Open open the door door {evil}\n",
    )
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("decode a.wav --phrase 你好", "not in the lexicon"),
        ("decode a.wav --grammar {empty}", "empty"),
        ("decode a.wav", "--phrase"),
        ("decode a.wav --grammar gone.yaml", "gone.yaml: No such file"),
        ("decode a.wav --phrase go --model gone", "no model at gone"),
        ("decode a.wav --templates {empty}", "damaged"),
        ("decode a.wav --lm {empty}", "not an ARPA"),
        ("frobnicate", "invalid choice"),
        ("decode a.wav --phrase go --threshold 7", "threshold"),
        ("decode a.wav --phrase go --exec nosuchprogram", "cannot find"),
        ("eval {empty} --phrase go", "header"),
        ("serve --phrase go --uri http://x", "--uri"),
        ("enroll --templates w", "name the word"),
        ("lm {empty} --out {empty}.arpa", "no words"),
        ("train {empty} --out {empty}.d --selection fs", "--criterion"),
        ("", "COMMAND"),
        ("serve", "give --home-assistant"),
        ("serve --home-assistant http://127.0.0.1:1 --token-file {empty}", "needs an access token"),
        ("serve --phrase go --fallback tcp://127.0.0.1:10300", "this server itself"),
        ("check", "give a target"),
        ("eval {empty} --phrase go --snr 5", "go together"),
        ("enroll go a.wav --remove --templates w", "no recordings"),
    ],
)
def test_a_mistake_gets_one_line(write, arguments, cause):
    status, out, err = run(*arguments.format(empty=write("empty.txt", "")).split())
    assert status and not out and cause in err and err.count("\n") == 1


def test_without_portaudio_files_work_and_listening_says_what_to_install(clip, write):
    env = os.environ | {
        "PYTHONPATH": str(write("stub/sounddevice.py", "raise OSError('PortAudio library not found')").parent)
    }
    assert run("decode", clip("a.wav", "lights on"), *TARGET, env=env)[1] == "lights on\n"
    for arguments in (["devices"], ["listen", *TARGET]):
        status, _, err = run(*arguments, env=env)
        assert status and "apt install libportaudio2" in err and err.count("\n") == 1


def test_eval_counts_confusions_and_false_alarms_and_plots(clip, write, tmp_path):
    rows = [("lights on", "Lights on!"), ("lights off", "lights on"), ("open the door", "<noise>"), (TALK, TALK)]
    manifest = write(
        "m.tsv",
        "path\ttext\n" + "".join(f"{clip(f'{i}.wav', said)}\t{label}\n" for i, (said, label) in enumerate(rows)),
    )
    summary = json.loads(run("eval", manifest, *TARGET, "--json", "--plot", tmp_path / "p.png")[1])
    assert [summary[name] for name in ("accuracy", "commands", "missed", "false_alarms")] == [50, 2, 50, 2]
    assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")
    assert "1  lights on -> lights off" in run("eval", manifest, *TARGET)[1]


def test_eval_names_each_failure_measures_in_noise_and_labels_its_thresholds(clip, write, tmp_path):
    rows = {"right": ["lights on"], "wrong": ["lights off"], "other": ["banana"], "silent": []}
    manifest = write(
        "m.tsv", "path\ttext\n" + "".join(f"{clip(f'{n}.wav', *said)}\tlights on\n" for n, said in rows.items())
    )
    options = ["--noise", clip("fan.wav", 2), "--snr", 40, -25, "--plot", tmp_path / "p.svg"]
    out = run("eval", manifest, *TARGET, *options)[1]
    assert "right.wav" not in out and "wrong.wav: lights on -> lights off (misheard at " in out
    assert (
        "other.wav: lights on -> (nothing) (no match" in out
        and "silent.wav: lights on -> (nothing) (nothing was" in out
    )
    assert [line.split()[:3] for line in out.splitlines()[-2:]] == [["40", "dB", "25.0%"], ["-25", "dB", "0.0%"]]
    assert "0.99 -->" in (plot := (tmp_path / "p.svg").read_text()) and "-25 dB" in plot


def test_an_option_that_has_no_effect_is_named(clip):
    file, vain = clip("a.wav", "lights on"), ["--rate=8000", "--wake-timeout=9", "--model=en", "--threshold=0.9"]
    status, out, err = run("decode", file, *TARGET, *vain, "--threshold=0.4")
    assert (status, out) == (0, "lights on\n")
    assert [line.split()[1] for line in err.splitlines()] == ["--threshold", "--rate", "--wake-timeout"]


def test_raw_samples_in_a_named_pipe_have_the_given_rate(tmp_path):
    os.mkfifo(fifo := tmp_path / "pipe")
    with subprocess.Popen(command("decode", fifo, "--rate", 48000, *TARGET), stdout=subprocess.PIPE) as process:
        fifo.write_bytes(pcm(soxr.resample(scene(0.5, "lights off", 0.6), RATE, 48000)).tobytes())
        assert process.stdout.read() == b"lights off\n"


def test_enroll_adds_refuses_warns_lists_and_removes(clip, tmp_path):
    store = ["--templates", tmp_path / "words"]
    files = [clip(f"{number}.wav", take) for number, take in enumerate(takes("radio"))]
    status, _, err = run("enroll", "радио", files[0], clip("silent.wav"), *files[1:3], *store)
    assert status == 1 and "silent.wav: the take is silent" in err
    assert run("decode", files[3], *store)[1] == "радио\n"
    assert "too alike" in run("enroll", "twin", files[3], *store)[2]
    assert run("enroll", "--list", *store)[1] == "радио\t3\ntwin\t1\n"
    assert run("enroll", "twin", "--remove", *store)[0] == 0 and run("enroll", "--list", *store)[1] == "радио\t3\n"
    example = SPEECH.parents[1] / "examples" / "teach.py"
    assert subprocess.check_output([sys.executable, example, *files], text=True).startswith("final my word 0.")


def test_dictation_with_a_model_estimated_from_text(clip, write, tmp_path):
    assert (
        run(
            "lm",
            write("t.txt", f"The train was late. {TALK.title()}! Good morning, city."),
            "--out",
            tmp_path / "lm.gz",
        )[0]
        == 0
    )
    arguments = ["decode", clip("a.wav", TALK), "--lm", tmp_path / "lm.gz"]
    assert (
        run(*arguments)[1]
        == run(*arguments, "--model=en", "--model=en-neural", "--combine=frame-error")[1]
        == TALK + "\n"
    )


def test_check_prints_its_advice():
    out = run("check", "--phrase=zorblax", "--phrase=go", "--phrase=no")[1]
    assert "guessed: zorblax Z " in out and "too alike: go / no" in out and "too short: go" in out
    assert run("check", "--phrase=lights on", "--wake=hey you")[1] == "too short: hey you\n"


@pytest.mark.parametrize("listed", [50, 20_000])
def test_check_gives_a_difference_once_even_in_a_grammar_too_large_to_list(write, monkeypatch, caplog, listed):
    monkeypatch.setattr(advice, "MOST_SENTENCES", listed)
    digit = "(one | two | three | seven | zero)"
    rule = f"public <a> = (dial | call) {digit} {digit} [{digit} (cat | hat)] (fifteen | fifty);"
    often, late = advice.check(Grammar.load(write("g.gram", f"#JSGF V1.0; grammar g; {rule}"))).alike
    assert set(often) == {"fifteen", "fifty"} and set(late[0].split()) ^ set(late[1].split()) == {"cat", "hat"}
    assert ("the rest word by word" in caplog.text) == (listed == 50)

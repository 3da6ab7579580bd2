"""On a PulseAudio server of the tests' own, whose microphone hears what is played to it, at 48 kHz in stereo."""

import json
import os
import pty
import select
import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import soundfile

import rtasr
from rtasr.audio.mixing import speech_power
from tests.helpers import PHRASES, RATE, command, hear, phrase_options, run, said, scene, takes, texts
from tools.sound_server import new_room

EXAMPLES = Path(__file__).parents[2] / "examples"


def say(room, *parts):
    assert room.play(scene(0.4, *parts, 0.7)).wait(60) == 0


def wait_for_a_recorder(room):
    """PortAudio opens each device for a moment as it lists them."""
    seen, deadline = [], time.monotonic() + 30
    while len(seen) < 4 or not seen[-1] or len(set(seen[-4:])) > 1:
        assert time.monotonic() < deadline
        seen.append(room.pactl("list", "short", "source-outputs"))
        time.sleep(0.1)


@contextmanager
def start(room, arguments, **options):
    defaults = {"env": room.env, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen(arguments, **defaults | options) as process:
        try:
            yield process
        finally:
            process.kill()


def line(pipe):
    assert select.select([pipe], [], [], 30)[0], "no output came"
    return pipe.readline().decode()


@pytest.fixture
def room():
    if not shutil.which("pulseaudio"):
        assert not os.environ.get("RTASR_CI")
        pytest.skip("needs pulseaudio, pulseaudio-utils, libasound2-plugins and libportaudio2")
    with new_room() as made:
        yield made


PLAYS_AND_LISTENS = """
import numpy, rtasr, sounddevice
with sounddevice.OutputStream(device="loudspeaker", channels=1) as out:
    print("started", flush=True)
    for event in rtasr.Recognizer(["lights on"]).listen("microphone"):
        if event.kind != "partial":
            out.write(numpy.zeros(4000, "f4"))
            print(event.reason or event.text, out.active, flush=True)
"""


def test_unplugging_the_microphone_leaves_the_programs_other_streams_alone(room, write):
    with new_room() as other:
        cards = {"microphone": room, "loudspeaker": other}
        lines = [f'pcm.{name} {{ type pulse server "{one.env["PULSE_SERVER"]}" }}' for name, one in cards.items()]
        alsa = write("asound.conf", "\n".join([*lines, "pcm.default { type null }", "pcm.dmix { type null }"]))
        env = room.env | {"ALSA_CONFIG_PATH": str(alsa)}
        with start(room, [sys.executable, "-c", PLAYS_AND_LISTENS], env=env) as process:
            assert line(process.stdout) == "started\n"
            wait_for_a_recorder(room)
            room.unplug()
            assert line(process.stdout) == "audio lost True\n"
            room.plug_in()
            wait_for_a_recorder(room)
            say(room, "lights on")
            while (heard := line(process.stdout)) != "lights on True\n":
                assert heard.endswith("True\n")


def test_listen_hears_survives_unplugging_and_stops_at_ctrl_c(room):
    assert "pulse" in run("devices", env=room.env)[1]
    with start(room, command("listen", "--device", "pulse", "--json", *phrase_options())) as process:
        assert line(process.stderr).startswith("listening on pulse")
        say(room, "open the door")
        assert json.loads(line(process.stdout))["text"] == "open the door"
        room.unplug()
        while "audio lost" not in line(process.stderr):
            pass
        room.plug_in()
        while "is back" not in line(process.stderr):
            pass
        say(room, "lights off")
        assert json.loads(line(process.stdout))["text"] == "lights off"
        process.send_signal(signal.SIGINT)
        assert process.wait(10) == 130
        rest = process.stderr.read()
        assert b"Traceback" not in rest and b"\x1b" not in rest


def test_a_terminal_shows_the_meter_the_partial_text_and_rejections(room):
    screen, terminal = pty.openpty()
    with start(room, command("listen", *phrase_options()), stderr=terminal) as process:
        shown = os.read(screen, 999)
        (talker := threading.Thread(target=say, args=(room, "banana", 1, "play some music"))).start()
        deadline = time.monotonic() + 30
        while select.select([screen, process.stdout], [], [], 30)[0] == [screen] and time.monotonic() < deadline:
            shown += os.read(screen, 9999)  # a terminal that nobody reads would block the program
        assert line(process.stdout) == "play some music\n"
        talker.join()
    assert b"[#######" in shown and b"] play some" in shown and b"rejected, no match" in shown


def test_enrolling_from_the_microphone(room, tmp_path):
    with start(room, command("enroll", "окно", "--templates", tmp_path / "w", "--takes", 2)) as process:
        for take in takes("window")[:2]:
            assert line(process.stderr).startswith("say 'окно'")
            say(room, take)
        assert process.wait(20) == 0
    soundfile.write(tmp_path / "new.wav", scene(0.5, takes("window")[3], 0.5), RATE)
    assert run("decode", tmp_path / "new.wav", "--templates", tmp_path / "w")[1] == "окно\n"


@pytest.mark.parametrize(
    ("example", "speech", "output"),
    [
        ("lights.py", ["lights on"], "lights on"),
        ("timer.py", ["hey computer", 0.5, "set a timer for twelve minutes"], "12 minutes"),
    ],
)
def test_the_live_examples(room, example, speech, output):
    with start(room, [sys.executable, "-u", EXAMPLES / example]) as process:
        line(process.stdout)
        wait_for_a_recorder(room)
        say(room, 1, *speech)
        assert output in line(process.stdout)


def test_with_an_echo_canceller_it_hears_the_user_over_its_own_voice_and_not_itself(room):
    echo = np.random.default_rng(0).normal(0, 0.03, 2400) * np.exp(-np.arange(2400) / 400)
    room.add_loudspeaker(np.r_[1, echo].astype("f4"))
    talk = said("the train to the city was late again this morning", "ljspeech")
    own = scene(said("hey computer lights off", "ljspeech"), 0.6, talk, 0.3)
    user = scene(2.6, "hey computer", 0.3, "lights on", 0.8) / 4
    room.set_loudness(own[: 2 * RATE], speech_power(user))
    room.cancel_echo()
    recognizer = rtasr.Recognizer(PHRASES, wake="hey computer")
    for _ in range(15):  # it must first learn the room, and learn again whenever a busy machine drops a block
        raw, cancelled = room.recorded({"spoken": own, "room": user}, "room.monitor", "heard")
        if texts(recognizer, cancelled) == ["lights on"]:
            break
    assert texts(recognizer, cancelled) == ["lights on"] != texts(recognizer, raw)
    own_words = rtasr.Recognizer(rtasr.Keywords(["computer lights off"]))
    assert hear(own_words, raw)[0].end < 2.6  # so without the canceller it does hear itself

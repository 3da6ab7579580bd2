"""On a PulseAudio server of the tests' own, whose microphone hears what is played to it, at 48 kHz in stereo."""

import json
import os
import pty
import select
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
import soundfile

from tests.helpers import RATE, command, phrase_options, run, scene, takes

EXAMPLES = Path(__file__).parents[2] / "examples"


class Room:
    def __init__(self, folder):
        self.folder = folder
        self.env = os.environ | {
            "XDG_RUNTIME_DIR": folder,
            "PULSE_STATE_PATH": folder,
            "PULSE_SERVER": f"unix:{folder}/socket",
        }

    def plug_in(self):
        modules = [
            f"module-native-protocol-unix auth-anonymous=1 socket={self.folder}/socket",
            "module-null-sink rate=48000 channels=2 norewinds=1",
        ]
        self.server = subprocess.Popen(
            ["pulseaudio", "-n", "--exit-idle-time=-1", *(f"--load={one}" for one in modules)],
            env=self.env,
            stderr=subprocess.DEVNULL,
        )
        while subprocess.run(["pactl", "info"], env=self.env, capture_output=True, check=False).returncode:
            assert self.server.poll() is None
            time.sleep(0.05)

    def unplug(self):
        self.server.terminate()
        self.server.wait()

    def wait_for_a_recorder(self):
        """PortAudio opens each device for a moment as it lists them."""
        seen, deadline = [], time.monotonic() + 30
        while len(seen) < 4 or not seen[-1] or len(set(seen[-4:])) > 1:
            assert time.monotonic() < deadline
            seen.append(subprocess.check_output(["pactl", "list", "short", "source-outputs"], env=self.env))
            time.sleep(0.1)

    def say(self, *parts):
        soundfile.write(f"{self.folder}/said.wav", scene(0.4, *parts, 0.7), RATE)
        subprocess.run(["paplay", f"{self.folder}/said.wav"], env=self.env, check=True)

    @contextmanager
    def start(self, arguments, **options):
        with subprocess.Popen(
            arguments, **{"env": self.env, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "bufsize": 0} | options
        ) as process:
            try:
                yield process
            finally:
                process.kill()


def line(pipe):
    assert select.select([pipe], [], [], 30)[0], "no output came"
    return pipe.readline().decode()


@contextmanager
def new_room():
    if not shutil.which("pulseaudio"):
        assert not os.environ.get("RTASR_CI")
        pytest.skip("needs pulseaudio, pulseaudio-utils, libasound2-plugins and libportaudio2")
    with tempfile.TemporaryDirectory() as folder:
        (made := Room(folder)).plug_in()
        yield made
        made.unplug()


@pytest.fixture
def room():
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
        with room.start([sys.executable, "-c", PLAYS_AND_LISTENS], env=env) as process:
            assert line(process.stdout) == "started\n"
            room.wait_for_a_recorder()
            room.unplug()
            assert line(process.stdout) == "audio lost True\n"
            room.plug_in()
            room.wait_for_a_recorder()
            room.say("lights on")
            while (heard := line(process.stdout)) != "lights on True\n":
                assert heard.endswith("True\n")


def test_listen_hears_survives_unplugging_and_stops_at_ctrl_c(room):
    assert "pulse" in run("devices", env=room.env)[1]
    with room.start(command("listen", "--device", "pulse", "--json", *phrase_options())) as process:
        assert line(process.stderr).startswith("listening on pulse")
        room.say("open the door")
        assert json.loads(line(process.stdout))["text"] == "open the door"
        room.unplug()
        while "audio lost" not in line(process.stderr):
            pass
        room.plug_in()
        while "is back" not in line(process.stderr):
            pass
        room.say("lights off")
        assert json.loads(line(process.stdout))["text"] == "lights off"
        process.send_signal(signal.SIGINT)
        assert process.wait(10) == 130
        rest = process.stderr.read()
        assert b"Traceback" not in rest and b"\x1b" not in rest


def test_a_terminal_shows_the_meter_the_partial_text_and_rejections(room):
    screen, terminal = pty.openpty()
    with room.start(command("listen", *phrase_options()), stderr=terminal) as process:
        shown = os.read(screen, 999)
        (talker := threading.Thread(target=room.say, args=("banana", 1, "play some music"))).start()
        deadline = time.monotonic() + 30
        while select.select([screen, process.stdout], [], [], 30)[0] == [screen] and time.monotonic() < deadline:
            shown += os.read(screen, 9999)  # a terminal that nobody reads would block the program
        assert line(process.stdout) == "play some music\n"
        talker.join()
    assert b"[#######" in shown and b"] play some" in shown and b"rejected, no match" in shown


def test_enrolling_from_the_microphone(room, tmp_path):
    with room.start(command("enroll", "окно", "--templates", tmp_path / "w", "--takes", 2)) as process:
        for take in takes("window")[:2]:
            assert line(process.stderr).startswith("say 'окно'")
            room.say(take)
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
    with room.start([sys.executable, "-u", EXAMPLES / example]) as process:
        line(process.stdout)
        room.wait_for_a_recorder()
        room.say(1, *speech)
        assert output in line(process.stdout)

"""What can go wrong with a device, on stand-ins. test_real_device.py has a real one."""

import asyncio
import json
import os
import queue
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
import soxr

from rtasr.audio import devices, microphone
from rtasr.audio.devices import Device
from rtasr.audio.manifest import read_corpus
from rtasr.cli import main
from rtasr.cli.meter import Meter
from rtasr.live import Session
from tests.helpers import RATE, command, phrase_options, scene

STAND_IN = Path(__file__).parent / "stand_in"
WEBCAM, USB = "Webcam (hw:0,0)", "USB Mic (hw:1,0)"


class Player:
    """Takes the place of the recording process, and hands over what a test plays."""

    def __init__(self):
        self.blocks, self.open = queue.Queue(), False

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.open = False

    def interrupt(self):
        self.blocks.put(None)

    def devices(self):
        return [Device(0, WEBCAM, 1, 16000, True), Device(1, "USB Array (hw:1,0)", 4, 48000, False)]

    def start(self, device, channels):
        self.rate, self.channels, self.blocks, self.open = device.rate, channels, queue.Queue(), True

    def read(self):
        while isinstance(block := self.blocks.get(), queue.Queue):
            block.put("all before this is queued")
        if block is None:
            raise OSError
        return block

    def play(self, samples, gains=(1,), overflow=False):
        frames, size = np.outer(soxr.resample(samples, RATE, self.rate), gains).astype("f4"), self.rate // 50
        for first in range(0, len(frames), size):
            self.blocks.put((frames[first : first + size], overflow and not first))
        self.blocks.put(done := queue.Queue())
        done.get(timeout=30)


@pytest.fixture
def audio(monkeypatch):
    player = Player()
    monkeypatch.setattr(microphone, "Recorder", lambda: player)
    monkeypatch.setattr(microphone, "RETRY_SECONDS", 0.01)
    return player


@pytest.fixture
def plug(monkeypatch, tmp_path):
    """Sets the cards that the real recording process finds in a stand-in for sounddevice."""
    monkeypatch.syspath_prepend(STAND_IN)
    monkeypatch.setenv("STAND_IN_CARDS", str(tmp_path / "cards"))
    monkeypatch.setattr(devices, "STALL_SECONDS", 0.5)
    monkeypatch.setattr(microphone, "RETRY_SECONDS", 0.05)

    def set_cards(cards):
        (tmp_path / "new").write_text(json.dumps(cards))
        (tmp_path / "new").replace(tmp_path / "cards")

    return set_cards


def poll_until(session, condition):
    deadline = time.monotonic() + 30
    while not condition(session.poll()):
        assert time.monotonic() < deadline


def outcomes(session, polls=2):
    return [event.reason or event.text for _ in range(polls) for event in session.poll() if event.kind != "partial"]


def test_one_channel_of_an_array_can_be_chosen(audio, recognizer):
    with Session(recognizer, "array", 2) as session:
        audio.play(scene(0.5, "lights on", 0.5), (0, 1, 0, 0))
        audio.play(scene(0.5, "lights off", 0.5), (0, 0, 1, 0))
        assert outcomes(session) == ["lights off"]
    assert not audio.open
    with pytest.raises(ValueError, match="channels 0 to 3"):
        Session(recognizer, "array", 4)
    with pytest.raises(OSError, match="several microphones match 'hw'; choose from 0: Webcam"):
        Session(recognizer, "hw")


def test_channels_of_opposite_polarity_are_heard(audio, recognizer):
    with Session(recognizer, "array") as session:
        audio.play(scene(0.5, "lights on", 0.5), (1, -1, -1, 1))
        assert outcomes(session) == ["lights on"]


def test_times_stay_true_while_the_stream_is_opened_again(audio, recognizer):
    with Session(recognizer) as session:
        began, old = time.monotonic(), audio.blocks
        audio.interrupt()
        poll_until(session, lambda events: [event.reason for event in events] == ["audio lost"])
        poll_until(session, lambda _: audio.blocks is not old and time.monotonic() > began + 0.5)
        before = time.monotonic() - began
        audio.play(scene(0.5, "lights on", 0.5))
        after = time.monotonic() - began
        (event,) = [event for event in session.poll() if event.kind != "partial"]
        assert event.text == "lights on" and before + 0.3 < event.start < after + 1.5


def test_it_is_found_again_by_name_after_being_unplugged(plug, recognizer):
    plug([WEBCAM, USB])
    with Session(recognizer, 1) as session:
        plug([WEBCAM])
        poll_until(session, lambda events: "audio lost" in [event.reason for event in events])
        plug(["USB Mic (hw:0,0)", "Webcam (hw:1,0)"])
        poll_until(session, lambda _: session.microphone.device.name == "USB Mic (hw:0,0)")


def test_each_opening_sees_the_cards_as_they_are_now(plug):
    for cards in ([WEBCAM, USB], ["USB Mic (hw:0,0)", "Webcam (hw:1,0)"], [WEBCAM, "USB Mic (hw:2,0)"]):
        plug(cards)
        for wanted in ("usb mic", USB):
            with microphone.Microphone(wanted) as opened:
                assert opened.device.name == cards[opened.device.number] and "USB Mic" in opened.device.name


def test_when_portaudio_blocks_for_good_the_loss_is_reported_and_ctrl_c_works(plug):
    plug([USB])
    env = os.environ | {"PYTHONPATH": os.pathsep.join([str(STAND_IN), os.environ.get("PYTHONPATH", "")])}
    with subprocess.Popen(command("listen", "--phrase=go"), env=env, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr.readline().startswith("listening on")
        plug("hang")
        assert any("audio lost" in line for line in process.stderr)
        time.sleep(1.5)  # into the next attempt to open it
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130


def test_a_stalled_reader_loses_nothing_until_the_buffer_is_full_and_is_told_then(audio, recognizer):
    with Session(recognizer) as session:
        audio.play(scene(0.5, "lights on", 2, "lights off", 40))
        assert outcomes(session, 1) == ["lights on", "lights off"]
        audio.play(scene(0.5, "open the door", 0.5))
        audio.play(scene(0.5), overflow=True)
        assert outcomes(session) == ["audio lost", "open the door", "audio lost"]


def test_what_is_said_while_paused_is_not_heard_even_if_it_is_read_later(audio, recognizer):
    with Session(recognizer) as session:
        recognizer.pause()
        audio.play(scene(0.5, "lights on", 0.5))
        recognizer.resume()
        audio.play(scene(0.5, "lights off", 0.5))
        assert outcomes(session) == ["lights off"]


def test_listen_shows_near_wake_words_and_saves_only_when_asked(audio, tmp_path, monkeypatch, capsys):
    def listen(parts, *options):
        def play_then_stop(session, peak, text):
            if next(turns):
                raise KeyboardInterrupt
            audio.play(scene(0.5, *parts, 1.5))

        turns = iter([False, True])
        monkeypatch.setattr(Meter, "show", play_then_stop)
        assert main(["listen", *phrase_options(), *options]) == 130
        return capsys.readouterr()

    monkeypatch.chdir(tmp_path)
    near = ["I asked the computer about the weather today"], "--wake=the computer", "--threshold=1"
    assert "nearly" not in listen(*near).err and "nearly 'the computer', at " in listen(*near, "--show-near").err
    assert not list(tmp_path.iterdir())
    speech = ["lights on", 1.5, "banana", 3, "open the door"]
    listen(speech, "--save=kept")
    (manifest := tmp_path / "kept/manifest.tsv").write_text(manifest.read_text().rstrip("\n"))
    listen(speech, "--save=kept", "--save-only=rejected")
    assert [one.text for one in read_corpus("kept")] == ["lights on", "", "open the door", ""]
    assert main(["eval", "kept", *phrase_options()]) == 0 and "100.0% of 4 clips" in capsys.readouterr().out


def test_listen_for_times_out_and_cancelling_closes_the_device(audio, recognizer):
    assert recognizer.listen_for(0.15) is None and not audio.open

    async def first_command():
        async for event in recognizer.listen_async():
            if event.kind == "final":
                heard.set_result(event.text)

    async def main():
        nonlocal heard
        heard, task = asyncio.Future(), asyncio.create_task(first_command())
        while not audio.open:
            await asyncio.sleep(0.01)
        audio.play(scene(0.5, "lights on", 0.5))
        assert await heard == "lights on"
        task.cancel()
        await asyncio.wait([task])

    heard = None
    asyncio.run(main())
    assert not audio.open


def test_without_a_microphone_the_error_says_what_to_install(plug, recognizer):
    plug([])
    with pytest.raises(OSError, match=r"no microphone found.*libasound2-plugins"):
        next(recognizer.listen())
    plug(["Busy"])
    with pytest.raises(OSError, match="cannot open the microphone Busy: Device unavailable"):
        next(recognizer.listen())

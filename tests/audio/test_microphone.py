"""What can go wrong with a device, on a stand-in for PortAudio. test_real_device.py has a real one."""

import asyncio
import sys
import time
from types import SimpleNamespace

import numpy as np
import pytest
import soxr

from rtasr.audio import microphone
from rtasr.live import Session
from tests.helpers import RATE, scene


class FakePortAudio:
    class PortAudioError(Exception):
        pass

    def __init__(self):
        self.plugged = [("Webcam (hw:0,0)", 1, 16000), ("USB Array (hw:1,0)", 4, 48000)]
        self.default, self.stream = SimpleNamespace(device=(0, 0)), None
        self._initialize()

    def _terminate(self):
        self.listed = []

    def _initialize(self):
        self.listed = list(self.plugged)

    def query_devices(self):
        return [
            {"name": name, "max_input_channels": channels, "default_samplerate": rate}
            for name, channels, rate in self.listed
        ]

    def InputStream(self, rate, block, number, channels, dtype, callback):
        if self.listed[number] not in self.plugged or (channels, rate) != self.listed[number][1:]:
            raise self.PortAudioError("Device unavailable")
        stream = self.stream = SimpleNamespace(
            rate=rate, block=block, channels=channels, callback=callback, start=lambda: None, closed=False
        )
        stream.close = lambda: setattr(stream, "closed", True)
        return stream

    def play(self, samples, channel=0, overflow=False):
        frames = np.outer(soxr.resample(samples, RATE, self.stream.rate), np.eye(self.stream.channels)[channel]).astype(
            "f4"
        )
        for first in range(0, len(frames), self.stream.block):
            block = frames[first : first + self.stream.block]
            self.stream.callback(block, len(block), None, SimpleNamespace(input_overflow=overflow and not first))


@pytest.fixture
def audio(monkeypatch):
    monkeypatch.setitem(sys.modules, "sounddevice", fake := FakePortAudio())
    monkeypatch.setattr(microphone, "STALL_SECONDS", 0.25)
    monkeypatch.setattr(microphone, "RETRY_SECONDS", 0.05)
    return fake


def outcomes(session, polls=2):
    return [event.reason or event.text for _ in range(polls) for event in session.poll() if event.kind != "partial"]


def test_one_channel_of_an_array_can_be_chosen(audio, recognizer):
    with Session(recognizer, "array", 2) as session:
        audio.play(scene(0.5, "lights on", 0.5), channel=1)
        audio.play(scene(0.5, "lights off", 0.5), channel=2)
        assert outcomes(session) == ["lights off"]
    assert audio.stream.closed
    with pytest.raises(ValueError, match="channels 0 to 3"):
        Session(recognizer, "array", 4)
    with pytest.raises(OSError, match="several microphones match 'hw'; choose from 0: Webcam"):
        Session(recognizer, "hw")


def test_it_is_found_again_by_name_after_being_unplugged(audio, recognizer):
    with Session(recognizer, 1) as session:
        began, old = time.monotonic(), audio.stream
        audio.plugged.pop()
        assert outcomes(session, 8) == ["audio lost"] and old.closed
        audio.plugged.insert(0, ("USB Array (hw:2,0)", 4, 48000))
        while audio.stream is old:
            assert outcomes(session, 1) == []
        away = time.monotonic() - began
        audio.play(scene(0.5, "lights on", 0.5))
        assert session.next_command(2).start == pytest.approx(away + 0.5, abs=0.25)


def test_a_stream_that_just_stops_is_opened_again(audio, recognizer):
    with Session(recognizer) as session:
        old = audio.stream
        assert outcomes(session, 4) == ["audio lost"] and audio.stream is not old
        audio.play(scene(0.5, "lights on", 0.5))
        assert outcomes(session, 1) == ["lights on"]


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


def test_listen_for_times_out_and_cancelling_closes_the_device(audio, recognizer):
    assert recognizer.listen_for(0.15) is None and audio.stream.closed

    async def first_command():
        async for event in recognizer.listen_async():
            if event.kind == "final":
                heard.set_result(event.text)

    async def main():
        nonlocal heard
        heard, task = asyncio.Future(), asyncio.create_task(first_command())
        await asyncio.sleep(0.01)
        audio.play(scene(0.5, "lights on", 0.5))
        assert await heard == "lights on"
        task.cancel()
        await asyncio.wait([task])

    heard = None
    asyncio.run(main())
    assert audio.stream.closed


def test_without_a_microphone_the_error_says_what_to_install(audio, recognizer):
    audio.listed = []
    with pytest.raises(OSError, match=r"no microphone found.*libasound2-plugins"):
        next(recognizer.listen())

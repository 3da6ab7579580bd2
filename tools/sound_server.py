"""A private PulseAudio server that stands for a room: its 48 kHz stereo microphone hears what is played to it."""

import os
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import soundfile

from rtasr.audio.files import read_audio
from rtasr.audio.mixing import speech_power
from rtasr.audio.samples import RATE, resample
from rtasr.storage import Array

SERVER_RATE = 48000
# The loudspeaker's blocks, a third of the delay, must outlast the microphone's, as a sound card's buffers would see to.
# Otherwise the canceller runs out of what was played, slips, and has to learn the room again.
ECHO_DELAY_MS, CAPTURE_MS = 120, 20
# The recipe in docs/raspberry-pi.md.
CANCELLER = (
    'rate=16000 channels=1 adjust_time=0 aec_method=speex aec_args="filter_size_ms=600 agc=0 '
    'echo_suppress_attenuation=-60 echo_suppress_attenuation_active=-45 denoise=1 echo_suppress=1"'
)
TRIAL_GAIN = 0.1  # so that nothing clips
LONGEST_RESPONSE = RATE // 2


class Room:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.env = os.environ | {
            "XDG_RUNTIME_DIR": str(folder),
            "PULSE_STATE_PATH": str(folder),
            "PULSE_SERVER": f"unix:{folder}/socket",
        }

    def plug_in(self) -> None:
        modules = [
            f"module-native-protocol-unix auth-anonymous=1 socket={self.folder}/socket",
            f"module-null-sink sink_name=room rate={SERVER_RATE} channels=2 norewinds=1",
        ]
        self.server = subprocess.Popen(
            ["pulseaudio", "-n", "--exit-idle-time=-1", *(f"--load={one}" for one in modules)],
            env=self.env,
            stderr=subprocess.DEVNULL,
        )
        while subprocess.run(["pactl", "info"], env=self.env, capture_output=True, check=False).returncode:
            assert self.server.poll() is None
            time.sleep(0.05)

    def unplug(self) -> None:
        self.server.terminate()
        self.server.wait()

    def pactl(self, *arguments: str) -> bytes:
        return subprocess.check_output(["pactl", *arguments], env=self.env, timeout=30)

    def play(self, samples: Array, sink: str = "room") -> "subprocess.Popen[bytes]":
        soundfile.write(file := self.folder / f"{sink}.wav", samples, RATE)
        return subprocess.Popen(["paplay", f"--device={sink}", file], env=self.env)

    def recorded(self, played: Mapping[str, Array], *sources: str) -> list[Array]:
        """What the sources hear while each sink is played its samples."""
        options = [f"--rate={RATE}", "--channels=1", "--file-format=wav", f"--latency-msec={CAPTURE_MS}"]
        files = [self.folder / f"from {source}.wav" for source in sources]
        recorders = [
            subprocess.Popen(["parec", f"--device={source}", *options, file], env=self.env)
            for source, file in zip(sources, files, strict=True)
        ]
        for player in [self.play(samples, sink) for sink, samples in played.items()]:
            player.wait(60 + max(map(len, played.values())) / RATE)
        for recorder in recorders:
            recorder.terminate()
            recorder.wait()
        return list(map(read_audio, files))

    def add_loudspeaker(self, response: Array) -> None:
        """The sink `speaker`, which reaches the microphone through this impulse response."""
        direct = max(0, int(np.abs(response).argmax()) - 20)
        path = resample(response[direct : direct + LONGEST_RESPONSE], RATE, SERVER_RATE)
        soundfile.write(file := self.folder / "response.wav", np.column_stack([path, path]), SERVER_RATE, "FLOAT")
        for module in (
            f"module-null-sink sink_name=speaker format=float32le rate={SERVER_RATE} channels=2 norewinds=1",
            f"module-virtual-surround-sink sink_name=air sink_master=room hrir={file}",  # it convolves
            f"module-loopback source=speaker.monitor sink=air latency_msec={ECHO_DELAY_MS} adjust_time=0",
        ):
            self.pactl("load-module", *module.split())

    def set_loudness(self, speech: Array, power: float) -> None:
        """Turns the loudspeaker's knob, so that this speech reaches the microphone with that power."""
        (heard,) = self.recorded({"speaker": speech * TRIAL_GAIN}, "room.monitor")
        self.pactl("set-source-volume", "speaker.monitor", f"{TRIAL_GAIN * (power / speech_power(heard)) ** 0.5:f}")

    def cancel_echo(self, arguments: str = CANCELLER) -> None:
        """What is played to the sink `spoken` is taken out of the source `heard`, which becomes the default."""
        names = "source_master=room.monitor sink_master=speaker source_name=heard sink_name=spoken"
        self.pactl("load-module", "module-echo-cancel", names, arguments)
        self.pactl("set-default-source", "heard")


@contextmanager
def new_room() -> Iterator[Room]:
    with tempfile.TemporaryDirectory() as folder:
        (room := Room(Path(folder))).plug_in()
        try:
            yield room
        finally:
            room.unplug()

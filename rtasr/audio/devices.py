"""The recording devices as they are now, and one stream from one of them."""

import json
import os
import re
import socket
import subprocess
import sys
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rtasr.storage import Array

BLOCK_SECONDS = 0.02
START_SECONDS = 15.0  # for PortAudio to list or open; a busy Raspberry Pi is slow
STALL_SECONDS = 2.0


class Device(NamedTuple):
    number: int
    name: str
    channels: int
    rate: float
    default: bool


class Recorder:
    """A fresh PortAudio, in the process of capture.py. Whatever goes wrong with it raises OSError."""

    def __init__(self) -> None:
        self._socket, theirs = socket.socketpair()
        self._socket.settimeout(START_SECONDS)
        self._input = self._socket.makefile("rb")
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", Path(__file__).with_name("capture.py")],
                stdin=theirs.fileno(),
                stdout=theirs.fileno(),
                stderr=subprocess.DEVNULL,  # ALSA is talkative
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
                start_new_session=True,  # Ctrl-C is for the program to handle
            )

    def __enter__(self) -> "Recorder":
        return self

    def __exit__(self, *_: object) -> None:
        self.interrupt()
        self._input.close()
        self._socket.close()
        self._process.wait()

    def interrupt(self) -> None:
        """Frees the device. Any thread may call it."""
        self._process.kill()

    def devices(self) -> list[Device]:
        """Comes first, once."""
        listed = self._answer()
        found = [
            Device(
                number, one["name"], one["max_input_channels"], one["default_samplerate"], number == listed["default"]
            )
            for number, one in enumerate(listed["devices"])
            if one["max_input_channels"] > 0
        ]
        if not found:
            raise OSError("no microphone found; plug one in, and for PulseAudio or PipeWire install libasound2-plugins")
        return found

    def start(self, device: Device, channels: int) -> None:
        frames = round(device.rate * BLOCK_SECONDS)
        self._shape = frames, channels
        settings = {"device": device.number, "samplerate": device.rate, "channels": channels, "blocksize": frames}
        try:
            self._socket.sendall(json.dumps(settings).encode() + b"\n")
            self._answer()
        except OSError as error:
            raise OSError(f"cannot open the microphone {device.name}: {error}") from None
        self._socket.settimeout(STALL_SECONDS)  # PortAudio has no event for unplugging, so silence is the sign

    def read(self) -> tuple[Array, bool]:
        """The next block, (frames, channels), and whether audio was lost before it."""
        size = 1 + 4 * self._shape[0] * self._shape[1]
        if len(data := self._input.read(size)) < size:
            raise OSError("the stream has ended")
        return np.frombuffer(data[1:], np.float32).reshape(self._shape), bool(data[0])

    def _answer(self) -> dict[str, Any]:
        try:
            message = json.loads(self._input.readline())
        except (OSError, ValueError):
            raise OSError("PortAudio does not answer") from None
        if "error" in message:
            raise OSError(message["error"])
        return message


def devices() -> list[Device]:
    """Those that can record. Raises OSError if there are none."""
    with Recorder() as recorder:
        return recorder.devices()


def find(known: list[Device], wanted: int | str | None) -> Device:
    """By number, by name or a part of one, or the default."""
    if wanted is None:
        return max(known, key=lambda device: device.default)
    if isinstance(wanted, int) or wanted.isdecimal():
        matches = [device for device in known if device.number == int(wanted)]
    else:
        matches = [device for device in known if device.name.lower() == wanted.lower()][:1]
        matches = matches or [device for device in known if wanted.lower() in device.name.lower()]
        matches = matches or same_card(known, wanted)
    if len(matches) != 1:
        names = "; ".join(f"{device.number}: {device.name}" for device in matches or known)
        raise OSError(
            f"{'several microphones match' if matches else 'no microphone matches'} {wanted!r}; choose from {names}"
        )
    return matches[0]


def same_card(known: list[Device], name: str) -> list[Device]:
    """ALSA's card number, which is part of the name, can change with each plugging in."""
    return [device for device in known if re.sub(r"hw:\d+", "hw", device.name) == re.sub(r"hw:\d+", "hw", name)]

"""Stands in for sounddevice in the recording process. A file says what is plugged in, and how PortAudio misbehaves."""

import ctypes
import json
import os
import time
from pathlib import Path
from types import SimpleNamespace


def cards():
    return json.loads(Path(os.environ["STAND_IN_CARDS"]).read_text())


def block_for_good():
    libc, mutex = ctypes.CDLL(None), ctypes.create_string_buffer(64)
    libc.pthread_mutex_lock(mutex)
    libc.pthread_mutex_lock(mutex)


class PortAudioError(Exception):
    pass


listed, default = cards(), SimpleNamespace(device=(0, 0))
if listed == "hang":
    block_for_good()


def query_devices():
    return [{"name": name, "max_input_channels": 1, "default_samplerate": 16000} for name in listed]


class RawInputStream:
    def __init__(self, device, **_):
        self.name = listed[device]

    def start(self):
        if "Busy" in self.name:
            raise PortAudioError("Device unavailable")

    def read(self, frames):
        time.sleep(frames / 16000)
        if self.name not in cards():
            block_for_good()
        return bytes(4 * frames), False

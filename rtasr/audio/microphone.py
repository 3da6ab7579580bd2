"""A microphone that keeps going: through overflow, a slow reader, a stream that stops, and being unplugged."""

import logging
import re
import threading
import time
from collections import deque
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from rtasr.audio.samples import RATE, Resampler, to_mono
from rtasr.storage import Array, require

log = logging.getLogger(__name__)
BLOCK_SECONDS = 0.02
BUFFER_SECONDS = 30  # that the reader may fall behind
STALL_SECONDS = 2.0
RETRY_SECONDS = 1.0
VIRTUAL_CHANNELS = 32  # ALSA's plug-ins and sound servers offer this many or more, whatever lies behind them


class Device(NamedTuple):
    number: int
    name: str
    channels: int
    rate: float
    default: bool


class Chunk(NamedTuple):
    samples: Array  # 16 kHz mono
    lost: float = 0.0  # seconds that are missing before them


def _portaudio() -> Any:
    try:
        import sounddevice
    except OSError as error:
        raise OSError(
            f"the microphone needs PortAudio ({error}); install it with: sudo apt install libportaudio2"
        ) from None
    return sounddevice


def devices() -> list[Device]:
    """Those that can record. Raises OSError if there are none."""
    audio = _portaudio()
    found = [
        Device(
            number,
            info["name"],
            info["max_input_channels"],
            info["default_samplerate"],
            number == audio.default.device[0],
        )
        for number, info in enumerate(audio.query_devices())
        if info["max_input_channels"] > 0
    ]
    if not found:
        raise OSError("no microphone found; plug one in, and for PulseAudio or PipeWire install libasound2-plugins")
    return found


def find(wanted: int | str | None) -> Device:
    """By number, by name or a part of one, or the default."""
    known = devices()
    if wanted is None:
        return max(known, key=lambda device: device.default)
    if isinstance(wanted, int) or wanted.isdecimal():
        matches = [device for device in known if device.number == int(wanted)]
    else:
        matches = [device for device in known if device.name.lower() == wanted.lower()][:1]
        matches = matches or [device for device in known if wanted.lower() in device.name.lower()]
    if len(matches) != 1:
        names = "; ".join(f"{device.number}: {device.name}" for device in matches or known)
        raise OSError(
            f"{'several microphones match' if matches else 'no microphone matches'} {wanted!r}; choose from {names}"
        )
    return matches[0]


class Microphone:
    """Opens at the device's own rate and channels. `channel` (from 0) picks one; otherwise they are mixed."""

    def __init__(self, device: int | str | None = None, channel: int | None = None) -> None:
        self.channel, self.device, self.muted = channel, find(device), lambda: False
        valid = channel is None or 0 <= channel < self.device.channels
        require(valid, f"{self.device.name} has channels 0 to {self.device.channels - 1}, not {channel}")
        self._blocks: deque[tuple[Array, float]] = deque()
        self._arrived, self._stream, self._lost = threading.Event(), None, 0.0
        self._open()

    def __enter__(self) -> "Microphone":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        stream, self._stream = self._stream, None
        if stream:  # closing a device that has gone can hang
            closer = threading.Thread(target=stream.close, daemon=True)
            closer.start()
            closer.join(STALL_SECONDS)

    def read(self, timeout: float = 0.1) -> Chunk:
        """What has arrived, waiting up to `timeout` for something. While the device is away, it is empty."""
        self._arrived.clear()
        if not self._blocks and not self._arrived.wait(timeout):
            return Chunk(np.zeros(0, np.float32), self._recover())
        blocks, lost = list[Array](), 0.0
        while self._blocks and not (blocks and self._blocks[0][1]):  # a gap starts a chunk of its own
            block, missing = self._blocks.popleft()
            blocks.append(block)
            lost += missing
        samples = to_mono(np.concatenate(blocks)) if blocks else np.zeros(0, np.float32)
        return Chunk(self._resampler.feed(samples) if self._resampler else samples, lost)

    def _open(self) -> None:
        audio, device = _portaudio(), self.device
        channels = device.channels if device.channels < VIRTUAL_CHANNELS else max(2, 1 + (self.channel or 0))
        self._resampler = Resampler(device.rate) if device.rate != RATE else None
        try:
            self._stream = audio.InputStream(
                device.rate,
                round(device.rate * BLOCK_SECONDS),
                device.number,
                channels,
                "float32",
                callback=self._capture,
            )
            self._captured = self._tried = time.monotonic()
            self._stream.start()
        except audio.PortAudioError as error:
            self.close()
            raise OSError(f"cannot open the microphone {device.name}: {error}") from None

    def _capture(self, block: Array, frames: int, _: object, status: Any) -> None:
        """Runs on PortAudio's thread, so it only copies."""
        now, seconds = time.monotonic(), frames / self.device.rate
        if status.input_overflow:
            self._lost += max(now - self._captured - seconds, seconds)
        self._captured = now
        if len(self._blocks) * BLOCK_SECONDS >= BUFFER_SECONDS:
            self._lost += seconds
            return
        chosen = block if self.channel is None else block[:, self.channel]
        self._blocks.append((np.zeros_like(chosen) if self.muted() else chosen.copy(), self._lost))
        self._lost = 0.0
        self._arrived.set()

    def _recover(self) -> float:
        """PortAudio has no event for unplugging, so silence from it is the sign. Returns the seconds newly lost."""
        now, since = time.monotonic(), self._captured
        if now - since < (STALL_SECONDS if self._stream else 0) or now - self._tried < RETRY_SECONDS:
            return 0.0
        if self._stream:
            log.warning("the microphone %s has stopped; trying to open it again", self.device.name)
        self.close()
        self._tried = self._captured = now
        for rescan in (False, True):  # a rescan closes the program's other streams too, so it comes last
            with suppress(OSError, _portaudio().PortAudioError):
                if rescan:
                    with suppress(_portaudio().PortAudioError):
                        _portaudio()._terminate()
                    _portaudio()._initialize()
                same = [device for device in devices() if _lasting(device.name) == _lasting(self.device.name)]
                if same:
                    self.device = max(same, key=lambda device: device.name == self.device.name)
                    self._open()
                    log.warning("the microphone %s is back", self.device.name)
                    break
        return self._captured - since


def _lasting(name: str) -> str:
    """ALSA's card number, which is part of the name, can change with each plugging in."""
    return re.sub(r"hw:\d+", "hw", name)

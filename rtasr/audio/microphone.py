"""A microphone that keeps going: through overflow, a slow reader, a stream that stops, and being unplugged."""

import logging
import threading
import time
from collections import deque
from contextlib import ExitStack, suppress
from itertools import chain, repeat
from typing import NamedTuple

import numpy as np

from rtasr.audio.devices import BLOCK_SECONDS, Device, Recorder, find, same_card
from rtasr.audio.samples import Converter
from rtasr.storage import Array, require

log = logging.getLogger(__name__)
BUFFER_SECONDS = 30  # that the reader may fall behind
RETRY_SECONDS = 1.0
QUICK_RETRIES, SLOW_RETRY_SECONDS = 60, 5.0  # each starts a process, which a small board feels
CLOSE_SECONDS = 2.0
VIRTUAL_CHANNELS = 32  # ALSA's plug-ins and sound servers offer this many or more, whatever lies behind them


class Chunk(NamedTuple):
    samples: Array  # 16 kHz mono
    lost: float = 0.0  # seconds that are missing before them


class Microphone:
    """Opens at the device's own rate and channels. `channel` (from 0) picks one; otherwise they are mixed.

    A thread takes the blocks as they come, and opens the device again when it fails, so `read` never waits for that.
    """

    def __init__(self, device: int | str | None = None, channel: int | None = None) -> None:
        self.channel, self.muted = channel, lambda: False
        self._chunks: deque[Chunk] = deque()
        self._changed, self._closed = threading.Condition(), threading.Event()
        self._away, self._lost = False, 0.0
        with ExitStack() as on_failure:
            self._recorder = on_failure.enter_context(Recorder())
            self._start(find(self._recorder.devices(), device))
            on_failure.pop_all()
        self._accounted = time.monotonic()  # up to when all audio has been queued or counted as lost
        self._thread = threading.Thread(target=self._keep_recording, name="rtasr microphone", daemon=True)
        self._thread.start()

    def __enter__(self) -> "Microphone":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._closed.set()
        self._recorder.interrupt()
        self._thread.join(CLOSE_SECONDS)

    def read(self, timeout: float = 0.1) -> Chunk:
        """What has arrived, waiting up to `timeout` for something. While the device is away, it is empty."""
        with self._changed:
            if not self._changed.wait_for(lambda: self._chunks, timeout):
                return Chunk(np.zeros(0, np.float32), self._take_lost() if self._away else 0.0)
            taken = [self._chunks.popleft()]
            while self._chunks and not self._chunks[0].lost:  # a gap starts a chunk of its own
                taken.append(self._chunks.popleft())
        return Chunk(np.concatenate([chunk.samples for chunk in taken]), taken[0].lost)

    def _start(self, device: Device) -> None:
        valid = self.channel is None or 0 <= self.channel < device.channels
        require(valid, f"{device.name} has channels 0 to {device.channels - 1}, not {self.channel}")
        channels = device.channels if device.channels < VIRTUAL_CHANNELS else max(2, 1 + (self.channel or 0))
        self._recorder.start(device, channels)
        self.device = device

    def _keep_recording(self) -> None:
        with self._recorder:
            self._record()
        while self._wait_and_reopen():
            with self._recorder:
                self._record()

    def _record(self) -> None:
        """Until the stream fails, or is closed."""
        converter = Converter(self.device.rate)
        with suppress(OSError, ValueError):
            while not self._closed.is_set():
                block, overflowed = self._recorder.read()
                chosen = block if self.channel is None else block[:, self.channel]
                self._queue(converter.feed(np.zeros_like(chosen) if self.muted() else chosen), overflowed)
        if not self._closed.is_set() and not self._away:
            log.warning("the microphone %s has stopped; trying to open it again", self.device.name)
            self._away = True

    def _queue(self, samples: Array, overflowed: bool) -> None:
        if self._away:
            log.warning("the microphone %s is back", self.device.name)
        with self._changed:
            now = time.monotonic()
            if overflowed or self._away:
                self._lost += max(now - self._accounted - BLOCK_SECONDS, BLOCK_SECONDS)
            self._accounted, self._away = now, False
            if len(self._chunks) * BLOCK_SECONDS >= BUFFER_SECONDS:
                self._lost += BLOCK_SECONDS
                return
            self._chunks.append(Chunk(samples, self._lost))
            self._lost = 0.0
            self._changed.notify()

    def _take_lost(self) -> float:
        now = time.monotonic()
        lost, self._lost, self._accounted = self._lost + now - self._accounted, 0.0, now
        return lost

    def _wait_and_reopen(self) -> bool:
        """Finds the device by its name, as numbers move. False if the microphone is closed first."""
        waits = chain(repeat(RETRY_SECONDS, QUICK_RETRIES), repeat(SLOW_RETRY_SECONDS))
        while not self._closed.wait(next(waits)):
            with suppress(OSError, ValueError), ExitStack() as on_failure:
                self._recorder = on_failure.enter_context(Recorder())
                if same := same_card(self._recorder.devices(), self.device.name):
                    self._start(max(same, key=lambda device: device.name == self.device.name))
                    on_failure.pop_all()
                    return True
        return False

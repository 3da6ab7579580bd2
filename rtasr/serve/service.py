"""What both servers share: one model and target, the limits, and feeding a client's bytes fairly."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from rtasr.acoustic.model import Model
from rtasr.audio.samples import check_rate
from rtasr.events import Event
from rtasr.recognizer import Recognizer
from rtasr.storage import require

log = logging.getLogger(__name__)
TURN_SECONDS = 0.5  # of audio, before other clients get their turn
LEAST_SECONDS = 0.05  # that a message counts for
SAMPLE_TYPES = {1: "u1", 2: "<i2", 3: "<i4", 4: "<i4"}


@dataclass(frozen=True)
class Limits:
    clients: int = 256
    message: int = 4 << 20  # bytes
    idle: float = 60.0  # seconds

    def __post_init__(self) -> None:
        require(self.clients > 0 and self.message > 0 and self.idle > 0, "the server's limits must be positive")


class Service:
    def __init__(self, target: Any, options: dict[str, Any], limits: Limits) -> None:
        self.target, self.limits, self._clients = target, limits, 0
        self.options: dict[str, Any] = options | {"model": Model.load(options.get("model"))}
        self.guessed = self.recognizer().guessed  # compiles once, and fails before anyone connects

    def recognizer(self, rate: float = 16000, **changes: Any) -> Recognizer:
        options = self.options | changes
        return Recognizer(options.pop("target", self.target), rate, **options)

    @contextmanager
    def admitted(self) -> Iterator[None]:
        require(self._clients < self.limits.clients, f"the server is full: it takes {self.limits.clients} clients")
        self._clients += 1
        try:
            yield
        finally:
            self._clients -= 1


class Feeder:
    """Takes PCM bytes, which may stop in the middle of a sample."""

    def __init__(self, recognizer: Recognizer, width: int = 2, channels: int = 1) -> None:
        self.recognizer, self.width, self.channels, self._rest = recognizer, width, channels, b""
        self.seconds = 0.0  # fed so far
        self._turn = 0.0  # seconds of it used

    @staticmethod
    def check(rate: Any, width: Any = 2, channels: Any = 1) -> None:
        check_rate(rate)
        require(
            type(width) is type(channels) is int and 1 <= width <= 4 and 1 <= channels <= 32,
            "audio must have 1 to 4 bytes a sample and 1 to 32 channels",
        )

    async def feed(self, data: bytes) -> list[Event]:
        data, frame, rate = self._rest + data, self.width * self.channels, self.recognizer.sample_rate
        whole, turn, events = len(data) - len(data) % frame, int(TURN_SECONDS * rate) * frame, []
        self._rest, self.seconds = data[whole:], self.seconds + whole / frame / rate
        for first in range(0, max(whole, 1), turn):
            part = data[first : min(first + turn, whole)]
            events += self.recognizer.feed(self._samples(part))
            self._turn += max(len(part) / frame / rate, LEAST_SECONDS)
            if self._turn >= TURN_SECONDS:  # a client with much in its buffer would otherwise never yield
                self._turn = 0
                await asyncio.sleep(0)
        return events

    def _samples(self, data: bytes) -> Any:
        if self.width == 3:
            data = np.pad(np.frombuffer(data, "u1").reshape(-1, 3), [(0, 0), (1, 0)]).tobytes()
        samples = np.frombuffer(data, SAMPLE_TYPES[self.width])
        return samples if self.channels == 1 else samples.reshape(-1, self.channels)


def announce(scheme: str, sockets: Any) -> None:
    for socket in sockets:
        host, port = socket.getsockname()[:2]
        log.info("serving on %s://%s:%d", scheme, f"[{host}]" if ":" in host else host, port)

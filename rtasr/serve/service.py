"""What both servers share: one model and target, the limits, and feeding a client's bytes fairly."""

import asyncio
import logging
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rtasr.acoustic.model import Model
from rtasr.audio.samples import check_rate
from rtasr.events import Event
from rtasr.language.grammar import Grammar
from rtasr.language.pronouncer import WILDCARD
from rtasr.recognizer import Recognizer
from rtasr.storage import require

log = logging.getLogger(__name__)
TURN_SECONDS = 0.5  # of audio, before other clients get their turn
LEAST_SECONDS = 0.05  # that a message counts for
SMALL_MESSAGE = 1 << 16  # bytes of audio, which are answered at once
IDLE_SLACK = 0.05
SPARES = 2  # recognizers, as for a wake word and for the command after it
SAMPLE_TYPES = {1: "u1", 2: "<i2", 3: "<i4", 4: "<i4"}


@dataclass(frozen=True)
class Limits:
    clients: int = 256
    message: int = 4 << 20  # bytes
    idle: float = 60.0  # seconds

    def __post_init__(self) -> None:
        require(self.clients > 0 and self.message > 0 and self.idle > 0, "the server's limits must be positive")


class AudioFormat(NamedTuple):
    rate: float
    width: int = 2  # bytes a sample
    channels: int = 1

    @property
    def frame_bytes(self) -> int:
        return self.width * self.channels

    def checked(self) -> "AudioFormat":
        check_rate(self.rate)
        require(
            type(self.width) is type(self.channels) is int and 1 <= self.width <= 4 and 1 <= self.channels <= 32,
            "audio must have 1 to 4 bytes a sample and 1 to 32 channels",
        )
        return self


class Order(NamedTuple):
    """For a recognizer with no wake word."""

    target: Any
    rate: float
    pause: float | None


class Service:
    """With a target of None, nothing is understood until `set_target`."""

    def __init__(self, target: Any, options: dict[str, Any], limits: Limits) -> None:
        self.target, self.limits, self._clients = target, limits, 0
        self.guessed: dict[str, list[str]] = {}
        self._spares = deque[tuple[Order, Recognizer]](maxlen=SPARES)
        self.options: dict[str, Any] = options | {"model": Model.load(options.get("model"))}
        if target is None:
            self.recognizer(target=Grammar([WILDCARD]))  # a wrong option fails before anyone connects
        else:
            self.set_target(target)

    def set_target(self, target: Any) -> None:
        """Compiles it first, so that no client waits for that, and a failure leaves the old one."""
        self.guessed, self.target = self.recognizer(target=target).guessed, target
        self._spares.clear()

    def recognizer(self, rate: float = 16000, **changes: Any) -> Recognizer:
        options = self.options | changes
        return Recognizer(options.pop("target", self.target), rate, **options)

    def lend(self, order: Order) -> Recognizer:
        """One that was given back, if there is such: a new one's fresh memory costs as much CPU as a command."""
        for place, (made_for, spare) in enumerate(self._spares):
            if made_for.target is order.target and made_for[1:] == order[1:]:
                del self._spares[place]
                return spare
        return self.recognizer(order.rate, target=order.target, wake=None, pause=order.pause)

    def give_back(self, order: Order, recognizer: Recognizer) -> None:
        recognizer.reset()
        self._spares.append((order, recognizer))

    @contextmanager
    def admitted(self) -> Iterator[None]:
        require(self._clients < self.limits.clients, f"the server is full: it takes {self.limits.clients} clients")
        self._clients += 1
        try:
            yield
        finally:
            self._clients -= 1


class IdleTimer:
    """Moves one timeout on for a whole conversation. A timeout for each message would cost more than its audio."""

    def __init__(self, timeout: asyncio.Timeout, seconds: float) -> None:
        self._timeout, self._seconds, self._now = timeout, seconds, asyncio.get_running_loop().time

    def restart(self) -> None:
        if (due := self._now() + self._seconds) > (self._timeout.when() or 0):
            self._move(due + IDLE_SLACK * self._seconds)

    def stop(self) -> None:
        """While the server is the one that takes its time."""
        self._move(None)

    def _move(self, when: float | None) -> None:
        if not self._timeout.expired():
            self._timeout.reschedule(when)


class Feeder:
    """Takes PCM bytes, which may stop in the middle of a sample."""

    def __init__(self, recognizer: Recognizer, form: AudioFormat) -> None:
        self.recognizer, self.form, self._rest = recognizer, form, b""
        self.seconds = 0.0  # fed so far
        self._turn = 0.0  # seconds of it used

    async def feed(self, data: bytes) -> list[Event]:
        data, frame, rate = self._rest + data, self.form.frame_bytes, self.form.rate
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
        _, width, channels = self.form
        if width == 3:
            data = np.pad(np.frombuffer(data, "u1").reshape(-1, 3), [(0, 0), (1, 0)]).tobytes()
        samples = np.frombuffer(data, SAMPLE_TYPES[width])
        return samples if channels == 1 else samples.reshape(-1, channels)


def address(name: Any) -> str:
    """Of a socket or its peer, which may have gone already."""
    host, port = name[:2] if name else ("?", 0)
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def announce(scheme: str, sockets: Any) -> None:
    for socket in sockets:
        log.info("serving on %s://%s", scheme, address(socket.getsockname()))

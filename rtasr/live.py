"""Runs a recognizer on a microphone."""

import time
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack
from typing import Any, Protocol, TypeVar

import numpy as np

from rtasr.audio.microphone import Microphone
from rtasr.audio.samples import RATE
from rtasr.events import Event

Result = TypeVar("Result")


class Engine(Protocol):
    paused: bool

    def feed_native(self, samples: Any) -> list[Event]: ...

    def flush(self) -> list[Event]: ...


class Session:
    """Times count from its opening. Silence stands in for lost audio, so that they stay true."""

    def __init__(self, recognizer: Engine, device: int | str | None = None, channel: int | None = None) -> None:
        self.recognizer, self.microphone = recognizer, Microphone(device, channel)
        self.microphone.muted = lambda: recognizer.paused
        self.peak, self._samples, self._losing = 0.0, 0, False
        recognizer.flush()

    def __enter__(self) -> "Session":
        return self

    def __exit__(self, *_: object) -> None:
        self.microphone.close()

    def poll(self) -> list[Event]:
        """The events of what has arrived. It waits a tenth of a second at most."""
        samples, lost = self.microphone.read()
        events, start, missing = [], self._samples / RATE, round(lost * RATE)
        for first in range(0, missing, RATE):
            events += self.recognizer.feed_native(np.zeros(min(RATE, missing - first), np.float32))
        if missing and not self._losing:
            events.append(Event("rejected", "", 0.0, round(start, 3), round(start + lost, 3), reason="audio lost"))
        self._samples += missing + len(samples)
        self._losing = not len(samples) and (self._losing or missing > 0)
        self.peak = float(np.abs(samples).max(initial=0))
        return events + self.recognizer.feed_native(samples)

    def next_command(self, timeout: float | None) -> Event | None:
        deadline = time.monotonic() + (np.inf if timeout is None else timeout)
        while time.monotonic() < deadline:
            for event in self.poll():
                if event.kind == "final":
                    return event
        return None


async def events_async(recognizer: Engine, device: int | str | None, channel: int | None) -> AsyncIterator[Event]:
    with ExitStack() as stack:
        session = await _in_thread(lambda: stack.enter_context(Session(recognizer, device, channel)))
        while True:
            for event in await _in_thread(session.poll):
                yield event


async def _in_thread(work: Callable[[], Result]) -> Result:
    import asyncio

    running = asyncio.ensure_future(asyncio.to_thread(work))
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        await running  # the thread must be done with the microphone and the recognizer before they are let go
        raise

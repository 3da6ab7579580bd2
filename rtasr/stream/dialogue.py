"""Turns verdicts into events, and owns the wake word's state."""

from collections.abc import Callable
from dataclasses import replace
from enum import Enum, auto

import numpy as np

from rtasr.acoustic.model import Model
from rtasr.audio.samples import to_mono
from rtasr.events import Event
from rtasr.ext.features.frontend import FrontEnd
from rtasr.ext.stream.loop import Signal, Stream
from rtasr.storage import Array
from rtasr.stream.listener import Listener, Verdict, Wait

RING_FRAMES = 4096
KEPT_FRAMES = 2150  # of audio: the longest utterance and its margins
AUDIO_MARGIN = 25  # frames
FAINT = 1.8  # nats of signal to noise, about 8 dB
CLIPPED_SHARE = 0.005


class State(Enum):
    OPEN = auto()  # there is no wake word, so a command may come at any time
    ASLEEP = auto()  # waiting for the wake word
    AWAKE = auto()  # waiting for the command, until the stream's deadline


def new_stream(model: Model) -> Stream:
    front, seconds = FrontEnd(model.features, RING_FRAMES, KEPT_FRAMES), model.features.frame_seconds
    return Stream(front, model.features.environment(front.frames), model.stream.in_frames(seconds), seconds)


class Dialogue:
    state: State
    woken: Event | None  # the wake word, while awake

    def __init__(
        self, stream: Stream, commands: Listener, threshold: float, wake: Listener | None = None, timeout: float = 0
    ) -> None:
        self.stream, self.commands, self.threshold, self.wake, self.timeout = stream, commands, threshold, wake, timeout
        self.on_verdict: Callable[[Verdict, bool], None] | None = None
        self.restart()

    @property
    def listener(self) -> Listener:
        return self.wake if self.wake and self.state is State.ASLEEP else self.commands

    def restart(self) -> None:
        """For a new stream."""
        self.stream.reset()
        for listener in filter(None, (self.commands, self.wake)):
            listener.reset()
        self._rest(0, 0)

    def set_commands(self, commands: Listener) -> None:
        self.commands = commands
        if self.listener is commands:
            self.stream.hand_over(commands.watcher)

    def verdicts(self, samples: Array) -> list[Verdict]:
        """Those of a whole stream that have evidence, for fitting a confidence."""
        seen: list[Verdict] = []
        self.restart()
        self.on_verdict = lambda verdict, accepted: seen.append(verdict)
        self.stream.feed(to_mono(samples), self.on_signal)
        self.stream.flush(self.on_signal)
        return [verdict for verdict in seen if verdict.evidence]

    def on_signal(self, signal: int, events: list[Event]) -> None:
        listener, now = self.listener, self.stream.front.frames.count
        if signal == Signal.PARTIAL:
            events += [self._after_wake(event)] if (event := listener.partial()) else []
        elif signal == Signal.DEADLINE:
            assert self.woken
            timeout = Event("rejected", "", 0.0, self.woken.end, listener.seconds(now), reason="timeout")
            events.append(self._after_wake(timeout))
            self._rest(now, now)
        elif isinstance(decision := listener.conclude(not self.threshold), Wait):
            listener.watcher.not_before = decision.until
        elif decision:
            # At threshold 0 everything would be a keyword, so spotting keeps a floor.
            least = max(self.threshold, 0.01 * listener.spots)
            accepted = decision.event.kind == "final" and decision.event.confidence >= least
            self._act(listener, decision, accepted, events)
            if self.on_verdict:
                self.on_verdict(decision, accepted)

    def _act(self, listener: Listener, verdict: Verdict, accepted: bool, events: list[Event]) -> None:
        event, stream = verdict.event, self.stream
        if accepted or not listener.spots:
            event.audio = stream.front.recall(verdict.first - AUDIO_MARGIN, verdict.end + AUDIO_MARGIN)
            if not accepted:
                event.kind, event.reason, event.intent, event.slots = "rejected", self._reason(verdict), None, {}
        listener.settle(verdict, accepted)
        now, end = listener.watcher.frame, max(verdict.end, listener.watcher.start + 1)
        if listener.spots and not accepted:
            return
        if self.state is State.ASLEEP:
            self.state, self.woken, stream.deadline = State.AWAKE, event, end + round(self.timeout / stream.seconds)
            events.append(replace(event, kind="partial", text="", words=[], alternatives=[], wake=event.text))
            stream.watch(self.commands.watcher, end, end, at_once=True)
        elif self.state is State.AWAKE and not accepted and verdict.end - verdict.first < stream.settings.least_reply:
            stream.watch(listener.watcher, end, now)
        else:
            events.append(self._after_wake(event))
            self._rest(end, now, listener.spots)

    def _after_wake(self, event: Event) -> Event:
        event.wake = self.woken.text if self.woken else None
        return event

    def _rest(self, end: int, now: int, at_once: bool = False) -> None:
        self.woken = None
        self.state, self.stream.deadline = State.ASLEEP if self.wake else State.OPEN, 0
        self.stream.watch(self.listener.watcher, end, now, at_once)

    def _reason(self, verdict: Verdict) -> str:
        audio, environment = verdict.event.audio, self.stream.environment
        assert audio is not None
        peak = max(audio.max(initial=0), -audio.min(initial=0))
        if peak > 0.5 and np.count_nonzero(np.abs(audio) > 0.995 * peak) > CLIPPED_SHARE * len(audio):
            return "clipped"
        if environment.peak - environment.noise_level < FAINT or peak < 8 / 32768:
            return "too quiet"
        at_the_edge = verdict.first <= 1 or (self.stream.ended and verdict.end >= self.stream.front.frames.count - 2)
        return "cut off" if at_the_edge or not verdict.complete else "no match"

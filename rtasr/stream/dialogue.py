"""Turns verdicts into events, and owns the state of the conversation."""

from collections.abc import Callable
from dataclasses import replace
from enum import Enum, auto

import numpy as np

from rtasr.acoustic.model import Model
from rtasr.audio.samples import to_mono
from rtasr.events import Event
from rtasr.ext.features.frontend import FrontEnd
from rtasr.ext.stream.loop import Lane, Signal, Stream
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
    AWAKE = auto()  # waiting for the command, until its lane's deadline
    ASKING = auto()  # waiting likewise for the answer to a question


def new_stream(model: Model) -> Stream:
    seconds = model.features.frame_seconds
    return Stream(FrontEnd(model.features, RING_FRAMES, KEPT_FRAMES), model.stream.in_frames(seconds), seconds)


def new_lane(stream: Stream, model: Model) -> Lane:
    return Lane(stream, model.features.environment(stream.front.frames))


class Dialogue:
    """The commands, the wake word and the keywords each have a lane. The last two listen in every state."""

    state: State
    answers: Listener | None  # while asking, in the commands' lane
    woken: Verdict | None  # the wake word, while awake
    again: Verdict | None  # the wake word once more, unless it proves to be part of a command
    waiting_since: int  # frames
    command_end: int  # of the last that fired
    keyword_end: int

    def __init__(
        self,
        stream: Stream,
        commands: Listener,
        threshold: float,
        wake: Listener | None = None,
        timeout: float = 0,
        keywords: Listener | None = None,
    ) -> None:
        self.stream, self.commands, self.threshold, self.lane = stream, commands, threshold, commands.lane
        self.wake, self.timeout, self.keywords = wake, timeout, keywords
        self.on_verdict: Callable[[Verdict, bool], None] | None = None
        self.restart()

    def restart(self) -> None:
        """For a new stream."""
        self.stream.reset()
        for listener in filter(None, (self.commands, self.wake, self.keywords)):
            listener.reset()
            listener.lane.watch(listener.watcher, 0, 0)
        self.command_end = self.keyword_end = 0
        self._rest(0, 0)

    def set_commands(self, commands: Listener) -> None:
        self.commands = commands
        if self.state in (State.OPEN, State.AWAKE):
            self.lane.hand_over(commands.watcher)

    def ask(self, answers: Listener, timeout: float) -> None:
        self.state, self.answers, self.woken = State.ASKING, answers, None
        self._wait(answers, self.stream.front.frames.count, timeout)

    def verdicts(self, samples: Array) -> list[Verdict]:
        """Those of a whole stream that have evidence, for fitting a confidence."""
        seen: list[Verdict] = []
        self.restart()
        self.on_verdict = lambda verdict, accepted: seen.append(verdict)
        self.stream.feed(to_mono(samples), self.on_signal)
        self.stream.flush(self.on_signal)
        return [verdict for verdict in seen if verdict.evidence]

    def on_signal(self, lane: Lane, signal: int, events: list[Event]) -> None:
        listener = next(
            one for one in (self.answers, self.commands, self.wake, self.keywords) if one and one.lane is lane
        )
        if signal == Signal.PARTIAL:
            events += [self._after_wake(event)] if (event := listener.partial()) else []
        elif signal == Signal.DEADLINE:
            now = lane.front.frames.count
            self._time_out(now, now, events)
        elif isinstance(verdict := listener.conclude(self.threshold), Wait):
            listener.watcher.not_before = verdict.until
        elif verdict:
            # At threshold 0 everything would be a keyword, so spotting keeps a floor.
            least = max(self.threshold, 0.01 * listener.spots)
            accepted = verdict.event.kind == "final" and verdict.event.confidence >= least
            listener.settle(verdict, accepted)
            if accepted or not listener.spots:
                self._act(listener, verdict, accepted, events)
            if self.on_verdict:
                self.on_verdict(verdict, accepted)

    def _act(self, listener: Listener, verdict: Verdict, accepted: bool, events: list[Event]) -> None:
        event, lane = verdict.event, listener.lane
        event.audio = lane.front.recall(verdict.first - AUDIO_MARGIN, verdict.end + AUDIO_MARGIN)
        now, end = listener.watcher.frame, max(verdict.end, listener.watcher.start + 1)
        lane.watch(listener.watcher, end, now, listener.spots)
        if listener is self.keywords:
            self.keyword_end = end
            events.append(event)
        elif listener is self.wake:
            self._on_wake_word(verdict, events)
        elif self.again and not accepted:
            self._wake_up(self.again, events)
        elif lane.deadline and event.start > listener.seconds(lane.deadline):
            self._time_out(end, now, events)
        elif accepted or self._is_news(verdict):
            if accepted:
                self.command_end = end
            else:
                event.kind, event.reason, event.doubt = "rejected", self._reason(verdict), verdict.doubt
                event.intent, event.slots = None, {}
                event.start = min(event.start, listener.seconds(verdict.first))  # its words may be only a part
                event.end = max(event.end, listener.seconds(verdict.end))
            events.append(self._after_wake(event))
            self._rest(end, now, listener.spots)

    def _is_news(self, rejected: Verdict) -> bool:
        """A clink, an "um" or a stray word does not end a wait, and nor does a voice much fainter than the waker's."""
        settings = self.lane.settings
        if rejected.negligible or rejected.first < self.keyword_end <= rejected.end + settings.peak_wait:
            return False
        if self.state is State.OPEN:
            return True
        background = self.woken and rejected.level < self.woken.level - settings.misjudged
        return rejected.end - rejected.first >= settings.least_reply and not background

    def _on_wake_word(self, verdict: Verdict, events: list[Event]) -> None:
        listener = self.answers or self.commands
        if verdict.first < self.command_end:
            return
        if self.state is not State.ASLEEP and self.lane.open and listener.watcher.voiced and not listener.spots:
            self.again = verdict
        else:
            self._wake_up(verdict, events)

    def _wake_up(self, verdict: Verdict, events: list[Event]) -> None:
        self.state, self.answers, self.woken = State.AWAKE, None, verdict
        events.append(
            replace(verdict.event, kind="partial", text="", words=[], alternatives=[], wake=verdict.event.text)
        )
        self._wait(self.commands, verdict.end, self.timeout)

    def _wait(self, listener: Listener, since: int, timeout: float) -> None:
        listener.reset()
        self.again, self.waiting_since, self.lane.deadline = (
            None,
            since,
            since + max(1, round(timeout / self.lane.seconds)),
        )
        self.lane.watch(listener.watcher, since, since, at_once=True)

    def _time_out(self, end: int, now: int, events: list[Event]) -> None:
        if self.again:
            self._wake_up(self.again, events)
            return
        times = map(self.commands.seconds, (self.waiting_since, now))
        events.append(self._after_wake(Event("rejected", "", 0.0, next(times), next(times), reason="timeout")))
        self._rest(end, now)

    def _after_wake(self, event: Event) -> Event:
        event.wake = self.woken.event.text if self.woken else None
        return event

    def _rest(self, end: int, now: int, at_once: bool = False) -> None:
        self.answers = self.woken = self.again = None
        self.state = State.ASLEEP if self.wake else State.OPEN
        self.lane.rest()
        if not self.wake:
            self.lane.watch(self.commands.watcher, end, now, at_once)

    def _reason(self, verdict: Verdict) -> str:
        audio, lane = verdict.event.audio, self.lane
        assert audio is not None
        peak = max(audio.max(initial=0), -audio.min(initial=0))
        if peak > 0.5 and np.count_nonzero(np.abs(audio) > 0.995 * peak) > CLIPPED_SHARE * len(audio):
            return "clipped"
        if lane.environment.peak - lane.environment.noise_level < FAINT or peak < 8 / 32768:
            return "too quiet"
        at_the_edge = verdict.first <= 1 or (lane.ended and verdict.end >= lane.front.frames.count - 2)
        return "cut off" if at_the_edge or not verdict.complete else "ambiguous" if verdict.ambiguous else "no match"

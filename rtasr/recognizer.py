"""Joins the stages: samples in, events out."""

from collections.abc import AsyncIterator, Generator, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from rtasr.acoustic.model import Model
from rtasr.audio.samples import RATE, Converter, check_rate, to_mono
from rtasr.events import Event
from rtasr.ext.features.frontend import FrontEnd
from rtasr.ext.stream.loop import Signal, Stream
from rtasr.language.compiled import compile_target
from rtasr.language.grammar import Grammar, Keywords
from rtasr.language.pronouncer import UserLexicon
from rtasr.search.decoder import Decoder
from rtasr.storage import StrPath, require
from rtasr.stream.commands import CommandListener
from rtasr.stream.listener import Listener, Verdict

if TYPE_CHECKING:
    from rtasr.language.arpa import LanguageModel
    from rtasr.templates.store import Templates

Target: TypeAlias = "Iterable[str] | Grammar | Keywords | Templates | LanguageModel"
Device: TypeAlias = int | str | None
RING_FRAMES = 4096
KEPT_FRAMES = 2150  # of audio: the longest utterance and its margins
AUDIO_MARGIN = 25  # frames
LEAST_REPLY = 25  # frames; a shorter sound after a wake word does not use up the wait
FAINT = 1.8  # nats of signal to noise, about 8 dB
CLIPPED_SHARE = 0.005


class Recognizer:
    """Holds one stream's state, so use one for each stream and from one thread at a time.

    target: phrases, a Grammar, Keywords, Templates or a LanguageModel.
    sample_rate: of what `feed` gets. A microphone is opened at its own.
    model: the name of a shipped model, a folder, or a loaded Model. A list of them has their scores averaged.
    threshold: the least confidence of a final result; 0 never rejects.
    compensation: none, splice, ud, fe-jud, jud or stereo-jud; by default the best that the model has.
    wake: keywords, or Templates, one of which must come before each command, within `wake_timeout` seconds.
    lexicon: extra pronunciations, as a file or as {"word": "PH PH ..."}.
    pause: seconds of quiet that end a command which could go on.
    preset: "small" saves CPU on the smallest boards, for some accuracy.

    Raises ValueError for a word that it cannot pronounce, a damaged model, or an option out of range.
    """

    def __init__(
        self,
        target: Target,
        sample_rate: float = RATE,
        *,
        model: "StrPath | Model | list[StrPath | Model] | None" = None,
        threshold: float = 0.5,
        compensation: str | None = None,
        wake: "str | Iterable[str] | Keywords | Templates | None" = None,
        wake_timeout: float = 5.0,
        lexicon: UserLexicon | None = None,
        pause: float | None = None,
        preset: str | None = None,
    ) -> None:
        check_rate(sample_rate)
        require(0 <= threshold <= 1, f"the threshold must be from 0 to 1, not {threshold}")
        require(0 < wake_timeout < 1e6, f"wake_timeout must be a positive number of seconds, not {wake_timeout}")
        require(pause is None or 0.1 <= pause <= 5, f"the pause must be 0.1 to 5 seconds, not {pause}")
        self.sample_rate, self.threshold, self.paused = sample_rate, threshold, False
        self.model, self.guessed = _one_model(model), dict[str, list[str]]()
        self._lexicon, self._pause, self._features = lexicon, pause, self.model.features
        self._converter = Converter(sample_rate)
        front = FrontEnd(self._features, RING_FRAMES, KEPT_FRAMES)
        self._stream = Stream(front, self._features.environment(front.frames))
        self._decoder = Decoder(self.model, compensation, preset)
        self._commands = self._listener_for(target)
        self._wake = None if wake is None else self._listener_for([wake] if isinstance(wake, str) else wake, True)
        self._active: Listener
        self._wake_frames = round(wake_timeout / self._features.frame_seconds)
        self.reset()

    def feed(self, samples: Any) -> list[Event]:
        """Takes int16 or float samples, of any length. Raises ValueError, and takes nothing, if one is NaN."""
        if self.paused:
            samples = np.zeros_like(to_mono(samples))
        events = self._stream.feed(samples, self._on_signal) if self.sample_rate == RATE else None
        return self._stream.feed(self._converter.feed(samples), self._on_signal) if events is None else events

    def flush(self) -> list[Event]:
        """Ends the stream, and decides on what is left. What is fed next is a new stream, whose times start at 0."""
        events = self._stream.feed(self._converter.flush(), self._on_signal)
        events += self._stream.flush(self._on_signal)
        self._restart()
        return events

    def reset(self) -> None:
        """Forgets all that was heard, the noise and the channel too."""
        self._decoder.reset()
        self._restart()

    def set_target(self, target: Target) -> None:
        """Listens for something else from now on, and keeps what it knows of the noise and the channel."""
        old, self._commands = self._commands, self._listener_for(target)
        if self._active is old:
            self._active = self._commands
            self._stream.hand_over(self._commands.watcher)

    def pause(self) -> None:
        """Hears silence until `resume`, as while the device speaks. Times keep running. Any thread may call it."""
        self.paused = True

    def resume(self) -> None:
        self.paused = False

    def listen(self, device: Device = None, channel: int | None = None) -> Generator[Event, None, None]:
        """Yields events from a microphone until it is closed. Raises OSError if there is none."""
        from rtasr.live import Session

        with Session(self, device, channel) as session:
            while True:
                yield from session.poll()

    def listen_for(
        self, timeout: float | None = None, device: Device = None, channel: int | None = None
    ) -> Event | None:
        """The next command from a microphone, or None after `timeout` seconds."""
        from rtasr.live import Session

        with Session(self, device, channel) as session:
            return session.next_command(timeout)

    def listen_async(self, device: Device = None, channel: int | None = None) -> AsyncIterator[Event]:
        """As `listen`, for `async for`."""
        from rtasr.live import events_async

        return events_async(self, device, channel)

    def feed_native(self, samples: Any) -> list[Event]:
        """As `feed`, for float32 samples that are at 16 kHz already."""
        return self._stream.feed(samples, self._on_signal)

    def _listener_for(self, target: Any, spotting: bool = False) -> Listener:
        if hasattr(target, "listener"):  # Templates, whose code loads only for those who use them
            return target.listener(self._stream, self._features, spotting)
        if not isinstance(target, Grammar | Keywords) and not hasattr(target, "ngrams"):
            require(isinstance(target, Iterable), f"cannot listen for {target!r:.40}; give phrases or a Grammar")
            target = Keywords(target) if spotting else Grammar(target)
        require(isinstance(target, Keywords) or not spotting, "wake must be keywords or Templates")
        compiled = compile_target(target, self.model, self._lexicon)
        self.guessed.update(compiled.guessed)
        if isinstance(target, Keywords):
            from rtasr.stream.keywords import KeywordListener

            return KeywordListener(self._stream, self._decoder, compiled)
        return CommandListener(self._stream, self._decoder, compiled, self._pause)

    def _restart(self) -> None:
        self._stream.reset()
        self._decoder.settle(self._stream.environment, 0)
        self._converter.reset()
        for listener in (self._commands, self._wake):
            if listener:
                listener.reset()
        self._woken: Event | None = None
        self._active = self._wake or self._commands
        self._stream.watch(self._active.watcher, 0, 0)

    def _on_signal(self, signal: int, events: list[Event]) -> None:
        if signal == Signal.PARTIAL:
            if event := self._active.partial():
                event.wake = self._woken.text if self._woken else None
                events.append(event)
        elif signal == Signal.DEADLINE:
            assert self._woken
            now = self._stream.front.frames.count
            end = round(now * self._features.frame_seconds, 3)
            events.append(Event("rejected", "", 0.0, self._woken.end, end, reason="timeout", wake=self._woken.text))
            self._sleep(now, now)
        elif verdict := self._active.conclude(not self.threshold):
            self._on_verdict(verdict, events)

    def _on_verdict(self, verdict: Verdict, events: list[Event]) -> None:
        listener, event, stream = self._active, verdict.event, self._stream
        # At threshold 0 everything would be a keyword, so spotting keeps a floor.
        accepted = event.kind == "final" and event.confidence >= max(self.threshold, 0.01 * listener.spots)
        if accepted or not listener.spots:
            event.audio = stream.front.recall(verdict.first - AUDIO_MARGIN, verdict.end + AUDIO_MARGIN)
            if not accepted:
                event.kind, event.reason, event.intent, event.slots = "rejected", self._reason(verdict), None, {}
        listener.settle(verdict, accepted)
        now, end = listener.watcher.frame, max(verdict.end, listener.watcher.start + 1)
        if listener.spots and not accepted:
            return
        if listener is self._wake:
            self._woken, self._active, stream.deadline = event, self._commands, end + self._wake_frames
            events.append(replace(event, kind="partial", text="", words=[], alternatives=[], wake=event.text))
            stream.watch(self._commands.watcher, end, end, at_once=True)
        elif self._woken and not accepted and verdict.end - verdict.first < LEAST_REPLY:
            stream.watch(listener.watcher, end, now)
        else:
            event.wake = self._woken.text if self._woken else None
            events.append(event)
            self._sleep(end, now, listener.spots)

    def _sleep(self, end: int, now: int, at_once: bool = False) -> None:
        self._woken, self._active, self._stream.deadline = None, self._wake or self._commands, 0
        self._stream.watch(self._active.watcher, end, now, at_once)

    def _reason(self, verdict: Verdict) -> str:
        audio, environment = verdict.event.audio, self._stream.environment
        assert audio is not None
        peak = max(audio.max(initial=0), -audio.min(initial=0))
        if peak > 0.5 and np.count_nonzero(np.abs(audio) > 0.995 * peak) > CLIPPED_SHARE * len(audio):
            return "clipped"
        if environment.peak - environment.noise_level < FAINT or peak < 8 / 32768:
            return "too quiet"
        at_the_edge = verdict.first <= 1 or (self._stream.ended and verdict.end >= self._stream.front.frames.count - 2)
        return "cut off" if at_the_edge or not verdict.complete else "no match"


def _one_model(given: Any) -> Model:
    models = [Model.load(one) for one in (given if isinstance(given, list | tuple) else [given])]
    require(models, "the list of models is empty")
    if len(models) == 1:
        return models[0]
    from rtasr.acoustic.blend import blend

    return blend(models)

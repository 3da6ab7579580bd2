"""Joins the stages: samples in, events out."""

from collections.abc import AsyncIterator, Generator, Iterable
from threading import RLock
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from rtasr.acoustic.model import Model
from rtasr.audio.samples import RATE, Converter, check_rate, to_mono
from rtasr.events import Event
from rtasr.language.compiled import compile_target
from rtasr.language.grammar import Grammar, Keywords
from rtasr.language.pronouncer import UserLexicon
from rtasr.search.decoder import Decoder
from rtasr.storage import StrPath, require
from rtasr.stream.commands import CommandListener
from rtasr.stream.dialogue import Dialogue, new_stream
from rtasr.stream.keywords import KeywordListener
from rtasr.stream.listener import Listener

if TYPE_CHECKING:
    from rtasr.language.arpa import LanguageModel
    from rtasr.templates.store import Templates

Target: TypeAlias = "Iterable[str] | Grammar | Keywords | Templates | LanguageModel"
Device: TypeAlias = int | str | None


class Recognizer:
    """Holds one stream's state, so use one for each stream. A call from another thread takes effect between chunks.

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
        self.sample_rate, self.paused, self._lock = sample_rate, False, RLock()
        self.model, self.guessed = _one_model(model), dict[str, list[str]]()
        self._lexicon, self._pause = lexicon, pause
        self._converter = Converter(sample_rate)
        self._stream, self._decoder = new_stream(self.model), Decoder(self.model, compensation, preset)
        waker = None if wake is None else self._listener_for([wake] if isinstance(wake, str) else wake, True)
        self.dialogue = Dialogue(self._stream, self._listener_for(target), threshold, waker, wake_timeout)

    @property
    def threshold(self) -> float:
        return self.dialogue.threshold

    @threshold.setter
    def threshold(self, threshold: float) -> None:
        self.dialogue.threshold = threshold

    def feed(self, samples: Any) -> list[Event]:
        """Takes int16 or float samples, of any length. Raises ValueError, and takes nothing, if one is NaN."""
        with self._lock:
            if self.paused:
                samples = np.zeros_like(to_mono(samples))
            events = self._stream.feed(samples, self.dialogue.on_signal) if self.sample_rate == RATE else None
            return self.feed_native(self._converter.feed(samples)) if events is None else events

    def flush(self) -> list[Event]:
        """Ends the stream, and decides on what is left. What is fed next is a new stream, whose times start at 0."""
        with self._lock:
            events = self.feed_native(self._converter.flush())
            events += self._stream.flush(self.dialogue.on_signal)
            self._restart()
            return events

    def reset(self) -> None:
        """Forgets all that was heard, the noise and the channel too."""
        with self._lock:
            self._decoder.reset()
            self._restart()

    def set_target(self, target: Target) -> None:
        """Listens for something else from now on, and keeps what it knows of the noise and the channel."""
        listener = self._listener_for(target)
        with self._lock:
            self.dialogue.set_commands(listener)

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
        with self._lock:
            return self._stream.feed(samples, self.dialogue.on_signal)

    def _listener_for(self, target: Any, spotting: bool = False) -> Listener:
        if hasattr(target, "listener"):  # Templates, whose code loads only for those who use them
            return target.listener(self._stream, self.model, spotting)
        if not isinstance(target, Grammar | Keywords) and not hasattr(target, "ngrams"):
            require(isinstance(target, Iterable), f"cannot listen for {target!r:.40}; give phrases or a Grammar")
            target = Keywords(target) if spotting else Grammar(target)
        require(isinstance(target, Keywords) or not spotting, "wake must be keywords or Templates")
        compiled = compile_target(target, self.model, self._lexicon)
        self.guessed.update(compiled.guessed)
        if isinstance(target, Keywords):
            return KeywordListener(self._stream, self._decoder, compiled)
        return CommandListener(self._stream, self._decoder, compiled, self._pause)

    def _restart(self) -> None:
        self._decoder.settle(self._stream.environment, 0)
        self._converter.reset()
        self.dialogue.restart()


def _one_model(given: Any) -> Model:
    models = [Model.load(one) for one in (given if isinstance(given, list | tuple) else [given])]
    require(models, "the list of models is empty")
    if len(models) == 1:
        return models[0]
    from rtasr.acoustic.blend import blend

    return blend(models)

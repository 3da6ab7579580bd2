"""Joins the stages: samples in, events out."""

from collections.abc import AsyncIterator, Generator, Iterable
from functools import partial
from threading import RLock
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from rtasr.acoustic.model import Model
from rtasr.audio.samples import RATE, Converter, check_rate, to_mono
from rtasr.events import Event
from rtasr.ext.stream.loop import Lane
from rtasr.language.compiled import compile_target
from rtasr.language.grammar import Grammar, Keywords
from rtasr.language.pronouncer import UserLexicon
from rtasr.search.decoder import Decoder, Searcher
from rtasr.search.second_pass import NetworkPass
from rtasr.search.skipping import skip_graph
from rtasr.storage import StrPath, require
from rtasr.stream.commands import CommandListener
from rtasr.stream.dialogue import Dialogue, new_lane, new_stream
from rtasr.stream.keywords import KeywordListener
from rtasr.stream.listener import Listener
from rtasr.stream.taught_values import TaughtValueListener

if TYPE_CHECKING:
    from rtasr.language.arpa import LanguageModel
    from rtasr.templates.store import Templates

Target: TypeAlias = "Iterable[str] | Grammar | Keywords | Templates | LanguageModel"
Device: TypeAlias = int | str | None


class _Lane(NamedTuple):
    lane: Lane
    decoder: Decoder
    second: Searcher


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
    keywords: words, or Templates, that fire at any time beside the target, with no wake word.
    skip: courtesy and hesitation that a command may have anywhere, in place of the model's own list.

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
        keywords: "str | Iterable[str] | Keywords | Templates | None" = None,
        skip: Iterable[str] | None = None,
    ) -> None:
        check_rate(sample_rate)
        require(0 <= threshold <= 1, f"the threshold must be from 0 to 1, not {threshold}")
        require(0 < wake_timeout < 1e6, f"wake_timeout must be a positive number of seconds, not {wake_timeout}")
        require(pause is None or 0.1 <= pause <= 5, f"the pause must be 0.1 to 5 seconds, not {pause}")
        self.sample_rate, self.paused, self._lock = sample_rate, False, RLock()
        self.model, self.guessed = _one_model(model), dict[str, list[str]]()
        self._lexicon, self._pause = lexicon, pause
        self._converter = Converter(sample_rate)
        self._stream, self._lanes = new_stream(self.model), list[_Lane]()
        self._compensation, self._preset, self._skip = compensation, preset, _phrases(skip, "skip")
        self._commands = self._new_lane()
        spotters = [
            None
            if given is None
            else self._listener_for([given] if isinstance(given, str) else given, self._new_lane(), True)
            for given in (wake, keywords)
        ]
        commands = self._listener_for(target, self._commands)
        self.dialogue = Dialogue(self._stream, commands, threshold, spotters[0], wake_timeout, spotters[1])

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
            decide = self.dialogue.on_signal
            events = self._stream.feed(samples, decide) if self.sample_rate == RATE else None
            return self._stream.feed(self._converter.feed(samples), decide) if events is None else events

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
            for place in self._lanes:
                place.decoder.reset()
            self._restart()

    def set_target(self, target: Target) -> None:
        """Listens for something else from now on, and keeps what it knows of the noise and the channel."""
        listener = self._listener_for(target, self._commands)
        with self._lock:
            self.dialogue.set_commands(listener)

    def ask(self, target: Target, timeout: float = 5.0) -> None:
        """Listens once for `target`, with no wake word. After one final or rejected event, all is as before."""
        require(0 < timeout < 1e6, f"the timeout must be a positive number of seconds, not {timeout}")
        listener = self._listener_for(target, self._commands)
        with self._lock:
            self.dialogue.ask(listener, timeout)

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
        self,
        timeout: float | None = None,
        device: Device = None,
        channel: int | None = None,
        *,
        target: "Target | None" = None,
    ) -> Event | None:
        """The next command from a microphone, or None after `timeout` seconds. With `target`, the answer to `ask`."""
        from rtasr.live import Session

        with Session(self, device, channel) as session:
            if target is not None:
                self.ask(target, timeout or 1e5)
            return session.next_command(timeout)

    def listen_async(self, device: Device = None, channel: int | None = None) -> AsyncIterator[Event]:
        """As `listen`, for `async for`."""
        from rtasr.live import events_async

        return events_async(self, device, channel)

    def feed_native(self, samples: Any) -> list[Event]:
        """As `feed`, for float32 samples that are at 16 kHz already."""
        with self._lock:
            return self._stream.feed(samples, self.dialogue.on_signal)

    def skipped(self, target: Target) -> tuple[str, ...]:
        """The phrases that a command of this target may have anywhere."""
        own = self.model.skip_words if self._skip is None else self._skip
        return tuple(dict.fromkeys([*own, *getattr(target, "skip_words", ())]))

    def _new_lane(self) -> _Lane:
        lane, model = new_lane(self._stream, self.model), self.model
        decoder = Decoder(model, self._compensation, self._preset, lane)
        second = NetworkPass(model, lane, self._preset) if model.second_pass else decoder
        self._lanes.append(_Lane(lane, decoder, second))
        return self._lanes[-1]

    def _listener_for(self, target: Any, place: _Lane, spotting: bool = False) -> Listener:
        if hasattr(target, "listener"):  # Templates, whose code loads only for those who use them
            return target.listener(place.lane, self.model, spotting, self._pause)
        if not isinstance(target, Grammar | Keywords) and not hasattr(target, "ngrams"):
            require(isinstance(target, Iterable), f"cannot listen for {target!r:.40}; give phrases or a Grammar")
            target = Keywords(target) if spotting else Grammar(target)
        require(isinstance(target, Keywords) or not spotting, "wake and keywords must be words or Templates")
        compiled = compile_target(target, self.model, self._lexicon)
        self.guessed.update(compiled.guessed)
        if isinstance(target, Keywords):
            return KeywordListener(*place, compiled)
        phrases = self.skipped(target)
        skips = partial(skip_graph, self.model, phrases) if phrases else None
        if skips and phrases != tuple(self.model.skip_words):
            skips()  # now, so that a word that cannot be pronounced is named before any audio is taken
        arguments = *place, compiled, self._pause, frozenset(map(str.lower, phrases)), skips
        taught = getattr(target, "taught", None)
        return TaughtValueListener(taught, *arguments) if taught else CommandListener(*arguments)

    def _restart(self) -> None:
        for place in self._lanes:
            place.decoder.settle(0)
        self._converter.reset()
        self.dialogue.restart()


def _phrases(given: Iterable[str] | None, name: str) -> list[str] | None:
    require(not isinstance(given, str), f"{name} must be a list of phrases")
    return None if given is None else list(given)


def _one_model(given: Any) -> Model:
    models = list(map(Model.load, dict.fromkeys(given if isinstance(given, list | tuple) else [given])))
    require(models, "the list of models is empty")
    if len(models) == 1:
        return models[0]
    from rtasr.acoustic.blend import blend

    return blend(models)

"""What follows a stream for one target, and says what it heard."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from math import exp
from types import MappingProxyType
from typing import Any, NamedTuple

from rtasr.events import Event
from rtasr.ext.stream.loop import Stream, Watcher

# In frames.
TALK_MEMORY = 150
WARY_WAIT = 70
SHORT = 100


class Verdict(NamedTuple):
    event: Event  # final until the threshold has had its say, unless nothing matched
    first: int  # the frames of all the speech that it is about
    end: int
    complete: bool = True  # False if the speech stopped, or the stream did, in the middle of a command
    evidence: Mapping[str, float] = MappingProxyType({})  # what the confidence was computed from
    word_evidence: Sequence[Mapping[str, float]] = ()


class Listener(ABC):
    watcher: Watcher
    spots = False  # whether it looks inside other talk, so that what it turns down is no news

    def partial(self) -> Event | None:
        return None

    @abstractmethod
    def conclude(self, insist: bool) -> Verdict | None:
        """Called when the watcher asks for a decision. None lets it go on. With `insist`, any match beats none."""

    def settle(self, verdict: Verdict, accepted: bool) -> None:  # noqa: B027
        """Learns what became of a verdict."""

    def reset(self) -> None:  # noqa: B027
        """Forgets what it has learned from the stream."""


class TalkContext:
    """Remembers the last talk that was no command. A short word soon after it is likely to be more of the same."""

    def __init__(self) -> None:
        self.end, self.level, self.frames = 0, 0.0, 0.0

    def note(self, stream: Stream, watcher: Any, verdict: Verdict, accepted: bool) -> None:
        level = stream.environment.level
        talk = 0 if accepted else watcher.speech(verdict.first, verdict.end, level)
        self.frames = talk and talk + self.frames * self._likeness(verdict.first, level)
        self.end, self.level = verdict.end, level

    def _likeness(self, start: int, level: float) -> float:
        """Talk that is fainter than a command by 15 dB is only background to it."""
        return exp(min(0, self.end - start) / TALK_MEMORY) * max(0, min(1, 1.5 + (self.level - level) / 2.3))

    def talk(self, start: int, level: float) -> float:
        """From 0 to 1. One unknown word is not yet talk: people then try again."""
        return max(0, min(1, (self.frames - 30) / 60)) * self._likeness(start, level) if self.frames else 0

    def postpones(self, stream: Stream, watcher: Any, start: int, end: int) -> bool:
        """Makes the watcher wait for a longer quiet after a short stretch of speech, if there has just been talk."""
        wary = end - start < SHORT and self.talk(start, stream.environment.level) > 0.1
        if not wary or stream.ended or watcher.exhausted or watcher.frame >= end + WARY_WAIT:
            return False
        watcher.not_before = end + WARY_WAIT
        return True

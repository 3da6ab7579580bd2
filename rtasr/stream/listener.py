"""What follows a stream for one target, and says what it heard."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from math import exp, log1p
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from rtasr.events import Doubt, Event
from rtasr.ext.stream.loop import Lane, Watcher

TALK_SHARE = 0.95  # the quantile of the levels that running talk reaches, and a clink does not
Span = tuple[int, int, float]  # first and end frames, and the nats by which speech there must be louder to count


class Verdict(NamedTuple):
    event: Event  # final until the threshold has had its say, unless nothing matched
    first: int  # the frames of all the speech that it is about
    end: int
    level: float  # of that speech
    complete: bool = True  # False if the speech stopped, or the stream did, in the middle of a command
    evidence: Mapping[str, float] = MappingProxyType({})  # what the confidence was computed from
    word_evidence: Sequence[Mapping[str, float]] = ()
    doubt: Doubt | None = None
    ambiguous: bool = False
    rule: str = "finished"  # the name of the wait that ended it
    negligible: bool = False  # it was a noise, or only courtesy or hesitation
    lag: int = 0  # frames by which `end` is known to be late

    @property
    def quiet_from(self) -> int:
        return self.end - self.lag


class Wait(NamedTuple):
    """No verdict yet: ask again, but not before this frame."""

    until: int


class Listener(ABC):
    lane: Lane
    watcher: Watcher
    spots = False  # whether it looks inside other talk, so that what it turns down is no news

    def seconds(self, frame: int) -> float:
        return round(frame * self.lane.seconds, 3)

    def nothing(self, first: int, end: int) -> Event:
        return Event("rejected", "", 0.0, self.seconds(first), self.seconds(end))

    def other_speech(self, unit: float, **spans: Sequence[Span]) -> dict[str, float]:
        """For each name, the speech in its spans as evidence: log(1 + frames / unit)."""
        level, speech = self.lane.environment.level, self.watcher.speech
        return {
            name: log1p(sum([speech(first, end, level + louder) for first, end, louder in each]) / unit)
            for name, each in spans.items()
        }

    def partial(self) -> Event | None:
        return None

    @abstractmethod
    def conclude(self, threshold: float) -> Verdict | Wait | None:
        """Called when the watcher asks for a decision. None lets it go on. At threshold 0, any match beats none."""

    def settle(self, verdict: Verdict, accepted: bool) -> None:  # noqa: B027
        """Learns what became of a verdict."""

    def reset(self) -> None:  # noqa: B027
        """Forgets what it has learned from the stream."""


def level_before(lane: Lane, end: int, since: int, share: float) -> float:
    """A quantile of the levels in the seconds before a frame."""
    levels = np.sort(lane.front.frames.levels(max(min(since, end), end - lane.settings.level_span), end + 1))
    return float(levels[int(share * len(levels))])


class TalkContext:
    """Remembers the last talk that was no command. A short word soon after it is likely to be more of the same."""

    def __init__(self, lane: Lane, watcher: Watcher) -> None:
        self.lane, self.watcher, self.end, self.level, self.frames = lane, watcher, 0, 0.0, 0.0
        self.command: Verdict | None = None  # the last that fired
        self.since = 0  # the end of the one before it

    def note(self, verdict: Verdict, accepted: bool) -> None:
        level = self.lane.environment.level
        talk = 0 if accepted or verdict.negligible else self.watcher.speech(verdict.first, verdict.end, level)
        self.frames = talk + self.frames * self._nearness(verdict.first) if talk else 0
        self.end, self.level = verdict.end, level
        if accepted:
            self.command, self.since = verdict, self.command.end if self.command else 0

    def behind(self, start: int, fits: bool) -> bool:
        """Whether the sound that begins here is the background of a command that has just fired.

        If it `fits` a command itself, only a sound that was already going on before is.
        """
        command, settings, level = self.command, self.lane.settings, self.lane.environment.level
        if not command or start > command.end + 2 * settings.talk_memory or level > command.level - settings.misjudged:
            return False
        if not fits and level < command.level - settings.far_below:
            return True
        return level < level_before(self.lane, command.first, self.since, TALK_SHARE) + settings.misjudged

    def _nearness(self, start: int) -> float:
        """In time and level. Talk that is fainter than a command by 15 dB is only background to it."""
        loudness = max(0, min(1, 1.5 + (self.level - self.lane.environment.level) / 2.3))
        return exp(min(0, self.end - start) / self.lane.settings.talk_memory) * loudness

    def talk(self, start: int) -> float:
        """From 0 to 1. One unknown word is not yet talk: people then try again."""
        return max(0, min(1, (self.frames - 30) / 60)) * self._nearness(start)

    @property
    def until(self) -> int:
        """Speech that starts before this frame is likely to be more of the talk."""
        return self.end + 2 * self.lane.settings.talk_memory if self.frames > 30 else 0

    def wait(self, start: int, end: int) -> Wait | None:
        """A longer quiet must follow a short stretch of speech, if there has just been talk."""
        settings, watcher = self.lane.settings, self.watcher
        wary = end - start < settings.wary_length and self.talk(start) > 0.1
        can_wait = watcher.frame < end + settings.wary_wait and not (self.lane.ended or watcher.exhausted)
        return Wait(end + settings.wary_wait) if wary and can_wait else None

"""What follows a stream for one target, and says what it heard."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from rtasr.events import Event
from rtasr.ext.stream import Watcher


class Verdict(NamedTuple):
    event: Event  # a final one, until the threshold has had its say
    first: int  # the frames of all the speech that it is about
    end: int
    complete: bool = True  # False if the speech stopped, or the stream did, in the middle of a command
    evidence: tuple[float, ...] = ()  # what the confidence was computed from


class Listener(ABC):
    watcher: Watcher
    spots = False  # whether it looks inside other talk, so that what it turns down is no news

    def partial(self) -> Event | None:
        return None

    @abstractmethod
    def conclude(self, threshold: float) -> Verdict | None:
        """Called when the watcher asks for a decision. None lets it go on."""

    def settle(self, verdict: Verdict, accepted: bool) -> None:  # noqa: B027
        """Learns what became of a verdict."""

    def reset(self) -> None:  # noqa: B027
        """Forgets what it has learned from the stream."""

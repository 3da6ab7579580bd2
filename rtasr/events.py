"""What a recognizer reports."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from rtasr.storage import Array


class Word(NamedTuple):
    text: str
    start: float  # seconds from the start of the stream
    end: float
    confidence: float


class Alternative(NamedTuple):
    text: str
    confidence: float


class Doubt(NamedTuple):
    """Where what was said parted from the nearest command. Either side may be empty."""

    expected: str
    heard: str

    def __str__(self) -> str:
        if not self.expected or not self.heard:
            return f"also heard {self.heard!r}" if self.heard else f"did not hear {self.expected!r}"
        return f"heard {self.heard!r}, not {self.expected!r}"


@dataclass
class Event:
    """A command that is still being said (partial), was said (final), or speech that was no command (rejected)."""

    kind: Literal["partial", "final", "rejected"]
    text: str  # of a rejected event: what came nearest
    confidence: float
    start: float
    end: float
    words: list[Word] = field(default_factory=list)
    alternatives: list[Alternative] = field(default_factory=list)  # best first, starting with `text`
    intent: str | None = None
    slots: dict[str, Any] = field(default_factory=dict)
    reason: str | None = None  # no match, ambiguous, too quiet, clipped, cut off, timeout, audio lost
    wake: str | None = None  # the wake word that came before
    audio: Array | None = field(default=None, repr=False, compare=False)  # 16 kHz float32, with a margin each side
    doubt: Doubt | None = None  # of a rejection

    def to_dict(self) -> dict[str, Any]:
        """All but the audio, ready for JSON."""
        values = {name: value for name, value in vars(self).items() if name != "audio"}
        values["doubt"] = self.doubt and self.doubt._asdict()
        return values | {name: [item._asdict() for item in values[name]] for name in ("words", "alternatives")}

"""The one text that answers all that was said in a request."""

from typing import Any, NamedTuple

import numpy as np

from rtasr.events import Event
from rtasr.language.arpa import LanguageModel
from rtasr.language.grammar import Grammar

LEAST_WORD = 0.2  # seconds; a shorter sound is a click or a breath
BACKGROUND = 10 ** (-15 / 20)  # of the command's peak: what is fainter was not said by its talker
WAKE_WORD_START, WAKE_WORD_END = 0.1, 1.0  # seconds; a request often opens in the middle of the wake word or its chime


class _Utterance(NamedTuple):
    text: str | None  # None if it was rejected
    start: float
    end: float
    peak: float


class Transcription:
    """A command counts only if it is all that was said: "don't" before it, or "in ten minutes" after, undoes it."""

    def __init__(self, target: Any) -> None:
        self.target, self.utterances = target, list[_Utterance]()

    def add(self, events: list[Event]) -> None:
        for event in events:
            if event.kind != "partial":
                peak = 0.0 if event.audio is None else float(np.abs(event.audio).max(initial=0))
                text = event.text if event.kind == "final" else None
                self.utterances.append(_Utterance(text, event.start, event.end, peak))

    def text(self) -> str:
        """Empty unless it was all understood. Only text travels, and a wildcard has none."""
        texts = [one.text for one in self.utterances if one.text]
        if isinstance(self.target, LanguageModel):
            return " ".join(texts)
        if len(set(texts)) != 1 or self._has_other_speech():
            return ""
        return self.target.written(texts[0]) or "" if isinstance(self.target, Grammar) else texts[0]

    def _has_other_speech(self) -> bool:
        faint = BACKGROUND * max(one.peak for one in self.utterances if one.text)
        return any(
            one.text is None
            and one.end - one.start >= LEAST_WORD
            and one.peak > faint
            and (one.start > WAKE_WORD_START or one.end > WAKE_WORD_END)
            for one in self.utterances
        )

"""How a recognizer fares on a user's own labelled recordings."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from rapidfuzz.distance import Levenshtein

from rtasr.audio.files import open_audio
from rtasr.audio.manifest import Utterance
from rtasr.audio.samples import RATE
from rtasr.events import Event
from rtasr.language.arpa import LanguageModel
from rtasr.language.grammar import Grammar, Keywords
from rtasr.language.pronouncer import bare, tokens
from rtasr.recognizer import Recognizer

NOTHING = "(nothing)"


class Clip(NamedTuple):
    expected: list[str]
    heard: list[tuple[str, float]]  # each final result, in the form of `expected`, and its confidence
    seconds: float

    def at(self, threshold: float) -> list[str]:
        return [text for text, confidence in self.heard if confidence >= threshold]


class Report(NamedTuple):
    clips: list[Clip]
    failures: list[str]  # why each unreadable recording is left out

    def summary(self, threshold: float = 0) -> dict[str, Any]:
        commands = [clip for clip in self.clips if clip.expected]
        hours = sum(clip.seconds for clip in self.clips) / 3600
        false_alarms = sum((Counter(clip.at(threshold)) - Counter(clip.expected)).total() for clip in self.clips)
        said, heard = (
            [" ".join(part).split() for part in side]
            for side in ([c.expected for c in commands], [c.at(threshold) for c in commands])
        )
        confusions = Counter(
            (" / ".join(clip.expected) or NOTHING, " / ".join(clip.at(threshold)) or NOTHING)
            for clip in self.clips
            if clip.at(threshold) != clip.expected
        )
        return {
            "clips": len(self.clips),
            "accuracy": _percent(len(self.clips) - confusions.total(), len(self.clips)),
            "commands": len(commands),
            "missed": _percent(
                sum(bool(Counter(clip.expected) - Counter(clip.at(threshold))) for clip in commands), len(commands)
            ),
            "word_errors": _percent(sum(map(Levenshtein.distance, said, heard)), sum(map(len, said))),
            "false_alarms": false_alarms,
            "false_alarms_per_hour": round(false_alarms / max(hours, 1e-9), 2),
            "hours": round(hours, 4),
            "confusions": [
                {"said": said, "heard": heard, "count": count} for (said, heard), count in confusions.most_common()
            ],
        }


def _percent(part: int, whole: int) -> float:
    return round(100 * part / whole, 2) if whole else 0.0


def _plain(text: str) -> str:
    return " ".join(map(bare, tokens(text)))


def expected_results(text: str, target: Any) -> list[str]:
    """A text that is empty, in angle brackets or outside the target holds no command."""
    said = _plain(text)
    if text.startswith("{"):
        return [json.dumps(json.loads(text), sort_keys=True)]
    if not said or text.startswith("<"):
        return []
    if isinstance(target, Keywords):
        keywords = sorted(map(_plain, target.keywords), key=len, reverse=True)
        return re.findall(rf"(?<!\S)(?:{'|'.join(map(re.escape, keywords))})(?!\S)", said)
    if isinstance(target, Grammar):
        automaton, states = target.automaton, {0}
        for word in said.split():
            states = {
                to
                for state in states
                for number, to, _ in automaton.arcs[state]
                if bare(automaton.words[number]) == word
            }
        return [said] if states & set(automaton.finals) else []
    return [said] if isinstance(target, LanguageModel) or said in map(_plain, target.words) else []


def evaluate(recognizer: Recognizer, target: Any, utterances: Iterable[Utterance]) -> Report:
    """Each recording is a stream of its own, from a cold start."""
    report = Report([], [])
    for utterance in utterances:
        try:
            expected, (events, seconds) = expected_results(utterance.text, target), _run(recognizer, utterance)
        except (OSError, ValueError) as error:
            report.failures.append(utterance.fault(error))
            continue
        by_slots = utterance.text.startswith("{")
        heard = [
            (json.dumps(e.slots, sort_keys=True) if by_slots else _plain(e.text), e.confidence)
            for e in events
            if e.kind == "final"
        ]
        if isinstance(target, LanguageModel) and heard:
            heard = [(" ".join(text for text, _ in heard), max(confidence for _, confidence in heard))]
        report.clips.append(Clip(expected, heard, seconds))
    return report


def _run(recognizer: Recognizer, utterance: Utterance) -> tuple[Sequence[Event], float]:
    events, samples = [], 0
    recognizer.reset()
    with open_audio(utterance.path, utterance.start, utterance.end) as blocks:
        for block in blocks:
            events += [event for event in recognizer.feed(block) if event.kind == "final"]
            samples += len(block)
    return events + recognizer.flush(), samples / RATE

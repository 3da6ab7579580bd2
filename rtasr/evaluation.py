"""How a recognizer fares on a user's own labelled recordings."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from rapidfuzz.distance import Levenshtein

from rtasr.audio.files import open_audio
from rtasr.audio.manifest import Utterance
from rtasr.audio.samples import RATE
from rtasr.events import Event
from rtasr.language.arpa import LanguageModel
from rtasr.language.grammar import Grammar, Keywords
from rtasr.language.pronouncer import bare, tokens
from rtasr.recognizer import Recognizer
from rtasr.storage import Array
from rtasr.stream.listener import Verdict

NOTHING = "(nothing)"


class Clip(NamedTuple):
    expected: list[str]
    heard: list[tuple[str, float]]  # each final result, in the form of `expected`, and its confidence
    seconds: float
    name: str = ""
    rejection: str = ""  # why the likeliest of what was turned down was

    def at(self, threshold: float) -> list[str]:
        return [text for text, confidence in self.heard if confidence >= threshold]

    def failure(self, threshold: float) -> dict[str, str] | None:
        said, heard = (" / ".join(texts) or NOTHING for texts in (self.expected, self.at(threshold)))
        if said == heard:
            return None
        confidence = max((confidence for _, confidence in self.heard), default=0)
        if self.at(threshold):
            reason = f"{'misheard' if self.expected else 'false alarm'} at {confidence:.2f}"
        else:
            reason = self.rejection or "nothing was detected"
        return {"file": self.name, "said": said, "heard": heard, "reason": reason}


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
        errors = [failure for clip in self.clips if (failure := clip.failure(threshold))]
        confusions = Counter((error["said"], error["heard"]) for error in errors)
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
            "errors": errors,
        }


def _percent(part: int, whole: int) -> float:
    return round(100 * part / whole, 2) if whole else 0.0


def _plain(text: str) -> str:
    return " ".join(map(bare, tokens(text)))


def expected_results(text: str, target: Any, skipped: Iterable[str] = ()) -> list[str]:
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
        for phrase in sorted(map(_plain, skipped), key=len, reverse=True):
            if not _in_grammar(said, target):
                said = " ".join(re.sub(rf"(?<!\S){re.escape(phrase)}(?!\S)", "", said).split())
        return [said] if _in_grammar(said, target) else []
    return [said] if isinstance(target, LanguageModel) or said in map(_plain, target.words) else []


def _in_grammar(said: str, grammar: Grammar) -> bool:
    """A taught word's name may be several words."""
    automaton, words = grammar.automaton, said.split()
    states = [{0}, *(set[int]() for _ in words)]  # after so many words
    for place in range(len(words)):
        for number, to, _ in (arc for state in states[place] for arc in automaton.arcs[state]):
            name = automaton.words[number]
            forms = map(_plain, grammar.taught[name].words) if name in grammar.taught else [bare(name)]
            for parts in map(str.split, forms):
                if words[place : place + len(parts)] == parts:
                    states[place + len(parts)].add(to)
    return bool(states[-1] & set(automaton.finals))


def evaluate(
    recognizer: Recognizer, target: Any, utterances: Iterable[Utterance], mix: Callable[[Array], Array] | None = None
) -> Report:
    """Each recording is a stream of its own, from a cold start. `mix` adds noise to it."""
    report = Report([], [])
    for utterance in utterances:
        try:
            expected = expected_results(utterance.text, target, recognizer.skipped(target))
            events, seconds, rejection = _run(recognizer, utterance, mix)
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
        report.clips.append(Clip(expected, heard, seconds, utterance.name, rejection))
    return report


def _run(
    recognizer: Recognizer, utterance: Utterance, mix: Callable[[Array], Array] | None
) -> tuple[Sequence[Event], float, str]:
    """The final events, the seconds of audio, and the reason for the nearest miss."""
    events, samples, misses = [], 0, list[tuple[float, str]]()

    def note_miss(verdict: Verdict, accepted: bool) -> None:
        if not (accepted or verdict.negligible):
            event = verdict.event
            nearest = f": nearest was {event.text!r} at {event.confidence:.2f}" if event.text else ""
            misses.append((event.confidence, (event.reason or "below the threshold") + nearest))

    recognizer.reset()
    recognizer.dialogue.on_verdict = note_miss
    with open_audio(utterance.path, utterance.start, utterance.end) as blocks:
        for block in [mix(np.concatenate(list(blocks)))] if mix else blocks:
            events += [event for event in recognizer.feed(block) if event.kind == "final"]
            samples += len(block)
    events += recognizer.flush()
    return events, samples / RATE, max(misses, default=(0, ""))[1]

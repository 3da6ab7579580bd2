"""The enrolled words. A file keeps the audio of each take, so it outlives any change of front end or model."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

import numpy as np

from rtasr import storage
from rtasr.acoustic.model import Model
from rtasr.audio.samples import RATE, check_rate, resample, to_mono
from rtasr.confidence.classifier import Logistic
from rtasr.confidence.fitting import Outcome, fit_confidence
from rtasr.ext.stream.loop import Lane
from rtasr.features.config import FeatureConfig
from rtasr.storage import Array, StrPath, array, require
from rtasr.stream.dialogue import Dialogue, new_lane, new_stream
from rtasr.stream.endpoint import template_rules
from rtasr.stream.listener import Listener
from rtasr.stream.templates import TemplateListener, shipped_confidence
from rtasr.templates.prepared import Options, Prepared
from rtasr.templates.space import Space, mean_distances
from rtasr.templates.takes import LONGEST_TAKE, check_clipping, check_word, word_rows

KEPT_MARGIN = 30  # frames of background on each side of a stored word
MOST_POSITIVES = 60  # takes that a refit tries
ODD = 0.55  # mean distance from all of a word's other takes
ALIKE = 1.15  # two words' distance, over that between the takes of each


@dataclass(eq=False, repr=False)
class TemplateFile:
    words: list[str]  # of each take
    options: Options
    confidence: Logistic | None
    lengths: Array = array("i4", "takes")
    samples: Array = array("i2", None)  # 16 kHz, each take scaled to fill the range

    def __post_init__(self) -> None:
        valid = len(self.words) == len(self.lengths) and self.lengths.sum() == len(self.samples)
        require(valid and self.lengths.min(initial=1) > 0, "the takes do not add up")


@dataclass(eq=False, repr=False)
class _Take:
    word: str
    samples: Array
    cached: dict[str, Array] = field(default_factory=dict)

    def rows(self, space: Space) -> Array:
        if (front := str(vars(space.features))) not in self.cached:
            self.cached[front] = word_rows(space, self.samples)[0]
        return self.cached[front]


class Templates:
    """Words in any language, each taught by saying it about three times. The options are those of `Options`."""

    def __init__(self, **options: Any) -> None:
        self.options, self._space = Options(**options), Space(FeatureConfig())
        self.confidence: Logistic | None = None  # the shipped one, until `refit`
        self._takes: list[_Take] = []
        self._prepared: tuple[object, Prepared | None] = None, None

    def __len__(self) -> int:
        return len(self._takes)

    @property
    def words(self) -> dict[str, int]:
        """Each word, with its number of takes."""
        counts: dict[str, int] = {}
        for take in self._takes:
            counts[take.word] = counts.get(take.word, 0) + 1
        return counts

    def add(self, word: str, samples: Any, sample_rate: float = RATE) -> None:
        """Raises ValueError for a take that is silent, clipped, too short or long, or unlike the others."""
        require(isinstance(word, str) and word.strip(), "the word needs a name")
        check_rate(sample_rate)
        word, audio, step = " ".join(word.split()), to_mono(samples), self._space.features.step
        require(len(audio) <= LONGEST_TAKE * sample_rate, f"the take is too long: the limit is {LONGEST_TAKE} s")
        check_clipping(audio)
        audio = resample(audio, sample_rate)
        rows, first = word_rows(self._space, audio)
        check_word(audio[first * step : (first + len(rows)) * step])
        kept = audio[max(0, first - KEPT_MARGIN) * step : (first + len(rows) + KEPT_MARGIN) * step]
        take = _Take(word, np.rint(kept * (32767 / np.abs(kept).max())).astype("i2"))
        rows, others = take.rows(self._space), self._rows(word)
        odd = len(others) > 1 and mean_distances(self._space, rows, others).min() > max(ODD, 1.5 * self._spread(word))
        require(not odd, f"the take is odd: it sounds unlike the other takes of {word!r}")
        self._takes.append(take)

    def remove(self, word: str) -> None:
        require(word in self.words, f"{word!r} is not enrolled")
        self._takes = [take for take in self._takes if take.word != word]

    def similar(self, word: str | None = None) -> list[tuple[str, str]]:
        """The pairs of words that are too alike to be told apart well: all of them, or those with `word`."""
        spreads = {one: self._spread(one) for one in self.words}
        pairs = [pair for pair in combinations(spreads, 2) if word is None or word in pair]
        return [
            (a, b)
            for a, b in pairs
            if self._distance(self._rows(a), self._rows(b)) < ALIKE * max(spreads[a], spreads[b], 0.15)
        ]

    def refit(self, negatives: Iterable[Any], sample_rate: float = RATE) -> None:
        """Fits the confidence to these takes, and to recordings of sounds and words that must not fire."""
        require(
            audio := [resample(to_mono(one), sample_rate) for one in negatives],
            "refitting needs at least one recording that must not fire",
        )
        counts = self.words
        usable = [index for index, take in enumerate(self._takes) if counts[take.word] > 1]
        require(usable, "refitting needs two takes of at least one word")
        stream = new_stream(model := Model.load())
        lane = new_lane(stream, model)
        dialogue = Dialogue(stream, self.listener(lane, model, False), 1)
        outcomes = [Outcome(verdict.evidence, False) for samples in audio for verdict in dialogue.verdicts(samples)]
        for index in usable[:: 1 + len(usable) // MOST_POSITIVES]:  # each take, tried against the others, must fire
            dialogue.set_commands(self.without(index).listener(lane, model, False))
            found = dialogue.verdicts(self._takes[index].samples)
            outcomes += [Outcome(one.evidence, True) for one in found if one.event.text == self._takes[index].word]
        right = np.array([one.right for one in outcomes], int)
        self.confidence = fit_confidence(
            outcomes, shipped_confidence(), 1, np.maximum(1, 30 / np.bincount(right)[right])
        )

    def takes(self) -> list[tuple[str, Array]]:
        """Each take's word and 16 kHz samples."""
        return [(take.word, take.samples) for take in self._takes]

    def without(self, index: int) -> "Templates":
        others = Templates(**vars(self.options))
        others._takes = self._takes[:index] + self._takes[index + 1 :]
        return others

    def save(self, path: StrPath) -> None:
        """Replaces the file only once the new one is whole."""
        audio = [take.samples for take in self._takes]
        samples, words = np.concatenate([np.zeros(0, "i2"), *audio]), [take.word for take in self._takes]
        storage.save(
            path, TemplateFile(words, self.options, self.confidence, np.array(list(map(len, audio)), "i4"), samples)
        )

    @classmethod
    def load(cls, path: StrPath) -> "Templates":
        stored = storage.load(path, TemplateFile)
        templates, ends = cls(**vars(stored.options)), np.cumsum(stored.lengths)
        templates._takes = list(map(_Take, stored.words, np.split(stored.samples, ends[:-1])))
        templates.confidence = stored.confidence
        return templates

    def anywhere(self) -> "Spotted":
        """A target that finds these words also inside other talk."""
        return Spotted(self)

    def listener(self, lane: Lane, model: Model, spotting: bool, pause: float | None = None) -> Listener:
        """For the words as they are now."""
        require(self._takes, "no word is enrolled")
        space = Space(model.features)
        made_from, prepared = self._prepared
        if (
            made_from != (now := (list(self._takes), vars(model.features), dict(vars(self.options))))
            or prepared is None
        ):
            by_word: dict[str, list[Array]] = {}
            for take in self._takes:
                by_word.setdefault(take.word, []).append(take.rows(space))
            self._prepared = now, (prepared := Prepared.of(space, by_word, self.options))
        return TemplateListener(
            lane, model, space, prepared, self.options, self.confidence, spotting, template_rules(model.stream, pause)
        )

    def _rows(self, word: str) -> list[Array]:
        return [take.rows(self._space) for take in self._takes if take.word == word]

    def _distance(self, takes: list[Array], others: list[Array]) -> float:
        return float(np.mean([mean_distances(self._space, take, others).min() for take in takes]))

    def _spread(self, word: str) -> float:
        rows = self._rows(word)[:5]
        return (
            float(np.mean([self._distance([take], rows[:i] + rows[i + 1 :]) for i, take in enumerate(rows)]))
            if rows[1:]
            else 0
        )


class Spotted:
    def __init__(self, templates: Templates) -> None:
        self.templates = templates

    def listener(self, lane: Lane, model: Model, spotting: bool, pause: float | None = None) -> Listener:
        return self.templates.listener(lane, model, True)

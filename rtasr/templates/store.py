"""The enrolled words. A file keeps the audio of each take, so it outlives any change of front end or model."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import Any
from weakref import WeakKeyDictionary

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
from rtasr.stream.templates import TemplateListener
from rtasr.templates.comparison import CepstralComparison
from rtasr.templates.confidence import CEPSTRAL, NETWORK, added, shipped_confidence
from rtasr.templates.embedding import Embedding, NetworkComparison
from rtasr.templates.prepared import Options, Prepared
from rtasr.templates.pronunciation import pronunciations
from rtasr.templates.space import Space, mean_distances
from rtasr.templates.takes import LONGEST_TAKE, check_clipping, check_word, word_rows

KEPT_MARGIN = 30  # frames of background on each side of a stored word
MOST_POSITIVES = 60  # takes that a refit tries
ODD = 0.55  # mean distance from all of a word's other takes
ODD_TO_NETWORK = 0.6  # likewise on the network's features, where another person's take is no longer far
ALIKE = 1.15  # two words' distance, over that between the takes of each


@dataclass(eq=False, repr=False)
class TemplateFile:
    words: list[str]  # of each take
    options: Options
    confidence: Logistic | None  # of the cepstral comparison
    lengths: Array = array("i4", "takes")
    samples: Array = array("i2", None)  # 16 kHz, each take scaled to fill the range
    correction: Logistic | None = None  # added to the network comparison's shipped confidence, so it outlives a network

    def __post_init__(self) -> None:
        valid = len(self.words) == len(self.lengths) and self.lengths.sum() == len(self.samples)
        require(valid and self.lengths.min(initial=1) > 0, "the takes do not add up")


@dataclass(eq=False, repr=False)
class _Take:
    word: str
    samples: Array
    cached: dict[str, Array] = field(default_factory=dict)
    embedded: WeakKeyDictionary[Model, list[Embedding]] = field(default_factory=WeakKeyDictionary)
    pronounced: WeakKeyDictionary[Model, list[str]] = field(default_factory=WeakKeyDictionary)

    def rows(self, space: Space) -> Array:
        if (front := str(vars(space.features))) not in self.cached:
            self.cached[front] = word_rows(space, self.samples)[0]
        return self.cached[front]

    def embedding(self, model: Model) -> list[Embedding]:
        if model not in self.embedded:
            self.embedded[model] = Embedding.of_take(model, self.samples)
        return self.embedded[model]

    def __reduce__(self) -> tuple[Any, ...]:
        return _Take, (self.word, self.samples)  # weak references cannot be pickled


class Templates:
    """Words in any language, each taught by saying it about three times. The options are those of `Options`."""

    def __init__(self, **options: Any) -> None:
        self.options, self._space = Options(**options), Space(FeatureConfig())
        self.confidence: Logistic | None = None  # the shipped one, until `refit`
        self.correction: Logistic | None = None
        self._takes: list[_Take] = []
        self._prepared: tuple[object, Prepared | None] = None, None

    def __len__(self) -> int:
        return len(self._takes)

    @property
    def words(self) -> dict[str, int]:
        """Each word, with its number of takes."""
        return {word: len(takes) for word, takes in self._by_word().items()}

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
        require(not self._is_odd(take), f"the take is odd: it sounds unlike the other takes of {word!r}")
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
        model = Model.load()
        cepstral = self._refitted(replace(model, second_pass=None), audio, usable, shipped_confidence(CEPSTRAL))
        if self.options.rescore:
            shipped = shipped_confidence(NETWORK)
            self.correction = added(self._refitted(model, audio, usable, shipped), shipped, -1)
        self.confidence = cepstral

    def takes(self) -> list[tuple[str, Array]]:
        """Each take's word and 16 kHz samples."""
        return [(take.word, take.samples) for take in self._takes]

    def without(self, index: int | None) -> "Templates":
        """All takes but this one, with the shipped confidence."""
        others = Templates(**vars(self.options))
        others._takes = [take for place, take in enumerate(self._takes) if place != index]
        return others

    def save(self, path: StrPath) -> None:
        """Replaces the file only once the new one is whole."""
        audio = [take.samples for take in self._takes]
        samples, words = np.concatenate([np.zeros(0, "i2"), *audio]), [take.word for take in self._takes]
        lengths = np.array(list(map(len, audio)), "i4")
        storage.save(path, TemplateFile(words, self.options, self.confidence, lengths, samples, self.correction))

    @classmethod
    def load(cls, path: StrPath) -> "Templates":
        stored = storage.load(path, TemplateFile)
        templates, ends = cls(**vars(stored.options)), np.cumsum(stored.lengths)
        templates._takes = list(map(_Take, stored.words, np.split(stored.samples, ends[:-1])))
        templates.confidence, templates.correction = stored.confidence, stored.correction
        return templates

    def copy(self) -> "Templates":
        """The words as they are now."""
        other = self.without(None)
        other.confidence, other.correction = self.confidence, self.correction
        return other

    def pronunciations(self, model: Model) -> list[str]:
        """Of all the words, in the model's phones."""
        for take in self._takes:
            if model not in take.pronounced:
                take.pronounced[model] = pronunciations(model, take.samples)
        found = list(dict.fromkeys(phones for take in self._takes for phones in take.pronounced[model]))
        require(found, "the model hears no speech in the takes of the taught words")
        return found

    def anywhere(self) -> "Spotted":
        """A target that finds these words also inside other talk."""
        return Spotted(self)

    def listener(self, lane: Lane, model: Model, spotting: bool, pause: float | None = None) -> TemplateListener:
        """For the words as they are now."""
        require(self._takes, "no word is enrolled")
        space = Space(model.features)
        made_from, prepared = self._prepared
        if (
            made_from != (now := (list(self._takes), vars(model.features), dict(vars(self.options))))
            or prepared is None
        ):
            rows = {word: [take.rows(space) for take in takes] for word, takes in self._by_word().items()}
            self._prepared = now, (prepared := Prepared.of(space, rows, self.options))
        cepstral = CepstralComparison(lane, space, prepared, self.options)
        close: CepstralComparison | NetworkComparison = cepstral
        # A refit that knew only cepstra must go on silencing its negatives.
        if model.second_pass and self.options.rescore and (self.correction or not self.confidence):
            embedded = [[take.embedding(model) for take in takes] for takes in self._by_word().values()]
            close = NetworkComparison(model, cepstral, embedded)
            judge = added(shipped_confidence(NETWORK), self.correction or Logistic.of(0))
        else:
            judge = self.confidence or shipped_confidence(CEPSTRAL)
        rules = None if spotting else template_rules(model.stream, pause)
        return TemplateListener(lane, model, prepared, self.options, close, judge, rules)

    def _refitted(self, model: Model, negatives: list[Array], usable: list[int], prior: Logistic) -> Logistic:
        stream = new_stream(model)
        lane = new_lane(stream, model)
        dialogue = Dialogue(stream, self.without(None).listener(lane, model, False), 1)
        outcomes = [Outcome(one.evidence, False) for samples in negatives for one in dialogue.verdicts(samples)]
        for index in usable[:: 1 + len(usable) // MOST_POSITIVES]:  # each take, tried against the others, must fire
            dialogue.set_commands(self.without(index).listener(lane, model, False))
            found = dialogue.verdicts(self._takes[index].samples)
            outcomes += [Outcome(one.evidence, True) for one in found if one.event.text == self._takes[index].word]
        right = np.array([one.right for one in outcomes], int)
        return fit_confidence(outcomes, prior, 1, np.maximum(1, 30 / np.bincount(right)[right]))

    def _is_odd(self, take: _Take) -> bool:
        """Unlike the word's other takes both in sound and, to the default model's network, as a word."""
        rows, others = take.rows(self._space), self._rows(take.word)
        if len(others) < 2 or mean_distances(self._space, rows, others).min() <= max(
            ODD, 1.5 * self._spread(take.word)
        ):
            return False
        model = Model.load()
        fellows = [other.embedding(model)[0] for other in self._by_word()[take.word]]
        return bool(take.embedding(model)[0].distances(fellows).min() > ODD_TO_NETWORK)

    def _by_word(self) -> dict[str, list[_Take]]:
        by_word: dict[str, list[_Take]] = {}
        for take in self._takes:
            by_word.setdefault(take.word, []).append(take)
        return by_word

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

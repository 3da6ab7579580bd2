"""One stream's use of an acoustic model: its scorer, the searches over that, and its channel."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from math import ceil
from typing import NamedTuple

import numpy as np

from rtasr.acoustic.gmm import Gmm
from rtasr.acoustic.model import Model
from rtasr.ext.acoustic.scorer import Scorer
from rtasr.ext.confidence.verifier import Verifier
from rtasr.ext.features.environment import Environment
from rtasr.ext.language.ngram import Ngrams
from rtasr.ext.search.graph import Graph
from rtasr.ext.search.lattice import best_paths
from rtasr.ext.search.lattice_builder import lattice
from rtasr.ext.search.viterbi import Viterbi
from rtasr.ext.stream.loop import Lane
from rtasr.storage import Array, require

CHANNEL_MEMORY = 1000  # frames of speech
CHANNEL_TRUST = 0.6  # the rest of what a command shows is its talker and its words
OPEN_WORD_BEAM = 0.6  # of its beam
DICTATION_WIDTH = 1.55  # of a network's beams, which are for commands; a rare word's own cost would fill them
SMALL_GRAPH = 2500  # nodes
SMALL_BEAM, SMALL_ACTIVE = 0.75, 0.35  # the small preset's shares of the model's own


class Hypothesis(NamedTuple):
    cost: float
    path: Array  # segments

    @property
    def words(self) -> list[int]:
        return [word for word in self.path["word"].tolist() if word >= 0]


class Lattice(NamedTuple):
    segments: Array
    links: Array


def word_spans(path: Array) -> list[tuple[int, int, int, int]]:
    """Each word's number, its first and end frames, and how many phones it has."""
    found, start, phones = [], 0, 0
    for unit, word, first, end in zip(*(path[name].tolist() for name in ("unit", "word", "start", "end")), strict=True):
        start, phones = start if phones else first, phones + bool(unit)
        if word >= 0:
            found.append((word, start, end, phones))
            phones = 0
    return found


class Searcher:
    """The searches over one scorer."""

    verifier: Verifier
    environment: Environment  # of the frames that it last heard
    own_scores = False  # whether they are other than the first pass's

    def __init__(self, model: Model, scorer: Scorer, preset: str | None) -> None:
        require(preset in (None, "small"), f"the only preset is 'small', not {preset!r}")
        self.model, self.scorer, self._shares = model, scorer, (SMALL_BEAM, SMALL_ACTIVE) if preset else (1, 1)
        scorer.garbage_penalty = model.search.garbage_cost

    def hear(self, lane: Lane, speech: range, searched: range, path: Array | None, earliest: int) -> range:
        """Gets ready to score some speech again, and returns the frames to search.

        The first pass found `path` in the `searched` frames. Those before `earliest` belong to something else.
        """
        raise NotImplementedError

    def speech(self, window: range) -> Array:
        """Which of these frames hold the foreground's speech."""
        return self.scorer.speech(window.start, window.stop) > self.model.search.speech_odds

    def worth_searching(self, window: range) -> range:
        """The window, less any ends that are surely silence."""
        return window

    def finish(self) -> None:
        """What it heard is no longer needed."""

    def settle(self, frames: int) -> None:
        """Ends an utterance, of which so many frames were accepted."""

    def viterbi(self, graph: Graph, ngrams: Ngrams | None = None) -> Viterbi:
        settings, (width, share) = self.model.search, self._shares
        if ngrams and self.own_scores:
            width, share = DICTATION_WIDTH * width, DICTATION_WIDTH * share
        max_active = ceil(share * settings.max_active * max(1, graph.size / SMALL_GRAPH) ** 0.55)
        return Viterbi(
            graph, self.scorer, width * settings.beam, width * settings.word_beam, max_active, ngrams, settings.lm_scale
        )

    def lattice(self, search: Viterbi, insist: bool = True) -> Lattice | None:
        """With `insist`, if every path to an end was pruned, it searches again more widely."""
        settings = self.model.search
        if (found := lattice(search, settings.lattice_beam)) is None and insist:
            beams = search.beam, search.word_beam
            search.beam = search.word_beam = 3 * settings.beam
            search.search(search.origin, search.origin + search.time)
            search.beam, search.word_beam = beams
            found = lattice(search, settings.lattice_beam)
        return found and Lattice(*found)

    def n_best(self, found: Lattice | None, wanted: int, ngrams: Ngrams | None = None) -> list[Hypothesis]:
        """The N-best list, best first."""
        return (
            [Hypothesis(*one) for one in best_paths(*found, wanted, ngrams, self.model.search.lm_scale)]
            if found
            else []
        )

    @contextmanager
    def excusing(self, costs: Array, window: range) -> Iterator[None]:
        """For a while, silence costs at most so much in each of the window's frames."""
        self.scorer.excuse(costs, window.start)
        try:
            yield
        finally:
            self.scorer.excuse()

    @contextmanager
    def filler_cost(self, cost: float) -> Iterator[None]:
        """For a while, silence pays at most this for a frame of speech."""
        self.scorer.garbage_penalty = cost
        self.scorer.excuse()
        try:
            yield
        finally:
            self.scorer.garbage_penalty = self.model.search.garbage_cost
            self.scorer.excuse()

    @cached_property
    def _open_search(self) -> Viterbi:
        settings = self.model.search
        assert self.model.open_vocabulary
        beam = settings.open_beam
        graph = self.model.open_vocabulary.graph
        search = Viterbi(graph, self.scorer, beam, OPEN_WORD_BEAM * beam, settings.open_active)
        search.coarse = self.own_scores
        return search

    def open_reading(self, window: range) -> tuple[list[str], Array]:
        """The open vocabulary's words, and its best path through these frames."""
        assert self.model.open_vocabulary
        with self.filler_cost(1e9):
            self._open_search.search(window.start, window.stop)
            return self.model.open_vocabulary.words, self._open_search.leading_path()


class Decoder(Searcher):
    """The first pass's scorer, with its channel. Without a network for the second pass, it makes that too."""

    def __init__(
        self, model: Model, compensation: str | None = None, preset: str | None = None, lane: Lane | None = None
    ) -> None:
        """Without a lane, it decodes only whole recordings."""
        super().__init__(model, model.scorer(compensation), preset)
        if lane:
            self.environment = lane.environment
        self.fitter = model.acoustics.channel_fitter(self.scorer) if isinstance(model.acoustics, Gmm) else None
        self.reset()

    @cached_property
    def verifier(self) -> Verifier:  # type: ignore[override]
        return self.model.confidence.verifier()

    def reset(self) -> None:
        self.channel, self.heard = np.zeros(-(-self.model.features.cepstra // 16) * 16, np.float32), 0

    def hear(self, lane: Lane, speech: range, searched: range, path: Array | None, earliest: int) -> range:
        lane.measure(speech.start, speech.stop)
        self.fit_channel(lane.environment, path, searched.start)
        self.scorer.follow(lane.environment)
        return searched

    def decode(self, search: Viterbi, environment: Environment) -> None:
        """Both passes over a whole recording."""
        self.scorer.adapt(environment)
        search.search(0, environment.frames.count)
        if self.fit_channel(environment, search.path(), 0):
            self.scorer.follow(environment)
            search.search(0, environment.frames.count)

    def fit_channel(self, environment: Environment, path: Array | None, origin: int) -> bool:
        """Gives the environment the channel that the path shows. True if that is worth another search."""
        if not self.fitter or path is None:
            return False
        self.scorer.follow(environment)
        return self.fitter.fit(path, origin, self.channel) > 0

    def settle(self, frames: int) -> None:
        """With `frames` of accepted speech, the channel that it showed is partly kept."""
        if frames and self.fitter:
            self.heard = min(self.heard + frames, CHANNEL_MEMORY)
            self.channel += min(1, frames / self.heard) * (CHANNEL_TRUST * self.environment.channel - self.channel)
            self.channel[0] = 0  # talkers move, so the level is always measured anew
        self.environment.channel = self.channel

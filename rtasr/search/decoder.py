"""One stream's use of an acoustic model: its scorer, its channel, and the careful second pass over an utterance."""

from math import ceil
from typing import NamedTuple

import numpy as np

from rtasr.acoustic.gmm import Gmm
from rtasr.acoustic.model import Model
from rtasr.ext.features.environment import Environment
from rtasr.ext.language.ngram import Ngrams
from rtasr.ext.search.graph import Graph
from rtasr.ext.search.lattice import best_paths
from rtasr.ext.search.lattice_builder import lattice
from rtasr.ext.search.viterbi import Viterbi
from rtasr.storage import Array, require

CHANNEL_MEMORY = 1000  # frames of speech
CHANNEL_TRUST = 0.6  # the rest of what a command shows is its talker and its words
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


class Decoder:
    def __init__(self, model: Model, compensation: str | None = None, preset: str | None = None) -> None:
        require(preset in (None, "small"), f"the only preset is 'small', not {preset!r}")
        self.model, self.scorer = model, model.scorer(compensation)
        self._shares = (SMALL_BEAM, SMALL_ACTIVE) if preset else (1, 1)
        self.scorer.garbage_penalty = model.search.garbage_cost
        self.fitter = model.acoustics.channel_fitter(self.scorer) if isinstance(model.acoustics, Gmm) else None
        self.verifier = model.confidence.verifier()
        self.reset()

    def reset(self) -> None:
        self.channel, self.heard = np.zeros(-(-self.model.features.cepstra // 16) * 16, np.float32), 0

    def viterbi(self, graph: Graph, ngrams: Ngrams | None = None) -> Viterbi:
        settings, (width, share) = self.model.search, self._shares
        max_active = ceil(share * settings.max_active * max(1, graph.size / SMALL_GRAPH) ** 0.55)
        return Viterbi(
            graph, self.scorer, width * settings.beam, width * settings.word_beam, max_active, ngrams, settings.lm_scale
        )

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

    def settle(self, environment: Environment, frames: int) -> None:
        """Ends an utterance. With `frames` of accepted speech, the channel that it showed is partly kept."""
        if frames and self.fitter:
            self.heard = min(self.heard + frames, CHANNEL_MEMORY)
            self.channel += min(1, frames / self.heard) * (CHANNEL_TRUST * environment.channel - self.channel)
            self.channel[0] = 0  # talkers move, so the level is always measured anew
        environment.channel = self.channel

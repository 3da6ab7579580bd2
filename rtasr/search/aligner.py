"""Forced alignment of a recording of any length. It goes piece by piece, so memory is flat and levels may differ."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from rtasr.acoustic.model import Model
from rtasr.audio.samples import RATE
from rtasr.confidence import evidence
from rtasr.events import Word
from rtasr.language.compiler import WordAutomaton
from rtasr.language.pronouncer import WILDCARD, UserLexicon, tokens
from rtasr.language.vocabulary import compile_for, vocabulary
from rtasr.search.alignment import best_path
from rtasr.search.decoder import Decoder, Hypothesis
from rtasr.storage import Array, require

# In seconds.
WINDOW = 20  # that is searched for the end of a piece
LOOK_AHEAD = 8  # at the window's end, where the path may yet change
SHORTEST_PIECE = 3
MOST_WORDS_A_SECOND = 8
FILLER_COST = 1.0  # of a stretch of sound that is not in the transcript
LEVEL_STEP, LEVEL_REACH = RATE // 10, 12  # samples, and steps to each side
MOST_GAIN = 20.0


class _Cut(NamedTuple):
    samples: int
    words: int


class Aligner:
    def __init__(self, model: Model, lexicon: UserLexicon | None = None) -> None:
        self.model, self.pronouncer = model, vocabulary(model).pronouncer(lexicon)

    def align(self, blocks: Iterable[Array], text: str) -> list[Word]:
        """The blocks are 16 kHz mono. Raises ValueError if they cannot hold the text."""
        said, words = tokens(text), list[Word]()
        require(said, "the transcript has no words")
        for word in said:  # one that cannot be pronounced is named now, and not an hour in
            self.pronouncer.readings(word)
        waiting, done = np.zeros(0, np.float32), 0
        for block in blocks:
            waiting = np.concatenate([waiting, block])
            while len(waiting) > WINDOW * RATE:
                next_words = said[len(words) : len(words) + WINDOW * MOST_WORDS_A_SECOND]
                cut = self._cut(waiting[: WINDOW * RATE], next_words)
                words += self._piece(waiting[: cut.samples], next_words[: cut.words], done)
                waiting, done = waiting[cut.samples :], done + cut.samples
        return words + self._piece(waiting, said[len(words) :], done)

    def _cut(self, window: Array, said: list[str]) -> _Cut:
        """In the longest pause, on the best path that may stop after any word."""
        chain = _with_fillers(said)._replace(finals=dict.fromkeys(range(len(said) + 1), 0.0))
        heard, latest = self._words(window, chain) if said else [], WINDOW - LOOK_AHEAD
        pauses = zip([0.0, *(word.end for word in heard)], [*(word.start for word in heard), WINDOW], strict=True)
        choices = [
            (end >= SHORTEST_PIECE, end - start, min(max((start + end) / 2, min(end, SHORTEST_PIECE)), latest), count)
            for count, (start, end) in enumerate(pauses)
            if start <= latest
        ]
        *_, seconds, count = max(choices)
        step = self.model.features.step
        return _Cut(max(1, round(seconds * RATE / step)) * step, count)

    def _piece(self, samples: Array, said: list[str], offset: int) -> list[Word]:
        if not said:
            return []
        words = self._words(samples, _with_fillers(said))
        require(words, "the audio does not fit the transcript" + f" from {offset / RATE:.0f} s on" * bool(offset))
        return [w._replace(start=round(w.start + offset / RATE, 3), end=round(w.end + offset / RATE, 3)) for w in words]

    def _words(self, samples: Array, chain: WordAutomaton) -> list[Word]:
        """With the noise, the level and the channel of these samples alone."""
        model, decoder = self.model, Decoder(self.model)
        graph = compile_for(model, chain, self.pronouncer)
        environment = model.features.measured(model.features.analyse(_levelled(samples)))
        decoder.scorer.adapt(environment)
        path = best_path(graph, decoder.scorer, 0, environment.frames.count)
        if decoder.fit_channel(environment, path, 0):
            decoder.scorer.follow(environment)
            path = best_path(graph, decoder.scorer, 0, environment.frames.count)
        found = [] if path is None else evidence.verify([Hypothesis(0, path)], decoder.verifier, environment, 0, 0)
        if not found:
            return []
        each = evidence.word_evidence(found, [1], environment)
        words = evidence.make_event(model, chain.words, found, [1], 1, each).words
        return [word for word in words if word.text != WILDCARD]


def _with_fillers(said: list[str]) -> WordAutomaton:
    chain = WordAutomaton.chain(said)
    arcs = [[*onward, (len(said), state, FILLER_COST)] for state, onward in enumerate(chain.arcs)]
    return chain._replace(words=[*said, WILDCARD], arcs=arcs)


def _levelled(samples: Array) -> Array:
    """A quiet talker beside a loud one would be taken for silence."""
    if len(samples) <= 2 * LEVEL_REACH * LEVEL_STEP:
        return samples
    levels = samples[: len(samples) // LEVEL_STEP * LEVEL_STEP].reshape(-1, LEVEL_STEP).std(axis=1)
    nearby = np.lib.stride_tricks.sliding_window_view(np.pad(levels, LEVEL_REACH), 2 * LEVEL_REACH + 1).max(axis=1)
    gains = np.clip(levels.max() / np.maximum(nearby, 1e-9), 1, MOST_GAIN)
    return samples * np.interp(np.arange(len(samples)) / LEVEL_STEP - 0.5, np.arange(len(gains)), gains).astype("f4")

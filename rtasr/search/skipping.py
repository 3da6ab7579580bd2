"""Speech that may stand beside a command without changing it: courtesy, hesitation, and the command said again.

The grammar knows nothing of these. Their frames are excused instead: there, silence costs no more than they do.
"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import chain, product
from typing import NamedTuple

import numpy as np

from rtasr.acoustic.model import Model
from rtasr.confidence.evidence import HeardWord
from rtasr.ext.search.graph import Graph
from rtasr.ext.search.viterbi import Viterbi
from rtasr.language.compiler import Costs, WordAutomaton, compile_graph
from rtasr.language.pronouncer import Reading, tokens
from rtasr.language.vocabulary import vocabulary
from rtasr.search.decoder import Searcher, word_spans
from rtasr.storage import Array

ENTRY_COST = 12  # nats, of each skipped phrase
HANDICAP = 0.5  # nats a frame, so that the grammar's own words win
# "Um" is much like the "un" of "unlock", so a phrase of so few phones must be drawn out, or be followed by a pause.
SHORT_PHONES, DRAWN_OUT, PAUSE = 2, 8.5, 3  # phones; frames for each and one more; frames
# Scores. "Don't" as a whole fits "thanks" fairly well, so each phone must have been heard, and most of them clearly.
WORST_PHONE, MEAN_PHONE = -2.9, -1.0
MOST_SHARED = 0.3  # of a skipped phrase's frames, with the grammar's words
BEAM, MAX_ACTIVE = 110, 70  # of their search


class Excuse(NamedTuple):
    start: int  # frames
    costs: Array  # of each

    @property
    def end(self) -> int:
        return self.start + len(self.costs)


@lru_cache(16)
def skip_graph(model: Model, phrases: tuple[str, ...], guessing: bool = True) -> Graph:
    pronouncer = vocabulary(model).pronouncer(guessing=guessing)

    def readings(phrase: str) -> list[Reading]:
        return [tuple(chain(*parts)) for parts in product(*map(pronouncer.readings, tokens(phrase)))]

    loop = WordAutomaton.loop(phrases, [(number, ENTRY_COST) for number in range(len(phrases))])
    return compile_graph(loop, readings, model.tree, model.stay, Costs())


def skip_search(searcher: Searcher, graph: Graph) -> Viterbi:
    return Viterbi(graph, searcher.scorer, BEAM, BEAM, MAX_ACTIVE)


def skippable(searcher: Searcher, search: Viterbi, window: range, speech: Array) -> list[Excuse]:
    """Where a phrase of the search's graph fits better than the filler model. `speech` flags the window's frames."""
    scorer = searcher.scorer
    with searcher.filler_cost(0):
        search.search(window.start, window.stop)
        path = search.leading_path()
        words = map(HeardWord._make, searcher.verifier.words(searcher.environment, window.start, path, {}))
        return [
            Excuse(word.start, scorer.path_costs(path, window.start, word.start, word.end))
            for word in _with_whole_hesitations([word for word in words if word.worst > WORST_PHONE])
            if _is_clear(word, speech[word.end - window.start :])
        ]


def _with_whole_hesitations(words: Sequence[HeardWord]) -> list[HeardWord]:
    """A vowel that drifts as it is held is read as several."""
    found: list[HeardWord] = []
    for word in words:
        if found and found[-1].end == word.start and (phones := max(found[-1].phones, word.phones)) <= SHORT_PHONES:
            found[-1] = found[-1]._replace(end=word.end, phones=phones)
        else:
            found.append(word)
    return found


def _is_clear(word: HeardWord, speech_after: Array) -> bool:
    if word.phones > SHORT_PHONES:
        return word.score > MEAN_PHONE * word.phones
    return word.end - word.start >= DRAWN_OUT * (word.phones + 1) or speech_after[: 2 * PAUSE].sum() <= PAUSE


def as_costs(excuses: Sequence[Excuse], window: range, handicap: float = HANDICAP) -> Array:
    """For `Scorer.excuse`."""
    costs = np.full(len(window), np.inf, np.float32)
    for one in excuses:
        costs[one.start - window.start : one.end - window.start] = one.costs + handicap
    return costs


def repeats(searcher: Searcher, search: Viterbi, window: range) -> list[Excuse]:
    """Where the window's last sentence is also said, but for the place that fits best."""
    readings = [(word_spans(path), path) for path in search.sentences(window.start, window.stop, ENTRY_COST)]
    found, last = [], [span[0] for span in readings[0][0]] if readings else []
    for spans, path in readings:
        if last and [span[0] for span in spans] == last:
            start, end = window.start + spans[0][1], window.start + spans[-1][2]
            if (costs := searcher.scorer.path_costs(path, window.start, start, end)).sum() < 0:
                found.append(Excuse(start, costs))
    return sorted(found, key=lambda one: one.costs.sum())[1:]

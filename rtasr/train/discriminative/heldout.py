"""Word errors on held-out speakers, by real decoding, to choose among models."""

import logging
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from rapidfuzz.distance import Levenshtein

from rtasr.acoustic.model import Model
from rtasr.ext.search.viterbi import Viterbi
from rtasr.train.corpus.shards import Shard, add_up, map_shards
from rtasr.train.discriminative.lattices import BEAM, MAX_ACTIVE, WORD_BEAM, Unigram

log = logging.getLogger(__name__)


class Errors(NamedTuple):
    errors: int
    words: int
    insertions: int

    @property
    def percent(self) -> float:
        return 100 * self.errors / max(self.words, 1)

    @classmethod
    def of(cls, said: Sequence[object], heard: Sequence[object]) -> "Errors":
        edits = Levenshtein.editops(said, heard)
        return cls(len(edits), len(said), sum(edit.tag == "insert" for edit in edits))


def count_errors(shard: Shard, model: Model, unigram: Unigram) -> Errors:
    texts, scorer, found = shard.transcripts().texts, model.scorer(), [Errors(0, 0, 0)]
    search = Viterbi(unigram.graph(model, texts), scorer, BEAM, WORD_BEAM, MAX_ACTIVE)
    for take in shard.takes(model.features):
        scorer.adapt(take.environment)
        search.search(0, take.length)
        path = search.path()
        heard = [] if path is None else path["word"][path["word"] >= 0].tolist()
        found.append(Errors.of(unigram.numbered(texts[take.number]), heard))
    return add_up(iter(found))


def best_model(candidates: Iterable[tuple[str, Model]], shards: Sequence[Shard], unigram: Unigram) -> Model:
    """The one with the fewest errors; the earliest on a tie, and so the first if there is nothing to test on."""
    results: list[tuple[int, int, str, Model]] = []
    for name, model in candidates:
        errors = add_up(map_shards("held-out", count_errors, shards, model, unigram)) if shards else Errors(0, 0, 0)
        log.info(
            "%s: %.2f%% word errors on held-out speech, %d of them insertions", name, errors.percent, errors.insertions
        )
        results.append((errors.errors, len(results), name, model))
    _, _, name, model = min(results)
    log.info("keeping %s", name)
    return model

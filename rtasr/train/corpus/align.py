"""Aligns transcripts with the search that decodes, and fits each recording's channel to its alignment."""

from functools import lru_cache
from pathlib import Path

import numpy as np

from rtasr import storage
from rtasr.acoustic.model import Model
from rtasr.ext.search.graph import Graph
from rtasr.ext.search.lattice import SEGMENT
from rtasr.language.compiler import Costs, WordAutomaton, compile_graph
from rtasr.language.pronouncer import Pronouncer, tokens
from rtasr.language.vocabulary import Vocabulary
from rtasr.search.alignment import best_path
from rtasr.train.corpus.shards import Alignments, Channels, Shard

UNNORMALISED_EVERY = 5  # a stream's first pass has no channel yet, so the model must know such speech too


@lru_cache(1)
def _pronouncer(folder: Path, stamp: int) -> Pronouncer:
    return Vocabulary(folder).pronouncer()


def pronouncer_of(model: Model) -> Pronouncer:
    """Kept between shards, so that a worker looks up or guesses each word once."""
    return _pronouncer(model.words_folder, (model.words_folder / "lexicon.npz").stat().st_mtime_ns)


def transcript_graph(model: Model, text: str) -> Graph:
    """Every pronunciation of each word, with optional silence between them."""
    return compile_graph(
        WordAutomaton.chain(tokens(text)), pronouncer_of(model).readings, model.tree, model.stay, Costs()
    )


def align_shard(shard: Shard, model: Model) -> list[str]:
    """Stores the alignments, and returns why each utterance that has none failed."""
    transcripts, scorer, paths, failed = shard.transcripts(), model.scorer(), [], []
    for take in shard.takes(model.features):
        scorer.adapt(take.environment)
        path = best_path(transcript_graph(model, transcripts.texts[take.number]), scorer, 0, take.length)
        if path is None:
            failed.append(f"{transcripts.names[take.number]}: the audio does not fit the transcript")
        paths.append(np.zeros(0, SEGMENT) if path is None else path)
    storage.save(shard.file("alignment"), Alignments.of(paths))
    return failed


def fit_channels(shard: Shard, model: Model) -> None:
    scorer, channels = model.scorer(), {}
    fitter = model.gmm.channel_fitter(scorer)
    for take in shard._replace(normalised=False).takes(model.features, model.tree):
        none = take.environment.channel
        if fitter and (take.number + shard.copy) % UNNORMALISED_EVERY:
            scorer.adapt(take.environment)
            fitter.fit(take.path, 0, none)
        channels[take.number] = take.environment.channel
    values = np.zeros((len(shard.transcripts().names), len(none)))
    values[list(channels)] = list(channels.values())
    storage.save(shard.file("channel", True), Channels(values))

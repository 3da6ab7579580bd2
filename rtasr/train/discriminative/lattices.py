"""Decodes the training set once with a weak language model, and stores each lattice with the reference path in it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from rtasr import storage
from rtasr.acoustic.model import Model
from rtasr.ext.search.graph import Graph
from rtasr.ext.search.lattice import SEGMENT
from rtasr.ext.search.lattice_builder import lattice
from rtasr.ext.search.viterbi import Viterbi
from rtasr.language.compiler import WordAutomaton
from rtasr.language.pronouncer import tokens
from rtasr.language.vocabulary import compile_for
from rtasr.search.decoder import Lattice
from rtasr.storage import Array, array
from rtasr.train.corpus.align import pronouncer_of
from rtasr.train.corpus.shards import Shard, Take

COMMON_WORDS = 6000  # compete in every shard, beside the shard's own
BEAM, WORD_BEAM, MAX_ACTIVE = 105, 80, 1800
LATTICE_BEAMS = (60, 48, 36, 24)
MOST_DENSITY = 8  # segments a frame; the lattice beam narrows until it holds


class Unigram:
    def __init__(self, shards: Sequence[Shard]) -> None:
        counts = Counter(word for shard in shards for text in shard.transcripts().texts for word in tokens(text))
        self.words = [word for word, _ in counts.most_common()]
        self.numbers = {word: number for number, word in enumerate(self.words)}
        self.costs = np.log(counts.total() / np.array([counts[word] for word in self.words]))

    def numbered(self, text: str) -> list[int]:
        return [self.numbers[word] for word in tokens(text)]

    def graph(self, model: Model, texts: Sequence[str]) -> Graph:
        chosen = set(range(min(COMMON_WORDS, len(self.words)))).union(*map(self.numbered, texts))
        loop = WordAutomaton.loop(self.words, ((word, float(self.costs[word])) for word in sorted(chosen)))
        return compile_for(model, loop, pronouncer_of(model))


@dataclass
class Lattices:
    numbers: Array = array("i4", "lattices")  # of the recordings
    bounds: Array = array("i8", "lattices + 1", 3)  # in the three arrays below
    segments: Array = array("u1", None, SEGMENT.itemsize)
    links: Array = array("i4", None, 2)
    references: Array = array("i4", None)  # the segments of each reference path

    @classmethod
    def of(cls, found: dict[int, tuple[Lattice, Array]]) -> "Lattices":
        parts = [(*one, reference) for one, reference in found.values()]
        bounds = np.cumsum([(0, 0, 0), *(tuple(map(len, part)) for part in parts)], axis=0)
        empty = (np.zeros(0, SEGMENT), np.zeros((0, 2), "i4"), np.zeros(0, "i4"))
        segments, links, references = (np.concatenate(column) for column in zip(empty, *parts, strict=True))
        return cls(np.array(list(found)), bounds, segments.view("u1").reshape(-1, SEGMENT.itemsize), links, references)

    def by_number(self) -> dict[int, tuple[Lattice, Array]]:
        segments, found = self.segments.view(SEGMENT).ravel(), {}
        for number, first, end in zip(self.numbers.tolist(), self.bounds, self.bounds[1:], strict=False):
            one = Lattice(segments[first[0] : end[0]], self.links[first[1] : end[1]])
            found[number] = one, self.references[first[2] : end[2]]
        return found


def reference_path(take: Take, word_numbers: Sequence[int], unigram: Unigram, model: Model) -> Array:
    """The take's alignment as the search would have charged it, with silence out to both ends."""
    edges = np.zeros(2, SEGMENT)
    edges["word"], edges["start"], edges["end"] = -1, (0, take.path["end"][-1]), (take.path["start"][0], take.length)
    edges["second"] = edges["third"] = edges["start"]
    path = np.concatenate([edges[:1], take.path, edges[1:]])
    for edge, inner, side in ((0, 1, "start"), (-1, -2, "end")):
        if not path["unit"][inner]:
            path[side][inner] = path[side][edge]
            path["start"][edge] = path["end"][edge]
    path = path[path["end"] > path["start"]]
    ends, settings = path["word"] >= 0, model.search
    path["word"][ends] = np.array(word_numbers)[path["word"][ends]]
    # Every frame's acoustic cost holds -log stay, so leaving a state costs log(stay / (1 - stay)).
    leaving = np.log(model.stay / (1 - model.stay))[path["pdfs"]].sum(axis=1)
    path["graph"] = leaving + settings.silence_cost * (path["unit"] == 0)
    path["graph"][ends] += settings.lm_scale * unigram.costs[path["word"][ends]] + settings.word_cost
    return path


def _identities(segments: Array) -> Array:
    columns = (segments["start"], segments["end"], segments["word"], segments["unit"], *segments["pdfs"].T)
    hashes = np.zeros(len(segments), np.int64)
    for column in columns:
        hashes = hashes * 1_000_003 + column
    return hashes


def with_reference(found: Lattice, reference: Array) -> tuple[Lattice, Array]:
    """Adds the phones of the reference that the lattice lacks, and says where its path now lies."""
    known, wanted = _identities(found.segments), _identities(reference)
    matches = np.flatnonzero(np.isin(known, wanted))
    existing = dict(zip(known[matches].tolist(), matches.tolist(), strict=True))
    path = np.array([existing.get(identity, -1) for identity in wanted.tolist()])
    segments = np.concatenate([found.segments, reference[path < 0]])
    path[path < 0] = np.arange(len(known), len(segments))
    order = np.argsort(segments["end"], kind="stable")
    places = np.argsort(order)
    links = places[np.concatenate([found.links, np.column_stack([path[:-1], path[1:]])])]
    keys = np.sort(links[:, 1].astype(np.int64) * len(order) + links[:, 0])
    targets, sources = np.divmod(keys[np.diff(keys, prepend=-1) > 0], len(order))
    return Lattice(segments[order], np.column_stack([sources, targets]).astype("i4")), places[path].astype("i4")


def make_lattices(shard: Shard, model: Model, unigram: Unigram) -> None:
    if shard.file("lattices", True).exists():
        return
    texts, scorer, found = shard.transcripts().texts, model.scorer(), {}
    search = Viterbi(unigram.graph(model, texts), scorer, BEAM, WORD_BEAM, MAX_ACTIVE)
    for take in shard.takes(model.features, model.tree):
        scorer.adapt(take.environment)
        search.search(0, take.length)
        for beam in LATTICE_BEAMS:
            if (pruned := lattice(search, beam)) is None or len(pruned[0]) <= MOST_DENSITY * take.length:
                break
        if pruned:
            reference = reference_path(take, unigram.numbered(texts[take.number]), unigram, model)
            found[take.number] = with_reference(Lattice(*pruned), reference)
    storage.save(shard.file("lattices", True), Lattices.of(found))


def takes_with_lattices(shard: Shard, model: Model) -> Iterator[tuple[Take, Lattice, Array]]:
    stored = storage.load(shard.file("lattices", True), Lattices).by_number()
    for take in shard.takes(model.features):
        if take.number in stored:
            yield take, *stored[take.number]

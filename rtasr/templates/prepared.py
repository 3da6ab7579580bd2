"""Taught words made ready for DTW, and the options that say how."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rtasr.ext.templates.distance import METRICS
from rtasr.features.codebook import centroids, lbg
from rtasr.storage import Array, require
from rtasr.templates.space import Space, average


@dataclass(repr=False)
class Options:
    """The first pass prunes by each of band, ceiling, keep and beam that is not None."""

    distance: str = "cosine"
    power: float = 1.5  # of the Minkowski distance
    band: int | None = None  # frames off the diagonal
    ceiling: float | None = None  # on a path's cost above the background's
    keep: int | None = 1000  # the best so many cells
    beam: float | None = 8.0  # above the best path
    codebook: int = 256  # codewords in the first pass; 0 for the frames themselves
    rescore: bool = True  # the best words with their own frames; without it a template is a byte a frame
    average: bool = True  # a word's takes into one template, for the first pass

    def __post_init__(self) -> None:
        require(self.distance in METRICS, f"the distance must be one of {', '.join(METRICS)}, not {self.distance!r}")
        require(
            all(value is None or 0 < value < 1e9 for value in (self.band, self.ceiling, self.keep, self.beam)),
            "pruning limits must be positive",
        )
        require(
            0 <= self.codebook <= 4096 and 1 <= self.power <= 10,
            "the codebook must be 0 to 4096, and the power 1 to 10",
        )


class Prepared(NamedTuple):
    """The words, made ready for matching. That takes a while, so listeners share it."""

    names: list[str]
    takes: list[list[Array]]
    templates: list[Any]  # of all the words; a slice of one gives its rows
    firsts: Array  # each word's first template
    rows: Array  # of the quick pass
    codes: Array  # each template frame's row
    bounds: Array  # each template's first frame

    @classmethod
    def of(cls, space: Space, takes: dict[str, list[Array]], options: Options) -> "Prepared":
        by_word = [[average(space, rows)] if options.average else rows for rows in takes.values()]
        templates: list[Any] = [rows for word in by_word for rows in word]
        rows, bounds = np.concatenate(templates), np.cumsum([0, *map(len, templates)], dtype="i4")
        codes = np.arange(len(rows))
        if 0 < options.codebook < len(rows):
            codes = lbg(space.likeness.vectors(rows, True), options.codebook)[1]
            rows = centroids(rows, codes)
        if not options.rescore:
            parts = np.split(codes.astype("u1" if len(rows) <= 256 else "u4"), bounds[1:-1])
            templates = [_Coded(rows, part) for part in parts]
        firsts = np.cumsum([0, *map(len, by_word)])
        return cls(list(takes), list(takes.values()), templates, firsts, rows, codes.astype("i4"), bounds)


class _Coded:
    def __init__(self, codebook: Array, codes: Array) -> None:
        self.codebook, self.codes = codebook, codes

    def __getitem__(self, frames: slice) -> Array:
        return self.codebook[self.codes[frames]]

"""The corpus as features on disk, in shards of a fixed make-up, and the map-reduce over them.

Copy 0 of a shard is the audio as it was recorded. The other copies are augmented, and borrow its alignment.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from joblib import Parallel, delayed
from tqdm import tqdm

from rtasr import storage
from rtasr.acoustic.tree import STATES, ContextTree, phone_of
from rtasr.ext.features.environment import Environment
from rtasr.ext.features.frames import Frames
from rtasr.ext.search.lattice import SEGMENT
from rtasr.features.config import FeatureConfig
from rtasr.storage import Array, array

Result = TypeVar("Result")


@dataclass
class Transcripts:
    names: list[str]
    speakers: list[str]
    texts: list[str]
    sources: list[int]  # places in the list of utterances that the shard was made from


@dataclass
class Recordings:
    bounds: Array = array("i8", "recordings + 1")
    speeds: Array = array("f4", "recordings")
    leads: Array = array("i4", "recordings")  # frames added at the start
    statics: Array = array("f2", "frames", "width")
    levels: Array = array("f2", "frames")
    silent: Array = array("u1", "frames")

    @classmethod
    def of(cls, frames: Sequence[Frames], speeds: Sequence[float], leads: Sequence[int]) -> "Recordings":
        statics, levels, silent = (np.concatenate(part) for part in zip(*(one.arrays() for one in frames), strict=True))
        bounds = np.cumsum([0, *(one.count for one in frames)])
        return cls(bounds, np.array(speeds), np.array(leads), statics.astype("f2"), levels.astype("f2"), silent)

    def frames(self, index: int) -> Frames:
        span = slice(self.bounds[index], self.bounds[index + 1])
        return Frames(self.statics[span].astype("f4"), self.levels[span].astype("f4"), self.silent[span])


@dataclass
class Alignments:
    """Phones and their states' durations, which hold for any tree. A recording that failed has none."""

    bounds: Array = array("i8", "recordings + 1")
    units: Array = array("i4", "segments")
    words: Array = array("i4", "segments")  # the place in the transcript of the word that it ends, or -1
    marks: Array = array("i4", "segments", STATES + 1)  # where each state begins, and the end

    @classmethod
    def of(cls, paths: Sequence[Array]) -> "Alignments":
        joined = np.concatenate(paths)
        marks = np.column_stack([joined[name] for name in ("start", "second", "third", "end")])
        return cls(np.cumsum([0, *map(len, paths)]), joined["unit"].astype("i4"), joined["word"], marks)

    def contexts(self) -> tuple[Array, Array]:
        """Each segment's left and right phone."""
        lefts, rights = np.append(0, phone_of(self.units)).astype("i4"), np.append(phone_of(self.units), 0).astype("i4")
        lefts[self.bounds] = rights[self.bounds] = 0
        return lefts[:-1], rights[1:]

    def segments(self, tree: ContextTree, recordings: Recordings) -> Array:
        """On the time scale of one copy."""
        sizes, (lefts, rights) = np.diff(self.bounds), self.contexts()
        speeds, leads, lengths = (
            np.repeat(each, sizes)[:, None]
            for each in (recordings.speeds, recordings.leads, np.diff(recordings.bounds))
        )
        segments, marks = np.zeros(len(self.units), SEGMENT), np.minimum(np.rint(self.marks / speeds) + leads, lengths)
        segments["start"], segments["second"], segments["third"], segments["end"] = marks.T
        segments["unit"], segments["word"] = self.units, self.words
        segments["pdfs"] = tree.walker().many(lefts, self.units, rights)
        return segments


@dataclass
class Channels:
    values: Array = array("f4", "recordings", "width")


def state_durations(segments: Array) -> Array:
    starts, seconds, thirds, ends = (segments[name] for name in ("start", "second", "third", "end"))
    return np.column_stack([seconds - starts, thirds - seconds, ends - thirds])


def per_frame(segments: Array, values: Array, frames: int) -> Array:
    """Spreads values (segments, STATES) over the frames of a path. Those outside it get 0: silence."""
    result = np.zeros(frames, values.dtype)
    result[segments["start"][0] : segments["end"][-1]] = np.repeat(values.ravel(), state_durations(segments).ravel())
    return result


class Take(NamedTuple):
    """One copy of one utterance."""

    number: int
    environment: Environment
    path: Array  # segments; empty before it has been aligned

    @property
    def length(self) -> int:
        return self.environment.frames.count

    def pdfs(self) -> Array:
        return per_frame(self.path, self.path["pdfs"].astype("i4"), self.length)


class Shard(NamedTuple):
    folder: Path
    number: int
    copy: int = 0
    normalised: bool = True  # for the channel, where that has been fitted

    def file(self, part: str, per_copy: bool = False) -> Path:
        return self.folder / f"{self.number}.{part}{self.copy if per_copy else ''}.npz"

    def transcripts(self) -> Transcripts:
        return storage.load(self.file("text"), Transcripts)

    def recordings(self) -> Recordings:
        return storage.load(self.file("features", True), Recordings)

    def alignments(self) -> Alignments:
        return storage.load(self.file("alignment"), Alignments)

    def takes(self, features: FeatureConfig, tree: ContextTree | None = None) -> Iterator[Take]:
        """With a tree, only the aligned ones, and with their paths."""
        recordings, channel_file = self.recordings(), self.file("channel", True)
        known = storage.load(channel_file, Channels).values if self.normalised and channel_file.exists() else None
        segments, bounds = np.zeros(0, SEGMENT), np.zeros_like(recordings.bounds)
        if tree:
            alignments = self.alignments()
            segments, bounds = alignments.segments(tree, recordings), alignments.bounds
        for number in range(len(recordings.speeds)):
            if len(path := segments[bounds[number] : bounds[number + 1]]) or not tree:
                environment = features.measured(recordings.frames(number))
                if known is not None:
                    environment.channel = known[number]
                yield Take(number, environment, path)


def map_shards(title: str, function: Callable[..., Result], shards: Sequence[Any], *shared: Any) -> Iterator[Result]:
    """Results in shard order, whichever workers `joblib.parallel_config` names, so that they cannot change a sum."""
    results = Parallel(return_as="generator")(delayed(function)(shard, *shared) for shard in shards)
    return iter(tqdm(results, title, len(shards), leave=False, unit="shard", disable=None))


def add_up(results: Iterator[Any]) -> Any:
    """The sum of named tuples, field by field."""
    total = next(results)
    for result in results:
        total = type(total)(*(mine + theirs for mine, theirs in zip(total, result, strict=True)))
    return total

"""The folder that a model is trained in: its lexicon, the shards, and the checkpoints that make training resumable."""

import hashlib
import logging
import shutil
import time
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from math import ceil
from pathlib import Path

import numpy as np

from rtasr import storage
from rtasr.acoustic.model import G2P_FILE, LEXICON_FILE, Model
from rtasr.audio.manifest import Utterance
from rtasr.features.config import FeatureConfig
from rtasr.language.lexicon import Lexicon
from rtasr.storage import require
from rtasr.train.corpus.augment import Conditions
from rtasr.train.corpus.prepare import hold_out, mix, prepare_shard
from rtasr.train.corpus.shards import Shard, map_shards
from rtasr.train.g2p import train_g2p

log = logging.getLogger(__name__)
Step = tuple[str, Callable[[Model], Model]]
SHARD_UTTERANCES = 800
WORDS_FOR_G2P = 2000  # a smaller lexicon teaches too little about spelling


@dataclass(frozen=True)
class Material:
    corpora: Sequence[Sequence[Utterance]]
    lexicon: Lexicon
    conditions: Conditions
    copies: int = 2  # augmented, beside the original
    held_out: float = 0.1  # of each corpus's speakers
    most_repeats: int = 400  # of one text
    guessing: bool = False  # whether words that the lexicon lacks are guessed, or their utterances skipped
    g2p_from: Path | None = None  # a model's folder; by default it is learned from the lexicon


@dataclass
class Index:
    fingerprint: str
    seconds: list[float]  # in each shard; 0 if none of it was usable
    checksums: list[int | None] = field(default_factory=list)  # of the recordings' files


@dataclass
class Checkpoint:
    steps: int
    model: Model


class Workspace:
    """Prepares the shards, unless a run with the same material and settings already has."""

    def __init__(self, folder: Path, material: Material, features: FeatureConfig, settings: object = None) -> None:
        self.folder = folder.resolve()
        self.work = folder.resolve() / "work"
        self.material = material
        self.features = features
        self.phones = material.lexicon.phones
        training, held = (mix(side, material.most_repeats) for side in hold_out(material.corpora, material.held_out))
        self.groups = _cut(training) + _cut(held)
        self.training_groups = len(_cut(training))
        described = (self.groups, material.conditions, material.copies, material.guessing, vars(features), settings)
        fingerprint = hashlib.sha256(repr(described).encode() + material.lexicon.pages.tobytes()).hexdigest()
        self.seconds = self._prepare(fingerprint)
        usable = [Shard(self.work, number) for number, seconds in enumerate(self.seconds) if seconds]
        self.shards = [shard for shard in usable if shard.number < self.training_groups]
        self.held_out = usable[len(self.shards) :]
        self.all_copies = self.copies_of(self.shards)

    def _prepare(self, fingerprint: str) -> list[float]:
        index = self.work / "index.npz"
        checksums = list(map(_checksum, self._files()))
        if index.exists() and (known := storage.load(index, Index)).seconds:
            require(
                known.fingerprint == fingerprint,
                f"{self.folder} holds a run with other data or settings; choose another folder, or delete it",
            )
            # A file that has gone is no reason to throw the run away.
            changed = sum(now not in (None, then) for now, then in zip(checksums, known.checksums, strict=False))
            if not changed:
                return known.seconds
            log.warning("%d of the recordings changed since the last run, so training starts afresh", changed)
        if not index.exists():
            require(
                not (self.folder.exists() and any(self.folder.iterdir())),
                f"{self.folder} is not empty; choose a new folder",
            )
        shutil.rmtree(self.work, ignore_errors=True)
        self.work.mkdir(parents=True)
        storage.save(index, Index(fingerprint, []))
        material = self.material
        storage.save(self.folder / LEXICON_FILE, material.lexicon)
        (self.folder / G2P_FILE).unlink(missing_ok=True)
        if material.g2p_from:
            if (material.g2p_from / G2P_FILE).exists():
                shutil.copyfile(material.g2p_from / G2P_FILE, self.folder / G2P_FILE)
        elif len(entries := list(material.lexicon.items())) >= WORDS_FOR_G2P:
            log.info("learning to guess pronunciations from %d words", len(entries))
            storage.save(self.folder / G2P_FILE, train_g2p(entries), compress=True)
            del entries
        log.info("computing features")
        jobs = [(Shard(self.work, number), group) for number, group in enumerate(self.groups)]
        shared = (self.folder, material.guessing, self.features, material.conditions, material.copies)
        results = list(map_shards("features", prepare_shard, jobs, *shared))
        self.skip([reason for result in results for reason in result.skipped])
        used = results[: self.training_groups]
        require(any(result.kept for result in used), "no utterance can be used; the reasons are above")
        log.info("%d utterances, %.2f hours", sum(one.kept for one in used), sum(one.seconds for one in used) / 3600)
        storage.save(index, Index(fingerprint, [result.seconds for result in results], checksums))
        return [result.seconds for result in results]

    def _files(self) -> list[Path]:
        conditions = self.material.conditions
        return sorted({one.path for group in (*self.groups, conditions.noises, conditions.rooms) for one in group})

    def skip(self, reasons: Sequence[str]) -> None:
        for reason in reasons:
            log.warning("skipped %s", reason)

    def copies_of(self, shards: Sequence[Shard]) -> list[Shard]:
        return [shard._replace(copy=copy) for shard in shards for copy in range(1 + self.material.copies)]

    def hours(self, shards: Sequence[Shard]) -> float:
        return sum(self.seconds[shard.number] for shard in shards) / 3600

    def first(self, hours: float) -> list[Shard]:
        """The first clean shards that come to about so many hours: an even number, for two cores."""
        return self.shards[: 2 * ceil(len(self.shards) * hours / self.hours(self.shards) / 2)]

    def mixed(self, turn: int) -> list[Shard]:
        """One copy of each shard, another at each turn; or all copies, if there is little data."""
        if len(self.shards) < 8:
            return self.all_copies
        return [shard._replace(copy=(shard.number + turn) % (1 + self.material.copies)) for shard in self.shards]

    @property
    def short_frames(self) -> int:
        """A length that most utterances keep under. A flat start finds its way more surely in those."""
        return int(np.percentile(np.diff(self.shards[0].recordings().bounds), 80, method="higher"))

    def utterances(self, shard: Shard) -> list[Utterance]:
        return [self.groups[shard.number][source] for source in shard.transcripts().sources]

    def run_steps(self, name: str, start: Callable[[], Model], steps: Sequence[Step]) -> Model:
        """Runs the steps that no checkpoint covers. Each must give the same result if it is cut off and run again."""
        path = self.work / f"{name}.npz"
        checkpoint = storage.load(path, Checkpoint) if path.exists() else Checkpoint(0, start())
        model, model.folder = checkpoint.model, self.folder
        if 0 < checkpoint.steps < len(steps):
            log.info("resuming after step %d", checkpoint.steps)
        for number, (title, step) in enumerate(steps[checkpoint.steps :], checkpoint.steps + 1):
            log.info("%s step %d of %d: %s", time.strftime("%H:%M:%S"), number, len(steps), title)
            storage.save(path, Checkpoint(number, step(model)))
            model = storage.load(path, Checkpoint).model  # as a resumed run would see it
            model.folder = self.folder
        return model


def _checksum(path: Path) -> int | None:
    checksum = 0
    try:
        with path.open("rb") as file:
            while data := file.read(1 << 20):
                checksum = zlib.crc32(data, checksum)
    except OSError:
        return None
    return checksum


def _cut(utterances: list[Utterance]) -> list[list[Utterance]]:
    count = min(len(utterances), 2 * ceil(len(utterances) / SHARD_UTTERANCES / 2))
    return [utterances[first::count] for first in range(count)]

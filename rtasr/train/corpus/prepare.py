"""From utterances to shards of features, with a reason for each utterance that is left out."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rtasr import storage
from rtasr.acoustic.tree import STATES
from rtasr.audio.manifest import Utterance
from rtasr.audio.samples import RATE
from rtasr.features.config import FeatureConfig
from rtasr.language.lexicon import key
from rtasr.language.pronouncer import Pronouncer, tokens
from rtasr.language.vocabulary import Vocabulary
from rtasr.storage import Array, require
from rtasr.train.corpus.augment import Augmenter, Conditions
from rtasr.train.corpus.shards import Recordings, Shard, Transcripts

LONGEST_SECONDS = 60


class Prepared(NamedTuple):
    kept: int
    seconds: float
    skipped: list[str]


def shuffled(names: Sequence[str]) -> list[int]:
    """An order that depends on the names alone."""
    return sorted(range(len(names)), key=lambda place: hashlib.sha1(names[place].encode()).digest())


def hold_out(corpora: Sequence[Sequence[Utterance]], share: float) -> tuple[list[Utterance], list[Utterance]]:
    """The utterances to train on, and those of a share of each corpus's speakers.

    If the speakers are too few for that, it is a share of the utterances, spread evenly over the texts.
    """
    held: set[Utterance] = set()
    for corpus in corpora:
        speakers = sorted({utterance.speaker for utterance in corpus})
        chosen = {
            speakers[place]
            for place in shuffled([Path(name).name for name in speakers])[: round(share * len(speakers))]
        }
        held.update(utterance for utterance in corpus if utterance.speaker in chosen)
    everything = [utterance for corpus in corpora for utterance in corpus]
    if share and not held:
        every = max(2, round(1 / share))
        held.update(sorted(mix(everything, len(everything)), key=lambda one: key(one.text))[every - 1 :: every])
    return [one for one in everything if one not in held], [one for one in everything if one in held]


def mix(utterances: Sequence[Utterance], most_repeats: int) -> list[Utterance]:
    """Shuffled, so that any shard stands for the whole, and with no text so often that it would own its triphones."""
    seen: Counter[str] = Counter()
    kept = []
    for place in shuffled([f"{one.path.name} {one.start} {one.text}" for one in utterances]):
        seen[key(utterances[place].text)] += 1
        if seen[key(utterances[place].text)] <= most_repeats:
            kept.append(utterances[place])
    return kept


def transcript_tokens(text: str) -> list[str]:
    """Capitals in a transcript say nothing about how a word is read."""
    return tokens(key(text).replace("--", " "))


def prepare_shard(
    job: tuple[Shard, Sequence[Utterance]],
    words: Path,
    guessing: bool,
    features: FeatureConfig,
    conditions: Conditions,
    copies: int,
) -> Prepared:
    shard, utterances = job
    pronouncer, sources, audio, skipped = Vocabulary(words).pronouncer(guessing=guessing), [], [], []
    for source, utterance in enumerate(utterances):
        try:
            audio.append(_usable_audio(utterance, pronouncer, features))
            sources.append(source)
        except (OSError, ValueError) as error:
            skipped.append(utterance.fault(error))
    if audio:
        kept = [utterances[source] for source in sources]
        texts = [" ".join(transcript_tokens(one.text)) for one in kept]
        storage.save(
            shard.file("text"), Transcripts([one.name for one in kept], [one.speaker for one in kept], texts, sources)
        )
        clean = Recordings.of([features.analyse(samples) for samples in audio], [1] * len(audio), [0] * len(audio))
        storage.save(shard.file("features", True), clean)
        for copy in range(1, 1 + copies):
            recordings = augmented(audio, features, conditions, np.random.default_rng([shard.number, copy]))
            storage.save(shard._replace(copy=copy).file("features", True), recordings)
    return Prepared(len(audio), sum(map(len, audio)) / RATE, skipped)


def augmented(
    audio: Sequence[Array], features: FeatureConfig, conditions: Conditions, random: np.random.Generator
) -> Recordings:
    frames, speeds, leads = [], [], []
    for version in map(Augmenter(conditions, audio, random), audio):
        frames.append(features.analyse(version.samples))
        speeds.append(version.speed)
        leads.append(version.lead // features.step)
    return Recordings.of(frames, speeds, leads)


def _usable_audio(utterance: Utterance, pronouncer: Pronouncer, features: FeatureConfig) -> Array:
    words = transcript_tokens(utterance.text)
    require(words, "the transcript is empty")
    phones = sum(
        min(sum(min(map(len, part)) for part in reading) for reading in pronouncer.readings(word)) for word in words
    )
    samples = utterance.audio()
    require(len(samples) <= LONGEST_SECONDS * RATE, f"longer than {LONGEST_SECONDS} s; cut it into sentences")
    require(len(samples) >= (phones * STATES + 5) * features.step, "the audio is too short for the transcript")
    require(np.ptp(samples) > 0, "the audio is silent")
    return samples

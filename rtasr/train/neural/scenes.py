"""The second pass's training examples: a few words as it would be handed them, at home. They need no PyTorch."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from rtasr.acoustic.tree import SILENCE, ContextTree, phone_of
from rtasr.audio.manifest import Utterance
from rtasr.audio.mixing import speech_power
from rtasr.audio.samples import RATE
from rtasr.ext.acoustic.hybrid import FRAMES_PER_STEP
from rtasr.ext.acoustic.utterance import utterance_inputs
from rtasr.ext.features.frontend import FrontEnd
from rtasr.features.config import FeatureConfig
from rtasr.storage import Array
from rtasr.train.corpus import sounds
from rtasr.train.corpus.augment import Augmenter, Conditions, Version
from rtasr.train.corpus.shards import Shard

# In frames.
PAUSE = 8
KEPT_SILENCE = 12  # of the recording's own, on each side of a piece
LENGTHS = (45, 500)  # of a piece, drawn evenly on a log scale
LONGEST = 4096
FADE = 48  # samples
SHUFFLED_SHARE = 0.15  # of the utterances have their words said in another order, so the text cannot be learned
# A corpus has only a few words said alone, and a network that hears those often takes any lone word for one of them.
LONE_SHARE = 0.25  # of such utterances are used
CUT_OUT_SHARES = (1.0, 0.22)  # of short, clear words are also said alone: those before a pause, and the others
SHORT_WORD, LEAST_WORD = 5, 28  # phones at most, and frames at least
BRIEF = 90  # frames
TRIMMED_SHARES = (0.15, 0.04)  # of the examples have no margins: the brief ones, which lose most by it, and the others
# Without these, the network takes any change of voice for a television, and any repetition for an alarm.
JOINED_SHARE = 0.04  # have a second voice after the first
REPEATED_SHARE = 0.04  # of the brief ones are said two or three times
WIDE_SHARE = 0.09  # have seconds of a television or music round them, as when the VAD takes that for speech
RUNNING_SHARE, RUNNING_WORDS = 0.5, 5  # of utterances with more words also give a window that opens and ends in talk
RUNNING_LENGTHS = (60, 180)  # frames
EMPTY_SHARE = 0.04  # have no speech
STRETCHED_SHARE = 0.5


class Piece(NamedTuple):
    samples: Array
    pdfs: Array  # of each frame


class Example(NamedTuple):
    inputs: Array  # (steps, size)
    pdfs: Array  # (steps, frames)


def home_conditions(conditions: Conditions) -> Conditions:
    return replace(
        conditions,
        snr=(-2, 22),
        noisy_share=0.7,
        babbles=7,
        room_share=0.4,
        dry_share=0.6,
        at_home=True,
        synthetic=True,
    )


def pieces(samples: Array, units: Array, ends_word: Array, marks: Array, maker: "_Maker") -> Iterator[Piece]:
    """Cuts an aligned utterance between words, at pauses where it can. `marks` is (phones, 4)."""
    random, spoken = maker.random, np.flatnonzero(units)
    lasts = np.flatnonzero(ends_word)
    firsts = spoken[np.searchsorted(spoken, np.append(0, lasts[:-1] + 1))]
    starts, ends = marks[firsts, 0], marks[lasts, -1]
    paused = np.append(starts[1:] - ends[:-1] >= PAUSE, True)
    if len(lasts) == 1 and random.random() > LONE_SHARE:
        return
    if len(lasts) > 1:
        sizes = lasts + 1 - firsts
        clear = (ends - starts >= LEAST_WORD) & (sizes <= SHORT_WORD)
        for word in np.flatnonzero(clear & (random.random(len(lasts)) < np.where(paused, *CUT_OUT_SHARES))):
            yield maker.cut(samples, units, marks, firsts[word], lasts[word] + 1)
    shuffled, cuts = random.random() < SHUFFLED_SHARE, [0]
    while cuts[-1] < len(lasts):
        wanted = random.uniform(25, 70) if shuffled else np.exp(random.uniform(*np.log(LENGTHS)))
        lengths = ends[cuts[-1] :] - starts[cuts[-1]]
        cuts.append(cuts[-1] + 1 + int((np.abs(np.log(lengths / wanted)) - 0.7 * paused[cuts[-1] :]).argmin()))
    parts = [maker.cut(samples, units, marks, firsts[first], lasts[end - 1] + 1) for first, end in pairwise(cuts)]
    if not shuffled:
        yield from parts
        return
    order = random.permutation(len(parts))
    for first in range(0, len(parts), 4):
        yield Piece(*map(np.concatenate, zip(*(parts[place] for place in order[first : first + 4]), strict=True)))


class _Maker:
    def __init__(self, features: FeatureConfig, tree: ContextTree, augmenter: Augmenter) -> None:
        self.step, self.walker, self.augmenter, self.random = features.step, tree.walker(), augmenter, augmenter.random
        self.front = FrontEnd(features, LONGEST, LONGEST)
        self.overlap = features.length - features.step

    def cut(self, samples: Array, units: Array, marks: Array, first: int, end: int) -> Piece:
        """Phones [first, end), labelled as the search would label them if they stood alone."""
        own, start, stop = units[first:end], marks[first, 0], marks[end - 1, -1]
        phones = np.pad(phone_of(own), 1, constant_values=SILENCE)
        pdfs = np.repeat(self.walker.many(phones[:-2], own, phones[2:]), np.diff(marks[first:end]).ravel())
        before, after = (
            min(marks[place, -1] - marks[place, 0], KEPT_SILENCE) if 0 <= place < len(units) and not units[place] else 0
            for place in (first - 1, end)
        )
        heard = samples[self.overlap // 2 :][(start - before) * self.step : (stop + after) * self.step].copy()
        heard[:FADE] *= np.linspace(0, 1, FADE, dtype="f4")
        heard[-FADE:] *= np.linspace(1, 0, FADE, dtype="f4")
        return Piece(heard, np.pad(pdfs.astype("i2"), (before, after)))

    def joined(self, first: Piece, second: Piece) -> Piece:
        """About as loud as each other, with a short pause or none."""
        gain = np.sqrt(speech_power(first.samples) / speech_power(second.samples)) * 10 ** self.random.normal(0, 0.08)
        pause = int(self.random.integers(2 * PAUSE))
        samples = [first.samples, np.zeros(pause * self.step), gain * second.samples]
        return Piece(np.concatenate(samples, dtype="f4"), np.concatenate([np.pad(first.pdfs, (0, pause)), second.pdfs]))

    def spoken(self, piece: Piece) -> Example:
        random, (samples, pdfs) = self.random, piece
        margins = random.uniform(0.05, 0.4), random.uniform(0.05, 0.3 if random.random() < 0.6 else 0.8)
        wide = False
        if random.random() < TRIMMED_SHARES[len(pdfs) > BRIEF]:
            first, end = np.flatnonzero(pdfs)[[0, -1]] + random.integers(-2, 3, 2) * (len(pdfs) > 30) + [0, 1]
            first, margins = max(first, 0), (0.0, 0.0)
            samples, pdfs = samples[first * self.step : end * self.step], pdfs[first:end]
        elif wide := random.random() < WIDE_SHARE:
            margins = random.uniform(0.2, 1.8), random.uniform(0.2, 1.8)
        return self._example(self.augmenter(samples, margins, crowded=wide), pdfs)

    def running(self, piece: Piece) -> Example:
        """Cut from the middle of talk, as a keyword's window is, or a television's with nobody nearer."""
        spoken = np.flatnonzero(piece.pdfs)
        end = self.random.integers(spoken[len(spoken) // 2], spoken[-1] + 1)
        first = max(0, end - self.random.integers(*RUNNING_LENGTHS))
        version = self.augmenter(piece.samples[first * self.step : end * self.step], (0, 0))
        return self._example(version, piece.pdfs[first:end])

    def _example(self, version: Version, pdfs: Array) -> Example:
        random = self.random
        # Commands are said more slowly than books are read, and a voice played faster should not seem hurried.
        stretch = np.exp(random.uniform(-0.1, 0.35)) if random.random() < STRETCHED_SHARE else 1
        inputs, frames = self.inputs(version.samples, stretch * max(1, version.speed - 0.12))
        places = (((frames * self.step + self.overlap // 2 - version.lead) / self.step + 0.5) * version.speed) // 1
        return Example(inputs, np.pad(pdfs, 1).take(places.astype(int) + 1, mode="clip"))

    def empty(self) -> Example:
        random, length = self.random, int(self.random.uniform(0.5, 2) * RATE)
        made = self.augmenter.made[: -self.augmenter.conditions.babbles]
        noise = sounds.excerpt(made[random.integers(len(made))], length, random)
        if random.random() < 0.75:
            source = self.augmenter.tune if random.random() < 0.4 else self.augmenter.voiceless_noise
            noise = source(length) + noise * np.float32(10 ** random.uniform(-3, -1))
        inputs, frames = self.inputs(noise, 1)
        return Example(inputs, np.zeros(frames.shape, "i2"))

    def inputs(self, samples: Array, stretch: float) -> tuple[Array, Array]:
        """And the frame of the recording that stands in each place of each step."""
        self.front.reset()
        self.front.feed(samples[: (LONGEST - 1) * self.step].astype("f4", copy=False))
        count = self.front.frames.count
        frames = (np.arange(max(1, int(count * stretch))) / stretch).astype(int)
        inputs = utterance_inputs(*(part[frames] for part in self.front.spectra(0, count)))
        places = np.arange(len(inputs) * FRAMES_PER_STEP).reshape(len(inputs), -1)
        return inputs.astype("f2"), frames.take(places, mode="clip")


def make_examples(
    job: tuple[Shard, Sequence[Utterance]],
    features: FeatureConfig,
    tree: ContextTree,
    conditions: Conditions,
    seed: int,
) -> list[Example]:
    """One new version of all of a shard's speech."""
    shard, utterances = job
    audio, alignments = [utterance.audio() for utterance in utterances], shard.alignments()
    random = np.random.default_rng([shard.number, 3000 + seed])
    maker, found = _Maker(features, tree, Augmenter(home_conditions(conditions), audio, random)), []
    waiting: list[Piece] = []  # for another voice to follow them
    for samples, (first, end) in zip(audio, pairwise(alignments.bounds), strict=True):
        if end > first:
            earlier = len(waiting)
            units, words, marks = (part[first:end] for part in (alignments.units, alignments.words, alignments.marks))
            if np.count_nonzero(words >= 0) > RUNNING_WORDS and random.random() < RUNNING_SHARE:
                found.append(maker.running(maker.cut(samples, units, marks, 0, len(units))))
            for piece in pieces(samples, units, words >= 0, marks, maker):
                if len(piece.pdfs) < 15 or not np.ptp(piece.samples):
                    continue
                if earlier:
                    found.append(maker.spoken(maker.joined(waiting.pop(0), piece)))
                    earlier -= 1
                elif random.random() < JOINED_SHARE:
                    waiting.append(piece)
                elif len(piece.pdfs) <= BRIEF and random.random() < REPEATED_SHARE:
                    found.append(maker.spoken(reduce(maker.joined, [piece] * random.integers(2, 4))))
                else:
                    found.append(maker.spoken(piece))
                if random.random() < EMPTY_SHARE:
                    found.append(maker.empty())
    return found

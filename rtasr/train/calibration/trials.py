"""Made-up uses of a model: held-out speech, cut into commands, said to recognizers with random vocabularies."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rtasr.acoustic.model import Model
from rtasr.audio.manifest import Utterance
from rtasr.audio.samples import RATE
from rtasr.confidence.fitting import Outcome
from rtasr.language.grammar import Keywords
from rtasr.language.pronouncer import tokens
from rtasr.recognizer import Recognizer
from rtasr.storage import Array
from rtasr.stream.listener import Verdict
from rtasr.train.corpus.augment import Augmenter, Conditions
from rtasr.train.corpus.shards import Shard
from rtasr.train.corpus.sounds import clatter, music

PAUSE = 10  # frames of silence that part two commands
LONGEST_COMMAND = 14  # words
MOST_PHRASES = 1000
TRIALS_PER_VOCABULARY = 24
TALK_TRIALS = 4  # more
SHORT_PHRASE = 10  # phones; a longer one does not turn up in talk by chance
NOISE_SECONDS = 20
KEYWORDS_AT_ONCE = 30
CLEAN_SHARE = 0.4


class Clip(NamedTuple):
    samples: Array
    text: str
    phones: int
    source: int  # the utterance that it was cut from


class Trials(NamedTuple):
    commands: list[Outcome]
    words: list[Outcome]
    keywords: list[Outcome]
    keyword_hours: float


def cut_clips(
    shard: Shard, audio: Sequence[Array], step: int, random: np.random.Generator
) -> tuple[list[Clip], list[Clip]]:
    """What was said between pauses, and a few words from the middle of each utterance."""
    alignments, whole, excerpts = shard.alignments(), list[Clip](), list[Clip]()
    for number, text in enumerate(shard.transcripts().texts):
        span, said = slice(*alignments.bounds[number : number + 2]), tokens(text)
        spoken = alignments.units[span] > 0
        marks, last_phones = alignments.marks[span][spoken], np.flatnonzero(alignments.words[span][spoken] >= 0)
        if not len(last_phones):
            continue
        first_phones = np.append(0, last_phones[:-1] + 1)
        starts, ends = marks[first_phones, 0], marks[last_phones, -1]
        gaps = np.concatenate([[2 * starts[0]], starts[1:] - ends[:-1], [200]])
        breaks = [0, *(1 + np.flatnonzero(gaps[1:-1] >= PAUSE)), len(said)]
        spans = [(whole, first, end) for first, end in itertools.pairwise(breaks) if end - first <= LONGEST_COMMAND]
        for first in random.integers(len(said), size=min(3, len(said) // 3)):
            spans.append((excerpts, first, min(len(said), first + random.choice([1, 1, 1, 2, 2, 3]))))
        for kind, first, end in spans:
            if ends[end - 1] - starts[first] >= 25 or len(said) == 1:
                before, after = np.minimum(gaps[[first, end]] // 2, 50)
                samples = audio[number][(starts[first] - before) * step : (ends[end - 1] + after + 1) * step].copy()
                samples[:80] *= np.linspace(0, 1, 80)
                samples[-80:] *= np.linspace(1, 0, 80)
                kind.append(
                    Clip(samples, " ".join(said[first:end]), last_phones[end - 1] + 1 - first_phones[first], number)
                )
    return whole, excerpts


class _Stage:
    def __init__(
        self, shard: Shard, utterances: Sequence[Utterance], model: Model, conditions: Conditions, seed: int
    ) -> None:
        self.model = model
        self.random = np.random.default_rng([shard.number, seed])
        self.texts = shard.transcripts().texts
        self.audio = [utterance.audio() for utterance in utterances]
        self.whole, self.excerpts = cut_clips(shard, self.audio, model.features.step, self.random)
        self.augmenter = Augmenter(replace(conditions, snr=(4, 30), speed_range=0.05), self.audio, self.random)

    def heard_at_home(self, samples: Array) -> Array:
        if self.random.random() < CLEAN_SHARE:
            return samples
        return self.augmenter(np.pad(samples, self.random.integers(RATE // 10, RATE, 2))).samples

    def in_talk(self, source: int) -> Array:
        """An utterance, after the end of another."""
        return np.concatenate([self.audio[self.random.integers(len(self.audio))][-2 * RATE :], self.audio[source]])

    def some(self, items: Sequence[Clip], count: int) -> list[Clip]:
        return [items[i] for i in self.random.permutation(len(items))[:count]]

    def near_miss(self, text: str, words: list[str]) -> str:
        """With its longest word changed, as "lights on" differs from "heater on"."""
        said = text.split()
        said[int(np.argmax([len(word) + 3 * self.random.random() for word in said]))] = words[
            self.random.integers(len(words))
        ]
        return " ".join(said)

    def commands(self, vocabularies: int) -> Iterator[tuple[Verdict, str]]:
        """Half of what is said is in the vocabulary. Noise comes on top, and talk that has a phrase inside it."""
        short = [clip for clip in self.whole if clip.text.count(" ") < 2]
        pools = [pool for pool in (short, short + self.excerpts, self.whole, self.whole + self.excerpts) if pool]
        words = sorted({word for text in self.texts for word in tokens(text)})
        for _ in range(vocabularies if len(words) > 1 and pools else 0):
            pool = pools[self.random.integers(len(pools))]
            texts = sorted({clip.text for clip in pool})
            size = min(round(2 * (MOST_PHRASES / 2) ** (self.random.random() ** 1.5)), max(1, len(texts) // 2))
            phrases = {texts[i] for i in self.random.permutation(len(texts))[:size]}
            known = self.some([clip for clip in pool if clip.text in phrases], TRIALS_PER_VOCABULARY // 2)
            unknown = self.some([clip for clip in pool if clip.text not in phrases], len(known))
            near = {self.near_miss(clip.text, words) for clip in known[::3] + unknown[::4] if " " in clip.text}
            dialogue = Recognizer(sorted(phrases | near), model=self.model, threshold=1).dialogue
            for clip in known + unknown:
                yield from ((verdict, clip.text) for verdict in dialogue.verdicts(self.heard_at_home(clip.samples)))
            sources = [
                clip.source for clip in known if clip.phones <= SHORT_PHRASE and clip.text != self.texts[clip.source]
            ]
            for source in sources[:TALK_TRIALS] or [int(self.random.integers(len(self.audio)))]:
                talk = self.heard_at_home(self.in_talk(source))
                yield from ((verdict, self.texts[source]) for verdict in dialogue.verdicts(talk))
            yield from ((verdict, "") for verdict in dialogue.verdicts(self.augmenter.noise(4 * RATE) / 30)[:3])

    def noises(self, vocabularies: int) -> Iterator[Outcome]:
        """Long stretches with no speech, which only the shortest words are ever heard in."""
        words = sorted({clip.text for clip in self.whole + self.excerpts if clip.phones <= 4})
        for _ in range(vocabularies if words else 0):
            dialogue = Recognizer(self.random.permutation(words)[:10].tolist(), model=self.model, threshold=1).dialogue
            length = NOISE_SECONDS * RATE
            for noise in (self.augmenter.noise(length), clatter(length, self.random), music(length, self.random)):
                yield from (Outcome(one.evidence, False) for one in dialogue.verdicts(noise / 20))

    def keywords(self, groups: int) -> tuple[list[Outcome], float]:
        """Each keyword is said alone and in its sentence, and then listened for in other sentences."""
        pool = [clip for clip in self.whole + self.excerpts if 3 <= clip.phones <= 14 and clip.text.count(" ") < 3]
        pool = [
            clip for clip in pool if max(map(len, clip.text.split())) > 4
        ] or pool  # nobody wakes a device with "of the"
        outcomes, hours = [], 0.0
        for group in range(groups if pool else 0):
            clips = self.some(pool, KEYWORDS_AT_ONCE)
            keywords = sorted({clip.text for clip in clips})
            dialogue = Recognizer(Keywords(keywords), model=self.model, threshold=1).dialogue
            sentences = [clip.source for clip in clips[::2]] + self.random.permutation(len(self.audio))[:80].tolist()
            said = [(clip.samples, clip.text) for clip in clips] + [(self.audio[i], self.texts[i]) for i in sentences]
            for number, (samples, text) in enumerate(said):
                hours += len(keywords) * len(samples) / RATE / 3600
                best: dict[str, Outcome] = {}
                for verdict in dialogue.verdicts(self.heard_at_home(samples)):
                    outcome = Outcome(verdict.evidence, verdict.event.text in text, (group, number, verdict.event.text))
                    if not outcome.right:
                        outcomes.append(outcome)
                    elif verdict.evidence["score"] >= best.get(verdict.event.text, outcome).evidence["score"]:
                        best[verdict.event.text] = outcome
                outcomes += best.values()
        return outcomes, hours


def run_trials(job: tuple[Shard, Sequence[Utterance], int], model: Model, conditions: Conditions) -> Trials:
    shard, utterances, seed = job
    stage, commands, words = _Stage(shard, utterances, model, conditions, seed), [], []
    for verdict, said in stage.commands(min(150, 10 + len(utterances) // 4)):
        commands.append(Outcome(verdict.evidence, verdict.event.text == said))
        words += [
            Outcome(one, word.text in said.split())
            for one, word in zip(verdict.word_evidence, verdict.event.words, strict=True)
        ]
    commands += stage.noises(min(40, 1 + len(utterances) // 15))
    return Trials(commands, words, *stage.keywords(min(12, 1 + len(utterances) // 50)))

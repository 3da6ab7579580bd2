"""Made-up uses of a model: held-out speech, cut into commands, said to recognizers with random vocabularies."""

import itertools
from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from math import ceil
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rtasr.acoustic.model import Model
from rtasr.audio.manifest import Utterance
from rtasr.audio.samples import RATE
from rtasr.confidence.fitting import Outcome
from rtasr.language.grammar import Keywords
from rtasr.language.pronouncer import tokens
from rtasr.language.vocabulary import vocabulary
from rtasr.recognizer import Recognizer
from rtasr.storage import Array
from rtasr.stream.dialogue import Dialogue
from rtasr.stream.listener import Verdict
from rtasr.train.calibration.near_misses import NearMisses
from rtasr.train.corpus.augment import Augmenter, Conditions
from rtasr.train.corpus.shards import Shard
from rtasr.train.corpus.sounds import clatter

PAUSE = 10  # frames of silence that part two commands
LONGEST_COMMAND = 14  # words
MOST_PHRASES = 500
RIGHT_TRIALS, NEAR_TRIALS, OTHER_TRIALS, TALK_TRIALS = 12, 9, 3, 2  # for each vocabulary
SHORT_PHRASE = 10  # phones; a longer one does not turn up in talk by chance
NOISE_SECONDS = 10
KEYWORDS_AT_ONCE, KEYWORD_SENTENCES = 24, 24
# Of the trials:
CLEAN_SHARE = 0.3
CROWDED_SHARE = 0.12  # have seconds of a television or music round them
HISTORY_SHARE = 0.12  # come soon after other talk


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


def says(text: str, phrase: str) -> bool:
    """As whole words: "mother" does not say "other"."""
    return f" {phrase} " in f" {text} "


class _Stage:
    def __init__(
        self,
        shard: Shard,
        utterances: Sequence[Utterance],
        model: Model,
        conditions: Conditions,
        seed: int,
        unreliable: Container[Path],
    ) -> None:
        self.model = model
        self.random = np.random.default_rng([shard.number, seed])
        self.texts = shard.transcripts().texts
        self.audio = [utterance.audio() for utterance in utterances]
        self.whole, self.excerpts = (
            [clip for clip in clips if utterances[clip.source].path not in unreliable]
            for clips in cut_clips(shard, self.audio, model.features.step, self.random)
        )
        conditions = replace(conditions, snr=(2, 28), speed_range=0.05, room_share=0.3, dry_share=0.6, at_home=True)
        self.augmenter = Augmenter(conditions, self.audio, self.random)
        words = {word for text in self.texts for word in tokens(text)}
        words.update(model.open_vocabulary.words if model.open_vocabulary else ())
        self.near = NearMisses(sorted(words), vocabulary(model).pronouncer(), self.random)

    def heard_at_home(self, samples: Array) -> Array:
        if (draw := self.random.random()) < CLEAN_SHARE:
            return samples
        crowded = draw > 1 - CROWDED_SHARE
        lead, tail = self.random.uniform(0.1, 1, 2) + np.array([1.5, 0.5]) * crowded
        return self.augmenter(samples, (lead, tail), crowded).samples

    def after_talk(self, samples: Array) -> Array:
        talk = self.audio[self.random.integers(len(self.audio))][-2 * RATE :]
        gain = np.float32(np.abs(samples).max() / (np.abs(talk).max() + 1e-6))
        return np.concatenate([talk * gain, np.zeros(int(self.random.uniform(0.4, 1.5) * RATE), "f4"), samples])

    def dialogue(self, target: Any) -> Dialogue:
        return Recognizer(target, model=self.model, threshold=1).dialogue

    def in_talk(self, source: int) -> Array:
        """An utterance, after the end of another."""
        return np.concatenate([self.audio[self.random.integers(len(self.audio))][-2 * RATE :], self.audio[source]])

    def some(self, items: Sequence[Clip], count: int) -> list[Clip]:
        return [items[i] for i in self.random.permutation(len(items))[:count]]

    def commands(self, vocabularies: int) -> Iterator[tuple[Verdict, str]]:
        """About half of what is said is listed. The rest is nearly so, or not at all, or talk with a phrase in it."""
        short = [clip for clip in self.whole if clip.text.count(" ") < 2]
        pools = [pool for pool in (short, short + self.excerpts, self.whole, self.whole, self.whole) if pool]
        for _ in range(vocabularies if len(self.near.sounds) > 1 and pools else 0):
            pool = pools[self.random.integers(len(pools))]
            texts = sorted({clip.text for clip in pool})
            size = min(round(6 * (MOST_PHRASES / 6) ** (self.random.random() ** 2.5)), max(1, len(texts) // 2))
            phrases = {texts[i] for i in self.random.permutation(len(texts))[:size]}
            known = self.some([clip for clip in pool if clip.text in phrases], RIGHT_TRIALS)
            count = ceil(len(known) * (NEAR_TRIALS + OTHER_TRIALS) / RIGHT_TRIALS)
            unknown = self.some([clip for clip in pool if clip.text not in phrases], count)
            near = {self.near.of(clip.text) for clip in known[::3] + unknown[count * OTHER_TRIALS // RIGHT_TRIALS :]}
            dialogue = self.dialogue(sorted(phrases | near - {""}))
            for clip in known + unknown:
                samples = self.after_talk(clip.samples) if self.random.random() < HISTORY_SHARE else clip.samples
                yield from ((verdict, clip.text) for verdict in dialogue.verdicts(self.heard_at_home(samples)))
            sources = [
                clip.source for clip in known if clip.phones <= SHORT_PHRASE and clip.text != self.texts[clip.source]
            ]
            for source in sources[:TALK_TRIALS]:
                talk = self.heard_at_home(self.in_talk(source))
                yield from ((verdict, self.texts[source]) for verdict in dialogue.verdicts(talk))
            yield from ((verdict, "") for verdict in dialogue.verdicts(self.augmenter.noise(3 * RATE) / 30))

    def noises(self, vocabularies: int) -> Iterator[Outcome]:
        """Long stretches with no speech, which only the shortest words are ever heard in."""
        words = sorted({clip.text for clip in self.whole + self.excerpts if clip.phones <= 4})
        for _ in range(vocabularies if words else 0):
            dialogue = self.dialogue(self.random.permutation(words)[:10].tolist())
            length = NOISE_SECONDS * RATE
            for noise in (
                self.augmenter.voiceless_noise(length),
                clatter(length, self.random),
                self.augmenter.tune(length),
            ):
                yield from (Outcome(one.evidence, False) for one in dialogue.verdicts(noise / 20))

    def keywords(self, groups: int) -> tuple[list[Outcome], float]:
        """Each keyword is said alone and in its sentence, and listened for in near misses and other sentences."""
        pool = [clip for clip in self.whole + self.excerpts if 3 <= clip.phones <= 14 and clip.text.count(" ") < 3]
        pool = [
            clip for clip in pool if max(map(len, clip.text.split())) > 4
        ] or pool  # nobody wakes a device with "of the"
        outcomes, hours = [], 0.0
        for group in range(groups if pool else 0):
            clips, missed = (self.some(pool, count) for count in (KEYWORDS_AT_ONCE, KEYWORDS_AT_ONCE // 3))
            keywords = {clip.text for clip in clips}
            for *start, last in (clip.text.split() for clip in missed):
                keywords.add(" ".join([*start, self.near.neighbour(last)]))
            dialogue = self.dialogue(Keywords(sorted(keywords)))
            others = self.random.permutation(len(self.audio))[:KEYWORD_SENTENCES].tolist()
            said = [(clip.samples, clip.text) for clip in missed + clips]
            said += [(self.audio[i], self.texts[i]) for i in [clip.source for clip in clips[::4]] + others]
            for number, (samples, text) in enumerate(said):
                hours += len(keywords) * len(samples) / RATE / 3600
                best: dict[str, Outcome] = {}
                for verdict in dialogue.verdicts(self.heard_at_home(samples)):
                    occasion = () if number < len(missed) else (group, number, verdict.event.text)
                    outcome = Outcome(verdict.evidence, says(text, verdict.event.text), occasion)
                    if not outcome.right:
                        outcomes.append(outcome)
                    elif verdict.evidence["score"] >= best.get(verdict.event.text, outcome).evidence["score"]:
                        best[verdict.event.text] = outcome
                outcomes += best.values()
        return outcomes, hours


def run_trials(
    job: tuple[Shard, Sequence[Utterance], int], model: Model, conditions: Conditions, unreliable: Container[Path] = ()
) -> Trials:
    shard, utterances, seed = job
    stage, commands, words = _Stage(shard, utterances, model, conditions, seed, unreliable), [], []
    for verdict, said in stage.commands(min(60, 10 + len(utterances) // 8)):
        commands.append(Outcome(verdict.evidence, verdict.event.text == said))
        words += [
            Outcome(one, word.text in said.split())
            for one, word in zip(verdict.word_evidence, verdict.event.words, strict=True)
        ]
    commands += stage.noises(min(10, 1 + len(utterances) // 60))
    return Trials(commands, words, *stage.keywords(min(8, 1 + len(utterances) // 80)))

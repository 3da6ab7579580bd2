"""Fits the templates' shipped confidence, on training speakers who said words several times.

Those words are short, so half of the made-up vocabularies join them in pairs, which also makes near misses.
"""

import random as choices
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import permutations
from pathlib import Path

import numpy as np

from rtasr import Recognizer, Templates, storage
from rtasr.audio.manifest import Utterance, read_corpus
from rtasr.audio.samples import RATE
from rtasr.confidence.classifier import Logistic
from rtasr.confidence.fitting import Outcome, acceptance, fit_confidence
from rtasr.storage import Array
from rtasr.stream.templates import CONFIDENCE_FILE
from rtasr.train.corpus.augment import Augmenter
from rtasr.train.corpus.shards import map_shards
from tools import english

Takes = dict[str, list[Array]]
LEAST_TAKES = 4
CLEAN_SHARE = 0.6
MOST_TESTED = 8  # words of each side


def repeated_words(corpus: Sequence[Utterance]) -> list[dict[str, list[Utterance]]]:
    speakers: dict[str, dict[str, list[Utterance]]] = defaultdict(lambda: defaultdict(list))
    for utterance in corpus:
        speakers[utterance.speaker][utterance.text].append(utterance)
    found = [{word: takes for word, takes in words.items() if len(takes) >= LEAST_TAKES} for words in speakers.values()]
    return [words for words in found if len(words) > 1]


def joined(first: Array, second: Array) -> Array:
    """Without the silence between them."""
    ends = [np.flatnonzero(np.abs(one) > 0.08 * np.abs(one).max())[[0, -1]] for one in (first, second)]
    return np.concatenate([first[: ends[0][1]], second[ends[1][0] :]])


def vocabularies(words: Takes, random: choices.Random) -> Iterator[tuple[Takes, list[str]]]:
    """All that the speaker says, and which of it is enrolled."""
    pairs = {f"{a} {b}": list(map(joined, words[a], words[b])) for a, b in permutations(words, 2)}
    for takes in (words, pairs):
        for size in sorted({1, min(3, len(takes) - 1), len(takes) // 2, 2 * len(takes) // 3}):
            order = random.sample(range(LEAST_TAKES), LEAST_TAKES)
            shuffled = {name: [said[place] for place in order] + said[LEAST_TAKES:] for name, said in takes.items()}
            yield shuffled, random.sample(sorted(takes), size)


def trials(job: tuple[int, dict[str, list[Utterance]]], talk: Sequence[Utterance], corpora: Path) -> list[Outcome]:
    (seed, words), outcomes = job, []
    random = choices.Random(seed)
    sentences = [one.audio() for one in random.sample(talk, 12)]
    conditions = replace(english.conditions(corpora), snr=(6, 25), noisy_share=1, room_share=0.15, speed_range=0.04)
    augmenter = Augmenter(conditions, sentences, np.random.default_rng(seed))
    for takes, names in vocabularies({word: [one.audio() for one in said] for word, said in words.items()}, random):
        templates, examples = Templates(), random.choice([2, 3, 3, 3])
        for name in names:
            for samples in takes[name][:examples]:
                with suppress(ValueError):
                    templates.add(name, samples)
        if not templates:
            continue
        others = random.sample(
            sorted(set(takes) - set(names)), min(MOST_TESTED, len(takes) - len(names), 2 * len(names))
        )
        said = [(name, samples) for name in names[:MOST_TESTED] for samples in takes[name][3:]]
        said += [(name, takes[name][-1]) for name in others] + [("", augmenter.noise(3 * RATE) / 30)]
        for name in random.sample(names, min(2, len(names))):  # a word inside talk must not fire
            before, after = (
                one[len(one) // 2 :][: random.randrange(RATE // 2, 2 * RATE)] for one in random.sample(sentences, 2)
            )
            word = takes[name][-1]
            before, after = (one * (np.abs(word).max() / (np.abs(one).max() + 1e-6)) for one in (before, after))
            said.append(
                ("", random.choice([joined(joined(before, word), after), joined(before, word), joined(word, after)]))
            )
        dialogue = Recognizer(templates, threshold=1).dialogue
        for name, samples in [*said, *(("", sentence) for sentence in random.sample(sentences, 2))]:
            heard = samples if random.random() < CLEAN_SHARE else augmenter(np.pad(samples, RATE // 2)).samples
            verdicts = dialogue.verdicts(heard)
            matches = [one for one in verdicts if one.event.text == name]
            outcomes += [Outcome(one.evidence, False) for one in verdicts if one.event.text != name]
            outcomes += (
                [Outcome(min((one.evidence for one in matches), key=lambda one: one["distance"]), True)]
                if matches
                else []
            )
    return outcomes


def main() -> None:
    parser = english.training_parser(__doc__)
    parser.add_argument("--out", type=Path, default=CONFIDENCE_FILE)
    args = parser.parse_args()
    speakers = repeated_words(read_corpus(args.corpora / "speech_commands"))
    talk = read_corpus(args.corpora / "librispeech")
    with english.training(args):
        outcomes = [
            one
            for found in map_shards("trials", trials, list(enumerate(speakers)), talk, args.corpora)
            for one in found
        ]
    judge = fit_confidence(outcomes, Logistic.of(0))
    print(acceptance(judge, outcomes))
    storage.save(args.out, judge)


if __name__ == "__main__":
    main()

"""Fits the templates' shipped confidence, on training speakers who said words several times, and on others.

Those words are short, so half of the made-up vocabularies join them in pairs, which also makes near misses.
With a model that has no second pass it fits the cepstral comparison's confidence, on the teachers' voices alone.
"""

import random as choices
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from itertools import permutations
from pathlib import Path

import numpy as np

from rtasr import Model, Recognizer, Templates, storage
from rtasr.audio.manifest import Utterance, read_corpus
from rtasr.audio.samples import RATE
from rtasr.confidence.classifier import Logistic
from rtasr.confidence.fitting import Outcome, acceptance, fit_confidence
from rtasr.storage import Array
from rtasr.templates.confidence import CEPSTRAL, FOLDER, NETWORK, added
from rtasr.train.corpus.augment import BANK_SECONDS, Augmenter
from rtasr.train.corpus.shards import map_shards
from tools import english

Takes = dict[str, list[Array]]
LEAST_TAKES = 4
CLEAN_SHARE = 0.6
MARGINS = 1.5, 0.8  # seconds, of what is not clean
MOST_TESTED = 6  # words of each side
# Added to the fit, and chosen on the Arabic words of docs/accuracy.md. The corpus's takes vary too much for the fit to
# learn that the teacher's own voice must match more closely than another's.
TUNING = Logistic(
    ["voice distortion", "voice by choice", "cepstral distance", "worst stretch", "spread", "margin"],
    [4, 0.85, -2, -4, 4, 2],
    -0.35,
)
BACKWARDS_SHARE = 0.5  # of the teachers: the network was trained on these very words, but a taught word is new to it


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


def trials(
    job: tuple[int, dict[str, list[Utterance]]],
    everyone: dict[str, list[Utterance]],
    talk: Sequence[Utterance],
    augmenter: Augmenter,
    model_name: str | None,
) -> list[Outcome]:
    (seed, words), outcomes, model = job, [], Model.load(model_name)
    random = choices.Random(seed)
    order = -1 if model.second_pass and random.random() < BACKWARDS_SHARE else 1

    def by_another(name: str) -> Array:
        return reduce(joined, [random.choice(everyone[word]).audio()[::order] for word in name.split()])

    sentences = [one.audio() for one in random.sample(talk, 12)]
    augmenter.random = np.random.default_rng(seed)
    for takes, names in vocabularies(
        {word: [one.audio()[::order] for one in said] for word, said in words.items()}, random
    ):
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
        said = [(name, samples) for name in names[:MOST_TESTED] for samples in takes[name][3:4]]
        said += [(name, takes[name][-1]) for name in others] + [("", augmenter.noise(3 * RATE) / 30)]
        if model.second_pass:
            said += [(name, by_another(name)) for name in names[:MOST_TESTED] + others]
        for name in random.sample(names, min(2, len(names))):  # a word inside talk must not fire
            before, after = (
                one[len(one) // 2 :][: random.randrange(RATE // 2, 2 * RATE)] for one in random.sample(sentences, 2)
            )
            word = takes[name][-1]
            before, after = (one * (np.abs(word).max() / (np.abs(one).max() + 1e-6)) for one in (before, after))
            said.append(
                ("", random.choice([joined(joined(before, word), after), joined(before, word), joined(word, after)]))
            )
        dialogue = Recognizer(templates, model=model, threshold=1).dialogue
        said += [("", np.concatenate(random.sample(sentences, 3))), ("", augmenter.voiceless_noise(10 * RATE) / 20)]
        said += [("", augmenter.talker(BANK_SECONDS * RATE) / 30), ("", augmenter.tune(5 * RATE) / 20)]
        for name, samples in said:
            heard = samples if random.random() < CLEAN_SHARE else augmenter(samples, MARGINS).samples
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
    parser.add_argument("--model", help="en, or one with no second pass")
    parser.add_argument("--every", type=int, default=1, help="use every Nth teacher")
    parser.add_argument("--out", type=Path, help="in place of the shipped file")
    args = parser.parse_args()
    corpus, everyone = read_corpus(args.corpora / "speech_commands"), defaultdict(list)
    for one in corpus:
        everyone[one.text].append(one)
    jobs, talk = list(enumerate(repeated_words(corpus)))[:: args.every], read_corpus(args.corpora / "librispeech")
    conditions = replace(english.home_conditions(args.corpora), at_home=True, snr=(6, 25), noisy_share=1)
    conditions = replace(conditions, room_share=0.15, speed_range=0.04)
    augmenter = Augmenter(conditions, [one.audio() for one in talk[::100]], np.random.default_rng(0))
    with english.training(args):
        shared = everyone, talk, augmenter, args.model
        outcomes = [one for found in map_shards("trials", trials, jobs, *shared) for one in found]
    judge = fit_confidence(outcomes, Logistic.of(0))
    name, judge = (NETWORK, added(judge, TUNING)) if Model.load(args.model).second_pass else (CEPSTRAL, judge)
    print(acceptance(judge, outcomes))
    storage.save(args.out or FOLDER / name, judge)


if __name__ == "__main__":
    main()

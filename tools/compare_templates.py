"""Accuracy and CPU of the templates' prunings, distances and codebooks. A word's first three takes are enrolled."""

from argparse import ArgumentParser
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from rtasr import Recognizer, Templates
from rtasr.ext.templates.distance import METRICS
from tools.report import print_table
from tools.scenes import Clip, forced_accuracy, in_noise, read_clips, read_noises

UNPRUNED = {"keep": None, "beam": None}
VARIANTS: dict[str, dict[str, Any]] = {
    "default": {},
    "no pruning": UNPRUNED,
    "band 15": UNPRUNED | {"band": 15},
    "ceiling 2": UNPRUNED | {"ceiling": 2},
    "best 1000": {"beam": None, "keep": 1000},
    "beam 8": {"beam": 8, "keep": None},
    **{metric: {"distance": metric} for metric in METRICS[1:]},
    "no codebook": {"codebook": 0},
    "codes alone": {"rescore": False},
    "no averaging": {"average": False},
}


def enrolled(clips: Sequence[Clip]) -> tuple[Templates, list[Clip]]:
    """And the clips that are left to test on."""
    templates, seen, rest = Templates(), Counter[str](), []
    for clip in clips:
        seen[clip.text] += 1
        if seen[clip.text] > 3:
            rest.append(clip)
        else:
            with suppress(ValueError):
                templates.add(clip.text, clip.samples)
    return templates, rest


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("test", help="a manifest in which each speaker says each word four times or more")
    parser.add_argument("--noise", required=True, help="recordings to test in")
    parser.add_argument("--every", type=int, default=2, help="test on every Nth of the other takes")
    args = parser.parse_args()
    by_speaker, noises = defaultdict(list), read_noises(args.noise)
    for clip in read_clips(args.test):
        by_speaker[clip.speaker].append(clip)
    speakers = [(templates, rest[:: args.every]) for templates, rest in map(enrolled, by_speaker.values())]

    def measure(options: dict[str, Any]) -> list[Any]:
        scores = []
        for templates, clips in speakers:
            templates.options = Templates(**options).options
            recognizer = Recognizer(templates, threshold=0)
            scores.append(
                [*forced_accuracy(recognizer, clips), forced_accuracy(recognizer, in_noise(clips, noises, 10))[0]]
            )
        clean, cpu, noisy = np.mean(scores, axis=0).tolist()
        return [clean, noisy, cpu]

    print_table(
        ["Options", "Clean, %", "10 dB, %", "CPU, ms/s"], ([name, *measure(one)] for name, one in VARIANTS.items())
    )


if __name__ == "__main__":
    main()

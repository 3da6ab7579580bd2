"""Errors before and after `rtasr adapt`, through both passes, for each speaker of a manifest of commands.

Every third clip is the test, which adapting never sees. A clip is an error if it is rejected or misheard.
"""

from argparse import ArgumentParser
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from rtasr import Grammar, Model, Recognizer
from rtasr.audio.manifest import Utterance, read_corpus
from rtasr.audio.samples import RATE
from rtasr.cli.workers import add_workers, workers
from rtasr.evaluation import evaluate
from rtasr.train.adapt import adapt
from tools.report import print_table


def errors(model: Model, grammar: Grammar, tests: list[Utterance]) -> tuple[int, int]:
    """All errors, and those of them that are wrong actions."""
    clips = evaluate(Recognizer(grammar, model=model), grammar, tests).clips
    failed = [clip for clip in clips if [text for text, _ in clip.heard] != clip.expected]
    return len(failed), sum(bool(clip.heard) for clip in failed)


def measure(said: list[Utterance], grammar: Grammar, unseen: bool) -> list[Any]:
    lacking = sorted({one.text for one in said})[::2] if unseen else []
    tests = [one for one in said if one.text in lacking] if unseen else said[::3]
    given = [one for one in said if one not in tests]
    with TemporaryDirectory() as folder:
        adapt(Model.load(), given, Path(folder))
        before, after = (errors(model, grammar, tests) for model in (Model.load(), Model.load(folder)))
    return [round(sum(len(one.audio()) for one in given) / RATE), len(tests), before[0], after[0], before[1], after[1]]


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("test", help="a manifest with a minute or so of each speaker")
    parser.add_argument("--unseen", action="store_true", help="adapt on half of the phrases, and test on the others")
    add_workers(parser)
    args = parser.parse_args()
    corpus, by_speaker = read_corpus(args.test), defaultdict(list)
    for one in corpus:
        by_speaker[one.speaker].append(one)
    grammar = Grammar(sorted({one.text for one in corpus}))
    with workers(args):
        rows = [[speaker, *measure(said, grammar, args.unseen)] for speaker, said in by_speaker.items()]
    columns = ["Speaker", "Seconds", "Tests", "Errors before", "after", "Wrong actions before", "after"]
    print_table(columns, [*rows, ["all", *map(sum, list(zip(*rows, strict=True))[1:])]])


if __name__ == "__main__":
    main()

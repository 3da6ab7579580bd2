from argparse import ArgumentParser, Namespace
from pathlib import Path

from rtasr.acoustic.model import Model
from rtasr.audio.manifest import read_corpus
from rtasr.cli.output import note
from rtasr.cli.workers import add_workers, workers
from rtasr.language.grammar import Grammar
from rtasr.train.adapt import adapt


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "corpus", metavar="MANIFEST", help="your recordings: a manifest, or a folder with a folder for each phrase"
    )
    parser.add_argument("--out", required=True, type=Path, metavar="DIR", help="for the new model")
    parser.add_argument("--model", help="to start from (en)")
    parser.add_argument(
        "--grammar", action="append", metavar="FILE", help="for the report (the recordings' own phrases)"
    )
    add_workers(parser)


def run(args: Namespace) -> None:
    grammar = Grammar.load(args.grammar) if args.grammar else None
    with workers(args):
        results = adapt(Model.load(args.model), read_corpus(args.corpus), args.out, grammar)
    print(f"{len(results[0].report.clips)} held-out clips   accuracy   word errors   first pass's log likelihood")
    for name, (report, fit) in zip(("before", "after"), results, strict=True):
        print("{name:19}{accuracy:7.1f}%{word_errors:13.1f}%{fit:12.2f}".format(name=name, fit=fit, **report.summary()))
    note(f"done: use it with --model {args.out}")

from argparse import ArgumentParser, Namespace
from pathlib import Path

from rtasr.cli.output import note
from rtasr.language.arpa import LanguageModel
from rtasr.storage import read_text, require


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("texts", nargs="+", metavar="TEXT", help="text files")
    parser.add_argument("--out", required=True, metavar="FILE", help="the ARPA file; gzipped if it ends in .gz")
    parser.add_argument("--order", type=int, default=3, help="(3)")
    parser.add_argument("--words", type=int, default=30_000, help="keep only the commonest so many (30000)")


def run(args: Namespace) -> None:
    require(args.words > 0, "--words must be positive")
    out = Path(args.out)
    require(not (out.exists() and any(map(out.samefile, args.texts))), "--out would overwrite the text")
    model = LanguageModel.estimate(
        (line for path in args.texts for line in read_text(path).splitlines()), args.order, args.words
    )
    model.save(args.out)
    note(f"{args.out}: {len(model.automaton.arcs[0])} words, {len(model.table.costs)} n-grams")

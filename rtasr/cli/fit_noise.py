from argparse import ArgumentParser, Namespace
from pathlib import Path

from rtasr.acoustic.model import Model
from rtasr.audio.manifest import read_corpus
from rtasr.cli.output import note
from rtasr.cli.train import recordings
from rtasr.cli.workers import add_workers, workers
from rtasr.train.adapt import fit_noise


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("corpus", metavar="MANIFEST", help="clean transcribed speech, ten minutes or more")
    parser.add_argument(
        "--noise", action="append", required=True, metavar="PATH", help="your noise: a file, folder or manifest"
    )
    parser.add_argument("--out", required=True, type=Path, metavar="DIR", help="for the new model")
    parser.add_argument("--model", help="to start from (en)")
    add_workers(parser)


def run(args: Namespace) -> None:
    base = Model.load(args.model)
    with workers(args):
        fit_noise(base, read_corpus(args.corpus), recordings(args.noise), args.out)
    if base.second_pass:
        note("only the first pass was fitted: it finds commands, and the network that then decides is unchanged")
    note(f"done: use it with --model {args.out} and --compensation splice, ud, fe-jud or stereo-jud")

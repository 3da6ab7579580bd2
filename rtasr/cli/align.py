import json
from argparse import ArgumentParser, Namespace

from rtasr.acoustic.model import Model
from rtasr.audio.files import open_audio
from rtasr.cli import options
from rtasr.cli.output import ctm
from rtasr.search.aligner import Aligner
from rtasr.storage import read_text


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="audio")
    transcript = parser.add_mutually_exclusive_group(required=True)
    transcript.add_argument("--text", help="what is said")
    transcript.add_argument("--transcript", metavar="FILE", help="a text file of what is said")
    options.add_model(parser)
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print one object")
    form.add_argument("--ctm", action="store_true", help="print CTM (the default)")


def run(args: Namespace) -> None:
    text = read_text(args.transcript) if args.transcript else args.text
    aligner = Aligner(Model.load(args.model), args.lexicon)
    with open_audio(args.file) as blocks:
        words = aligner.align(blocks, text)
    record = {
        "file": args.file,
        "text": " ".join(word.text for word in words),
        "words": [word._asdict() for word in words],
    }
    print(json.dumps(record, ensure_ascii=False) if args.json else ctm(args.file, words))

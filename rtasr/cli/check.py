import json
from argparse import ArgumentParser, Namespace

from rtasr.cli import options
from rtasr.cli.output import note
from rtasr.language.advice import Advice, check
from rtasr.storage import require


def configure(parser: ArgumentParser) -> None:
    options.add_target(parser)
    options.add_model(parser)
    parser.add_argument("--json", action="store_true", help="print one object")


def run(args: Namespace) -> None:
    require(not args.lm, "check takes phrases, keywords, a grammar or templates")
    target = options.target_of(args)
    advice = Advice({}, target.similar(), []) if args.templates else check(target, args.model, args.lexicon)
    lines = [f"guessed: {word} {phones}" for word, guesses in advice.guessed.items() for phones in guesses]
    lines += [f"too alike: {one} / {other}" for one, other in advice.alike] + [
        f"too short: {one}" for one in advice.short
    ]
    if args.json or lines:
        print(json.dumps(advice._asdict(), ensure_ascii=False) if args.json else "\n".join(lines))
    else:
        note("nothing to warn of")

import asyncio
import json
from argparse import ArgumentParser, Namespace
from typing import Any

from rtasr.cli import options
from rtasr.cli.house import add_home_assistant, grammar_of, home_assistant_of
from rtasr.cli.output import note
from rtasr.language.advice import Advice, check
from rtasr.storage import require


def configure(parser: ArgumentParser) -> None:
    options.add_target(parser, required=False)
    add_home_assistant(parser)
    options.add_wake(parser)
    options.add_model(parser)
    parser.add_argument("--json", action="store_true", help="print one object")


def run(args: Namespace) -> None:
    require(not args.lm, "check takes phrases, keywords, a grammar or templates")
    home = home_assistant_of(args)
    target = grammar_of(args, asyncio.run(home.house())) if home else options.target_of(args)
    advice = Advice({}, [], [])
    for checked in filter(None, (target, options.wake_of(args))):
        more = _advice(checked, args)
        advice = Advice(advice.guessed | more.guessed, advice.alike + more.alike, advice.short + more.short)
    require(target or args.wake or args.wake_templates, "give a target, such as --phrase or --grammar, or --wake")
    lines = [f"guessed: {word} {phones}" for word, guesses in advice.guessed.items() for phones in guesses]
    lines += [f"too alike: {one} / {other}" for one, other in advice.alike]
    lines += [f"too short: {one}" for one in advice.short]
    if args.json or lines:
        print(json.dumps(advice._asdict(), ensure_ascii=False) if args.json else "\n".join(lines))
    else:
        note("nothing to warn of")


def _advice(target: Any, args: Namespace) -> Advice:
    taught = hasattr(target, "similar")
    return Advice({}, target.similar(), []) if taught else check(target, args.model, args.lexicon)

"""The options that several commands share."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

import rtasr
from rtasr.cli.output import note_unused
from rtasr.noise.methods import METHODS
from rtasr.storage import read_text, require


def add_target(parser: ArgumentParser, required: bool = True) -> None:
    section = parser.add_argument_group("what to listen for")
    group = section.add_mutually_exclusive_group()
    parser.set_defaults(target_required=required, usage_error=parser.error)
    group.add_argument("--phrase", action="append", metavar="TEXT", help="a command; repeat for more")
    group.add_argument(
        "--grammar",
        action="append",
        metavar="FILE",
        help="JSGF, hassil YAML, or a phrase on each line; repeat for more",
    )
    group.add_argument("--templates", metavar="FILE", help="words taught with `rtasr enroll`")
    group.add_argument("--lm", metavar="FILE", help="an ARPA language model, for dictation")
    section.add_argument(
        "--keyword", action="append", metavar="TEXT", help="found anywhere, also beside another target; repeat for more"
    )
    parser.add_argument(
        "--list",
        action="append",
        default=[],
        metavar="NAME=FILE",
        help="a grammar's list, a value on each line, or taught words (.npz)",
    )


def add_model(parser: ArgumentParser, several: bool = False) -> None:
    parser.add_argument(
        "--model", action="append" if several else "store", help="en (the default), en-neural, or a folder"
    )
    parser.add_argument("--lexicon", metavar="FILE", help="extra pronunciations, as `word PHONE ...` lines")


def add_wake(parser: ArgumentParser) -> None:
    wake = parser.add_mutually_exclusive_group()
    wake.add_argument("--wake", action="append", metavar="TEXT", help="a keyword that must come first; repeat for more")
    wake.add_argument("--wake-templates", metavar="FILE", help="enrolled words, one of which must come first")


def add_recognizer(parser: ArgumentParser, required: bool = True, several_models: bool = False) -> None:
    add_target(parser, required)
    add_model(parser, several_models)
    parser.add_argument("--threshold", type=float, default=0.5, help="least confidence, 0 to 1; 0 never rejects (0.5)")
    parser.add_argument("--compensation", choices=METHODS, help="for noise (the best that the model has)")
    add_wake(parser)
    parser.add_argument(
        "--wake-timeout", type=float, default=5.0, metavar="SECONDS", help="to wait for the command (5)"
    )
    parser.add_argument("--pause", type=float, metavar="SECONDS", help="of quiet that ends a command which could go on")
    parser.add_argument(
        "--skip", nargs="*", metavar="TEXT", help="courtesy and hesitation to leave out, in place of the model's list"
    )
    parser.add_argument("--preset", choices=["small"], help="less CPU for some accuracy, on the smallest boards")


def add_device(parser: ArgumentParser) -> None:
    parser.add_argument("--device", help="a number or part of a name from `rtasr devices`")
    parser.add_argument("--channel", type=int, metavar="N", help="use only this channel, counting from 0")


def target_of(args: Namespace) -> Any:
    require(args.grammar or not args.list, "--list goes with --grammar")
    if args.grammar:
        return rtasr.Grammar.load(args.grammar, _lists(args.list))
    if args.templates:
        return rtasr.Templates.load(args.templates)
    if args.lm:
        return rtasr.LanguageModel.load(args.lm)
    if args.target_required and not (args.phrase or args.keyword):
        args.usage_error("one of the arguments --phrase --grammar --keyword --templates --lm is required")
    return rtasr.Grammar(args.phrase) if args.phrase else args.keyword and rtasr.Keywords(args.keyword)


def _lists(options: list[str]) -> dict[str, list[Any]]:
    """Files for one name add up."""
    lists: dict[str, list[Any]] = {}
    for given in options:
        name, _, path = given.partition("=")
        require(name and path, f"--list takes NAME=FILE, not {given!r}")
        file = Path(path).expanduser()  # a shell leaves a ~ after the =
        if file.suffix == ".npz":
            lists.setdefault(name, []).append(rtasr.Templates.load(file))
        else:
            lists.setdefault(name, []).extend(filter(None, map(str.strip, read_text(file).splitlines())))
    return lists


def wake_of(args: Namespace) -> Any:
    return rtasr.Templates.load(args.wake_templates) if args.wake_templates else args.wake and rtasr.Keywords(args.wake)


def recognizer_options(args: Namespace) -> dict[str, Any]:
    if (wake := wake_of(args)) is None:
        note_unused(args, "without a wake word", "wake_timeout")
    beside = args.phrase or args.grammar or args.templates or args.lm
    if args.templates and not (args.wake or args.keyword):
        note_unused(args, "on taught words", "lexicon", "compensation", "preset")
    if args.keyword and not beside:
        note_unused(args, "on keywords", "pause")
    names = ("model", "lexicon", "threshold", "compensation", "wake_timeout", "pause", "preset")
    return {name: getattr(args, name) for name in names} | {
        "wake": wake,
        "keywords": args.keyword if beside else None,
        "skip": args.skip,
    }

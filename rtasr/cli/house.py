"""The options that take the target from a running Home Assistant."""

import os
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from rtasr.cli.output import note_unused
from rtasr.storage import read_text, require

if TYPE_CHECKING:
    from rtasr.language.grammar import Grammar
    from rtasr.language.house import House
    from rtasr.serve.home_assistant import HomeAssistant

OTHER_TARGETS = ("phrase", "keyword", "templates", "lm")


def add_home_assistant(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--home-assistant", metavar="URL", help="take the house and its sentences from there; --grammar adds your own"
    )
    parser.add_argument("--token-file", metavar="FILE", help="holds its access token (or set RTASR_HA_TOKEN)")


def home_assistant_of(args: Namespace) -> "HomeAssistant | None":
    others = [name for name in OTHER_TARGETS if getattr(args, name)]
    if not args.home_assistant:
        note_unused(args, "without --home-assistant", "token_file")
        return None
    from rtasr.serve.home_assistant import HomeAssistant

    require(not others and not args.list, "--home-assistant takes more sentences and lists only as --grammar")
    token = (read_text(args.token_file) if args.token_file else os.environ.get("RTASR_HA_TOKEN", "")).strip()
    require(token, "--home-assistant needs an access token, in RTASR_HA_TOKEN or --token-file")
    return HomeAssistant(args.home_assistant, token)


def grammar_of(args: Namespace, house: "House") -> "Grammar":
    from rtasr.language.house import house_grammar

    return house_grammar(house, args.grammar or ())

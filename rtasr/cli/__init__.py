"""The `rtasr` command. Results go to standard output, and all else to standard error."""

import argparse
import logging
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Any, NoReturn

COMMANDS = {
    "listen": "recognise commands from a microphone",
    "decode": "recognise commands in audio files or standard input",
    "devices": "list the microphones",
    "check": "list guessed pronunciations, and phrases that are too alike or too short",
    "enroll": "teach a word by example",
    "eval": "measure accuracy and false alarms on labelled recordings",
    "align": "find the times of the words of a known transcript",
    "serve": "run a Wyoming or Vosk WebSocket server",
    "train": "train a model",
    "adapt": "fit a model to one voice and microphone",
    "fit-noise": "fit the stereo compensations to a noise recording",
    "lm": "estimate an n-gram language model from text",
}
EXTRAS = {
    "train": ("joblib", "scipy", "matplotlib", "distributed"),
    "serve": ("uvloop", "wyoming", "websockets", "zeroconf", "home_assistant_intents"),
    "neural": ("torch",),
}


class _StoreOne(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, args: argparse.Namespace, value: Any, flag: Any = None) -> None:
        if flag and (earlier := getattr(args, self.dest)) not in (self.default, value):
            print(f"warning: {flag} takes one value, so {str(earlier)!r} is not used", file=sys.stderr)
        setattr(args, self.dest, value)


class Parser(argparse.ArgumentParser):
    def __init__(self, *names: Any, **options: Any) -> None:
        super().__init__(*names, **options)
        for name in (None, "store"):
            self.register("action", name, _StoreOne)

    def parse(self, arguments: Sequence[str]) -> argparse.Namespace:
        """`given` holds the names of the options that differ from their defaults."""
        args = self.parse_intermixed_args(arguments)
        args.given = {name for name, value in vars(args).items() if value != self.get_default(name)}
        return args

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see {self.prog} --help)\n")


def main(arguments: Sequence[str] | None = None) -> int:
    from rtasr import __version__

    arguments = sys.argv[1:] if arguments is None else arguments
    logging.basicConfig(format="%(message)s")
    logging.getLogger("rtasr").setLevel(logging.INFO)
    try:
        parser = Parser("rtasr", description="Offline voice commands.")
        parser.add_argument("--version", action="version", version=__version__)
        commands = parser.add_subparsers(metavar="COMMAND", required=True)
        for name, summary in COMMANDS.items():
            command = commands.add_parser(name, help=summary, description=summary)
            if name in arguments[:1]:  # only its own code loads
                module = import_module(f"rtasr.cli.{name.replace('-', '_')}")
                module.configure(command)
                return module.run(command.parse(arguments[1:])) or 0
        parser.parse_args(arguments)
        return 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the flush at exit complains
        return 141
    except (ValueError, OSError, ImportError, MemoryError) as error:
        complain(error)
        return 1


def complain(error: BaseException) -> None:
    message = str(error) or "out of memory"
    if isinstance(error, OSError) and error.strerror:
        message = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    for extra, modules in EXTRAS.items():
        if isinstance(error, ModuleNotFoundError) and (error.name or "").partition(".")[0] in modules:
            message = f"this needs {error.name}; in the rtasr folder, run: pip install '.[{extra}]'"
    print("rtasr:", " ".join(message.split("\n")), file=sys.stderr)

"""Prints results, and runs a user's program on each."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Mapping
from pathlib import Path
from tempfile import TemporaryFile

from rtasr.events import Event, Word
from rtasr.storage import require


def add_output(parser: ArgumentParser) -> None:
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print each result as an object, with word times")
    form.add_argument("--ctm", action="store_true", help="print each word with its times, as CTM")
    parser.add_argument(
        "--exec",
        metavar="PROGRAM",
        help="run on each command, which it gets in RTASR_* variables and as JSON on its input",
    )


def note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def note_unused(args: Namespace, when: str, *names: str) -> None:
    """Names those of the options that were given in vain."""
    for name in names:
        if name in args.given:
            note(f"warning: --{name.replace('_', '-')} has no effect {when}")


def note_guesses(guessed: Mapping[str, list[str]]) -> None:
    if guessed:
        shown = ", ".join(list(guessed)[:5]) + (f" and {len(guessed) - 5} more" if len(guessed) > 5 else "")
        note(f"guessed how to say {shown}; `rtasr check` shows the guesses")


def ctm(source: str, words: Iterable[Word]) -> str:
    def field(text: str) -> str:
        return "_".join(text.split())

    name = "stdin" if source == "-" else field(Path(source).stem)
    return "\n".join(f"{name} 1 {w.start:.2f} {w.end - w.start:.2f} {field(w.text)} {w.confidence:.2f}" for w in words)


class Output:
    def __init__(self, args: Namespace) -> None:
        self.args, self.program, self.running = args, shlex.split(args.exec or ""), list[subprocess.Popen[bytes]]()
        require(
            args.exec is None or (self.program and shutil.which(self.program[0])),
            f"--exec: cannot find a program in {args.exec!r}",
        )

    def show(self, event: Event, source: str | None = None) -> None:
        if event.kind == "rejected":
            nearest = f": nearest was {event.text!r} at {event.confidence:.2f}" if event.text else ""
            nearest += f"; {event.doubt}" if event.doubt else ""
            note(f"{source + ': ' if source else ''}{event.start:.2f} s: rejected, {event.reason}{nearest}")
        elif event.kind == "final":
            record = json.dumps(event.to_dict() | ({"file": source} if source else {}), ensure_ascii=False, default=str)
            print(
                record if self.args.json else ctm(source or "microphone", event.words) if self.args.ctm else event.text,
                flush=True,
            )
            if self.program:
                self._start(event, record)

    def wait(self) -> None:
        for process in self.running:
            process.wait()
        self.reap()

    def reap(self) -> None:
        for process in [process for process in self.running if process.poll() is not None]:
            self.running.remove(process)
            if process.returncode:
                note(f"{self.program[0]} failed with status {process.returncode}")

    def _start(self, event: Event, record: str) -> None:
        """Nothing that was heard becomes part of a command line."""
        values = {
            "TEXT": event.text,
            "INTENT": event.intent or "",
            "CONFIDENCE": event.confidence,
            "SLOTS": json.dumps(event.slots, default=str),
        }
        values |= {
            "SLOT_" + re.sub(r"\W", "_", name, flags=re.ASCII).upper(): value for name, value in event.slots.items()
        }
        environment = os.environ | {f"RTASR_{name}": str(value).replace("\0", "") for name, value in values.items()}
        with TemporaryFile() as data:  # a pipe would block us on a program that does not read it
            data.write(record.encode() + b"\n")
            data.seek(0)
            try:
                self.running.append(subprocess.Popen(self.program, stdin=data, stdout=2, env=environment))
            except OSError as error:
                note(f"cannot run {self.program[0]}: {error.strerror}")

import fcntl
import os
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rtasr.audio.files import read_audio
from rtasr.audio.microphone import Microphone
from rtasr.cli import complain, options
from rtasr.cli.meter import Meter
from rtasr.cli.output import note, note_unused
from rtasr.storage import Array, require
from rtasr.templates.recording import record_take
from rtasr.templates.store import Templates

MOST_REFUSED = 5  # in a row, from the microphone


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("word", nargs="?", metavar="WORD", help="the name that results will have")
    parser.add_argument("files", nargs="*", metavar="FILE", help="a take in each; without any, the microphone")
    parser.add_argument("--templates", required=True, metavar="FILE", help="made, or added to")
    parser.add_argument("--takes", type=int, default=3, help="to record from the microphone (3)")
    options.add_device(parser)
    other = parser.add_mutually_exclusive_group()
    other.add_argument("--list", action="store_true", help="print the words, with their numbers of takes")
    other.add_argument("--remove", action="store_true", help="forget WORD")
    other.add_argument("--negatives", nargs="+", metavar="FILE", help="refit the confidence so that these do not fire")


def run(args: Namespace) -> int:
    path = Path(args.templates)
    editing = args.list or args.remove or args.negatives
    require(not (editing and args.files), "--list, --remove and --negatives take no recordings of a word")
    require(not (args.word and (args.list or args.negatives)), "--list and --negatives are for all words; name none")
    if editing or args.files:
        note_unused(args, "unless a word is recorded from the microphone", "takes", "device", "channel")
    if args.list:
        for word, takes in Templates.load(path).words.items():
            print(f"{word}\t{takes}")
        return 0
    if args.negatives:
        with _editing(path) as templates:
            templates.refit(map(read_audio, args.negatives))
        return 0
    require(args.word and args.takes > 0, "name the word to enroll or remove, and at least one take")
    if args.remove:
        with _editing(path) as templates:
            templates.remove(args.word)
        return 0
    require(path.parent.is_dir(), f"{path}: its folder does not exist")
    complete = _from_files(args, path) if args.files else _from_microphone(args, path)
    if path.exists() and args.word in (templates := Templates.load(path)).words:
        note(
            f"{args.word!r} has {templates.words[args.word]} takes"
            + "; three are advised" * (templates.words[args.word] < 3)
        )
        for one, other in templates.similar(args.word):
            note(f"warning: {one!r} and {other!r} sound too alike to be told apart well")
    return int(not complete)


@contextmanager
def _editing(path: Path) -> Iterator[Templates]:
    """Under a lock on the folder, so that two enrolments at once lose no word."""
    folder = os.open(path.resolve().parent, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        templates = Templates.load(path) if path.exists() else Templates()
        yield templates
        templates.save(path)
    finally:
        os.close(folder)


def _added(path: Path, word: str, samples: Array, source: str) -> bool:
    refusal = None
    try:
        with _editing(path) as templates:
            refusal = source
            templates.add(word, samples)
            refusal = None
    except ValueError as error:
        if refusal is None:
            raise
        complain(ValueError(f"{refusal}: {error}"))
    return refusal is None


def _from_files(args: Namespace, path: Path) -> bool:
    takes = [(name, read_audio(name)) for name in args.files]
    results = [_added(path, args.word, samples, name) for name, samples in takes]
    return all(results)


def _from_microphone(args: Namespace, path: Path) -> bool:
    if path.exists():
        Templates.load(path)  # so that nobody speaks in vain
    done = refused = 0
    with Microphone(args.device, args.channel) as microphone, Meter() as meter:
        while done < args.takes and refused < MOST_REFUSED:
            note(f"say {args.word!r} ({done + 1} of {args.takes})")
            samples = record_take(microphone, lambda peak: meter.show(peak, ""))
            meter.clear()
            done, refused = (done + 1, 0) if _added(path, args.word, samples, "refused") else (done, refused + 1)
    return done == args.takes

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

import rtasr
from rtasr.audio.files import open_audio, open_pipe
from rtasr.audio.samples import RATE
from rtasr.cli import complain, options
from rtasr.cli.output import Output, add_output, note_guesses, note_unused
from rtasr.storage import Array, require


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="audio; - is standard input")
    options.add_recognizer(parser, several_models=True)
    add_output(parser)
    parser.add_argument("--rate", type=float, default=RATE, help="of raw 16-bit samples on standard input (16000)")
    parser.add_argument("--channels", type=int, default=1, help="of those (1)")
    methods = ["scores", "rover", "posteriors", "frame-error"]
    parser.add_argument("--combine", choices=methods, default="scores", help="how to combine several --model (scores)")


def run(args: Namespace) -> int:
    require(0 < args.channels <= 32, "--channels must be 1 to 32")
    target = options.target_of(args)
    output = Output(args)
    models = [rtasr.Model.load(one) for one in args.model or [None]]
    whole = args.combine != "scores"
    require(
        not (whole and (args.json or args.ctm or args.exec or args.keyword or args.templates)),
        f"--combine {args.combine} gives only the text of phrases, a grammar or dictation",
    )
    if whole:
        require(not (args.wake or args.wake_templates), f"--combine {args.combine} cannot wait for a wake word")
        note_unused(args, f"with --combine {args.combine}", "threshold", "compensation", "pause", "preset")
    if all(name != "-" and Path(name).is_file() for name in args.files):
        note_unused(args, "on files, only on raw samples from a pipe", "rate", "channels")
    settings: dict[str, Any] = options.recognizer_options(args) | {"model": models}
    recognizer = rtasr.Recognizer(target, **settings)
    note_guesses(recognizer.guessed)
    failed = False
    for name in _with_progress(args.files):
        recognizer.reset()
        try:
            with _opened(name, args) as blocks:
                if whole:
                    samples = np.concatenate([np.zeros(0, "f4"), *blocks])
                    print(rtasr.transcribe(samples, target, models, args.combine, lexicon=args.lexicon), flush=True)
                for event in () if whole else _events(recognizer, blocks):
                    output.show(event, name)
                    output.wait()
        except BrokenPipeError:
            raise
        except (OSError, ValueError) as error:
            complain(error)
            failed = True
    return int(failed)


@contextmanager
def _opened(name: str, args: Namespace) -> Iterator[Iterator[Array]]:
    with ExitStack() as stack:
        if name == "-":
            stdin: Any = sys.stdin.buffer
            yield stack.enter_context(open_pipe(stdin, args.rate, args.channels))
        elif Path(name).is_fifo():
            pipe = stack.enter_context(Path(name).open("rb"))
            yield stack.enter_context(open_pipe(pipe, args.rate, args.channels, name))
        else:
            yield stack.enter_context(open_audio(name))


def _events(recognizer: "rtasr.Recognizer", blocks: Iterable[Array]) -> Iterator["rtasr.Event"]:
    for block in blocks:
        yield from recognizer.feed(block)
    yield from recognizer.flush()


def _with_progress(names: list[str]) -> Iterator[str]:
    if len(names) < 2 or not sys.stderr.isatty():
        yield from names
        return
    from tqdm import tqdm

    for name in tqdm(names, unit="file", leave=False):
        with tqdm.external_write_mode(sys.stderr):
            yield name

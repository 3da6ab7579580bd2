from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path

from rtasr.cli import complain, options
from rtasr.cli.meter import Meter
from rtasr.cli.output import Output, add_output, note, note_guesses, note_unused
from rtasr.live import Session
from rtasr.recognizer import Recognizer
from rtasr.stream.listener import Verdict

LEAST_NEAR = 0.02  # confidence; ordinary talk is full of candidates below it
SAVED_KINDS = {None: ("final", "rejected"), "heard": ("final",), "rejected": ("rejected",)}


def configure(parser: ArgumentParser) -> None:
    options.add_recognizer(parser)
    options.add_device(parser)
    add_output(parser)
    parser.add_argument("--show-near", action="store_true", help="show wake words and keywords that nearly fired")
    parser.add_argument("--save", type=Path, metavar="DIR", help="keep each utterance there, with a manifest")
    parser.add_argument("--save-only", choices=["heard", "rejected"], help="(both)")


def run(args: Namespace) -> None:
    output, recognizer = Output(args), Recognizer(options.target_of(args), **options.recognizer_options(args))
    note_guesses(recognizer.guessed)
    journal, meter = None, Meter()
    if args.save:
        from rtasr.audio.journal import Journal

        journal = Journal(args.save)
    else:
        note_unused(args, "without --save", "save_only")
    if not (args.wake or args.wake_templates or args.keyword):
        note_unused(args, "without wake words or keywords; rejected commands are always shown", "show_near")
    elif args.show_near:
        recognizer.dialogue.on_verdict = partial(_show_near, meter, args.threshold)
    with Session(recognizer, args.device, args.channel) as session, meter:
        note(f"listening on {session.microphone.device.name}; Ctrl-C stops")
        text = ""
        while True:
            for event in session.poll():
                meter.clear()
                output.show(event)
                text = " ".join(filter(None, (event.wake, event.text))) if event.kind == "partial" else ""
                if journal and event.kind in SAVED_KINDS[args.save_only]:
                    try:
                        journal.add(event)
                    except OSError as error:  # a full disk is no reason to stop listening
                        complain(error)
            output.reap()
            meter.show(session.peak, text)


def _show_near(meter: Meter, threshold: float, verdict: Verdict, accepted: bool) -> None:
    event = verdict.event
    if not accepted and not event.reason and LEAST_NEAR <= event.confidence < threshold:  # a command's has a reason
        meter.clear()
        note(f"{event.start:.2f} s: nearly {event.text!r}, at {event.confidence:.2f} of the {threshold:g} needed")

from argparse import ArgumentParser, Namespace

from rtasr.cli import options
from rtasr.cli.meter import Meter
from rtasr.cli.output import Output, add_output, note, note_guesses
from rtasr.live import Session
from rtasr.recognizer import Recognizer


def configure(parser: ArgumentParser) -> None:
    options.add_recognizer(parser)
    options.add_device(parser)
    add_output(parser)


def run(args: Namespace) -> None:
    output, recognizer = Output(args), Recognizer(options.target_of(args), **options.recognizer_options(args))
    note_guesses(recognizer.guessed)
    with Session(recognizer, args.device, args.channel) as session, Meter() as meter:
        note(f"listening on {session.microphone.device.name}; Ctrl-C stops")
        text = ""
        while True:
            for event in session.poll():
                meter.clear()
                output.show(event)
                text = " ".join(filter(None, (event.wake, event.text))) if event.kind == "partial" else ""
            output.reap()
            meter.show(session.peak, text)

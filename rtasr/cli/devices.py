from argparse import ArgumentParser, Namespace

from rtasr.audio.devices import devices


def configure(parser: ArgumentParser) -> None:
    parser.epilog = "A star marks the default."


def run(args: Namespace) -> None:
    for device in devices():
        mark = "*" if device.default else " "
        print(f"{mark} {device.number}  {device.name}  ({device.channels} channels, {device.rate:g} Hz)")

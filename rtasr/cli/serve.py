from argparse import ArgumentParser, Namespace
from urllib.parse import urlsplit

import uvloop

from rtasr.cli import options
from rtasr.cli.output import note_guesses
from rtasr.serve.service import Limits, Service
from rtasr.storage import require

PORTS = {"tcp": 10300, "ws": 2700}


def configure(parser: ArgumentParser) -> None:
    options.add_recognizer(parser)
    parser.add_argument(
        "--uri", default="tcp://127.0.0.1:10300", help="tcp:// for Wyoming, ws:// for Vosk (%(default)s)"
    )
    parser.add_argument(
        "--zeroconf", nargs="?", const="", metavar="NAME", help="let Home Assistant discover the Wyoming server"
    )
    parser.add_argument(
        "--allow-origin",
        action="append",
        default=[],
        metavar="ORIGIN",
        help="a web page that may connect, such as https://example.org",
    )
    parser.add_argument("--max-clients", type=int, default=Limits.clients, help="(%(default)s)")
    parser.add_argument("--max-message", type=int, default=Limits.message, metavar="BYTES", help="(%(default)s)")
    parser.add_argument("--idle-timeout", type=float, default=Limits.idle, metavar="SECONDS", help="(%(default)s)")


def run(args: Namespace) -> None:
    uri = urlsplit(args.uri)
    require(uri.scheme in PORTS, f"--uri must look like tcp://HOST:PORT or ws://HOST:PORT, not {args.uri!r}")
    require(args.zeroconf is None or uri.scheme == "tcp", "--zeroconf is for Wyoming, on a tcp:// URI")
    host, port = uri.hostname or "127.0.0.1", PORTS[uri.scheme] if uri.port is None else uri.port
    limits = Limits(args.max_clients, args.max_message, args.idle_timeout)
    service = Service(options.target_of(args), options.recognizer_options(args), limits)
    note_guesses(service.guessed)
    if uri.scheme == "tcp":
        from rtasr.serve.wyoming import serve_wyoming

        uvloop.run(serve_wyoming(service, host, port, args.zeroconf))
    else:
        from rtasr.serve.vosk import serve_vosk

        uvloop.run(serve_vosk(service, host, port, args.allow_origin))

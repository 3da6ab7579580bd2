import asyncio
import signal
from argparse import ArgumentParser, Namespace
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import uvloop

import rtasr
from rtasr.cli import options
from rtasr.cli.house import add_home_assistant, grammar_of, home_assistant_of
from rtasr.cli.output import note_guesses, note_unused
from rtasr.serve.service import Limits, Service
from rtasr.storage import require

if TYPE_CHECKING:
    from rtasr.serve.home_assistant import HomeAssistant

PORTS = {"tcp": 10300, "ws": 2700}
Server = Callable[[], Awaitable[None]]


def configure(parser: ArgumentParser) -> None:
    options.add_recognizer(parser, required=False)
    add_home_assistant(parser)
    parser.add_argument(
        "--uri", default="tcp://127.0.0.1:10300", help="tcp:// for Wyoming, ws:// for Vosk (%(default)s)"
    )
    parser.add_argument(
        "--zeroconf", nargs="?", const="", metavar="NAME", help="let Home Assistant discover the Wyoming server"
    )
    parser.add_argument("--language", metavar="CODE", help="that Wyoming advertises for taught words (en)")
    parser.add_argument(
        "--fallback",
        metavar="URI",
        help="a Wyoming server, such as Whisper, that gets the audio of all that is no command",
    )
    parser.add_argument(
        "--fallback-timeout", type=float, default=10.0, metavar="SECONDS", help="to wait for its transcript (10)"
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
    scheme, host, port = _split("--uri", args.uri, *PORTS)
    for name in ("zeroconf", "fallback"):
        require(getattr(args, name) is None or scheme == "tcp", f"--{name} is for Wyoming, on a tcp:// URI")
    home, limits = home_assistant_of(args), Limits(args.max_clients, args.max_message, args.idle_timeout)
    target = None if home else options.target_of(args)
    require(home or target is not None, "give --home-assistant, --phrase, --grammar, --keyword, --templates or --lm")
    require(
        scheme == "ws" or not args.keyword or isinstance(target, rtasr.Keywords),
        "over Wyoming, --keyword needs a server of its own",
    )
    service = Service(target, options.recognizer_options(args), limits)
    server = (_wyoming if scheme == "tcp" else _vosk)(args, service, host, port)
    with suppress(asyncio.CancelledError):
        uvloop.run(_serve(args, service, server, home))


def _split(option: str, uri: str, *schemes: str) -> tuple[str, str, int]:
    parts, forms = urlsplit(uri), " or ".join(f"{scheme}://HOST:PORT" for scheme in schemes)
    require(parts.scheme in schemes, f"{option} must look like {forms}, not {uri!r}")
    return parts.scheme, parts.hostname or "127.0.0.1", PORTS[parts.scheme] if parts.port is None else parts.port


def _wyoming(args: Namespace, service: Service, host: str, port: int) -> Server:
    from rtasr.serve.fallback import Fallback
    from rtasr.serve.wyoming import Offer, serve_wyoming

    fallback = None
    if args.fallback:
        fallback = Fallback(*_split("--fallback", args.fallback, "tcp")[1:], args.fallback_timeout)
        local = fallback.host in (host, "127.0.0.1", "localhost")
        require(
            not (local and fallback.port == port), "--fallback is this server itself; give one of them another port"
        )
    else:
        note_unused(args, "without --fallback", "fallback_timeout")
    offer = Offer(service, args.language, fallback)
    note_unused(args, "over Wyoming", "allow_origin", "wake_timeout")
    if not offer.transcribes:
        note_unused(args, "over Wyoming, where each --keyword is a wake word", "wake", "wake_templates", "fallback")
    if not offer.uses_language:
        note_unused(args, "without taught words", "language")
    return partial(serve_wyoming, offer, host, port, args.zeroconf)


def _vosk(args: Namespace, service: Service, host: str, port: int) -> Server:
    from rtasr.serve.vosk import serve_vosk

    require(not args.home_assistant, "--home-assistant is for Wyoming, on a tcp:// URI")
    note_unused(args, "on a ws:// URI", "language", "fallback_timeout")
    return partial(serve_vosk, service, host, port, args.allow_origin)


async def _serve(args: Namespace, service: Service, server: Server, home: "HomeAssistant | None") -> None:
    if task := asyncio.current_task():  # a container's first process ignores SIGTERM unless it has a handler
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
    jobs = [server]
    if home:
        from rtasr.serve.following import HouseFollower

        follower = HouseFollower(home, service, partial(grammar_of, args))
        await follower.start()
        jobs.append(follower.follow)
    note_guesses(service.guessed)
    await asyncio.gather(*(job() for job in jobs))

"""The WebSocket protocol of vosk-server."""

import asyncio
import ipaddress
import json
import logging
import platform
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from http import HTTPStatus
from typing import Any
from urllib.parse import urlsplit

from websockets import CloseCode, ConnectionClosed
from websockets.asyncio.server import ServerConnection, serve
from websockets.http11 import Request, Response

from rtasr.events import Event
from rtasr.language.grammar import Grammar
from rtasr.language.pronouncer import WILDCARD, tokens
from rtasr.language.vocabulary import vocabulary
from rtasr.recognizer import Recognizer
from rtasr.serve.service import SMALL_MESSAGE, AudioFormat, Feeder, IdleTimer, Service, address, announce
from rtasr.storage import require

log = logging.getLogger(__name__)
DEFAULT_RATE = 8000  # as vosk-server has it
MOST_LISTED_WORDS = 2000
MOST_SPOKEN_WORDS = 20_000  # in all the readings of them: a long number has dozens
MOST_GUESSED_LETTERS = 2000
MOST_TEXT = 1 << 16  # characters in a text message
UNKNOWN = "[unk]"
_encode = json.JSONEncoder(ensure_ascii=False).encode


def _in_one_line(record: logging.LogRecord) -> bool:
    """The library prints a traceback for each stranger that knocks."""
    if record.exc_info:
        record.msg, record.args = "%s: %.200r", (record.getMessage(), str(record.exc_info[1]))
        record.exc_info = None
    return True


_socket_log = logging.getLogger(f"{__name__}.socket")
_socket_log.setLevel(logging.WARNING)
_socket_log.addFilter(_in_one_line)


class _Connection(ServerConnection):
    timer: IdleTimer | None = None  # while it waits for a message

    def data_received(self, data: bytes) -> None:
        if self.timer:  # a client that only pings is not idle
            self.timer.restart()
        super().data_received(data)

    async def converse(self, client: "_Client", idle: float) -> None:
        async with asyncio.timeout(idle) as timeout:
            timer = IdleTimer(timeout, idle)
            while not client.finished:
                try:
                    self.timer = timer
                    message = await self.recv()
                finally:
                    self.timer = None
                if not client.feeder or isinstance(message, str) or len(message) > SMALL_MESSAGE:
                    timer.stop()
                reply = await client.answer(message)
                timer.restart()
                if reply is not None:
                    await self.send(_encode(reply))


async def serve_vosk(service: Service, host: str, port: int, origins: Sequence[str] = ()) -> None:
    own_names = {name.lower() for name in ("localhost", host, platform.node(), f"{platform.node()}.local")}
    async with serve(
        partial(_handle, service),
        host,
        port,
        process_request=partial(_refuse_web_pages, {origin.rstrip("/").lower() for origin in origins}, own_names),
        create_connection=_Connection,
        logger=_socket_log,
        compression=None,
        max_size=service.limits.message,
        max_queue=4,
        ping_interval=None,
        close_timeout=1,
        backlog=service.limits.clients,
    ) as server:
        announce("ws", server.sockets)
        await asyncio.Future()


def _refuse_web_pages(
    allowed: set[str], own_names: set[str], socket: ServerConnection, request: Request
) -> Response | None:
    """A browser names its page as the Origin. Programs send none, or the server's own address, where no page is."""
    hosts = [host.lower() for host in request.headers.get_all("Host")]
    for origin in map(str.lower, request.headers.get_all("Origin")):
        if origin not in allowed and not (hosts == [origin.partition("://")[2]] and _is_ours(origin, own_names)):
            peer = address(socket.remote_address)
            log.warning("refused %s, which comes from %.200r; --allow-origin admits it", peer, origin)
            return socket.respond(HTTPStatus.FORBIDDEN, "This origin is not allowed.\n")
    return None


def _is_ours(origin: str, own_names: set[str]) -> bool:
    """Any other name may be a stranger's, pointed at this machine after the page has loaded (DNS rebinding)."""
    try:
        name = urlsplit(origin).hostname or ""
        return name in own_names or bool(ipaddress.ip_address(name))
    except ValueError:
        return False


async def _handle(service: Service, socket: Any) -> None:
    code, peer, idle = CloseCode.TRY_AGAIN_LATER, address(socket.remote_address), service.limits.idle
    try:
        with service.admitted():
            code = CloseCode.POLICY_VIOLATION
            await socket.converse(_Client(service), idle)
        return
    except ConnectionClosed as closed:
        if closed.sent and not closed.rcvd_then_sent and closed.sent.code != CloseCode.GOING_AWAY:
            log.warning("closing %s: %s", peer, closed.sent)  # the library's own refusal, as of a message too big
        return
    except (TimeoutError, ValueError, RecursionError) as error:
        reason = f"idle for {idle:g} s" if isinstance(error, TimeoutError) else str(error)
        log.warning("closing %s: %r", peer, reason)
    except Exception:
        code, reason = CloseCode.INTERNAL_ERROR, "an internal error; see the server's log"
        log.exception("closing %s after an internal error", peer)
    with suppress(TimeoutError):
        async with asyncio.timeout(1):
            await socket.close(code, reason.encode(errors="replace")[:120].decode(errors="ignore"))
    socket.transport.abort()


def _sayable(service: Service, words: Iterable[str]) -> tuple[str, ...]:
    """Leaves out the others, as vosk-server does. It counts the work as it goes, so a refusal comes early."""
    pronouncer = vocabulary(service.options["model"]).pronouncer(service.options.get("lexicon"))
    kept, dropped, spoken = [], [], 0
    for word in words:
        if word != WILDCARD and not pronouncer.can_say(word):
            dropped.append(word)
            continue
        kept.append(word)
        spoken += sum(map(len, pronouncer.readings(word)))
        require(spoken <= MOST_SPOKEN_WORDS, f"phrase_list can have at most {MOST_SPOKEN_WORDS} words when spelled out")
        guessed = sum(map(len, pronouncer.guessed))
        require(guessed <= MOST_GUESSED_LETTERS, "phrase_list has too many words that are not in the lexicon")
    if dropped:
        log.warning("left out of a phrase_list, as they cannot be pronounced: %.200r", dropped)
    return tuple(kept) or (WILDCARD,)


def _number(config: dict[str, Any], name: str, old: float) -> float:
    """vosk-server takes it as text too."""
    try:
        return float(config.get(name, old))
    except (TypeError, ValueError, OverflowError):
        raise ValueError(f"{name} must be a number") from None


@lru_cache(8)
def _word_loop(words: tuple[str, ...]) -> Grammar:
    return Grammar.loop(words)


class _Client:
    def __init__(self, service: Service) -> None:
        self.service, self.finished, self.partial, self.offset = service, False, "", 0.0
        self.rate, self.with_words, self.alternatives = float(DEFAULT_RATE), True, 0
        self.listed: tuple[str, ...] = ()
        self.feeder: Feeder | None = None

    async def answer(self, message: str | bytes) -> dict[str, Any] | None:
        if isinstance(message, bytes):
            self.feeder = self.feeder or Feeder(await self._recognizer(), AudioFormat(self.rate))
            events = await self.feeder.feed(message)
            for event in events:
                self.partial = event.text if event.kind == "partial" else ""
            ended = any(event.kind != "partial" for event in events)
            return self._result(events) if ended else {"partial": _spelled(self.partial)}
        require(len(message) <= MOST_TEXT, "the text message is too long")
        request = json.loads(message)
        require(
            isinstance(request, dict) and {"config", "eof", "reset"} & set(request), "expected config, eof or reset"
        )
        if "config" in request:
            await self._configure(request["config"])
            return None
        self.finished, self.partial = "eof" in request, ""
        result = self._result(self.feeder.recognizer.flush() if self.feeder else [])
        self.offset = self.feeder.seconds if self.feeder else 0
        return result

    async def _configure(self, config: Any) -> None:
        """`model` is a path on the server, and is not honoured."""
        require(isinstance(config, dict), "config must be an object")
        rate = AudioFormat(_number(config, "sample_rate", self.rate)).checked().rate
        most = _number(config, "max_alternatives", self.alternatives)
        require(0 <= most < 1e9, "max_alternatives must be 0 or more")
        listed = self.listed
        if "phrase_list" in config:
            phrases = config["phrase_list"] or []
            valid = isinstance(phrases, list) and all(isinstance(one, str) for one in phrases)
            require(valid, "phrase_list must be a list of text")
            words = sorted({word for phrase in phrases for word in tokens(phrase.replace(UNKNOWN, WILDCARD))})
            require(len(words) <= MOST_LISTED_WORDS, f"phrase_list can have at most {MOST_LISTED_WORDS} words")
            listed = await asyncio.to_thread(_sayable, self.service, words) if phrases else ()
        if (rate, listed) != (self.rate, self.listed):
            self.feeder, self.offset = None, 0
        self.rate = rate
        self.listed = listed
        self.alternatives = int(most)
        self.with_words = bool(config.get("words", self.with_words))

    async def _recognizer(self) -> Recognizer:
        if not self.listed:
            return self.service.recognizer(self.rate)
        return await asyncio.to_thread(self.service.recognizer, self.rate, target=_word_loop(self.listed))

    def _result(self, events: Sequence[Event]) -> dict[str, Any]:
        finals = [event for event in events if event.kind == "final"]
        text = _spelled(" ".join(event.text for event in finals))
        words = [
            {
                "word": _spelled(word.text),
                "start": round(word.start + self.offset, 3),
                "end": round(word.end + self.offset, 3),
            }
            | ({} if self.alternatives else {"conf": word.confidence})
            for event in finals
            for word in event.words
        ]
        result = {"text": text} | ({"result": words} if words and self.with_words else {})
        if not self.alternatives:
            return result
        rivals = finals[0].alternatives[1 : self.alternatives] if len(finals) == 1 else []
        best = result | {"confidence": min((event.confidence for event in finals), default=0.0)}
        return {"alternatives": [best, *({"text": _spelled(one.text), "confidence": one.confidence} for one in rivals)]}


def _spelled(text: str) -> str:
    return " ".join(UNKNOWN if word == WILDCARD else word for word in text.split()) if WILDCARD in text else text

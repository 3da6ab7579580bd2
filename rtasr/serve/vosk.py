"""The WebSocket protocol of vosk-server."""

import asyncio
import json
import logging
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

from websockets import CloseCode, ConnectionClosed, Origin
from websockets.asyncio.server import ServerConnection, serve

from rtasr.events import Event
from rtasr.language.grammar import Grammar
from rtasr.language.pronouncer import WILDCARD, tokens
from rtasr.recognizer import Recognizer
from rtasr.serve.service import Feeder, Service, announce
from rtasr.storage import require

log = logging.getLogger(__name__)
DEFAULT_RATE = 8000  # as vosk-server has it
MOST_LISTED_WORDS = 2000
MOST_TEXT = 1 << 16  # characters in a text message
UNKNOWN = "[unk]"
_encode = json.JSONEncoder(ensure_ascii=False).encode


async def serve_vosk(service: Service, host: str, port: int, origins: Sequence[str] = ()) -> None:
    logging.getLogger("websockets").setLevel(logging.CRITICAL)  # it prints a traceback for each stranger that knocks
    allowed = [None, *(Origin(origin.rstrip("/")) for origin in origins)]  # programs send no Origin; browsers always do
    handler, limits = partial(_handle, service), service.limits
    async with serve(
        handler,
        host,
        port,
        origins=allowed,
        compression=None,
        max_size=limits.message,
        max_queue=4,
        ping_interval=None,
        backlog=limits.clients,
    ) as server:
        announce("ws", server.sockets)
        await server.serve_forever()


async def _handle(service: Service, socket: ServerConnection) -> None:
    code, reason = CloseCode.TRY_AGAIN_LATER, ""
    with suppress(ConnectionClosed):
        try:
            with service.admitted():
                code, client = CloseCode.POLICY_VIOLATION, _Client(service)
                while not client.finished:
                    async with asyncio.timeout(service.limits.idle):
                        if (reply := await client.answer(await socket.recv())) is not None:
                            await socket.send(_encode(reply))
            return
        except TimeoutError:
            reason = f"idle for {service.limits.idle:g} s"
        except (ValueError, RecursionError) as error:
            reason = str(error)
        log.info("closing a client: %r", reason)
        with suppress(TimeoutError):
            async with asyncio.timeout(1):
                await socket.close(code, reason.encode(errors="replace")[:120].decode(errors="ignore"))
        socket.transport.abort()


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
            self.feeder = self.feeder or Feeder(await self._recognizer())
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
            self._configure(request["config"])
            return None
        self.finished, self.partial = "eof" in request, ""
        result = self._result(self.feeder.recognizer.flush() if self.feeder else [])
        self.offset = self.feeder.seconds if self.feeder else 0
        return result

    def _configure(self, config: Any) -> None:
        """`model` is a path on the server, and is not honoured."""
        require(isinstance(config, dict), "config must be an object")
        rate = config.get("sample_rate", self.rate)
        most = config.get("max_alternatives", self.alternatives)
        phrases = config.get("phrase_list")
        Feeder.check(rate := float(rate) if isinstance(rate, str) else rate)
        require(isinstance(most, int) and most >= 0, "max_alternatives must be a whole number")
        require(
            phrases is None or (isinstance(phrases, list) and all(isinstance(one, str) for one in phrases)),
            "phrase_list must be a list of text",
        )
        listed = (
            tuple(sorted({word for phrase in phrases for word in tokens(phrase.replace(UNKNOWN, WILDCARD))}))
            if phrases
            else self.listed
        )
        require(len(listed) <= MOST_LISTED_WORDS, f"phrase_list can have at most {MOST_LISTED_WORDS} words")
        if (rate, listed) != (self.rate, self.listed):
            self.feeder, self.offset = None, 0
        self.rate = rate
        self.listed = listed
        self.alternatives = most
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

"""The Wyoming protocol, as Home Assistant uses it for speech to text and for wake words."""

import asyncio
import ipaddress
import logging
from contextlib import suppress
from functools import partial
from typing import Any

from wyoming import info
from wyoming.asr import Transcript
from wyoming.error import Error
from wyoming.event import Event as Message
from wyoming.event import async_read_event, async_write_event
from wyoming.ping import Pong
from wyoming.wake import Detection, NotDetected

from rtasr import __version__
from rtasr.events import Event
from rtasr.language.arpa import LanguageModel
from rtasr.language.grammar import Keywords
from rtasr.language.pronouncer import WILDCARD
from rtasr.language.vocabulary import vocabulary
from rtasr.serve.service import Feeder, Service, announce
from rtasr.storage import require

log = logging.getLogger(__name__)
ABOUT: dict[str, Any] = {"attribution": info.Attribution("rtasr", ""), "installed": True, "version": __version__}


async def serve_wyoming(service: Service, host: str, port: int, zeroconf: str | None = None) -> None:
    server = await asyncio.start_server(
        partial(_handle, service, _Offer(service)), host, port, backlog=service.limits.clients
    )
    async with server:
        if zeroconf is not None:
            from wyoming.zeroconf import HomeAssistantZeroconf

            address, port = server.sockets[0].getsockname()[:2]
            require(
                not ipaddress.ip_address(address).is_loopback,
                "--zeroconf needs an address that others can reach, such as tcp://0.0.0.0:10300",
            )
            discovery = HomeAssistantZeroconf(
                port, zeroconf or None, None if ipaddress.ip_address(address).is_unspecified else address
            )
            await discovery.register_server()
        announce("tcp", server.sockets)
        await server.serve_forever()


class _Offer:
    """Keywords are a wake word service, any other target speech to text, and `wake` adds the one to the other."""

    def __init__(self, service: Service) -> None:
        wake: Any = service.target if isinstance(service.target, Keywords) else service.options.get("wake")
        self.transcribes = not isinstance(service.target, Keywords)
        self.names = [] if wake is None else wake.keywords if isinstance(wake, Keywords) else list(wake.words)
        self.wake = wake.anywhere() if hasattr(wake, "anywhere") else wake
        common = {"languages": [vocabulary(service.options["model"]).lexicon.language or "en"], **ABOUT}
        speech = [info.AsrModel("rtasr", description="voice commands", **common)]
        words = [info.WakeModel(name, description=name, phrase=name, **common) for name in self.names]
        plain: dict[str, Any] = {"prefers_auto_gain_enabled": False, "prefers_noise_reduction_enabled": False}
        self.info = info.Info(
            asr=[info.AsrProgram("rtasr", description="rtasr", models=speech, **plain, **ABOUT)] * self.transcribes,
            wake=[info.WakeProgram("rtasr", description="rtasr", models=words, **ABOUT)] * bool(words),
        ).event()


class _LimitedReader:
    """The library reads as many bytes as a header claims."""

    def __init__(self, reader: asyncio.StreamReader, most: int) -> None:
        self.readline, self._reader, self._most = reader.readline, reader, most

    async def readexactly(self, size: int) -> bytes:
        if size > self._most:
            raise OverflowError(f"a message can have at most {self._most} bytes")
        return await self._reader.readexactly(size)


async def _handle(service: Service, offer: _Offer, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    limited: Any = _LimitedReader(reader, service.limits.message)
    client = _Client(service, offer)
    try:
        with service.admitted():
            while True:
                async with asyncio.timeout(service.limits.idle):
                    if (message := await async_read_event(limited)) is None:
                        break
                    for reply in await client.answer(message):
                        await async_write_event(reply, writer)
    except (ConnectionError, TimeoutError, EOFError):
        writer.transport.abort()
    except (ValueError, OverflowError, KeyError, TypeError, AttributeError, RecursionError) as error:
        reason = str(error) if isinstance(error, ValueError | OverflowError) else f"a malformed message ({error!r:.80})"
        log.info("closing a client: %r", reason)
        with suppress(ConnectionError, TimeoutError):
            await asyncio.wait_for(async_write_event(Error(reason, "bad-request").event(), writer), 1)
    finally:
        writer.close()


class _Client:
    def __init__(self, service: Service, offer: _Offer) -> None:
        self.service, self.offer, self.waking = service, offer, not offer.transcribes
        self.names: Any = None
        self._begin()

    def _begin(self) -> None:
        self.feeder: Feeder | None = None
        self.format: tuple[Any, ...] = ()
        self.heard: list[str] = []
        self.answered = False

    async def answer(self, message: Message) -> list[Message]:
        if message.type == "audio-chunk":
            return await self._chunk(message)
        if message.type == "audio-stop":
            replies = (
                self._replies(self.feeder.recognizer.flush(), None)
                if self.feeder and (self.waking or not self.answered)
                else []
            )
            if not self.answered:
                replies.append((NotDetected() if self.waking else Transcript(" ".join(self.heard))).event())
            self._begin()
            return replies
        if message.type in ("transcribe", "detect"):
            self.waking, self.names = message.type == "detect", message.data.get("names")
            require(
                self.offer.wake is not None if self.waking else self.offer.transcribes,
                f"this server has nothing to {message.type} with",
            )
        if message.type in ("transcribe", "detect", "audio-start"):
            self._begin()
        elif message.type == "ping":
            return [Pong(message.data.get("text")).event()]
        return [self.offer.info] if message.type == "describe" else []

    async def _chunk(self, message: Message) -> list[Message]:
        data = message.data
        if (given := (data["rate"], data["width"], data["channels"])) != self.format:
            require(not self.format, "the audio's format changed without an audio-start")
            Feeder.check(*given)
            target = self.offer.wake if self.waking else self.service.target
            self.feeder = Feeder(self.service.recognizer(given[0], target=target, wake=None), *given[1:])
            self.format = given
        if self.answered and not self.waking:
            return []
        assert self.feeder
        return self._replies(await self.feeder.feed(message.payload or b""), data.get("timestamp"))

    def _replies(self, events: list[Event], timestamp: int | None) -> list[Message]:
        """A command is answered at once. Dictation waits for the audio to stop."""
        replies = []
        for event in (event for event in events if event.kind == "final"):
            if self.waking:
                if not self.names or event.text in self.names:
                    replies.append(
                        Detection(event.text, round(1000 * event.end) if timestamp is None else timestamp).event()
                    )
            elif isinstance(self.service.target, LanguageModel):
                self.heard.append(event.text)
            elif not replies and WILDCARD not in event.text.split():  # only text travels, and a wildcard has none
                replies.append(Transcript(event.text).event())
        self.answered |= bool(replies)
        return replies

"""The Wyoming protocol, as Home Assistant uses it for speech to text and for wake words."""

import asyncio
import ipaddress
import logging
import re
from contextlib import closing, suppress
from functools import partial
from typing import Any

from wyoming import info
from wyoming.asr import Transcript
from wyoming.error import Error
from wyoming.event import Event as Message
from wyoming.event import async_write_event
from wyoming.ping import Pong
from wyoming.wake import Detection, NotDetected

from rtasr import __version__
from rtasr.events import Event
from rtasr.language.grammar import Keywords
from rtasr.language.vocabulary import vocabulary
from rtasr.serve.fallback import Fallback
from rtasr.serve.service import SMALL_MESSAGE, AudioFormat, Feeder, IdleTimer, Order, Service, address, announce
from rtasr.serve.transcript import Transcription
from rtasr.serve.wire import MessageReader
from rtasr.storage import require

log = logging.getLogger(__name__)
ABOUT: dict[str, Any] = {"attribution": info.Attribution("rtasr", ""), "installed": True, "version": __version__}
LONGEST_PAUSE = 5.0  # seconds; the client says when the user has finished, so nothing is gained by ending sooner
MOST_KEPT_BYTES = 4 << 20  # of a request's audio, for the fallback: two minutes as Home Assistant sends it


class Offer:
    """Keywords are a wake word service, any other target speech to text, and `wake` adds the one to the other.

    `language` is advertised for taught words, and for a model that names none.
    """

    def __init__(self, service: Service, language: str | None = None, fallback: Fallback | None = None) -> None:
        wake: Any = service.target if isinstance(service.target, Keywords) else service.options.get("wake")
        self.service, self.fallback, self.transcribes = service, fallback, not isinstance(service.target, Keywords)
        names = [] if wake is None else wake.keywords if isinstance(wake, Keywords) else list(wake.words)
        self.names = {_plain(name): name for name in names}
        self.wake = wake.anywhere() if _is_taught(wake) else wake
        of_model = vocabulary(service.options["model"]).lexicon.language

        def about(target: Any) -> dict[str, Any]:
            chosen = language or of_model if _is_taught(target) else of_model or language
            return {"languages": [chosen or "en"], **ABOUT}

        speech = [info.AsrModel("rtasr", description="voice commands", **about(service.target))]
        words = [info.WakeModel(name, description=name, phrase=name, **about(wake)) for name in names]
        plain: dict[str, Any] = {"prefers_auto_gain_enabled": False, "prefers_noise_reduction_enabled": False}
        self.info = info.Info(
            asr=[info.AsrProgram("rtasr", description="rtasr", models=speech, **plain, **ABOUT)] * self.transcribes,
            wake=[info.WakeProgram("rtasr", description="rtasr", models=words, **ABOUT)] * bool(words),
        ).event()
        self.uses_language = _is_taught(service.target) or _is_taught(wake) or not of_model


def _is_taught(target: Any) -> bool:
    return hasattr(target, "anywhere")  # Templates, whose code loads only for those who use them


def _plain(name: str) -> str:
    """Clients write "Kitchen Light" as kitchen_light."""
    return " ".join(re.split(r"[\s_,.!?-]+", name.casefold())).strip()


async def serve_wyoming(offer: Offer, host: str, port: int, zeroconf: str | None = None) -> None:
    server = await asyncio.start_server(partial(_handle, offer), host, port, backlog=offer.service.limits.clients)
    with closing(server):  # not `async with`, which waits for the clients to leave
        if zeroconf is not None:
            from wyoming.zeroconf import HomeAssistantZeroconf

            bound, port = server.sockets[0].getsockname()[:2]
            require(
                not ipaddress.ip_address(bound).is_loopback,
                "--zeroconf needs an address that others can reach, such as tcp://0.0.0.0:10300",
            )
            discovery = HomeAssistantZeroconf(
                port, zeroconf or None, None if ipaddress.ip_address(bound).is_unspecified else bound
            )
            await discovery.register_server()
        announce("tcp", server.sockets)
        await asyncio.Future()


async def _handle(offer: Offer, stream: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    peer, limits = address(writer.get_extra_info("peername")), offer.service.limits
    with closing(writer), suppress(asyncio.CancelledError):  # asyncio would print a traceback for it at Ctrl-C
        try:
            with offer.service.admitted():
                await _converse(_Client(offer), MessageReader(stream, limits.message), writer, limits.idle)
            return
        except (ConnectionError, TimeoutError, EOFError) as error:
            if isinstance(error, TimeoutError):
                log.info("closing %s: idle for %g s", peer, limits.idle)
            writer.transport.abort()
            return
        except ValueError as error:
            log.warning("closing %s: %r", peer, str(error))
            farewell = Error(str(error), "bad-request")
        except Exception:
            log.exception("closing %s after an internal error", peer)
            farewell = Error("an internal error; see the server's log", "internal-error")
        with suppress(ConnectionError, TimeoutError):
            await asyncio.wait_for(_send(writer, farewell.event()), 1)


async def _converse(client: "_Client", reader: MessageReader, writer: asyncio.StreamWriter, idle: float) -> None:
    async with asyncio.timeout(idle) as timeout:
        timer = IdleTimer(timeout, idle)
        while (message := await reader.read()) is not None:
            if message.type != "audio-chunk" or len(message.payload or b"") > SMALL_MESSAGE:
                timer.stop()
            for reply in await client.answer(message):
                timer.restart()
                await _send(writer, reply)
            timer.restart()


async def _send(writer: asyncio.StreamWriter, message: Message) -> None:
    if writer.is_closing():  # uvloop raises RuntimeError on writing
        raise ConnectionResetError
    await async_write_event(message, writer)


class _Borrower(Feeder):
    def __init__(self, service: Service, order: Order, form: AudioFormat) -> None:
        super().__init__(service.lend(order), form)
        self.service, self.order = service, order

    def finish(self) -> list[Event]:
        events = self.recognizer.flush()
        self.service.give_back(self.order, self.recognizer)
        return events


class _Transcribing:
    """One request for speech to text, which is answered when its audio stops."""

    def __init__(self, offer: Offer, language: str | None) -> None:
        self.offer, self.language = offer, language
        self.transcription = Transcription(offer.service.target)  # kept, since the house may change meanwhile
        self.audio = bytearray() if offer.fallback else None
        self.feeder: _Borrower | None = None

    async def feed(self, form: AudioFormat, data: bytes, timestamp: int | None) -> list[Message]:
        service, target = self.offer.service, self.transcription.target
        if self.audio is not None:
            self.audio += data
            if len(self.audio) > MOST_KEPT_BYTES:
                log.warning("a request is too long for the fallback: it has over %d bytes", MOST_KEPT_BYTES)
                self.audio = None
        if target is not None:
            if not self.feeder:
                pause = service.options.get("pause") or (None if hasattr(target, "ngrams") else LONGEST_PAUSE)
                self.feeder = _Borrower(service, Order(target, form.rate, pause), form)
            self.transcription.add(await self.feeder.feed(data))
        return []

    async def stop(self, form: AudioFormat | None) -> list[Message]:
        if self.feeder:
            self.transcription.add(self.feeder.finish())
        text, silent = self.transcription.text(), self.feeder and not self.transcription.utterances
        if not text and not silent and self.offer.fallback and self.audio and form:
            text = await self.offer.fallback.transcribe(bytes(self.audio), form, self.language)
        return [Transcript(text).event()]


class _Detecting:
    """One request for wake words, each of which is reported at once, under the name that it was asked for by."""

    def __init__(self, offer: Offer, names: list[str]) -> None:
        self.offer, self.detected = offer, False
        self.names = {_plain(name): name for name in names} or offer.names
        self.feeder: _Borrower | None = None
        if unknown := [name for name in names if _plain(name) not in offer.names]:
            log.warning("a client asks for the wake words %.200r, but there are only %r", unknown, [*offer.names])

    async def feed(self, form: AudioFormat, data: bytes, timestamp: int | None) -> list[Message]:
        if not self.feeder:
            service = self.offer.service
            self.feeder = _Borrower(service, Order(self.offer.wake, form.rate, service.options.get("pause")), form)
        return self._detections(await self.feeder.feed(data), timestamp)

    async def stop(self, form: AudioFormat | None) -> list[Message]:
        detections = self._detections(self.feeder.finish(), None) if self.feeder else []
        return detections if self.detected else [NotDetected().event()]

    def _detections(self, events: list[Event], timestamp: int | None) -> list[Message]:
        found = [
            Detection(name, round(1000 * event.end) if timestamp is None else timestamp).event()
            for event in events
            if event.kind == "final" and (name := self.names.get(_plain(event.text)))
        ]
        self.detected |= bool(found)
        return found


class _Client:
    def __init__(self, offer: Offer) -> None:
        self.offer, self.waking = offer, not offer.transcribes
        self.names: list[str] = []
        self.language: str | None = None
        self.request: _Transcribing | _Detecting | None = None
        self.form: AudioFormat | None = None

    async def answer(self, message: Message) -> list[Message]:
        data = message.data
        if message.type == "audio-chunk":
            given: Any = data.get("rate"), data.get("width"), data.get("channels")
            self.form = self.form or AudioFormat(*given).checked()
            require(given == self.form, "the audio's format changed without an audio-start")
            return await self._request().feed(self.form, message.payload or b"", data.get("timestamp"))
        if message.type == "audio-stop":
            request, form = self._request(), self.form
            self.request = self.form = None
            return await request.stop(form)
        if message.type in ("transcribe", "detect"):
            self._choose(message)
        if message.type in ("transcribe", "detect", "audio-start"):
            self.request = self.form = None
        elif message.type == "ping":
            return [Pong(data.get("text")).event()]
        return [self.offer.info] if message.type == "describe" else []

    def _choose(self, message: Message) -> None:
        self.waking, self.language = message.type == "detect", message.data.get("language")
        offered = self.offer.wake is not None if self.waking else self.offer.transcribes
        require(offered, f"this server has nothing to {message.type} with")
        self.names = message.data.get("names") or []
        valid = isinstance(self.names, list) and all(isinstance(name, str) for name in self.names)
        require(valid, "names must be a list of text")

    def _request(self) -> _Transcribing | _Detecting:
        if not self.request:
            offer = self.offer
            self.request = _Detecting(offer, self.names) if self.waking else _Transcribing(offer, self.language)
        return self.request

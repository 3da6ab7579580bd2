"""Hands an utterance to another Wyoming speech-to-text server."""

import asyncio
import logging
from dataclasses import dataclass

from wyoming.asr import Transcribe
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.event import async_write_event

from rtasr.serve.service import AudioFormat
from rtasr.serve.wire import MessageReader
from rtasr.storage import require

log = logging.getLogger(__name__)
CHUNK_SAMPLES = 4096
MOST_REPLY_BYTES = 1 << 20


@dataclass(frozen=True)
class Fallback:
    host: str
    port: int
    timeout: float  # seconds, from connecting to the transcript

    def __post_init__(self) -> None:
        require(self.timeout > 0, "the fallback's timeout must be positive")

    async def transcribe(self, audio: bytes, form: AudioFormat, language: str | None) -> str:
        """Empty, with the cause logged, if the server is dead, slow or broken."""
        try:
            async with asyncio.timeout(self.timeout):
                return await self._ask(audio, form, language)
        except (OSError, EOFError, ValueError) as error:
            cause = f"no answer in {self.timeout:g} s" if isinstance(error, TimeoutError) else error
            log.warning("the fallback at %s:%d failed: %s", self.host, self.port, cause)
            return ""

    async def _ask(self, audio: bytes, form: AudioFormat, language: str | None) -> str:
        stream, writer = await asyncio.open_connection(self.host, self.port)
        try:
            size, rate = CHUNK_SAMPLES * form.frame_bytes, round(form.rate)
            chunks = (
                AudioChunk(rate, form.width, form.channels, audio[at : at + size]) for at in range(0, len(audio), size)
            )
            start = AudioStart(rate, form.width, form.channels)
            for sent in (Transcribe(language=language), start, *chunks, AudioStop()):
                await async_write_event(sent.event(), writer)
            reader = MessageReader(stream, MOST_REPLY_BYTES)
            while message := await reader.read():
                text = message.data.get("text")
                require(message.type != "error", f"it answered {text!r:.200}")
                if message.type == "transcript" and isinstance(text, str):
                    return text.strip()
            raise EOFError("it hung up without a transcript")
        finally:
            writer.transport.abort()

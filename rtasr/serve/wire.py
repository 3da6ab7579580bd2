"""Reads Wyoming's messages from a peer that may be broken."""

import asyncio
from typing import Any

from wyoming.event import Event as Message
from wyoming.event import async_read_event

from rtasr.storage import require


class MessageReader:
    """The library reads as many bytes as a header claims, and takes what it cannot parse for the end of the stream."""

    def __init__(self, stream: asyncio.StreamReader, most_bytes: int) -> None:
        self._stream, self._most_bytes, self._ended = stream, most_bytes, False

    async def read(self) -> Message | None:
        """None at the end of the stream. Raises ValueError for what is no message."""
        reader: Any = self
        try:
            message = await async_read_event(reader)
        except OverflowError as error:
            raise ValueError(str(error)) from None
        except (KeyError, TypeError, AttributeError, RecursionError) as error:
            raise ValueError(f"a malformed message ({error!r:.80})") from None
        require(message or self._ended, "this is not the Wyoming protocol")
        require(not message or isinstance(message.data, dict), "a message's data must be an object")
        return message

    async def readline(self) -> bytes:
        line = await self._stream.readline()
        self._ended = not line
        return line

    async def readexactly(self, size: int) -> bytes:
        if size > self._most_bytes:
            raise OverflowError(f"a message can have at most {self._most_bytes} bytes")
        return await self._stream.readexactly(size)

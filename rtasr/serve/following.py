"""Keeps a service listening for the house as it is now."""

import asyncio
import ctypes
import gc
import logging
from collections.abc import Callable

from rtasr.language.grammar import Grammar
from rtasr.language.house import House
from rtasr.serve.home_assistant import HomeAssistant, Refused
from rtasr.serve.service import Service

log = logging.getLogger(__name__)


class HouseFollower:
    def __init__(self, home: HomeAssistant, service: Service, grammar_of: Callable[[House], Grammar]) -> None:
        self._houses, self._service, self._grammar_of = home.houses(), service, grammar_of
        self._house: House | None = None

    async def start(self) -> None:
        """Makes the first attempt. A refusal or a mistake in the sentences raises ValueError."""
        await self._take(await anext(self._houses))

    async def follow(self) -> None:
        """Whatever goes wrong from now on, the last house is still served."""
        try:
            async for house in self._houses:
                try:
                    await self._take(house)
                except (ValueError, OSError) as error:
                    log.error("the house has changed, but cannot be used as it is: %s", error)
        except Refused as error:
            log.error("%s, and start rtasr again; until then, changes to the house are not followed", error)
        except Exception:
            log.exception("changes to the house are no longer followed, after an internal error")

    async def _take(self, house: House | None) -> None:
        if house is None or house == self._house:
            return
        self._house = house
        await asyncio.to_thread(lambda: self._service.set_target(self._grammar_of(house)))
        _release_memory()
        counts = len(house.entities), len(house.areas), len(house.floors), len(house.triggers)
        log.info("the house has %d entities, %d names of areas, %d of floors and %d sentence triggers", *counts)


def _release_memory() -> None:
    """The last house and the work of compiling this one are tens of megabytes, which glibc would keep."""
    gc.collect()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)

"""Reads a house from Home Assistant's WebSocket API, and follows its changes."""

import asyncio
import json
import logging
import ssl
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager, suppress
from itertools import count
from typing import Any
from urllib.parse import urlsplit

from websockets import WebSocketException
from websockets.asyncio.client import ClientConnection, connect

from rtasr.language.house import Entity, House
from rtasr.storage import require

log = logging.getLogger(__name__)
_socket_log = logging.getLogger(f"{__name__}.socket")
_socket_log.setLevel(logging.CRITICAL)  # at the debug level, the library would log the token
Record = Mapping[str, Any]
CHANGES = (
    *(f"{kind}_registry_updated" for kind in ("entity", "device", "area", "floor")),
    "automation_reloaded",
    "homeassistant_started",
)
NEWER_COMMANDS: dict[str, Any] = {
    "conversation/prepare": None,
    "conversation/sentences/list": {"trigger_sentences": []},
    "config/floor_registry/list": [],
}
MOST_MESSAGE_BYTES = 256 << 20  # all states come in one
# In seconds.
CONNECT_TIMEOUT, REPLY_TIMEOUT = 5, 30
RETRY = 2.0
SETTLE = 0.3  # for a burst of changes to end, and for the states to follow the registry
REFRESH = 60  # some changes have no event, such as exposing an entity that is in no registry


class Refused(ValueError):
    """Trying again would not help, and failed logins can get an address banned."""


class HomeAssistant:
    def __init__(self, url: str, token: str) -> None:
        parts = urlsplit(url)
        require(not parts.username and not parts.query, "give Home Assistant's URL with no user, password or query")
        schemes = {"http": "ws", "https": "wss", "ws": "ws", "wss": "wss"}
        valid = parts.scheme in schemes and parts.hostname and parts.port != 0
        require(valid, f"Home Assistant's URL must look like http://homeassistant.local:8123, not {url!r}")
        path = parts.path.rstrip("/").removesuffix("/api/websocket")
        self.url, self._token = url, token
        self._socket_url = f"{schemes[parts.scheme]}://{parts.netloc}{path}/api/websocket"

    async def house(self) -> House:
        """As it is now. Raises OSError if Home Assistant is out of reach, and Refused."""
        async with self._connected() as api:
            return await _read_house(api)

    async def houses(self) -> AsyncIterator[House | None]:
        """The house whenever it may have changed, and None each time that Home Assistant is out of reach."""
        fault = None
        while True:
            try:
                async with self._connected() as api:
                    for event in CHANGES:
                        await api.call("subscribe_events", event_type=event)
                    while True:
                        house = await _read_house(api)
                        if fault:
                            log.info("Home Assistant is back")
                        fault = None
                        yield house
                        await api.wait_for_change()
            except OSError as error:
                if str(error) != fault:
                    log.warning("%s; trying again every %g s", fault := str(error), RETRY)
            yield None
            await asyncio.sleep(RETRY)

    @asynccontextmanager
    async def _connected(self) -> AsyncIterator["_Api"]:
        try:
            async with connect(
                self._socket_url,
                open_timeout=CONNECT_TIMEOUT,
                close_timeout=1,
                max_size=MOST_MESSAGE_BYTES,
                proxy=None,
                logger=_socket_log,
            ) as socket:
                api = _Api(socket)
                await api.log_in(self._token)
                yield api
        except ssl.SSLCertVerificationError as error:
            cause = f"{error.verify_message}; SSL_CERT_FILE can name your own authority's certificate"
            raise Refused(f"cannot verify the certificate of {self.url}: {cause}") from None
        except (OSError, EOFError, WebSocketException, json.JSONDecodeError) as error:
            raise OSError(f"cannot reach Home Assistant at {self.url}: {str(error) or 'no answer'}") from None


class _Api:
    def __init__(self, socket: ClientConnection) -> None:
        self._socket, self._ids, self._changed = socket, count(1), False

    async def log_in(self, token: str) -> None:
        if (await self._receive()).get("type") != "auth_required":
            raise OSError("what answers there is not Home Assistant")
        await self._socket.send(json.dumps({"type": "auth", "access_token": token}))
        if (await self._receive()).get("type") != "auth_ok":
            raise Refused("Home Assistant refuses the token; make a long-lived access token in your profile")

    async def call(self, command: str, **arguments: Any) -> Any:
        """A command that older versions lack gives its entry in NEWER_COMMANDS."""
        number = next(self._ids)
        await self._socket.send(json.dumps({"id": number, "type": command, **arguments}))
        while (reply := await self._receive()).get("id") != number or reply["type"] != "result":
            self._changed = True  # all else is an event
        if reply["success"]:
            return reply["result"]
        if reply["error"]["code"] == "unknown_command" and command in NEWER_COMMANDS:
            return NEWER_COMMANDS[command]
        if reply["error"]["code"] == "unauthorized":
            raise Refused("the token must be an administrator's: Home Assistant shows others no exposed entities")
        raise OSError(f"{command} failed: {reply['error'].get('message')}")

    async def wait_for_change(self) -> None:
        if not self._changed:
            with suppress(TimeoutError):
                await self._receive(REFRESH)
        await asyncio.sleep(SETTLE)
        await self.call("get_config")  # takes in the events of that burst
        self._changed = False

    async def _receive(self, timeout: float = REPLY_TIMEOUT) -> Record:
        async with asyncio.timeout(timeout):
            return json.loads(await self._socket.recv())


async def _read_house(api: _Api) -> House:
    if (await api.call("get_config")).get("state", "RUNNING") != "RUNNING":  # it would show only a part of the house
        raise OSError("it is starting or stopping")
    await api.call("conversation/prepare", language="en")  # makes it decide which new entities are exposed
    exposure = (await api.call("homeassistant/expose_entity/list"))["exposed_entities"]
    exposed = {entity for entity, assistants in exposure.items() if assistants.get("conversation")}
    states = [state for state in await api.call("get_states") if state["entity_id"] in exposed]
    entries = await api.call("config/entity_registry/get_entries", entity_ids=sorted(exposed))
    on_devices = any(entry and entry.get("device_id") for entry in entries.values())
    devices = {one["id"]: one for one in await api.call("config/device_registry/list")} if on_devices else {}
    entities = [
        Entity(
            _tidy(entity_names(state, entries.get(state["entity_id"]), devices)),
            state["entity_id"].partition(".")[0],
            state["attributes"].get("device_class"),
        )
        for state in sorted(states, key=lambda state: state["entity_id"])
    ]
    return House(
        tuple(entity for entity in entities if entity.names),
        _place_names(await api.call("config/area_registry/list")),
        _place_names(await api.call("config/floor_registry/list")),
        _tidy((await api.call("conversation/sentences/list"))["trigger_sentences"]),
    )


def entity_names(state: Record, entry: Record | None, devices: Mapping[str, Record]) -> list[str]:
    """Those that Assist knows it by."""
    shown = state["attributes"].get("friendly_name") or state["entity_id"].partition(".")[2].replace("_", " ")
    if not entry:
        return [str(shown)]
    if "next_name_part" not in entry:  # an older Home Assistant
        return [str(shown), *filter(None, entry["aliases"])]
    parts = [entry["original_name"] if entry["name"] is None else entry["name"]]
    owner = entry
    while (link := owner.get("next_name_part")) in ("device", "parent_device"):
        owner = devices.get(owner[f"{link}_id"], {})
        parts.insert(0, owner.get("name_by_user") or owner.get("name"))
    return [" ".join(filter(None, parts)) if alias is None else alias for alias in entry["aliases"]]


def _place_names(places: Iterable[Record]) -> tuple[str, ...]:
    return _tidy(name for place in places for name in (place["name"], *place["aliases"]))


def _tidy(names: Iterable[str]) -> tuple[str, ...]:
    """Aliases come as a set, in any order."""
    return tuple(sorted({name.strip() for name in names} - {""}))

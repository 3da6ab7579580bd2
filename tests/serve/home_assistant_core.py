"""Runs a real Home Assistant core on loopback, under its own Python: `python home_assistant_core.py FOLDER PORT`.

It prints an administrator's token, and serves until its input is closed.
"""

import asyncio
import sys

from homeassistant import auth, bootstrap, config_entries, core, core_config, loader, setup
from homeassistant.components.network import util as network

INTEGRATIONS = (
    "homeassistant",
    "http",
    "websocket_api",
    "config",
    "template",
    "conversation",
    "automation",
    "assist_pipeline",
    "wyoming",
)
LIGHTS = ("Kitchen Light", "Porch Light")


def stay_on_loopback(event, arguments):
    """It would listen on all addresses if its port were taken."""
    if (
        event in ("socket.bind", "socket.connect")
        and isinstance(arguments[1], tuple)
        and arguments[1][0] != "127.0.0.1"
    ):
        raise PermissionError(f"{arguments[1]} is not loopback")


async def main(folder, port):
    hass = core.HomeAssistant(folder)
    hass.config.skip_pip = True
    loader.async_setup(hass)
    lights = [{"name": name, "unique_id": name, "turn_on": [], "turn_off": []} for name in LIGHTS]
    trigger = {"trigger": "conversation", "command": "make it (warmer|cosy)"}
    configuration = {
        "http": {"server_host": ["127.0.0.1"], "server_port": port},
        "template": [{"light": lights}],
        "automation": [{"triggers": [trigger], "actions": [{"set_conversation_response": "Warming up"}]}],
    }
    hass.config_entries = config_entries.ConfigEntries(hass, configuration)
    await bootstrap.async_load_base_functionality(hass)
    hass.auth = await auth.auth_manager_from_config(hass, [], [])
    await core_config.async_process_ha_core_config(hass, {"language": "en", "country": "US", "time_zone": "UTC"})
    for name in INTEGRATIONS:
        assert await setup.async_setup_component(hass, name, configuration), name
    await hass.async_start()
    await hass.async_block_till_done()
    owner = await hass.auth.async_create_user("owner", group_ids=["system-admin"])
    refresh = await hass.auth.async_create_refresh_token(owner, "http://127.0.0.1/")
    print(hass.auth.async_create_access_token(refresh), flush=True)
    await asyncio.to_thread(sys.stdin.read)
    await hass.async_stop()


if __name__ == "__main__":
    sys.addaudithook(stay_on_loopback)
    network.async_get_source_ip = lambda target: "127.0.0.1"  # it would find it by connecting a socket outward
    asyncio.run(main(sys.argv[1], int(sys.argv[2])))

"""What can go wrong with Home Assistant, on a stand-in. test_real_home_assistant.py has a real one."""

import asyncio
import json
import logging
import os
import ssl
import subprocess
import threading
from contextlib import contextmanager, suppress

import pytest
from websockets import ConnectionClosed
from websockets.sync.server import serve as serve_websocket

from rtasr.language.house import Entity, House
from rtasr.serve.home_assistant import HomeAssistant, entity_names
from tests.helpers import run
from tests.serve.conftest import free_port
from tests.serve.test_wyoming import transcript

TOKEN = "a.secret.token"


def replies(name):
    states = {"light.a": name, "lock.hidden": "Back Door"}
    return {
        "get_config": {"state": "RUNNING"},
        "subscribe_events": None,
        "get_states": [{"entity_id": key, "attributes": {"friendly_name": one}} for key, one in states.items()],
        "homeassistant/expose_entity/list": {
            "exposed_entities": {"light.a": {"conversation": True}, "lock.hidden": {"cloud.alexa": True}}
        },
        "config/entity_registry/get_entries": {"light.a": {"aliases": ["Lamp"]}},
        "config/area_registry/list": [{"name": "Hall", "aliases": []}],
    }


@contextmanager
def stand_in(port, name="Kitchen Light", **options):
    """An older Home Assistant, with no floors or sentence triggers."""
    sockets = []

    def handle(socket):
        sockets.append(socket)
        with suppress(ConnectionClosed):
            socket.send('{"type": "auth_required"}')
            valid = json.loads(socket.recv())["access_token"] == TOKEN
            socket.send(json.dumps({"type": "auth_ok" if valid else "auth_invalid"}))
            for request in map(json.loads, socket):
                known, reply = request["type"] in replies(name), {"id": request["id"], "type": "result"}
                reply |= {"result": replies(name)[request["type"]]} if known else {"error": {"code": "unknown_command"}}
                socket.send(json.dumps(reply | {"success": known}))

    with serve_websocket(handle, "127.0.0.1", port, logger=logging.Logger("silent", 99), **options) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield
        for socket in sockets:
            socket.close()


def test_only_what_is_exposed_to_assist_is_read_and_the_token_is_in_no_log(caplog):
    caplog.set_level(logging.DEBUG)
    with stand_in(port := free_port()):
        house = asyncio.run(HomeAssistant(f"http://127.0.0.1:{port}/", TOKEN).house())
    assert house == House((Entity(("Kitchen Light", "Lamp"), "light"),), ("Hall",))
    assert TOKEN not in caplog.text


@pytest.mark.parametrize(
    ("entry", "names"),
    [
        (None, ["Shown"]),
        ({"aliases": ["Lamp"]}, ["Shown", "Lamp"]),
        ({"aliases": [None, "Lamp"], "next_name_part": "area"}, ["Power", "Lamp"]),
        ({"aliases": [None], "next_name_part": "device", "name": "Fan"}, ["Strip Left Fan"]),
        ({"aliases": ["Lamp"], "next_name_part": "device"}, ["Lamp"]),
    ],
)
def test_an_entity_has_the_names_that_assist_gives_it(entry, names):
    devices = {
        "outlet": {"name": "1", "name_by_user": "Left", "next_name_part": "parent_device", "parent_device_id": "strip"},
        "strip": {"name": "Strip", "next_name_part": "area"},
    }
    entry = entry and {"name": None, "original_name": "Power", "device_id": "outlet"} | entry
    assert entity_names({"entity_id": "a.b", "attributes": {"friendly_name": "Shown"}}, entry, devices) == names


def test_it_starts_without_home_assistant_keeps_the_last_house_and_reconnects(serve, write):
    port = free_port()
    server = serve("tcp", f"--home-assistant=http://127.0.0.1:{port}", "--token-file", write("t", f"\ufeff{TOKEN}\r\n"))
    assert server.logged("cannot reach") and transcript(server, "turn on the kitchen light") == ""
    with stand_in(port):
        assert server.logged("the house has")
    assert server.logged("cannot reach", 2)
    assert transcript(server, "turn on the kitchen light").lower() == "turn on the kitchen light"
    with stand_in(port, "Reading Lamp"):
        assert server.logged("the house has", 2)
        assert transcript(server, "turn on the reading lamp").lower() == "turn on the reading lamp"


def test_a_wrong_token_and_an_unknown_certificate_are_refused(tmp_path, monkeypatch):
    key, certificate = tmp_path / "key", tmp_path / "certificate"
    request = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=home -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    (context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(certificate, key)
    with stand_in(port := free_port(), ssl=context):
        url = f"https://127.0.0.1:{port}"
        with pytest.raises(ValueError, match="cannot verify the certificate"):
            asyncio.run(HomeAssistant(url, TOKEN).house())
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        status, _, err = run("serve", "--home-assistant", url, env=os.environ | {"RTASR_HA_TOKEN": "mistyped"})
    assert status == 1 and "refuses the token" in err and "mistyped" not in err and err.count("\n") == 1

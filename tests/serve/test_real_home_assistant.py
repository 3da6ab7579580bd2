"""Against a real Home Assistant core, through its own Assist pipeline. tools/install_home_assistant.sh installs it."""

import http.client
import json
import os
import subprocess
from itertools import count
from pathlib import Path

import pytest
from websockets.sync.client import connect

from tests.helpers import pcm, scene
from tests.serve.conftest import free_port

FOLDER = Path(__file__).parents[2] / ".venv-home-assistant"
KITCHEN, PORCH = "light.kitchen_light", "light.porch_light"
pytestmark = pytest.mark.skipif(
    not (FOLDER / "installed").exists(), reason="needs Home Assistant and Python 3.14: tools/install_home_assistant.sh"
)


class Home:
    def __init__(self, port, token, socket):
        self.port, self.token, self.socket, self.ids = port, token, socket, count(1)
        socket.recv(60)
        socket.send(json.dumps({"type": "auth", "access_token": token}))
        assert self.receive()["type"] == "auth_ok"

    def receive(self):
        return json.loads(self.socket.recv(60))

    def call(self, command, **arguments):
        self.socket.send(json.dumps({"id": (number := next(self.ids)), "type": command, **arguments}))
        while (reply := self.receive())["id"] != number:
            pass
        assert reply["success"], reply
        return reply["result"]

    def post(self, path, **body):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        connection.request("POST", path, json.dumps(body), {"Authorization": f"Bearer {self.token}"})
        with connection.getresponse() as response:
            return json.load(response)

    def states(self):
        return {state["entity_id"]: state["state"] for state in self.call("get_states")}

    def use(self, server):
        flow = self.post("/api/config/config_entries/flow", handler="wyoming")
        made = self.post(f"/api/config/config_entries/flow/{flow['flow_id']}", host="127.0.0.1", port=server.port)
        assert made["type"] == "create_entry"
        unused = dict.fromkeys(["tts_engine", "tts_language", "tts_voice", "wake_word_entity", "wake_word_id"])
        english = dict.fromkeys(["language", "conversation_language", "stt_language"], "en")
        engines = {"conversation_engine": "conversation.home_assistant", "stt_engine": "stt.rtasr"}
        self.pipeline = self.call("assist_pipeline/pipeline/create", name="rtasr", **unused, **english, **engines)["id"]

    def say(self, *parts):
        """Returns Assist's answer, or its error code."""
        stages = {"start_stage": "stt", "end_stage": "intent"}
        self.call("assist_pipeline/run", pipeline=self.pipeline, input={"sample_rate": 16000}, **stages)
        handler = bytes([self.receive()["event"]["data"]["runner_data"]["stt_binary_handler_id"]])
        data, events = pcm(scene(0.5, *parts, 1)).tobytes(), {}
        for first in [*range(0, len(data), 1024), len(data)]:  # the empty one ends the stream
            self.socket.send(handler + data[first : first + 1024])
        while "run-end" not in events:
            event = self.receive()["event"]
            events[event["type"]] = event["data"]
        if "error" in events:
            return events["error"]["code"]
        return events["intent-end"]["intent_output"]["response"]["speech"]["plain"]["speech"]


@pytest.fixture
def home(tmp_path):
    port, script = free_port(), Path(__file__).with_name("home_assistant_core.py")
    arguments = [FOLDER / "bin" / "python", "-I", script, tmp_path, str(port)]
    with subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            token = process.stdout.readline().strip()
            with connect(f"ws://127.0.0.1:{port}/api/websocket", proxy=None, max_size=None) as socket:
                yield Home(port, token, socket)
        finally:
            process.kill()


def test_speech_runs_a_house_that_changes(serve, home):
    home.call("config/area_registry/create", name="Hall", aliases=["Corridor"])
    server = serve(
        "tcp", f"--home-assistant=http://127.0.0.1:{home.port}", env=os.environ | {"RTASR_HA_TOKEN": home.token}
    )
    assert server.logged("2 entities, 2 names of areas, 0 of floors and 1 sentence triggers")
    home.use(server)

    home.say("turn on the kitchen light")
    assert home.states()[KITCHEN] == "on" != home.states()[PORCH]
    assert home.say("make it warmer") == "Warming up"
    assert home.say("the train to the city was late again this morning") == "stt-no-text-recognized"

    home.say("kitchen light", 0.5, "off")  # the first half alone would turn it on
    assert home.states()[KITCHEN] == "off"

    assert home.say("turn on the reading lamp") == "stt-no-text-recognized"
    home.call("config/entity_registry/update", entity_id=PORCH, name="Reading Lamp")
    assert server.logged("the house has", 2)
    home.say("turn on the reading lamp")
    assert home.states()[PORCH] == "on"
    assert home.token not in "".join(server.log)

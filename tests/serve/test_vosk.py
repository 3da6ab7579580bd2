import asyncio
import json
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import soxr
import websocket
from websockets import ConnectionClosed
from websockets.sync.client import connect

from rtasr import Recognizer
from rtasr.serve.service import Limits, Service
from rtasr.serve.vosk import serve_vosk
from tests.helpers import PHRASES, RATE, hear, pcm, phrase_options, scene
from tests.serve.conftest import free_port


def converse(uri, *messages, **config):
    """As vosk-server's clients do: exactly one reply to each message but the config."""
    replies = []
    with connect(uri, proxy=None) as socket:
        if config:
            socket.send(json.dumps({"config": config}))
        for message in (*messages, '{"eof" : 1}'):
            data = message if isinstance(message, str) else pcm(message).tobytes()
            for piece in (
                [data] if isinstance(data, str) else (data[at : at + 3999] for at in range(0, len(data), 3999))
            ):
                socket.send(piece)
                replies.append(json.loads(socket.recv(20)))
        assert list(socket) == []
    return replies


def test_many_clients_each_get_the_librarys_results(serve, recognizer):
    uri = serve("ws", *phrase_options())
    streams = [scene(0.5, phrase, 0.6, "banana", 0.6, "lights on", 0.1) for phrase in PHRASES * 2]
    with ThreadPoolExecutor(10) as pool:
        answers = list(pool.map(lambda audio: converse(uri, audio, sample_rate=16000.0, model="/etc/passwd"), streams))
    for audio, replies in zip(streams, answers, strict=True):
        words = [
            {"word": w.text, "start": w.start, "end": w.end, "conf": w.confidence}
            for event in hear(recognizer, pcm(audio))
            for w in event.words
        ]
        assert [word for reply in replies for word in reply.get("result", [])] == words != []
        assert {"text": ""} in replies and any(reply.get("partial") for reply in replies)


def test_the_default_rate_reset_and_alternatives(serve):
    uri, narrow = serve("ws", *phrase_options()), soxr.resample(scene(0.5, "play some music"), RATE, 8000)
    first, second = [reply for reply in converse(uri, narrow, '{"reset": 1}', narrow) if "text" in reply]
    assert first["text"] == second["text"] == "play some music"
    assert second["result"][0]["start"] == pytest.approx(len(narrow) / 8000 + first["result"][0]["start"], abs=0.03)
    assert converse(uri, narrow, words=0)[-1] == {"text": "play some music"}
    best = converse(uri, narrow, max_alternatives="3")[-1]["alternatives"][0]
    assert best["text"] == "play some music" and set(best["result"][0]) == {"word", "start", "end"}


def test_the_words_of_a_phrase_list_recombine_until_it_is_emptied(serve):
    uri, audio = serve("ws", "--phrase=lights on"), scene(0.5, "open the door")
    listed = {"sample_rate": 16000, "phrase_list": ["the lights door", "open close 你好", "[unk]"]}
    assert converse(uri, audio, **listed)[-1]["text"] == "open the door" and uri.logged("pronounced: ['你好']")
    assert "door" not in converse(uri, audio, sample_rate=16000, phrase_list=["你好"])[-1]["text"]
    with connect(uri, proxy=None) as socket:
        for message in (listed, {"phrase_list": []}):
            socket.send(json.dumps({"config": message}))
        socket.send(pcm(scene(0.5, "lights on", 1.5)).tobytes())
        assert json.loads(socket.recv(20))["text"] == "lights on"


def test_a_phrase_list_is_limited_by_what_must_be_said(serve):
    uri = serve("ws", "--phrase=go")
    numbers = [str(123_456_789 + 7919 * step) for step in range(2000)]
    invented = ["zorb" + number[3:].translate(str.maketrans("0123456789", "aeioubdklm")) for number in numbers]
    for words in (numbers, invented):
        with pytest.raises(ConnectionClosed, match="phrase_list"):
            converse(uri, phrase_list=words)


def test_programs_are_served_and_web_pages_refused_unless_allowed(serve):
    uri = serve("ws", "--phrase=go", "--allow-origin=https://home.example")
    local, rebound = f"localhost:{uri.port}", f"evil.example:{uri.port}"

    def ask(**headers):
        client = websocket.create_connection(uri, 20, http_no_proxy=["*"], **headers)
        client.send_binary(b"\0\0")
        assert json.loads(client.recv()) == {"partial": ""}
        client.close()

    ask()  # this library sends the server's own address as its origin
    ask(host=local, origin=f"http://{local}")
    ask(origin="https://home.example")
    for headers in (
        {"origin": "http://127.0.0.1:1"},
        {"origin": "null"},
        {"host": rebound, "origin": f"http://{rebound}"},
    ):
        with pytest.raises(websocket.WebSocketBadStatusException, match="403"):
            ask(**headers)
        assert uri.logged(f"comes from {headers['origin']!r}")


def test_a_client_that_only_pings_stays_and_ctrl_c_is_quiet(serve):
    uri = serve("ws", "--phrase=go", "--idle-timeout=1")
    with connect(uri, proxy=None) as socket:
        for _ in range(15):
            socket.ping()
            time.sleep(0.1)
        socket.send(b"\0\0")
        assert json.loads(socket.recv(20)) == {"partial": ""}
        uri.process.send_signal(signal.SIGINT)
        assert uri.process.wait(30) == 130
    uri.reader.join()
    assert len(uri.log) == 1


def test_an_internal_error_is_logged(monkeypatch, caplog):
    async def main():
        server = asyncio.create_task(serve_vosk(service, "127.0.0.1", port := free_port()))
        while "serving on" not in caplog.text:
            await asyncio.sleep(0.01)
        with pytest.raises(ConnectionClosed, match="1011"):
            await asyncio.to_thread(converse, f"ws://127.0.0.1:{port}", scene(0.1))
        server.cancel()

    service = Service(["go"], {}, Limits())
    monkeypatch.setattr(Recognizer, "feed", lambda *_: {}["a bug"])
    caplog.set_level("INFO")
    asyncio.run(main())
    assert "KeyError: 'a bug'" in caplog.text


def test_each_limit_closes_with_its_reason(serve):
    uri = serve("ws", "--phrase=go", "--max-message=9000", "--idle-timeout=1", "--max-clients=1")
    bad = {
        b"\0" * 9001: "too big",
        "nonsense": "Expecting value",
        '{"config": {"sample_rate": 3}}': "sample rate",
        "[" * 5000: "recursion",
        None: "idle",
    }
    for message, reason in bad.items():
        with connect(uri, proxy=None) as socket, pytest.raises(ConnectionClosed, match=reason):
            if message:
                socket.send(message)
            else:
                with connect(uri, proxy=None) as surplus, pytest.raises(ConnectionClosed, match="full"):
                    surplus.recv(5)
            socket.recv(5)
    assert all(map(uri.logged, [*bad.values(), "full"]))

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
import soxr
from websockets import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from tests.helpers import PHRASES, RATE, hear, pcm, phrase_options, scene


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
    best = converse(uri, narrow, max_alternatives=3)[-1]["alternatives"][0]
    assert best["text"] == "play some music" and set(best["result"][0]) == {"word", "start", "end"}


def test_the_words_of_a_phrase_list_recombine(serve):
    replies = converse(
        serve("ws", "--phrase=go"),
        scene(0.5, "open the door"),
        sample_rate=16000,
        phrase_list=["the lights door", "open close", "[unk]"],
    )
    assert replies[-1]["text"] == "open the door"


def test_a_web_page_is_refused_unless_allowed(serve):
    uri = serve("ws", "--phrase=go", "--allow-origin=https://home.example")
    with pytest.raises(InvalidStatus, match="403"):
        connect(uri, origin="https://evil.example", proxy=None)
    with connect(uri, origin="https://home.example", proxy=None) as socket:
        socket.send(b"\0\0")
        assert json.loads(socket.recv()) == {"partial": ""}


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

import asyncio
import sys
from types import SimpleNamespace
from urllib.parse import urlsplit

import numpy as np
import pytest
import soxr
from wyoming.asr import Transcribe
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.client import AsyncClient
from wyoming.event import Event
from wyoming.info import Describe, Info
from wyoming.wake import Detect

from rtasr.serve.service import Limits, Service
from rtasr.serve.wyoming import serve_wyoming
from tests.helpers import RATE, pcm, phrase_options, scene


def chunks(data, rate=RATE, width=2, channels=1, size=320):
    body = [
        AudioChunk(rate, width, channels, data[at : at + size], timestamp=7000 + at // 32)
        for at in range(0, len(data), size)
    ]
    return [AudioStart(rate, width, channels), *body]


async def ask(uri, *messages, answers=1):
    async with AsyncClient.from_uri(uri) as client:
        for message in messages:
            await client.write_event(message if isinstance(message, Event) else message.event())
        return [await asyncio.wait_for(client.read_event(), 20) for _ in range(answers)]


def speech(*parts):
    return chunks(pcm(scene(0.5, *parts, 0.7)).tobytes())


def test_speech_to_text_as_home_assistant_drives_it(serve):
    uri = serve("tcp", *phrase_options())
    info = Info.from_event(asyncio.run(ask(uri, Describe()))[0])
    assert info.asr[0].installed and info.asr[0].models[0].languages == ["en"] and not info.wake and not info.satellite
    command = [Transcribe(language="en"), Event("novel"), *speech("open the door")]
    other = [Transcribe(), *speech("banana"), AudioStop()]
    assert asyncio.run(ask(uri, *command))[0].data["text"] == "open the door"  # before any audio-stop
    replies = asyncio.run(ask(uri, *command, AudioStop(), *other, Transcribe(), AudioStop(), answers=3))
    assert [(reply.type, reply.data["text"]) for reply in replies] == [
        ("transcript", "open the door"),
        ("transcript", ""),
        ("transcript", ""),
    ]


def test_other_audio_formats(serve):
    loud = np.repeat(soxr.resample(scene(0.5, "lights off", 0.2), RATE, 44100) * 1.8, 2)
    data = (loud * 2**31).astype("<i4").view("u1").reshape(-1, 4)[:, 1:].tobytes()
    assert (
        asyncio.run(ask(serve("tcp", *phrase_options()), *chunks(data, 44100, 3, 2, 1001), AudioStop()))[0].data["text"]
        == "lights off"
    )


def test_wake_words_as_home_assistant_drives_them(serve):
    uri = serve("tcp", *phrase_options(), "--wake=hey computer", "--wake=umbrella")
    assert [model.name for model in Info.from_event(asyncio.run(ask(uri, Describe()))[0]).wake[0].models] == [
        "hey computer",
        "umbrella",
    ]
    (found,) = asyncio.run(ask(uri, Detect(["hey computer"]), *speech("umbrella", 1, "hey computer")))
    assert (found.type, found.data["name"]) == ("detection", "hey computer") and 9500 < found.data["timestamp"] < 10_500
    assert asyncio.run(ask(uri, Detect(), *speech("banana"), AudioStop()))[0].type == "not-detected"
    assert asyncio.run(ask(uri, Transcribe(), *speech("lights on")))[0].data["text"] == "lights on"


def test_broken_idle_and_surplus_clients_harm_nobody(serve):
    uri = serve("tcp", *phrase_options(), "--max-clients=3", "--idle-timeout=1.5")

    async def raw(data):
        reader, writer = await asyncio.open_connection("127.0.0.1", urlsplit(uri).port)
        writer.write(data)
        answer = await asyncio.wait_for(reader.read(), 10)
        writer.close()
        return answer

    async def main():
        assert await raw(b"POST / HTTP/1.1\r\nOrigin: http://example.org\r\n\r\n") == b""
        assert b"at most" in await raw(b'{"type": "audio-chunk", "payload_length": 99999999999}\n')
        for line in (
            b"[]",
            b'{"type": "audio-chunk"}',
            b'{"type": "audio-chunk", "data": {"rate": 1, "width": 2, "channels": 1}}',
            b"[" * 5000,
        ):
            assert b'"error"' in await raw(line + b"\n")
        stuck = [asyncio.create_task(raw(b'{"type": "audio-chunk", "payload_length": 99}\nhalf')) for _ in range(2)]
        assert (await ask(uri, *speech("lights on")))[0].data["text"] == "lights on"
        stuck.append(asyncio.create_task(raw(b"")))
        await asyncio.sleep(0.2)
        assert b"full" in await raw(b"")
        await asyncio.gather(*stuck, return_exceptions=True)
        assert (await ask(uri, Describe()))[0].type == "info"

    asyncio.run(main())


@pytest.mark.parametrize("host", ["0.0.0.0", "127.0.0.1"])
def test_discovery_announces_the_port_but_not_a_loopback_server(monkeypatch, host):
    class Announced(Exception):
        pass

    def announce(port, name, address):
        raise Announced(port > 0, name, address)

    monkeypatch.setitem(sys.modules, "wyoming.zeroconf", SimpleNamespace(HomeAssistantZeroconf=announce))
    with pytest.raises(Announced if host == "0.0.0.0" else ValueError, match=r"True, 'kitchen', None|others can reach"):
        asyncio.run(serve_wyoming(Service(["go"], {}, Limits()), host, 0, "kitchen"))

import asyncio
import signal
import socket
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import soxr
from wyoming.asr import Transcribe, Transcript
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.client import AsyncClient
from wyoming.event import Event, async_read_event, async_write_event
from wyoming.info import Describe, Info
from wyoming.wake import Detect

from rtasr import Recognizer, Templates
from rtasr.serve.fallback import Fallback
from rtasr.serve.service import AudioFormat, Limits, Order, Service
from rtasr.serve.wyoming import Offer, serve_wyoming
from tests.helpers import RATE, pcm, phrase_options, said, scene, takes
from tests.serve.conftest import free_port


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


def transcript(uri, *parts):
    return asyncio.run(ask(uri, Transcribe(language="en"), *speech(*parts), AudioStop()))[0].data["text"]


def test_speech_to_text_as_home_assistant_drives_it(serve):
    uri = serve("tcp", *phrase_options())
    info = Info.from_event(asyncio.run(ask(uri, Describe()))[0])
    assert info.asr[0].installed and info.asr[0].models[0].languages == ["en"] and not info.wake and not info.satellite
    command = [Transcribe(language="en"), Event("novel"), *speech("open the door")]
    other = [Transcribe(), *speech("banana"), AudioStop()]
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
    assert (found.type, found.data["name"]) == ("detection", "hey computer") and 9500 < found.data["timestamp"] < 10_700
    assert asyncio.run(ask(uri, Detect(), *speech("banana"), AudioStop()))[0].type == "not-detected"
    assert transcript(uri, "lights on") == "lights on"


def test_a_wake_word_is_found_by_a_clients_spelling_and_an_unknown_one_is_logged(serve):
    uri = serve("tcp", "--keyword=Hey, Computer!")
    for names, reported in ((["hey_computer", "alexa"], "hey_computer"), (None, "Hey, Computer!")):
        assert asyncio.run(ask(uri, Detect(names), *speech("hey computer")))[0].data["name"] == reported
    assert uri.logged("asks for the wake words ['alexa']")


def test_taught_words_are_advertised_in_their_language(serve, tmp_path):
    (words := Templates()).add("Fenster", scene(0.5, takes("window")[0], 0.5))
    words.save(tmp_path / "words")
    uri = serve("tcp", "--phrase=go", "--wake-templates", tmp_path / "words", "--language=de")
    info = Info.from_event(asyncio.run(ask(uri, Describe()))[0])
    assert (info.asr[0].models[0].languages, info.wake[0].models[0].languages) == (["en"], ["de"])


def test_the_answer_is_for_all_that_was_said(serve):
    uri = serve("tcp", *phrase_options(["one large coffee", "one large coffee with milk", "lights on", "lights off"]))
    assert transcript(uri, "one large coffee", 1.5, "with milk") == "one large coffee with milk"
    assert transcript(uri, "lights on", 1, "lights on") == "lights on"
    assert transcript(uri, "lights on", 1, 0.03 * said("banana")) == "lights on"
    for more in (["lights on", 1, "lights off"], ["lights on", 1, "banana"], ["banana", 1, "lights on"]):
        assert transcript(uri, *more) == ""


def test_the_fallback_gets_exactly_the_audio_of_what_is_no_command(serve):
    received = []

    async def whisper(reader, writer):
        while (message := await async_read_event(reader)).type != "audio-stop":
            received.append(message)
        await async_write_event(Transcript(" Something else.").event(), writer)

    async def main():
        async with await asyncio.start_server(whisper, "127.0.0.1", port := free_port()):
            uri = serve("tcp", "--phrase=lights on", "--phrase=open *", f"--fallback=tcp://127.0.0.1:{port}")
            assert await asyncio.to_thread(transcript, uri, "lights on") == "lights on"
            assert await asyncio.to_thread(transcript, uri, 1) == "" and not received
            for words in ("banana", "open the door"):
                received.clear()
                assert await asyncio.to_thread(transcript, uri, words) == "Something else."
                assert received[0].data["language"] == "en"
                assert b"".join(one.payload or b"" for one in received) == pcm(scene(0.5, words, 0.7)).tobytes()

    asyncio.run(main())


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (None, "no answer in"),
        (b"HTTP/1.1 400\r\n", "not the Wyoming"),
        (b'{"type": "error", "data": {"text": "no model"}}\n', "no model"),
    ],
)
def test_a_slow_broken_or_dead_fallback_gives_an_empty_transcript(caplog, reply, cause):
    async def broken(reader, writer):
        writer.write(reply or b"")
        await reader.read()
        writer.close()

    async def main():
        fallback = Fallback("127.0.0.1", free_port(), 30 if reply else 0.2)
        assert await fallback.transcribe(bytes(99), AudioFormat(RATE), None) == ""
        async with await asyncio.start_server(broken, fallback.host, fallback.port):
            assert await fallback.transcribe(bytes(99), AudioFormat(RATE), None) == ""

    asyncio.run(main())
    assert len(caplog.messages) >= 2 and cause in caplog.text


def test_ctrl_c_with_a_client_connected_is_quiet(serve):
    uri = serve("tcp", "--phrase=go")
    with socket.create_connection(("127.0.0.1", uri.port)) as client:
        client.sendall(b'{"type": "describe"}\n')
        client.recv(1)
        uri.process.send_signal(signal.SIGINT)
        assert uri.process.wait(30) == 130
    uri.reader.join()
    assert len(uri.log) == 1


def test_an_internal_error_is_logged_and_not_blamed_on_the_client(monkeypatch, caplog):
    async def main():
        server = asyncio.create_task(serve_wyoming(offer, "127.0.0.1", port := free_port()))
        while "serving on" not in caplog.text:
            await asyncio.sleep(0.01)
        assert (await ask(f"tcp://127.0.0.1:{port}", *speech()[:2]))[0].data["code"] == "internal-error"
        server.cancel()

    offer = Offer(Service(["go"], {}, Limits()))
    monkeypatch.setattr(Recognizer, "feed", lambda *_: {}["a bug"])
    caplog.set_level("INFO")
    asyncio.run(main())
    assert "KeyError: 'a bug'" in caplog.text


def test_broken_idle_and_surplus_clients_harm_nobody(serve):
    uri = serve("tcp", *phrase_options(), "--max-clients=3", "--idle-timeout=1.5")

    async def raw(data):
        reader, writer = await asyncio.open_connection("127.0.0.1", uri.port)
        writer.write(data)
        answer = await asyncio.wait_for(reader.read(), 10)
        writer.close()
        return answer

    async def main():
        assert b"not the Wyoming" in await raw(b"POST / HTTP/1.1\r\nOrigin: http://example.org\r\n\r\n")
        assert b"at most" in await raw(b'{"type": "audio-chunk", "payload_length": 99999999999}\n')
        for line in (
            b"[]",
            b'{"type": "audio-chunk"}',
            b'{"type": "audio-chunk", "data": {"rate": 1, "width": 2, "channels": 1}}',
            b"[" * 5000,
        ):
            assert b'"error"' in await raw(line + b"\n")
        stuck = [asyncio.create_task(raw(b'{"type": "audio-chunk", "payload_length": 99}\nhalf')) for _ in range(2)]
        assert (await ask(uri, *speech("lights on"), AudioStop()))[0].data["text"] == "lights on"
        stuck.append(asyncio.create_task(raw(b"")))
        await asyncio.sleep(0.2)
        assert b"full" in await raw(b"")
        await asyncio.gather(*stuck, return_exceptions=True)
        assert (await ask(uri, Describe()))[0].type == "info"

    asyncio.run(main())
    assert all(map(uri.logged, ["not the Wyoming", "at most", "malformed", "sample rate", "is full", "idle"]))


@pytest.mark.parametrize("host", ["0.0.0.0", "127.0.0.1"])
def test_discovery_announces_the_port_but_not_a_loopback_server(monkeypatch, host):
    class Announced(Exception):
        pass

    def announce(port, name, address):
        raise Announced(port > 0, name, address)

    monkeypatch.setitem(sys.modules, "wyoming.zeroconf", SimpleNamespace(HomeAssistantZeroconf=announce))
    with pytest.raises(Announced if host == "0.0.0.0" else ValueError, match=r"True, 'kitchen', None|others can reach"):
        asyncio.run(serve_wyoming(Offer(Service(["go"], {}, Limits())), host, 0, "kitchen"))


def test_a_recognizer_is_lent_again_only_for_the_same_order_and_remembers_nothing():
    service, audio = Service(["open the door"], {}, Limits()), scene(0.5, "open the door", 1)
    order = Order(service.target, RATE, None)
    first = service.lend(order)
    expected = [(event.text, event.confidence, event.end) for event in first.feed(audio)]
    first.feed(scene("lights on", level=0.02))
    service.give_back(order, first)
    assert first not in map(service.lend, [order._replace(rate=8000), order._replace(target=["stop"])])
    assert service.lend(order) is first is not service.lend(order)
    assert [(event.text, event.confidence, event.end) for event in first.feed(audio)] == expected

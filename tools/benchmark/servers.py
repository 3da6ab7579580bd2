"""The servers, on loopback: their CPU beside the other interfaces, and their delay under many clients."""

import asyncio
import json
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import psutil
from websockets.asyncio.client import connect
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.client import AsyncClient
from wyoming.ping import Ping

from rtasr import Recognizer
from rtasr.audio.samples import RATE
from rtasr.storage import Array
from tools.benchmark.jobs import PHRASES, SECONDS, Jobs
from tools.benchmark.library import cpu
from tools.benchmark.programs import RTASR, cost
from tools.report import print_table
from tools.scenes import finals

STREAMS, STREAM_SECONDS = 200, 20
CHUNK = RATE // 50


@contextmanager
def serving(scheme: str, arguments: list[str]) -> Iterator[tuple[str, psutil.Process]]:
    command = [*RTASR, "serve", f"--uri={scheme}://127.0.0.1:0", *arguments]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            uri = next(line.split()[-1] for line in server.stderr or () if line.startswith("serving on"))
            yield uri, psutil.Process(server.pid)
        finally:
            server.kill()


async def over_vosk(
    uri: str, samples: Array, chunk: int = CHUNK, due: float | None = None
) -> tuple[list[str], list[float]]:
    """The results. With `due` it sends in real time from then on, and also gives each reply's delay."""
    replies, delays = [], []
    async with connect(uri, proxy=None, compression=None, ping_interval=None) as socket:
        await socket.send(json.dumps({"config": {"sample_rate": RATE}}))
        for first in range(0, len(samples), chunk):
            if due is not None:
                await asyncio.sleep(due + first / RATE - time.perf_counter())
            await socket.send(samples[first : first + chunk].tobytes())
            replies.append(await socket.recv())
            if due is not None:
                delays.append(time.perf_counter() - due - first / RATE)
        await socket.send('{"eof": 1}')
        replies.append(await socket.recv())
    return [text for reply in replies if (text := json.loads(reply).get("text"))], delays


async def over_wyoming(uri: str, samples: Array) -> None:
    """A connection for every three seconds, as Home Assistant makes one for every command."""
    for part in np.split(samples, len(samples) // (3 * RATE)):
        async with AsyncClient.from_uri(uri) as client:
            body = [AudioChunk(RATE, 2, 1, chunk.tobytes()) for chunk in np.split(part, len(part) // CHUNK)]
            messages: list[Any] = [AudioStart(RATE, 2, 1), *body, AudioStop(), Ping()]
            for message in messages:
                await client.write_event(message.event())
            while (reply := await client.read_event()) and reply.type != "pong":
                pass


def interfaces(jobs: Jobs) -> None:
    samples = jobs.audio["commands"]

    def served(scheme: str, client: Any, arguments: list[str]) -> float:
        with serving(scheme, arguments) as (uri, server):
            before = sum(server.cpu_times()[:2])
            asyncio.run(client(uri, samples))
            return 1000 * (sum(server.cpu_times()[:2]) - before) / SECONDS

    def row(name: str) -> list[str]:
        arguments, seconds = jobs.arguments[name], SECONDS * (1 if name == "dictation" else 10)
        library = cpu(partial(finals, Recognizer(jobs.target(name))), samples)
        none, some = (cost([*RTASR, "decode", jobs.file(length), *arguments], 2).cpu for length in (0, seconds))
        costs = (
            library,
            1000 * (some - none) / seconds,
            served("tcp", over_wyoming, arguments),
            served("ws", over_vosk, arguments),
        )
        return [name, *(f"{one:.2f}" for one in costs)]

    print_table(["CPU on commands", "Python", "`rtasr decode`", "Wyoming", "WebSocket"], map(row, jobs.arguments))


def streams(jobs: Jobs) -> None:
    """The clients run on the same machine, and their own lateness counts as delay."""
    audio = [np.roll(jobs.audio["commands"], 4321 * number)[: STREAM_SECONDS * RATE] for number in range(STREAMS)]
    recognizer = Recognizer(PHRASES)
    expected = [[event.text for event in finals(recognizer, samples)] for samples in audio]

    async def everyone(uri: str, chunk: int) -> list[tuple[list[str], list[float]]]:
        due = time.perf_counter() + 1
        return await asyncio.gather(*(over_vosk(uri, one, chunk, due + n / STREAMS) for n, one in enumerate(audio)))

    def row(chunk: int) -> list[object]:
        with serving("ws", jobs.arguments["10 phrases"]) as (uri, server):
            heard, delays = zip(*asyncio.run(everyone(uri, chunk)), strict=True)
            load, size = 100 * sum(server.cpu_times()[:2]) / STREAM_SECONDS, server.memory_info().rss / 1e6
        same = sum(one == other for one, other in zip(heard, expected, strict=True))
        return [1000 * chunk // RATE, same, *(1000 * np.percentile(delays, [50, 95])), round(load), round(size)]

    header = [f"{STREAMS} streams, chunk in ms", "Same results", "Delay p50, ms", "p95", "Server CPU, %", "MB"]
    print_table(header, map(row, (CHUNK, 5 * CHUNK)))

"""One model in two threads, and one recognizer through a day."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil

from rtasr import Event, Recognizer
from rtasr.audio.samples import RATE, resample
from rtasr.train.corpus import sounds
from tools.benchmark.jobs import PHRASES, Jobs
from tools.report import print_table
from tools.scenes import finals, pcm

SOAK_RATE = 44100


def threads(jobs: Jobs) -> None:
    samples = np.tile(jobs.audio["commands"], 10)

    def row(name: str, chunk: float) -> list[object]:
        target, speeds, results = jobs.target(name), [], list[list[Event]]()
        for count in (1, 2):
            recognizers, began = [Recognizer(target) for _ in range(count)], time.perf_counter()
            with ThreadPoolExecutor(count) as pool:
                results += pool.map(lambda recognizer: finals(recognizer, samples, chunk), recognizers)
            speeds.append(count / (time.perf_counter() - began))
        return [name, f"{chunk:g}", f"{speeds[1] / speeds[0]:.2f}", results[0] == results[1] == results[2]]

    rows = (row(name, chunk) for name in ("10 phrases", "orders grammar") for chunk in (0.02, 0.1, 1))
    print_table(["Two threads", "Chunk, s", "Times the throughput of one", "Same results"], rows)


def soak(jobs: Jobs) -> None:
    """Each hour has the same commands in the same changing noises, so any change between hours is the recognizer's."""
    random, makers = np.random.default_rng(0), (sounds.steady, sounds.clatter, sounds.music)
    noises = [(make(10 * RATE, random), snr) for snr in (30, 20, 10) for make in makers]
    clips = [clip for noise, snr in noises for clip in jobs.commands_in(noise, snr)]
    ends = np.cumsum([len(clip.samples) for clip in clips]) / RATE
    period = next(seconds for seconds in range(int(ends[-1]) + 1, 3601) if not 3600 % seconds)
    joined = np.concatenate([clip.samples for clip in clips])
    samples = pcm(resample(np.pad(joined, (0, period * RATE - len(joined))), RATE, SOAK_RATE))
    recognizer, rows, first_hour = Recognizer(PHRASES, SOAK_RATE), [], list[float]()
    for hour in range(1, 25):
        right, wrong, starts = 0, 0, []
        for chunk in [*np.split(samples, 10 * period)] * (3600 // period):
            for event in (event for event in recognizer.feed(chunk) if event.kind == "final"):
                number = min(int(np.searchsorted(ends, start := event.start % period)), len(clips) - 1)
                right, wrong = right + (event.text == clips[number].text), wrong + (event.text != clips[number].text)
                starts.append(start)
        first_hour = first_hour or starts
        drift = np.median(starts) - np.median(first_hour)
        megabytes = psutil.Process().memory_info().rss / 1e6
        rows.append([hour, 100 * right * period / 3600 / len(clips), wrong, 1000 * drift, f"{megabytes:.2f}"])
    print_table(
        ["Hour", "Right, %", "Wrong results", "Drift of word times, ms", "MB"], [rows[i] for i in (0, 1, 11, 23)]
    )

"""The CPU of the Python interface."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from rtasr import Keywords, Recognizer
from rtasr.audio.samples import RATE, resample
from rtasr.storage import Array
from tools import peer
from tools.benchmark.jobs import Jobs
from tools.report import print_table
from tools.scenes import finals, pcm

PEER_SECONDS = {"10,000 phrases": 15, "dictation": 15}  # of each audio, for both: it is slow at these
WAKE_WORDS = ["alexa", "hey jarvis", "okay nabu"]  # that microWakeWord has models of


def cpu(listen: Callable[[Array], Any], samples: Array, rate: int = RATE) -> float:
    """The least of up to three runs."""
    spent: list[float] = []
    while len(spent) < 3 and sum(spent) < 0.3:
        began = time.process_time()
        listen(samples)
        spent.append(time.process_time() - began)
    return 1000 * min(spent) * rate / len(samples)


def targets(jobs: Jobs) -> None:
    def row(name: str, target: Any, other: Callable[[Array], None] | None = None) -> Iterator[str]:
        ours = partial(finals, Recognizer(target))
        yield name
        for samples in jobs.audio.values():
            samples = samples[: PEER_SECONDS[name] * RATE] if name in PEER_SECONDS else samples
            yield f"{cpu(ours, samples):.2f}" + (f" ({cpu(other, samples):.2f})" if other else "")

    def rows() -> Iterator[list[str]]:
        for name, arguments in jobs.arguments.items():
            yield list(row(name, jobs.target(name), peer.listener(arguments)))
        yield list(row("1,200 templates", jobs.templates(1200)))

    print_table(["CPU (PocketSphinx's)", *jobs.audio], rows())


def wake_words(jobs: Jobs) -> None:
    def row(word: str) -> Iterator[str]:
        ours, other = partial(finals, Recognizer(Keywords([word]))), peer.wake_word_listener(word)
        yield word
        yield from (f"{cpu(ours, samples):.2f} ({cpu(other, samples):.2f})" for samples in jobs.audio.values())

    print_table(["CPU (microWakeWord's)", *jobs.audio], (list(row(word)) for word in WAKE_WORDS))


def chunks(jobs: Jobs) -> None:
    forms = [(rate, seconds) for rate in (RATE, 48000) for seconds in (0.01, 1)]
    audio = {rate: pcm(resample(jobs.audio["commands"] / np.float32(32768), RATE, rate)) for rate, _ in forms}

    def row(name: str) -> Iterator[str]:
        yield name
        target = jobs.target(name)
        for rate, seconds in forms:
            yield f"{cpu(partial(finals, Recognizer(target, rate), chunk_seconds=seconds), audio[rate], rate):.2f}"

    header = ["CPU on commands", *(f"{rate // 1000} kHz, {seconds:g} s" for rate, seconds in forms)]
    print_table(header, (list(row(name)) for name in jobs.arguments))


def presets(jobs: Jobs) -> None:
    choices: dict[str, Any] = {"default": {}, "small preset": {"preset": "small"}, "en-neural": {"model": "en-neural"}}

    def row(name: str) -> Iterator[str]:
        yield name
        target = jobs.target(name)
        for options in choices.values():
            listen = partial(finals, Recognizer(target, **options))
            yield " / ".join(f"{cpu(listen, jobs.audio[kind]):.2f}" for kind in ("commands", "talk"))

    names = [name for name in jobs.arguments if "templates" not in name]
    print_table(["CPU on commands / talk", *choices], (list(row(name)) for name in names))

"""Trains the speech detector on made-up streams, each judged with only what a stream would know by then."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import ceil

import numpy as np

from rtasr.acoustic.layers import SpeechNetwork
from rtasr.acoustic.model import Model
from rtasr.audio.manifest import Utterance
from rtasr.audio.samples import RATE
from rtasr.ext.features.environment import Environment
from rtasr.ext.stream.vad import INPUTS, Vad
from rtasr.storage import Array
from rtasr.train.corpus.augment import Augmenter, Conditions
from rtasr.train.corpus.shards import Shard, map_shards
from rtasr.train.corpus.workspace import Workspace
from rtasr.train.neural.perceptron import BATCH, LEAST_STEPS, Perceptron, shuffled_batches

log = logging.getLogger(__name__)
HIDDEN = (256, 128)
CEPSTRA = 16
ROUNDS = 2  # of fresh noise over the corpus
LEAST_STREAMS = 3000
SHARDS_MIXED = 4
LONGEST_SPEECH = 300  # frames of an utterance
WINDOW = 24  # frames that share one estimate of the environment
FRAMES_PER_ROW = 4
TRIMMED_SHARE = 0.06  # of the streams are cut to the speech


def stream_examples(
    job: tuple[Shard, Sequence[Utterance], int], model: Model, conditions: Conditions, center: Array, scale: Array
) -> tuple[Array, Array]:
    shard, utterances, turn = job
    random = np.random.default_rng([shard.number, 2000 + turn])
    features = model.features
    audio = [one.audio() for one in utterances]
    conditions = replace(conditions, snr=(-2, 25), noisy_share=0.85, room_share=0.4, dry_share=0.6, margin=1.2)
    augmenter, detector = Augmenter(conditions, audio, random), Vad(center, scale)
    rows, labels = [np.zeros((0, INPUTS), "f2")], [np.zeros(0, int)]
    for take in shard.takes(features, model.tree):
        # The start or the end of the utterance, cut between words.
        cuts, length = take.path["end"][take.path["word"] >= 0], random.integers(30, LONGEST_SPEECH)
        spoken = take.path[take.path["unit"] > 0]
        if random.random() < 0.5:
            first, end = 0, cuts[np.abs(cuts - spoken["start"][0] - length).argmin()]
        else:
            first, end = np.append(0, cuts[:-1])[np.abs(np.append(0, cuts[:-1]) + length - cuts[-1]).argmin()], cuts[-1]
        end = take.length if end == cuts[-1] else end
        if trimmed := random.random() < TRIMMED_SHARE:
            first, end = max(first, spoken["start"][0]), min(end, spoken["end"][-1])
        samples = audio[take.number][first * features.step : end * features.step + features.length]
        if not np.ptp(samples):
            continue
        version = augmenter(samples, (0, 0) if trimmed else None) if random.random() < 0.9 else None
        frames = features.analyse(version.samples if version else samples)
        places = np.arange(2, frames.count, FRAMES_PER_ROW)
        places = np.rint((places - version.lead // features.step) * version.speed).astype(int) if version else places
        speech = np.pad(take.pdfs()[first:end] > 0, 1)[np.clip(places + 1, 0, end - first + 1)]
        talker = bool(version and version.talker)
        for inputs, targets in _windows(detector, features.environment(frames), speech, random, talker):
            rows.append(inputs.astype("f2"))
            labels.append(targets)
        if random.random() < 0.25:
            frames = features.analyse(
                (augmenter.noise if random.random() < 0.7 or not conditions.at_home else augmenter.tune)(2 * RATE)
            )
            for inputs, targets in _windows(
                detector, features.environment(frames), np.zeros(frames.count // FRAMES_PER_ROW, bool), random
            ):
                rows.append(inputs.astype("f2"))
                labels.append(targets)
    return np.concatenate(rows), np.concatenate(labels)


def _windows(
    detector: Vad, environment: Environment, speech: Array, random: np.random.Generator, talker: bool = False
) -> Iterator[tuple[Array, Array]]:
    """A first pass knows the level of only the sound so far; a second knows the utterance's."""
    count = len(speech) * FRAMES_PER_ROW
    for first in range(0, count, WINDOW):
        now = count if random.random() < 0.3 else first + WINDOW + random.integers(12)
        noise_age, speech_age = int(random.integers(100, 400)), int(random.integers(10, 200))
        since = 0 if now == count or talker else max(0, first - speech_age)
        if talker and speech[: now // FRAMES_PER_ROW].sum() < 4:
            continue  # until the nearer voice is heard, the other is the foreground
        environment.measure(max(0, first - noise_age), since, int(now))
        targets = speech[first // FRAMES_PER_ROW : (first + WINDOW) // FRAMES_PER_ROW]
        yield detector.rows(environment, first, len(targets)), targets.astype(int)


def with_vad(work: Workspace, model: Model, rounds: int = ROUNDS, at_home: bool = False) -> Model:
    """It carries on from the model's own VAD, if that has one. `at_home` is that of `Conditions`."""
    count, conditions, random = (
        min(model.features.cepstra, CEPSTRA),
        replace(work.material.conditions, at_home=at_home),
        np.random.default_rng(0),
    )
    streams = sum(len(work.groups[shard.number]) for shard in work.shards)
    jobs = [
        (shard, work.utterances(shard), turn)
        for turn in range(max(rounds, min(12, LEAST_STREAMS // streams)))
        for shard in work.shards
    ]
    sample = stream_examples(jobs[0], model, conditions, np.zeros(count), np.ones(count))[0][:, :count].astype("f4")
    center, scale = sample.mean(axis=0), 1 / (sample.std(axis=0) + 1e-3)
    steps, network = ceil(len(sample) * len(jobs) / BATCH), Perceptron((INPUTS, *HIDDEN, 2), random)
    if known := model.speech:
        center, scale = known.center, known.scale
        network.weights = [layer.weights * layer.scales for layer in known.layers]
        network.biases = [layer.biases.copy() for layer in known.layers]
    repeats, mixed = ceil(LEAST_STEPS / steps), SHARDS_MIXED if steps > LEAST_STEPS else len(jobs)

    def batches() -> Iterator[tuple[Array, Array]]:
        for first in range(0, len(jobs), mixed):
            made = map_shards("streams", stream_examples, jobs[first : first + mixed], model, conditions, center, scale)
            inputs, labels = map(np.concatenate, zip(*made, strict=True))
            for _ in range(repeats):
                yield from shuffled_batches(inputs, labels, random)

    log.info("  cross-entropy %.3f", network.train("speech detector", batches(), steps * repeats))
    return replace(model, speech=SpeechNetwork(network.layers(), center, scale))

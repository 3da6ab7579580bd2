"""A hybrid network's training examples, made afresh from the audio. The workers that make them need no PyTorch."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rtasr.acoustic.tree import ContextTree
from rtasr.audio.manifest import Utterance
from rtasr.ext.acoustic.hybrid import FRAMES_PER_STEP, Inputs
from rtasr.features.config import FeatureConfig
from rtasr.storage import Array
from rtasr.train.corpus.augment import Conditions
from rtasr.train.corpus.prepare import augmented
from rtasr.train.corpus.shards import Shard, per_frame

LEVEL_ERROR = 0.18  # nats, in the input's units of three: a stream knows its level only roughly at first
MARGIN = 18  # steps kept on each side of the speech; long silences teach little
MASKED_BANDS = 5  # at most, in each of two stretches
MASKED_STEPS = 2  # at most, about once a second


def network_features(features: FeatureConfig) -> FeatureConfig:
    """With every cepstrum kept, the log mel spectrum can be had back whole."""
    return replace(features, kind="mfcc", cepstra=features.bands)


def fresh_examples(
    job: tuple[Shard, Sequence[Utterance]],
    features: FeatureConfig,
    tree: ContextTree,
    conditions: Conditions,
    epoch: int,
) -> tuple[Array, Array]:
    """Inputs (steps, size) and the pdfs of each step's frames, for one new version of each utterance."""
    (shard, utterances), features = job, network_features(features)
    random, inputs = np.random.default_rng([shard.number, 1000 + epoch]), Inputs(features.transform().T)
    snr = (conditions.snr[0] - 3, conditions.snr[1] - 2)
    conditions = replace(conditions, snr=snr, noisy_share=0.75, babbles=10, room_share=0.35, dry_share=0.6, margin=0.6)
    recordings = augmented([utterance.audio() for utterance in utterances], features, conditions, random)
    alignments = shard.alignments()
    rows = [np.zeros((0, inputs.size), "f2")]
    labels = [np.zeros((0, FRAMES_PER_STEP), "i2")]
    segments = alignments.segments(tree, recordings)
    for number in range(len(utterances)):
        if len(path := segments[alignments.bounds[number] : alignments.bounds[number + 1]]):
            steps = inputs.rows(features.measured(recordings.frames(number)))
            pdfs = per_frame(path, path["pdfs"].astype("i2"), FRAMES_PER_STEP * len(steps)).reshape(len(steps), -1)
            speech = np.flatnonzero(pdfs.any(axis=1))
            kept = slice(max(0, speech.min(initial=len(pdfs)) - MARGIN), speech.max(initial=0) + MARGIN)
            rows.append(masked(steps, random)[kept].astype("f2"))
            labels.append(pdfs[kept])
    return np.concatenate(rows), np.concatenate(labels)


def masked(steps: Array, random: np.random.Generator) -> Array:
    spectra = steps.reshape(len(steps), FRAMES_PER_STEP + 1, -1) + np.float32(random.normal(0, LEVEL_ERROR))
    if random.random() < 0.5:
        for first in random.integers(spectra.shape[2], size=2):
            spectra[:, :, first : first + random.integers(MASKED_BANDS + 1)] = 0
        for first in random.integers(len(steps), size=len(steps) // 35):
            spectra[first : first + random.integers(MASKED_STEPS + 1), :-1] = 0
    return spectra.reshape(steps.shape)

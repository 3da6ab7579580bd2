"""Finds the word in a recording, and refuses a recording that would make a bad template."""

import numpy as np

from rtasr.audio.samples import RATE
from rtasr.storage import Array, require
from rtasr.templates.space import BANDS, Space

LONGEST_TAKE = 30  # seconds of recording
SHORTEST_WORD, LONGEST_WORD = 0.13, 4.0
LEAST_RANGE = 1.2  # nats between the loudest and the quietest moment
CLIPPED_SHARE = 0.02
MARGIN = 2  # frames kept on each side
WEAK, STRONG = 0.08, 0.4  # shares of the greatest loudness
WEAK_GAP, STRONG_GAP = 12, 45  # frames across which such sounds still belong to the word


def word_rows(space: Space, samples: Array) -> tuple[Array, int]:
    """The rows of the word in 16 kHz samples, and its first frame. Raises ValueError if there is none."""
    frames = space.features.analyse(samples)
    _, levels, silent = frames.arrays()
    require(len(samples) >= SHORTEST_WORD * RATE, "the take is too short")
    require(not silent.all(), "the take is silent")
    environment = space.features.measured(frames)
    stands_out = environment.peak - levels[silent == 0].min() >= LEAST_RANGE or silent.any()
    require(stands_out, "the take is silent or only noise: no word stands out")
    rows = space.projection.features(environment, 0, frames.count)
    noise = rows[(levels <= environment.quiet) & (silent == 0), :BANDS]
    floor = np.maximum(noise.mean(axis=0) + 1, 0) if len(noise) >= 15 and frames.count >= 45 else 0
    loudness = np.maximum(rows[:, :BANDS] - floor, 0).mean(axis=1) * (silent == 0)
    require(loudness.max() > 0.3, "the take is silent or only noise: no word stands out")
    first = last = int(np.where(silent, -np.inf, levels).argmax())
    for share, gap in ((STRONG, STRONG_GAP), (WEAK, WEAK_GAP)):
        sounding = np.flatnonzero(loudness > share * loudness.max())
        for frame in sounding[sounding > last]:
            last = frame if frame - last <= gap else last
        for frame in sounding[sounding < first][::-1]:
            first = frame if first - frame <= gap else first
    first, end = max(0, first - MARGIN), min(frames.count, last + 1 + MARGIN)
    return rows[first:end].copy(), first


def check_word(samples: Array) -> None:
    """Of the samples of the word alone."""
    seconds, sizes = len(samples) / RATE, np.abs(samples)
    require(seconds >= SHORTEST_WORD, f"the take is too short: the word lasts {seconds:.2f} s")
    require(
        seconds <= LONGEST_WORD,
        f"the take is too long: the sound lasts {seconds:.1f} s, and the limit is {LONGEST_WORD:g} s",
    )
    require(sizes.max() > 4 / 32768, "the take is silent")


def check_clipping(samples: Array) -> None:
    """Before any resampling, which would round the flat tops off."""
    sizes = np.abs(samples)
    peak = sizes.max(initial=0)
    clipped = np.count_nonzero(sizes >= 0.999 * peak) > max(8, CLIPPED_SHARE * np.count_nonzero(sizes > peak / 20))
    require(not (clipped and peak > 0.1), "the take is clipped: speak more softly, or turn the microphone down")

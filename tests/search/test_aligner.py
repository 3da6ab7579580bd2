import tracemalloc

import numpy as np
import pytest

import rtasr
from rtasr.search.aligner import Aligner
from tests.helpers import PHRASES, RATE, noise, said, scene

TALK = "the train to the city was late again this morning"


def test_a_long_recording_with_changing_levels_silence_and_noise():
    parts, sentences, starts = [], [], []
    for number in range(48):
        text, speaker = [TALK, *PHRASES][number % 6], ["john", "ljspeech"][number // 5 % 2]
        gap = {10: np.zeros(45 * RATE, "f4"), 30: noise(25, 0.03)}.get(number, noise(0.3))
        parts.append(gap)
        starts.append(sum(map(len, parts)) / RATE)
        parts.append(scene(said(text, speaker)) * np.float32([1, 0.06, 0.4][number // 4 % 3]))
        sentences.append(text)
    words = rtasr.align(np.concatenate(parts), " ".join(sentences))
    assert [word.text for word in words] == " ".join(sentences).split()
    firsts = np.cumsum([0, *(len(text.split()) for text in sentences[:-1])])
    assert [words[first].start for first in firsts] == pytest.approx(starts, abs=0.15)
    with pytest.raises(ValueError, match="does not fit the transcript"):
        rtasr.align(np.concatenate(parts[:19]), " ".join(sentences * 3))


def test_memory_does_not_grow_with_the_recording(model):
    block, peaks = scene(0.5, TALK, 3), []
    for repeats in (5, 20):
        tracemalloc.start()
        Aligner(model).align([block] * repeats, f"{TALK} " * repeats)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + 7 * block.nbytes

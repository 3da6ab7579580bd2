import mmap
from array import array

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rtasr.audio.mixing import NoiseMixer
from rtasr.audio.samples import Converter, Mixer, converted, to_mono
from tests.helpers import noise, pcm, scene, texts

AUDIO = scene(0.5, "open the door", 0.5)
HISS = noise(len(AUDIO) / 16000, seed=1)
OPPOSED = np.column_stack([AUDIO + 0.05, HISS - AUDIO + 0.05])


def test_bytes_are_the_same_samples_in_any_buffer(recognizer):
    data = pcm(AUDIO).tobytes()
    (mapped := mmap.mmap(-1, len(data))).write(data)
    for buffer in (data, bytearray(data), memoryview(data), mapped, array("h", data), memoryview(data).cast("h")):
        np.testing.assert_array_equal(to_mono(buffer), pcm(AUDIO) / 32768)
        assert texts(recognizer, buffer) == ["open the door"]


@pytest.mark.parametrize("stereo", [np.column_stack([AUDIO, -AUDIO]), OPPOSED])
def test_stereo_of_opposite_polarity_is_heard(recognizer, stereo):
    assert texts(recognizer, stereo) == ["open the door"]
    assert np.corrcoef(to_mono(stereo)[10_000:], AUDIO[10_000:])[0, 1] > 0.99


@pytest.mark.parametrize("other", [AUDIO, HISS, 0 * AUDIO, np.roll(AUDIO, 3)])
def test_ordinary_stereo_is_averaged(other):
    np.testing.assert_allclose(to_mono(np.column_stack([AUDIO, other])), (AUDIO + other) / 2, atol=1e-7)


@given(st.lists(st.integers(0, len(AUDIO)), max_size=30))
def test_the_mix_does_not_depend_on_the_chunking(cuts):
    mixer = Mixer()
    mixed = np.concatenate([mixer.feed(chunk) for chunk in np.split(OPPOSED, sorted(cuts))])
    np.testing.assert_array_equal(mixed, to_mono(OPPOSED))


def test_noise_is_mixed_at_the_ratio_to_the_speech_and_not_to_its_pauses():
    tone = np.pad(0.1 * np.sin(np.arange(16000)), 32000).astype("f4")
    added = NoiseMixer([HISS], 10)(tone) - tone
    assert 10 * np.log10(0.1**2 / 2 / added.var()) == pytest.approx(10, abs=0.1)


@pytest.mark.parametrize("rate", [4000, 8000, 11025, 22050, 44100, 44101.5, 48000, 384000])
def test_a_resampled_tone_is_the_tone_at_the_new_rate(rate):
    def tone(hertz, at):
        return np.sin(2 * np.pi * hertz * np.arange(int(at)) / at).astype("f4")

    for hertz in (300, 0.4 * min(rate, 16000)):
        found = np.concatenate(list(converted([tone(hertz, rate)], rate)))
        assert len(found) == 16000
        np.testing.assert_allclose(found[400:-400], tone(hertz, 16000)[400:-400], atol=0.01)
    if rate > 20000:
        assert np.abs(Converter(rate).feed(tone(9200, rate))[400:]).max() < 1e-3


@given(st.sampled_from([8000, 44100, 48000]), st.lists(st.integers(0, len(AUDIO)), max_size=30))
def test_resampling_does_not_depend_on_the_chunking_or_the_type(rate, cuts):
    whole = np.concatenate(list(converted([pcm(AUDIO).tobytes()], rate)))
    np.testing.assert_array_equal(np.concatenate(list(converted(np.split(pcm(AUDIO), sorted(cuts)), rate))), whole)


@pytest.mark.parametrize("rate", [8000, 44100, 48000])
def test_resampling_holds_back_no_more_than_eight_milliseconds(rate):
    assert len(Converter(rate).feed(np.zeros(rate // 10, "f4"))) >= 1600 - 128

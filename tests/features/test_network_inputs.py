import numpy as np
import pytest

from rtasr.ext.acoustic.utterance import utterance_inputs


@pytest.mark.parametrize("frames", [1, 2, 30, 100])
def test_the_inputs_are_their_formula_at_any_gain(frames):
    random = np.random.default_rng(frames)
    spectra, levels = random.normal(5, 6, (frames, 32)).astype("f4"), random.normal(8, 3, frames).astype("f4")
    silent = (np.arange(frames) % 7 == 5).astype("u1")
    order = [frame for frame in np.argsort(levels) if not silent[frame]]
    scaled = (np.where(silent[:, None], -14, np.maximum(spectra - levels[order[-8:]].mean(), -14)) + 7) / 3
    steps = np.pad(scaled, [(0, -frames % 3), (0, 0)], "edge").reshape(-1, 96)
    noise, voice = scaled[order[: 1 + len(order) * 15 // 100]], scaled[order[-1 - len(order) * 3 // 10 :]]
    expected = np.hstack([steps, np.tile(np.append(noise.mean(axis=0), voice.mean(axis=0)), (len(steps), 1))])
    for gain in (0, 9):
        np.testing.assert_allclose(utterance_inputs(spectra + gain, levels + gain, silent), expected, atol=1e-4)


def test_digital_silence_is_the_floor_and_no_frames_are_refused():
    spectra, levels, silent = np.zeros((6, 32), "f4"), np.zeros(6, "f4"), np.ones(6, "u1")
    np.testing.assert_allclose(utterance_inputs(spectra, levels, silent), -7 / 3)
    with pytest.raises(ValueError, match="do not fit"):
        utterance_inputs(spectra[:0], levels[:0], silent[:0])

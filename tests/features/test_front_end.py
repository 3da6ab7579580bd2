import kaldi_native_fbank as kaldi
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster.vq import kmeans2
from scipy.linalg import solve_toeplitz

from rtasr.ext.features.frontend import FrontEnd
from rtasr.ext.features.projection import Projection
from rtasr.features import codebook
from rtasr.features.config import FeatureConfig, delta_filters
from tests.helpers import pcm, scene

SAMPLES = pcm(scene(0.1, "lights on", level=3e-3))


def kaldi_frames(kind, options, config):
    options.frame_opts.dither, options.use_energy = 0, False
    options.mel_opts.num_bins = config.bands
    options.mel_opts.low_freq = config.low
    options.mel_opts.high_freq = config.high
    stream = kind(options)
    stream.accept_waveform(16000, SAMPLES.astype(float).tolist())
    return np.array([stream.get_frame(i) for i in range(stream.num_frames_ready)])


@pytest.mark.parametrize("config", [FeatureConfig(range_db=200), FeatureConfig("mfcc", 23, 13, 20, 8000, range_db=200)])
def test_mfcc_is_kaldis(config):
    options = kaldi.MfccOptions()
    options.num_ceps, options.cepstral_lifter = config.cepstra, 0
    ours = config.analyse(SAMPLES).arrays()[0][:, : config.cepstra]
    np.testing.assert_allclose(ours, kaldi_frames(kaldi.OnlineMfcc, options, config), atol=1e-3)


def test_plp_is_the_cepstrum_of_the_all_pole_fit():
    config = FeatureConfig("plp", 23, 13, range_db=200)
    square = config.centers() ** 2
    bands = np.exp(kaldi_frames(kaldi.OnlineFbank, kaldi.FbankOptions(), config))
    loudness = np.cbrt(bands * (square / (square + 1.6e5)) ** 2 * (square + 1.44e6) / (square + 9.61e6))
    for frame, ours in list(zip(loudness, config.analyse(SAMPLES).arrays()[0], strict=True))[::7]:
        correlation = np.fft.irfft(np.pad(frame, 1, "edge"))[:13]
        predictor = solve_toeplitz(correlation[:-1], correlation[1:])
        cepstrum = 2 * np.fft.irfft(-np.log(np.abs(np.fft.rfft(np.append(1, -predictor), 4096))))[:13]
        cepstrum[0] = np.log(correlation[0] - predictor @ correlation[1:])
        np.testing.assert_allclose(ours[:13], cepstrum, atol=2e-3)


@given(st.lists(st.integers(0, len(SAMPLES)), max_size=30), st.sampled_from(["mfcc", "plp"]))
def test_any_chunking_gives_the_same_frames(cuts, kind):
    config = FeatureConfig(kind)
    front = FrontEnd(config, 256)
    for chunk in np.split(SAMPLES, sorted(cuts)):
        front.feed(chunk)
    for ours, whole in zip(front.frames.arrays(), config.analyse(SAMPLES).arrays(), strict=True):
        np.testing.assert_array_equal(ours, whole)


@pytest.mark.parametrize("kind", ["mfcc", "plp"])
def test_gain_and_offset_leave_normalised_features_alone(kind):
    config, floats = FeatureConfig(kind), SAMPLES.astype("f4") / 32768
    projection = Projection(delta_filters(1), np.eye(16)[None], np.zeros(16))
    loud, faint = (projection.stacked(config.measured(config.analyse(one))) for one in (floats, floats / 300 + 1e-4))
    np.testing.assert_allclose(loud, faint, atol=0.02)


def test_deltas_and_transform():
    config, transform = FeatureConfig(), np.random.default_rng(0).normal(size=(3, 16, 21))
    environment = config.measured(config.analyse(SAMPLES))
    statics = np.pad(environment.frames.arrays()[0] - environment.offsets(), [(4, 4), (0, 0)], "edge")

    def delta(rows):
        return (rows[3:-1] - rows[1:-3] + 2 * (rows[4:] - rows[:-4])) / 10

    expected = np.einsum("ktc,kcd->td", [statics[4:-4], delta(statics)[2:-2], delta(delta(statics))], transform)
    ours = Projection(delta_filters(3), transform, np.zeros(16)).features(environment, 0, environment.frames.count)
    np.testing.assert_allclose(ours, expected, atol=1e-3)


def test_lloyd_matches_scipy(monkeypatch):
    monkeypatch.setattr(codebook, "CONVERGED", -1)
    rows = np.random.default_rng(0).normal(size=(500, 3))
    expected = kmeans2(rows, rows[:8], codebook.MOST_ITERATIONS, minit="matrix")[0]
    np.testing.assert_allclose(codebook.refine(rows, rows[:8]), expected, atol=1e-9)


def test_lbg_finds_planted_clusters_and_no_more_than_there_are_points():
    random = np.random.default_rng(0)
    centers = random.normal(0, 30, (6, 4))
    codewords, labels = codebook.lbg(np.repeat(centers, 50, 0) + random.normal(size=(300, 4)), 12)
    assert len(codewords) == 12
    assert np.abs(codewords[labels] - np.repeat(centers, 50, 0)).max() < 3
    assert len(codebook.lbg(np.repeat(centers, 5, 0), 64)[0]) == 6

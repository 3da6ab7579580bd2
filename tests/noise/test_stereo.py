"""SPLICE, uncertainty decoding, front-end JUD and stereo JUD: their estimates, and what they do to the scores."""

from dataclasses import replace

import numpy as np
import pytest
import soundfile
from scipy.special import log_softmax
from scipy.stats import norm

from rtasr.audio.manifest import Utterance
from rtasr.noise.methods import StereoTables
from rtasr.train.corpus.augment import Conditions
from rtasr.train.corpus.shards import per_frame
from rtasr.train.gmm import stereo
from tests.helpers import PHRASES, RATE, noise, scene
from tests.noise.scoring import adapted, aligned, assert_scores, compensated, features_of, measured, tracked_noise

FRONT_END = ["splice", "ud", "fe-jud"]


@pytest.fixture
def clean():
    return np.random.default_rng(0).normal(1, 2, (50_000, 2))


def corrections(x, y, **options):
    """(method; A, b, u), for one region."""
    joint = stereo.Joint.of(x, y, np.zeros(len(x), int), 1)
    return stereo.corrections_of(joint, x.mean(axis=0), x.var(axis=0), **options)[:, 0, :, 0]


def test_front_end_estimates_on_planted_data(clean):
    error = np.random.default_rng(1).normal(size=clean.shape)
    np.testing.assert_allclose(corrections(clean, clean), [[1, 0, 0]] * 3, atol=1e-3)
    np.testing.assert_allclose(corrections(clean, clean + 3), [[1, -3, 0]] * 3, atol=1e-3)
    np.testing.assert_allclose(corrections(clean, clean + 3 + error)[1], [4 / 3, -13 / 3, 4 / 3], atol=0.03)
    np.testing.assert_allclose(corrections(clean, 0.5 * clean + 2 + 0.3 * error)[2], [2, -4, 0.36], atol=0.02)
    np.testing.assert_allclose(corrections(clean, error)[1:, 2], [4, 4 * (1 / 0.81 - 1)], rtol=0.03)
    assert corrections(clean, error, least_correlation=0.01)[2, 2] > 1000


def test_each_class_and_snr_gets_its_own_regression(clean):
    random = np.random.default_rng(1)
    conditions, classes = random.integers(2, size=(2, len(clean)))
    planted = random.uniform(0.2, 1, (2, 3, 2, 2))
    scale, shift, bias = planted[conditions, :, classes].swapaxes(0, 1)
    noisy = scale * clean + shift + np.sqrt(bias) * random.normal(size=clean.shape)
    tables = stereo.fit_classes(stereo.Pairs(clean, noisy, 0 * clean, 2.0 + 3 * conditions, conditions, classes), 2)
    np.testing.assert_allclose(tables.transforms, planted, atol=0.04)
    assert tables.snrs.tolist() == [2, 5]


@pytest.mark.parametrize("method", FRONT_END)
def test_a_frame_is_scored_with_its_regions_correction(model, method):
    scorer = adapted(model, measured(model, scene(0.3, "stop", 0.3, level=0.01)), method)
    regions, (_, means, variances) = model.gmm.noise.regions, model.gmm.gaussians.unpack()
    tracked = tracked_noise(model, scorer.environment) @ model.gmm.space.transform[0]
    origin = 0 if method == "ud" else tracked
    for frame in (5, 45, 60):
        heard = features_of(scorer)[frame]
        fits = norm.logpdf(heard - tracked, regions.means, np.sqrt(regions.variances.astype(float))).sum(axis=1)
        scale, shift, bias = regions.corrections[FRONT_END.index(method), np.argmax(fits + np.log(regions.weights))]
        assert_scores(model, scorer, frame, scale * (heard - origin) + shift + origin, means, variances + bias)


def test_stereo_jud_scores_with_the_transforms_of_the_nearest_snr(model):
    environment, gmm = measured(model, scene(0.3, "stop", 0.3, level=0.01)), model.gmm
    shape = (3, 3, 1 + int(gmm.gaussians.classes.max()), gmm.gaussians.means.shape[2])
    transforms = np.random.default_rng(0).uniform(0.2, 1, shape).astype("f4")
    tables = StereoTables(0.3, np.float32([-2, 1, 3]) + environment.level - environment.noise_level, transforms)
    scorer = adapted(
        replace(model, acoustics=replace(gmm, noise=replace(gmm.noise, stereo=tables))), environment, "stereo-jud"
    )
    assert_scores(model, scorer, 45, features_of(scorer)[45], *compensated(model, transforms[1]))


@pytest.fixture(scope="module")
def fitted(model, tmp_path_factory):
    """To a hiss, on other words than it is tested on."""
    soundfile.write(path := tmp_path_factory.mktemp("noise") / "hiss.wav", noise(5, 0.1, 1), RATE)
    speech = []
    for audio, best in (aligned(model, text) for text in PHRASES):
        speech.append((scene(audio), per_frame(best, best["pdfs"].astype("i4"), len(audio) // 160 + 1)))
    return stereo.with_stereo(model, speech, Conditions([Utterance("hiss", path, "", "")], synthetic=False))


@pytest.mark.parametrize(
    ("which", "method"),
    [*(("model", one) for one in FRONT_END), *(("fitted", one) for one in [*FRONT_END, "stereo-jud"])],
)
def test_each_method_makes_the_right_phone_likelier_in_noise(request, which, method):
    model = request.getfixturevalue(which)
    audio, path = aligned(model)
    environment, phones = measured(model, scene(audio, level=0.03)), model.tree.phone_of_pdf
    right = phones[per_frame(path, path["pdfs"], environment.frames.count)]

    def surprise(method):
        table = adapted(model, environment, method).table(0, len(right))
        posteriors = np.exp(log_softmax(-0.5 * table[right > 1], axis=1))
        return -np.log((posteriors * (phones == right[right > 1, None])).sum(axis=1)).mean()

    assert surprise(method) < 0.97 * surprise("none")

from dataclasses import replace

import numpy as np
import pytest
from scipy import linalg

import rtasr
from rtasr.ext.train.statistics import Accumulator
from rtasr.language.compiler import WordAutomaton
from rtasr.language.vocabulary import compile_for, vocabulary
from rtasr.search.alignment import best_path
from rtasr.train.corpus import sounds
from rtasr.train.corpus.shards import per_frame
from rtasr.train.gmm import jud, stereo
from rtasr.train.gmm.likelihood import Occupancy, new_sums
from rtasr.train.gmm.mixtures import Mixtures
from tests.helpers import PHRASES, RATE, hear, noise, said, scene, texts

TALK = "the train to the city was late again this morning"


def measured(model, samples):
    return model.features.measured(model.features.analyse(samples))


def adapted(model, environment, method=None):
    scorer = replace(model, speech=None).scorer(method)
    scorer.adapt(environment)
    return scorer, scorer.table(0, environment.frames.count)


def test_jud_equals_the_vector_taylor_series_done_by_finite_differences(model):
    """With a knot for each of sixteen bands, so that nothing is interpolated."""
    model = replace(model, features=replace(model.features, bands=16))
    model, environment = jud.with_jud(model, 6, 16), measured(model, scene(1, "stop", 1, level=0.01))
    scorer, space, dct, beta = adapted(model, environment)[0], model.gmm.space, model.features.transform(), jud.BETA
    tracked = environment.noise - environment.offsets() - space.center
    transform = space.transform.reshape(64, -1).astype(float)
    white = jud.white_covariance(model.features, space)
    variation = (model.gmm.noise.jud.white > 0).reshape(64, -1) @ scorer.compensation.noise_variation
    noise_covariance = white + np.diag(np.diag(white) * (variation - 1))

    def mixed(speech):
        return np.logaddexp(beta * dct @ speech, beta * dct @ tracked) @ dct / beta

    for index, (mean, moments) in enumerate(
        zip(*jud.class_moments(space, Mixtures.unpack(model.gmm.gaussians)), strict=True)
    ):
        slope = linalg.block_diag(
            *[np.array([mixed(mean + step) - mixed(mean - step) for step in 1e-4 * np.eye(16)]).T / 2e-4] * 4
        )
        rest = np.eye(64) - slope
        clean, cross, noisy = (
            np.diag(transform.T @ one @ transform)
            for one in (moments, slope @ moments, slope @ moments @ slope.T + rest @ noise_covariance @ rest.T)
        )
        expected = [
            cross / clean,
            (mixed(mean) @ transform[:16]) - cross / clean * (mean @ transform[:16]),
            noisy - cross**2 / clean,
        ]
        np.testing.assert_allclose(scorer.compensation.transforms()[:, index], expected, atol=0.01)


@pytest.mark.parametrize("method", ["none", "jud"])
def test_scores_are_those_of_the_compensated_gaussians_in_float64(model, method):
    environment = measured(model, scene(0.3, "stop", 0.3, level=0.01))
    (scorer, table), gaussians = adapted(model, environment, method), model.gmm.gaussians
    mixtures = Mixtures.unpack(gaussians)
    features = scorer.projection.features(environment, 0, environment.frames.count).astype(float)
    scale, shift, spread = scorer.compensation.transforms()[:, mixtures.classes * (method == "jud")]
    means = scale * mixtures.means + shift
    variances = np.maximum(
        scale**2 * mixtures.variances + spread, model.gmm.noise.jud.variance_floor * mixtures.variances
    )
    for frame in (5, 45, 60):
        costs = ((features[frame] - means) ** 2 / variances + np.log(variances)).sum(
            axis=1
        ) / 2 + gaussians.weight_costs.ravel()
        best = mixtures.by_pdf(costs, np.minimum)
        np.testing.assert_allclose(
            table[frame, 2:],
            (best - min(best[0] - model.search.silence_bonus, best[1]) - np.log(model.stay))[2:],
            atol=0.15,
        )


def test_no_noise_changes_nothing_and_overwhelming_noise_hides_all(model):
    faint, _ = adapted(model, measured(model, scene(1, "stop", 1, level=1e-17)))
    np.testing.assert_allclose(
        faint.compensation.transforms(),
        np.broadcast_to(np.array([1, 0, 0])[:, None, None], (3, faint.compensation.classes, 40)),
        atol=0.02,
    )
    environment = model.features.environment(model.features.analyse(noise(2)))
    environment.least_snr = -40
    environment.measure(0, 0, 0)
    environment.channel = np.array([-150], "f4")
    assert np.abs(adapted(model, environment)[0].compensation.transforms()[0]).max() < 0.01


@pytest.fixture
def aligned(model):
    audio = np.pad(said(TALK), RATE // 2)
    graph = compile_for(model, WordAutomaton.chain(TALK.split()), vocabulary(model).pronouncer())
    environment = measured(model, scene(audio))
    return audio, best_path(graph, adapted(model, environment)[0], 0, environment.frames.count)


def test_a_real_mixture_gains_likelihood(model, aligned):
    (audio, path), likelihoods = aligned, []
    environment = measured(model, scene(audio, level=0.03))
    for method in ("none", "jud"):
        labels = Occupancy.aligned(per_frame(path, path["pdfs"], environment.frames.count))
        likelihoods.append(
            Accumulator(adapted(model, environment, method)[0]).add(new_sums(model), *labels) / len(labels.pdfs)
        )
    assert likelihoods[1] > likelihoods[0] + 3


def test_a_planted_channel_is_recovered(model, aligned):
    (audio, path), found, planted = aligned, [], np.array([0, 3, -2, 1.5, -1] + [0] * 11, "f4")
    for change in (0, 1):
        frames = model.features.analyse(scene(audio, level=1e-3))
        frames.arrays()[0][:] += change * planted
        environment = model.features.measured(frames)
        for _ in range(5):
            model.gmm.channel_fitter(adapted(model, environment)[0]).fit(path, 0, np.zeros(16, "f4"))
        found.append(environment.channel)
    np.testing.assert_allclose(found[1] - found[0], planted, atol=0.4)


def test_stereo_estimates_on_planted_data():
    random = np.random.default_rng(0)
    x, labels = random.normal(1, 2, (50_000, 2)), np.zeros(50_000, int)

    def fitted(y, **options):
        return stereo.corrections_of(stereo.Joint.of(x, y, labels, 1), x.mean(axis=0), x.var(axis=0), **options)[
            :, 0, :, 0
        ]

    np.testing.assert_allclose(fitted(x), [[1, 0, 0]] * 3, atol=1e-3)
    np.testing.assert_allclose(fitted(x + 3), [[1, -3, 0]] * 3, atol=1e-3)
    blurred = fitted(0.5 * x + random.normal(2, 0.3, x.shape))
    np.testing.assert_allclose(blurred[2], [2, -4, 0.36], atol=0.02)
    masked = random.normal(size=x.shape)
    assert (
        fitted(masked)[2, 2] == pytest.approx(4 * (1 / 0.81 - 1), rel=0.03)
        and fitted(masked, least_correlation=0.01)[2, 2] > 1000
    )


@pytest.mark.parametrize("method", ["splice", "ud", "fe-jud", "jud"])
def test_each_method_works_at_once_in_noise(method):
    recognizer = rtasr.Recognizer(PHRASES, compensation=method, threshold=0)
    assert sum(texts(recognizer, scene(1, phrase, 1, level=0.012)) == [phrase] for phrase in PHRASES) >= 4


def test_a_fan_that_comes_and_goes_and_a_talker_who_moves(recognizer):
    parts = [
        0.5,
        "lights on",
        3,
        "open the door",
        3,
        said("play some music") / 15,
        1,
        "make it warmer",
        1,
        "lights off",
        1,
    ]
    audio = scene(*parts, level=2e-4)
    audio[2 * RATE : 7 * RATE] += sounds.steady(5 * RATE, np.random.default_rng(1)) * 0.015
    assert texts(recognizer, audio) == ["lights on", "open the door", "play some music", "make it warmer", "lights off"]


@pytest.mark.parametrize("cut", [0, 0.05])
def test_a_cold_start_in_the_word_and_digital_silence(recognizer, cut):
    word = said("make it warmer")[round(cut * RATE) :]
    for audio in (
        word,
        scene(word, 1, level=3e-3),
        np.pad(word, 2 * RATE),
        np.concatenate([noise(1), np.pad(word, RATE)]),
    ):
        assert texts(recognizer, audio) == ["make it warmer"]


def test_clatter_does_not_keep_an_utterance_open(recognizer):
    audio = scene(2, "open the door", 4)
    audio += sounds.clatter(len(audio), np.random.default_rng(2)) * 0.008
    events = recognizer.feed(audio[: 2 * RATE + len(said("open the door")) + RATE // 2])
    assert (
        [event.text for event in events if event.kind == "final"]
        == [event.text for event in hear(recognizer, audio)]
        == ["open the door"]
    )

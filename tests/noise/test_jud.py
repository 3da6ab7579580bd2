"""Model-based JUD and the channel fit, against a vector Taylor series done by finite differences."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import lfilter

from rtasr.ext.train.statistics import Accumulator
from rtasr.search.decoder import Decoder
from rtasr.train.corpus.shards import per_frame
from rtasr.train.gmm import jud
from rtasr.train.gmm.likelihood import Occupancy, new_sums
from rtasr.train.gmm.mixtures import Mixtures
from tests.helpers import RATE, noise, scene
from tests.noise.scoring import (
    TALK,
    adapted,
    aligned,
    assert_scores,
    compensated,
    features_of,
    graph_of,
    jacobian,
    measured,
    mixed,
    tracked_noise,
)

PLANTED_CHANNEL = np.array([0, 3, -2, 1.5, -1] + [0] * 11, "f4")


@pytest.fixture(scope="module")
def exact(model):
    """With a knot for each of sixteen bands, so that nothing is interpolated."""
    return jud.with_jud(replace(model, features=replace(model.features, bands=16)), 6, 16)


@pytest.fixture(scope="module")
def interpolated(model):
    return jud.with_jud(model, 12)


def class_moments(model):
    return jud.class_moments(model.gmm.space, Mixtures.unpack(model.gmm.gaussians))


def taylor_series(model, scorer, jacobian_of=jacobian):
    """(scale, shift, variance bias; classes; dims)"""
    space, tracked, found = model.gmm.space, tracked_noise(model, scorer.environment), []
    transform, white = space.transform.reshape(64, -1).astype(float), jud.white_covariance(model.features, space)
    variation = (model.gmm.noise.jud.white > 0).reshape(64, -1) @ scorer.compensation.noise_variation
    noise_covariance = white + np.diag(np.diag(white) * (variation - 1))
    for mean, moments in zip(*class_moments(model), strict=True):
        speech = np.kron(np.eye(4), jacobian_of(model, mean, tracked))
        rest = np.eye(64) - speech
        clean, cross, noisy = (
            np.diag(transform.T @ one @ transform)
            for one in (moments, speech @ moments, speech @ moments @ speech.T + rest @ noise_covariance @ rest.T)
        )
        shift = mixed(model, mean, tracked) @ transform[:16] - cross / clean * (mean @ transform[:16])
        found.append([cross / clean, shift, noisy - cross**2 / clean])
    return np.swapaxes(found, 0, 1)


def test_jud_equals_the_series(exact):
    scorer = adapted(exact, measured(exact, scene(1, "stop", 1, level=0.01)))
    scorer.table(0, 1)
    np.testing.assert_allclose(scorer.compensation.transforms(), taylor_series(exact, scorer), atol=0.01)


@pytest.mark.parametrize("pole", [0, 0.97], ids=["hiss", "rumble"])
def test_the_interpolation_that_ships_is_linear_and_stays_near_the_series(model, interpolated, pole):
    knots, bands = model.gmm.noise.jud.to_knots.shape[1], model.features.bands
    audio = scene(1, "stop", 1)
    audio += lfilter([1 - pole / 2], [1, -pole], noise(len(audio) / RATE, 0.01, 1))
    scorer = adapted(interpolated, measured(model, audio))
    scorer.table(0, 1)
    tents = np.array([np.interp(range(bands), np.linspace(0, bands - 1, knots), one) for one in np.eye(knots)])

    def between_knots(model, speech, noise):
        dct = model.features.transform()
        shares = 1 / (1 + np.exp(0.5 * dct @ (noise - speech)))
        return dct.T * (tents @ shares / tents.sum(axis=1) @ tents) @ dct

    found, series = scorer.compensation.transforms(), taylor_series(interpolated, scorer)
    np.testing.assert_allclose(found, taylor_series(interpolated, scorer, between_knots), atol=0.01)
    errors, changes = (np.linalg.norm(one - series, axis=(1, 2)) for one in (found, np.array([1, 0, 0])[:, None, None]))
    assert np.all(errors < [0.06, 0.06, 0.25] * changes)


@pytest.mark.parametrize("method", ["none", "jud"])
def test_scores_are_those_of_the_compensated_gaussians(model, method):
    scorer = adapted(model, measured(model, scene(0.3, "stop", 0.3, level=0.01)), method)
    scorer.table(0, 1)
    gaussians = model.gmm.gaussians.unpack()[1:]
    if method == "jud":
        gaussians = compensated(model, scorer.compensation.transforms())
    for frame in (5, 45, 60):
        assert_scores(model, scorer, frame, features_of(scorer)[frame], *gaussians)


def test_no_noise_changes_nothing_and_overwhelming_noise_hides_all(model):
    overwhelmed = model.features.environment(model.features.analyse(noise(2)))
    overwhelmed.least_snr = -40
    overwhelmed.measure(0, 0, 0)
    overwhelmed.channel = np.array([-150], "f4")
    faint, loud = adapted(model, measured(model, scene(1, "stop", 1, level=1e-17))), adapted(model, overwhelmed)
    faint.table(0, 1), loud.table(0, 1)
    assert np.abs(faint.compensation.transforms().T - [1, 0, 0]).max() < 0.02
    assert np.abs(loud.compensation.transforms()[0]).max() < 0.01


def test_a_real_mixture_gains_likelihood(model):
    audio, path = aligned(model)
    environment = measured(model, scene(audio, level=0.03))
    labels = Occupancy.aligned(per_frame(path, path["pdfs"], environment.frames.count))
    plain, with_jud = (
        Accumulator(adapted(model, environment, method)).add(new_sums(model), *labels) for method in ("none", "jud")
    )
    assert with_jud > plain + 3 * len(labels.pdfs)


def test_the_channel_takes_a_gauss_newton_step_through_the_noise(model, exact):
    audio, path = aligned(model)
    scorer = adapted(exact, environment := measured(exact, scene(audio, level=0.02)))
    pdfs = per_frame(path, path["pdfs"].astype("i4"), environment.frames.count)
    best, features, expected = scorer.assign(pdfs), features_of(scorer), PLANTED_CHANNEL / 2
    means, variances = compensated(exact, scorer.compensation.transforms())
    tracked, statics = tracked_noise(exact, environment), exact.gmm.space.transform[0]
    by_class = [jacobian(exact, mean, tracked).T @ statics for mean in class_moments(exact)[0]]
    hessian = np.diag(np.array(exact.gmm.channel_deviations) ** -2)
    gradient = hessian @ expected
    for frame in 2 * np.flatnonzero(pdfs[::2] > 1):
        moves, gaussian = by_class[exact.gmm.gaussians.classes.flat[best[frame]]], best[frame]
        gradient += 0.5 * moves @ ((features[frame] - means[gaussian]) / variances[gaussian])
        hessian += 0.5 * moves / variances[gaussian] @ moves.T
    exact.gmm.channel_fitter(scorer).fit(path, 0, expected)
    np.testing.assert_allclose(environment.channel, np.linalg.solve(hessian, gradient), atol=0.01)


def with_channel(model, samples, channel):
    frames = model.features.analyse(samples)
    frames.arrays()[0][:] += channel
    return model.features.measured(frames)


def test_a_planted_channel_is_recovered(model):
    audio, path = aligned(model)
    plain, coloured = (with_channel(model, scene(audio, level=1e-3), one) for one in (0, PLANTED_CHANNEL))
    for environment in [plain, coloured] * 5:
        model.gmm.channel_fitter(adapted(model, environment)).fit(path, 0, np.zeros(16, "f4"))
    np.testing.assert_allclose(coloured.channel - plain.channel, PLANTED_CHANNEL, atol=0.4)


def test_the_decoder_searches_again_with_the_channel_and_remembers_some_of_it(model):
    decoder, environment = Decoder(model), with_channel(model, scene(0.5, TALK, 0.5), 2 * PLANTED_CHANNEL)
    search = decoder.viterbi(graph_of(model, TALK))
    decoder.scorer.adapt(environment)
    search.search(0, environment.frames.count)
    before = search.path()["acoustic"].sum()
    decoder.decode(search, environment)
    assert search.path()["acoustic"].sum() < before - 50
    decoder.environment = environment
    decoder.settle(250)
    assert 0.3 < environment.channel @ PLANTED_CHANNEL / (2 * PLANTED_CHANNEL @ PLANTED_CHANNEL) < 0.9

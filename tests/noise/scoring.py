"""Scores without a search, and what they should be in float64."""

from dataclasses import replace

import numpy as np

from rtasr.language.compiler import WordAutomaton
from rtasr.language.vocabulary import compile_for, vocabulary
from rtasr.search.alignment import best_path
from rtasr.train.gmm.mixtures import Mixtures
from tests.helpers import RATE, said, scene

TALK = "the train to the city was late again this morning"


def measured(model, samples):
    return model.features.measured(model.features.analyse(samples))


def adapted(model, environment, method=None):
    scorer = replace(model, speech=None).scorer(method)
    scorer.adapt(environment)
    return scorer


def graph_of(model, text):
    return compile_for(model, WordAutomaton.chain(text.split()), vocabulary(model).pronouncer())


def aligned(model, text=TALK):
    """Clean samples, and their path."""
    audio = np.pad(said(text), RATE // 2)
    environment = measured(model, scene(audio))
    return audio, best_path(graph_of(model, text), adapted(model, environment), 0, environment.frames.count)


def features_of(scorer):
    return scorer.projection.features(scorer.environment, 0, scorer.environment.frames.count).astype(float)


def compensated(model, transforms):
    """Each Gaussian's mean and variance under the classes' scales, shifts and variance biases."""
    mixtures = Mixtures.unpack(model.gmm.gaussians)
    scale, shift, bias = transforms[:, mixtures.classes]
    return scale * mixtures.means + shift, np.maximum(scale**2 * mixtures.variances + bias, 0.3 * mixtures.variances)


def assert_scores(model, scorer, frame, features, means, variances):
    gaussians = model.gmm.gaussians
    costs = ((features - means) ** 2 / variances + np.log(variances)).sum(axis=1) / 2 + gaussians.weight_costs.ravel()
    best = np.minimum.reduceat(costs, 16 * gaussians.first_block[:-1])
    expected = best - min(best[0] - model.search.silence_bonus, best[1]) - np.log(model.stay)
    np.testing.assert_allclose(scorer.table(frame, frame + 1)[0, 2:], expected[2:], atol=0.15)


def mixed(model, speech, noise):
    """The cepstra of two sounds whose magnitudes add."""
    dct = model.features.transform()
    return np.logaddexp(0.5 * dct @ speech, 0.5 * dct @ noise) @ dct / 0.5


def jacobian(model, speech, noise):
    steps = 1e-4 * np.eye(len(speech))
    return (
        np.array([mixed(model, speech + step, noise) - mixed(model, speech - step, noise) for step in steps]).T / 2e-4
    )


def tracked_noise(model, environment):
    return environment.noise - environment.offsets() - model.gmm.space.center

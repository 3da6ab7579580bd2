import numpy as np
import pytest
from scipy.special import softmax

from rtasr.search.second_pass import Recording
from rtasr.train.adapt_network import FloatNetwork
from tests.helpers import scene


def test_the_float_network_agrees_with_the_kernel_and_with_its_own_differences(model):
    stored, heard = model.second_pass.network, Recording(model, scene(0.1, "stop", 0.1))
    network, inputs, real = FloatNetwork(stored), heard.inputs.astype(float), np.ones((len(heard.inputs), 1))
    posteriors, tape = network.forward(inputs, real)
    assert np.abs(posteriors - softmax(stored.head.dense.run(heard.hidden), axis=1)).sum(axis=1).mean() < 0.1
    targets = np.eye(posteriors.shape[1])[np.arange(len(inputs)) + 5]
    gradient, start = network.backward(inputs, real, tape, posteriors - targets), network.stem
    direction, losses = np.random.default_rng(0).normal(0, 1e-7, start.shape), []
    for sign in (1, -1):
        network.stem = start + sign * direction
        losses.append(-np.sum(targets * np.log(network.forward(inputs, real)[0])))
    assert (losses[0] - losses[1]) / 2 == pytest.approx(np.sum(gradient * direction), rel=1e-3)

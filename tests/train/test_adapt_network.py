import numpy as np
import pytest

from rtasr.search.second_pass import Recording
from rtasr.train.neural.float_network import FloatNetwork
from tests.helpers import scene


@pytest.mark.parametrize("said", [("stop",), 2 * ("lights on", 8, "stop", 3)])
def test_the_float_network_agrees_with_the_kernel(model, said):
    stored, heard = model.second_pass.network, Recording(model, scene(0.1, *said, 0.1))
    posteriors, _ = FloatNetwork(stored).forward(heard.inputs)
    differences = np.abs(posteriors - heard.scorer.posteriors()).sum(axis=1)
    assert differences[posteriors[:, 0] < 0.5].mean() < 0.15


def test_the_float_network_agrees_with_its_own_differences(model):
    network = FloatNetwork(model.second_pass.network)
    inputs = Recording(model, scene(0.1, "stop", 0.1)).inputs.astype(float)
    posteriors, backward = network.forward(inputs)
    targets = np.eye(posteriors.shape[1])[np.arange(len(inputs)) + 5]
    gradient, start = backward(posteriors - targets), network.stem
    direction, losses = np.random.default_rng(0).normal(0, 1e-7, start.shape), []
    for sign in (1, -1):
        network.stem = start + sign * direction
        losses.append(-np.sum(targets * np.log(network.forward(inputs)[0])))
    assert (losses[0] - losses[1]) / 2 == pytest.approx(np.sum(gradient * direction), rel=1e-3)

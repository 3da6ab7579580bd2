import numpy as np
import pytest

from rtasr import Model
from rtasr.acoustic.layers import Layer
from rtasr.ext.acoustic.network import Network
from tests.helpers import noise, scene


@pytest.mark.parametrize("architecture", ["dnn", "cnn", "lstm"])
def test_cython_matches_pytorch_in_any_chunking(architecture):
    torch = pytest.importorskip("torch")
    from rtasr.train.neural import networks

    torch.manual_seed(0)
    network, rows = networks.build(20, networks.shapes(architecture, 96, 37)), torch.randn(1, 50, 20)
    for _ in range(30):
        network(torch.randn(4, 20, 20) + 0.3)  # so that the batch norms have statistics to fold in
    layers, expected = networks.export(network.eval()), network(rows)[0].detach().numpy()
    whole = Network(20, layers).run(rows[0].numpy())
    assert np.std(whole - expected) < 0.03 * expected.std()  # the weights are rounded to bytes
    with torch.no_grad():
        for stage, layer in zip(network, layers, strict=True):
            rounded = torch.from_numpy(layer.weights * layer.scales).T
            if layer.kind == "lstm":
                stage.weights.weight_ih_l0[:], stage.weights.weight_hh_l0[:] = rounded.split(
                    [rounded.shape[1] - stage.shape.outputs, stage.shape.outputs], 1
                )
            else:
                gain = (
                    1
                    if stage.norm is None
                    else (stage.norm.weight / torch.sqrt(stage.norm.running_var + stage.norm.eps))[:, None]
                )
                stage.weights.weight[:] = rounded / gain
    np.testing.assert_allclose(whole, network(rows)[0].detach().numpy(), atol=5e-4)  # its inputs have 16 bits
    streaming = Network(20, layers)
    np.testing.assert_array_equal(
        np.vstack([streaming.run(part) for part in np.split(rows[0].numpy(), [1, 2, 9, 9, 31])]), whole
    )


def test_the_shipped_network_looks_at_most_80_ms_further_ahead_than_the_gaussians():
    model, audio = Model.load("en-neural"), scene("open the door")
    tables = []
    for samples in (audio, np.concatenate([audio[: 42 * 160 + 240], noise(0.3, 0.1)])):
        environment, scorer = model.features.environment(model.features.analyse(samples)), model.scorer()
        environment.measure(0, 0, 38)
        scorer.adapt(environment)
        tables.append(scorer.table(0, 40))
    assert np.flatnonzero((tables[0] != tables[1]).any(axis=1))[0] >= 42 - 4 - 8


@pytest.mark.parametrize("value", [0, 1e-30, -3, 1e9])
@pytest.mark.parametrize("depth", [1, 500, 501, 5000])
def test_a_layers_integer_sums_cannot_overflow(value, depth):
    layer = Layer("linear", [0], False, np.full((depth, 3), -128, "i1"), np.ones(3, "f4"), np.zeros(3, "f4"))
    found = Network(depth, [layer]).run(np.full((1, depth), value, "f4"))
    np.testing.assert_allclose(found, -128 * depth * value, rtol=1e-3, atol=1e-15)


def test_a_causal_networks_scores_do_not_depend_on_what_was_scored_before():
    model = Model.load("en-neural")
    frames = model.features.analyse(np.concatenate([noise(1, 1e-4), scene(1, "lights on", 0.3, level=0.01)]))
    environment, used, fresh = model.features.measured(frames), model.scorer(), model.scorer()
    environment.measure(0, 200, frames.count)
    used.adapt(environment)
    used.table(0, frames.count)
    environment.measure(110, 200, frames.count)  # another noise, at the same level
    for scorer in (used, fresh):
        scorer.adapt(environment)
    np.testing.assert_allclose(used.table(240, 270), fresh.table(0, 270)[240:], atol=1e-3)

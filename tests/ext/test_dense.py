from dataclasses import replace

import numpy as np
import pytest

from rtasr.acoustic.layers import Layer
from rtasr.ext.acoustic.dense import Dense


def layer_of(inputs, outputs):
    random = np.random.default_rng(inputs)
    return Layer.pack("linear", random.normal(size=(inputs, outputs)), random.normal(size=outputs))


@pytest.mark.parametrize("rectified", [False, True])
@pytest.mark.parametrize(("inputs", "outputs"), [(160, 192), (448, 192), (192, 2000), (37, 21), (1024, 5)])
def test_is_within_about_a_percent_of_float64_at_any_level(inputs, outputs, rectified):
    layer, levels = layer_of(inputs, outputs), np.logspace(0, 6, 70)[:, None]
    x = (np.random.default_rng(0).normal(size=(70, inputs)).clip(0 if rectified else -9) * levels).astype("f4")
    expected = x.astype(float) @ layer.weights * layer.scales + layer.biases
    found = Dense(layer).run(x)
    assert np.linalg.norm((found - expected) / levels) < 0.012 * np.linalg.norm(expected / levels)
    np.testing.assert_array_equal(Dense(layer).run(x, relu=True), np.maximum(found, 0))


def test_a_row_does_not_depend_on_the_others():
    layer, x = layer_of(50, 40), np.random.default_rng(0).normal(size=(41, 50)).astype("f4")
    x[3], x[4] = 0, np.nan
    found = Dense(layer).run(x)
    np.testing.assert_array_equal(found[3], layer.biases)
    np.testing.assert_array_equal(found[5:], Dense(layer).run(x[5:]))
    assert Dense(layer).run(x[:0]).shape == (0, 40)


def test_refuses_what_the_kernel_cannot_take():
    layer = layer_of(8, 8)
    for wrong in (
        layer_of(1025, 8),
        replace(layer, biases=layer.biases[:7]),
        replace(layer, weights=np.full((8, 8), -128, "i1")),
    ):
        with pytest.raises(ValueError, match="dense layer"):
            Dense(wrong)
    with pytest.raises(ValueError, match="8 inputs"):
        Dense(layer).run(np.zeros((2, 9), "f4"))

"""The DTW prunings on worked examples, and the codebook of template frames."""

import numpy as np
import pytest

from rtasr.ext.templates.dtw import Dtw
from rtasr.features.config import FeatureConfig
from rtasr.templates.prepared import Options, Prepared
from rtasr.templates.space import SCALES, Space

SPACE = Space(FeatureConfig(), "euclidean")


def cost(heard, **pruning):
    """Of the template 0 1 2 3 4 5, beside 0 1 7 8. A right frame costs -1, and a wrong one 4."""
    vectors = np.eye(10, SPACE.likeness.size, dtype="f4") * np.float32(5 / SCALES["euclidean"] / np.sqrt(2))
    codes, bounds = np.array([0, 1, 2, 3, 4, 5, 0, 1, 7, 8], "i4"), np.array([0, 6, 10], "i4")
    dtw = Dtw(SPACE.likeness, vectors, codes, bounds, 1, **pruning)
    dtw.run(vectors[list(map(int, heard))])
    return dtw.results()[0][0]


@pytest.mark.parametrize(
    ("heard", "pruning", "enough", "too_little", "best"),
    [
        ("001122345", "band", 3, 2, -9),  # three frames slow
        ("0245", "band", 2, 1, -4),  # two frames fast
        ("912345", "ceiling", 4.1, 3.9, -1),  # 4 at its first frame
        ("017345", "beam", 5.1, 4.9, -1),  # 2 at its third frame, where the other has -3
        ("017345", "keep", 2, 1, -1),
    ],
)
def test_each_pruning_cuts_a_path_just_at_its_limit(heard, pruning, enough, too_little, best):
    assert cost(heard) == cost(heard, **{pruning: enough}) == pytest.approx(best, abs=1e-3)
    assert cost(heard, **{pruning: too_little}) > best + 0.5


def test_a_codebook_finds_the_sounds_that_the_templates_share():
    random = np.random.default_rng(0)
    sounds, labels = random.normal(6, 2, (8, 64)), random.integers(8, size=200)
    rows = (sounds[labels] + random.normal(0, 0.02, (200, 64))).astype("f4")
    prepared = Prepared.of(SPACE, {"a": [rows[:90]], "b": [rows[90:]]}, Options(codebook=16, average=False))
    assert len(prepared.rows) <= 16
    np.testing.assert_allclose(prepared.rows[prepared.codes], sounds[labels], atol=0.1)

from itertools import groupby, product

import numpy as np
import pytest

torch = pytest.importorskip("torch")
from rtasr.train.neural import lfmmi  # noqa: E402

PDFS, STEPS = 3, 3
STAY = np.array([0.8, 0.5, 0.6], "f4")
PRIORS = np.log([0.5, 0.3, 0.2], dtype="f4")
FOLLOWS = np.array([[0, 2 / 3, 1 / 3], [0, 0, 1], [1, 0, 0]])  # in the paths below
LABELS = np.array([[0, 0, 0, 0, 0, 0, 1, 1, 2], [2, 0, 1, 1, 1, 1, 1, 1, 1]])


def runs(path):
    return [pdf for pdf, _ in groupby(path)]


def run_numbers(path):
    return np.cumsum(np.diff(path, prepend=path[0]) != 0)


def shares(paths, weights):
    frames = np.einsum("p,ptk->tk", weights / weights.sum(), np.eye(PDFS)[paths])
    return frames.reshape(STEPS, -1, PDFS).mean(axis=1)


def test_slopes_equal_enumeration_of_every_path(monkeypatch):
    monkeypatch.setattr(lfmmi, "TOLERANCE", 2)
    outputs = np.random.default_rng(0).normal(0, 6, (len(LABELS), STEPS, PDFS)).astype("f4")
    denominator = lfmmi.DenominatorGraph([np.array([0, 0, 0, 1, 2, 0, 1, 1, 2, 0, 2])], STAY)
    gradients = denominator.gradients(
        torch.from_numpy(outputs), PRIORS, torch.from_numpy(LABELS).view(len(LABELS), STEPS, -1)
    )
    frames = np.arange(LABELS.shape[1])
    moves = FOLLOWS * ((1 - STAY) / STAY)[:, None] ** lfmmi.SCALE + np.eye(PDFS)
    every = np.array(list(product(range(PDFS), repeat=len(frames))))
    for output, labels, found in zip(outputs, LABELS, gradients.numpy(), strict=True):
        likelihoods, aligned = np.exp(lfmmi.SCALE * (output - PRIORS + np.log(STAY))), run_numbers(labels)
        earliest, latest = (aligned[np.clip(frames + shift, 0, frames[-1])] for shift in (-2, 2))
        timings = product(*map(range, earliest, latest + 1))
        near = np.array(runs(labels))[[one for one in timings if set(np.diff(one)) <= {0, 1}]]
        right = shares(near, likelihoods[frames // 3, near].prod(axis=1))
        boosted = likelihoods * (1 - lfmmi.BOOST * right)
        priors = denominator.start[every[:, 0]] * moves[every[:, :-1], every[:, 1:]].prod(axis=1)
        expected = shares(every, priors * boosted[frames // 3, every].prod(axis=1))
        alone = np.exp(output) / np.exp(output).sum(axis=1, keepdims=True)
        np.testing.assert_allclose(found, expected + lfmmi.SMOOTHING * (alone - expected) - right, atol=1e-5)


def test_a_chunk_does_not_depend_on_the_others_however_many_there_are():
    random = np.random.default_rng(0)
    denominator = lfmmi.DenominatorGraph([random.integers(40, size=300)], np.full(40, 0.6, "f4"))
    outputs = torch.from_numpy(random.normal(0, 15, (19, 200, 40)).astype("f4"))
    labels, priors = torch.from_numpy(random.integers(40, size=(19, 200, 1)).repeat(3, 2)), np.zeros(40, "f4")
    together = denominator.gradients(outputs, priors, labels)
    assert together.sum(2).abs().max() < 1e-4
    for chunk in (slice(3, 4), slice(18, 19)):
        assert torch.allclose(together[chunk], denominator.gradients(outputs[chunk], priors, labels[chunk]), atol=1e-6)

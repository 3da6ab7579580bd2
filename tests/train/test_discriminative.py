import itertools

import numpy as np
import pytest

from rtasr import Model
from rtasr.confidence.classifier import Logistic
from rtasr.confidence.fitting import Outcome, fit_confidence
from rtasr.ext.search.lattice import SEGMENT, expectations
from rtasr.search.decoder import Lattice
from rtasr.train.corpus.shards import Shard
from rtasr.train.discriminative import criteria, ebw, selection
from rtasr.train.discriminative.iterations import gather
from rtasr.train.discriminative.lattices import Unigram, make_lattices, takes_with_lattices
from rtasr.train.discriminative.selection import Selection
from rtasr.train.gmm.likelihood import with_mixtures
from rtasr.train.gmm.mixtures import Mixtures, mean_and_variance


def phones(text):
    segments = np.zeros(len(text.split()), SEGMENT)
    segments["unit"] = [4 * ord(part[0]) for part in text.split()]
    segments["end"] = [int(part[1:]) for part in text.split()]
    segments["start"][1:] = segments["end"][:-1]
    return segments


@pytest.mark.parametrize(
    ("hypothesis", "expected"),
    [
        ("a10 b20 c30", (3, 3, 2.9598, 3)),
        ("a15 c30", (2, 1.2667, 1.9657, 1.9)),
        ("a5 a10 b20 c30", (2, 4, 3.6698, 3)),
        ("a4 x7 a10 b20 c30", (0.7, 3.9, 3.2951, 2.67)),
    ],
)
def test_accuracy_functions_on_worked_examples(hypothesis, expected):
    found = [
        criteria.accuracies(name, phones(hypothesis), phones("a10 b20 c30")).sum()
        for name in ("mpe", "mfa", "msfa", "mrfa")
    ]
    assert found == pytest.approx(expected, abs=1e-4)


def test_expected_accuracy_on_a_worked_example():
    posteriors, expected, mean, _ = expectations(
        np.array([[0, 2], [0, 3]], "i4"), np.log([0.5, 0.2, 1, 0.6]), np.array([1, 0.5, 1, -0.5])
    )
    assert mean == pytest.approx(1.25)
    np.testing.assert_allclose(posteriors * (expected - mean), [0.15, -0.15, 0.375, -0.225])


@pytest.mark.parametrize("criterion", criteria.CRITERIA)
def test_each_criterions_weights_are_its_gradients(criterion):
    segments = np.concatenate([phones("a10 b20"), phones("x10 y20"), phones("a20")])[[0, 2, 1, 3, 4]]
    lattice, reference = Lattice(segments, np.array([[0, 2], [1, 2], [0, 3], [1, 3]], "i4")), np.array([0, 2])
    costs = np.random.default_rng(0).normal(0, 10, 5)
    base = criteria.arc_gradients(criterion, lattice, reference, costs)
    moved = [
        criteria.arc_gradients(criterion, lattice, reference, costs - step).objective
        for step in 1e-5 / criteria.ACOUSTIC_SCALE * np.eye(5)
    ]
    np.testing.assert_allclose((np.array(moved) - base.objective) / 1e-5, base.weights, atol=1e-4)


def test_extended_baum_welch_on_worked_examples():
    start, nothing = Mixtures.single(np.zeros((1, 1)), np.ones((1, 1)), np.ones(1, int)), np.zeros((16, 3))
    numerator, denominator = nothing.copy(), nothing.copy()
    numerator[0], denominator[0] = (3, 3, 1), (1, 0, 5)
    assert ebw.least_damping(start.means, start.variances, numerator - denominator)[0] == pytest.approx(5.242641)
    updated = ebw.extended_baum_welch(start, numerator, denominator, nothing, tau=0, damping=2, floor=0)
    assert (updated.means[0, 0], updated.variances[0, 0]) == pytest.approx((0.240283, 0.461698), abs=1e-6)
    numerator[0] = 4, 2, 9
    alone, balanced = (
        ebw.extended_baum_welch(start, numerator, other, nothing, tau=0, damping=2, floor=0)
        for other in (nothing, numerator)
    )
    np.testing.assert_allclose([alone.means[0], alone.variances[0]], mean_and_variance(numerator[0]))
    np.testing.assert_allclose([balanced.means[0], balanced.variances[0]], [[0], [1]])
    start.weights[:2] = 0.3, 0.7
    assert ebw.new_weights(start, np.pad([5, 3], (0, 14)), np.pad([2, 6], (0, 14)), 0)[0] == pytest.approx(
        0.67706, abs=1e-4
    )


@pytest.fixture(scope="module")
def setting(trained):
    model, shard = Model.load(trained[0]), Shard(trained[0] / "work", 0, 1)
    make_lattices(shard, model, Unigram([shard]))
    return model, shard


def test_every_lattice_holds_its_reference_from_end_to_end(setting):
    model, shard = setting
    unigram, found = Unigram([shard]), list(takes_with_lattices(shard, model))
    assert len(found) > 40
    for take, lattice, reference in found:
        path = lattice.segments[reference]
        assert path["word"][path["word"] >= 0].tolist() == unigram.numbered(shard.transcripts().texts[take.number])
        assert [0, *path["end"]] == [*path["start"], take.length]
        assert set(itertools.pairwise(reference)) <= set(map(tuple, lattice.links))


@pytest.mark.parametrize("criterion", ["mmi", "mpe", "msfa"])
def test_an_update_raises_the_objective(setting, criterion):
    model, shard = setting
    sums = gather((shard, {}), model, criterion, Selection())
    updated = ebw.extended_baum_welch(Mixtures.unpack(model.gmm.gaussians), *sums[:3], tau=10, damping=2, floor=0.01)
    assert gather((shard, {}), with_mixtures(model, updated), criterion, Selection()).objective > sums.objective


def test_selections_are_weights(setting):
    model, shard = setting

    def sums(weights=None, **choices):
        return np.array(gather((shard, weights or {}), model, "mpe", Selection(**choices))[:3])

    plain = sums()
    np.testing.assert_array_equal(sums(methods=("us", "ps", "fs", "fl", "impe")), plain)
    np.testing.assert_allclose(sums(dict.fromkeys(range(99), 2))[:2], 2 * plain[:2], atol=0.1, rtol=0.01)
    assert plain[0, :, 0].sum() > 5
    for keeps_the_zero_sum in (
        {"entropy": 0.3},
        {"methods": ("ifl",), "frame_base": 0.3},
        {"mean_accuracy": 0.9, "accuracy_range": 0.09},
    ):
        numerator, denominator, likelihood = sums(**keeps_the_zero_sum)[:, :, 0].sum(axis=1)
        assert numerator == pytest.approx(denominator, rel=0.01) and numerator != pytest.approx(
            plain[0, :, 0].sum(), rel=0.01
        )
        assert likelihood == plain[2, :, 0].sum()
    assert sums(margin=1e-3)[1, :, 0].sum() < sums(margin=1e-3, methods=("sps",))[1, :, 0].sum() < plain[1, :, 0].sum()
    assert sums(methods=("fl", "impe"), frame_base=0.3)[2, :, 0].sum() != plain[2, :, 0].sum()


def test_relaxed_selections_are_nested():
    survey = selection.Survey([0.2, 0.6], np.ones(5), np.array([1.0, 10]), [])
    plans = [Selection.plan(("usv", "psv", "fsv"), turn, survey, 1.5) for turn in range(7)]
    assert [plan.margin for plan in plans[:4]] == pytest.approx([1.5, 1.5, 1.95, 2.535])
    assert [plan.accuracy_range for plan in plans[3:5]] == pytest.approx([0.2, 0.26])
    assert [plan.entropy for plan in plans[1:3]] == pytest.approx([0.05, 0.035])


def test_boosting_weighs_the_hard_utterance_more():
    posteriors = np.array([[0.9, 0.1, np.nan], [0.3, 0.7, np.nan], [0.8, 0.1, 0.1]])
    loss = (0.1 + 0.7 + 0.15 + 0.15) / 4
    expected = (loss / (1 - loss)) ** np.array([0.9, 0.3, 0.85]) * [1, 1, 2]
    np.testing.assert_allclose(selection.boost_utterances(np.ones((3, 2)), posteriors)[1], expected / expected.mean())


def test_logistic_regression_recovers_planted_weights():
    random = np.random.default_rng(0)
    rows = random.normal(size=(20_000, 2))
    labels = random.random(20_000) < 1 / (1 + np.exp(-(rows @ [2, -1] + 0.5)))
    fitted = fit_confidence(
        [Outcome({"a": a, "b": b}, right) for (a, b), right in zip(rows, labels, strict=True)], Logistic.of(0, a=-5)
    )
    assert [*fitted.weights, fitted.bias] == pytest.approx([2, -1, 0.5], abs=0.07)

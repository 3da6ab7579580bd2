import itertools

import numpy as np
import pytest
from scipy.special import logsumexp, softmax

from rtasr import Model
from rtasr.acoustic.tree import SPECIAL_PHONES, ContextTree
from rtasr.confidence.classifier import Logistic
from rtasr.confidence.fitting import Outcome, fit_confidence
from rtasr.ext.search.lattice import SEGMENT, expectations
from rtasr.search.decoder import Lattice
from rtasr.train.corpus.shards import Shard
from rtasr.train.discriminative import criteria, ebw, selection
from rtasr.train.discriminative.iterations import gather
from rtasr.train.discriminative.lattices import Unigram, make_lattices, takes_with_lattices
from rtasr.train.discriminative.selection import Selection
from rtasr.train.gmm.likelihood import Occupancy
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


def small_lattice():
    """The paths a b (the reference), x b, a y, x y and a, over twenty frames."""
    segments = np.concatenate([phones("a10 b20"), phones("x10 y20"), phones("a20")])[[0, 2, 1, 3, 4]]
    segments["word"] = range(5)
    return Lattice(segments, np.array([[0, 2], [1, 2], [0, 3], [1, 3]], "i4")), np.array([0, 2])


SMALL_PATHS = [[0, 2], [1, 2], [0, 3], [1, 3], [4]]


def test_each_objective_equals_the_sum_over_paths():
    costs = np.random.default_rng(0).normal(0, 10, 5)
    scores = np.array([-0.1 * costs[path].sum() for path in SMALL_PATHS])
    right, wrong = np.tanh(2.5), np.tanh(-0.25)
    expected = {
        "mmi": scores[0] - logsumexp(scores),
        "bmmi": scores[0] - logsumexp(scores + 0.1 * np.array([0, 10, 10, 20, 10])),
        "mpe": softmax(scores) @ [2, 1, 1, 0, 1],
        "msfa": softmax(scores) @ [2 * right, right + wrong, right + wrong, 2 * wrong, np.tanh(2.25)],
    }
    found = {name: criteria.arc_gradients(name, *small_lattice(), costs).objective for name in expected}
    assert found == pytest.approx(expected)


@pytest.mark.parametrize("criterion", criteria.CRITERIA)
def test_each_criterions_weights_are_its_gradients(criterion):
    lattice, reference = small_lattice()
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
    prior = nothing.copy()
    prior[0] = 100, 300, 1000  # four frames of it are (4, 12, 40)
    smoothed = ebw.extended_baum_welch(start, numerator, nothing, prior, tau=4, damping=2, floor=0)
    assert (smoothed.means[0, 0], smoothed.variances[0, 0]) == pytest.approx((14 / 8, 49 / 8 - (14 / 8) ** 2))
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
    assert sums(entropy=1.1)[:2].sum() == 0  # no frame's entropy is so high
    assert sums(margin=1e-3)[1, :, 0].sum() < sums(margin=1e-3, methods=("sps",))[1, :, 0].sum() < plain[1, :, 0].sum()
    assert sums(methods=("fl", "impe"), frame_base=0.3)[2, :, 0].sum() != plain[2, :, 0].sum()


def test_utterance_and_arc_selection_on_a_worked_example():
    gradients = criteria.ArcGradients(None, None, advantages=np.array([-3, -1, 0, 2]), objective=6, phones=10)
    assert Selection(margin=1.5).arc_weights(gradients).tolist() == [0, 1, 1, 0]
    soft = Selection(("sps",), margin=1).arc_weights(gradients)
    assert soft == pytest.approx(0.3 + 0.7 * np.exp([-4.5, -0.5, 0, -2]))
    kept = [Selection(mean_accuracy=mean, accuracy_range=0.1).arc_weights(gradients) for mean in (0.45, 0.55, 0.75)]
    assert np.sum(kept, axis=1).tolist() == [0, 4, 0]
    assert Selection.margin_of(selection.Survey([], np.array([4, 2, 2, 2]), None, [])) == pytest.approx(0.03)


@pytest.mark.parametrize(("method", "exponents"), [("fl", [0, 0.3]), ("ifl", [0.3, 0.3])])
def test_frame_boosting_on_a_worked_example(method, exponents):
    """Two phones compete for all the frames, and the right one has 0.8."""
    segments = np.zeros(2, SEGMENT)
    segments["end"], segments["unit"], segments["pdfs"] = 6, [4 * 2, 4 * 3], [[2, 3, 4], [5, 6, 7]]
    gradients, entries = criteria.ArcGradients(None, np.array([0.8, 0.2]), None, 0, 1), Occupancy.of([1, 1], [4, 7], 1)
    posteriors = selection.PhonePosteriors(ContextTree.monophones([*SPECIAL_PHONES, "a", "b"]))
    weights, smoothing = Selection((method, "impe"), frame_base=0.25).frame_weights(
        entries, Lattice(segments, None), gradients, [0], posteriors, None
    )
    assert weights == pytest.approx(expected := 0.25 ** np.array(exponents))
    assert smoothing == pytest.approx([expected @ [0.8, 0.2]] * 6)


def test_the_n_best_posteriors_are_those_of_the_paths():
    costs = np.random.default_rng(0).normal(0, 10, 5)
    found = selection.nbest_posteriors(*small_lattice(), costs)
    expected = softmax([-0.1 * costs[path].sum() for path in SMALL_PATHS])
    assert [found[0], *sorted(found[1:5])] == pytest.approx([expected[0], *sorted(expected[1:])])
    assert np.isnan(found[5:]).all()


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

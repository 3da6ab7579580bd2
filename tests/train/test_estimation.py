"""The pieces of maximum-likelihood training, against hmmlearn, scipy and planted answers."""

from itertools import pairwise

import numpy as np
import pytest
from hmmlearn.hmm import CategoricalHMM, GaussianHMM
from scipy import linalg
from scipy.stats import entropy, norm, special_ortho_group

from rtasr.acoustic.tree import LEFT, SPECIAL_PHONES, ContextTree
from rtasr.ext.acoustic.discrete import DiscreteScorer
from rtasr.ext.acoustic.gmm import GmmScorer
from rtasr.ext.features.frames import Frames
from rtasr.ext.features.projection import Projection
from rtasr.ext.noise.compensation import Compensation
from rtasr.ext.search.graph import NODE, Graph
from rtasr.ext.search.viterbi import Viterbi
from rtasr.ext.train.baum_welch import forward_backward
from rtasr.ext.train.statistics import Accumulator
from rtasr.features.config import FeatureConfig, delta_filters
from rtasr.train.corpus.shards import per_frame
from rtasr.train.gmm import discrete, transforms, tying
from rtasr.train.gmm.likelihood import Occupancy
from rtasr.train.gmm.mixtures import Mixtures, mean_and_variance
from rtasr.train.neural.perceptron import Perceptron

DIMS = 3
STAY = np.array([0.5, 0.5, 0.8, 0.6, 0.7], "f4")
PLAIN = Projection(delta_filters(1), np.eye(DIMS)[None], np.zeros(DIMS))


def environment_of(rows):
    statics = np.pad(rows, [(0, 0), (0, 16 - DIMS)]).astype("f4")
    return FeatureConfig().environment(Frames(statics, np.zeros(len(rows), "f4"), np.zeros(len(rows), "u1")))


def scorer_of(mixtures, rows, stay=STAY):
    scorer = GmmScorer(mixtures.pack(), stay, Compensation(PLAIN))
    scorer.adapt(environment_of(rows))
    return scorer


def one_phone():
    nodes = np.zeros(1, NODE)
    nodes[0] = (2, 3, 4), 8, 0, np.log(STAY[2:] / (1 - STAY[2:])).sum(), 0, 0, 0, 0
    return Graph(nodes, np.zeros(1, "i4"), 1)


def oracle(kind, **options):
    """Three states left to right, then a fourth that only an extra last frame can be in, as ours must leave."""
    hmm = kind(4, init_params="", n_iter=1, implementation="log", **options)
    hmm.startprob_, hmm.transmat_ = np.eye(4)[0], np.diag([*STAY[2:], 1.0]) + np.diag(1.0 - STAY[2:].astype(float), 1)
    return hmm


def test_a_step_of_baum_welch_and_the_best_path_equal_hmmlearns():
    random = np.random.default_rng(0)
    rows = np.repeat([[0, 1, 0], [2, 0, 1], [-1, -1, 2]], [14, 9, 17], 0) + random.normal(size=(40, DIMS))
    mixtures = Mixtures.unpack(
        Mixtures.single(random.normal(size=(5, DIMS)), random.uniform(1, 3, (5, DIMS)), np.ones(5, int)).pack()
    )
    scorer, sums = scorer_of(mixtures, rows), np.zeros((80, 1 + 2 * DIMS))
    posteriors, visits, _ = forward_backward(one_phone(), scorer, 40, 500)
    frames, states = np.indices((40, 3)).reshape(2, -1)
    Accumulator(scorer).add(sums, *Occupancy.of(frames, states + 2, posteriors.ravel()))
    hmm, longer = oracle(GaussianHMM, covars_prior=0, covars_weight=0), np.vstack([rows, np.full(DIMS, 1e3)])
    hmm.n_features = DIMS
    hmm.means_ = np.vstack([mixtures.means[32::16], longer[-1]])
    hmm.covars_ = np.vstack([mixtures.variances[32::16], np.ones(DIMS)])
    search = Viterbi(one_phone(), scorer, 1e9, 1e9, 100)
    search.search(0, 40)
    np.testing.assert_array_equal(per_frame(search.path(), search.path()["pdfs"], 40) - 2, hmm.predict(longer)[:-1])
    np.testing.assert_allclose(posteriors[:, 0], hmm.predict_proba(longer)[:-1, :3], atol=1e-4)
    hmm.fit(longer)
    means, variances = mean_and_variance(sums[32::16])
    np.testing.assert_allclose(means, hmm.means_[:3], atol=1e-3)
    np.testing.assert_allclose(variances, np.diagonal(hmm.covars_[:3], 0, 1, 2), atol=1e-3)
    np.testing.assert_allclose(1 - visits / sums[32::16, 0], np.diag(hmm.transmat_)[:3], atol=1e-4)


def test_a_discrete_step_equals_hmmlearns():
    random = np.random.default_rng(0)
    codewords, costs = random.normal(0, 5, (1, 6, DIMS)).astype("f4"), random.integers(40, size=(1, 6, 5)).astype("u1")
    costs[0, :, 2:] = np.column_stack([np.roll(costs[0, :, 2], shift) for shift in range(3)])
    codes, scorer = random.integers(6, size=50), DiscreteScorer(PLAIN, codewords, costs, 0.1, STAY)
    scorer.adapt(environment_of(codewords[0, codes] + random.normal(0, 0.1, (50, DIMS))))
    np.testing.assert_array_equal(scorer.codes()[:, 0], codes)
    table = np.zeros((1, 6, 5))
    np.add.at(table[0, :, 2:], codes, forward_backward(one_phone(), scorer, 50, 500)[0][:, 0])
    hmm, chances = oracle(CategoricalHMM), np.exp(-0.1 * costs[0, :, 2:].T)
    hmm.n_features, hmm.emissionprob_ = 7, linalg.block_diag(chances / chances.sum(axis=1, keepdims=True), 1)
    hmm.fit(np.append(codes, 6)[:, None])
    np.testing.assert_allclose(discrete.distributions(table, 1e-9, 0)[0, :, 2:].T, hmm.emissionprob_[:3, :6], atol=1e-4)


def test_splitting_recovers_a_planted_mixture_and_the_likelihood_never_falls():
    random = np.random.default_rng(0)
    centers = np.array([[-4, 0, 1], [0, 4, 0], [5, 1, -3]])
    rows = np.repeat(centers, [3000, 2000, 1000], 0) + random.normal(size=(6000, DIMS))
    mixtures = Mixtures.single(np.zeros((5, DIMS)), np.ones((5, DIMS)), np.ones(5, int))
    for size in (1, 2, 3):
        mixtures, likelihoods = mixtures.split(np.full(5, 6000), np.full(5, size), random), []
        for _ in range(40):
            sums = np.zeros((80, 1 + 2 * DIMS))
            likelihoods.append(
                Accumulator(scorer_of(mixtures, rows)).add(sums, *Occupancy.aligned(np.full(6000, 2))) / 6000
            )
            mixtures = mixtures.updated(sums)
        assert all(
            later > earlier - 2e-3 for earlier, later in pairwise(likelihoods)
        )  # the slack is the rounding to bytes
    order = 32 + np.argsort(-mixtures.weights[32:48])[:3]
    np.testing.assert_allclose(mixtures.weights[order], [1 / 2, 1 / 3, 1 / 6], atol=0.01)
    np.testing.assert_allclose(mixtures.means[order], centers, atol=0.12)


def test_a_frames_entropy_is_that_of_its_posteriors():
    scorer = scorer_of(Mixtures.single(np.eye(5, DIMS), np.ones((5, DIMS)), np.ones(5, int)), np.zeros((3, DIMS)))
    posteriors = Occupancy.of([0, 1, 1, 2, 2, 2], [2, 2, 3, 2, 3, 4], [1, 0.5, 0.5, 0.7, 0.2, 0.1])
    expected = [0, 1, entropy([0.7, 0.2, 0.1], base=3)]
    np.testing.assert_allclose(Accumulator(scorer).entropies(*posteriors), expected, atol=1e-5)


def test_soft_tying_borrows_from_the_nearest_states():
    means = np.array([0, 0, 0, 1, 10, 11, 2])[:, None] * np.ones(DIMS)
    tied = Mixtures.single(means, np.ones((7, DIMS)), np.ones(7, int)).softly_tied()
    assert sorted(tied.means[(tied.pdfs == 2) & (tied.weights > 0), 0]) == [0, 1, 2]
    np.testing.assert_allclose(tied.by_pdf(tied.weights), 1)


def test_a_planted_context_effect_is_the_first_split_and_every_triphone_has_a_leaf():
    random, phones = np.random.default_rng(0), [*SPECIAL_PHONES, *"abcd"]
    phone, state, left, right = random.integers([2, 0, 2, 2], [6, 3, 6, 6], (30_000, 4)).T
    rows = random.normal(size=(30_000, 2)) + np.column_stack(
        [3.0 * (phone >= 4) + phone / 5, 4.0 * ((phone == 2) & (state == 0) & (left >= 4))]
    )
    keys = np.ravel_multi_index((phone, state, left, right, 0 * left), (6, 3, 6, 6, 4))
    seen = tying.ContextSums(keys[:0], np.zeros((0, 5))).plus(
        tying.ContextSums(keys, np.column_stack([np.ones(30_000), rows, rows**2]))
    )
    tree, sums = tying.grow_tree(phones, seen, 100)
    assert len(tree.nodes) == 1 and tree.roots[2, 0] == 0 and tree.nodes[0, 0] == LEFT
    assert tree.sets[tree.nodes[0, 1], 2:].tolist() in ([1, 1, 0, 0], [0, 0, 1, 1])
    lefts, units, rights = np.indices((6, 24, 6), "i4").reshape(3, -1)
    pdfs = tree.walker().many(lefts, units, rights)
    assert set(pdfs.ravel()) == set(range(len(sums))) and np.all(units >> 2 == tree.phone_of_pdf[pdfs].T)
    own = rows[(phone == 2) & (state == 0)]
    raw = norm.logpdf(own, own.mean(axis=0), own.std(axis=0)).sum() + len(own) * (np.log(2 * np.pi) + 1)
    assert tying.pooled_likelihood(sums[~tree.nodes[0, 2:]].sum(axis=0), 0) == pytest.approx(raw)


def test_a_tree_that_loops_is_refused():
    tree = ContextTree.monophones([*SPECIAL_PHONES, "a"])
    with pytest.raises(ValueError, match="malformed"):
        ContextTree(tree.phones, tree.roots, np.array([[0, 0, 0, -1]], "i4"), np.zeros((1, 4), bool))


@pytest.fixture
def classes():
    """Diagonal in a hidden rotation. Axis 0 tells them apart by mean, 1 by variance, 1 and 2 a little by mean."""
    random, labels = np.random.default_rng(0), np.repeat(np.arange(2, 8), 4000)
    hidden = random.normal(size=(len(labels), 4))
    hidden[:, 0] += labels
    hidden[:, 1] *= np.exp(labels % 3 - 1)
    hidden[:, 1:3] += 0.1 * (labels[:, None] % 2)
    rotation = special_ortho_group.rvs(4, random_state=1)
    return hidden @ rotation.T, labels, rotation


def test_lda_equals_scipy_and_hlda_also_finds_a_difference_of_variance(classes):
    rows, labels, rotation = classes
    sums = transforms.ClassSums.of(rows, labels, 8)
    within = np.mean([np.cov(rows[labels == k].T, ddof=0) for k in range(2, 8)], axis=0)
    expected = linalg.eigh(np.cov(rows.T, ddof=0) - within, within)[1][:, -1]
    np.testing.assert_allclose(np.abs(transforms.lda(sums)[0]), np.abs(expected), atol=1e-4)
    kept = transforms.hlda(sums, 2, 100)[:2] @ rotation
    assert np.abs(kept / np.linalg.norm(kept, axis=1, keepdims=True)).diagonal().min() > 0.99


def test_mllt_undoes_a_planted_rotation_and_never_loses():
    random, rotation = np.random.default_rng(0), linalg.expm(np.array([[0, 0.5, 0.2], [-0.5, 0, 0.3], [-0.2, -0.3, 0]]))
    groups = random.normal(size=(12, 3000, 3)) * np.exp(random.normal(size=(12, 1, 3))) @ rotation.T
    rows = np.eye(3)
    objectives = []
    for _ in range(60):
        turned = groups @ rows.T
        variances = turned.var(axis=1)
        objectives.append(np.linalg.slogdet(rows)[1] - np.log(variances).sum(axis=1).mean() / 2)
        rows = transforms.mllt(transforms.Scatters.of(turned.reshape(-1, 3), np.repeat(variances, 3000, 0))) @ rows
    assert all(later > earlier - 1e-6 for earlier, later in pairwise(objectives))
    undone = np.abs(rows @ rotation)
    assert (undone.max(axis=1) / np.linalg.norm(undone, axis=1)).min() > 0.999


def test_the_perceptrons_gradients_are_its_finite_differences():
    random = np.random.default_rng(0)
    network, inputs, labels = Perceptron((5, 7, 6, 3), random), random.normal(size=(20, 5)), random.integers(3, size=20)
    network.weights, network.biases = (
        [one + random.normal(0, 0.1, one.shape) for one in part] for part in (network.weights, network.biases)
    )
    loss, gradients = network.gradients(inputs, labels)
    for values, gradient in zip(network.weights + network.biases, gradients, strict=True):
        values.flat[1] += 1e-7
        assert (network.gradients(inputs, labels)[0] - loss) / 1e-7 == pytest.approx(gradient.flat[1], abs=1e-5)
        values.flat[1] -= 1e-7

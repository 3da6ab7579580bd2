"""Each step of the recipe improves what it is meant to, on the toy language."""

import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.cluster.vq import kmeans2, vq
from scipy.stats import special_ortho_group

from rtasr import Model
from rtasr.train import pipeline
from rtasr.train.corpus.align import fit_channels
from rtasr.train.corpus.shards import Shard
from rtasr.train.discriminative.heldout import count_errors
from rtasr.train.discriminative.iterations import Plan, gather, iterations
from rtasr.train.discriminative.lattices import Unigram
from rtasr.train.discriminative.selection import METHODS, Selection
from rtasr.train.gmm import discrete, transforms
from rtasr.train.gmm.likelihood import expect, with_mixtures
from rtasr.train.gmm.mixtures import Mixtures
from rtasr.train.gmm.recipe import Recipe, Trainer


@pytest.fixture(scope="module")
def toy(trained):
    return Model.load(trained[0])


@pytest.fixture(scope="module")
def shard(trained, tmp_path_factory):
    """The noisy copy, in a folder of its own, since training leaves files beside it."""
    return Shard(shutil.copytree(trained[0] / "work", tmp_path_factory.mktemp("steps") / "work"), 0, 1)


def labelled(model, shard):
    projection, takes = model.gmm.space.projection(), list(shard.takes(model.features, model.tree))
    rows = np.concatenate([projection.features(take.environment, 0, take.length) for take in takes])
    return rows.astype(float), np.concatenate([take.pdfs() for take in takes])


def separation(model, shard):
    """Nats a frame that a diagonal Gaussian for each state gains over one full Gaussian for all."""
    rows, pdfs = labelled(model, shard)
    own = [(pdfs == pdf).sum() * np.log(rows[pdfs == pdf].var(axis=0)).sum() for pdf in set(pdfs) - {0}]
    return (np.linalg.slogdet(np.cov(rows[pdfs > 0].T))[1] - sum(own) / (pdfs > 0).sum()) / 2


def test_lda_separates_the_states_and_hlda_does_better(toy, shard):
    statics = replace(toy.gmm.space, transform=np.eye(64, 6, dtype="f4").reshape(4, 16, 6))
    start = replace(toy, acoustics=replace(toy.gmm, space=statics))
    plain, lda, hlda = (
        separation(Trainer(None, Recipe(transform=kind, dims=6)).project([shard], start), shard)
        for kind in ("none", "lda", "hlda")
    )
    assert plain + 0.2 < lda < hlda - 0.1


def test_mllt_wins_back_what_a_rotation_lost_and_turns_the_means_too(toy, shard):
    turn, mixtures = special_ortho_group.rvs(40, random_state=0), Mixtures.unpack(toy.gmm.gaussians)
    turned = with_mixtures(
        replace(toy, acoustics=replace(toy.gmm, space=transforms.transformed(toy.gmm.space, turn))),
        replace(mixtures, means=mixtures.means @ turn.T, variances=mixtures.variances @ turn.T**2),
    )
    rotated = Trainer(None, Recipe()).rotate([shard], turned)
    best, lost, mended = (separation(one, shard) for one in (toy, turned, rotated))
    assert mended > (best + lost) / 2 > lost
    change = np.linalg.lstsq(labelled(toy, shard)[0], labelled(rotated, shard)[0])[0]
    used = mixtures.weights > 0
    np.testing.assert_allclose(rotated.gmm.gaussians.unpack()[1][used], mixtures.means[used] @ change, atol=0.15)


def test_the_recipe_takes_the_steps_that_it_is_asked_for():
    work = SimpleNamespace(first=lambda _: [], mixed=lambda _: [], shards=[], all_copies=[], short_frames=0)
    full, bare = (
        {name: step.func for name, step in Trainer(work, recipe).steps()}
        for recipe in (Recipe(), Recipe(mllt=False, channel=False))
    )
    assert {name: full[name].__name__ for name in full.keys() - bare} == {"MLLT": "rotate", "channels": "fit_channels"}


def test_fitted_channels_raise_the_likelihood(toy, shard):
    shard.file("channel", True).unlink()
    before = expect(shard, toy)
    fit_channels(shard, toy)
    assert expect(shard, toy).likelihood > before.likelihood + before.frames


def test_the_discrete_models_codebooks_are_as_good_as_scipys(toy, shard, monkeypatch):
    monkeypatch.setattr(discrete, "CODEWORDS", 16)
    books = discrete.with_codebooks([shard], toy).acoustics
    rows = labelled(replace(toy, acoustics=replace(toy.gmm, space=books.space)), shard)[0]
    for part, book in zip(np.split(rows, len(books.codebooks), axis=1), books.codebooks, strict=True):
        theirs = kmeans2(part, 16, minit="++", seed=0)[0]
        assert np.mean(vq(part, book)[1] ** 2) < 1.15 * np.mean(vq(part, theirs)[1] ** 2)


@pytest.mark.parametrize("criterion", ["mmi", "bmmi", "mpe", "msfa"])
def test_each_iteration_raises_the_objective(toy, shard, criterion):
    models = [toy, *iterations(toy, [shard], Plan(criterion, iterations=2, tau=10), Unigram([shard]))]
    first, second, third = (gather((shard, {}), one, criterion, Selection()).objective for one in models)
    assert first < second < third


def test_the_pipeline_keeps_the_iteration_with_the_fewest_errors(toy, shard):
    work = SimpleNamespace(shards=[shard], held_out=[shard], all_copies=[shard], copies_of=list)
    plan, unigram = Plan("mmi", iterations=2, tau=10), Unigram([shard])
    [(_, step)] = pipeline.goal_steps(work, pipeline.Goal(plan=plan))
    errors = [count_errors(shard, one, unigram).errors for one in (step(toy), *iterations(toy, [shard], plan, unigram))]
    assert errors[0] == min(errors[1:]) < count_errors(shard, toy, unigram).errors


def test_each_selection_trains_a_model_of_its_own(toy, shard):
    choices = [(), ("fl", "impe"), *((one,) for one in METHODS if one != "impe" and not one.endswith("v"))]
    models = [next(iterations(toy, [shard], Plan(selection=one, tau=10), Unigram([shard]))) for one in choices]
    assert len({one.gmm.gaussians.means.tobytes() for one in models}) == len(choices)

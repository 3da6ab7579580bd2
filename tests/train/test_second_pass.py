from dataclasses import replace

import numpy as np
import pytest

from rtasr import Model
from rtasr.audio.manifest import read_corpus
from rtasr.language.vocabulary import vocabulary
from rtasr.search.second_pass import Recording
from rtasr.train.calibration.near_misses import NearMisses
from rtasr.train.calibration.trials import says
from rtasr.train.corpus import devices
from rtasr.train.corpus.augment import Conditions
from rtasr.train.corpus.workspace import Material, Workspace
from rtasr.train.neural.scenes import make_examples
from rtasr.train.pipeline import align_shards
from tests.helpers import RATE, SPEECH, noise, scene


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    model = Model.load()
    material = Material(
        [read_corpus(SPEECH)[:16]], vocabulary(model).lexicon, Conditions(), 0, 0, g2p_from=model.folder
    )
    work = Workspace(tmp_path_factory.mktemp("second pass") / "work", material, model.features)
    align_shards(work, work.shards, model)
    return work


def costs(model, network, inputs):
    scorer, frames = network.scorer(model.stay), model.features.analyse(noise(0.03 * len(inputs) + 0.02))
    scorer.bind(model.features.measured(frames))
    scorer.hear(inputs.astype("f4"), 0)
    return scorer.table(0, 3 * len(inputs))[::3] + np.log(model.stay) - network.log_priors


@pytest.mark.parametrize("steps", [1, 5, 70, 256])
def test_the_shipped_network_scores_in_cython_as_in_pytorch(model, work, steps):
    torch = pytest.importorskip("torch")
    from rtasr.train.neural.utterance import Network

    shard, stored = work.shards[0], model.second_pass.network
    examples = make_examples((shard, work.utterances(shard)), model.features, model.tree, Conditions(), 0)
    inputs = np.concatenate([one.inputs for one in examples]).astype("f4")[:steps]
    expected = -Network.of(stored)(torch.from_numpy(inputs)[None], torch.ones(1, steps)).detach().numpy()[0, :, 2:]
    errors = costs(model, stored, inputs)[:, 2:] - expected
    assert (
        errors - errors.mean(axis=1, keepdims=True)
    ).std() < 0.05 * expected.std()  # its inputs are rounded to bytes


def test_an_end_that_is_heard_apart_scores_as_it_does_alone(model):
    stored, heard = model.second_pass.network, Recording(model, scene(0.3, "lights on", "stop", 0.3))
    before = heard.scorer.table(0, 3 * len(heard.inputs))
    heard.scorer.hear_apart(heard.inputs[-20:])
    alone = stored.scorer(model.stay)
    alone.bind(model.features.measured(model.features.analyse(noise(1))))
    alone.hear(heard.inputs[-20:], 0)
    alone.silence_bonus, after = heard.scorer.silence_bonus, heard.scorer.table(0, len(before))
    np.testing.assert_array_equal(after, np.vstack([before[:-60], alone.table(0, 60)]))
    assert np.abs(after - before).max() > 1


def test_the_examples_labels_are_where_the_sounds_are(model, work):
    shard = work.shards[0]
    examples = [
        one
        for seed in range(3)
        for one in make_examples((shard, work.utterances(shard)), model.features, model.tree, Conditions(), seed)
    ]
    fits = np.zeros(5)
    for inputs, pdfs in examples:
        table, labels = costs(model, model.second_pass.network, inputs), pdfs[:, 1]
        fits += [table[np.arange(len(labels)), np.roll(labels, shift)].sum() for shift in range(-2, 3)]
    assert fits.argmin() == 2


def test_examples_in_a_batch_do_not_hear_each_other(model, work):
    torch = pytest.importorskip("torch")
    from rtasr.train.neural.second_pass import batches
    from rtasr.train.neural.utterance import Network

    shard, network = work.shards[0], Network.of(model.second_pass.network)
    examples = make_examples((shard, work.utterances(shard)), model.features, model.tree, Conditions(), 0)
    batch = next(batches(examples, network.reach, None))
    together, row = network(batch.inputs, batch.owners), int(batch.owners.diff().count_nonzero(1).argmax())
    owners = batch.owners[row].unique()[1:]
    assert len(owners) > 2
    for own in batch.owners[row] == owners[:, None]:
        alone = network(batch.inputs[row, own][None], torch.ones(1, own.sum()))
        assert torch.allclose(together[row, own], alone[0], atol=1e-3)


def test_training_learns_resumes_and_carries_on(model, work):
    pytest.importorskip("torch")
    from rtasr.train.neural.second_pass import Plan, with_second_pass
    from rtasr.train.neural.utterance import Shape

    def loss(trained):
        shard, total = work.shards[0], []
        for inputs, pdfs in make_examples(
            (shard, work.utterances(shard)), model.features, model.tree, Conditions(), 99
        ):
            logits = -np.delete(costs(model, trained.second_pass.network, inputs), 1, axis=1)
            total += list(
                np.logaddexp.reduce(logits, axis=1) - logits[np.arange(len(pdfs)), np.maximum(pdfs[:, 1] - 1, 0)]
            )
        return np.mean(total)

    plan, rounds = Plan(10, sequence_share=0.2, rate=0.02, shape=Shape(32, 48, 2, 3, (1,), 1, 16)), []
    first = with_second_pass(replace(model, second_pass=None), work, plan, rounds.append)
    assert loss(first) < loss(rounds[0]) - 0.5
    assert loss(with_second_pass(replace(model, second_pass=None), work, plan, pytest.fail)) == loss(first)
    assert loss(with_second_pass(first, work, Plan(2, 0, rate=1e-5, seed=1))) == pytest.approx(loss(first), abs=0.1)


def test_each_device_does_what_it_says():
    audio, random = scene(0.5, "lights on", 0.5, level=2e-3), np.random.default_rng(0)
    made = {effect.__name__: effect(audio, random) for effect in devices.SHARES}
    spectrum = np.abs(np.fft.rfft(made["telephone"])) ** 2
    assert all(len(one) == len(audio) for one in made.values())
    assert spectrum[len(spectrum) * 11 // 20 :].sum() < 1e-6 * spectrum.sum()
    assert (
        made["noise_gate"][: RATE // 4].std()
        < 0.25 * audio[: RATE // 4].std()
        < made["automatic_gain"][: RATE // 4].std() / 6
    )
    assert made["clipping"].max() < 0.61 * np.abs(audio).max()
    assert 0.7 < np.corrcoef(made["codec"], audio)[0, 1] < 0.9999


def test_a_near_miss_never_sounds_the_same_and_a_keyword_is_a_whole_word(model):
    near = NearMisses(
        ["write", "rights", "ride", "light", "banana"], vocabulary(model).pronouncer(), np.random.default_rng(0)
    )
    assert {near.neighbour("right") for _ in range(60)} == {"ride", "light", "banana"}
    assert says("the other one", "other") and not says("my mother", "other")

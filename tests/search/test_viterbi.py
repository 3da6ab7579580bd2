from itertools import combinations, product

import numpy as np
import pytest

from rtasr.ext.search.graph import Graph
from rtasr.ext.search.lattice import best_paths, expectations
from rtasr.ext.search.lattice_builder import lattice
from rtasr.ext.train.arcs import rescore, spread
from rtasr.ext.train.baum_welch import forward_backward
from rtasr.language.arpa import LanguageModel
from rtasr.language.compiler import WordAutomaton
from rtasr.language.grammar import Grammar
from rtasr.search import combination
from rtasr.search.decoder import Hypothesis, Lattice
from rtasr.train.corpus.shards import per_frame
from tests.search.toys import COSTS, Toy, all_paths, total

SENTENCES = ["a", "a b", "a bee c", "a bell", "c a a", "bell c", "ab c", "b"]


def words_of(path, automaton):
    return [automaton.words[word] for word in path["word"] if word >= 0]


@pytest.mark.parametrize("seed", range(12))
def test_an_infinite_beam_equals_dense_viterbi_over_every_sentence(seed):
    toy, automaton = Toy(seed, 14 + 2 * seed), Grammar(SENTENCES).automaton
    costs = {sentence: toy.sentence_cost(sentence.split()) for sentence in SENTENCES}
    path = toy.search(toy.graph(automaton)).path()
    assert total(path) == pytest.approx(min(costs.values()), abs=1e-3)
    assert costs[" ".join(words_of(path, automaton))] == pytest.approx(min(costs.values()), abs=1e-3)
    pdfs = per_frame(path, path["pdfs"], toy.frames)  # the alignment is the one that was paid for
    assert path["acoustic"].sum() == pytest.approx(
        (toy.emissions[range(toy.frames), pdfs] - np.log(toy.stay[pdfs])).sum(), abs=1e-3
    )


@pytest.mark.parametrize("seed", range(6))
def test_weights_and_loops(seed):
    toy, costs = Toy(seed, 11), {"a": 0.3, "b": 1.0, "c": 0.1}
    loop = WordAutomaton(list(costs), [[(word, 1, cost) for word, cost in enumerate(costs.values())]] * 2, {1: 0.4})
    sentences = [words for count in (1, 2, 3) for words in product(costs, repeat=count)]
    best = min(toy.sentence_cost(words) + COSTS.scale * (0.4 + sum(map(costs.get, words))) for words in sentences)
    assert total(toy.search(toy.graph(loop)).path()) == pytest.approx(best, abs=1e-3)


@pytest.mark.parametrize("seed", range(6))
def test_tree_copies_find_the_best_bigram_path_and_rescoring_the_best_trigram_one(seed):
    toy, random = Toy(seed, 14), np.random.default_rng(seed)
    text = [" ".join(random.choice(["a", "b", "c"], random.integers(1, 5))) for _ in range(30)]
    sentences = [words for count in range(5) for words in product("abc", repeat=count)]
    for order, tolerance in ((2, 1e-3), (3, 0.5)):  # a lattice keeps one start for each phone and end
        model = LanguageModel.estimate(text, order)
        search = toy.search(toy.graph(model.automaton), ngrams=model.ngrams, lm_scale=COSTS.scale)
        cost, path = best_paths(*lattice(search, 1e3), 1, model.ngrams, COSTS.scale)[0]
        exact = {
            words: min(toy.chain_cost(pdfs) + more for pdfs, more in toy.chains(words) if len(pdfs))
            - COSTS.scale * np.log(10) * model.log_probability(" ".join(words))
            for words in sentences
        }
        assert min(exact.values()) - 1e-3 <= cost <= min(exact.values()) + tolerance
        assert exact[tuple(words_of(path, model))] <= cost + 1e-3


@pytest.mark.parametrize("seed", range(8))
def test_sentences_end_to_end_are_the_best_way_to_cut_the_frames(seed):
    toy, again = Toy(seed, 24), -3.0
    search = toy.search(toy.graph(Grammar(["a", "b", "c a"]).automaton))

    def alone(first, end):
        search.search(first, end)
        return np.inf if (path := search.path()) is None else total(path)

    best = [-again]
    for end in range(1, toy.frames + 1):
        best.append(min(best[first] + again + alone(first, end) for first in range(end)))
    paths = search.sentences(0, toy.frames, again)[::-1]
    assert sum(map(total, paths)) + again * (len(paths) - 1) == pytest.approx(best[-1], abs=1e-3)
    assert [path["start"][0] for path in paths] + [toy.frames] == [0] + [path["end"][-1] for path in paths]


def test_pruning_never_beats_the_full_search_and_limits_the_active_set():
    toy = Toy(0, 60)
    graph = toy.graph(Grammar.loop(["a", "b", "bell", "c", "ab"]).automaton)
    full, narrow, few = toy.search(graph), toy.search(graph, 8), toy.search(graph, 50, 10)
    assert narrow.visited < full.visited and few.visited < 0.7 * full.visited
    assert total(full.path()) <= min(total(narrow.path()), total(few.path())) + 1e-4


def test_too_few_frames_give_no_path():
    toy = Toy(0, 5)
    search = toy.search(toy.graph(WordAutomaton.chain(["bell"])))
    assert search.path() is None and lattice(search, 10) is None


@pytest.mark.parametrize("seed", range(5))
def test_forward_backward_sums_over_all_paths(seed):
    toy = Toy(seed, 13)
    graph = toy.graph(WordAutomaton.chain(["c"]))
    posteriors, visits, cost = forward_backward(graph, toy.scorer, toy.frames, 500)
    expected, entered = np.zeros((toy.frames, len(toy.stay))), np.zeros(len(toy.stay))
    for pdfs, charge in toy.chains(["c"]):
        for cuts in combinations(range(1, toy.frames), len(pdfs) - 1):
            frames = np.repeat(pdfs, np.diff([0, *cuts, toy.frames]))
            chance = (
                np.exp(-charge - toy.emissions[range(toy.frames), frames].sum())
                * toy.stay[frames].prod()
                * (1 / toy.stay[pdfs] - 1).prod()
            )
            expected[range(toy.frames), frames] += chance
            np.add.at(entered, pdfs, chance)
    whole = expected[0].sum()
    assert cost == pytest.approx(-np.log(whole), abs=1e-3)
    by_pdf = np.array([np.bincount(graph.nodes["pdfs"].ravel(), row.ravel(), len(toy.stay)) for row in posteriors])
    np.testing.assert_allclose(by_pdf, expected / whole, atol=1e-4)
    np.testing.assert_allclose(
        np.bincount(graph.nodes["pdfs"].ravel(), np.repeat(visits, 3), len(toy.stay)), entered / whole, atol=1e-4
    )


@pytest.fixture(params=range(5))
def small_lattice(request):
    toy, automaton = Toy(request.param, 24), Grammar.loop(["a", "b", "bell", "c"]).automaton
    search = toy.search(toy.graph(automaton))
    found = Lattice(*lattice(search, 4))
    return toy, search, found, all_paths(found.links.tolist(), len(found.segments))


def test_a_lattice_holds_the_best_path_and_only_what_is_near_it(small_lattice):
    toy, search, (segments, _), paths = small_lattice
    best = total(search.path())
    assert min(total(segments[path]) for path in paths) == pytest.approx(best, abs=1e-3)
    for index in range(len(segments)):
        assert min(total(segments[path]) for path in paths if index in path) <= best + 4.01
    for path in paths:
        assert [0, *segments["end"][path]] == [*segments["start"][path], toy.frames]
    np.testing.assert_allclose(rescore(toy.scorer, segments), segments["acoustic"], atol=1e-3)


def test_n_best_equals_enumeration(small_lattice):
    _, _, (segments, links), paths = small_lattice
    by_words = {}
    for path in sorted(paths, key=lambda path: total(segments[path])):
        by_words.setdefault(tuple(word for word in segments["word"][path] if word >= 0), total(segments[path]))
    found = [Hypothesis(*one) for one in best_paths(segments, links, 4)]
    assert [one.cost for one in found] == pytest.approx(list(by_words.values())[:4], abs=1e-3)
    assert [by_words[tuple(one.words)] for one in found] == pytest.approx([one.cost for one in found], abs=1e-3)


def test_expectations_equal_enumeration(small_lattice):
    toy, _, (segments, links), paths = small_lattice
    scores, values = np.random.default_rng(0).normal(size=(2, len(segments)))
    posteriors, expected, mean, log_total = expectations(links, scores, values)
    weights, sums = np.exp([scores[path].sum() for path in paths]), np.array([values[path].sum() for path in paths])
    assert (log_total, mean) == pytest.approx((np.log(weights.sum()), weights @ sums / weights.sum()), abs=1e-10)
    for index in range(len(segments)):
        through = weights * [index in path for path in paths]
        assert (posteriors[index], expected[index]) == pytest.approx(
            (through.sum() / weights.sum(), through @ sums / through.sum()), abs=1e-10
        )
    for per_segment, per_frame_sum in ((posteriors, 1), (posteriors * (expected - mean), 0)):
        frames, _, shares = spread(segments, per_segment, len(toy.stay))
        np.testing.assert_allclose(np.bincount(frames, shares, toy.frames), per_frame_sum, atol=2e-3)


def test_least_frame_error_equals_enumeration(small_lattice):
    toy, _, found, _ = small_lattice
    opinion = [Hypothesis(*one) for one in best_paths(*found, 10)]
    weights, labels = np.exp([-0.1 * one.cost for one in opinion]), np.full((len(opinion), toy.frames), -1)
    for row, one in zip(labels, opinion, strict=True):
        for segment in one.path[::-1]:
            if segment["word"] >= 0 or not segment["unit"]:
                row[: segment["end"]] = segment["word"]
    presence = np.einsum("p,ptw->tw", weights / weights.sum(), np.eye(5)[labels])
    arcs = list({arc for one in opinion for arc in combination.word_arcs(one.path)})
    joined = all_paths([(i, j) for i, j in product(range(len(arcs)), repeat=2) if arcs[i][2] == arcs[j][1]], len(arcs))
    errors = [(1 - presence[start:end, word]).sum() / (1 + 0.05 * (end - start - 1)) for word, start, end in arcs]
    best = min(joined, key=lambda path: sum(errors[i] for i in path))
    assert combination.least_frame_error([opinion]) == [arcs[i][0] for i in best if arcs[i][0] >= 0]
    for method in combination.METHODS.values():
        assert method([opinion, opinion]) == method([opinion])


def test_rover_outvotes_each_systems_own_mistake():
    def opinion(*words):
        return [Hypothesis(0, {"word": np.array(words)})]

    assert combination.rover([opinion(1, 9, 3, 4), opinion(1, 2, 3), opinion(7, 1, 2, 3, 4)]) == [1, 2, 3, 4]


@pytest.mark.parametrize(("field", "value"), [("first", -1), ("count", 10**6), ("word", -2), ("enter", np.nan)])
def test_a_malformed_graph_is_refused(field, value):
    graph = Toy(0, 5).graph(WordAutomaton.chain(["b"]))
    nodes = graph.nodes.copy()
    nodes[field][1] = value
    with pytest.raises(ValueError, match="malformed"):
        Graph(nodes, graph.successors, graph.starts)

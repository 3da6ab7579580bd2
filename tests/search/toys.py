"""Small random models and graphs, and slow ways to search them that share nothing with the real one."""

import numpy as np

from rtasr.acoustic.tree import SPECIAL_PHONES, ContextTree
from rtasr.ext.acoustic.scorer import TableScorer
from rtasr.ext.search.viterbi import Viterbi
from rtasr.features.config import FeatureConfig
from rtasr.language.compiler import Costs, compile_graph
from tests.helpers import noise

PHONES = 6
# A one-phone word, homophones, a word that starts another, two pronunciations, and a token of two spoken words.
READINGS = {
    "a": [([(2,)],)],
    "b": [([(3, 4)],)],
    "bee": [([(3, 4)],)],
    "bell": [([(3, 4, 5)],)],
    "c": [([(5, 2), (4, 2)],)],
    "ab": [([(2,)], [(5,)])],
}
COSTS = Costs(2.0, 0.7, 1.1)


def random_tree(random):
    """Every state of a speech phone asks about its left phone, its right phone and its place."""
    sets = np.vstack([random.random((8, PHONES)) < 0.5])
    roots, nodes, leaves = np.array([[~0] * 3, [~1] * 3] + [[0] * 3] * (PHONES - 2), "i4"), [], 2
    for phone, state in np.ndindex(PHONES - 2, 3):
        at = roots[phone + 2, state] = len(nodes)
        questions = random.integers(8, size=3)
        nodes += [
            (0, questions[0], at + 1, at + 2),
            (1, questions[1], ~leaves, ~(leaves + 1)),
            (2, questions[2], ~(leaves + 2), ~(leaves + 3)),
        ]
        leaves += 4
    return ContextTree(SPECIAL_PHONES + list("wxyz"), roots, np.array(nodes, "i4"), sets)


class Toy:
    def __init__(self, seed, frames):
        random = np.random.default_rng(seed)
        self.tree, self.frames = random_tree(random), frames
        self.stay = random.uniform(0.3, 0.8, self.tree.pdf_count).astype("f4")
        costs = random.uniform(0, 4, (frames, self.tree.pdf_count)).astype("f4")
        self.scorer, config = TableScorer(self.stay, costs), FeatureConfig()
        self.scorer.adapt(config.measured(config.analyse(noise(frames / 100 + 0.02))))
        self.emissions = costs - costs[:, :2].min(axis=1, keepdims=True)

    def graph(self, automaton, open_ended=False):
        return compile_graph(automaton, READINGS.__getitem__, self.tree, self.stay, COSTS, open_ended)

    def search(self, graph, beam=1e9, room=10**6, **options):
        search = Viterbi(graph, self.scorer, beam, beam, room, **options)
        search.search(0, self.frames)
        return search

    def chains(self, sentence):
        """Each way to say it: its pdfs in order, and what the graph charges."""
        ways = [([], 0.0)]
        for part in [None, *(choices for word in sentence for choices in READINGS[word][0])]:
            if part:
                ways = [([*units, *self._units(phones)], cost) for units, cost in ways for phones in part]
            ways += [([*units, 0], cost + COSTS.silence) for units, cost in ways]
        walker = self.tree.walker()
        for units, cost in ways:
            phones = [0, *(unit >> 2 for unit in units), 0]
            pdfs = [pdf for i, unit in enumerate(units) for pdf in walker.one(phones[i], unit, phones[i + 2])]
            yield np.array(pdfs), cost + COSTS.word * len(sentence)

    @staticmethod
    def _units(phones):
        return [4 * phone + (i == 0) + 2 * (i == len(phones) - 1) for i, phone in enumerate(phones)]

    def chain_cost(self, pdfs, combine=np.minimum):
        """Dense Viterbi, or with another `combine` the forward algorithm."""
        stay, go = -np.log(self.stay[pdfs].astype(float)), -np.log1p(-self.stay[pdfs].astype(float))
        costs = np.append(self.emissions[0, pdfs[0]], np.full(len(pdfs) - 1, np.inf))
        for row in self.emissions[1:]:
            costs = combine(costs + stay, np.append(np.inf, (costs + go)[:-1])) + row[pdfs]
        return costs[-1] + go[-1]

    def sentence_cost(self, sentence):
        return min(self.chain_cost(pdfs) + cost for pdfs, cost in self.chains(sentence))


def total(path):
    return float(path["acoustic"].sum(dtype=float) + path["graph"].sum(dtype=float))


def all_paths(links, count):
    following = [[] for _ in range(count)]
    for source, target in links:
        following[source].append(target)

    def onward(node):
        return [[node, *rest] for target in following[node] for rest in onward(target)] or [[node]]

    return [path for first in set(range(count)) - {target for _, target in links} for path in onward(first)]

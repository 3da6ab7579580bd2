"""How a taught word sounds in a model's own phones, found by decoding its takes with a loop of them."""

from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from rtasr.acoustic.model import Model
from rtasr.acoustic.tree import INSIDE, PLACE, SPECIAL_PHONES
from rtasr.audio.samples import to_mono
from rtasr.ext.search.graph import Graph
from rtasr.ext.search.viterbi import Viterbi
from rtasr.language.compiler import Costs, WordAutomaton, compile_graph
from rtasr.search.decoder import Hypothesis
from rtasr.search.second_pass import Recording
from rtasr.storage import Array

PHONE_COST, SILENCE_COST = 6.0, 10.0  # nats
BEAM, MOST_ACTIVE = 60, 1500

_loops: WeakKeyDictionary[Model, Graph] = WeakKeyDictionary()


def phone_loop(model: Model) -> Graph:
    """Each phone is a word. The tree is told that all are inside words, where they have their usual models."""
    if model not in _loops:
        nodes, phones = model.tree.nodes.copy(), model.tree.phones
        asking = np.flatnonzero(nodes[:, 0] == PLACE)
        _, sets, yes, no = nodes[asking].T
        nodes[asking, 2:] = np.where(model.tree.sets[sets, INSIDE], yes, no)[:, None]
        loop = WordAutomaton.loop(phones, [(phone, 0.0) for phone in range(len(SPECIAL_PHONES), len(phones))])
        tree, costs = replace(model.tree, nodes=nodes), Costs(1, PHONE_COST, SILENCE_COST)
        _loops[model] = compile_graph(loop, lambda name: [([(phones.index(name),)],)], tree, model.stay, costs)
    return _loops[model]


def pronunciations(model: Model, samples: Array) -> list[str]:
    """Of one take: as the first pass hears it, which must find the word, and as the network does."""
    audio, first, found = to_mono(samples), model.scorer(), []
    first.adapt(model.features.measured(frames := model.features.analyse(audio)))
    for scorer in [first, Recording(model, audio).scorer] if model.second_pass else [first]:
        search = Viterbi(phone_loop(model), scorer, BEAM, BEAM, MOST_ACTIVE)
        search.search(0, frames.count)
        path = search.path()
        phones = Hypothesis(0, search.leading_path() if path is None else path).words
        found.append(" ".join(model.tree.phones[phone] for phone in phones))
    return list(filter(None, found))

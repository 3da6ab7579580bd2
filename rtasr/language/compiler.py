"""Compiles a word automaton to the search graph: prefix trees of cross-word triphones, with optional silence.

A node charges on entry the least cost of any word below it, and pays that back on leaving, so weights act early.
"""

from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from math import inf
from struct import Struct
from typing import NamedTuple

import numpy as np

from rtasr.acoustic.tree import ALONE, FIRST, INSIDE, LAST, SILENCE, ContextTree
from rtasr.ext.search.graph import NODE, Graph
from rtasr.language.lexicon import Pronunciation
from rtasr.language.pronouncer import Reading
from rtasr.storage import Array

NO_WORD = -1
MOST_NODES = 6_000_000  # as estimated, which is up to twice too many
_NODE = Struct("=4H3f3i")  # as NODE


class WordAutomaton(NamedTuple):
    """State 0 is the start, and there are no empty arcs. Costs are negative natural logs."""

    words: list[str]
    arcs: list[list[tuple[int, int, float]]]  # for each state: word, next state, cost
    finals: dict[int, float]

    @classmethod
    def chain(cls, words: Sequence[str]) -> "WordAutomaton":
        return cls(list(words), [*([(i, i + 1, 0.0)] for i in range(len(words))), []], {len(words): 0.0})

    @classmethod
    def loop(cls, words: Sequence[str], costs: Iterable[tuple[int, float]]) -> "WordAutomaton":
        return cls(list(words), [[(word, 0, cost) for word, cost in costs]], {0: 0.0})


class Costs(NamedTuple):
    scale: float = 1.0  # of the automaton's
    word: float = 0.0
    silence: float = 0.0


class _Entry(NamedTuple):
    phones: Pronunciation
    word: int  # NO_WORD until a token's last spoken word
    target: int
    cost: float


def compile_graph(
    automaton: WordAutomaton,
    readings: Callable[[str], list[Reading]],
    tree: ContextTree,
    stay: Array,
    costs: Costs,
    open_ended: bool = False,
) -> Graph:
    """With `open_ended`, a path is words alone, and any phone may come before and after it."""
    entries: list[list[_Entry]] = [[] for _ in automaton.arcs]
    for state, arcs in enumerate(automaton.arcs):
        for word, target, cost in arcs:
            for reading in readings(automaton.words[word]):
                source, charge = state, costs.scale * cost + costs.word
                for choices in reading[:-1]:
                    entries[source] += [_Entry(phones, NO_WORD, len(entries), charge) for phones in choices]
                    source, charge = len(entries), 0.0
                    entries.append([])
                entries[source] += [_Entry(phones, word, target, charge) for phones in reading[-1]]
    finals = {state: costs.scale * cost for state, cost in automaton.finals.items()}
    return _Builder(entries, finals, tree, costs.silence, open_ended).graph(stay)


class _Builder:
    def __init__(
        self, entries: list[list[_Entry]], finals: dict[int, float], tree: ContextTree, pause: float, open_ended: bool
    ) -> None:
        self.entries, self.finals, self.pause, self.open_ended = entries, finals, pause, open_ended
        self.pdfs, self.anything = tree.walker().one, range(len(tree.phones))
        # Packed from the first, since as Python objects they would take ten times the graph's own memory.
        self.nodes, self.phones = bytearray(), array("H")  # until the end, a node's `first` is its list's number
        self.members, self.spans = array("i"), array("i")  # of lists of successors; each one's start and length
        self.exits: dict[tuple[int, int], dict[tuple[int, ...], int]] = defaultdict(dict)  # lists, by next phones
        self.junctions: dict[tuple[int, int], array[int]] = defaultdict(lambda: array("i"))  # (state, last): nodes
        self.variants: dict[tuple[int, int, Sequence[int]], list[tuple[tuple[int, int, int], tuple[int, ...]]]] = {}
        self.firsts = [tuple(sorted({entry.phones[0] for entry in leaving})) for leaving in entries]
        self.lasts = [[SILENCE] for _ in entries]
        if open_ended:
            self.lasts[0] = list(self.anything)
        for leaving in entries:
            for entry in leaving:
                if entry.phones[-1] not in self.lasts[entry.target]:
                    self.lasts[entry.target].append(entry.phones[-1])

    def graph(self, stay: Array) -> Graph:
        sizes = (len(one.phones) + len(self.firsts[one.target]) // 2 for leaving in self.entries for one in leaving)
        if sum(sizes) > MOST_NODES:
            raise ValueError(f"the grammar is too large: it needs over {MOST_NODES:,} phone models")
        for state, leaving in enumerate(self.entries):
            self._add_state(state, leaving)
            leaving.clear()
        for junction, exits in self.exits.items():
            for nexts, number in exits.items():
                following = [node for node in self.junctions.get(junction, ()) if self.phones[node] in nexts]
                self.spans[2 * number], self.spans[2 * number + 1] = len(self.members), len(following)
                self.members.extend(following)
        lasts = self.lasts[0] if self.open_ended else [SILENCE]
        starts = array("i", dict.fromkeys(node for last in lasts for node in self.junctions[0, last]))
        del self.exits, self.junctions, self.variants
        nodes, spans = np.frombuffer(self.nodes, NODE), np.frombuffer(self.spans, "i4").reshape(-1, 2)
        exit_costs = np.log(stay / (1 - stay))  # a state's last frame exits, not loops
        for part in np.array_split(nodes, 1 + len(nodes) // 20_000):
            part["count"], part["first"] = spans[part["first"], 1], spans[part["first"], 0] + len(starts)
            part["leave"] += exit_costs[part["pdfs"]].sum(axis=1)
        return Graph(nodes, np.concatenate([starts, self.members], dtype="i4"), len(starts))

    def _add_state(self, state: int, leaving: list[_Entry]) -> None:
        if not (self.open_ended and (state == 0 or not leaving)):
            onward = self._exit(state, SILENCE, self.firsts[state])
            final, cost = inf if self.open_ended else self.finals.get(state, inf), self.pause
            pause = self._node(self.pdfs(SILENCE, 0, SILENCE), 0, cost, 0.0, final, NO_WORD, onward)
            for last in self.lasts[state]:
                self.junctions[state, last].append(pause)
        for phone, group in sorted(_by_phone(leaving, 0).items()):
            ending, below = self._split(group, 1)
            shared: dict[object, int] = {}
            for last in self.lasts[state]:
                self.junctions[state, last].extend(self._heads(last, phone, ending, below, (FIRST, ALONE), shared))

    def _split(self, group: list[_Entry], depth: int) -> tuple[list[_Entry], dict[int, tuple[float, list[int]]]]:
        """Of entries alike in `depth` phones: those that end, and for each next phone its least cost and its nodes."""
        below = {}
        for phone, longer in _by_phone(group, depth).items():
            ending, further = self._split(longer, depth + 1)
            nodes = self._heads(longer[0].phones[depth - 1], phone, ending, further, (INSIDE, LAST), {})
            below[phone] = min([entry.cost for entry in longer]), nodes
        return [entry for entry in group if len(entry.phones) == depth], below

    def _heads(
        self,
        last: int,
        phone: int,
        ending: list[_Entry],
        below: dict[int, tuple[float, list[int]]],
        places: tuple[int, int],
        shared: dict[object, int],
    ) -> list[int]:
        """The nodes for `phone` after `last`. Those that tie to the same pdfs are one node, also across calls."""
        found = []
        unit = 4 * phone + places[0]
        alike = defaultdict(list)
        for following in below:
            alike[self.pdfs(last, unit, following)].append(following)
        for pdfs, nexts in alike.items():
            if (identity := (pdfs, *nexts)) not in shared:
                cost = min([below[following][0] for following in nexts])
                onward = self._list([node for following in nexts for node in below[following][1]])
                shared[identity] = self._node(pdfs, unit, cost, -cost, inf, NO_WORD, onward)
            found.append(shared[identity])
        unit = 4 * phone + places[1]
        for entry in ending:
            for pdfs, final, onward in self._endings(last, unit, entry.target):
                if (variant := (pdfs, onward, entry)) not in shared:
                    shared[variant] = self._node(pdfs, unit, entry.cost, 0.0, final, entry.word, onward)
                found.append(shared[variant])
        return found

    def _endings(self, last: int, unit: int, state: int) -> list[tuple[tuple[int, int, int], float, int]]:
        """The variants of a word's last phone that what follows calls for: pdfs, final cost and successors."""
        phone = unit // 4
        unbounded, final = self.open_ended and state in self.finals, self.finals.get(state, inf)
        if (context := (last, unit, self.anything if unbounded else self.firsts[state])) not in self.variants:
            alike = defaultdict(list)
            for following in self.anything if unbounded else (SILENCE, *self.firsts[state]):
                alike[self.pdfs(last, unit, following)].append(following)
            self.variants[context] = [(pdfs, tuple(nexts)) for pdfs, nexts in alike.items()]
        return [
            (pdfs, final if unbounded or nexts[0] == SILENCE else inf, self._exit(state, phone, nexts))
            for pdfs, nexts in self.variants[context]
        ]

    def _exit(self, state: int, last: int, nexts: tuple[int, ...]) -> int:
        if nexts not in (exits := self.exits[state, last]):
            exits[nexts] = self._list([])  # filled once all states have their nodes
        return exits[nexts]

    def _list(self, nodes: list[int]) -> int:
        self.spans.extend((len(self.members), len(nodes)))
        self.members.extend(nodes)
        return len(self.spans) // 2 - 1

    def _node(
        self, pdfs: tuple[int, int, int], unit: int, enter: float, leave: float, final: float, word: int, onward: int
    ) -> int:
        self.nodes += _NODE.pack(*pdfs, unit, enter, leave, final, word, onward, 0)
        self.phones.append(unit // 4)
        return len(self.phones) - 1


def _by_phone(entries: list[_Entry], depth: int) -> dict[int, list[_Entry]]:
    groups = defaultdict(list)
    for entry in entries:
        if len(entry.phones) > depth:
            groups[entry.phones[depth]].append(entry)
    return groups

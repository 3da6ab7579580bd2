"""Automata of words. The tagged one knows what a sentence means; the search gets a minimal one without tags."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from rtasr.language.compiler import WordAutomaton

MOST_SUBSET_WORK = 600_000


class Tag(NamedTuple):
    action: str  # intent; set a slot; open, then close to fill a slot with the words between
    name: str = ""
    value: Any = None


Tags = tuple[Tag, ...]
_Arcs = list[list[tuple[str, float, int]]]  # for each state: word, cost, next state


class TaggedAutomaton(NamedTuple):
    """State 0 is the start. An arc's tags come before its word."""

    arcs: list[dict[str, list[tuple[int, float, Tags]]]]
    finals: dict[int, tuple[float, Tags]]

    @classmethod
    def of_phrases(cls, phrases: Iterable[Sequence[str]]) -> "TaggedAutomaton":
        trie = cls([{}], {})
        for phrase in phrases:
            state = 0
            for word in phrase:
                if word not in trie.arcs[state]:
                    trie.arcs[state][word] = [(len(trie.arcs), 0.0, ())]
                    trie.arcs.append({})
                state = trie.arcs[state][word][0][0]
            trie.finals[state] = 0.0, ()
        return trie

    def parse(self, words: Sequence[str]) -> list[tuple[int, Tag]] | None:
        """The tags of the cheapest reading, the first on a tie, each with the number of words before it."""
        paths: dict[int, tuple[float, list[tuple[int, Tag]]]] = {0: (0.0, [])}
        for place, word in enumerate(words):
            paths, before = {}, paths
            for state, (total, found) in before.items():
                for target, cost, tags in self.arcs[state].get(word, ()):
                    if target not in paths or total + cost < paths[target][0]:
                        paths[target] = total + cost, found + [(place, tag) for tag in tags] if tags else found
        endings = [
            (total + self.finals[state][0], state) for state, (total, _) in paths.items() if state in self.finals
        ]
        if not endings:
            return None
        state = min(endings, key=lambda ending: ending[0])[1]
        return paths[state][1] + [(len(words), tag) for tag in self.finals[state][1]]

    def for_search(self) -> WordAutomaton:
        """With no arcs at all if nothing can be said. The empty sentence is left out."""
        alive = self._alive()
        arcs = [
            [(word, cost, target) for word, ways in leaving.items() for target, cost, _ in ways if target in alive]
            for leaving in self.arcs
        ]
        finals = {state: cost for state, (cost, _) in self.finals.items()}
        arcs.append(arcs[0])  # a start that nothing leads back to, and that is not final
        start = len(arcs) - 1
        if any(len(ways) > 1 for leaving in self.arcs for ways in leaving.values()):
            arcs, finals, start = _merged(arcs, finals, start)
            arcs, finals, start = _determinised(arcs, finals, start) or (arcs, finals, start)
        arcs, finals, _ = _merged(arcs, finals, start)
        numbers: dict[str, int] = {}
        numbered = [
            [(numbers.setdefault(word, len(numbers)), to, cost) for word, cost, to in leaving] for leaving in arcs
        ]
        return WordAutomaton(list(numbers), numbered, finals)

    def _alive(self) -> set[int]:
        sources: list[list[int]] = [[] for _ in self.arcs]
        for state, leaving in enumerate(self.arcs):
            for ways in leaving.values():
                for target, _, _ in ways:
                    sources[target].append(state)
        alive, pending = set(self.finals), list(self.finals)
        while pending:
            new = set(sources[pending.pop()]) - alive
            alive |= new
            pending += new
        return alive


def _determinised(arcs: _Arcs, finals: dict[int, float], start: int) -> tuple[_Arcs, dict[int, float], int] | None:
    """By subsets, with a word and its cost as one label. None if that grows too large; the search manages without."""
    subsets, result, result_finals, work = [frozenset([start])], [], {}, 0
    numbers = {subsets[0]: 0}
    for number, subset in enumerate(subsets):
        targets: dict[tuple[str, float], set[int]] = {}
        for state in sorted(subset):
            work += len(arcs[state])
            for word, cost, target in arcs[state]:
                targets.setdefault((word, cost), set()).add(target)
        if work > MOST_SUBSET_WORK:
            return None
        leaving = []
        for (word, cost), states in targets.items():
            if numbers.setdefault(reached := frozenset(states), len(subsets)) == len(subsets):
                subsets.append(reached)
            leaving.append((word, cost, numbers[reached]))
        result.append(leaving)
        if costs := [finals[state] for state in subset if state in finals]:
            result_finals[number] = min(costs)
    return result, result_finals, 0


def _merged(arcs: _Arcs, finals: dict[int, float], start: int) -> tuple[_Arcs, dict[int, float], int]:
    """Joins states whose futures are alike, leaves first, and numbers the start 0. Minimal where there are no loops."""
    same: dict[int, int] = {}
    known: dict[object, int] = {}
    stack, entered = [(start, iter(arcs[start]))], {start}
    while stack:
        state, remaining = stack[-1]
        for _, _, target in remaining:
            if target not in entered:
                entered.add(target)
                stack.append((target, iter(arcs[target])))
                break
        else:
            stack.pop()
            future = frozenset([(word, cost, same.get(target, target)) for word, cost, target in arcs[state]])
            same[state] = known.setdefault((future, finals.get(state), state == start), state)
    numbers = {state: number for number, state in enumerate(reversed(known.values()))}
    result = [
        list(dict.fromkeys([(word, cost, numbers[same[to]]) for word, cost, to in arcs[state]])) for state in numbers
    ]
    return result, {numbers[state]: cost for state, cost in finals.items() if state in numbers}, 0

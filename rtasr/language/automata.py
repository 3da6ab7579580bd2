"""Weighted acceptors of words, and their reduction to the small one that the search gets."""

from collections.abc import Callable, Container, Iterable, Sequence
from typing import NamedTuple

from rtasr.language.compiler import WordAutomaton

MOST_SUBSET_WORK = 1_500_000


Arc = tuple[str, float, int]  # word, cost, next state


def arc_pool() -> Callable[[Arc], Arc]:
    """Gives one object for equal arcs. A list's arcs leave many states, so this saves most of the memory."""
    pool: dict[Arc, Arc] = {}
    return lambda arc: pool.setdefault(arc, arc)


class Acceptor(NamedTuple):
    """State 0 is the start."""

    arcs: list[list[Arc]]  # that leave each state
    finals: dict[int, float]

    @classmethod
    def of_phrases(cls, phrases: Iterable[Sequence[str]]) -> "Acceptor":
        trie, children = cls([[]], {}), dict[tuple[int, str], int]()
        for phrase in phrases:
            state = 0
            for word in phrase:
                if (child := children.setdefault((state, word), len(trie.arcs))) == len(trie.arcs):
                    trie.arcs[state].append((word, 0.0, child))
                    trie.arcs.append([])
                state = child
            trie.finals[state] = 0.0
        return trie

    def minimal(self, label: Callable[[str], str] = str) -> WordAutomaton:
        """Words with one `label` are one word where both could come next. The empty sentence is left out."""
        arcs = _trimmed(self).arcs
        # The start is a copy that nothing leads back to, and that is not final.
        result = _merged(Acceptor([*arcs, arcs[0]], self.finals), len(arcs))
        if any(len({label(word) for word, _, _ in leaving}) < len(leaving) for leaving in result.arcs):
            result = _merged(_determinised(result, label) or result, 0)
        return _numbered(result)


def without_words(automaton: WordAutomaton, unwanted: Container[str]) -> WordAutomaton:
    """Without the sentences that have one of these words. The others keep their numbers."""
    words = automaton.words
    arcs = [
        [(words[word], cost, target) for word, target, cost in leaving if words[word] not in unwanted]
        for leaving in automaton.arcs
    ]
    return _numbered(_merged(_trimmed(Acceptor(arcs, automaton.finals)), 0), words)


def _numbered(acceptor: Acceptor, words: Sequence[str] = ()) -> WordAutomaton:
    numbers = {word: number for number, word in enumerate(words)}
    arcs = [
        [(numbers.setdefault(word, len(numbers)), target, cost) for word, cost, target in leaving]
        for leaving in acceptor.arcs
    ]
    return WordAutomaton(list(numbers), arcs, acceptor.finals)


def _trimmed(acceptor: Acceptor) -> Acceptor:
    """Without the arcs that lead to no end."""
    sources: list[set[int]] = [set() for _ in acceptor.arcs]
    for state, leaving in enumerate(acceptor.arcs):
        for _, _, target in leaving:
            sources[target].add(state)
    alive, pending = set(acceptor.finals), list(acceptor.finals)
    while pending:
        new = sources[pending.pop()] - alive
        alive |= new
        pending += new
    if len(alive) == len(acceptor.arcs):
        return acceptor
    return Acceptor([[arc for arc in leaving if arc[2] in alive] for leaving in acceptor.arcs], acceptor.finals)


def _determinised(acceptor: Acceptor, label: Callable[[str], str]) -> Acceptor | None:
    """By subsets, with a word and its cost as one label. None if that grows too large; the search manages without."""
    arcs, finals = acceptor
    labels = {word: label(word) for word in {word for leaving in arcs for word, _, _ in leaving}}
    subsets, result, work, shared = list[tuple[int, ...]]([(0,)]), Acceptor([], {}), 0, arc_pool()
    numbers, allowed = {subsets[0]: 0}, min(MOST_SUBSET_WORK, 50_000 + 20 * sum(map(len, arcs)))
    for number, subset in enumerate(subsets):
        targets: dict[tuple[str, float], set[int]] = {}
        spellings: dict[str, str] = {}
        for state in subset:
            work += len(arcs[state])
            for word, cost, target in arcs[state]:
                targets.setdefault((labels[word], cost), set()).add(target)
                if word != labels[word]:
                    spellings.setdefault(labels[word], word)
        if work > allowed:
            return None
        leaving = []
        for (word, cost), states in targets.items():
            if numbers.setdefault(reached := tuple(sorted(states)), len(subsets)) == len(subsets):
                subsets.append(reached)
            leaving.append(shared((spellings.get(word, word), cost, numbers[reached])))
        result.arcs.append(leaving)
        if costs := [finals[state] for state in subset if state in finals]:
            result.finals[number] = min(costs)
    return result


def _merged(acceptor: Acceptor, start: int) -> Acceptor:
    """Joins states whose futures are alike, leaves first, and numbers the start 0. Minimal where there are no loops."""
    arcs, finals = acceptor
    same: dict[int, int] = {}
    known: dict[object, int] = {}
    labels: dict[Arc, int] = {}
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
            onward = {
                labels.setdefault((word, cost, -1 if target == state else same.get(target, target)), len(labels))
                for word, cost, target in arcs[state]
            }
            same[state] = known.setdefault((finals.get(state), state == start, *sorted(onward)), state)
    numbers = {state: number for number, state in enumerate(reversed(known.values()))}
    del known, labels
    shared = arc_pool()
    result = [
        list(dict.fromkeys([shared((word, cost, numbers[same[to]])) for word, cost, to in arcs[state]]))
        for state in numbers
    ]
    return Acceptor(result, {numbers[state]: cost for state, cost in finals.items() if state in numbers})

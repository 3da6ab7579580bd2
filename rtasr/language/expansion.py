"""Expands an expression to the automaton of all that it lets one say. What it means plays no part here."""

import re
from collections.abc import Sequence
from functools import lru_cache
from math import inf
from typing import Any

from rtasr.language.automata import Acceptor, arc_pool
from rtasr.language.expressions import (
    MOST_DEPTH,
    AnyOrder,
    Choice,
    Expression,
    GrammarError,
    OneOrMore,
    Reference,
    Series,
    Slot,
    Tag,
    Values,
    inside,
)
from rtasr.language.limits import MOST_WORDS
from rtasr.language.pronouncer import is_sayable
from rtasr.language.size import MOST_PERMUTED, Sizes

# A small grammar that multiplies out must be refused soon, and a large one has a right to more time.
FREE_STEPS, STEPS_PER_WORD, MOST_STEPS = 350_000, 12, 4_000_000
SHARING = 5  # by so much the rough size may overstate the true one

_Arc = tuple[str, float, int]  # text with spaces only at its ends; its cost; the next state
_ACCEPT = 0
_DANGLING_HYPHEN = re.compile(r"^-(?=[^\W\d])")  # as in "{minutes}-minute", where the number ends its own word


class Expansion:
    """States joined by pieces of text, built backwards from the state that follows, so that equal tails are one."""

    def __init__(self, expression: Expression, source: str) -> None:
        self.source = self.where = source
        self.arcs: list[tuple[_Arc, ...]] = [()]
        self._numbers: dict[tuple[_Arc, ...], int] = {}
        self._built: dict[tuple[Any, int], int] = {}
        self._open_rules: dict[str, int] = {}  # each with the state that follows it
        self._loops: dict[str, int] = {}  # where an open rule that has referred to itself begins
        self._lists: dict[tuple[Values, int], int] = {}  # where each list begins, for each state that follows it
        size = (sizes := Sizes()).of(expression)
        self._check_words(max(size.least, (size.own + size.end) // SHARING))
        self._steps_left = min(FREE_STEPS + STEPS_PER_WORD * (size.own + size.end), MOST_STEPS)
        self.start = self._build(expression, self._state((" ", 0.0, _ACCEPT)), 0)
        # The phrases of lists are most of the work, so they are counted before any is built.
        self._check_words(sum(sizes.known[values.said].least for values, _ in self._lists))
        for (values, after), state in self._lists.items():
            self.arcs[state] = (("", 0.0, self._build(values.said.items[0], after, 0)),)
        del self._numbers, self._built, self._lists

    def acceptor(self) -> Acceptor:
        """Follows the empty arcs and joins pieces of text, from one end of a word to the next."""
        result, numbers, states, shared = Acceptor([], {}), {self.start: 0}, [self.start], arc_pool()
        for number, state in enumerate(states):
            result.arcs.append([])
            for (word, target), cost in self._words_from(state).items():
                if not word:
                    result.finals[number] = cost
                    continue
                if target not in numbers:
                    numbers[target] = len(states)
                    states.append(target)
                result.arcs[number].append(shared((_tidied(word), cost, numbers[target])))
        return result

    def _check_words(self, count: int) -> None:
        if count > MOST_WORDS:
            raise GrammarError(
                f"{self.source}: the grammar is too large: it expands to over {MOST_WORDS:,} spoken words"
            )

    def _spend(self, steps: int) -> None:
        self._steps_left -= steps
        if self._steps_left < 0:
            raise GrammarError(f"{self.where}: the grammar is too large: its parts combine in too many ways")

    def _state(self, *arcs: _Arc) -> int:
        if len(arcs) == 1 and arcs[0][:2] == ("", 0.0):
            return arcs[0][2]
        if (number := self._numbers.setdefault(arcs, len(self.arcs))) == len(self.arcs):
            self.arcs.append(arcs)
        return number

    def _blank_state(self) -> int:
        """Its arcs are not known yet."""
        self.arcs.append(())
        return len(self.arcs) - 1

    def _build(self, item: Expression, after: int, depth: int) -> int:
        if isinstance(item, Tag):
            return after
        if (state := self._built.get((item, after))) is None:
            if depth > MOST_DEPTH:
                raise GrammarError(f"{self.where}: groups and rules are nested more than {MOST_DEPTH} deep")
            self._spend(2)
            state = self._built[item, after] = self._build_anew(item, after, depth + 1)
        return state

    def _build_anew(self, item: Expression, after: int, depth: int) -> int:
        if isinstance(item, str):
            self._spend(len(pieces := _pieces(item)))
            for piece in reversed(pieces):
                after = self._state((piece, 0.0, after))
            return after
        if isinstance(item, Series):
            for part in reversed(item.items):
                after = self._build(part, after, depth)
            return after
        if isinstance(item, Choice):
            self._spend(len(item.items))
            weighted = zip(item.items, item.costs or [0.0] * len(item.items), strict=True)
            return self._state(*dict.fromkeys([("", cost, self._build(part, after, depth)) for part, cost in weighted]))
        if isinstance(item, Slot):
            if (item.values, after) not in self._lists:
                self._lists[item.values, after] = self._blank_state()
            templates = [self._build(template, after, depth) for template in item.values.said.items[1:]]
            return self._state(*[("", 0.0, state) for state in [self._lists[item.values, after], *templates]])
        if isinstance(item, AnyOrder):
            return self._any_order(item.items, after, depth)
        if isinstance(item, OneOrMore):
            again = self._blank_state()
            first = self._build(item.item, again, depth)
            self.arcs[again] = ("", 0.0, after), ("", 0.0, first)
            return first
        return (
            self._rule(item, after, depth) if isinstance(item, Reference) else self._build(inside(item), after, depth)
        )

    def _any_order(self, items: Sequence[Expression], after: int, depth: int) -> int:
        """A state for each subset that is still to come, not for each order."""
        if len(items) > MOST_PERMUTED:
            raise GrammarError(f"{self.where}: a permutation can have at most {MOST_PERMUTED} parts")
        states = [after]
        for left in range(1, 1 << len(items)):
            parts = [(part, states[left ^ 1 << i]) for i, part in enumerate(items) if left >> i & 1]
            states.append(self._state(*[("", 0.0, self._build(part, rest, depth)) for part, rest in parts]))
        return states[-1]

    def _rule(self, reference: Reference, after: int, depth: int) -> int:
        name = reference.name
        if name in self._open_rules:
            if self._open_rules[name] != after:
                raise GrammarError(
                    f"{reference.where}: {name.rpartition('|')[2]} refers to itself other than at its end"
                )
            if name not in self._loops:
                self._loops[name] = self._blank_state()
            return self._loops[name]
        outer, self.where, self._open_rules[name] = self.where, reference.where, after
        first = self._build(reference.resolve(), after, depth)
        if name in self._loops:
            self.arcs[self._loops.pop(name)] = (("", 0.0, first),)
        self.where = outer
        del self._open_rules[name]
        return first

    def _words_from(self, state: int) -> dict[tuple[str, int], float]:
        """The least cost of each (word, state after it). The empty word is the way out."""
        found: dict[tuple[str, int], float] = {}
        least: dict[tuple[str, int], float] = {}
        stack = [("", state, 0.0, False)]
        while stack:
            word, state, cost, whole = stack.pop()
            if whole or state == _ACCEPT:
                if cost < found.get((word, state), inf):
                    found[word, state] = cost
            elif cost < least.get((word, state), inf):
                least[word, state] = cost
                self._spend(len(self.arcs[state]))
                for label, more, target in reversed(self.arcs[state]):
                    if not label:
                        stack.append((word, target, cost + more, False))
                    elif word and label[0] == " " != label and is_sayable(word):
                        stack.append((word, state, cost, True))  # text is its state's only arc
                    else:
                        text = label.strip() if label[0] == " " != label else word + label.strip()
                        said = label[-1] == " " and is_sayable(text)
                        stack.append((text if said or label[-1] != " " else "", target, cost, said))
        return found


@lru_cache(4096)
def _pieces(text: str) -> list[str]:
    return re.findall(r" ?[^ ]+ ?| ", re.sub(r"\s+", " ", text))


@lru_cache(4096)  # so that arcs share one string, too
def _tidied(word: str) -> str:
    return _DANGLING_HYPHEN.sub("", word)

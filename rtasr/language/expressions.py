"""What every grammar format is parsed into, and its expansion to an automaton of words with tags on its arcs."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from rtasr.language.automata import Tag, TaggedAutomaton
from rtasr.language.pronouncer import is_sayable

MOST_STATES = 400_000
MOST_STEPS = 1_000_000  # in joining letters and skipping empty arcs
MOST_DEPTH = 200  # of groups and rules inside one another
MOST_PERMUTED = 10
TOO_LARGE = f"the grammar is too large: it expands to over {MOST_STATES:,} states"


class GrammarError(ValueError):
    pass


@dataclass(eq=False)
class Series:
    items: Sequence["Expression"]


@dataclass(eq=False)
class Choice:
    items: Sequence["Expression"]
    costs: Sequence[float] | None = None


@dataclass(eq=False)
class AnyOrder:
    items: Sequence["Expression"]


@dataclass(eq=False)
class OneOrMore:
    item: "Expression"


@dataclass(eq=False)
class Reference:
    name: str
    where: str  # file, line and rule, for messages
    resolve: Callable[[], "Expression"]


# Text joins its neighbours unless a space parts them. A tag matches nothing said.
Expression = str | Tag | Series | Choice | AnyOrder | OneOrMore | Reference
VOID = Choice([])
_Arc = tuple[str | Tag, float, int]  # a tag, or text with spaces only at its ends; its cost; the next state
_ACCEPT = 0


def optional(item: Expression) -> Expression:
    return Choice([item, ""])


def expand(expression: Expression, source: str) -> TaggedAutomaton:
    if sum(_rough_size(expression, {}, 0)) > 5 * MOST_STATES:  # so as not to find that out by building it
        raise GrammarError(f"{source}: {TOO_LARGE}")
    builder = _Builder(source)
    start = builder.build(expression, builder.add((" ", 0.0, _ACCEPT)), 0)
    return _Joiner(builder.arcs, source).automaton(start)


def _rough_size(item: Expression, known: dict[Any, tuple[int, int]], depth: int) -> tuple[int, int]:
    """States, in two parts: the item's own, and those of its end, which alternatives may share."""
    if isinstance(item, str | Tag) or depth > MOST_DEPTH:
        return 0, 1
    if item not in known:
        known[item] = 0, 0  # for a rule that refers to itself
        if isinstance(item, Reference | OneOrMore):
            inner = item.resolve() if isinstance(item, Reference) else item.item
            known[item] = 0, sum(_rough_size(inner, known, depth + 1))
        elif sizes := [_rough_size(part, known, depth + 1) for part in item.items]:
            owns, ends = zip(*sizes, strict=True)
            if isinstance(item, Choice):
                known[item] = sum(owns), max(ends)
            else:
                copies = 1 if isinstance(item, Series) or len(sizes) > MOST_PERMUTED else 2 ** (len(sizes) - 1)
                known[item] = copies * (sum(owns) + sum(ends[:-1])), ends[-1]
    return known[item]


class _Builder:
    """Builds each expression backwards from the state that follows it, so that equal tails are built once."""

    def __init__(self, source: str) -> None:
        self.where = source
        self.arcs: list[list[_Arc]] = [[]]
        self.built: dict[tuple[Any, int], int] = {}
        self.open_rules: dict[Any, int] = {}  # each with the state that follows it

    def add(self, *arcs: _Arc) -> int:
        if len(self.arcs) > MOST_STATES:
            raise GrammarError(f"{self.where}: {TOO_LARGE}")
        self.arcs.append(list(arcs))
        return len(self.arcs) - 1

    def build(self, item: Expression, after: int, depth: int) -> int:
        if isinstance(item, Tag):
            return self.add((item, 0.0, after))
        if (item, after) not in self.built:
            if depth > MOST_DEPTH:
                raise GrammarError(f"{self.where}: groups and rules are nested more than {MOST_DEPTH} deep")
            self.built[item, after] = self._build(item, after, depth + 1)
        return self.built[item, after]

    def _build(self, item: Expression, after: int, depth: int) -> int:
        match item:
            case str():
                for piece in reversed(_pieces(item)):
                    if (piece, after) not in self.built:
                        self.built[piece, after] = self.add((piece, 0.0, after))
                    after = self.built[piece, after]
                return after
            case Choice([only], None):
                return self.build(only, after, depth)
            case Series(items):
                for part in reversed(items):
                    after = self.build(part, after, depth)
                return after
            case Choice(items, costs):
                weighted = zip(items, costs or [0.0] * len(items), strict=True)
                return self.add(*[("", cost, self.build(part, after, depth)) for part, cost in weighted])
            case AnyOrder(items):
                return self._any_order(items, after, depth)
            case OneOrMore(inner):
                again = self.add(("", 0.0, after))
                first = self.build(inner, again, depth)
                self.arcs[again].append(("", 0.0, first))
                return first
        assert isinstance(item, Reference)
        return self._rule(item, after, depth)

    def _any_order(self, items: Sequence[Expression], after: int, depth: int) -> int:
        """A state for each subset that is still to come, not for each order."""
        if len(items) > MOST_PERMUTED:
            raise GrammarError(f"{self.where}: a permutation can have at most {MOST_PERMUTED} parts")
        states = [after]
        for left in range(1, 1 << len(items)):
            parts = [(part, states[left ^ 1 << i]) for i, part in enumerate(items) if left >> i & 1]
            states.append(self.add(*[("", 0.0, self.build(part, rest, depth)) for part, rest in parts]))
        return states[-1]

    def _rule(self, reference: Reference, after: int, depth: int) -> int:
        body, outer, self.where = reference.resolve(), self.where, reference.where
        if self.open_rules.get(reference.name, after) != after:
            raise GrammarError(
                f"{reference.where}: {reference.name.rpartition('|')[2]} refers to itself other than at its end"
            )
        if (key := (("rule", reference.name), after)) not in self.built:
            self.built[key], self.open_rules[reference.name] = self.add(), after
            self.arcs[self.built[key]].append(("", 0.0, self.build(body, after, depth)))
            del self.open_rules[reference.name]
        self.where = outer
        return self.built[key]


@lru_cache(4096)
def _pieces(text: str) -> list[str]:
    return re.findall(r" ?[^ ]+ ?| ", re.sub(r"\s+", " ", text))


class _Joiner:
    """Follows the empty arcs and joins pieces of text, from one end of a word to the next."""

    def __init__(self, arcs: list[list[_Arc]], source: str) -> None:
        self.arcs, self.source, self.steps = arcs, source, 0

    def automaton(self, start: int) -> TaggedAutomaton:
        result, numbers, states = TaggedAutomaton([], {}), {start: 0}, [start]
        for number, state in enumerate(states):
            result.arcs.append({})
            for (word, target), (cost, tags) in self._words_from(state).items():
                if not word:
                    result.finals[number] = cost, tags
                    continue
                if target not in numbers:
                    numbers[target] = len(states)
                    states.append(target)
                result.arcs[number].setdefault(word, []).append((numbers[target], cost, tags))
        return result

    def _words_from(self, state: int) -> dict[tuple[str, int], tuple[float, tuple[Tag, ...]]]:
        """The cheapest way to each (word, state after it), the first on a tie. The empty word is the way out."""
        found: dict[tuple[str, int], tuple[float, tuple[Tag, ...]]] = {}
        least: dict[tuple[str, int], float] = {}
        stack: list[tuple[str, int, float, tuple[Tag, ...], bool]] = [("", state, 0.0, (), False)]
        while stack:
            word, state, cost, tags, whole = stack.pop()
            self.steps += 1 + len(tags) // 16
            if self.steps > MOST_STEPS:
                raise GrammarError(f"{self.source}: the grammar is too large: too many optional or joined parts")
            if whole or state == _ACCEPT:
                if cost < found.get((word, state), (float("inf"),))[0]:
                    found[word, state] = cost, tags
            elif cost < least.get((word, state), float("inf")):
                least[word, state] = cost
                for label, more, target in reversed(self.arcs[state]):
                    if isinstance(label, Tag):
                        stack.append((word, target, cost, (*tags, label), False))
                    elif not label:
                        stack.append((word, target, cost + more, tags, False))
                    elif word and label[0] == " " != label and is_sayable(word):
                        stack.append((word, state, cost, tags, True))  # text is its state's only arc
                    else:
                        text = label.strip() if label[0] == " " != label else word + label.strip()
                        said = label[-1] == " " and is_sayable(text)
                        stack.append((text if said or label[-1] != " " else "", target, cost, tags, said))
        return found

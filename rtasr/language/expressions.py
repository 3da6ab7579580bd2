"""What every grammar format is parsed into, and its expansion to an automaton of words with tags on its arcs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from rtasr.language.automata import Tag, TaggedAutomaton
from rtasr.language.pronouncer import is_sayable

MOST_STATES = 400_000
MOST_STEPS = 1_000_000  # in joining letters and skipping empty arcs
MOST_DEPTH = 200  # of groups and rules inside one another
MOST_PERMUTED = 10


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
_Arc = tuple[str | Tag, float, int]  # text without spaces, a lone space, or a tag; its cost; the next state
_ACCEPT = 0


def optional(item: Expression) -> Expression:
    return Choice([item, ""])


def expand(expression: Expression, source: str) -> TaggedAutomaton:
    builder = _Builder(source)
    start = builder.build(expression, builder.add((" ", 0.0, _ACCEPT)), 0)
    return _Joiner(builder.arcs, source).automaton(start)


class _Builder:
    """Builds each expression backwards from the state that follows it, so that equal tails are built once."""

    def __init__(self, source: str) -> None:
        self.where = source
        self.arcs: list[list[_Arc]] = [[]]
        self.built: dict[tuple[Any, int], int] = {}
        self.open_rules: dict[Any, int] = {}  # each with the state that follows it

    def add(self, *arcs: _Arc) -> int:
        if len(self.arcs) > MOST_STATES:
            raise GrammarError(f"{self.where}: the grammar is too large: it expands to over {MOST_STATES:,} states")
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
                    after = self.add((piece, 0.0, after))
                return after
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


def _pieces(text: str) -> list[str]:
    pieces = [piece for word in text.split() for piece in (word, " ")][:-1]
    return [" "] * text[:1].isspace() + pieces + [" "] * (bool(pieces) and text[-1].isspace())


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
                    elif label == " ":
                        said = is_sayable(word)
                        stack.append((word if said else "", target, cost, tags, said))
                    else:
                        stack.append((word + label, target, cost + more, tags, False))
        return found

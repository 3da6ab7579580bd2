"""How many words an expression expands to, judged without expanding it."""

from typing import NamedTuple

from rtasr.language.expressions import MOST_DEPTH, AnyOrder, Choice, Expression, Series, Slot, Tag, inside
from rtasr.language.limits import spoken_size

MOST_PERMUTED = 10


class Size(NamedTuple):
    least: int = 0  # even if alternatives share all that they can
    own: int = 0  # if they share only their ends, and without its end
    end: int = 0


class Sizes:
    def __init__(self) -> None:
        self.known: dict[Expression, Size] = {}

    def of(self, item: Expression, depth: int = 0) -> Size:
        if isinstance(item, Tag) or depth > MOST_DEPTH:
            return Size()
        if item not in self.known:
            self.known[item] = Size()  # for a rule that refers to itself
            self.known[item] = self._measure(item, depth + 1)
        return self.known[item]

    def _measure(self, item: Expression, depth: int) -> Size:
        if isinstance(item, str):
            return Size(words := sum(map(spoken_size, item.split())), 0, words)
        if isinstance(item, Slot):
            return self._list(item.values.said, depth)
        if not isinstance(item, Series | Choice | AnyOrder):
            inner = self.of(inside(item), depth)
            return Size(inner.least, 0, inner.own + inner.end)
        sizes = [self.of(part, depth) for part in item.items if not isinstance(part, Tag)] or [Size()]
        leasts, owns, ends = zip(*sizes, strict=True)
        if isinstance(item, Choice):
            return Size(max(leasts), sum(owns), max(ends))
        copies = 1 if isinstance(item, Series) or len(sizes) > MOST_PERMUTED else 2 ** (len(sizes) - 1)
        return Size(copies * sum(leasts), copies * (sum(owns) + sum(ends[:-1])), ends[-1])

    def _list(self, said: Choice, depth: int) -> Size:
        """Its prefix tree shares equal branches, so each counts once."""
        if said not in self.known:
            words, pending, seen = 0, [said.items[0]], set()
            while pending:
                if isinstance(node := pending.pop(), str):
                    words += self.of(node).least
                elif isinstance(node, Series | Choice) and node not in seen:
                    seen.add(node)
                    pending += node.items
            words += sum(sum(self.of(template, depth)[1:]) for template in said.items[1:])
            self.known[said] = Size(words, 0, words)
        return self.known[said]

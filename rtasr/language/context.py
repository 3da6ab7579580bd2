"""hassil's `requires_context` holds only if a list's value in the sentence supplies the key."""

from collections.abc import Callable
from dataclasses import replace

from rtasr.language.expressions import (
    MOST_DEPTH,
    VOID,
    AnyOrder,
    Choice,
    Expression,
    Reference,
    Series,
    Slot,
    Values,
)


def supplying(expression: Expression, suppliers: Callable[[Slot], Values]) -> Expression:
    """Only the sentences in which some slot has one of its `suppliers`. A part in which all do is kept as it is."""
    known: dict[Expression, Expression] = {}

    def narrowed(item: Expression, depth: int) -> Expression:
        if not isinstance(item, Slot | Reference | Choice | Series | AnyOrder):
            return VOID
        if depth > MOST_DEPTH:
            return item  # expansion will refuse it
        if item not in known:
            known[item] = VOID  # for a rule that refers to itself
            known[item] = narrow(item, depth + 1)
        return known[item]

    def narrow(item: Slot | Reference | Choice | Series | AnyOrder, depth: int) -> Expression:
        if isinstance(item, Slot):
            values = suppliers(item)
            return VOID if not values.entries else item if values is item.values else replace(item, values=values)
        if isinstance(item, Reference):
            inner = narrowed(item.resolve(), depth)
            return item if inner is item.resolve() else inner
        parts = [narrowed(part, depth) for part in item.items]
        unchanged = [new is old for new, old in zip(parts, item.items, strict=True)]
        if all(unchanged) if isinstance(item, Choice) else any(unchanged):
            return item
        if all(part is VOID for part in parts):
            return VOID
        if isinstance(item, Choice):
            return Choice(parts)
        ways = ([*item.items[:at], part, *item.items[at + 1 :]] for at, part in enumerate(parts) if part is not VOID)
        return Choice([replace(item, items=way) for way in ways], ordered=False)

    return narrowed(expression, 0)

"""Lists of slot values, from a grammar file or from the program."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from rtasr.language.automata import Tag
from rtasr.language.expressions import Choice, Expression, GrammarError, Series
from rtasr.language.spoken import number_forms

MOST_NUMBERS = 20_000


class Value(NamedTuple):
    said: Expression
    meaning: Any
    context: Mapping[str, Any] | None = None


def slot_choice(slot: str, values: Iterable[Value]) -> Expression:
    return Choice([Series([Tag("set", slot, value.meaning), value.said]) for value in values])


def numbers(count: int, values: Iterable[float], language: str, where: str, multiplier: float = 1) -> list[Value]:
    if not 0 < count <= MOST_NUMBERS:
        raise GrammarError(f"{where}: a range must hold 1 to {MOST_NUMBERS:,} numbers")
    found = []
    for number in values:
        meaning = round(number * multiplier, 9)
        said = Choice([f" {form} " for form in number_forms(number, language)])
        found.append(Value(said, int(meaning) if meaning == int(meaning) else meaning))
    return found


def read_values(given: Any, where: str, language: str, template: Callable[[str], Expression]) -> list[Value]:
    """From text, numbers, (said, meaning) pairs, {"in", "out", "context"} entries, or a mapping of said to meaning."""
    if isinstance(given, range):
        return numbers(len(given), given, language, where)
    if isinstance(given, str | bytes) or not isinstance(given, Iterable):
        raise GrammarError(f"{where}: expected a list of values")
    found = []
    for entry in given.items() if isinstance(given, Mapping) else given:
        if isinstance(entry, Mapping) and "in" in entry:
            said, meaning, context = entry["in"], entry.get("out", entry["in"]), entry.get("context")
        elif isinstance(entry, tuple) and len(entry) == 2:
            said, meaning, context = *entry, None
        else:
            said, meaning, context = entry, entry, None
        if isinstance(said, int | float) and not isinstance(said, bool) and abs(said) < 1e12:
            expression = numbers(1, [said], language, where)[0].said
        elif isinstance(said, str | bool) and isinstance(context, Mapping | None):
            expression = template(str(said).lower() if isinstance(said, bool) else said)
        else:
            raise GrammarError(f"{where}: a value must be text, a number, or have `in` and `out`")
        found.append(Value(expression, str(meaning) if isinstance(meaning, str) else meaning, context))
    return found

"""What a reading of a sentence means: its intent and slots, from the tags along it."""

from typing import Any, NamedTuple

from rtasr.language.matcher import Trace


class _Filling(NamedTuple):
    start: int  # in the text
    end: int
    value: Any


def written(trace: Trace) -> str:
    return " ".join("".join(piece for piece in trace if isinstance(piece, str)).split())


def interpret(trace: Trace) -> tuple[str | None, dict[str, Any]]:
    """The tags' actions are:

    intent: names it.
    open: begins the words that the next `set` or `add` is about.
    set, add: give a slot a value, or else those words, or a function of them. `set` replaces, and `add` keeps all.
    repeat, done: what is added between them is a list, however short.
    default: a slot's value if nothing sets it.
    context: what a list's value says of itself. copy: makes an entry of that a slot's default.
    """
    intent, text, opened, loops = None, "", [], 0
    slots: dict[str, Any] = {}
    context: dict[str, Any] = {}
    filled: dict[str, list[_Filling]] = {}
    repeated: set[str] = set()
    for item in trace:
        if isinstance(item, str):
            text += item
            continue
        action, name, value = item
        if action == "intent":
            intent = name
        elif action == "open":
            opened.append(len(text))
        elif action in ("repeat", "done"):
            loops += 1 if action == "repeat" else -1
        elif action == "default":
            slots[name] = value
        elif action == "context":
            context |= value or {}
        elif action == "copy":
            if value in context:
                slots[name] = context[value].get("value") if isinstance(context[value], dict) else context[value]
        else:
            start = opened.pop()
            said = " ".join(text[start:].split())
            if name and (said or not callable(value)):
                value = value(said) if callable(value) else said if value is None else value
                # A value gives way to one that encloses its words, and one with no words is a mere default.
                kept = [one for one in filled.get(name, ()) if one.start < min(start, one.end) and action == "add"]
                filled[name] = [*kept, _Filling(start, len(text), value)]
                repeated.update([name] * bool(loops))
    for name, fillings in filled.items():
        values = [one.value for one in fillings]
        slots[name] = values if len(values) > 1 or name in repeated else values[0]
    return intent, slots

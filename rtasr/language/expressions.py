"""What every grammar format is parsed into. `expansion` makes the search's automaton of it, and `matcher` a meaning."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from operator import getitem
from typing import Any, NamedTuple

from rtasr.language.pronouncer import WILDCARD, is_sayable
from rtasr.language.taught import Taught

MOST_DEPTH = 200  # of groups and rules inside one another
_BETWEEN_SPACES = re.compile(r"(?<!\S)\*(?!\S)")


class GrammarError(ValueError):
    pass


class Literal(str):
    """A hassil template's own text. Of two readings of a sentence, the one with more of it wins."""

    __slots__ = ()


class Exact(str):
    """JSGF's text. Of two readings, the one that is spelled as the sentence is wins: "US" is not "us"."""

    __slots__ = ()


class Tag(NamedTuple):
    """Matches nothing said. `meaning.interpret` has the actions."""

    action: str
    name: str = ""
    value: Any = None


@dataclass(eq=False)
class Series:
    items: Sequence["Expression"]


@dataclass(eq=False)
class Choice:
    items: Sequence["Expression"]
    costs: Sequence[float] | None = None
    ordered: bool = True  # the first wins a tie; otherwise the choices inside the items settle it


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

    def __getstate__(self) -> dict[str, Any]:
        """For pickle: what it stands for, without the reader that found it."""
        return vars(self) | {"resolve": partial(getitem, [self.resolve()], 0)}


@dataclass(eq=False)
class Symbol:
    """Written one way and said another, as % is."""

    written: str
    said: "Expression"


@dataclass(eq=False)
class Wildcard:
    """Any words, at least one."""


class Value(NamedTuple):
    """An entry of a list."""

    phrases: Sequence[str]  # the ways to say it, the plainest first
    meaning: Any = None  # None stands for the words themselves
    written: str | None = None  # if not as it was said
    context: Mapping[str, Any] | None = None
    template: "Expression | None" = None  # in place of phrases
    number: int = 0  # in its list; the first wins a tie
    token: str = ""  # of a taught word, which is said in place of its phrases


class Values:
    """A list, which may be long, and which many sentences share. It is read when it is first needed."""

    def __init__(self, entries: Iterable[Value]) -> None:
        self._entries = entries

    def __getstate__(self) -> dict[str, Any]:
        return {"_entries": self.entries}

    @cached_property
    def entries(self) -> list[Value]:
        return list(self._entries)

    @cached_property
    def said(self) -> Choice:
        """First the phrases, as a prefix tree, and then the templates."""
        tree: dict[str, Any] = {}
        for phrase in (
            phrase for value in self.entries for phrase in ([value.token] if value.token else value.phrases)
        ):
            node = tree
            for piece in [*re.findall(r"\s*\S+|\s+", phrase), ""]:
                node = node.setdefault(piece, {})
        templates = [value.template for value in self.entries if value.template is not None]
        return Choice([_factored(tree, {}, 0), *templates])


@dataclass(eq=False)
class Slot:
    """One of a list's values."""

    name: str | None  # None fills nothing
    values: Values
    action: str = "set"


# Text joins its neighbours unless a space parts them.
Expression = str | Tag | Series | Choice | AnyOrder | OneOrMore | Reference | Symbol | Wildcard | Slot
VOID = Choice([])
_ANY_SPEECH = OneOrMore(f" {WILDCARD} ")
_STAR = Symbol(WILDCARD, Choice([" star ", " asterisk "]))


@dataclass
class Source:
    """A grammar as it was read."""

    expression: Expression
    places: dict[str, str]  # where each word first stands
    language: str = ""
    skip_words: list[str] = field(default_factory=list)
    list_words: dict[str, str] = field(default_factory=dict)
    has_intents: bool = True
    taught: Taught = field(default_factory=dict)
    sole_intent: str | None = None  # if every sentence means just that, which spares parsing it


def any_phrase(phrases: Sequence[str]) -> Expression:
    return Slot(None, Values([Value([phrase]) for phrase in phrases]))


def optional(item: Expression) -> Expression:
    return Choice([item, ""])


def inside(item: Expression) -> Expression:
    """What is said for a rule, a loop, a symbol or a wildcard."""
    match item:
        case Reference():
            return item.resolve()
        case OneOrMore():
            return item.item
        case Symbol():
            return item.said
    assert isinstance(item, Wildcard)
    return _ANY_SPEECH


def alternatives(items: Iterable[Expression]) -> list[Expression]:
    """One that is only an emoji cannot be said. Like punctuation, it would otherwise be said by saying nothing."""
    return [VOID if isinstance(item, str) and _is_emoji(item) else item for item in items]


def _is_emoji(text: str) -> bool:
    return not (text.isascii() or is_sayable(text)) and "So" in map(unicodedata.category, text)


def without_wildcards(text: str, kind: type[str] = str) -> Expression:
    """A star that a grammar's author wrote is a word like another."""
    first, *others = _BETWEEN_SPACES.split(text)
    return Series([kind(first), *(item for part in others for item in (_STAR, kind(part)))]) if others else kind(text)


def _factored(tree: dict[str, Any], known: dict[Any, Expression], depth: int) -> Expression:
    """Equal subtrees become one object, so that they are expanded once."""
    if depth > MOST_DEPTH:
        raise GrammarError(f"a list has over {MOST_DEPTH} values that each begin with the one before")
    branches = []
    for text, rest in tree.items():
        while len(rest) == 1:
            ((piece, rest),) = rest.items()
            text += piece
        branches.append((text, _factored(rest, known, depth + 1) if rest else None))
    if (key := tuple(branches)) not in known:
        known[key] = Choice([text if rest is None else Series([text, rest]) for text, rest in branches])
    return known[key]

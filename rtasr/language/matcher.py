"""Finds the best reading of a sentence in an expression, by a memoised top-down parse.

Letter case, punctuation and skip words do not count. Readings rank as in `hassil.recognize_best` when Home Assistant
calls it; JSGF's weights come before that, and the first alternative wins a tie.
"""

import re
from collections.abc import Generator, Iterable, Iterator, Sequence
from functools import cache, lru_cache
from itertools import accumulate, takewhile
from typing import NamedTuple

from rtasr.language.expressions import (
    AnyOrder,
    Choice,
    Exact,
    Expression,
    Literal,
    OneOrMore,
    Reference,
    Series,
    Slot,
    Symbol,
    Tag,
    Value,
    Values,
    Wildcard,
)
from rtasr.language.lexicon import key

# A rank is a sum of these, and the least wins. Each outweighs any number of those after it.
PRIORITY, WEIGHT, NAME_LETTER, WILD, INFORMAL, LITERAL_LETTER, WILD_LETTER, MISSPELT = (
    1 << 32 * place for place in (9, 6, 5, 4, 3, 2, 1, 0)
)
WEIGHT_STEP = 1e-9  # nats
FEW_ALTERNATIVES = 16
NAME_SLOT = "name"  # a device's name beats another reading of the same words
_OPEN = Tag("open")
_SEPARATORS = re.compile(r"(?:(?<=\w)-|-(?!\d)|[\s_/:])+")
_UNSAID = re.compile(r"(?<!\d)\.|\.(?!\d)|[^\w\s.%&+@=°#$€£*/:-]")

Trace = tuple[str | Tag, ...]  # text as the grammar writes it, and tags


class _Reading(NamedTuple):
    end: int
    name: int = 0  # the letters of its last name slot
    rank: int = 0
    choices: tuple[int, ...] = ()
    trace: Trace = ()

    def then(self, tail: "_Reading") -> "_Reading":
        rank, choices, trace = self.rank + tail.rank, self.choices + tail.choices, self.trace + tail.trace
        return _Reading(tail.end, tail.name or self.name, rank, choices, trace)

    def order(self) -> tuple[int, tuple[int, ...]]:
        return self.rank - NAME_LETTER * self.name, self.choices


_Ends = dict[tuple[int, int], _Reading]  # the best reading for each end and name
_Steps = Generator[tuple[Expression, int], _Ends, _Ends]  # asks for the ends of a part at a place, and returns its own
_Index = tuple[dict[str, list[tuple[Value, str, int]]], list[int], list[Value]]


def fold(text: str) -> str:
    """The form in which text is compared. A minus sign and a decimal point stay."""
    return _SEPARATORS.sub(" ", _UNSAID.sub("", key(text)))


@lru_cache(8192)
def _folded_piece(text: str, joined: bool) -> tuple[str, ...]:
    """Whether a hyphen or a point at its edge counts depends on its neighbours, and the next one is not known."""
    before = "0" * joined
    forms = (fold(before + text)[len(before) :], fold(before + text + "0")[len(before) : -1])
    return tuple(dict.fromkeys(form if joined else form.lstrip() for form in forms))


class Matcher:
    def __init__(self, expression: Expression, skip_words: Sequence[str]) -> None:
        self.expression = Series([expression, " "])
        self.skipped = sorted(filter(None, ([*map(_folded, one.split())] for one in skip_words)), key=len, reverse=True)
        self.index, self.needs = cache(_index), cache(_needs)

    def best(self, words: Sequence[str]) -> Trace | None:
        words = [word for word in words if _folded(word)]
        spans = list(self._skippable(words))
        # As hassil does, with all skip words or none. Then one may be the template's own, and the rest courtesy.
        for attempts in ([[], spans] if spans else [[]], [[other for other in spans if other != one] for one in spans]):
            readings = []
            for dropped in attempts:
                kept = [word for place, word in enumerate(words) if not any(place in span for span in dropped)]
                readings += _Parse(kept, self).whole(self.expression) if kept else []
            if readings:
                return min(readings, key=_Reading.order).trace
        return None

    def _skippable(self, words: Sequence[str]) -> Iterator[range]:
        folded, place = list(map(_folded, words)), 0
        while place < len(words):
            length = next((len(one) for one in self.skipped if folded[place : place + len(one)] == one), 0)
            if length:
                yield range(place, place + length)
            place += length or 1


def _folded(text: str) -> str:
    return fold(text).strip()


class _Parse:
    """Of one sentence. Places are offsets into its folded text, which ends with a space."""

    def __init__(self, words: list[str], matcher: Matcher) -> None:
        folded = [_folded(word) + " " for word in words]
        self.words, self.typed, self.text, self.matcher = words, " ".join(words), "".join(folded), matcher
        self.starts = [0, *accumulate(map(len, folded))]

    def whole(self, expression: Expression) -> list[_Reading]:
        """With a stack of its own, since right recursion goes as deep as the sentence is long."""
        known: dict[tuple[Expression, int], _Ends] = {}
        stack, ends = [((expression, 0), self._steps(expression, 0))], None
        while stack:
            try:
                asked = stack[-1][1].send(ends)  # type: ignore[arg-type]
            except StopIteration as finished:
                ends = known[stack.pop()[0]] = finished.value
                continue
            item, at = asked
            if isinstance(item, str):
                ends = self._text(item, at)
            elif isinstance(item, Tag):
                ends = self._tag(item, at)
            elif isinstance(item, Series) and not all(map(self.text.__contains__, self.matcher.needs(item))):
                ends = {}
            elif (ends := known.get(asked)) is None:
                known[asked] = {}  # for a rule that comes back to itself with nothing said
                stack.append((asked, self._steps(item, at)))
        return [reading for reading in known[expression, 0].values() if reading.end == len(self.text)]

    def _joined(self, at: int) -> bool:
        return at > 0 and self.text[at - 1] != " "

    def _text(self, text: str, at: int) -> _Ends:
        ends: _Ends = {}
        for form in _folded_piece(text, self._joined(at)):
            if self.text.startswith(form, at):
                if isinstance(text, Literal):
                    rank = -LITERAL_LETTER * len(text.strip(" -"))
                else:
                    rank = MISSPELT * (isinstance(text, Exact) and text.strip() not in self.typed)
                ends |= _only(_Reading(at + len(form), 0, rank, (), (text,)))
        return ends

    def _tag(self, tag: Tag, at: int) -> _Ends:
        if tag.action == "keywords":
            return _only(_Reading(at)) if set(map(_folded, tag.value)) & set(self.text.split()) else {}
        return _only(_Reading(at, 0, -PRIORITY * tag.value) if tag.action == "priority" else _Reading(at, trace=(tag,)))

    def _steps(self, item: Expression, at: int) -> _Steps:
        ends: _Ends = {}
        match item:
            case Series():
                ends = _only(_Reading(at))
                for part in item.items:
                    before, ends = ends, {}
                    for head in before.values():
                        _extend(ends, head, (yield part, head.end).values())
                    if not ends:
                        break
            case Choice():
                for number, part in enumerate(item.items):
                    if tails := (yield part, at):
                        rank = WEIGHT * round(item.costs[number] / WEIGHT_STEP) if item.costs else 0
                        _extend(ends, _Reading(at, 0, rank, (number,) * item.ordered), tails.values())
            case Reference():
                ends = yield item.resolve(), at
            case Slot():
                ends = yield from self._slot(item, at)
            case AnyOrder():
                ends = yield from self._any_order(item.items, at)
            case OneOrMore():
                pending = dict((yield item.item, at))
                while pending:
                    ends |= _only(head := pending.pop(min(pending)))
                    tails = yield item.item, head.end
                    _extend(pending, head, [tail for tail in tails.values() if tail.end > head.end])
            case Symbol():
                rank = -LITERAL_LETTER * isinstance(item.written, Literal)
                for end, _ in [*(yield item.said, at), *self._text(item.written, at)]:
                    ends |= _only(_Reading(end, 0, rank, (), (item.written,)))
            case Wildcard():
                _extend(ends, _Reading(at), self._wildcard(at))
        return ends

    def _any_order(self, items: Sequence[Expression], at: int) -> _Steps:
        by_used: list[_Ends] = [_only(_Reading(at))] + [{} for _ in range((1 << len(items)) - 1)]
        for used, heads in enumerate(by_used):
            for head in heads.values():
                for number, part in enumerate(items):
                    if not used >> number & 1 and (tails := (yield part, head.end)):
                        _extend(by_used[used | 1 << number], head.then(_Reading(at, 0, 0, (number,))), tails.values())
        return by_used[-1]

    def _wildcard(self, at: int) -> Iterator[_Reading]:
        if (at := at + self.text.startswith(" ", at)) in self.starts:
            first = self.starts.index(at)
            for last in range(first + 1, len(self.starts)):
                said = " ".join(self.words[first:last]).rstrip(".,;:!?")
                yield _Reading(self.starts[last] - 1, 0, WILD + WILD_LETTER * len(said), (last,), (said,))

    def _slot(self, slot: Slot, at: int) -> _Steps:
        phrases, lengths, templated = self.matcher.index(slot.values)
        found: list[tuple[Value, _Reading]] = []  # hassil tries the shortest phrase first, and templates last
        begin = at + self.text.startswith(" ", at)  # a number parts itself from its neighbours
        for length in takewhile((len(self.text) - begin).__ge__, lengths):
            for value, phrase, rank in phrases.get(self.text[begin : begin + length], ()):
                choices = 0, length, phrase.strip().lower() not in self.typed.lower(), value.number
                for end, _ in self._text(phrase, at):
                    found.append((value, _Reading(end, 0, rank, choices, (value.written or phrase,))))
        for value in templated:
            assert value.template is not None
            head = _Reading(at, 0, 0, (1, value.number))
            found += [(value, head.then(reading)) for reading in (yield value.template, at).values()]
        ends: _Ends = {}
        for value, reading in found:
            name = len(self.text[at : reading.end].strip()) if (slot.name, slot.action) == (NAME_SLOT, "set") else 0
            tags = Tag(slot.action, slot.name or "", value.meaning), Tag("context", "", value.context)
            _extend(ends, _Reading(at, trace=(_OPEN,)), [reading.then(_Reading(reading.end, name, trace=tags))])
        return ends


def _only(reading: _Reading) -> _Ends:
    return {(reading.end, reading.name): reading}


def _extend(ends: _Ends, head: _Reading, tails: Iterable[_Reading]) -> None:
    for reading in map(head.then, tails):
        if (rival := ends.get(place := (reading.end, reading.name))) is None or reading[2:4] < rival[2:4]:
            ends[place] = reading


def _needs(item: Expression) -> frozenset[str]:
    """Text that every match has. To look for it first spares most of the parse."""
    if isinstance(item, str):
        return frozenset(part for part in _folded(item).split() if part.isalpha())
    if isinstance(item, Series):
        return frozenset().union(*map(_needs, item.items))
    if isinstance(item, Choice) and 0 < len(item.items) <= FEW_ALTERNATIVES:
        return frozenset.intersection(*map(_needs, item.items))
    return frozenset()


def _index(values: Values) -> _Index:
    """The phrases by their folded text, each with its rank; their lengths; and the values that are templates."""
    phrases: dict[str, list[tuple[Value, str, int]]] = {}
    for value in values.entries:
        forms = [(phrase, INFORMAL * bool(number)) for number, phrase in enumerate(value.phrases)]
        if value.written and forms[0][0].startswith(" "):  # hassil counts a number's words as literal text
            forms[0] = forms[0][0], -LITERAL_LETTER * len(forms[0][0].strip())
        for phrase, rank in forms + [(value.written, 0)] * bool(value.written):
            assert phrase is not None
            for text in {
                form.strip() for joined in (False, True) for form in _folded_piece.__wrapped__(phrase, joined)
            }:
                phrases.setdefault(text, []).append((value, phrase, rank))
    return phrases, sorted(set(map(len, phrases))), [value for value in values.entries if value.template is not None]

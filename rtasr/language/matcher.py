"""Finds the best reading of a sentence in an expression, by a memoised top-down parse.

Letter case, punctuation and skip words do not count. Readings rank as in `hassil.recognize_best` when Home Assistant
calls it; JSGF's weights come before that, and the first alternative wins a tie.
"""

import re
from collections.abc import Generator, Iterator, Sequence
from functools import cache, lru_cache
from itertools import accumulate
from typing import Any, NamedTuple

from rtasr.language.expressions import (
    AnyOrder,
    Choice,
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
PRIORITY, WEIGHT, NAMED, NAME_LETTER, WILD, INFORMAL, LITERAL_LETTER, WILD_LETTER, MISSPELT = (
    1 << 32 * place for place in (10, 7, 6, 5, 4, 3, 2, 1, 0)
)
WEIGHT_STEP = 1e-9  # nats
FEW_ALTERNATIVES = 16
NAME_SLOT = "name"  # a device's name beats another reading of the same words
_OPEN = Tag("open")
_SEPARATORS = re.compile(r"(?:(?<=\w)-|-(?!\d)|[\s_/:])+")
_UNSAID = re.compile(r"(?<!\d)\.|\.(?!\d)|[^\w\s.%&+@=°#$€£*/:-]")

Trace = tuple[str | Tag, ...]  # text as the grammar writes it, and tags


class _Reading(NamedTuple):
    rank: int = 0
    choices: tuple[int, ...] = ()
    trace: Trace = ()

    def then(self, other: "_Reading") -> "_Reading":
        return _Reading(self.rank + other.rank, self.choices + other.choices, self.trace + other.trace)


_Ends = dict[int, _Reading]  # the best reading that ends at each place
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
                if kept and (reading := _Parse(kept, self).whole(self.expression)):
                    readings.append(reading)
            if readings:
                return min(readings, key=lambda reading: reading[:2]).trace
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

    def whole(self, expression: Expression) -> _Reading | None:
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
        return known[expression, 0].get(len(self.text))

    def _joined(self, at: int) -> bool:
        return at > 0 and self.text[at - 1] != " "

    def _text(self, text: str, at: int) -> _Ends:
        ends = {}
        for form in _folded_piece(text, self._joined(at)):
            if self.text.startswith(form, at):
                if isinstance(text, Literal):
                    rank = -LITERAL_LETTER * len(text.strip(" -"))
                else:
                    rank = MISSPELT * (text.strip() not in self.typed)
                ends[at + len(form)] = _Reading(rank, (), (text,))
        return ends

    def _tag(self, tag: Tag, at: int) -> _Ends:
        if tag.action == "keywords":
            return {at: _Reading()} if set(map(_folded, tag.value)) & set(self.text.split()) else {}
        return {at: _Reading(-PRIORITY * tag.value) if tag.action == "priority" else _Reading(trace=(tag,))}

    def _steps(self, item: Expression, at: int) -> _Steps:
        ends: _Ends = {}
        match item:
            case Series():
                ends[at] = _Reading()
                for part in item.items:
                    before, ends = ends, {}
                    for middle, head in before.items():
                        _extend(ends, head, (yield part, middle))
                    if not ends:
                        break
            case Choice():
                for number, part in enumerate(item.items):
                    if tails := (yield part, at):
                        rank = WEIGHT * round(item.costs[number] / WEIGHT_STEP) if item.costs else 0
                        _extend(ends, _Reading(rank, (number,)), tails)
            case Reference():
                ends = yield item.resolve(), at
            case Slot():
                ends = yield from self._slot(item, at)
            case AnyOrder():
                ends = yield from self._any_order(item.items, at)
            case OneOrMore():
                pending = dict((yield item.item, at))
                while pending:
                    head = ends[middle] = pending.pop(middle := min(pending))
                    tails = yield item.item, middle
                    _extend(pending, head, {end: tail for end, tail in tails.items() if end > middle})
            case Symbol():
                for end in [*(yield item.said, at), *self._text(item.written, at)]:
                    ends[end] = _Reading(-LITERAL_LETTER * isinstance(item.written, Literal), (), (item.written,))
            case Wildcard():
                ends = self._wildcard(at)
        return ends

    def _any_order(self, items: Sequence[Expression], at: int) -> _Steps:
        by_used: list[_Ends] = [{at: _Reading()}] + [{} for _ in range((1 << len(items)) - 1)]
        for used, heads in enumerate(by_used):
            for middle, head in heads.items():
                for number, part in enumerate(items):
                    if not used >> number & 1:
                        _extend(by_used[used | 1 << number], head.then(_Reading(0, (number,))), (yield part, middle))
        return by_used[-1]

    def _wildcard(self, at: int) -> _Ends:
        if (at := at + self.text.startswith(" ", at)) not in self.starts:
            return {}
        first, ends = self.starts.index(at), {}
        for last in range(first + 1, len(self.starts)):
            said = " ".join(self.words[first:last]).rstrip(".,;:!?")
            ends[self.starts[last] - 1] = _Reading(WILD + WILD_LETTER * len(said), (last,), (said,))
        return ends

    def _slot(self, slot: Slot, at: int) -> _Steps:
        phrases, lengths, templated = self.matcher.index(slot.values)
        found: list[tuple[Value, int, _Reading]] = []
        begin = at + self.text.startswith(" ", at)  # a number parts itself from its neighbours
        for length in lengths:
            if begin + length > len(self.text):
                break
            for value, phrase, rank in phrases.get(self.text[begin : begin + length], ()):
                for end, reading in self._text(phrase, at).items():
                    found.append((value, end, _Reading(reading.rank + rank, (), (value.written or phrase,))))
        for value in templated:
            assert value.template is not None
            found += [(value, end, reading) for end, reading in (yield value.template, at).items()]
        ends: _Ends = {}
        for number, (value, end, reading) in enumerate(found):
            tags: list[Any] = [Tag(slot.action, slot.name or "", value.meaning), Tag("context", "", value.context)]
            named = slot.name == NAME_SLOT and slot.action == "set"
            head = _Reading(-(NAMED + NAME_LETTER * len(self.text[at:end].strip())) * named, (number,), (_OPEN,))
            _extend(ends, head, {end: reading.then(_Reading(trace=tuple(tags)))})
        return ends


def _extend(ends: _Ends, head: _Reading, tails: _Ends) -> None:
    for end, tail in tails.items():
        reading = head.then(tail)
        if end not in ends or reading[:2] < ends[end][:2]:
            ends[end] = reading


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

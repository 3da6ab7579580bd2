"""Turns hassil's sentence templates, the format of Home Assistant, into an expression."""

import logging
import re
from collections.abc import Iterable, Mapping
from functools import cache, partial
from typing import Any

import hassil
from hassil.parser import ParseError
from hassil.util import check_excluded_context, check_required_context, is_template, merge_dict

from rtasr.language.context import supplying
from rtasr.language.expressions import (
    AnyOrder,
    Choice,
    Expression,
    GrammarError,
    Literal,
    Reference,
    Series,
    Slot,
    Source,
    Symbol,
    Tag,
    Value,
    Values,
    Wildcard,
    alternatives,
    without_wildcards,
)
from rtasr.language.limits import check_size, template_words
from rtasr.language.lists import Lists, number_value
from rtasr.language.sentence_files import DEFAULT_DOMAINS, MOST_NESTING, Text, part

HOME_LISTS = ("name", "area", "floor")  # a home may have none of one of them
SPEAKERS_CONTEXT = "area"  # Home Assistant knows where the microphone is, and we do not
PRIORITY = "rtasr_priority"  # in a block's metadata; the highest wins, whatever else matches
FRACTIONS = {None: 1, "halves": 2, "tenths": 10}
LONGEST_TEMPLATE = 50_000  # characters; hassil's parser is quadratic
SYMBOLS: dict[str, Expression] = {"%": " percent ", "°": Choice([" degrees ", " degree "])}
log = logging.getLogger(__name__)


def read_sentences(documents: Iterable[tuple[str, Any]], lists: Lists) -> Source:
    """The intents of all these documents, which share their rules and lists. Each comes with its file's name."""
    shared, blocks, skipped = _Shared(lists), [], list[str]()
    for where, document in documents:
        shared.add(document, where)
        skipped += map(str, part(document, "skip_words", list, where))
        for name, intent in part(document, "intents", dict, where).items():
            place = f"{getattr(name, 'where', where)}: in intent {name}"
            blocks += [(str(name), block, place) for block in part(intent, "data", list, place)]
    templates = [text for _, block, where in blocks for text in part(block, "sentences", list, where)]
    templates = [text for text in [*templates, *shared.defined["expansion_rules"].values()] if isinstance(text, str)]
    check_size(template_words(" ".join(templates)), f"{where}: the grammar")
    blocks.sort(key=lambda block: block[0])  # hassil settles a tie by the intent's name
    sentences = Choice([_sentences(shared, *block) for block in blocks])
    return Source(sentences, shared.places, shared.language, list(dict.fromkeys(skipped)))


def _sentences(shared: "_Shared", intent: str, block: Any, where: str) -> Expression:
    """Of one entry of an intent's `data`."""
    scope = shared.scope(block, where)
    fixed = {"domain": block["inferred_domain"]} if "inferred_domain" in block else {}
    fixed |= part(block, "slots", dict, where)
    before = [Tag("intent", intent), *(Tag("default", str(name), _plain(value)) for name, value in fixed.items())]
    if keywords := part(block, "required_keywords", list, where):
        before.append(Tag("keywords", "", list(map(str, keywords))))
    if priority := part(part(block, "metadata", dict, where), PRIORITY, int, where):
        before.append(Tag("priority", "", priority))
    texts, after = part(block, "sentences", list, where), []
    said: Expression = Choice([scope.template(text, f"intent {intent}", where) for text in texts])
    for key, demand in scope.requires.items():
        if key != SPEAKERS_CONTEXT:
            said = supplying(said, partial(scope.supplies, key))
        if isinstance(demand, Mapping) and (slot := demand.get("slot")):
            after.append(Tag("copy", str(slot if isinstance(slot, str) else key), key))
    return Series([*before, said, *after])


def _plain(value: Any) -> Any:
    return str(value) if isinstance(value, str) else value


class _Shared:
    """What all blocks have in common."""

    def __init__(self, lists: Lists) -> None:
        self.lists, self.language = lists, ""
        self.defined: dict[str, Any] = {"expansion_rules": {}, "lists": {}}
        self.places: dict[str, str] = {}
        self._scopes: dict[str, _Scope] = {}
        self._ranges: dict[Any, Values] = {}
        self.warn = cache(log.warning)  # so each is given once
        self.interned: dict[tuple[int, ...], Values] = {}

    def add(self, document: Any, where: str) -> None:
        if language := re.split("[-_]", part(document, "language", str, where))[0].lower():
            if self.language not in ("", language):
                raise GrammarError(
                    f"{where}: its language is {language}, but the files before it are in {self.language}"
                )
            self.language = language
        try:  # as in Home Assistant, a later file's values add to a list, and its rule replaces one
            merge_dict(self.defined, {name: part(document, name, dict, where) for name in self.defined})
        except AssertionError:
            raise GrammarError(f"{where}: it redefines a list as something of another kind") from None

    def scope(self, block: Any, where: str) -> "_Scope":
        rules, lists, requires, excludes = (
            part(block, name, dict, where) for name in (*self.defined, "requires_context", "excludes_context")
        )
        if domains := DEFAULT_DOMAINS if block.get("name_domains") == "default" else block.get("name_domains"):
            if not isinstance(domains, list):
                raise GrammarError(f"{where}: `name_domains` must be a list, or a group in intents.yaml")
            requires = requires | {"domain": domains}
        if (key := repr((rules, lists, requires, excludes))) not in self._scopes:
            self._scopes[key] = _Scope(self, rules, lists, requires, excludes)
        return self._scopes[key]

    def range(self, spec: Mapping[str, Any], where: str) -> Values:
        try:
            first, last, step = int(spec["from"]), int(spec["to"]), int(spec.get("step", 1))
            parts, multiplier = FRACTIONS[spec.get("fractions")], float(spec.get("multiplier", 1))
            valid = max(abs(first), abs(last), abs(multiplier)) < 1e12 and step > 0
        except (KeyError, TypeError, ValueError, OverflowError):
            valid = False
        if not valid:
            raise GrammarError(f"{where}: a range needs whole numbers `from` and `to`, and a positive `step`")
        wholes, digits = range(first, last + 1, step), bool(spec.get("digits", True))
        if (key := (wholes, parts, multiplier, digits)) not in self._ranges:
            self.lists.count_range(len(wholes) * parts, where)
            numbers = (whole + fraction / parts for whole in wholes for fraction in range(parts))
            values = (number_value(number, self.language or "en", multiplier) for number in numbers)
            self._ranges[key] = Values(
                one if digits else one._replace(written=one.phrases[0].strip()) for one in values
            )
        return self._ranges[key]


class _Scope:
    """The rules and lists as blocks see them that have the same of their own, and the same demands on the context."""

    def __init__(
        self, shared: _Shared, rules: dict[str, Any], lists: dict[str, Any], requires: Any, excludes: Any
    ) -> None:
        self.shared, self.requires, self.excludes = shared, requires, excludes
        self.rules, self.lists = shared.defined["expansion_rules"] | rules, shared.defined["lists"] | lists
        self.rule, self.slot = cache(self._rule), cache(self._slot)
        self._unknown_context: set[Values] = set()

    def template(self, text: Any, inside: str, where: str, kind: type[str] = Literal) -> Expression:
        where = f"{text.where}: in {inside}" if isinstance(text, Text) else where
        if isinstance(text, dict | list) or text is None:
            raise GrammarError(f"{where}: a sentence must be text; put quotes round it")
        return self._convert(parse_template(str(text), where), where, kind)

    def supplies(self, key: str, slot: Slot) -> Values:
        """Those of the slot's values that give the context this key."""
        kept = [value for value in slot.values.entries if key in (value.context or ())]
        return (
            slot.values
            if len(kept) == len(slot.values.entries) or slot.values in self._unknown_context
            else Values(kept)
        )

    def _convert(self, node: Any, where: str, kind: type[str]) -> Expression:
        if isinstance(node, hassil.TextChunk):
            return self._text(node.original_text, where, kind)
        if isinstance(node, hassil.RuleReference):
            self._check_rule(node.rule_name, where)
            return Reference(f"{id(self)}|<{node.rule_name}>", where, partial(self.rule, node.rule_name, kind))
        if isinstance(node, hassil.ListReference):
            if node.is_inline_range:
                limits = dict(zip(("from", "to", "step"), node.get_inline_range() or (), strict=True))
                return Slot(node.slot_name, self.shared.range(limits, where))
            self._check_list(node.list_name, where)
            resolve = partial(self.slot, node.list_name, node.slot_name, node.is_capture)
            if isinstance(defined := self.lists.get(node.list_name), Mapping) and "range" in defined:
                return resolve()  # so that all ranges are counted before any is spelled out
            return Reference(f"{id(self)}|{{{node.list_name}}}", where, resolve)
        items = [self._convert(item, where, kind) for item in node.items]
        if len(items) == 1:
            return items[0]
        if isinstance(node, hassil.Alternative):
            return Choice(alternatives(items))
        return AnyOrder(items) if isinstance(node, hassil.Permutation) else Series(items)

    def _text(self, text: str, where: str, kind: type[str]) -> Expression:
        if (symbol := text.strip()) in SYMBOLS and self.shared.language in ("", "en"):
            before, _, after = text.partition(symbol)
            return Series([before, Symbol(kind(symbol), SYMBOLS[symbol]), after])
        for word in text.split():
            self.shared.places.setdefault(word, where)
        return without_wildcards(text, kind)

    def _check_rule(self, name: str, where: str) -> None:
        if name in self.rules:
            return
        if name not in HOME_LISTS or "the" not in self.rules:
            raise GrammarError(f"{where}: <{name}> is not defined; define it, or load the grammar that has it too")
        self.rules[name] = f"[<the>] {{{name}}}"
        self.shared.warn(
            "<%s> is taken as `%s`; newer releases of Home Assistant lack that rule, so define it",
            name,
            self.rules[name],
        )

    def _check_list(self, name: str, where: str) -> None:
        lists = self.shared.lists
        lists.wanted.add(name)
        if name in self.lists or name in lists.given:
            return
        if name not in HOME_LISTS or not set(lists.given) & set(HOME_LISTS):
            raise GrammarError(f"{where}: the list {{{name}}} is not defined; give it, or a grammar that has it")
        self.shared.warn("the list %r is not given, so the sentences that need it are left out", name)

    def _rule(self, name: str, kind: type[str]) -> Expression:
        return self.template(self.rules[name], f"rule <{name}>", f"rule <{name}>", kind)

    def _slot(self, name: str, slot: str, capture: bool) -> Expression:
        lists, language = self.shared.lists, self.shared.language or "en"
        defined = next((key for key in self.lists if key == name), None)
        where = f"{defined.where}: in list {{{name}}}" if isinstance(defined, Text) else f"the list {name!r}"
        if name in lists.given:
            values = lists.values(name, language)
        elif defined is None:
            values = []
        elif part(self.lists[name], "values", list, where) or "values" in self.lists[name]:
            values = lists.read(self.lists[name]["values"], where, language, partial(self._value, name, where))
        elif "range" in self.lists[name]:
            return Slot(slot, self.shared.range(part(self.lists[name], "range", dict, where), where))
        elif part(self.lists[name], "wildcard", bool, where):
            return Series([Tag("open"), Wildcard(), Tag("set", slot)])
        else:
            raise GrammarError(f"{where}: a list needs `values`, `range` or `wildcard`")
        allowed = Values(list(filter(self._allows, values)))
        allowed = self.shared.interned.setdefault(tuple(map(id, allowed.entries)), allowed)
        if name in lists.given and not any(value.context for value in values):
            self._unknown_context.add(allowed)  # bare names, as from a text file: any of them may be what is asked for
        return Slot(None if capture else slot, allowed)

    def _value(self, name: str, where: str, text: str) -> Expression | None:
        return self.template(text, f"list {{{name}}}", where, str) if is_template(text) else None

    def _allows(self, value: Value) -> bool:
        context = dict(value.context or {})
        return check_required_context(self.requires, context, True) and check_excluded_context(self.excludes, context)


def parse_template(text: str, where: str) -> Any:
    if len(text) > LONGEST_TEMPLATE:
        raise GrammarError(f"{where}: a template is too large: it can have {LONGEST_TEMPLATE:,} characters; use a list")
    depth = 0
    for bracket in re.findall(r"[][()]", text):
        if (depth := depth + (1 if bracket in "[(" else -1)) > MOST_NESTING:
            raise GrammarError(f"{where}: groups are nested more than {MOST_NESTING} deep")
    try:
        return hassil.parse_sentence(text).expression
    except (ParseError, AssertionError, IndexError):
        raise GrammarError(f"{where}: the brackets in {text[:60]!r} do not match") from None

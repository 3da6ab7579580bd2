"""Reads hassil YAML, the format of Home Assistant's sentence files."""

import re
from collections.abc import Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import hassil
import yaml
from hassil.parser import ParseError
from hassil.util import check_excluded_context, check_required_context

from rtasr.language.automata import Tag
from rtasr.language.expressions import (
    VOID,
    AnyOrder,
    Choice,
    Expression,
    GrammarError,
    OneOrMore,
    Reference,
    Series,
    optional,
)
from rtasr.language.lists import Value, numbers, read_values, slot_choice
from rtasr.language.pronouncer import WILDCARD
from rtasr.storage import read_text

MOST_NESTING = 50
HOME_LISTS = ("name", "area", "floor")  # a home may have none of one of them
FRACTIONS = {None: 1, "halves": 2, "tenths": 10}


class _Text(str):
    where: str


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """Text remembers its line, and only what JSON would take for a number or a truth value is one: `on` is a word."""

    path = ""
    yaml_implicit_resolvers: dict[str, Any] = {}  # noqa: RUF012

    def construct_text(self, node: yaml.ScalarNode) -> _Text:
        text = _Text(node.value)
        text.where = f"{self.path}:{node.start_mark.line + 1}"
        return text


_Loader.add_constructor("tag:yaml.org,2002:str", _Loader.construct_text)
for _kind, _pattern in {
    "bool": "true|True|false|False", "int": r"-?(0|[1-9]\d{0,17})", "float": r"-?\d+\.\d+",
    "null": "~|null|", "merge": "<<",
}.items():  # fmt: skip
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_kind}", re.compile(f"(?:{_pattern})$"), None)


def _read_yaml(path: Path) -> Any:
    text, depth = read_text(path), 0
    try:
        for event in yaml.parse(text, _Loader):  # the C loader recurses without a limit of its own
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MOST_NESTING:
                assert event.start_mark
                raise GrammarError(f"{path}:{event.start_mark.line + 1}: nested more than {MOST_NESTING} deep")
        loader = _Loader(text)
        loader.path = str(path)
        return loader.get_single_data()
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or str(error).splitlines()[0]
        hint = (
            "; put quotes round a sentence that starts with a bracket" if re.search(r"(?m)(-|:) +[\[{]", text) else ""
        )
        raise GrammarError(f"{path}:{mark.line + 1 if mark else 1}: not valid YAML: {problem}{hint}") from None


def _part(holder: Any, name: str, kind: type, where: str) -> Any:
    """An optional entry of a mapping, of the right type."""
    if not isinstance(holder, Mapping):
        raise GrammarError(f"{where}: expected a mapping with `{name}`")
    value = holder.get(name)
    if value is not None and not isinstance(value, kind):
        place = getattr(next(key for key in holder if key == name), "where", where)
        raise GrammarError(f"{place}: `{name}` must be a {'mapping' if kind is dict else kind.__name__}")
    return kind() if value is None else value


def _plain(value: Any) -> Any:
    return str(value) if isinstance(value, str) else value


def shared_files(path: Path) -> list[Path]:
    """The rules and lists that Home Assistant keeps outside a sentence file or folder."""
    path = path.resolve()
    found = [path.with_name("_common.yaml")] if path.is_file() else []
    for language in [path, *path.parents][:3]:  # in its repository: sentences/LANGUAGE/INTENT/FILE
        if language.parent.name == "sentences":
            folders = ("lists", f"lists/{language.name}", f"rules/{language.name}")
            found += [file for folder in folders for file in sorted(language.parents[1].glob(f"{folder}/*.yaml"))]
            found.append(language / "_common.yaml")
    return [file for file in dict.fromkeys(found) if file.is_file() and file != path]


def read_sentences(paths: Sequence[Path], lists: Mapping[str, Any]) -> tuple[Expression, dict[str, str]]:
    """All the intents of these files, and where each word first stands."""
    shared, blocks, skipped = _Scope(), [], []
    for path in paths:
        document, where = _read_yaml(path) or {}, str(path)
        shared.language = re.split("[-_]", _part(document, "language", str, where) or shared.language)[0].lower()
        shared.rules.update(_part(document, "expansion_rules", dict, where))
        shared.lists.update(_part(document, "lists", dict, where))
        skipped += [f"{word} " for word in _part(document, "skip_words", list, where)]
        intents = {path.parent.name: document} if "data" in document else _part(document, "intents", dict, where)
        for name, intent in intents.items():
            place = f"{getattr(name, 'where', path)}: in intent {name}"
            blocks += [(str(name), block, place) for block in _part(intent, "data", list, place)]
    shared.given = dict.fromkeys(HOME_LISTS, ()) | dict(lists) if set(lists) & set(HOME_LISTS) else dict(lists)
    sentences = Choice([_Block(shared, name, block, where).sentences() for name, block, where in blocks])
    politeness = optional(Choice(skipped))
    return Series([politeness, sentences, " ", politeness]), shared.places


class _Scope:
    def __init__(self) -> None:
        self.language = "en"
        self.rules: dict[str, Any] = {}
        self.lists: dict[str, Any] = {}
        self.given: dict[str, Any] = {}
        self.places: dict[str, str] = {}
        self.ranges = cache(self._range)

    def _range(self, first: int, last: int, step: int, parts: int, multiplier: float, where: str) -> list[Value]:
        wholes = range(first, last + 1, step)
        values = (whole + part / parts for whole in wholes for part in range(parts) if whole + part / parts <= last)
        return numbers(len(wholes) * parts, values, self.language, where, multiplier)


class _Block:
    """One entry of an intent's `data`, with its own rules, lists and demands on the context."""

    def __init__(self, shared: _Scope, intent: str, block: Any, where: str) -> None:
        self.shared, self.intent, self.block, self.where = shared, intent, block, where
        self.rules = shared.rules | _part(block, "expansion_rules", dict, where)
        self.lists = shared.lists | _part(block, "lists", dict, where)
        self.requires, self.excludes = (
            _part(block, f"{verb}_context", dict, where) for verb in ("requires", "excludes")
        )
        if isinstance(block.get("name_domains"), list):
            self.requires = self.requires | {"domain": block["name_domains"]}
        self.rule, self.slot = cache(self._rule), cache(self._slot)

    def sentences(self) -> Expression:
        fixed = {"domain": self.block["inferred_domain"]} if "inferred_domain" in self.block else {}
        fixed |= _part(self.block, "slots", dict, self.where)
        tags = [Tag("intent", self.intent), *(Tag("set", str(name), _plain(value)) for name, value in fixed.items())]
        texts = _part(self.block, "sentences", list, self.where)
        return Series([*tags, Choice([self.template(text, f"intent {self.intent}") for text in texts])])

    def template(self, text: Any, inside: str) -> Expression:
        where = f"{text.where}: in {inside}" if isinstance(text, _Text) else self.where
        if isinstance(text, dict | list) or text is None:
            raise GrammarError(f"{where}: a sentence must be text; put quotes round it")
        depth = 0
        for bracket in re.findall(r"[][()]", str(text)):
            if (depth := depth + (1 if bracket in "[(" else -1)) > MOST_NESTING:
                raise GrammarError(f"{where}: groups are nested more than {MOST_NESTING} deep")
        try:
            return self._convert(hassil.parse_sentence(str(text)).expression, where)
        except (ParseError, AssertionError, IndexError):
            raise GrammarError(f"{where}: the brackets in {str(text)[:60]!r} do not match") from None

    def _convert(self, node: Any, where: str) -> Expression:
        if isinstance(node, hassil.TextChunk):
            for word in node.original_text.split():
                self.shared.places.setdefault(word, where)
            return node.original_text
        if isinstance(node, hassil.RuleReference):
            if node.rule_name not in self.rules:
                raise GrammarError(f"{where}: <{node.rule_name}> is not defined")
            return Reference(f"{id(self)}|<{node.rule_name}>", where, partial(self.rule, node.rule_name))
        if isinstance(node, hassil.ListReference):
            if node.is_inline_range:
                return slot_choice(
                    node.slot_name,
                    self._range(dict(zip(("from", "to", "step"), node.get_inline_range() or (), strict=True)), where),
                )
            if node.list_name not in self.lists and node.list_name not in self.shared.given:
                raise GrammarError(
                    f"{where}: the list {{{node.list_name}}} is not defined; define it, or give it at run time"
                )
            return Reference(
                f"{id(self)}|{{{node.list_name}}}", where, partial(self.slot, node.list_name, node.slot_name)
            )
        items = [self._convert(item, where) for item in node.items]
        return {hassil.Sequence: Series, hassil.Alternative: Choice, hassil.Permutation: AnyOrder}[type(node)](items)

    def _rule(self, name: str) -> Expression:
        return self.template(self.rules[name], f"rule <{name}>")

    def _slot(self, name: str, slot: str) -> Expression:
        defined = next((key for key in self.lists if key == name), None)
        where = f"{getattr(defined, 'where', self.where)}: in list {{{name}}}"
        if name in self.shared.given:  # names from a program are plain text, brackets and all
            values = read_values(self.shared.given[name], f"the list {name!r}", self.shared.language, str)
        elif _part(self.lists[name], "wildcard", bool, where):
            return Series([Tag("set", slot, WILDCARD), OneOrMore(f" {WILDCARD} ")])
        elif "range" in self.lists[name]:
            values = self._range(_part(self.lists[name], "range", dict, where), where)
        elif "values" in self.lists[name]:
            template = partial(self.template, inside=f"list {{{name}}}")
            values = read_values(self.lists[name]["values"], where, self.shared.language, template)
        else:
            raise GrammarError(f"{where}: a list needs `values`, `range` or `wildcard`")
        return slot_choice(slot, filter(self._allows, values)) if values else VOID

    def _allows(self, value: Value) -> bool:
        context = dict(value.context or {})
        return check_required_context(self.requires, context, True) and check_excluded_context(self.excludes, context)

    def _range(self, spec: Mapping[str, Any], where: str) -> list[Value]:
        try:
            limits = int(spec["from"]), int(spec["to"]), int(spec.get("step", 1)), FRACTIONS[spec.get("fractions")]
            multiplier = float(spec.get("multiplier", 1))
            valid = max(map(abs, limits)) < 1e12 and limits[2] > 0 and abs(multiplier) < 1e12
        except (KeyError, TypeError, ValueError):
            valid = False
        if not valid:
            raise GrammarError(f"{where}: a range needs whole numbers `from` and `to`, and a positive `step`")
        return self.shared.ranges(*limits, multiplier, where)

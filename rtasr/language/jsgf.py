"""Reads JSGF 1.0. A public rule's name is the intent; `words {slot}` and `{slot=value}` fill slots."""

import json
import math
import re
from codecs import BOM_UTF8
from functools import cache, partial
from pathlib import Path
from typing import Any

from lark import Lark, Token, Tree, UnexpectedInput, UnexpectedToken

from rtasr.language.expressions import (
    MOST_DEPTH,
    VOID,
    Choice,
    Exact,
    Expression,
    GrammarError,
    OneOrMore,
    Reference,
    Series,
    Slot,
    Source,
    Tag,
    Values,
    alternatives,
    optional,
    without_wildcards,
)
from rtasr.language.limits import check_size, template_words
from rtasr.language.lists import Lists
from rtasr.language.numbers import parse_digits, parse_number
from rtasr.storage import read_text

HEADER = re.compile(rb"(?:\xef\xbb\xbf)?\s*#JSGF\s+V1\.0\s+([\w-]+)(?:\s+([a-z]{2,3})(?![a-z]))?", re.IGNORECASE)
GRAMMAR_NAME = re.compile(r"[\w$-]+(\.[\w$-]+)*")


@cache
def _parser() -> Lark:
    return Lark.open("jsgf.lark", __file__, parser="lalr")


def read_jsgf(path: Path, lists: Lists) -> Source:
    """All the public rules."""
    library = _Library(lists)
    main = library.open(path)
    if not main.public:
        raise GrammarError(f"{path}: the grammar has no public rule, so nothing can be said")
    for reference in library.references:  # so that a mistake in a rule that nothing uses is found too
        reference.resolve()
    rules = [Series([Tag("intent", name), main.rule(name, main.places[name])]) for name in main.public]
    sole = main.public[0] if len(rules) == 1 and not library.has_meanings else None
    return Source(Choice(rules), library.places, main.language, sole_intent=sole)


class _Library:
    def __init__(self, lists: Lists) -> None:
        self.lists, self.slot = lists, cache(self._slot)
        self.references: list[Reference] = []
        self.files: dict[Path, _File] = {}
        self.places: dict[str, str] = {}
        self.has_meanings = False  # tags or lists

    def open(self, path: Path) -> "_File":
        if (file := self.files.get(path.resolve())) is None:
            file = self.files[path.resolve()] = _File(path, self)
            file.read()
        return file

    def _slot(self, name: str, language: str) -> Expression:
        self.has_meanings = True
        values = [value._replace(written=None) for value in self.lists.values(name, language or "en")]
        return Series([Slot(name, Values(values), "add"), " "])


class _File:
    def __init__(self, path: Path, library: _Library) -> None:
        self.path, self.library, self.name, self.current = path, library, path.stem, ""
        self.bodies: dict[str, Expression] = {}
        self.places: dict[str, str] = {}
        self.public: list[str] = []
        self.imports: list[tuple[_File, str]] = []
        self.language = ""

    def read(self) -> None:
        statements = self._parse().children
        for statement in statements:
            if statement.data == "name":
                self.name = str(statement.children[0])
            elif statement.data == "rule":
                self._define(*statement.children)
        self.current = ""
        for statement in statements:
            if statement.data == "import_":
                self._import(statement.children[0])

    def rule(self, name: str, where: str) -> Reference:
        return Reference(f"{self.path}|<{name}>", where, partial(self.bodies.__getitem__, name))

    def _parse(self) -> Any:
        declared = HEADER.match(data := self.path.read_bytes())
        try:
            text = data.removeprefix(BOM_UTF8).decode(declared[1].decode()) if declared else read_text(self.path)
        except (LookupError, UnicodeDecodeError) as error:
            raise GrammarError(
                f"{self.path}:1: cannot read it in the encoding that its header names ({error})"
            ) from None
        self.language = (declared[2] or b"").decode().lower() if declared else ""
        check_size(template_words(text), f"{self.path}: the grammar")
        try:
            return _parser().parse(text)
        except UnexpectedInput as error:
            rules = re.findall(r"(<[^<>\s]+>)\s*=", text[: error.pos_in_stream])
            found = str(error.token) if isinstance(error, UnexpectedToken) else text[error.pos_in_stream or 0]
            if found == "=" and not text[: error.pos_in_stream].rstrip().endswith(rules[-1] if rules else ";"):
                fault = "the rule does not end with ';'"
            else:
                fault = f"did not expect {found[:30]!r} here" if found else "the file ends in the middle of a statement"
            raise GrammarError(
                f"{self.path}:{error.line}: {f'in rule {rules[-1]}: ' if rules else ''}{fault}"
            ) from None

    def _where(self, token: Token) -> str:
        return f"{self.path}:{token.line}" + (f": in rule <{self.current}>" if self.current else "")

    def _define(self, public: Token | None, name: Token, body: Tree) -> None:
        self.current = name[1:-1]
        if self.current in self.bodies or self.current in ("NULL", "VOID"):
            raise GrammarError(f"{self._where(name)}: this rule is already defined")
        self.places[self.current], self.bodies[self.current] = self._where(name), ""
        self.bodies[self.current] = self._convert(body, 0)
        self.public += [self.current] * bool(public)

    def _import(self, token: Token) -> None:
        *package, rule = token[1:-1].split(".")
        if not package or not GRAMMAR_NAME.fullmatch(".".join(package)):
            raise GrammarError(f"{self._where(token)}: an import must look like <package.grammar.rule>")
        if (other := self._open(package)) is None:
            missing = self.path.parent.joinpath(*package)
            raise GrammarError(f"{self._where(token)}: cannot import {token}: there is no {missing}.gram")
        if rule != "*" and rule not in other.public:
            raise GrammarError(f"{self._where(token)}: {other.path} has no public rule <{rule}>")
        self.imports += [(other, name) for name in other.public if rule in ("*", name)]

    def _open(self, package: list[str]) -> "_File | None":
        root = self.path.resolve().parents[min(self.name.count("."), len(self.path.resolve().parents) - 1)]
        stems = [self.path.parent.joinpath(*package), root.joinpath(*package), self.path.parent / package[-1]]
        stems.append(self.path.parent / ".".join(package))
        files = [file for stem in stems for suffix in (".gram", ".jsgf") if (file := Path(f"{stem}{suffix}")).is_file()]
        return self.library.open(files[0]) if files else None

    def _find(self, full_name: str, where: str) -> Expression:
        grammar, _, name = full_name.rpartition(".")
        self.library.lists.wanted.add(full_name)
        if full_name in self.library.lists.given:
            return self.library.slot(full_name, self.language)
        own = [self] if name in self.bodies else []
        imported = list(dict.fromkeys(file for file, rule in self.imports if rule == name))
        for files in (own, imported):
            named = [file for file in files if not grammar or f".{file.name}".endswith(f".{grammar}")]
            if len(named) > 1:
                raise GrammarError(f"{where}: <{name}> is in both {named[0].name} and {named[1].name}; say which")
            if named:
                return named[0].rule(name, where)
        # A fully qualified name needs no import.
        if GRAMMAR_NAME.fullmatch(grammar) and (other := self._open(grammar.split("."))) and name in other.public:
            return other.rule(name, where)
        raise GrammarError(f"{where}: <{full_name}> is not defined")

    def _convert(self, node: Any, depth: int) -> Expression:
        if depth > MOST_DEPTH:
            raise GrammarError(f"{self.places[self.current]}: groups are nested more than {MOST_DEPTH} deep")
        if isinstance(node, Token):
            return self._token(node)
        if node.data == "choice":
            return self._choice(node.children, depth)
        inner = self._convert(node.children[0], depth + 1)
        if node.data == "tagged":
            self.library.has_meanings = True
            return _tagged(inner, re.sub(r"\\(.)", r"\1", node.children[1][1:-1]))
        if node.data == "optional":
            return optional(inner)
        repeated = Series([Tag("repeat"), OneOrMore(inner), Tag("done")])
        return repeated if node.data == "plus" else optional(repeated)

    def _token(self, token: Token) -> Expression:
        if token.type == "RULE":
            if token in ("<NULL>", "<VOID>"):
                return "" if token == "<NULL>" else VOID
            where, references = self._where(token), self.library.references
            references.append(
                Reference(f"{id(self)} use|{token}", where, cache(partial(self._find, token[1:-1], where)))
            )
            return references[-1]
        text = re.sub(r"\\(.)", r"\1", token[1:-1]) if token.type == "QUOTED" else str(token)
        for word in text.split():
            self.library.places.setdefault(word, self._where(token))
        return without_wildcards(text + " ", Exact)

    def _choice(self, branches: list[Any], depth: int) -> Expression:
        parts = [[self._convert(item, depth + 1) for item in branch.children[1:]] for branch in branches]
        items = [Series(part) if len(part) > 1 else part[0] for part in parts]
        items = alternatives(items) if len(items) > 1 else items
        marks = [branch.children[0] for branch in branches if branch.children[0] is not None]
        if not marks:
            return Choice(items) if len(items) > 1 else items[0]
        try:
            weights = [float(mark[1:-1].strip().rstrip("fF")) for mark in marks]
        except ValueError:
            weights = []
        if len(weights) < len(items) or not all(0 <= weight < math.inf for weight in weights) or not any(weights):
            raise GrammarError(f"{self._where(marks[0])}: every alternative needs a weight of 0 or more, and not all 0")
        kept = [(item, weight) for item, weight in zip(items, weights, strict=True) if weight]
        top = math.log(max(weights))
        return Choice([item for item, _ in kept], [top - math.log(weight) for _, weight in kept])


def _tagged(item: Expression, text: str) -> Expression:
    for statement in filter(None, map(str.strip, text.split(";"))):
        name, *value = (part.strip() for part in re.split(r"[=:]", statement, maxsplit=1))
        name = re.sub(r"^(out|\$|this)\.", "", name)
        if value and name == "intent":
            item = Series([item, Tag("intent", value[0].strip("\"'"))])
        elif digits := re.fullmatch(r"(.+?)\s*\|\s*digits", statement):
            item = Series([Tag("open"), item, Tag("add", digits[1], _digits)])
        else:
            item = Series([Tag("open"), item, Tag("add", name, _typed(value[0]) if value else _number_or_words)])
    return item


def _number_or_words(said: str) -> Any:
    return said if (number := parse_number(said)) is None else number


def _digits(said: str) -> str:
    return parse_digits(said) or said


def _typed(text: str) -> Any:
    literal = re.fullmatch(r"true|false|-?(0|[1-9]\d{0,17})(\.\d+)?", text)
    return json.loads(text) if literal else text.strip("\"'")

"""Finds and reads hassil's YAML and JSON files, and Home Assistant's files that they lean on."""

import json
import logging
import re
from collections.abc import Mapping
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import yaml

from rtasr.language.expressions import GrammarError
from rtasr.language.limits import MOST_WORDS
from rtasr.storage import read_text

MOST_NESTING = 50
DEFAULT_DOMAINS = ["light", "switch", "fan", "media_player", "input_boolean", "climate"]
_SURROGATE_PAIR = re.compile(r"(?<!\\)\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}", re.IGNORECASE)
log = logging.getLogger(__name__)


class Text(str):
    where: str  # its file and line


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """Text remembers its line, and only what JSON would take for a number or a truth value is one: `on` is a word."""

    path = ""
    yaml_implicit_resolvers: dict[str, Any] = {}  # noqa: RUF012

    def construct_text(self, node: yaml.ScalarNode) -> Text:
        text = Text(node.value)
        text.where = f"{self.path}:{node.start_mark.line + 1}"
        return text


_Loader.add_constructor("tag:yaml.org,2002:str", _Loader.construct_text)
for _kind, _pattern in {
    "bool": "true|True|false|False", "int": r"-?(0|[1-9]\d{0,17})", "float": r"-?\d+\.\d+",
    "null": "~|null|", "merge": "<<",
}.items():  # fmt: skip
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_kind}", re.compile(f"(?:{_pattern})$"), None)


def part(holder: Any, name: str, kind: type, where: str) -> Any:
    """An optional entry of a mapping, of the right type."""
    if not isinstance(holder, Mapping):
        raise GrammarError(f"{where}: expected a mapping with `{name}`")
    value = holder.get(name)
    if value is not None and not isinstance(value, kind):
        place = getattr(next(key for key in holder if key == name), "where", where)
        raise GrammarError(f"{place}: `{name}` must be a {'mapping' if kind is dict else kind.__name__}")
    return kind() if value is None else value


def read_documents(files: Mapping[Path, list[Path]]) -> list[tuple[str, Any]]:
    """Each file's name and content, from the paths that were given and the files in each."""
    shared = [file for path in files for file in _shared_files(path)]
    paths = {file.resolve(): file for file in [*shared, *(file for found in files.values() for file in found)]}
    read, documents = cache(_read), []
    for resolved, path in paths.items():
        document = read(path)
        if isinstance(document, Mapping) and "data" in document:  # a folder for each intent, as in Home Assistant's
            for block in part(document, "data", list, str(path)):
                if isinstance(block, dict) and isinstance(group := block.get("name_domains"), str):
                    block["name_domains"] = _domain_group(resolved, group, read) or group
            document = {**document, "intents": {resolved.parent.name: document}}
        documents.append((str(path), document))
    return documents


def _domain_group(path: Path, group: str, read: Any) -> Any:
    """Home Assistant's repository names groups of domains in intents.yaml, for each intent and file."""
    index = next((root / "intents.yaml" for root in path.parents[3:4] if (root / "intents.yaml").is_file()), None)
    found = read(index) if index else {}
    for name in (path.parent.name, "slot_combinations", path.stem, "name_domain_groups"):
        found = part(found, name, dict, str(index))
    return found.get(group)


def _shared_files(path: Path) -> list[Path]:
    """The rules and lists that Home Assistant keeps outside a sentence file or folder."""
    path = path.resolve()
    found = [path.with_name("_common.yaml")] if path.is_file() else []
    for language in [path, *path.parents][:3]:  # in its repository: sentences/LANGUAGE/INTENT/FILE
        if language.parent.name == "sentences":
            folders = ("lists", f"lists/{language.name}", f"rules/{language.name}")
            found += [file for folder in folders for file in sorted(language.parents[1].glob(f"{folder}/*.yaml"))]
            found.append(language / "_common.yaml")
    return [file for file in found if file.is_file()]


def _read(path: Path) -> Any:
    text = read_text(path)
    if len(text.split()) > MOST_WORDS:
        raise GrammarError(f"{path}: the grammar is too large: it has over {MOST_WORDS:,} words")
    if path.suffix.lower() == ".json":
        try:
            return json.loads(text)
        except (json.JSONDecodeError, RecursionError) as error:
            fault = getattr(error, "msg", "it is nested too deep")
            raise GrammarError(f"{path}:{getattr(error, 'lineno', 1)}: not valid JSON: {fault}") from None
    text = _SURROGATE_PAIR.sub(lambda pair: json.loads(f'"{pair[0]}"'), text)  # as JSON writers escape an emoji
    try:
        _check_events(text, path)
        loader = _Loader(text)
        loader.path = str(path)
        return loader.get_single_data() or {}
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or str(error).splitlines()[0]
        hint = (
            "; put quotes round a sentence that starts with a bracket" if re.search(r"(?m)(-|:) +[\[{]", text) else ""
        )
        raise GrammarError(f"{path}:{mark.line + 1 if mark else 1}: not valid YAML: {problem}{hint}") from None


def _check_events(text: str, path: Path) -> None:
    """The loader recurses without a limit, repeats what aliases name without one, and drops a repeated key unseen."""
    size, sizes = 0, dict[str | None, int]()  # in nodes, and that of each anchor
    stack: list[tuple[Any, int, list[str | None]]] = []  # each open collection, the size before it, and its children
    for event in yaml.parse(text, _Loader):
        assert event.start_mark
        if isinstance(event, yaml.NodeEvent):
            size += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
            if stack:
                stack[-1][2].append(getattr(event, "value", None))
        if isinstance(event, yaml.CollectionStartEvent):
            stack.append((event, size, []))
            sizes[event.anchor] = MOST_WORDS  # until it ends: it cannot hold itself
        elif isinstance(event, yaml.CollectionEndEvent):
            opening, before, children = stack.pop()
            sizes[opening.anchor], keys = size - before + 1, sorted(filter(None, children[::2]))
            if isinstance(event, yaml.MappingEndEvent):
                for key in {one for one, other in pairwise(keys) if one == other != "<<"}:
                    log.warning(
                        "%s:%d: `%s` is given twice, and the last counts", path, opening.start_mark.line + 1, key
                    )
        if len(stack) > MOST_NESTING or size > MOST_WORDS:
            fault = f"over {MOST_WORDS:,} entries" if size > MOST_WORDS else f"nested more than {MOST_NESTING} deep"
            raise GrammarError(f"{path}:{event.start_mark.line + 1}: the grammar is too large: {fault}")

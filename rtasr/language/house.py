"""The grammar of a house: Home Assistant's English sentences, with the house's own names."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import hassil
from home_assistant_intents import get_intent_info, get_intents

from rtasr.language.expressions import Source
from rtasr.language.grammar import Grammar
from rtasr.language.lists import Lists
from rtasr.language.loading import find_files, join
from rtasr.language.sentence_files import part, read_documents
from rtasr.language.sentences import PRIORITY, parse_template, read_sentences
from rtasr.storage import StrPath

TRIGGER_INTENT = "SentenceTrigger"
CUSTOM_PRIORITY, TRIGGER_PRIORITY = 1, 2  # Home Assistant tries triggers, then custom sentences, then its own
ANY_HOUSE = ("homeassistant", "assist_satellite")  # the domains of intents that need no exposed entity
SERVED_BY = {"shopping_list": "todo"}
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Entity:
    """An entity that is exposed to Assist. A to-do list is one, of the domain `todo`."""

    names: tuple[str, ...]  # its name and its aliases
    domain: str
    device_class: str | None = None


@dataclass(frozen=True)
class House:
    """Equal houses have equal grammars."""

    entities: tuple[Entity, ...] = ()
    areas: tuple[str, ...] = ()  # names and aliases
    floors: tuple[str, ...] = ()
    triggers: tuple[str, ...] = ()  # the templates of automations' sentence triggers


def house_grammar(house: House, custom: Sequence[StrPath] = ()) -> Grammar:
    """`custom` are files or folders of more sentences. Send Home Assistant `grammar.written(event.text)`."""
    names = [{"in": name, "context": _context(entity)} for entity in house.entities for name in entity.names]
    lists = Lists({"name": names, "area": house.areas, "floor": house.floors})
    documents = [("Home Assistant's sentences", _built_in(house))]
    for where, document in read_documents(find_files(custom)):
        for intent in part(document, "intents", dict, where).values():
            for block in part(intent, "data", list, where):
                block["metadata"] = part(block, "metadata", dict, where) | {PRIORITY: CUSTOM_PRIORITY}
        documents.append((where, document))
    sources = [read_sentences(documents, lists), *_triggers(house.triggers, lists)]
    return Grammar.of(*join(sources, lists, "the house", ignore_case=True))


def _context(entity: Entity) -> dict[str, str]:
    return {"domain": entity.domain} | ({"device_class": entity.device_class} if entity.device_class else {})


def _built_in(house: House) -> dict[str, Any]:
    """Without the sentences for kinds of device that the house lacks. Those with a name go when no name fits."""
    document, about = get_intents("en"), get_intent_info()
    assert document and about
    domains = {entity.domain for entity in house.entities}
    for name, intent in document["intents"].items():
        owner = about.get(name, {}).get("domain", ANY_HOUSE[0])
        needed = None if owner in ANY_HOUSE else SERVED_BY.get(owner, owner)
        intent["data"] = [
            block for block in intent["data"] if block.get("slots", {}).get("domain", needed) in (None, *domains)
        ]
    classes = {entity.device_class for entity in house.entities if entity.domain == "cover"}
    classes |= {"door"} if "garage" in classes else set()  # with an area Garage, that is how "garage door" is read
    covers = document["lists"]["cover_classes"]
    covers["values"] = [value for value in covers["values"] if value["out"] in classes]
    return document


def _triggers(templates: Sequence[str], lists: Lists) -> Iterator[Source]:
    """They have no rules, and whatever is in braces is a wildcard. One that is broken must not silence the house."""
    for template in templates:
        where = f"the sentence trigger {template!r:.60}"
        try:
            parsed = parse_template(template, where)
            wildcards = {name: {"wildcard": True} for name in hassil.Sentence(parsed).list_names()}
            block = {"sentences": [template], "lists": wildcards, "metadata": {PRIORITY: TRIGGER_PRIORITY}}
            source = read_sentences([(where, {"intents": {TRIGGER_INTENT: {"data": [block]}}})], Lists({}))
            join([source], Lists({}), where, ignore_case=True)
        except ValueError as error:
            log.warning("skipping %s", error)
        else:
            lists.words |= dict.fromkeys(source.places, where)
            yield source

"""The grammar of a house: Home Assistant's English sentences, with the house's own names."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files

from rtasr.language.grammar import Grammar
from rtasr.storage import StrPath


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
    names = [
        {"in": name, "context": {"domain": entity.domain, "device_class": entity.device_class}}
        for entity in house.entities
        for name in entity.names
    ]
    sentences = str(files("home_assistant_intents") / "data" / "en.json")
    return Grammar.load(sentences, {"name": names, "area": house.areas, "floor": house.floors})

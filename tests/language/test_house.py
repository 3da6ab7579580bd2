import os
from random import Random

import hassil
import pytest
from hassil.util import remove_punctuation
from home_assistant_intents import get_intents

from rtasr.language.house import Entity, House, house_grammar
from tests.language.sampling import can_hear, hassil_meaning, needs_the_oracle, random_sentence

NAMES = {
    "light": ["Desk Lamp", "lamp - left", "Den Light", "Wall (North)", "Gran’s Lamp", "Strip #3", "LEDs", "Spot 2"],
    "switch": ["Tree 🎄", "plug_mini_v2", "Salt & Pepper", "Guest Wi-Fi", "Mr. Coffee"],
    "fan": ["Attic Fan II"],
    "climate": ["A/C", "HVAC"],
    "lock": ["Side Door"],
    "media_player": ["TV", "Café Radio"],
    "sensor": ["PM2.5", "Fridge Temp."],
    "scene": ["Good Night!", "Dim 20%"],
    "script": ["Bedtime"],
    "todo": ["Groceries"],
}  # fmt: skip
ENTITIES = [Entity((name,), domain) for domain, names in NAMES.items() for name in names]
HOUSE = House(
    (*ENTITIES, Entity(("Garage Door", "Big Door"), "cover", "garage")),
    ("Den", "Garage", "Zoë's Room", "Bed/Bath"),
    ("1st Floor", "Upstairs"),
    ("[it is] movie time", "remind me to {task}"),
)


@pytest.fixture(scope="module")
def grammar():
    return house_grammar(HOUSE)


@needs_the_oracle
def test_home_assistant_reads_what_we_send_as_we_did(grammar):
    """The lists and the call are those of its conversation agent."""
    values = {
        "name": [(name, {"domain": entity.domain}) for entity in HOUSE.entities for name in entity.names],
        "area": [(name, {}) for name in HOUSE.areas],
        "floor": [(name, {}) for name in HOUSE.floors],
    }
    lists = {
        kind: hassil.TextSlotList.from_tuples([(remove_punctuation(n).strip(), n, c) for n, c in found], False)
        for kind, found in values.items()
    }
    intents, random, intents_seen = hassil.Intents.from_dict(get_intents("en")), Random(0), set()
    for _ in range(int(os.environ.get("RTASR_EXAMPLES", "500"))):
        said = random_sentence(grammar, random)
        intent, slots = grammar.parse(said)
        if "*" in said.split() or intent == "SentenceTrigger":
            continue
        result = hassil.recognize_best(
            grammar.written(said), intents, lists, intent_context={"area": "here"}, best_slot_name="name"
        )
        assert result, (said, grammar.written(said))
        their_intent, their_slots = hassil_meaning(result)
        assert (intent, slots) == (their_intent, {k: v for k, v in their_slots.items() if v != "here"}), said
        intents_seen.add(intent)
    assert len(intents_seen) > 15


@pytest.mark.parametrize(
    ("said", "meaning"),
    [
        ("open the garage door", ("HassTurnOn", {"name": "Garage Door"})),
        ("close the big door", ("HassTurnOff", {"name": "Big Door"})),
        ("turn off the den light", ("HassTurnOff", {"name": "Den Light"})),
        ("turn off the den lights", ("HassTurnOff", {"domain": "light", "area": "Den"})),
        ("can you please turn on the desk lamp", ("HassTurnOn", {"name": "Desk Lamp"})),
        ("add * to my groceries list", ("HassListAddItem", {"item": "*", "name": "Groceries"})),
        ("it is movie time", ("SentenceTrigger", {})),
        ("remind me to *", ("SentenceTrigger", {"task": "*"})),
    ],
)
def test_commands(grammar, said, meaning):
    assert grammar.parse(said) == meaning and can_hear(grammar, said.removeprefix("can you please "))


@pytest.mark.parametrize(
    "said", ["turn on the bedtime light", "vacuum the den", "mow the lawn", "open the curtains", "lock the desk lamp"]
)
def test_what_the_house_cannot_do_is_not_heard(grammar, said):
    assert grammar.parse(said) is None and not can_hear(grammar, said)


def test_an_empty_house_still_has_timers():
    grammar = house_grammar(House())
    assert grammar.written("set a timer for five minutes") == "set a timer for 5 minutes"
    assert not any(map(grammar.parse, ["turn on the lights", "pause the music", "what is the weather"]))


def test_custom_sentences_use_the_built_in_rules_and_come_first(write, caplog):
    custom = write(
        "mine.yaml",
        """intents:
          Mine:
            data: [{sentences: ["fire up <name> [<in> <area>]", "<turn> on <the> desk lamp", "glow {brightness}"]}]""",
    )
    house = House((Entity(("Desk Lamp",), "light"),), ("Den",), triggers=("(broken", "<rule> one", "go"))
    grammar = house_grammar(house, [custom])
    assert grammar.parse("fire up the desk lamp in the den") == ("Mine", {"name": "Desk Lamp", "area": "Den"})
    assert grammar.parse("switch on the desk lamp") == ("Mine", {})
    assert grammar.parse("glow fifty") == ("Mine", {"brightness": 50})
    assert grammar.parse("go") == ("SentenceTrigger", {})
    assert caplog.text.count("skipping the sentence trigger") == 2 and "<name> is taken as" in caplog.text

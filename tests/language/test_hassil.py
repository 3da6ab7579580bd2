"""hassil is the oracle for its own format."""

import json
import os
from random import Random

import hassil
import pytest
from hassil.sample import sample_intents

from rtasr import Grammar
from tests.language.sampling import can_hear, hassil_meaning, needs_the_oracle, random_sentence

pytestmark = needs_the_oracle
WORDS = ["turn", "lamp", "desk", "red", "go", "up", "the"]  # few, so that sentences are often ambiguous
DOMAINS = ["light", "fan", "lock"]


def best(text, document):
    return hassil_meaning(hassil.recognize_best(text, hassil.Intents.from_dict(document), best_slot_name="name"))


def document_of(*sentences, lists=None, **block):
    return {"language": "en", "lists": lists or {}, "intents": {"A": {"data": [{"sentences": sentences, **block}]}}}


@pytest.fixture
def load(write):
    return lambda document, **lists: Grammar.load(write("s.json", json.dumps(document)), lists)


def random_template(random, depth, references):
    def item():
        kind = random.randrange(9 if depth else 5)
        if kind < 5:
            return random.choice(references if kind < 2 and references else WORDS) + "[s]" * (random.random() < 0.1)
        one, other = (random_template(random, depth - 1, references) for _ in range(2))
        return [f"[{one}]", f"[{one}|{other}]", f"({one}|{other})", f"({one};{other})"][kind - 5]

    return " ".join(item() for _ in range(random.randint(1, 3 if depth > 1 else 2)))


def random_document(random):
    def value(number):
        said = " ".join(random.sample(WORDS, random.randint(1, 2)))
        entry = {"in": random.choice([said, said, f"({said}|{random.choice(WORDS)})"]), "out": f"value {number}"}
        return entry | random.choice([{}, *({"context": {"domain": domain}} for domain in DOMAINS)])

    def block():
        references = [
            "{name}",
            "{name:other}",
            "{color}",
            "{@color}",
            "<rule>",
            "({level} percent)",
            "({2..4:n} times)",
        ]
        demands = [
            {}, {}, {}, {"slots": {"color": "none", "fixed": 1}},
            {"requires_context": {"domain": random.choice([*DOMAINS, DOMAINS[:2]])}},
            {"requires_context": {"domain": {"slot": random.choice([True, "kind"])}}},
            {"excludes_context": {"domain": random.choice(DOMAINS)}},
            {"expansion_rules": {"rule": random_template(random, 0, [])}},
            {"lists": {"color": {"values": random.sample(WORDS, 2)}}},
        ]  # fmt: skip
        sentences = [random_template(random, 2, references) for _ in range(random.randint(1, 2))]
        return {"sentences": sentences} | random.choice(demands)

    level = {"from": 1, "to": 5, "step": random.choice([1, 2]), "multiplier": random.choice([1, -2])}
    return {
        "language": "en",
        "skip_words": ["please", "could you"],
        "expansion_rules": {"rule": random_template(random, 1, ["{color}"])},
        "lists": {
            "name": {"values": [value(number) for number in range(5)]},
            "color": {"values": random.sample(WORDS, 3)},
            "level": {"range": level | random.choice([{}, {"fractions": "halves"}])},
        },
        "intents": {name: {"data": [block(), block()]} for name in "CAB"} | {"D": {"data": [{"sentences": ["go"]}]}},
    }


@pytest.mark.parametrize("seed", range(int(os.environ.get("RTASR_EXAMPLES", "40"))))
def test_random_sentences_of_random_grammars_mean_what_hassil_says(load, seed):
    random = Random(seed)
    grammar = load(document := random_document(random))
    intents = hassil.Intents.from_dict(document)
    for _ in range(15):
        said = random_sentence(grammar, random).replace("and a half", "point five")  # which hassil cannot read
        words = said.split()
        near_miss = [word for word in words if random.random() > 0.2] + [random.choice(WORDS)] * random.randint(0, 1)
        for _ in range(random.randint(0, 3)):
            words.insert(random.randint(0, len(words)), random.choice(["please", "Please,", "could you"]))
        assert grammar.parse(said), said
        for text in (said, grammar.written(said), " ".join(words), " ".join(near_miss)):
            expected = hassil_meaning(hassil.recognize_best(text, intents, best_slot_name="name")) if text else None
            assert grammar.parse(text) == expected, text
            if expected and set(text.split()) <= set(WORDS):
                assert can_hear(grammar, text), text


def test_all_that_hassil_samples_can_be_heard(load):
    lists = {"color": {"values": ["red", {"in": "(sky|navy) blue", "out": "blue"}]}}
    document = document_of("(paint;[the] wall[s];{color})", "un(lock|do) {color}[dish] [one|two]", lists=lists)
    grammar, sampled = load(document), [text for _, text in sample_intents(hassil.Intents.from_dict(document))]
    assert len(sampled) > 100
    assert all(can_hear(grammar, text) and grammar.parse(text) == best(text, document) for text in sampled)


ROOMS = {"room": {"values": ["den", {"in": "(hall|lobby)"}, {"in": "attic", "out": 3, "context": {"floor": "top"}}]}}
WILD = {"song": {"wildcard": True}, "room": ROOMS["room"]}


@pytest.mark.parametrize(
    ("document", "text", "slots"),
    [
        (document_of("from {room:src}", "to {room:dst}", lists=ROOMS), "to den", {"dst": "den"}),
        (document_of("go to {room} now", lists=ROOMS), "GO to lobby, now!", {"room": "lobby"}),
        (document_of("go {@room} {room:@other}", lists=ROOMS), "go den den", {}),
        (document_of("go {room}", lists=ROOMS, slots={"room": 0, "fast": True}), "go attic", {"room": 3, "fast": True}),
        (
            document_of("go [{room}]", lists=ROOMS, requires_context={"floor": {"slot": True}}),
            "go attic",
            {"room": 3, "floor": "top"},
        ),
        (document_of("go [{room}]", lists=ROOMS, requires_context={"floor": "top"}), "go den", None),
        (document_of("go [{room}]", lists=ROOMS, requires_context={"floor": "top"}), "go", None),
        (document_of("go [up]", required_keywords=["up"]), "go", None),
        (document_of("go [up]", required_keywords=["up"]), "go up", {}),
        (
            document_of("heat {t}", lists={"t": {"range": {"from": 1, "to": 30, "fractions": "halves"}}}),
            "heat thirty point five",
            {"t": 30.5},
        ),
        (document_of("heat {t}°", lists={"t": {"range": {"from": -5, "to": 5}}}), "heat -3°", {"t": -3}),
        (document_of("heat {t}°", lists={"t": {"range": {"from": 0, "to": 5}}}), "heat -3°", None),
        (document_of("heat {t}°", lists={"t": {"range": {"from": 0, "to": 50}}}), "heat 2.5°", None),
        (document_of("go {song}", "go {song} in {room}", lists=WILD), "go x y in den", {"song": "x y", "room": "den"}),
        (document_of("play {song}", "play it in {room}", lists=WILD), "play it in den", {"room": "den"}),
        (document_of("i want tea") | {"skip_words": ["i want", "please"]}, "I want tea", {}),
        (document_of("make tea") | {"skip_words": ["can you", "please"]}, "can you please make please tea", {}),
    ],
)  # fmt: skip
def test_each_feature_is_as_in_hassil(load, document, text, slots):
    assert load(document).parse(text) == best(text, document) == (None if slots is None else ("A", slots))


def test_a_skip_word_beside_one_that_the_template_has(load):
    grammar = load(document := document_of("i want tea") | {"skip_words": ["i want", "please"]})
    assert grammar.skip_words == ["i want", "please"] and Grammar(["go"]).skip_words == []
    assert best(grammar.written("please i want tea"), document) == ("A", {})


def test_a_named_device_beats_the_lights_of_an_area(load):
    document = document_of("turn off [the] {area} lamp", lists={"area": {"values": ["Bedroom"]}})
    document["intents"]["B"] = {"data": [{"sentences": ["turn off [the] {name}"]}]}
    document["lists"]["name"] = {"values": ["Bedroom Lamp"]}
    grammar, text = load(document), "turn off the bedroom lamp"
    assert grammar.parse(text) == best(text, document) == ("B", {"name": "Bedroom Lamp"})
    assert [word for word in grammar.automaton.words if word.lower() == "lamp"] == ["Lamp"]  # no rival of itself


def test_the_speakers_area_is_left_to_home_assistant(load):
    assert load(document_of("lights on", requires_context={"area": {"slot": True}})).parse("lights on") == ("A", {})


def test_a_group_of_domains(write):
    names = [{"in": domain, "context": {"domain": domain}} for domain in DOMAINS]
    file = write("sentences/en/On/by_name.yaml", "data: [{sentences: ['start {name}'], name_domains: default}]")

    def started():
        grammar = Grammar.load(file.parents[1], {"name": names})
        return [name for name in DOMAINS if grammar.parse(f"start {name}")]

    assert started() == ["light", "fan"]
    write("intents.yaml", "On: {slot_combinations: {by_name: {name_domain_groups: {default: [fan, lock]}}}}")
    assert started() == ["fan", "lock"]


@pytest.mark.parametrize(
    ("template", "said", "written"),
    [
        ("dim to {0..100:n}[%| percent]", "dim to a hundred percent", "dim to 100 percent"),
        ("dim to {0..100:n}%", "dim to fifty percent", "dim to 50%"),
        ("heat to {t}[[ ]°]", "heat to twenty and a half degrees", "heat to 20.5 °"),
        ("{1..9:h}( |-)hour and {1..9:m}-minute", "one hour and one minute", "1 hour and 1-minute"),
        ("switch {name} off", "switch lamp left off", "switch lamp - left off"),
        ("switch {name} off", "switch Christmas Tree off", "switch Christmas Tree 🎄 off"),
        ("room {100..1300:n}", "room one twenty", "room 120"),
        ("room {100..1300:n}", "room twelve hundred", "room 1200"),
        ("room {100..1300:n}", "room eleven oh five", "room 1105"),
        ("room {100..1300:n}", "room twelve hundred and fifty", "room 1250"),
        ("floor {words}", "floor two", "floor two"),
    ],
)
def test_hassil_reads_the_written_text_as_we_read_the_spoken(load, template, said, written):
    lists = {
        "t": {"range": {"from": 0, "to": 30, "fractions": "halves"}},
        "words": {"range": {"from": 1, "to": 3, "digits": False}},
        "name": {"values": ["lamp - left", "Christmas Tree 🎄"]},
    }
    grammar = load(document := document_of(template, lists=lists))
    assert can_hear(grammar, said) and grammar.written(said) == written
    assert grammar.parse(said) == best(written, document) is not None


def test_a_short_form_of_a_number_never_beats_two_numbers(load):
    grammar = load(document_of("wake at {100..200:code}", "wake at {1..12:hour} {0..59:minute}"))
    assert grammar.parse("wake at one twenty") == ("A", {"hour": 1, "minute": 20})


def test_a_wildcard_has_no_written_form(load):
    grammar = load(document_of("play {song}", "two * two", lists=WILD))
    assert (grammar.parse("play *"), grammar.written("play *"), grammar.written("stop")) == (
        ("A", {"song": "*"}),
        None,
        None,
    )
    assert can_hear(grammar, "two star two") and not can_hear(grammar, "two * two")


@pytest.mark.parametrize("suffix", ["json", "yaml"])
def test_an_escaped_emoji(write, suffix):
    text = json.dumps(document_of("light the tree 🎄"))
    assert "\\ud83c" in text
    assert Grammar.load(write(f"s.{suffix}", text)).written("light the tree") == "light the tree 🎄"


def test_json_with_tabs_and_with_a_mistake(write):
    text = json.dumps(document_of("go"), indent="\t")
    assert Grammar.load(write("s.json", "\ufeff" + text)).parse("go") == ("A", {})
    with pytest.raises(ValueError, match=r"s.json:3: not valid JSON"):
        Grammar.load(write("s.json", text.replace('"en",', '"en"')))

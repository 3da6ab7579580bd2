import pickle
import re
from itertools import product

import hassil
import numpy as np
import pytest
import yaml
from hassil.sample import sample_intents
from hypothesis import given
from hypothesis import strategies as st

from rtasr import Grammar, Keywords, Recognizer
from tests.helpers import hear, scene

HEADER = "#JSGF V1.0;\ngrammar g;\n"
HOME = """\
language: en
skip_words: [please]
intents:
  TurnOn:
    data:
      - sentences: ["<turn> {state} [the] {name}[s]", "({state};{name}) now"]
        slots: {domain: light}
  Timer:
    data:
      - sentences: ["[set a ]timer for {1..20:minutes} minute[s]", "dim[med] to {level} percent"]
expansion_rules:
  turn: (turn|switch)
lists:
  state:
    values: ["on", "off"]
  name:
    values:
      - {in: "(ceiling|big) lamp", out: light.ceiling}
      - fan
  level:
    range: {from: 0, to: 100, step: 10}
"""


def cost_of(grammar, words):
    automaton, costs = grammar.automaton, {0: 0.0}
    for word in words:
        steps = [
            (to, total + cost)
            for state, total in costs.items()
            for n, to, cost in automaton.arcs[state]
            if automaton.words[n] == word
        ]
        costs = dict(sorted(steps, key=lambda step: -step[1]))
    return min(
        (total + automaton.finals[state] for state, total in costs.items() if state in automaton.finals), default=None
    )


@pytest.fixture
def jsgf(write):
    return lambda rules, **lists: Grammar.load(write("g.gram", HEADER + rules), lists)


def _combine(parts):
    return st.one_of(
        st.tuples(parts, parts).map(lambda two: (f"({two[0][0]} {two[1][0]})", f"(?:{two[0][1]}{two[1][1]})")),
        st.tuples(parts, parts).map(lambda two: (f"({two[0][0]} | {two[1][0]})", f"(?:{two[0][1]}|{two[1][1]})")),
        parts.map(lambda one: (f"[{one[0]}]", f"(?:{one[1]})?")),
        st.tuples(parts, st.sampled_from("*+")).map(lambda one: (f"({one[0][0]}){one[1]}", f"(?:{one[0][1]}){one[1]}")),
    )


@given(
    st.recursive(
        st.sampled_from([("a", "a"), ("b", "b"), ("c", "c"), ("<NULL>", ""), ("<VOID>", "x")]), _combine, max_leaves=6
    )
)
def test_jsgf_accepts_what_the_same_regular_expression_does(tmp_path_factory, pair):
    path = tmp_path_factory.getbasetemp() / "random.gram"
    path.write_text(f"{HEADER}public <s> = {pair[0]} | c c c c c;")
    grammar = Grammar.load(path)
    for words in (words for count in range(1, 5) for words in product("abc", repeat=count)):
        expected = bool(re.fullmatch(pair[1], "".join(words)))
        assert (cost_of(grammar, words) is not None, grammar.meaning(list(words)) is not None) == (expected, expected)


def test_weights_are_relative_and_zero_is_unspeakable(jsgf):
    grammar = jsgf("public <s> = /10/ yes | /0.5/ no | /0/ maybe;")
    assert [cost_of(grammar, [word]) for word in ("yes", "no", "maybe")] == [0, pytest.approx(np.log(20)), None]


def test_tags_intents_and_typed_slots(jsgf):
    grammar = jsgf(
        """public <timer> = wait (twelve | twenty one | 45) {minutes} minutes [quietly {loud=false}]; // a comment
        /* another */ public <travel> = go to ("new york" | rome) {city} {intent=Go};
        public <first> = stop; public <second> = stop; public <call> = call <who>;""",
        who={"my mother": 7},
    )
    assert grammar.parse("wait twelve minutes") == ("timer", {"minutes": 12})
    assert grammar.parse("wait twenty one minutes quietly") == ("timer", {"minutes": 21, "loud": False})
    assert grammar.parse("wait 45 minutes") == ("timer", {"minutes": 45})
    assert grammar.parse("go to new york") == ("Go", {"city": "new york"})
    assert grammar.parse("stop") == ("first", {})
    assert grammar.parse("call my mother") == ("call", {"who": 7})
    assert grammar.parse("go to") is None


def test_right_recursion_and_imports(write):
    write(
        "lib/polite.gram",
        "#JSGF V1.0; grammar lib.polite; public <please> = <word> [<please>]; <word> = please | kindly;",
    )
    grammar = Grammar.load(
        write(
            "main.gram",
            HEADER + "import <lib.polite.*>; public <s> = <please> <word> | <polite.please> go; <word> = stop;",
        )
    )
    assert all(grammar.parse(text) for text in ("please stop", "kindly please kindly stop", "please go"))
    assert grammar.parse("stop stop") is None


def test_the_headers_encoding_is_used(write):
    assert Grammar.load(
        write("g.gram", "#JSGF V1.0 ISO8859-1 fr;\ngrammar g;\npublic <s> = café;".encode("latin-1"))
    ).parse("café")


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ("public <s> = go\n<missing>;", r"g.gram:4: in rule <s>: <missing> is not defined"),
        ("public <s> = <s> go | stop;", r"g.gram:3: in rule <s>: <s> refers to itself"),
        ("public <s> = a <t> b | c;\n<t> = <s>;", r"g.gram:4: in rule <t>: <s> refers to itself"),
        ("public <s> = (go | stop;", r"g.gram:3: in rule <s>: did not expect ';'"),
        ("public <s> = go\npublic <t> = stop;", r"g.gram:4: in rule <s>: .*';'"),
        ("public <s> = /1/ go | stop;", r"g.gram:3: in rule <s>: every alternative needs a weight"),
        ("public <s> = go;\n<s> = stop;", r"g.gram:4: in rule <s>: .*already defined"),
        ("import <no.such.*>;\npublic <s> = go;", r"g.gram:3: cannot import"),
        ("<s> = go;", "no public rule"),
        ("public <s> = <VOID> | <NULL>;", "empty"),
        ("public <s> = " + "(" * 5000 + "go" + ")" * 5000 + ";", "nested more than"),
        (
            "public <r0> = <r1> <r1>;"
            + "".join(f"<r{i}> = <r{i + 1}> <r{i + 1}>;" for i in range(1, 40))
            + "<r40> = go;",
            "too large",
        ),
    ],
    ids=range(12),
)
def test_jsgf_mistakes_are_named(jsgf, rules, message):
    with pytest.raises(ValueError, match=message):
        jsgf(rules)


def test_an_unknown_word_is_named_with_its_place(jsgf):
    with pytest.raises(ValueError, match=r"g.gram:4: in rule <s>: '你好' is not in the lexicon"):
        Recognizer(jsgf("public <s> = hello |\n你好;"))


def test_intents_and_slots_agree_with_hassil(write):
    grammar, intents = Grammar.load(write("home.yaml", HOME)), hassil.Intents.from_dict(yaml.safe_load(HOME))
    sampled = hassil.Intents.from_dict(yaml.safe_load(HOME.replace("{1..20:minutes}", "(one|twelve|twenty)")))
    sentences = {
        " ".join(text.replace("-", " ").split())
        for _, text in sample_intents(sampled, language="en")
        if not re.search(r"\d", text)
    }
    assert len(sentences) > 90
    for text in [*sentences, "please switch on the fan"]:
        result = hassil.recognize(text, intents, language="en")
        assert grammar.parse(text) == (
            result.intent.name,
            {name: slot.value for name, slot in result.entities.items()},
        ), text
        assert cost_of(grammar, text.removeprefix("please ").split()) == 0
    assert "please" not in grammar.automaton.words  # the search skips it
    assert type(grammar.parse("timer for twelve minutes")[1]["minutes"]) is int
    assert grammar.parse("timer for twenty one minutes") is None


def test_yaml_as_people_type_it(write):
    typed = "\ufeff" + HOME.replace('["on", "off"]', "[on, off, 7]").replace("\n", "\r\n")
    grammar = Grammar.load(write("my home.YAML", typed))
    assert [grammar.parse(f"turn {word} fan")[1]["state"] for word in ("on", "off", "seven")] == ["on", "off", 7]


def test_ranges_wildcards_contexts_and_lists_at_run_time(write):
    write("_common.yaml", "lists:\n  item: {wildcard: true}\n  heat: {range: {from: -3, to: 105, fractions: halves}}")
    path = write(
        "s.yaml",
        """intents:
          Add: {data: [{sentences: ["add {item} to the list"]}]}
          Heat: {data: [{sentences: ["heat {name} [on {floor}] to {heat}"], requires_context: {domain: climate}}]}""",
    )
    names = [
        {"in": "oven (old)", "out": 1, "context": {"domain": "climate"}},
        {"in": "lamp", "context": {"domain": "light"}},
    ]
    grammar = Grammar.load(path, lists={"name": names})
    assert grammar.parse("add * to the list") == ("Add", {"item": "*"})
    for words, value in {
        "minus two": -2,
        "two and a half": 2.5,
        "a hundred and five": 105,
        "minus two point five": -2.5,
    }.items():
        assert grammar.parse(f"heat oven (old) to {words}") == ("Heat", {"name": 1, "heat": value})
    assert grammar.parse("heat lamp to two") is None
    with pytest.raises(ValueError, match=r"s.yaml:3: in intent Heat: the list \{name\} is not defined"):
        Grammar.load(path)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("<turn> {", "<twist> {", r":6: in intent TurnOn: <twist> is not defined"),
        ("(turn|switch)", "(turn|switch", r":12: in rule <turn>: the brackets"),
        ("(turn|switch)", "<turn> up", r":12: in rule <turn>: <turn> refers to itself"),
        ("to: 100,", "", r":20: in list \{level\}: a range needs"),
        ("to: 100,", "to: 100000000,", r"a range must hold"),
        ("  Timer:", " Timer:", r":8: not valid YAML"),
        ("language: en", "language: " + "[" * 10**5, "nest"),
    ],
    ids=range(7),
)
def test_yaml_mistakes_are_named(write, old, new, message):
    with pytest.raises(ValueError, match=message):
        Grammar.load(write("home.yaml", HOME.replace(old, new)))


def test_a_phrase_file_as_people_save_it(write):
    grammar = Grammar.load(write("my phrases.txt", "\ufeff# lights\r\nLights On!\r\n\r\n  what’s   the time ?\r\n"))
    assert grammar.parse("Lights On!") and grammar.parse("what’s the time ?")
    assert not Recognizer(grammar).guessed


@pytest.mark.parametrize("make", [Grammar, Keywords])
@pytest.mark.parametrize("phrases", [[], [""], ["go", "?!"], "lights on", [3]])
def test_an_empty_or_odd_list_is_refused(make, phrases):
    with pytest.raises(ValueError, match=r"empty|no words|list of|must be text"):
        make(phrases)


@given(
    st.data(),
    st.sampled_from(
        [("f.yaml", HOME), ("f.gram", HEADER + 'public <s> = /2/ a* {x=1} | /1/ [<t>] {y}; <t> = "b c"+ [<t>];')]
    ),
)
def test_a_damaged_grammar_loads_or_is_refused(tmp_path_factory, data, file):
    name, text = file
    for _ in range(data.draw(st.integers(1, 4))):
        at = data.draw(st.integers(0, len(text)))
        text = (
            text[:at]
            + data.draw(st.text("()[]{}<>|;:/*+-\"'\\ \n&!?0.e,=@", max_size=3))
            + text[at + data.draw(st.integers(0, 12)) :]
        )
    (path := tmp_path_factory.getbasetemp() / name).write_text(text)
    try:
        assert Grammar.load(path).automaton.words
    except ValueError as error:
        assert name in str(error) and "\n" not in str(error)


def test_the_layout_of_home_assistants_repository(write):
    write("lists/lights.yaml", "lists: {level: {range: {from: 1, to: 9}}}")
    write("lists/de/colors.yaml", "lists: {color: {values: [rot]}}")
    write("lists/en/colors.yaml", "lists: {color: {values: [red]}}")
    write("rules/en/verbs.yaml", "expansion_rules: {set: (set|make)}")
    write("sentences/en/_common.yaml", "skip_words: [please]")
    file = write("sentences/en/SetLight/both.yaml", "data: [{sentences: ['<set> it {color} at {level}']}]")
    for path in (file, file.parent, file.parents[1]):
        assert Grammar.load(path).parse("please make it red at two") == ("SetLight", {"color": "red", "level": 2})


def test_alternatives_that_end_in_one_rule_share_it(jsgf):
    rules = "".join(f"<r{n}> = a <r{n + 1}> | b <r{n + 1}>;" for n in range(30))
    assert jsgf(f"public {rules} <r30> = c;").parse("a b " * 15 + "c") == ("r0", {})


@pytest.mark.parametrize(
    ("rule", "text", "slots"),
    [
        ("spell (<word> {letter})+", "spell alpha bravo alpha", {"letter": ["alpha", "bravo", "alpha"]}),
        ("spell (<word> {letter})+", "spell alpha", {"letter": ["alpha"]}),
        ("spell (alpha {n=1} | bravo {n=2})*", "spell bravo alpha", {"n": [2, 1]}),
        ("<word> {x} and <word> {x}", "alpha and bravo", {"x": ["alpha", "bravo"]}),
        ("<word> {x} [<s>]", "alpha bravo", {"x": ["alpha", "bravo"]}),
        ("call <who>+", "call ann ann", {"who": [7, 7]}),
        ("<NULL> {fast=false} go [fast {fast=true}]", "go fast", {"fast": True}),
        ("(go {x=1} on) {x=2}", "go on", {"x": 2}),
        ("go <more> {rest}", "go alpha bravo", {"rest": "alpha bravo", "last": "bravo"}),
        ("code <digit>+ {pin}", "code one two", {"pin": "one two"}),
        ("code <digit>+ {pin|digits}", "code oh double seven one twenty two", {"pin": "077122"}),
        ("code <digit>+ {pin|digits}", "code zero", {"pin": "0"}),
        ('two "*" {operator} two', "two star two", {"operator": "*"}),
        ("US {x=1} | us {x=2}", "us", {"x": 2}),
        ("room-(1|2) {n} | -5 {n}", "room- 2", {"n": 2}),
        ("5 {n} | -5 {n} | 0.5 {n}", "-5", {"n": -5}),
    ],
)
def test_tags(jsgf, rule, text, slots):
    grammar = jsgf(
        f"""public <s> = {rule}; <word> = alpha | bravo; <more> = <word> <more> {{}} | <word> {{last}};
        <digit> = zero | oh | one | two | seven | twenty | double;""",
        who={"ann": 7},
    )
    assert grammar.parse(text) == ("s", slots) and cost_of(grammar, text.split()) == 0
    assert "*" not in grammar.automaton.words


def test_a_tag_after_right_recursion(jsgf):
    grammar = jsgf("public <s> = up [<s>] {again=true} | stop;")
    assert grammar.parse("up stop") == ("s", {"again": True}) and cost_of(grammar, ["up", "up", "stop"]) == 0


def test_a_fully_qualified_rule_needs_no_import(write, jsgf):
    write("com/acme/polite.gram", "#JSGF V1.0; grammar com.acme.polite; public <ask> = <word>; <word> = kindly;")
    assert jsgf("public <s> = <com.acme.polite.ask> go;").parse("kindly go") == ("s", {})
    with pytest.raises(ValueError, match="is not defined"):
        jsgf("public <s> = <com.acme.polite.word> go;")


def test_parse_takes_any_case_and_punctuation(jsgf):
    assert jsgf("public <s> = go to (Rome | Oslo) {city};").parse("GO, to rome!") == ("s", {"city": "Rome"})
    assert Grammar(["What’s the time?"]).parse("what's THE time") == (None, {})
    assert Grammar.loop(["Yes", "no"]).parse("no yes No") == (None, {})
    assert [Grammar(["lights on"]).parse(text) for text in ("lights", "light son", "lightson", "")] == [None] * 4


def test_a_grammar_can_be_sent_to_another_process(write, jsgf):
    for grammar, text in [
        (Grammar.load(write("home.yaml", HOME)), "timer for two minutes"),
        (jsgf("public <s> = (one | <who>) {x} [<s>];", who=["ann"]), "one ann"),
        (Grammar.loop(["a", "b"]), "b a"),
    ]:
        meaning = grammar.parse(text)
        assert pickle.loads(pickle.dumps(grammar)).parse(text) == meaning is not None


@pytest.mark.parametrize(
    ("rules", "meaning"),
    [
        ("public <a> = open the door | lights on;", ("a", {})),
        ("public <a> = lights on; public <b> = open the door;", ("b", {})),
        ("public <a> = open the <it>; <it> = door {thing};", ("a", {"thing": "door"})),
        ("public <a> = open the door {intent=enter};", ("enter", {})),
    ],
)
def test_an_event_means_what_its_text_parses_to_whether_or_not_parsing_is_spared(tmp_path, rules, meaning):
    (path := tmp_path / "g.jsgf").write_text(f"#JSGF V1.0; grammar g; {rules}")
    (event,) = hear(Recognizer(grammar := Grammar.load(path)), scene(0.5, "open the door", 1))
    assert (event.intent, event.slots) == grammar.parse(event.text) == meaning

"""Nothing that is given is ignored in silence, and one odd value does not spoil the rest."""

from argparse import ArgumentParser
from pathlib import Path

import pytest
import soundfile

import rtasr
from rtasr import Grammar, Recognizer
from rtasr.cli.options import add_target, target_of
from rtasr.language import compiled, loading
from tests.helpers import hear
from tests.language.sampling import can_hear

HOME = """\
language: en
expansion_rules: {turn: (turn|switch)}
intents:
  On: {data: [{sentences: ["<turn> on [the] {name}"], requires_context: {domain: light}}]}
  Room: {data: [{sentences: ["light up {area}"]}]}
lists:
  name: {values: [{in: Lamp, context: {domain: light}}, {in: Door, context: {domain: lock}}]}
"""
JSGF = "#JSGF V1.0;\ngrammar g;\npublic <call> = call <who> now;"


@pytest.fixture
def home(write):
    return lambda text=HOME, **lists: Grammar.load(write("home.yaml", text), lists)


def test_one_list_does_not_erase_another(home):
    grammar = home(area=["den"])
    assert grammar.parse("turn on the lamp") == ("On", {"name": "Lamp"})
    assert grammar.parse("light up den") == ("Room", {"area": "den"})
    assert not can_hear(grammar, "turn on the door")


def test_bare_names_meet_any_demand_on_the_context(home):
    assert home(name=["heater"], area=["den"]).parse("turn on heater") == ("On", {"name": "heater"})


@pytest.mark.parametrize("odd", [".", "🎄", "", "  ", "*", "--"])
def test_a_value_with_nothing_to_say_is_skipped(home, write, caplog, odd):
    grammar = home(name=[odd, "fan"], area=["den"])
    assert can_hear(grammar, "turn on the fan") and not can_hear(grammar, "turn on the")
    assert "*" not in grammar.automaton.words and f"skipping {odd!r}" in caplog.text
    assert not can_hear(Grammar.load(write("g.gram", JSGF), {"who": [odd, "ann"]}), "call now")


def test_an_emoji_in_a_template_is_not_said_by_saying_nothing(home):
    grammar = home(
        HOME.replace("{in: Door", "{in: (🎄)}, {in: (🎄|tree)}, {in: Door").replace("requires_", "x"), area=["den"]
    )
    assert can_hear(grammar, "turn on the tree") and not can_hear(grammar, "turn on the")


def test_a_name_in_another_script_is_skipped(home, caplog):
    grammar = home(HOME.replace("{name}", "{name}[s]"), name=["Лампа 2", "kitchen light", "电视"], area=["den"])
    (event,) = hear(Recognizer(grammar), soundfile.read(Path(rtasr.__file__).with_name("models") / "example.flac")[0])
    assert (event.kind, event.slots) == ("final", {"name": "kitchen light"})
    assert "'Лампа 2' is skipped" in caplog.text and "'电视' is skipped" in caplog.text
    assert rtasr.check(grammar).guessed == {}
    caplog.clear()
    Recognizer(grammar, lexicon={"лампа": "L AA M P AH", "лампаs": "L AA M P AH Z"})
    assert "Лампа" not in caplog.text


def test_a_grammar_with_no_sayable_value_is_refused(write):
    with pytest.raises(ValueError, match="no sentence is left"):
        Recognizer(Grammar.load(write("g.gram", JSGF), {"who": ["电视"]}))


@pytest.mark.parametrize(
    ("lists", "message"),
    [
        ({"area": []}, "the list 'area' is empty"),
        ({"name": ["fan"]}, "the list 'area' is not given"),
        ({"area": ["den"], "colour": ["red"]}, "no sentence uses the list 'colour'"),
    ],
)
def test_a_list_that_is_empty_missing_or_unused_is_named(home, caplog, lists, message):
    assert home(**lists).automaton.words and message in caplog.text


def test_a_misspelt_list_is_refused(home, write, caplog):
    with pytest.raises(ValueError, match="'names'; is it meant to be 'name'"):
        home(area=["den"], names=["fan"])
    Grammar.load(write("phrases.txt", "go"), {"who": ["ann"]})
    Grammar.load(write("g.gram", JSGF), {"who": ["ann"], "place": ["rome"]})
    assert "list 'who'" in caplog.text and "list 'place'" in caplog.text


def test_an_intent_given_twice_is_named(home, caplog):
    home(HOME.replace("  Room:", "  On:"), area=["den"])
    assert "`On` is given twice" in caplog.text


def test_several_grammars_of_any_formats_add_up(write):
    more = "intents: {Off: {data: [{sentences: ['<turn> off {name}']}]}}\nlists: {name: {values: [fan]}}"
    files = {"home.yaml": HOME, "more.yaml": more, "g.gram": JSGF, "a.txt": "Good night!", "b.txt": "stop"}
    paths = [write(name, text) for name, text in files.items()]
    options = [f"--grammar={path}" for path in paths] + [f"--list=area={write('areas', 'den')}"]
    options += [f"--list=who={write(name, name)}" for name in ("ann", "bob")]
    add_target(parser := ArgumentParser())
    grammar = target_of(parser.parse_args(options))
    for text, meaning in {
        "switch off fan": ("Off", {"name": "fan"}),
        "switch off door": ("Off", {"name": "Door"}),
        "call ann now": ("call", {"who": "ann"}),
        "call bob now": ("call", {"who": "bob"}),
        "Good night!": (None, {}),
        "stop": (None, {}),
    }.items():
        assert grammar.parse(text) == meaning and can_hear(grammar, text)
    assert can_hear(Grammar.load(paths[3:]), "stop")
    with pytest.raises(ValueError, match="list of grammar files is empty"):
        Grammar.load([])


def test_a_grammar_in_another_language(home, write, caplog):
    german = "language: de\nintents: {An: {data: [{sentences: [schalte ein]}]}}"
    with pytest.raises(ValueError, match="language is de, but the model's is en"):
        Recognizer(home(german))
    with pytest.raises(ValueError, match="language is fr, but the model's is en"):
        Recognizer(Grammar.load(write("g.gram", "#JSGF V1.0 UTF-8 fr_FR;\ngrammar g;\npublic <s> = allumez;")))
    Recognizer(home(german), lexicon={"schalte": "SH AA L T AH", "ein": "AY N"})
    assert "language is de" in caplog.text
    with pytest.raises(ValueError, match=r"de\.yaml: its language is de"):
        Grammar.load([write("en.yaml", HOME), write("de.yaml", german)])


def test_a_large_automaton_is_kept_with_its_warnings(home, model, tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("RTASR_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(loading, "LARGE", 2)
    monkeypatch.setattr(compiled, "LARGE", 2)
    first = home(area=["den", "电视"])
    compiled.compile_target(first, model, None)
    caplog.clear()
    with monkeypatch.context() as patch:
        patch.delattr(loading.Expansion, "acceptor")
        patch.delattr(compiled, "compile_for")
        compiled.compile_target(again := home(area=["den", "电视"]), model, None)
    assert again.automaton == first.automaton and "'电视' is skipped" in caplog.text
    assert can_hear(home(area=["hall"]), "light up hall")

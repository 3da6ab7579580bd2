import json
import time
from itertools import product

import pytest

from rtasr import Grammar

WORDS = ["".join(letters) for letters in product("abcdefghij", repeat=4)]
JSGF = "#JSGF V1.0; grammar g; public "


def hassil(*sentences, **more):
    return json.dumps({"intents": {"A": {"data": [{"sentences": sentences}]}}, **more})


def doubling(times, word):
    return JSGF + "".join(f"<r{n}> = <r{n + 1}> <r{n + 1}>;" for n in range(times)) + f"<r{times}> = {word};"


def assert_refused_soon(make):
    start = time.process_time()
    with pytest.raises(ValueError, match="too large"):
        make()
    assert time.process_time() - start < 3  # a second, with room for a slow machine


@pytest.mark.parametrize("make", [Grammar, Grammar.loop])
def test_a_number_counts_as_the_words_that_it_is_said_in(make):
    assert_refused_soon(lambda: make([str(100_000_000 + 7919 * n) for n in range(2000)]))
    assert len(make(WORDS[:2000]).automaton.words) == 2000


def test_a_list_of_phrases_with_no_end():
    assert_refused_soon(lambda: Grammar(iter(lambda: "on and on", None)))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("doubling.gram", doubling(19, "go")),
        ("numbers.gram", doubling(14, "123456789")),
        ("optional.gram", JSGF + "<s> = " + " ".join(f"[{word}]" for word in WORDS[:3000]) + ";"),
        ("letters.json", hassil("(a|b)" * 30)),
        ("ranges.json", hassil(*(f"go {{{n}..{n + 19_000}:n}}" for n in range(100)))),
        ("series.json", hassil("{a} " * 50, lists={"a": {"values": WORDS}})),
        ("wide.json", hassil(*(f"{word} {{a}} {word}" for word in WORDS[:500]), lists={"a": {"values": WORDS}})),
        ("near.json", hassil(*(f"{{a}} {word}" for word in WORDS[:45]), lists={"a": {"values": WORDS}})),
        ("long.yaml", hassil(*(f"go to {word}" for word in WORDS * 14))),
        ("aliases.yaml", "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))),
    ],
    ids=lambda value: value[:13],
)
def test_a_grammar_that_multiplies_out(write, name, text):
    assert_refused_soon(lambda: Grammar.load(write(name, text)))


def test_a_long_sentence_parses_through_right_recursion(write):
    grammar = Grammar.load(write("g.gram", JSGF + "<s> = (a | b) [<s>];"))
    assert grammar.parse("a b " * 150) == ("s", {})

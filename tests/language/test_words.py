import gzip
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rtasr
from rtasr.cli import main
from rtasr.language import compiled
from rtasr.language.lexicon import Lexicon, read_entries
from rtasr.language.numbers import parse_number
from rtasr.language.pronouncer import UnknownWord
from rtasr.language.spoken import number_forms
from rtasr.language.vocabulary import vocabulary
from rtasr.train.g2p import train_g2p

ARPA = """a preamble
\\data\\
ngram 1=5
ngram 2=3
ngram 3=1

\\1-grams:
-99 <s> -0.5
-0.7\t</s>
-0.6 LIGHTS -0.3
-0.8 ON -0.2
-1.5 <unk>

\\2-grams:
-0.2 <s> LIGHTS -0.1
-0.3 LIGHTS ON
-0.4 ON </s>

\\3-grams:
-0.05 <s> LIGHTS ON

\\end\\
"""


def sounds(pronouncer, token):
    return {" ".join(map(pronouncer.spell, way)) for reading in pronouncer.readings(token) for way in product(*reading)}


@pytest.mark.parametrize(
    ("token", "words"),
    [
        ("PM2.5", "p. m. two point five"),
        ("sonoff_office_2", "sonoff office two"),
        ("TV", "t. v."),
        ("café", "cafe"),
        ("120", "one hundred and twenty"),
        ("120", "one twenty"),
        ("1984", "nineteen eighty four"),
        ("007", "oh oh seven"),
        ("21st", "twenty first"),
        ("7:05", "seven oh five"),
        ("6am", "six a. m."),
        ("50%", "fifty percent"),
        ("R&B", "r. and b."),
        ("5kg", "five kilograms"),
        ("20°C", "twenty degrees celsius"),
        ("$5", "five dollars"),
        ("-3", "minus three"),
        ("LivingRoom", "living room"),
        ("night-lamp", "night lamp"),
        ("HDMI2", "h. d. m. i. two"),
        ("“Don’t!”", "don't"),
        ("Dr.", "doctor"),
        ("1,000", "a thousand"),
        ("min", "minutes"),
        ("AC", "a. c."),
        ("II", "two"),
        ("VIII", "the eighth"),
        ("HVAC", "h. vac"),
        ("hvac", "h. vac"),
        ("HVAC", "h. v. a. c."),
        ("WLED", "w. led"),
        ("LEDs", "l. e. d.'s"),
        ("LEDs", "leds"),
        ("1/2", "a half"),
    ],
)
def test_a_written_token_can_be_said_as_people_say_it(model, token, words):
    pronouncer = vocabulary(model).pronouncer()
    assert sounds(pronouncer, token) & {
        " ".join(way) for way in product(*(sounds(pronouncer, word) for word in words.split()))
    }


def test_a_possessive_follows_the_voicing(model):
    pronouncer = vocabulary(model).pronouncer()
    assert [min(sounds(pronouncer, word))[-4:] for word in ("thermostat's", "humidifier's", "fridge's")] == [
        " T S",
        "ER Z",
        "IH Z",
    ]


@given(st.text(max_size=30))
def test_any_text_gives_phones_or_a_clear_error(model, token):
    try:
        readings = vocabulary(model).pronouncer().readings(token)
    except UnknownWord as error:
        assert "lexicon" in str(error)
    else:
        assert all(
            0 < phone < len(model.tree.phones)
            for reading in readings
            for part in reading
            for way in part
            for phone in way
        )


def test_numbers_round_trip():
    for number in [*range(1100), *range(1100, 10_000, 7), -40, 2.5, -0.5, 1_200_003]:
        assert {parse_number(form) for form in number_forms(number, "en")} == {number}
    assert [parse_number(text) for text in ("one two", "twenty twenty", "hundred", "a", "point", "minus", "")] == [
        None
    ] * 7


def test_a_lexicon_as_people_save_it(write):
    entries = read_entries(
        write(
            "my.dict",
            "\ufeff;;; old style\r\nTOMATO  T AH0 M EY1 T OW2\r\n\r\n"
            "tomato(2) T AH M AA T OW # British\r\nit’s\tIH T S\r\n",
        )
    )
    lexicon = Lexicon.build(entries | {f"w{i}": [["T"]] for i in range(500)})
    assert [len(lexicon.get(word)) for word in ("tomato", "it's", "w0", "w499", "a", "zz", "tom")] == [
        2,
        1,
        1,
        1,
        0,
        0,
        0,
    ]
    with pytest.raises(ValueError, match=r"bad.dict:2: 'lonely' has no phones"):
        read_entries(write("bad.dict", "a AH\nlonely\n"))


def test_the_users_lexicon_comes_first_and_is_checked(model):
    assert sounds(vocabulary(model).pronouncer({"Tomato": ["t ah0 m aa1 t ow"]}), "tomato,") == {"T AH M AA T OW"}
    with pytest.raises(ValueError, match="'x' has the phone 'QQ'"):
        rtasr.Recognizer(["x"], lexicon={"x": "QQ"})


def test_g2p_learns_spelling_rules_that_hold_for_unseen_words():
    rules = {"sh": (2,), "a": (3,), "x": (4, 5), "ke": (4,), "s": (5,), "o": (6,), "t": (7,)}
    random = np.random.default_rng(0)
    words = {
        "".join(parts): sum(map(rules.get, parts), ())
        for parts in (random.choice(list(rules), random.integers(3, 7)) for _ in range(3000))
    }
    entries = [(word, [phones]) for word, phones in words.items()]
    g2p = train_g2p(entries[200:])
    assert np.mean([g2p.guess(word)[0] == phones[0] for word, phones in entries[:200]]) > 0.97
    assert g2p.guess("q") == []


def test_check_lists_what_was_guessed_alike_and_short():
    advice = rtasr.check(["zorblax on", "lights on", "light on", "up", "open the door", "right", "write"])
    assert list(advice.guessed) == ["zorblax"] and advice.short == ["up"]
    assert {frozenset(pair) for pair in advice.alike} == {
        frozenset(["lights on", "light on"]),
        frozenset(["right", "write"]),
    }
    assert rtasr.check(rtasr.Keywords(["stop", "hey computer"])).short == ["stop"]


def test_arpa_backs_off_as_the_format_says(write):
    model = rtasr.LanguageModel.load(write("a.arpa.gz", gzip.compress(ARPA.replace("\n", "\r\n").encode())))
    assert model.log_probability("LIGHTS ON") == pytest.approx(-0.2 - 0.05 - 0.4)
    assert model.log_probability("ON LIGHTS") == pytest.approx((-0.5 - 0.8) + (-0.2 - 0.6) + (-0.3 - 0.7))
    assert model.log_probability("LIGHTS LIGHTS") == pytest.approx(-0.2 + (-0.1 - 0.3 - 0.6) + (-0.3 - 0.7))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("-0.3 LIGHTS ON", "x LIGHTS ON", ":16: not a 2-gram"),
        ("-0.4 ON", "-0.4 OFF", ":17: 'OFF' is not among"),
        ("\\end\\", "", "found the end"),
        ("\\data\\", "", "not an ARPA file"),
        ("-0.7\t</s>", "", "must be among"),
        ("-0.6 LIGHTS", "nan LIGHTS", ":10: not a 1-gram"),
    ],
)
def test_arpa_mistakes_are_named(write, old, new, message):
    with pytest.raises(ValueError, match=message):
        rtasr.LanguageModel.load(write("a.arpa", ARPA.replace(old, new)))


@pytest.mark.parametrize("order", [1, 2, 3, 4])
def test_an_estimated_model_sums_to_one_and_survives_saving(tmp_path, order):
    random = np.random.default_rng(order)
    text = [" ".join(random.choice(list("abc"), 1 + random.integers(2), p=[0.6, 0.3, 0.1])) + "." for _ in range(40)]
    rtasr.LanguageModel.estimate(text, order).save(tmp_path / "m.gz")
    model = rtasr.LanguageModel.load(tmp_path / "m.gz")
    mass = sum(
        10 ** model.log_probability(" ".join(words)) for count in range(10) for words in product("abc", repeat=count)
    )
    assert (0.98 if order == 1 else 0.995) < mass < 1.0001


def test_a_large_grammar_is_kept_between_starts(model, tmp_path, monkeypatch):
    monkeypatch.setenv("RTASR_CACHE", str(tmp_path))
    monkeypatch.setattr(compiled, "LARGE", 2)

    def build(**options):
        return compiled.compile_target(rtasr.Grammar(["zorblax on", "lights off"]), model, options or None)

    first = build()
    (kept,) = tmp_path.iterdir()
    with monkeypatch.context() as patch:
        patch.delattr(compiled, "compile_for")
        again = build()
    assert again.graph.nodes.tobytes() == first.graph.nodes.tobytes() and again.guessed == first.guessed != {}
    assert not build(zorblax="Z AO R").guessed
    kept.write_bytes(kept.read_bytes()[:-50])
    assert build().graph.nodes.tobytes() == first.graph.nodes.tobytes()


def test_a_roman_numeral_is_a_number(model, write):
    pronouncer = vocabulary(model).pronouncer()
    assert not {"IY", "IY IY"} & sounds(pronouncer, "II") and not sounds(pronouncer, "I") & sounds(pronouncer, "one")
    path = write("g.gram", "#JSGF V1.0; grammar g; public <s> = light <room>;")
    grammar = rtasr.Grammar.load(path, {"room": ["Bedroom", "Bedroom I", "Bedroom II"]})
    assert grammar.parse("light Bedroom one") == ("s", {"room": "Bedroom I"})


@pytest.mark.parametrize(
    "text",
    [
        "!SIL SIL\n<UNK> SPN\n[noise] NSN\ngo G OW\ngo G UW\nno N OW\n",
        "!SIL 1.0 SIL\ngo 1 G OW\ngo 0.63 G UW\nno 5e-05 N OW\n",
        "<eps>\tsil\ngo\t0.99\t0.1\t1.0\t1.0\tG OW\ngo\tG UW #1\nno\tN OW\n",
    ],
    ids=["lexicon.txt", "lexiconp.txt", "silence probabilities"],
)
def test_a_kaldi_lexicon(write, model, text):
    assert read_entries(path := write("lexicon.txt", text)) == {"go": [["G", "OW"], ["G", "UW"]], "no": [["N", "OW"]]}
    assert sounds(vocabulary(model).pronouncer(path), "go") == {"G OW", "G UW"}


def test_a_digit_can_be_a_phone(write):
    assert read_entries(write("sampa.dict", "y 1\neu 2\nsyn s 1 n\n"))["y"] == [["1"]]


def test_arpa_as_it_is_found(write):
    def load(old, new):
        return rtasr.LanguageModel.load(write("a.arpa", ARPA.replace(old, new)))

    assert load("s>", "S>").log_probability("LIGHTS ON") == pytest.approx(-0.2 - 0.05 - 0.4)
    assert load("-0.7\t</s>", "-0.7 </s> 99.999").log_probability("LIGHTS ON") == pytest.approx(-0.2 - 0.05 - 0.4)
    assert load("ON -0.2", "ON 99.999").log_probability("ON LIGHTS") == pytest.approx(-1.3 - 0.6 - 1.0)
    assert load("LIGHTS", "THE\xa0LIGHTS").log_probability("THE\xa0LIGHTS ON") == pytest.approx(-0.2 - 0.05 - 0.4)
    pruned = load("<s> LIGHTS ON", "<s> ON LIGHTS")  # with no bigram for <s> ON
    assert pruned.log_probability("ON LIGHTS") == pytest.approx((-0.5 - 0.8) - 0.05 + (-0.3 - 0.7))
    assert pruned.log_probability("ON") == pytest.approx((-0.5 - 0.8) - 0.4)
    noisy = load("<unk>", "!SIL")
    assert [noisy.words[word] for word, _, _ in noisy.automaton.arcs[0]] == ["LIGHTS", "ON"]


def test_lm_never_overwrites_its_text(write, monkeypatch, capsys):
    monkeypatch.chdir((text := write("n.txt", "lights on")).parent)
    assert main(["lm", "n.txt", "--out", "./n.txt"]) and "overwrite" in capsys.readouterr().err
    assert text.read_text() == "lights on"

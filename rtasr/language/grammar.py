"""The targets that are made of typed words: grammars, phrase lists and keywords."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from rtasr.language.automata import TaggedAutomaton
from rtasr.language.compiler import WordAutomaton
from rtasr.language.pronouncer import WILDCARD, tokens
from rtasr.storage import StrPath, read_text, require

MOST_BYTES = 4_000_000
MOST_WORDS = 400_000  # in a list of phrases
YAML_SUFFIXES = (".yaml", ".yml", ".json")


class Grammar:
    """The sentences that may be said, and what each means. It holds no state, so recognizers can share it."""

    def __init__(self, phrases: Iterable[str]) -> None:
        """A list of phrases, which have no intent or slots."""
        require(not isinstance(phrases, str | bytes), "give a list of phrases, or load a file with Grammar.load")
        split, words = [], 0
        for phrase in phrases:
            require(isinstance(phrase, str), f"a phrase must be text, not {phrase!r:.40}")
            split.append(tokens(phrase))
            require(split[-1], f"the phrase {phrase!r:.40} has no words")
            words += len(split[-1])
            require(words <= MOST_WORDS, f"the list is too large: it has over {MOST_WORDS:,} words")
        require(split, "the list of phrases is empty")
        self._tagged = TaggedAutomaton.of_phrases(split)
        self.places: dict[str, str] = {}  # where each word stands in its file
        self.skip_words: list[str] = []  # phrases that may be said anywhere, and mean nothing

    @staticmethod
    def loop(words: Iterable[str]) -> "Grammar":
        """Any number of these words, in any order."""
        grammar = Grammar(words)
        grammar._tagged = TaggedAutomaton([{word: [(0, 0.0, ())] for word in grammar._tagged.arcs[0]}], {0: (0.0, ())})
        return grammar

    @staticmethod
    def load(path: StrPath, lists: Mapping[str, Any] | None = None) -> "Grammar":
        """Reads JSGF, hassil YAML (a file or a folder of them), or a text file with a phrase on each line.

        `lists` gives or replaces lists of slot values. Raises ValueError, naming the file, line and rule of a mistake.
        """
        path = Path(path)
        files = (
            sorted(file for file in path.rglob("*") if file.suffix in YAML_SUFFIXES[:2]) if path.is_dir() else [path]
        )
        size = sum(file.stat().st_size for file in files)
        require(size <= MOST_BYTES, f"{path} is too large for a grammar: the limit is {MOST_BYTES // 10**6} MB")
        if path.is_dir() or path.suffix.lower() in YAML_SUFFIXES:
            from rtasr.language.sentences import read_sentences, shared_files

            expression, places = read_sentences([*shared_files(path), *files], lists or {})
        elif path.suffix.lower() in (".jsgf", ".gram") or b"#JSGF" in path.read_bytes()[:64]:
            from rtasr.language.jsgf import read_jsgf
            from rtasr.language.lists import read_values

            values = {
                name: read_values(given, f"the list {name!r}", "en", "{} ".format)
                for name, given in (lists or {}).items()
            }
            expression, places = read_jsgf(path, values)
        else:
            return _read_phrases(path)
        from rtasr.language.expressions import expand

        grammar = Grammar.__new__(Grammar)
        grammar._tagged, grammar.places = expand(expression, str(path)), places
        grammar.skip_words = []
        require(grammar.automaton.words, f"{path}: the grammar is empty: it has no sentence that can be said")
        return grammar

    @cached_property
    def automaton(self) -> WordAutomaton:
        return self._tagged.for_search()

    def parse(self, text: str) -> tuple[str | None, dict[str, Any]] | None:
        """The intent and slots of a sentence in the grammar's own spelling, or None if it is not in the grammar."""
        return self.meaning(tokens(text))

    def written(self, text: str) -> str | None:
        """A recognised sentence as its templates write it, so that hassil reads it as `parse` does.

        None if it is not in the grammar, or if it has a wildcard, whose words nobody knows.
        """
        return None if WILDCARD in text.split() or self.parse(text) is None else text

    def meaning(self, words: list[str]) -> tuple[str | None, dict[str, Any]] | None:
        if (tags := self._tagged.parse(words)) is None:
            return None
        intent, slots, opened = None, {}, []
        for place, tag in tags:
            if tag.action == "intent":
                intent = tag.name
            elif tag.action == "set":
                slots[tag.name] = tag.value
            elif tag.action == "open":
                opened.append(place)
            elif said := " ".join(words[opened.pop() : place]):
                from rtasr.language.numbers import parse_number

                slots[tag.name] = said if (number := parse_number(said)) is None else number
        return intent, slots


class Keywords:
    """Words or phrases to find anywhere, also inside other talk."""

    def __init__(self, keywords: Iterable[str]) -> None:
        require(not isinstance(keywords, str), "give a list of keywords")
        self.keywords = list(keywords)
        require(self.keywords, "the list of keywords is empty")
        self.grammar = Grammar(self.keywords)


def _read_phrases(path: Path) -> Grammar:
    lines = [
        (number, line)
        for number, line in enumerate(read_text(path).splitlines(), 1)
        if not line.lstrip().startswith("#")
    ]
    lines = [(number, line) for number, line in lines if tokens(line)]
    require(lines, f"{path}: the grammar is empty: it has no phrases")
    grammar = Grammar(line for _, line in lines)
    grammar.places = {word: f"{path}:{number}" for number, line in reversed(lines) for word in tokens(line)}
    return grammar

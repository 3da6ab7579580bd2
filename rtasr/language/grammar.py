"""The targets that are made of typed words: grammars, phrase lists and keywords."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from rtasr.language.automata import Acceptor
from rtasr.language.compiler import WordAutomaton
from rtasr.language.limits import MOST_WORDS, check_size
from rtasr.language.pronouncer import WILDCARD, tokens
from rtasr.language.taught import Taught
from rtasr.storage import StrPath, require

if TYPE_CHECKING:  # a plain list of phrases starts without them
    from rtasr.language.expressions import Source
    from rtasr.language.matcher import Matcher


class Grammar:
    """The sentences that may be said, and what each means. It holds no state, so recognizers can share it."""

    has_intents = False
    sole_intent: str | None = None  # if every sentence means just that
    language = ""  # if its files name one
    _source: "Source | None" = None
    _repeats = False

    def __init__(self, phrases: Iterable[str]) -> None:
        """A list of phrases, which have no intent or slots."""
        require(not isinstance(phrases, str | bytes), "give a list of phrases, or load a file with Grammar.load")
        self._phrases: list[list[str]] = []
        words: list[str] = []
        for phrase in phrases:
            if not (isinstance(phrase, str) and (split := tokens(phrase))):
                require(isinstance(phrase, str), f"a phrase must be text, not {phrase!r:.40}")
                raise ValueError(f"the phrase {phrase!r:.40} has no words")
            self._phrases.append(split)
            words += split
            if len(words) > MOST_WORDS:
                break
        require(words, "the list of phrases is empty")
        check_size(words, "the list")
        self.taught: Taught = {}
        self.skip_words: list[str] = []  # phrases that may be said anywhere, and mean nothing
        self.places: dict[str, str] = {}  # where each word stands in its file
        self.list_words: dict[str, str] = {}  # those of list values, which are skipped if they cannot be pronounced

    @staticmethod
    def loop(words: Iterable[str]) -> "Grammar":
        """Any number of these words, in any order."""
        grammar = Grammar(words)
        different = list(dict.fromkeys(word for phrase in grammar._phrases for word in phrase))
        grammar.automaton = Acceptor([[(word, 0.0, 0) for word in different]], {0: 0.0}).minimal()
        grammar._phrases, grammar._repeats = [[word] for word in different], True
        return grammar

    @staticmethod
    def load(path: StrPath | Iterable[StrPath], lists: Mapping[str, Any] | None = None) -> "Grammar":
        """Reads JSGF, hassil YAML or JSON (a file or a folder of them), or a text file with a phrase on each line.

        A list of paths gives the sentences of them all, and hassil files share their rules and lists.
        `lists` gives or replaces lists of slot values, which may be Templates.
        Raises ValueError, naming the file, line and rule of a mistake.
        """
        from rtasr.language.loading import load

        return Grammar.of(*load(path, lists or {}))

    @staticmethod
    def of(source: "Source", automaton: WordAutomaton) -> "Grammar":
        """From what `loading` gives."""
        grammar = Grammar.__new__(Grammar)
        grammar._source, grammar.automaton, grammar.taught = source, automaton, source.taught
        grammar.places, grammar.list_words = source.places, source.list_words
        grammar.language, grammar.skip_words = source.language, source.skip_words
        grammar.has_intents, grammar.sole_intent = source.has_intents, source.sole_intent
        return grammar

    @cached_property
    def automaton(self) -> WordAutomaton:
        return Acceptor.of_phrases(self._phrases).minimal()

    def parse(self, text: str) -> tuple[str | None, dict[str, Any]] | None:
        """The intent and slots of a sentence, or None if it is not in the grammar.

        Letter case, punctuation and skip words do not matter, and a range's numbers can be words or digits.
        """
        return self.meaning(text.split())

    def meaning(self, words: list[str]) -> tuple[str | None, dict[str, Any]] | None:
        from rtasr.language.meaning import interpret

        return None if (trace := self._matcher.best(words)) is None else interpret(trace)

    def written(self, text: str) -> str | None:
        """A recognised sentence as its templates write it, so that hassil reads it as `parse` does.

        None if it is not in the grammar, or if it has a wildcard, whose words nobody knows.
        """
        from rtasr.language.meaning import written

        words = text.split()
        return None if WILDCARD in words or (trace := self._matcher.best(words)) is None else written(trace)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_matcher"}

    @cached_property
    def _matcher(self) -> "Matcher":
        from rtasr.language.expressions import OneOrMore, Series, any_phrase
        from rtasr.language.matcher import Matcher

        expression = self._source.expression if self._source else any_phrase(list(map(" ".join, self._phrases)))
        return Matcher(OneOrMore(Series([expression, " "])) if self._repeats else expression, self.skip_words)


class Keywords:
    """Words or phrases to find anywhere, also inside other talk."""

    def __init__(self, keywords: Iterable[str]) -> None:
        require(not isinstance(keywords, str), "give a list of keywords")
        self.keywords = list(keywords)
        require(self.keywords, "the list of keywords is empty")
        self.grammar = Grammar(self.keywords)

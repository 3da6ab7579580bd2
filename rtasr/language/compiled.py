"""A target made ready for one model. Recognizers share it, and a large one is kept on disk between starts."""

from collections.abc import Callable, Container
from dataclasses import dataclass
from functools import partial
from math import log
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import WeakKeyDictionary

from rtasr.acoustic.model import Model
from rtasr.ext.language.ngram import Ngrams
from rtasr.ext.search.graph import NODE, Graph
from rtasr.language.cache import cached, stamps
from rtasr.language.compiler import WordAutomaton
from rtasr.language.grammar import Grammar, Keywords
from rtasr.language.lexicon import key
from rtasr.language.pronouncer import Pronouncer, UserLexicon
from rtasr.language.sayable import sayable
from rtasr.language.taught import with_names
from rtasr.language.vocabulary import compile_for, vocabulary
from rtasr.storage import Array, array, require

if TYPE_CHECKING:
    from rtasr.language.arpa import LanguageModel

LARGE = 3000  # arcs; a smaller target compiles about as fast as it loads


class Compiled(NamedTuple):
    words: list[str]
    graph: Graph
    guessed: dict[str, list[str]]
    choice: float  # the log of how many words may come first, about
    meaning: Callable[[list[str]], tuple[str | None, dict[str, Any]]]
    automaton: WordAutomaton
    ngrams: Ngrams | None = None

    def most_words(self, limit: int) -> int:
        """No sentence has more, up to the limit: a path that never turns back has fewer arcs than there are states."""
        arcs = self.automaton.arcs
        if len(arcs) > limit or any(target <= state for state, own in enumerate(arcs) for _, target, _ in own):
            return limit
        return len(arcs) - 1

    def accepts(self, said: list[int]) -> bool:
        return not self._after(said).isdisjoint(self.automaton.finals)

    def can_go_on(self, said: list[int], skipped: Container[str]) -> bool:
        """Whether a sentence has a longer one that adds more than words which mean nothing."""
        arcs, states = self.automaton.arcs, self._after(said)
        waiting = list(states)
        while waiting:
            for word, target, _ in arcs[waiting.pop()]:
                if self.words[word].lower() not in skipped:
                    return True
                waiting += {target} - states
                states.add(target)
        return False

    def _after(self, said: list[int]) -> set[int]:
        arcs, states = self.automaton.arcs, {0}
        for number in said:
            states = {target for state in states for word, target, _ in arcs[state] if word == number}
        return states


@dataclass(eq=False, repr=False)
class _Kept:
    starts: int
    guessed: list[list[str]]
    warnings: list[str]
    nodes: Array = array("u1", None, NODE.itemsize)
    successors: Array = array("i4", None)


_in_memory: WeakKeyDictionary[Any, WeakKeyDictionary[Model, tuple[str, tuple[Graph, dict[str, list[str]]]]]] = (
    WeakKeyDictionary()
)


def pronouncer_for(grammar: "Grammar | LanguageModel", model: Model, lexicon: UserLexicon | None) -> Pronouncer:
    """It also knows the grammar's taught words."""
    pronouncer = vocabulary(model).pronouncer(lexicon)
    for token, templates in getattr(grammar, "taught", {}).items():
        pronouncer.teach(token, templates.pronunciations(model))
    return pronouncer


def compile_target(target: "Grammar | Keywords | LanguageModel", model: Model, lexicon: UserLexicon | None) -> Compiled:
    grammar = target.grammar if isinstance(target, Keywords) else target
    automaton, pronouncer = grammar.automaton, pronouncer_for(grammar, model, lexicon)
    by_model, own = _in_memory.setdefault(target, WeakKeyDictionary()), repr(pronouncer.own)
    if model not in by_model or by_model[model][0] != own:
        by_model[model] = own, _load_or_build(grammar, isinstance(target, Keywords), model, pronouncer)
    choice = log(max(len(automaton.arcs[0]), len(automaton.words) / 4, 2) / 10) / 2
    if isinstance(grammar, Grammar) and grammar.has_intents and not grammar.sole_intent:

        def meaning(words: list[str]) -> tuple[str | None, dict[str, Any]]:
            return grammar.parse(with_names(words, grammar.taught)) or (None, {})

        return Compiled(automaton.words, *by_model[model][1], choice, meaning, automaton)
    ngrams, intent = getattr(grammar, "ngrams", None), getattr(grammar, "sole_intent", None)
    return Compiled(automaton.words, *by_model[model][1], choice, lambda words: (intent, {}), automaton, ngrams)


def _build(grammar: "Grammar | LanguageModel", open_ended: bool, model: Model, pronouncer: Pronouncer) -> _Kept:
    if isinstance(grammar, Grammar):
        automaton, warnings = sayable(grammar, pronouncer)
    else:  # a language model's capitals mean nothing, and it may list what nobody can say
        words = [key(word) for word in grammar.automaton.words]
        arcs = [arc for arc in grammar.automaton.arcs[0] if pronouncer.can_say(words[arc[0]])]
        require(arcs, "the model can pronounce none of the language model's words")
        automaton, warnings = WordAutomaton(words, [arcs], grammar.automaton.finals), []
    graph = compile_for(model, automaton, pronouncer, open_ended)
    guessed = [[word, *map(pronouncer.spell, guesses)] for word, guesses in pronouncer.guessed.items()]
    return _Kept(graph.starts, guessed, warnings, graph.nodes.view("u1").reshape(-1, NODE.itemsize), graph.successors)


def _load_or_build(
    grammar: "Grammar | LanguageModel", open_ended: bool, model: Model, pronouncer: Pronouncer
) -> tuple[Graph, dict[str, list[str]]]:
    build = partial(_build, grammar, open_ended, model, pronouncer)
    if sum(map(len, grammar.automaton.arcs)) < LARGE:
        kept = build()
    else:
        about = (grammar.language, grammar.list_words) if isinstance(grammar, Grammar) else None
        inputs = [repr((open_ended, about, grammar.automaton, pronouncer.own, vars(model.search))).encode()]
        inputs += [values.tobytes() for values in (model.tree.roots, model.tree.nodes, model.tree.sets, model.stay)]
        kept = cached("graph", _Kept, [*inputs, stamps(model.words_folder.glob("*.npz"))], build)
    for warning in kept.warnings:
        import logging  # it adds to the start of every program, and this is rare

        logging.getLogger(__name__).warning(warning)
    return Graph(kept.nodes.view(NODE).ravel(), kept.successors, kept.starts), {row[0]: row[1:] for row in kept.guessed}

"""A target made ready for one model. Recognizers share it, and a large one is kept on disk between starts."""

from collections.abc import Callable
from dataclasses import dataclass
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
    ngrams: Ngrams | None = None


@dataclass(eq=False, repr=False)
class _Kept:
    starts: int
    guessed: list[list[str]]
    nodes: Array = array("u1", None, NODE.itemsize)
    successors: Array = array("i4", None)


_Built = tuple[str, WordAutomaton, Graph, dict[str, list[str]]]  # first, the user's lexicon that it was built with
_in_memory: WeakKeyDictionary[Any, WeakKeyDictionary[Model, _Built]] = WeakKeyDictionary()


def compile_target(target: "Grammar | Keywords | LanguageModel", model: Model, lexicon: UserLexicon | None) -> Compiled:
    pronouncer = vocabulary(model).pronouncer(lexicon)
    grammar = target.grammar if isinstance(target, Keywords) else target
    by_model, own = _in_memory.setdefault(target, WeakKeyDictionary()), repr(pronouncer.own)
    if model not in by_model or by_model[model][0] != own:
        automaton = sayable(grammar, pronouncer) if isinstance(grammar, Grammar) else grammar.automaton
        by_model[model] = own, automaton, *_load_or_build(target, automaton, model, pronouncer)
    _, automaton, graph, guessed = by_model[model]
    choice = log(max(len(automaton.arcs[0]), len(automaton.words) / 4, 2) / 10) / 2
    if isinstance(grammar, Grammar) and grammar.has_intents:
        return Compiled(automaton.words, graph, guessed, choice, lambda words: grammar.meaning(words) or (None, {}))
    return Compiled(automaton.words, graph, guessed, choice, lambda words: (None, {}), getattr(grammar, "ngrams", None))


def _build(
    target: Any, automaton: WordAutomaton, model: Model, pronouncer: Pronouncer
) -> tuple[Graph, dict[str, list[str]]]:
    if not isinstance(target, Grammar | Keywords):  # a language model's capitals mean nothing, and it may list noises
        words = [key(word) for word in automaton.words]
        automaton = WordAutomaton(
            words, [[arc for arc in automaton.arcs[0] if pronouncer.can_say(words[arc[0]])]], automaton.finals
        )
        require(automaton.arcs[0], "the model can pronounce none of the language model's words")
    graph = compile_for(model, automaton, pronouncer, isinstance(target, Keywords))
    return graph, {word: list(map(pronouncer.spell, guesses)) for word, guesses in pronouncer.guessed.items()}


def _load_or_build(
    target: Any, automaton: WordAutomaton, model: Model, pronouncer: Pronouncer
) -> tuple[Graph, dict[str, list[str]]]:
    if sum(map(len, automaton.arcs)) < LARGE:
        return _build(target, automaton, model, pronouncer)

    def build() -> _Kept:
        graph, guessed = _build(target, automaton, model, pronouncer)
        rows = [[word, *guesses] for word, guesses in guessed.items()]
        return _Kept(graph.starts, rows, graph.nodes.view("u1").reshape(-1, NODE.itemsize), graph.successors)

    inputs = [repr((type(target), automaton, pronouncer.own, vars(model.search))).encode()]
    inputs.append(stamps(model.words_folder.glob("*.npz")))
    inputs += [values.tobytes() for values in (model.tree.roots, model.tree.nodes, model.tree.sets, model.stay)]
    kept = cached("graph", _Kept, inputs, build)
    return Graph(kept.nodes.view(NODE).ravel(), kept.successors, kept.starts), {row[0]: row[1:] for row in kept.guessed}

"""A target made ready for one model. Recognizers share it, and a large one is kept on disk between starts."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from math import log
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from rtasr import storage
from rtasr.acoustic.model import Model
from rtasr.ext.language.ngram import Ngrams
from rtasr.ext.search.graph import NODE, Graph
from rtasr.language.compiler import WordAutomaton
from rtasr.language.grammar import Grammar, Keywords
from rtasr.language.lexicon import key
from rtasr.language.pronouncer import Pronouncer, UnknownWord, UserLexicon
from rtasr.language.vocabulary import compile_for, vocabulary
from rtasr.storage import Array, array, require

if TYPE_CHECKING:
    from rtasr.language.arpa import LanguageModel

LARGE = 3000  # arcs; a smaller target compiles about as fast as it loads
MOST_KEPT = 8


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


_in_memory: WeakKeyDictionary[Any, WeakKeyDictionary[Model, tuple[str, tuple[Graph, dict[str, list[str]]]]]] = (
    WeakKeyDictionary()
)


def compile_target(target: "Grammar | Keywords | LanguageModel", model: Model, lexicon: UserLexicon | None) -> Compiled:
    pronouncer = vocabulary(model).pronouncer(lexicon)
    grammar = target.grammar if isinstance(target, Keywords) else target
    automaton = grammar.automaton
    by_model, own = _in_memory.setdefault(target, WeakKeyDictionary()), repr(pronouncer.own)
    if model not in by_model or by_model[model][0] != own:
        by_model[model] = own, _load_or_build(target, automaton, model, pronouncer)
    choice = log(max(len(automaton.arcs[0]), len(automaton.words) / 4, 2) / 10) / 2
    if isinstance(grammar, Grammar):
        return Compiled(
            automaton.words, *by_model[model][1], choice, lambda words: grammar.meaning(words) or (None, {})
        )
    return Compiled(automaton.words, *by_model[model][1], choice, lambda words: (None, {}), grammar.ngrams)


def _build(
    target: Any, automaton: WordAutomaton, model: Model, pronouncer: Pronouncer
) -> tuple[Graph, dict[str, list[str]]]:
    if isinstance(target, Grammar | Keywords):
        for word in automaton.words:
            try:
                pronouncer.readings(word)
            except UnknownWord as error:
                place = getattr(target, "places", {}).get(word)
                raise UnknownWord(f"{place}: {error}" if place else str(error)) from None
    else:  # a language model's capitals mean nothing, and it may list what nobody can say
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
    folder = os.environ.get("RTASR_CACHE", str(Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "rtasr")))
    if not folder or sum(map(len, automaton.arcs)) < LARGE:
        return _build(target, automaton, model, pronouncer)
    path = Path(os.path.expanduser(folder), f"graph-{_fingerprint(target, automaton, model, pronouncer)}.npz")  # noqa: PTH111
    try:
        kept = storage.load(path, _Kept)
        return Graph(kept.nodes.view(NODE).ravel(), kept.successors, kept.starts), {
            row[0]: row[1:] for row in kept.guessed
        }
    except (OSError, ValueError):
        graph, guessed = _build(target, automaton, model, pronouncer)
    try:
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        rows = [[word, *guesses] for word, guesses in guessed.items()]
        storage.save(
            path, _Kept(graph.starts, rows, graph.nodes.view("u1").reshape(-1, NODE.itemsize), graph.successors)
        )
        for old in sorted(path.parent.glob("graph-*.npz"), key=lambda file: file.stat().st_mtime)[:-MOST_KEPT]:
            old.unlink()
    except OSError:
        pass  # a read-only or full disk only means compiling again
    return graph, guessed


def _fingerprint(target: Any, automaton: WordAutomaton, model: Model, pronouncer: Pronouncer) -> str:
    """Of all that the graph depends on, this package's own code included."""
    from hashlib import sha256

    files = sorted([*model.words_folder.glob("*.npz"), *Path(__file__).parent.glob("*.py")])
    stamps = [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    digest = sha256(repr((type(target), automaton, pronouncer.own, vars(model.search), stamps)).encode())
    for values in (model.tree.roots, model.tree.nodes, model.tree.sets, model.stay):
        digest.update(np.ascontiguousarray(values).tobytes())
    return digest.hexdigest()[:32]

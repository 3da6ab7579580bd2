"""The words that a model can pronounce, and their compilation for it."""

from functools import cached_property
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from rtasr import storage
from rtasr.acoustic.model import G2P_FILE, LEXICON_FILE, Model
from rtasr.ext.search.graph import Graph
from rtasr.language.compiler import Costs, WordAutomaton, compile_graph
from rtasr.language.lexicon import Lexicon, Pronunciation
from rtasr.language.pronouncer import Pronouncer, UserLexicon


class Vocabulary:
    """The lexicon in a model's folder. The spelling-to-sound model is read only when a word needs it."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.lexicon = folder, storage.load(folder / LEXICON_FILE, Lexicon)

    def pronouncer(self, extra: UserLexicon | None = None, guessing: bool = True) -> Pronouncer:
        return Pronouncer(self.lexicon, self._guess if guessing else lambda word: [], extra)

    def _guess(self, word: str) -> list[Pronunciation]:
        return self._g2p.guess(word) if self._g2p else []

    @cached_property
    def _g2p(self) -> Any:
        from rtasr.language.g2p import G2p  # few targets need it, and it takes time to load

        return storage.load(self.folder / G2P_FILE, G2p) if (self.folder / G2P_FILE).exists() else None


_vocabularies: WeakKeyDictionary[Model, Vocabulary] = WeakKeyDictionary()


def vocabulary(model: Model) -> Vocabulary:
    if model not in _vocabularies:
        found = Vocabulary(model.words_folder)
        storage.require(found.lexicon.phones == model.tree.phones, f"the lexicon in {found.folder} is another model's")
        _vocabularies[model] = found
    return _vocabularies[model]


def compile_for(model: Model, automaton: WordAutomaton, pronouncer: Pronouncer, open_ended: bool = False) -> Graph:
    costs = Costs(model.search.lm_scale, model.search.word_cost, model.search.silence_cost)
    return compile_graph(automaton, pronouncer.readings, model.tree, model.stay, costs, open_ended)

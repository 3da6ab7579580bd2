"""Reads grammar files of any format, and joins them to one expression and its automaton."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rtasr.language.automata import Acceptor
from rtasr.language.cache import cached
from rtasr.language.compiler import WordAutomaton
from rtasr.language.expansion import Expansion
from rtasr.language.expressions import Choice, Source, any_phrase
from rtasr.language.limits import check_size
from rtasr.language.lists import Lists
from rtasr.language.pronouncer import tokens
from rtasr.storage import Array, StrPath, array, read_text, require

MOST_BYTES = 4_000_000
YAML_SUFFIXES = (".yaml", ".yml")
LARGE = 3000  # states; a smaller automaton is built about as fast as it loads


def load(given: StrPath | Iterable[StrPath], values: Mapping[str, Any]) -> tuple[Source, WordAutomaton]:
    files, lists = find_files(given), Lists(values)
    require(files, "the list of grammar files is empty")
    name, sources, hassil, phrases = ", ".join(map(str, files)), [], {}, []
    for path, found in files.items():
        if path.is_dir() or path.suffix.lower() in (*YAML_SUFFIXES, ".json"):
            hassil[path] = found
        elif path.suffix.lower() in (".jsgf", ".gram") or b"#JSGF" in path.read_bytes()[:64]:
            from rtasr.language.jsgf import read_jsgf

            sources.append(read_jsgf(path, lists))
        else:
            phrases += _read_phrases(path)
    if hassil:
        from rtasr.language.sentence_files import read_documents
        from rtasr.language.sentences import read_sentences

        sources.append(read_sentences(read_documents(hassil), lists))
    if phrases:
        check_size((word for _, words in phrases for word in words), f"{name}: the list")
        places = {word: place for place, words in reversed(phrases) for word in words}
        sources.append(Source(any_phrase([" ".join(words) for _, words in phrases]), places, has_intents=False))
    if len(sources) == 1 and phrases:
        result = sources[0], Acceptor.of_phrases(words for _, words in phrases).minimal()
    else:
        result = join(sources, lists, name, ignore_case=bool(hassil))
    lists.check_use(name)
    return result


def find_files(given: StrPath | Iterable[StrPath]) -> dict[Path, list[Path]]:
    """Each path, with the files that it stands for."""
    files = {}
    for path in map(Path, [given] if isinstance(given, str | os.PathLike) else given):
        inside = (file for file in path.rglob("[!.]*") if file.suffix.lower() in YAML_SUFFIXES)
        files[path] = sorted(inside) if path.is_dir() else [path]
        require(files[path], f"{path}: the grammar is empty: the folder has no YAML files")
        size = sum(file.stat().st_size for file in files[path])
        require(size <= MOST_BYTES, f"{path} is too large for a grammar: the limit is {MOST_BYTES // 10**6} MB")
    return files


def join(sources: Sequence[Source], lists: Lists, name: str, ignore_case: bool) -> tuple[Source, WordAutomaton]:
    """With `ignore_case`, "Light" in a name and "light" in a template are no rivals in the search."""
    languages = sorted({source.language for source in sources} - {""})
    require(len(languages) <= 1, f"{name}: the grammars are in different languages: {', '.join(languages)}")
    expression = Choice([source.expression for source in sources])
    skip_words = [phrase for source in sources for phrase in source.skip_words]
    expansion = Expansion(expression, name)

    def build() -> _Kept:
        automaton = expansion.acceptor().minimal(_uncapitalised if ignore_case else str)
        require(automaton.words, f"{name}: the grammar is empty: it has no sentence that can be said")
        check_size(
            (automaton.words[word] for leaving in automaton.arcs for word, _, _ in leaving), f"{name}: the grammar"
        )
        return _Kept.of(automaton)

    inputs = (repr(part).encode() for part in (expansion.start, expansion.arcs, ignore_case))
    kept = build() if len(expansion.arcs) < LARGE else cached("automaton", _Kept, inputs, build)
    # Rules are read when they are first expanded, so only now are all words known.
    places = {word: place for one in reversed(sources) for word, place in one.places.items()}
    source = Source(expression, places, "".join(languages), skip_words, lists.words, taught=lists.taught)
    source.sole_intent = sources[0].sole_intent if len(sources) == 1 else None
    return source, kept.automaton()


def _uncapitalised(word: str) -> str:
    """Capitals throughout stay, since they may be spelled out."""
    return word.lower() if word[1:].islower() else word


def _read_phrases(path: Path) -> list[tuple[str, list[str]]]:
    """Each with its place."""
    lines = enumerate(read_text(path).splitlines(), 1)
    found = [
        (f"{path}:{number}", words) for number, line in lines if line.lstrip()[:1] != "#" and (words := tokens(line))
    ]
    require(found, f"{path}: the grammar is empty: it has no phrases")
    return found


@dataclass(eq=False, repr=False)
class _Kept:
    """An automaton, as arrays."""

    words: list[str]
    counts: Array = array("i4", "states")  # of the arcs that leave
    finals: Array = array("f8", "states")  # negative for none
    arcs: Array = array("i4", "arcs", 2)
    costs: Array = array("f8", "arcs")

    @classmethod
    def of(cls, automaton: WordAutomaton) -> "_Kept":
        table = np.array([arc for leaving in automaton.arcs for arc in leaving])
        finals = np.array([automaton.finals.get(state, -1.0) for state in range(len(automaton.arcs))])
        return cls(
            automaton.words, np.array(list(map(len, automaton.arcs))), finals, table[:, :2].astype("i4"), table[:, 2]
        )

    def automaton(self) -> WordAutomaton:
        pool: dict[tuple[int, int, float], tuple[int, int, float]] = {}
        arcs = [pool.setdefault(arc, arc) for arc in zip(*self.arcs.T.tolist(), self.costs.tolist(), strict=True)]
        ends = np.cumsum(self.counts).tolist()
        return WordAutomaton(
            self.words,
            [arcs[start:end] for start, end in zip([0, *ends], ends, strict=False)],
            {state: cost for state, cost in enumerate(self.finals.tolist()) if cost >= 0},
        )

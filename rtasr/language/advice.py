"""What is likely to go wrong with a target, before anyone has spoken."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import combinations, islice
from typing import NamedTuple

from rtasr.acoustic.model import Model
from rtasr.language.automata import without_words
from rtasr.language.compiled import compile_target
from rtasr.language.compiler import WordAutomaton
from rtasr.language.grammar import Grammar, Keywords
from rtasr.language.lexicon import Pronunciation
from rtasr.language.pronouncer import WILDCARD, UserLexicon
from rtasr.language.vocabulary import vocabulary
from rtasr.storage import StrPath

MOST_SENTENCES = 20_000  # the shortest ones are looked at
MOST_PAIRS = 200
LEAST_PHONES, LEAST_KEYWORD_PHONES = 3, 6


class Advice(NamedTuple):
    guessed: dict[str, list[str]]  # the pronunciations of words that no lexicon had
    alike: list[tuple[str, str]]  # of different meaning, and at most one phone apart
    short: list[str]


def check(
    target: Iterable[str] | Grammar | Keywords,
    model: "StrPath | Model | None" = None,
    lexicon: UserLexicon | None = None,
) -> Advice:
    """Raises ValueError, as a Recognizer would, for a word that cannot be pronounced."""
    target = target if isinstance(target, Grammar | Keywords) else Grammar(target)
    grammar, loaded = target.grammar if isinstance(target, Keywords) else target, Model.load(model)
    guessed, pronouncer = compile_target(target, loaded, lexicon).guessed, vocabulary(loaded).pronouncer(lexicon)
    said = {word for word in grammar.automaton.words if word == WILDCARD or pronouncer.can_say(word)}
    automaton = without_words(grammar.automaton, set(grammar.automaton.words) - said)
    sounds = {word: tuple(phone for choices in pronouncer.readings(word)[0] for phone in choices[0]) for word in said}
    spoken = {words: sum(map(sounds.__getitem__, words), ()) for words in islice(_sentences(automaton), MOST_SENTENCES)}
    least = LEAST_KEYWORD_PHONES if isinstance(target, Keywords) else LEAST_PHONES

    def differ(one: tuple[str, ...], other: tuple[str, ...]) -> bool:
        meaning = grammar.meaning(list(one))
        return meaning != grammar.meaning(list(other)) or not (meaning and meaning[1])

    pairs = ((" ".join(one), " ".join(other)) for one, other in _near_pairs(spoken) if differ(one, other))
    return Advice(
        guessed,
        list(islice(pairs, MOST_PAIRS)),
        [" ".join(words) for words, phones in spoken.items() if len(phones) < least],
    )


def _sentences(automaton: WordAutomaton) -> Iterator[tuple[str, ...]]:
    """Shortest first. A huge grammar is sampled."""
    paths: list[tuple[int, tuple[str, ...]]] = [(0, ())]
    for _ in range(40):
        paths = paths[:: 1 + len(paths) // MOST_SENTENCES]
        steps = (
            (to, (*words, automaton.words[word])) for state, words in paths for word, to, _ in automaton.arcs[state]
        )
        paths = list(islice(steps, 20 * MOST_SENTENCES))
        yield from (words for state, words in paths if state in automaton.finals)


def _near_pairs(spoken: dict[tuple[str, ...], Pronunciation]) -> Iterator[tuple[tuple[str, ...], tuple[str, ...]]]:
    """Strings one edit apart agree once a place is masked in both, or masked in one and a gap in the other."""
    groups, seen = defaultdict(list), set()
    for words, phones in spoken.items():
        for place in range(len(phones) + 1):
            for masked in {(phones[:place], phones[place:]), (phones[:place], phones[place + 1 :])}:
                groups[masked].append(words)
    for group in groups.values():
        for pair in combinations(group, 2):
            if pair not in seen:
                seen.add(pair)
                yield pair

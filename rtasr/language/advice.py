"""What is likely to go wrong with a target, before anyone has spoken."""

import logging
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from itertools import chain, combinations, islice
from typing import NamedTuple, TypeVar

from rtasr.acoustic.model import Model
from rtasr.language.automata import without_words
from rtasr.language.compiled import compile_target, pronouncer_for
from rtasr.language.compiler import WordAutomaton
from rtasr.language.grammar import Grammar, Keywords
from rtasr.language.lexicon import Pronunciation
from rtasr.language.pronouncer import WILDCARD, UserLexicon
from rtasr.language.taught import with_names
from rtasr.storage import StrPath

log = logging.getLogger(__name__)
Words = tuple[str, ...]
Pair = tuple[Words, Words]
Key = TypeVar("Key", bound=Hashable)
MOST_SENTENCES = 20_000  # that are compared whole
LONGEST_SENTENCE = 40  # words
LEAST_PHONES, LEAST_KEYWORD_PHONES = 3, 6


class Advice(NamedTuple):
    guessed: dict[str, list[str]]  # the pronunciations of words that no lexicon had
    alike: list[tuple[str, str]]  # of different meaning, and at most one phone apart; a recurring difference comes once
    short: list[str]


def check(
    target: Iterable[str] | Grammar | Keywords,
    model: "StrPath | Model | None" = None,
    lexicon: UserLexicon | None = None,
) -> Advice:
    """Raises ValueError, as a Recognizer would, for a word that cannot be pronounced."""
    target = target if isinstance(target, Grammar | Keywords) else Grammar(target)
    grammar, loaded = target.grammar if isinstance(target, Keywords) else target, Model.load(model)
    guessed, pronouncer = compile_target(target, loaded, lexicon).guessed, pronouncer_for(grammar, loaded, lexicon)
    said = {word for word in grammar.automaton.words if word == WILDCARD or pronouncer.can_say(word)}
    automaton = without_words(grammar.automaton, set(grammar.automaton.words) - said)
    sounds = {
        word: tuple(phone for choices in pronouncer.readings(word)[0] for phone in choices[0]) for word in sorted(said)
    }
    sentences = list(islice(_sentences(automaton), MOST_SENTENCES + 1))
    spoken = {words: sum(map(sounds.__getitem__, words), ()) for words in sentences}
    pairs = _near_pairs(spoken)
    if len(sentences) > MOST_SENTENCES or _has_longer_sentences(automaton):
        log.warning("the grammar is large: %d sentences were compared whole, the rest word by word", len(sentences))
        pairs = chain(pairs, _substitutions(automaton, sounds))

    def differ(one: Words, other: Words) -> bool:
        meaning = grammar.parse(with_names(list(one), grammar.taught))
        return meaning != grammar.parse(with_names(list(other), grammar.taught)) or not (meaning and meaning[1])

    least = LEAST_KEYWORD_PHONES if isinstance(target, Keywords) else LEAST_PHONES
    return Advice(
        guessed,
        [(" ".join(one), " ".join(other)) for one, other in _once_each(pairs, differ)],
        [" ".join(words) for words, phones in spoken.items() if len(phones) < least],
    )


def _sentences(automaton: WordAutomaton) -> Iterator[Words]:
    """Shortest first. Every path leads to a sentence, so a bound on the paths only thins what is too many anyway."""
    paths: list[tuple[int, Words]] = [(0, ())]
    for _ in range(LONGEST_SENTENCE):
        paths = paths[:: max(1, len(paths) // (MOST_SENTENCES + 1))]
        steps = (
            (to, (*words, automaton.words[word])) for state, words in paths for word, to, _ in automaton.arcs[state]
        )
        paths = list(islice(steps, 20 * MOST_SENTENCES))
        yield from (words for state, words in paths if state in automaton.finals)


def _has_longer_sentences(automaton: WordAutomaton) -> bool:
    states = {0}
    for _ in range(LONGEST_SENTENCE + 1):
        states = {to for state in states for _, to, _ in automaton.arcs[state]}
    return bool(states)


def _near_pairs(spoken: Mapping[Key, Pronunciation]) -> Iterator[tuple[Key, Key]]:
    """Strings one edit apart agree once a place is masked in both, or masked in one and a gap in the other."""
    groups, seen = defaultdict(list), set()
    for words, phones in spoken.items():
        for place in range(len(phones) + 1):
            for masked in dict.fromkeys([(phones[:place], phones[place:]), (phones[:place], phones[place + 1 :])]):
                groups[masked].append(words)
    for group in groups.values():
        for pair in combinations(group, 2):
            if pair not in seen:
                seen.add(pair)
                yield pair


def _substitutions(automaton: WordAutomaton, sounds: Mapping[str, Pronunciation]) -> Iterator[Pair]:
    """Two sentences for each state at which one word can stand for another that sounds nearly the same."""
    onward = [{automaton.words[word]: to for word, to, _ in arcs} for arcs in automaton.arcs]
    before: dict[int, Words] = {0: ()}
    states_of, waiting = defaultdict(set), deque([0])
    while waiting:
        for word, to in onward[state := waiting.popleft()].items():
            states_of[word].add(state)
            if to not in before:
                before[to] = (*before[state], word)
                waiting.append(to)
    for one, other in _near_pairs(sounds):
        for state in sorted(states_of[one] & states_of[other]):
            if (
                ending := _common_ending(onward, automaton.finals, onward[state][one], onward[state][other])
            ) is not None:
                yield (*before[state], one, *ending), (*before[state], other, *ending)


def _common_ending(onward: list[dict[str, int]], finals: Mapping[int, float], first: int, second: int) -> Words | None:
    waiting, seen = deque[tuple[int, int, Words]]([(first, second, ())]), {(first, second)}
    while waiting:
        first, second, words = waiting.popleft()
        if first in finals and second in finals:
            return words
        for word, to in onward[first].items():
            if word in onward[second] and (pair := (to, onward[second][word])) not in seen:
                seen.add(pair)
                waiting.append((*pair, (*words, word)))
    return None


def _once_each(pairs: Iterable[Pair], differ: Callable[[Words, Words], bool]) -> list[Pair]:
    """Where many pairs of sentences differ in the same words, only those words."""
    found: dict[frozenset[Words], Pair] = {}
    for pair in pairs:
        difference = _difference(*pair)
        key = frozenset(difference)
        if key not in found:
            if differ(*pair):
                found[key] = pair
        elif set(pair) != set(found[key]):
            found[key] = difference
    return list(found.values())


def _difference(one: Words, other: Words) -> Pair:
    """Without the words that they share at each end, but never empty."""
    while min(len(one), len(other)) > 1 and one[0] == other[0]:
        one, other = one[1:], other[1:]
    while min(len(one), len(other)) > 1 and one[-1] == other[-1]:
        one, other = one[:-1], other[:-1]
    return one, other

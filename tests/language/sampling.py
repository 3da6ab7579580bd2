from importlib.metadata import version

import pytest

needs_the_oracle = pytest.mark.skipif(
    tuple(map(int, version("hassil").split(".")[:2])) < (3, 13),
    reason="older releases of hassil rank readings otherwise",
)


def random_sentence(grammar, random):
    """A walk through what the search would get."""
    automaton, state, words = grammar.automaton, 0, []
    while automaton.arcs[state] and not (state in automaton.finals and random.random() < 0.5):
        # By next state first, or a list of a hundred numbers would crowd out everything beside it.
        state_after = random.choice(sorted({target for _, target, _ in automaton.arcs[state]}))
        word = random.choice([word for word, target, _ in automaton.arcs[state] if target == state_after])
        state, words = state_after, [*words, automaton.words[word]]
    return " ".join(words)


def can_hear(grammar, text):
    automaton, states = grammar.automaton, {0}
    for word in text.lower().split():
        arcs = (arc for state in states for arc in automaton.arcs[state])
        states = {target for number, target, _ in arcs if automaton.words[number].lower() == word}
    return bool(states & set(automaton.finals))


def hassil_meaning(result):
    return result and (result.intent.name, {name: entity.value for name, entity in result.entities.items()})

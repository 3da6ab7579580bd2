"""The part of a grammar that a model can pronounce."""

from rtasr.language.automata import without_words
from rtasr.language.compiler import WordAutomaton
from rtasr.language.grammar import Grammar
from rtasr.language.pronouncer import Pronouncer, UnknownWord, is_sayable
from rtasr.storage import require


def sayable(grammar: Grammar, pronouncer: Pronouncer) -> tuple[WordAutomaton, list[str]]:
    """With warnings. A list's value that cannot be pronounced is skipped; any other such word raises UnknownWord."""
    automaton, unknown = grammar.automaton, {}
    for word in automaton.words:
        try:
            pronouncer.readings(word)
        except UnknownWord as error:
            unknown[word] = error
    warnings = _check_language(grammar.language, pronouncer, [*unknown, *pronouncer.guessed])
    if not unknown:
        return automaton, warnings
    skipped = [word for word in grammar.list_words if any(word in token for token in unknown)]  # it may have an ending
    skipped = [word for word in skipped if is_sayable(word) and not pronouncer.can_say(word)]
    for word, fault in unknown.items():
        if not any(part in word for part in skipped):
            raise UnknownWord(f"{grammar.places[word]}: {fault}" if word in grammar.places else str(fault))
    for value in dict.fromkeys(grammar.list_words[word] for word in skipped):
        warnings.append(f"{value} is skipped, since it cannot be pronounced; give it an alias or a pronunciation")
    automaton = without_words(automaton, unknown)
    require(automaton.arcs[0], f"no sentence is left that can be said: {next(iter(unknown.values()))}")
    return automaton, warnings


def _check_language(language: str, pronouncer: Pronouncer, unlisted: list[str]) -> list[str]:
    """Words guessed by another language's spelling would be heard wrongly."""
    if language and pronouncer.lexicon.language not in ("", language):
        clash = f"the grammar's language is {language}, but the model's is {pronouncer.lexicon.language}"
        require(not unlisted, f"{clash}, whose lexicon lacks {', '.join(unlisted[:3]):.80}; use a model for {language}")
        return [clash]
    return []

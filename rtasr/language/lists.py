"""Lists of slot values, from a grammar file or from the program."""

import logging
import re
from collections.abc import Callable, Iterable, Mapping
from difflib import get_close_matches
from typing import Any

from rtasr.language.expressions import Expression, GrammarError, Value
from rtasr.language.limits import MOST_WORDS, check_size
from rtasr.language.pronouncer import WILDCARD, is_sayable
from rtasr.language.spoken import ROMAN, number_forms, short_number_forms
from rtasr.language.taught import Taught, taught_token

MOST_NUMBERS, MOST_NUMBERS_IN_ALL = 20_000, 100_000
log = logging.getLogger(__name__)


class Lists:
    """Those that the program gives, and what became of all lists while a grammar was read."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        if not isinstance(given, Mapping):
            raise GrammarError("`lists` must map each list's name to its values")
        self.given = given
        self.wanted: set[str] = set()  # the names that sentences refer to
        self.words: dict[str, str] = {}  # of all values, each with the value and the list that it is in
        self.taught: Taught = {}
        self._read: dict[str, list[Value]] = {}
        self._numbers = 0

    def values(self, name: str, language: str) -> list[Value]:
        """Of a given list. Its text is plain, brackets and all."""
        if name not in self._read:
            self._read[name] = self.read(self.given[name], f"the list {name!r}", language)
        return self._read[name]

    def read(
        self, given: Any, where: str, language: str, template: Callable[[str], Expression | None] | None = None
    ) -> list[Value]:
        """From text, numbers, (said, meaning) pairs, {"in", "out", "context"} entries, or a mapping of said to meaning.

        Templates, alone or as an entry, give their words. `template` gives None for plain text.
        """
        if isinstance(given, range):
            self.count_range(len(given[: MOST_NUMBERS + 1]), where)
            return [number_value(number, language) for number in given]
        if hasattr(given, "takes"):  # Templates, whose code loads only for those who use them
            given = [given]
        if isinstance(given, str | bytes) or not isinstance(given, Iterable):
            raise GrammarError(f"{where}: expected a list of values")
        entries, words, found = [], [], []
        for entry in given.items() if isinstance(given, Mapping) else given:
            if hasattr(entry, "takes"):
                found += self._taught_values(entry, where)
                continue
            entries.append(_entry(entry, where))
            words += str(entries[-1][0]).split() or [""]
            if len(words) > MOST_WORDS:
                break
        check_size(words, where)
        for said, meaning, context in entries:
            if not isinstance(said, str):
                number = number_value(said, language)
                found.append(number._replace(meaning=said if meaning is None else meaning, context=context))
                continue
            for word in re.findall(r"[^][(){}<>|;\s]+", said) if template else said.split():
                self.words.setdefault(word, f"{where}: {str(said)!r:.60}")
            if template and is_sayable(said) and (expression := template(said)) is not None:
                found.append(Value((), meaning, None, context, expression))
            elif phrases := _phrases(said, language):
                found.append(Value(phrases, str(said) if meaning is None else meaning, said.strip(), context))
            else:
                log.warning("%s: skipping %r, which has nothing to say", where, str(said))
        return [value._replace(number=number) for number, value in enumerate(found)]

    def _taught_values(self, templates: Any, where: str) -> list[Value]:
        token, templates = taught_token(len(self.taught)), templates.copy()
        for name in templates.words:
            if not is_sayable(name):
                raise GrammarError(f"{where}: the taught word {name!r} needs a name with a letter or a digit")
            self.taught[token] = templates
        return [Value([name], name, name, token=token) for name in templates.words]

    def count_range(self, size: int, where: str) -> None:
        self._numbers += size
        if not 0 < size <= MOST_NUMBERS:
            raise GrammarError(f"{where}: a range must hold 1 to {MOST_NUMBERS:,} numbers")
        if self._numbers > MOST_NUMBERS_IN_ALL:
            raise GrammarError(
                f"{where}: the grammar is too large: its ranges hold over {MOST_NUMBERS_IN_ALL:,} numbers"
            )

    def check_use(self, source: str) -> None:
        for name in self.given:
            if name not in self.wanted:
                if meant := get_close_matches(str(name).lower(), self.wanted - set(self.given), 1, 0.75):
                    raise GrammarError(f"{source}: no sentence uses a list {name!r}; is it meant to be {meant[0]!r}?")
                log.warning("%s: no sentence uses the list %r", source, name)
            elif self._read.get(name) == []:
                log.warning("%s: the list %r is empty, so the sentences that need it are left out", source, name)


def number_value(number: float, language: str, multiplier: float = 1) -> Value:
    forms = number_forms(number, language) + short_number_forms(number, language)
    meaning, digits = round(number * multiplier, 9), f"{number:.6f}".rstrip("0").rstrip(".")
    return Value([f" {form} " for form in forms], int(meaning) if meaning == int(meaning) else meaning, digits)


def _entry(entry: Any, where: str) -> tuple[Any, Any, Any]:
    """What is said, what it means, and its context."""
    if isinstance(entry, Mapping) and "in" in entry:
        said, meaning, context = entry["in"], entry.get("out"), entry.get("context")
    elif isinstance(entry, tuple) and len(entry) == 2:
        said, meaning, context = *entry, None
    else:
        said, meaning, context = entry, None, None
    if isinstance(said, bool):
        said, meaning = str(said).lower(), said if meaning is None else meaning
    sayable = isinstance(said, str) or (isinstance(said, int | float) and abs(said) < 1e12)
    if not (sayable and isinstance(context, Mapping | None)):
        raise GrammarError(f"{where}: a value must be text, a number, or have `in` and `out`")
    return said, str(meaning) if isinstance(meaning, str) else meaning, context


def _phrases(text: str, language: str) -> list[str]:
    words = [word for word in text.split() if word != WILDCARD and is_sayable(word)]
    phrases = [" ".join(words)] if words else []
    # One letter is a numeral only at the end of a name, which the pronouncer cannot see.
    if len(words) > 1 and len(words[-1]) == 1 and words[-1] in ROMAN:
        phrases.append(" ".join([*words[:-1], number_forms(ROMAN[words[-1]], language)[0]]))
    return phrases

from collections.abc import Sequence
from typing import Any

from rtasr.ext.search.viterbi import Viterbi
from rtasr.ext.stream.loop import Lane, Watcher

class UtteranceWatcher(Watcher):
    search: Viterbi
    def __init__(self, lane: Lane, search: Viterbi, rules: Sequence[Any]) -> None: ...
    def at_an_end(self) -> bool: ...

class KeywordWatcher(Watcher):
    def __init__(self, lane: Lane, search: Viterbi, most_cost: float) -> None: ...

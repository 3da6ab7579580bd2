from rtasr.ext.features.environment import Environment
from rtasr.ext.search.viterbi import Viterbi
from rtasr.ext.stream.loop import Watcher

LONGEST_UTTERANCE: int

class SpeechWatcher(Watcher):
    search: Viterbi
    first_voice: int
    last_voice: int
    voiced: int
    def speech(self, first: int, end: int, level: float) -> float: ...

class UtteranceWatcher(SpeechWatcher):
    not_before: int
    def __init__(
        self, environment: Environment, search: Viterbi, finished_wait: int, complete_wait: int, unfinished_wait: int
    ) -> None: ...
    @property
    def exhausted(self) -> bool: ...
    def at_an_end(self) -> bool: ...

class KeywordWatcher(SpeechWatcher):
    found_start: int
    found_end: int
    def __init__(self, environment: Environment, search: Viterbi, most_cost: float) -> None: ...

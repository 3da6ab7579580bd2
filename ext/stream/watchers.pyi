from collections.abc import Sequence
from typing import Any

from rtasr.ext.search.viterbi import Viterbi
from rtasr.ext.stream.loop import Lane, Watcher
from rtasr.ext.stream.nearer import NearerVoice

class UtteranceWatcher(Watcher):
    search: Viterbi
    longest: int
    talk_until: int
    talk_level: float
    nearer: NearerVoice
    def __init__(self, lane: Lane, search: Viterbi, rules: Sequence[Any], hands_on: bool) -> None: ...
    @property
    def in_talk(self) -> bool: ...
    @property
    def bare(self) -> bool: ...
    def sound_start(self, frame: int) -> int: ...
    def at_an_end(self) -> bool: ...

class KeywordWatcher(Watcher):
    def __init__(self, lane: Lane, search: Viterbi, most_cost: float, leeway: float) -> None: ...

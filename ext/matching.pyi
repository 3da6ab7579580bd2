from rtasr.ext.dtw import Warper
from rtasr.ext.environment import Environment
from rtasr.ext.stream import Watcher
from rtasr.storage import Array

class TemplateWatcher(Watcher):
    first_voice: int
    last_voice: int
    voiced: int
    not_before: int
    def __init__(
        self,
        environment: Environment,
        warper: Warper,
        rows: Array,
        longest_word: int,
        spotting: bool,
        least_gain: float,
    ) -> None: ...
    @property
    def exhausted(self) -> bool: ...
    def speech(self, first: int, end: int, level: float) -> float: ...

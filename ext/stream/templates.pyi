from rtasr.ext.features.environment import Environment
from rtasr.ext.stream.loop import Watcher
from rtasr.ext.templates.dtw import Dtw
from rtasr.storage import Array

class TemplateWatcher(Watcher):
    first_voice: int
    last_voice: int
    voiced: int
    not_before: int
    def __init__(
        self,
        environment: Environment,
        dtw: Dtw,
        rows: Array,
        longest_word: int,
        spotting: bool,
        least_gain: float,
    ) -> None: ...
    @property
    def exhausted(self) -> bool: ...
    def speech(self, first: int, end: int, level: float) -> float: ...

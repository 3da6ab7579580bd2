from collections.abc import Sequence
from typing import Any

from rtasr.ext.acoustic.scorer import Scorer
from rtasr.ext.stream.loop import Lane, Watcher
from rtasr.ext.templates.dtw import Dtw
from rtasr.storage import Array

class TemplateWatcher(Watcher):
    def __init__(
        self,
        lane: Lane,
        scorer: Scorer,
        dtw: Dtw,
        rows: Array,
        longest_word: int,
        rules: Sequence[Any] | None,
        least_gain: float,
    ) -> None: ...

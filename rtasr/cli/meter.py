"""One line at the foot of a terminal, with the microphone's level and some text. In a pipe it shows nothing."""

import shutil
import sys
from math import log10

WIDTH = 20
RANGE_DB = 60


class Meter:
    def __init__(self) -> None:
        self.active, self._level = sys.stderr.isatty(), 0.0

    def __enter__(self) -> "Meter":
        return self

    def __exit__(self, *_: object) -> None:
        self.clear()

    def show(self, peak: float, text: str) -> None:
        if self.active:
            self._level = max(min(1, 1 + 20 * log10(peak + 1e-9) / RANGE_DB), self._level - 0.03, 0)
            room = max(1, shutil.get_terminal_size().columns - WIDTH - 5)
            bar = ("#" * round(WIDTH * self._level)).ljust(WIDTH)
            print(f"\r[{bar}]{'!' if peak > 0.99 else ' '}{text[-room:]}\x1b[K", end="", file=sys.stderr, flush=True)

    def clear(self) -> None:
        if self.active:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)

"""Saves utterances as they are heard, with a manifest that `rtasr eval` and `rtasr adapt` read."""

import csv
import io
from datetime import datetime
from pathlib import Path

import numpy as np
import soundfile

from rtasr.audio.samples import RATE
from rtasr.events import Event
from rtasr.storage import read_text, require

COLUMNS = ("path", "text", "nearest", "confidence", "reason")


class Journal:
    """Adds to what the folder holds. A rejection gets an empty text, which means that it is no command."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(0o700, parents=True, exist_ok=True)  # what is said at home is private
        self.manifest = folder / "manifest.tsv"
        self.manifest.touch()
        old = read_text(self.manifest)
        ours = not old or tuple(old.splitlines()[0].split("\t")) == COLUMNS
        require(ours, f"{self.manifest} has other columns than {', '.join(COLUMNS)}; choose another folder")
        if not old:
            self._append(*COLUMNS)

    def add(self, event: Event) -> None:
        if event.audio is None or not len(event.audio):
            return
        soundfile.write(data := io.BytesIO(), np.clip(event.audio, -1, 1), RATE, format="FLAC")
        file = self.manifest.with_name(f"{datetime.now():%Y-%m-%d-%H%M%S-%f}.flac")
        file.write_bytes(data.getvalue())
        text, nearest = (event.text, "") if event.kind == "final" else ("", event.text)
        self._append(file.name, text, nearest, f"{event.confidence:.2f}", event.reason or "")

    def _append(self, *cells: str) -> None:
        unfinished = self.manifest.read_bytes()[-1:] not in (b"", b"\n")  # as an editor may leave it
        with self.manifest.open("a", encoding="utf-8", newline="") as file:
            file.write("\n" * unfinished)
            csv.writer(file, delimiter="\t", lineterminator="\n").writerow(cells)

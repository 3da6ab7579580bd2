"""Lists of recordings with what was said in them: manifests, the usual corpora, and folders named for words."""

import csv
import io
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from rtasr.audio.files import read_audio
from rtasr.storage import Array, StrPath, read_text, require

AUDIO_SUFFIXES = {
    ".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".aif", ".aiff", ".aifc", ".au", ".caf", ".rf64", ".w64", ".sph",
    ".m4a", ".aac", ".webm", ".wma", ".amr",  # these cannot be read, and are listed so that each gets its message
}  # fmt: skip
TABLES = ("manifest.tsv", "manifest.csv", "validated.tsv", "train.tsv")  # that a folder stands for, in this order
COMMON_VOICE_COLUMNS = {"sentence": "text", "client_id": "speaker"}


class Utterance(NamedTuple):
    name: str  # for messages
    path: Path
    speaker: str
    text: str
    start: float = 0.0  # seconds into the file
    end: float | None = None

    def audio(self) -> Array:
        return read_audio(self.path, self.start, self.end)

    def fault(self, error: Exception) -> str:
        """One line that names it and the cause."""
        return f"{self.name}: {getattr(error, 'strerror', None) or str(error).removeprefix(f'{self.path}: ')}"


def read_corpus(source: StrPath, needs_text: bool = True) -> list[Utterance]:
    path = Path(source)
    if (path / "wav.scp").is_file():
        found = list(_kaldi(path))
    elif path.is_dir():
        table = next((path / name for name in TABLES if (path / name).is_file()), None)
        found = list(_table(table, needs_text)) if table else _folder(path, needs_text)
    elif is_audio(path) and not needs_text:
        found = [_labelled_by_folder(path)]
    else:
        found = list(_table(path, needs_text))
    require(found, f"{source} lists no recordings")
    return found


def is_audio(path: Path) -> bool:
    return path.suffix.lower() in AUDIO_SUFFIXES and not path.is_dir()


def _folder(folder: Path, needs_text: bool) -> list[Utterance]:
    files = sorted(folder.rglob("[!.]*"))
    if transcripts := [file for file in files if file.name.endswith(".trans.txt")]:
        return [one for file in transcripts for one in _librispeech(file)]
    found = [_labelled_by_folder(file) for file in files if is_audio(file)]
    tables = [file for file in files if file.suffix.lower() in (".tsv", ".csv")]
    if needs_text and tables and len({one.text for one in found}) == 1:  # such as clips/ or wavs/, which is no word
        raise ValueError(f"{folder} has no folder for each word; if a table such as {tables[0]} lists it, give that")
    return found


def _librispeech(transcripts: Path) -> Iterator[Utterance]:
    """Each chapter's folder has one file of transcripts, and names start with the speaker."""
    recordings = {file.stem: file for file in transcripts.parent.iterdir() if is_audio(file)}
    for name, text in _pairs(transcripts).items():
        file = recordings.get(name, transcripts.with_name(f"{name}.flac"))
        yield Utterance(str(file), file, name.partition("-")[0], text)


def _labelled_by_folder(file: Path) -> Utterance:
    return Utterance(str(file), file, "", file.parent.name.replace("_", " "))


def _table(path: Path, needs_text: bool) -> Iterator[Utterance]:
    lines = io.StringIO(read_text(path)).readlines()
    for skipped, line in enumerate(lines[:20]):  # a spreadsheet may have a title above the header
        for delimiter in "\t,;":
            header = [name.strip().lower() for name in next(csv.reader([line], delimiter=delimiter), [])]
            folder = path.parent
            if "sentence" in header and "text" not in header:
                header = [COMMON_VOICE_COLUMNS.get(name, name) for name in header]
                folder = folder / "clips" if (folder / "clips").is_dir() else folder
            if "path" in header and ("text" in header or not needs_text):
                yield from _rows(path, folder, lines, skipped + 1, delimiter, header)
                return
    raise ValueError(f"{path}: a manifest needs a header line with the columns path and text, and may have speaker")


def _rows(
    path: Path, folder: Path, lines: list[str], skipped: int, delimiter: str, header: list[str]
) -> Iterator[Utterance]:
    for number, line in enumerate(lines[skipped:], skipped + 1):
        try:  # a line at a time: a transcript may open a quotation and never close it
            cells = next(csv.reader([line], delimiter=delimiter, strict=True), [])
        except csv.Error:
            cells = line.split(delimiter)
        row = {name: cell.strip() for name, cell in zip(header, cells, strict=False)}
        if not any(row.values()):
            continue
        require(not "".join(cells[len(header) :]).strip(), f"{path}:{number}: more cells than the header has columns")
        require(row.get("path"), f"{path}:{number}: the path is empty")
        file = folder / row["path"].replace("\\", "/")
        speaker = row.get("speaker", "").strip("-") or str(file)
        yield Utterance(str(file), file, speaker, " ".join(row.get("text", "").split()))


def _kaldi(folder: Path) -> Iterator[Utterance]:
    recordings, texts = _pairs(folder / "wav.scp"), _pairs(folder / "text")
    speakers = _pairs(folder / "utt2spk") if (folder / "utt2spk").exists() else {}
    segments = _pairs(folder / "segments") if (folder / "segments").exists() else {}
    for name, text in texts.items():
        try:
            recording, start, end = segments[name].split()[:3] if segments else (name, "0", "-1")
            source, times = recordings[recording], (float(start), float(end) if float(end) >= 0 else None)
        except (KeyError, ValueError):
            raise ValueError(f"{folder}: {name} is in text, but wav.scp or segments has no valid line for it") from None
        require(
            not source.endswith("|"), f"{folder / 'wav.scp'}: {recording} is a command, and rtasr runs none; list files"
        )
        # Kaldi's paths are relative to where it is run; ours may be relative to the directory.
        file = Path(source) if Path(source).exists() else folder / source
        yield Utterance(name, file, speakers.get(name, name), text, *times)


def _pairs(path: Path) -> dict[str, str]:
    rows = (line.split(None, 1) for line in read_text(path).splitlines())
    return {row[0]: "".join(row[1:]).strip() for row in rows if row}

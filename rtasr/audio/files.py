"""Audio files, in any format that libsndfile reads."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import soundfile

from rtasr.audio.samples import check_rate, resample, to_mono
from rtasr.storage import Array, StrPath

UNKNOWN_LENGTH = 0x7F00_0000  # bytes; a writer that cannot seek back claims about 2 or 4 GB
BLOCK_SECONDS = 4


@contextmanager
def open_audio(path: StrPath) -> Iterator[soundfile.SoundFile]:
    """Whatever is wrong with the file or its samples, the error names it."""
    with Path(path).open("rb") as raw:
        try:
            with soundfile.SoundFile(raw.fileno(), closefd=False) as file:
                check_rate(file.samplerate)
                sizes = re.search(r"(?:data|SSND) : (\d+) \(should be (\d+)\)", file.extra_info)
                if sizes and int(sizes[2]) + 1 < int(sizes[1]) < UNKNOWN_LENGTH:
                    raise ValueError(f"the file is truncated: it has {sizes[2]} of {sizes[1]} bytes of audio")
                yield file
        except soundfile.LibsndfileError as error:
            raise ValueError(f"{path}: not audio, or truncated or damaged ({error.error_string.rstrip('.')})") from None
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None


def blocks(file: soundfile.SoundFile, frames: int = -1) -> Iterator[Array]:
    """Mono samples at the file's rate, a few seconds at a time."""
    while frames:
        size = BLOCK_SECONDS * file.samplerate
        if not len(block := file.read(size if frames < 0 else min(size, frames), "float32")):
            return
        frames -= len(block)
        yield to_mono(block)


def read_audio(path: StrPath, start: float = 0, end: float | None = None) -> Array:
    """16 kHz mono samples, from `start` to `end` seconds."""
    with open_audio(path) as file:
        first = round(start * file.samplerate)
        if first:
            file.seek(min(first, file.frames))
        pieces = blocks(file, -1 if end is None else max(0, round(end * file.samplerate) - first))
        return resample(np.concatenate([np.zeros(0, np.float32), *pieces]), file.samplerate)

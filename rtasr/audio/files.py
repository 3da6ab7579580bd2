"""Audio from files, in any format that libsndfile reads, and from pipes. It comes as blocks of 16 kHz mono."""

import io
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np
import soundfile

from rtasr.audio.containers import HOW_TO_CONVERT, sniff
from rtasr.audio.samples import RATE, converted
from rtasr.storage import Array, StrPath, require

UNKNOWN_LENGTH = 0x7F00_0000  # bytes; a writer that cannot seek back claims 0, or about 2 or 4 GB
UNKNOWN_FRAMES = 2**63 - 1  # libsndfile's count for a FLAC stream
BLOCK_FRAMES = 1 << 16
SAMPLE_BYTES = {"PCM_U8": 1, "ULAW": 1, "ALAW": 1, "PCM_16": 2, "PCM_24": 3, "PCM_32": 4, "FLOAT": 4, "DOUBLE": 8}
LONGEST_MP3_FRAME = 1729  # bytes
WAV_FORMATS = ("WAV", "WAVEX", "RF64")


class _Decoder(soundfile.SoundFile):
    def __init__(self, source: IO[bytes]) -> None:
        self.source = source
        try:
            # A descriptor of its own, since some versions of libsndfile close it on failure whatever they are told.
            super().__init__(source if isinstance(source, io.BytesIO) else os.dup(source.fileno()))
        except soundfile.LibsndfileError as error:
            cause = error.error_string.rstrip(".")
            raise ValueError(f"not audio, truncated, or of another format ({cause}); {HOW_TO_CONVERT}") from None

    def seekable(self) -> bool:
        """soundfile seeks after each read, which fails at the end of a stream of unknown length."""
        return super().seekable() and self.frames != UNKNOWN_FRAMES


@contextmanager
def _named(name: StrPath) -> Iterator[None]:
    try:
        yield
    except soundfile.LibsndfileError as error:
        raise ValueError(f"{name}: the audio is truncated or damaged ({error.error_string.rstrip('.')})") from None
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None


@contextmanager
def open_audio(path: StrPath, start: float = 0, end: float | None = None) -> Iterator[Iterator[Array]]:
    """The blocks from `start` to `end` seconds. Whatever is wrong with the file or its samples, the error names it."""
    with Path(path).open("rb") as raw, _named(path):
        if raw.seekable():
            sniff(raw)  # names a format that libsndfile lacks
            with Path(path).open("rb", buffering=0) as whole, _Decoder(whole) as file:
                if file.frames or file.format not in WAV_FORMATS:
                    yield _decoded(file, start, end)
                    return
            raw.seek(0)  # its header was written before its length was known
        yield _piped(raw, RATE, 1, start, end)


@contextmanager
def open_pipe(
    pipe: io.BufferedReader, rate: float = RATE, channels: int = 1, name: str = "standard input"
) -> Iterator[Iterator[Array]]:
    """Blocks as they arrive. Without a header, the bytes are 16-bit little-endian at `rate`."""
    with _named(name):
        yield _piped(pipe, rate, channels)


def read_audio(path: StrPath, start: float = 0, end: float | None = None) -> Array:
    with open_audio(path, start, end) as blocks:
        return np.concatenate([np.zeros(0, np.float32), *blocks])


def _decoded(file: _Decoder, start: float, end: float | None) -> Iterator[Array]:
    _require_whole(file.extra_info)
    first, last = _frames(start, end, file.samplerate)
    position = file.seek(min(first, file.frames)) if first and file.seekable() else 0
    return converted(_after(_blocks(file, last - position), first - position), file.samplerate)


def _frames(start: float, end: float | None, rate: float) -> tuple[int, float]:
    return round(start * rate), np.inf if end is None else round(end * rate)


def _require_whole(log: str) -> None:
    """libsndfile reads what there is of a truncated file, and only its log tells."""
    sizes = re.search(r"(?:data|SSND|Data Size|Riff size|riff) +: (\d+) \(should be (\d+)\)", log)
    if sizes and int(sizes[2]) + 1 < int(sizes[1]) < UNKNOWN_LENGTH:
        raise ValueError(f"the file is truncated: it has {sizes[2]} of {sizes[1]} bytes of audio")


def _blocks(file: _Decoder, left: float) -> Iterator[Array]:
    while left > 0 and len(block := file.read(int(min(BLOCK_FRAMES, left)), "float32")):
        left -= len(block)
        yield block
    if left > 0:
        _require_its_end(file)


def _require_its_end(file: _Decoder) -> None:
    """Of Ogg and MP3, once they have been read."""
    log = file.extra_info.lower()
    require(not ("junk after the last page" in log and "end-of-stream" in log), "the file is truncated in mid-page")
    if re.search(r"bitrate mode +: variable", log):  # only such an MP3 is sure to state its length
        require(file.tell() >= 0.98 * file.frames, "the file is truncated: it is shorter than its header says")
    elif file.format == "MP3" and file.tell() == file.frames:  # libsndfile stops at a guess from the first frame
        whole = len(file.source.read(LONGEST_MP3_FRAME)) < LONGEST_MP3_FRAME
        require(whole, f"this MP3 has a variable bit rate and does not state its length; {HOW_TO_CONVERT}")


def _after(blocks: Iterable[Array], skipped: int) -> Iterator[Array]:
    for block in blocks:
        if skipped < len(block):
            yield block[max(skipped, 0) :]
        skipped -= len(block)


def _piped(
    pipe: io.BufferedReader, rate: float, channels: int, start: float = 0, end: float | None = None
) -> Iterator[Array]:
    kind, head = sniff(pipe)
    if kind == "encoded":
        with _Decoder(io.BytesIO(head + pipe.read())) as file:
            yield from _decoded(file, start, end)
        return
    subtype, size = "PCM_16", np.inf
    if kind == "wav":
        head, (rate, channels, subtype, size) = b"", _wav_header(head, pipe)
    first, last = _frames(start, end, rate)
    size = min(size, last * channels * SAMPLE_BYTES[subtype])
    yield from converted(_after(_raw(head, pipe, channels, subtype, size), first), rate)


def _wav_header(head: bytes, pipe: IO[bytes]) -> tuple[int, int, str, float]:
    """Reads up to the first sample. Returns the rate, the channels, the subtype, and the bytes of audio to come."""
    while (chunk := pipe.read(8))[:4] != b"data":
        size = int.from_bytes(chunk[4:], "little")
        require(len(chunk) == 8 and len(head) + size < 1 << 20, "the WAV header is truncated or damaged")
        head += chunk + pipe.read(size + size % 2)
    size = int.from_bytes(head[28:36] if head[12:16] == b"ds64" else chunk[4:], "little")  # RF64 keeps it apart
    with _Decoder(io.BytesIO(b"RIFF" + head[4:] + b"data" + bytes(4))) as file:
        require(file.subtype in SAMPLE_BYTES, f"a stream of {file.subtype_info} is not supported; {HOW_TO_CONVERT}")
        return file.samplerate, file.channels, file.subtype, size if 0 < size < UNKNOWN_LENGTH else np.inf


def _raw(waiting: bytes, pipe: io.BufferedReader, channels: int, subtype: str, left: float) -> Iterator[Array]:
    frame, left = channels * SAMPLE_BYTES[subtype], max(0, left - len(waiting))
    while True:
        data = pipe.read1(int(min(BLOCK_FRAMES, left)))
        left, waiting = left - len(data), waiting + data
        if whole := len(waiting) - len(waiting) % frame:
            block = io.BytesIO(waiting[:whole])
            yield soundfile.read(
                block,
                dtype="float32",
                samplerate=RATE,
                channels=channels,
                format="RAW",
                subtype=subtype,
                endian="LITTLE",
            )[0]
            waiting = waiting[whole:]
        if not data:
            return

"""Audio from files, in any format that libsndfile reads, and from pipes. It comes as blocks of 16 kHz mono."""

import io
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np
import soundfile

from rtasr.audio.samples import RATE, Resampler, check_rate, to_mono
from rtasr.storage import Array, StrPath, require

UNKNOWN_LENGTH = 0x7F00_0000  # bytes; a writer that cannot seek back claims 0, or about 2 or 4 GB
BLOCK_FRAMES = 1 << 16
SAMPLE_BYTES = {"PCM_U8": 1, "ULAW": 1, "ALAW": 1, "PCM_16": 2, "PCM_24": 3, "PCM_32": 4, "FLOAT": 4, "DOUBLE": 8}
ENCODED = (b"fLaC", b"OggS", b"FORM", b"ID3\x02", b"ID3\x03", b"ID3\x04")


@contextmanager
def _named(name: StrPath) -> Iterator[None]:
    try:
        yield
    except soundfile.LibsndfileError as error:
        raise ValueError(f"{name}: not audio, or truncated or damaged ({error.error_string.rstrip('.')})") from None
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None


@contextmanager
def open_audio(path: StrPath, start: float = 0, end: float | None = None) -> Iterator[Iterator[Array]]:
    """The blocks from `start` to `end` seconds. Whatever is wrong with the file or its samples, the error names it."""
    with Path(path).open("rb") as raw, _named(path):
        if not raw.seekable():
            yield _piped(raw, RATE, 1)
            return
        with soundfile.SoundFile(raw.fileno(), closefd=False) as file:
            _require_whole(file.extra_info)
            if file.frames or not file.format.startswith("WAV"):
                yield _resampled(_blocks(file, start, end), file.samplerate)
                return
        with Path(path).open("rb") as streamed:  # its header was written before its length was known
            yield _piped(streamed, RATE, 1)


@contextmanager
def open_pipe(pipe: io.BufferedReader, rate: float = RATE, channels: int = 1) -> Iterator[Iterator[Array]]:
    """Blocks as they arrive. Without a header, the bytes are 16-bit little-endian at `rate`."""
    with _named("standard input"):
        yield _piped(pipe, rate, channels)


def read_audio(path: StrPath, start: float = 0, end: float | None = None) -> Array:
    with open_audio(path, start, end) as blocks:
        return np.concatenate([np.zeros(0, np.float32), *blocks])


def _require_whole(log: str) -> None:
    """libsndfile reads what there is of a truncated file, and only its log tells."""
    sizes = re.search(r"(?:data|SSND) : (\d+) \(should be (\d+)\)", log)
    if sizes and int(sizes[2]) + 1 < int(sizes[1]) < UNKNOWN_LENGTH:
        raise ValueError(f"the file is truncated: it has {sizes[2]} of {sizes[1]} bytes of audio")


def _blocks(file: soundfile.SoundFile, start: float = 0, end: float | None = None) -> Iterator[Array]:
    first = round(start * file.samplerate)
    left = np.inf if end is None else round(end * file.samplerate) - first
    if first:
        file.seek(min(first, file.frames))
    while left > 0 and len(block := file.read(int(min(BLOCK_FRAMES, left)), "float32")):
        left -= len(block)
        yield block
    if left > 0:
        _require_its_end(file)


def _require_its_end(file: soundfile.SoundFile) -> None:
    """Of Ogg and MP3, once they have been read."""
    log = file.extra_info.lower()
    require(not ("junk after the last page" in log and "end-of-stream" in log), "the file is truncated in mid-page")
    if re.search(r"bitrate mode +: variable", log):  # only such an MP3 is sure to state its length
        require(file.tell() >= 0.98 * file.frames, "the file is truncated: it is shorter than its header says")


def _resampled(blocks: Iterable[Array], rate: float) -> Iterator[Array]:
    check_rate(rate)
    if rate == RATE:
        yield from map(to_mono, blocks)
    else:
        resampler = Resampler(rate)
        yield from map(resampler.feed, blocks)
        yield resampler.feed([], last=True)


def _piped(pipe: io.BufferedReader, rate: float, channels: int) -> Iterator[Array]:
    head = pipe.read(4)
    if head[:1] == b"\xff":  # an MP3 frame, or a raw sample
        head += pipe.read(36)
    if head in ENCODED or head[13:].lstrip(b"\0").startswith((b"Xing", b"Info")):
        with soundfile.SoundFile(io.BytesIO(head + pipe.read())) as file:
            yield from _resampled(_blocks(file), file.samplerate)
        return
    subtype, left = "PCM_16", np.inf
    if head == b"RIFF":
        head, (info, left) = b"", _wav_header(head, pipe)
        rate, channels, subtype = info.samplerate, info.channels, info.subtype
        require(subtype in SAMPLE_BYTES, f"a stream of {info.subtype_info} is not supported")
    yield from _resampled(_raw(head, pipe, channels, subtype, left), rate)


def _wav_header(head: bytes, pipe: IO[bytes]) -> tuple[soundfile._SoundFileInfo, float]:
    """Reads up to the first sample. Returns the format, and the bytes of audio to come."""
    head += pipe.read(8)
    while (chunk := pipe.read(8))[:4] != b"data":
        size = int.from_bytes(chunk[4:], "little")
        require(len(chunk) == 8 and len(head) + size < 1 << 20, "the WAV header is truncated or damaged")
        head += chunk + pipe.read(size + size % 2)
    size = int.from_bytes(chunk[4:], "little")
    return soundfile.info(io.BytesIO(head + b"data" + bytes(4))), size if 0 < size < UNKNOWN_LENGTH else np.inf


def _raw(waiting: bytes, pipe: io.BufferedReader, channels: int, subtype: str, left: float) -> Iterator[Array]:
    frame = channels * SAMPLE_BYTES[subtype]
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

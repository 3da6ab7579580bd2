"""Tells encoded audio from raw samples by its first bytes, since a pipe has no name to go by."""

import re
from typing import IO, Literal

HEAD_BYTES = 12
HOW_TO_CONVERT = "convert it with: ffmpeg -i FILE out.wav"
WAV = rb"RIFF|RF64|BW64"
READ_BY_LIBSNDFILE = rb"fLaC|OggS|FORM|ID3[\x02-\x04]|RIFX|riff|caff|\.snd|dns\.|NIST_1A|Creative"
UNSUPPORTED = {
    "MP4 or m4a": rb"....(ftyp|styp|moov|moof)",
    "WebM or Matroska": rb"\x1a\x45\xdf\xa3",
    "WMA": rb"\x30\x26\xb2\x75",
    "AMR": rb"#!AMR",
    "AC-3": rb"\x0b\x77",
    "AVI": rb"RIFF....AVI ",
    "FLV": rb"FLV\x01",
    "WavPack": rb"wvpk",
    "Monkey's Audio": rb"MAC ",
    "MPEG video": rb"\0\0\x01\xba|\x47\x40[\0\x11][\x10-\x1f]",
}

# MP3 and AAC start with two bytes that a raw sample may equal, so several frames must follow one another.
MPEG_SYNC, AAC_SYNC = rb"\xff[\xe2\xe3\xf2-\xf5\xfa-\xfd]", rb"\xff[\xf0\xf1\xf8\xf9]"
FRAMES_CHECKED = 3
FRAME_HEADER_BYTES = 6
# Kilobits a second, by the header's bit rate index from 1 (ISO 11172-3 and 13818-3).
MPEG1_LAYER2 = (32, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384)
MPEG1_LAYER3 = (32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320)
MPEG2 = (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160)


def sniff(pipe: IO[bytes]) -> tuple[Literal["wav", "encoded", "raw"], bytes]:
    """What the pipe holds, and the bytes that were read to tell. Raises ValueError for a format that cannot be read."""
    head = bytearray(pipe.read(HEAD_BYTES))
    for name, magic in UNSUPPORTED.items():
        if re.match(magic, head, re.DOTALL):
            raise ValueError(f"{name} is not supported; {HOW_TO_CONVERT}")
    if re.match(WAV, head):
        return "wav", bytes(head)
    if re.match(AAC_SYNC, head) and _is_framed(head, pipe):
        raise ValueError(f"AAC is not supported; {HOW_TO_CONVERT}")
    encoded = re.match(READ_BY_LIBSNDFILE, head) or (re.match(MPEG_SYNC, head) and _is_framed(head, pipe))
    return "encoded" if encoded else "raw", bytes(head)


def _is_framed(head: bytearray, pipe: IO[bytes]) -> bool:
    """Adds what it reads to `head`."""
    start, frame_bytes = 0, _aac_frame_bytes if re.match(AAC_SYNC, head) else _mpeg_frame_bytes
    for _ in range(FRAMES_CHECKED):
        head += pipe.read(max(0, start + FRAME_HEADER_BYTES - len(head)))
        header = head[start : start + FRAME_HEADER_BYTES]
        if len(header) < FRAME_HEADER_BYTES or header[0] != 0xFF or header[1] | 1 != head[1] | 1:
            return False
        if (size := frame_bytes(header)) <= FRAME_HEADER_BYTES:
            return False
        start += size
    return True


def _aac_frame_bytes(header: bytearray) -> int:
    valid_rate = header[2] >> 2 & 0xF <= 12
    return int.from_bytes(header[3:6]) >> 5 & 0x1FFF if valid_rate else 0


def _mpeg_frame_bytes(header: bytearray) -> int:
    version, layer3 = header[1] >> 3 & 3, header[1] >> 1 & 3 == 1  # versions 3, 2 and 0 are MPEG 1, 2 and 2.5
    bit_rate_index, rate_index, padding = header[2] >> 4, header[2] >> 2 & 3, header[2] >> 1 & 1
    if bit_rate_index in (0, 15) or rate_index == 3:
        return 0
    kilobits = (MPEG2 if version != 3 else MPEG1_LAYER3 if layer3 else MPEG1_LAYER2)[bit_rate_index - 1]
    rate = (44100, 48000, 32000)[rate_index] // {3: 1, 2: 2, 0: 4}[version]
    samples = 576 if layer3 and version != 3 else 1152
    return samples * kilobits * 1000 // 8 // rate + padding

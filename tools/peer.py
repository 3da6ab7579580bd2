"""PocketSphinx and microWakeWord, set up for the jobs that they share with rtasr."""

import gzip
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pocketsphinx import Decoder, Endpointer

from rtasr.audio.samples import RATE
from rtasr.storage import Array


def decoder_for(kind: str, text: bytes, **settings: Any) -> Decoder:
    """`kind` is jsgf, kws or lm, and `text` is such a file's."""
    with TemporaryDirectory() as folder:
        (path := Path(folder, "search")).write_bytes(text)
        return Decoder(**{"lm": None, kind: str(path)}, loglevel="FATAL", **settings)


def arpa_text(path: Path) -> bytes:
    return gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()


def listener(arguments: list[str]) -> Callable[[Array], None] | None:
    """Listens live, with the faster of its settings, for the target of this command line. None if it cannot."""
    option, values = arguments[0].partition("=")[0], [argument.partition("=")[2] for argument in arguments]
    if option == "--templates":
        return None
    if option == "--keyword":
        spotter = decoder_for("kws", "".join(f"{value} /1e-20/\n" for value in values).encode())
        return lambda samples: _spot(spotter, samples)
    if option == "--lm":
        decoder = decoder_for("lm", arpa_text(Path(values[0])), bestpath=False)
    else:
        text = Path(values[0]).read_text() if option == "--grammar" else "\n".join(values)
        if not text.startswith("#JSGF"):
            text = f"#JSGF V1.0; grammar g; public <g> = {' | '.join(text.splitlines())};"
        decoder = decoder_for("jsgf", text.encode(), bestpath=False)
    return lambda samples: _decode(decoder, samples)


def wake_word_listener(name: str) -> Callable[[Array], None]:
    """For one of microWakeWord's own models, in the 10 ms chunks that it takes."""
    from pymicro_wakeword import MicroWakeWord, MicroWakeWordFeatures, Model

    network, front_end = MicroWakeWord.from_builtin(Model(name.replace(" ", "_"))), MicroWakeWordFeatures()

    def listen(samples: Array) -> None:
        for first in range(0, len(samples), RATE // 100):
            for features in front_end.process_streaming(samples[first : first + RATE // 100].tobytes()):
                network.process_streaming(features)

    return listen


def _spot(decoder: Decoder, samples: Array) -> None:
    decoder.start_utt()
    for first in range(0, len(samples), RATE // 10):
        decoder.process_raw(samples[first : first + RATE // 10].tobytes())
        if decoder.hyp():
            decoder.end_utt()
            decoder.start_utt()
    decoder.end_utt()


def _decode(decoder: Decoder, samples: Array) -> None:
    endpointer, speaking = Endpointer(), False
    step = endpointer.frame_bytes // 2
    for first in range(0, len(samples) - step + 1, step):
        if (speech := endpointer.process(samples[first : first + step].tobytes())) is not None:
            if not speaking:
                decoder.start_utt()
            decoder.process_raw(speech)
            if not (speaking := endpointer.in_speech):
                decoder.end_utt()
                decoder.hyp()
    if speaking:
        decoder.end_utt()

"""Writes a manifest for untranscribed clips, with the text that Whisper hears in them. It needs the `label` extra."""

import csv
import re
from argparse import ArgumentParser
from collections.abc import Iterator, Sequence
from pathlib import Path

import ctranslate2
import numpy as np
from ctranslate2.converters import TransformersConverter
from tqdm import tqdm
from transformers import WhisperProcessor

from rtasr.audio.manifest import Utterance, read_corpus
from rtasr.audio.samples import RATE

PROMPT = ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"]
BATCH = 16
PADDING = 2.0  # seconds; Whisper's usual 30 s window would cost four times as much
TOKENS_PER_SECOND = 4  # more than that is Whisper repeating itself
LEAST_SCORE = -0.55  # mean log probability of a token


def labelled(clips: Sequence[Utterance], name: str, converted: Path) -> Iterator[tuple[Utterance, str]]:
    """The clips that Whisper is fairly sure of, and that hold no digits, whose reading would be a guess."""
    if not converted.exists():
        TransformersConverter(name).convert(str(converted), quantization="int8")
    processor, whisper = WhisperProcessor.from_pretrained(name), ctranslate2.models.Whisper(str(converted))
    clips = sorted(clips, key=lambda clip: len(clip.audio()))
    for first in tqdm(range(0, len(clips), BATCH), disable=None):
        batch = clips[first : first + BATCH]
        audio = [clip.audio() for clip in batch]
        seconds = np.ceil(len(audio[-1]) / RATE + PADDING)
        spectra = processor.feature_extractor(audio, sampling_rate=RATE, max_length=int(seconds * RATE))
        results = whisper.generate(
            ctranslate2.StorageView.from_array(np.ascontiguousarray(spectra.input_features)),
            [PROMPT] * len(batch),
            beam_size=1,
            max_length=2 * int(seconds * TOKENS_PER_SECOND),
            return_scores=True,
        )
        for clip, result in zip(batch, results, strict=True):
            [tokens], [score] = result.sequences_ids, result.scores
            text = " ".join(processor.decode(tokens).split())
            if score > LEAST_SCORE and len(tokens) < seconds * TOKENS_PER_SECOND - 1 and not re.search(r"\d", text):
                yield clip, text


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("clips", help="a manifest or folder")
    parser.add_argument("out", type=Path, help="the folder for the new manifest")
    parser.add_argument("--whisper", default="openai/whisper-base", help="a Hugging Face name or folder")
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    found = labelled(read_corpus(args.clips, needs_text=False), args.whisper, args.out / Path(args.whisper).name)
    rows = [(clip.path.resolve(), clip.speaker, text) for clip, text in found]
    with (args.out / "manifest.tsv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter="\t").writerows([("path", "speaker", "text"), *rows])


if __name__ == "__main__":
    main()

"""Word errors and CPU of models in dictation, and of PocketSphinx with the same language model."""

import time
from argparse import ArgumentParser
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from rtasr import LanguageModel, Model
from rtasr.audio.samples import RATE
from rtasr.language.compiled import compile_target
from rtasr.search.decoder import Decoder
from rtasr.storage import Array
from rtasr.train.discriminative.heldout import Errors
from tools import peer
from tools.report import errors_removed, print_table
from tools.scenes import pcm, read_clips

Transcriber = Callable[[Array], list[str]]  # of one whole sentence


def transcriber(model: Model, language: LanguageModel) -> Transcriber:
    target, decoder = compile_target(language, model, None), Decoder(model)
    search = decoder.viterbi(target.graph, target.ngrams)

    def transcribe(samples: Array) -> list[str]:
        decoder.decode(search, model.features.measured(model.features.analyse(samples)))
        best = decoder.n_best(decoder.lattice(search), 1, target.ngrams)
        return [target.words[word] for one in best for word in one.words]

    return transcribe


def pocketsphinx(lm: Path) -> Transcriber:
    decoder = peer.decoder_for("lm", peer.arpa_text(lm))

    def transcribe(samples: Array) -> list[str]:
        decoder.start_utt()
        decoder.process_raw(pcm(samples).tobytes(), full_utt=True)
        decoder.end_utt()
        return best.hypstr.split() if (best := decoder.hyp()) else []

    return transcribe


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", help="names, folders or pocketsphinx; the first is the baseline")
    parser.add_argument("--test", required=True, help="a manifest of sentences")
    parser.add_argument("--every", type=int, default=5, help="test on every Nth")
    parser.add_argument("--lm", type=Path, required=True)
    args = parser.parse_args()
    clips, language = read_clips(args.test, args.every), LanguageModel.load(args.lm)
    seconds, words = sum(len(clip.samples) for clip in clips) / RATE, sum(len(clip.text.split()) for clip in clips)

    def rows() -> Iterator[list[Any]]:
        first: list[int] = []
        for name in args.models:
            transcribe = pocketsphinx(args.lm) if name == "pocketsphinx" else transcriber(Model.load(name), language)
            began = time.process_time()
            errors = [Errors.of(clip.text.split(), transcribe(clip.samples)).errors for clip in clips]
            first, cpu = first or errors, 1000 * (time.process_time() - began) / seconds
            yield [Path(name).name, 100 * sum(errors) / words, errors_removed(first, errors), cpu]

    print(f"{seconds / 3600:.2f} hours, {words} words\n")
    print_table(["Model", "Word errors, %", "Errors removed, %", "CPU, ms/s"], rows())


if __name__ == "__main__":
    main()

"""Accuracy against signal-to-noise ratio for each compensation, all from one clean-trained model.

The clips of the chosen kinds of noise are dealt into two halves: one to fit and train with, one to test in.
"""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from rtasr import Grammar, Model, storage
from rtasr.audio.manifest import read_corpus
from rtasr.language.compiled import compile_target
from rtasr.search.decoder import Decoder
from rtasr.train.corpus.augment import Conditions
from rtasr.train.corpus.prepare import augmented
from rtasr.train.corpus.shards import Shard
from rtasr.train.corpus.workspace import Workspace
from rtasr.train.gmm.jud import with_jud
from rtasr.train.gmm.recipe import Trainer
from rtasr.train.gmm.stereo import with_stereo
from rtasr.train.pipeline import speech_of
from tools import english
from tools.report import Results, plot, print_table
from tools.scenes import Clip, in_noise, read_clips

SNRS = (40, 20, 10, 5, 0)
MATCHING_ITERATIONS = 4


def accuracy(model: Model, compensation: str, clips: Sequence[Clip]) -> float:
    """Each clip is decoded whole, so that endpointing has no part in it."""
    target = compile_target(Grammar(sorted({clip.text for clip in clips})), model, None)
    decoder, right = Decoder(model, compensation), 0
    search = decoder.viterbi(target.graph)
    for clip in clips:
        decoder.decode(search, model.features.measured(model.features.analyse(clip.samples)))
        best = decoder.n_best(decoder.lattice(search), 1)
        right += [" ".join(target.words[word] for word in one.words) for one in best] == [clip.text]
    return 100 * right / len(clips)


def matched(work: Workspace, model: Model, conditions: Conditions, snr: float) -> Model:
    """Retrained on the same speech and alignments, in this noise at this level."""
    conditions = replace(conditions, snr=(snr, snr), noisy_share=1, speed_range=0)
    (folder := work.folder.parent / "matched").mkdir(exist_ok=True)
    trainer, shards = Trainer(work, english.CLEAN_RECIPE), [Shard(folder, shard.number) for shard in work.shards]
    for clean, noisy in zip(work.shards, shards, strict=True):
        audio, random = [one.audio() for one in work.utterances(clean)], np.random.default_rng(clean.number)
        storage.save(noisy.file("features", True), augmented(audio, model.features, conditions, random))
        for part in ("text", "alignment"):
            shutil.copyfile(clean.file(part), noisy.file(part))
    model = replace(model, acoustics=replace(model.gmm, noise=replace(model.gmm.noise, jud=None)))
    for _ in range(MATCHING_ITERATIONS):
        model = trainer.iterate(shards, english.CLEAN_RECIPE.gaussians, model)
    shutil.rmtree(folder)
    return model


def main() -> None:
    parser = english.training_parser(__doc__)
    parser.add_argument("--test", required=True, help="a manifest of commands; its texts are the phrase list")
    parser.add_argument("--every", type=int, default=2, help="test on every Nth")
    parser.add_argument("--kinds", nargs="+", default=["rain", "helicopter", "chainsaw", "sea_waves"], help="of noise")
    parser.add_argument("--plot", type=Path, default=Path("docs/noise.png"))
    args = parser.parse_args()
    with english.training(args):
        work, clean = english.clean_model(args.corpora, args.work)
        noises = [one for one in read_corpus(args.corpora / "noise") if one.text in args.kinds]
        conditions, clips = Conditions(noises[::2], synthetic=False), read_clips(args.test, args.every)
        tests = {snr: in_noise(clips, [one.audio() for one in noises[1::2]], snr, 0.5) for snr in SNRS}
        stereo = cache(lambda: with_stereo(clean, speech_of(work, clean, True), conditions))
        methods: dict[str, tuple[str, Callable[..., Model]]] = {
            "none": ("none", lambda _: clean),
            "SPLICE": ("splice", lambda _: stereo()),
            "UD": ("ud", lambda _: stereo()),
            "front-end JUD": ("fe-jud", lambda _: stereo()),
            **{
                f"JUD, {count} class{'es' * (count > 1)}": ("jud", lambda _, count=count: with_jud(clean, count))
                for count in (1, 16, 64)
            },
            "stereo JUD, 48 classes": ("stereo-jud", lambda _: stereo()),
            "matched training": ("none", partial(matched, work, clean, conditions)),
        }

        def measure(name: str, snr: int) -> float:
            compensation, model_at = methods[name]
            return accuracy(model_at(snr), compensation, tests[snr])

        results = Results(args.work / "noise.json")
        curves = {name: [results.get(f"{name} {snr}", measure, name, snr) for snr in SNRS] for name in methods}
    header = ["Method", *(f"{snr} dB" for snr in SNRS), "Mean, 20 to 0 dB"]
    print_table(header, [[name, *values, float(np.mean(values[1:]))] for name, values in curves.items()])
    plot(args.plot, SNRS, [curves], "SNR, dB", "accuracy, %")


if __name__ == "__main__":
    main()

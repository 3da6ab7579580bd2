"""Trains the shipped models into WORK/en and WORK/en-neural, and their common ancestor into WORK/en-ml."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from rtasr.acoustic.model import Model
from rtasr.audio.manifest import read_corpus
from rtasr.train.corpus.workspace import Material, Workspace
from rtasr.train.discriminative.iterations import Plan
from rtasr.train.gmm.recipe import Recipe
from rtasr.train.neural.second_pass import Plan as SecondPlan
from rtasr.train.pipeline import Goal, align_shards, base_model, finished
from tools import english
from tools.train_second_pass import two_passes

MPE = Goal(plan=Plan("mpe", iterations=6))
NEURAL = Goal("cnn", network={"epochs": 10, "width": 384})


def neural(work: Workspace, base: Model, corpora: Path, folder: Path) -> Model:
    """It hears the model-labelled speech too, and makes its own noisy copies."""
    speech = [*work.material.corpora, read_corpus(corpora / english.LABELLED)]
    wider = Workspace(folder, replace(work.material, corpora=speech, copies=0, g2p_from=work.folder), work.features)
    align = partial(align_shards, wider, wider.shards + wider.held_out)
    aligned = wider.run_steps("aligned", lambda: replace(base), [("align", align)])
    return replace(finished(wider, aligned, NEURAL), words_from="en")


def main() -> None:
    args = english.training_parser(__doc__).parse_args()
    with english.training(args):
        corpora, recipe = [read_corpus(args.corpora / name) for name in english.CORPORA], Recipe()
        material = Material(corpora, english.cmudict(), english.conditions(args.corpora), guessing=True)
        work = Workspace(args.work / "training", material, recipe.features, recipe)
        english.export(base := base_model(work, recipe), args.work / "en-ml")
        two_passes(finished(work, base, MPE), args.corpora, args.work / "second-pass", SecondPlan(), args.work / "en")
        english.export(neural(work, base, args.corpora, args.work / "network"), args.work / "en-neural")


if __name__ == "__main__":
    main()

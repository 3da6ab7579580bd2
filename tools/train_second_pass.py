"""Trains a model's second pass, or trains on from the one that it has, and writes the result to WORK/model."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from rtasr.acoustic.model import Model
from rtasr.audio.manifest import read_corpus
from rtasr.language.vocabulary import vocabulary
from rtasr.train.calibration.fit import calibrated
from rtasr.train.calibration.open_vocabulary import with_open_vocabulary
from rtasr.train.corpus.workspace import Material, Step, Workspace
from rtasr.train.neural.second_pass import Plan, with_second_pass
from rtasr.train.neural.vad import with_vad
from rtasr.train.pipeline import align_shards
from tools import english

MOST_REPEATS = 500  # of one text
CREMA_EVERY = 3  # it has only twelve sentences


def workspace(model: Model, corpora: Path, folder: Path) -> Workspace:
    speech = [read_corpus(corpora / name) for name in (*english.CORPORA, english.LABELLED)]
    speech.append(read_corpus(corpora / "crema")[::CREMA_EVERY])
    words, conditions = vocabulary(model), english.home_conditions(corpora)
    material = Material(
        speech, words.lexicon, conditions, 0, most_repeats=MOST_REPEATS, guessing=True, g2p_from=words.folder
    )
    return Workspace(folder, material, model.features)


def unreliable(corpora: Path) -> set[Path]:
    """Clips whose text is a learner's prompt, or a model's guess."""
    return {one.path for name in ("speechocean762", english.LABELLED) for one in read_corpus(corpora / name)}


def two_passes(model: Model, corpora: Path, folder: Path, plan: Plan, out: Path) -> None:
    """`out` gets each round's network too, with the confidence that the model had before."""
    work = workspace(model, corpora, folder)
    vad: list[Step] = [] if model.second_pass else [("VAD at home", partial(with_vad, work, rounds=1, at_home=True))]
    steps: list[Step] = [
        ("align", partial(align_shards, work, work.shards + work.held_out)),
        *vad,
        ("second pass", partial(with_second_pass, work=work, plan=plan, keep=partial(english.export, folder=out))),
        ("open vocabulary", partial(with_open_vocabulary, work=work, also=english.command_words())),
        ("confidence", partial(calibrated, work=work, unreliable=unreliable(corpora))),
    ]
    start = replace(model, skip_words=english.SKIP_WORDS, weak_words=english.WEAK_WORDS)
    english.export(work.run_steps(f"two-passes.{plan.seed}", lambda: start, steps), out)


def main() -> None:
    parser = english.training_parser(__doc__)
    parser.add_argument("--model", help="a shipped model's name or a folder (default: en)")
    parser.add_argument("--epochs", type=float, default=Plan.epochs)
    parser.add_argument("--rate", type=float, default=Plan.rate, help="the peak learning rate")
    parser.add_argument("--seed", type=int, default=1, help="a new one for each further run, to get new examples")
    args = parser.parse_args()
    with english.training(args):
        plan = Plan(args.epochs, rate=args.rate, seed=args.seed)
        two_passes(Model.load(args.model), args.corpora, args.work / "second-pass", plan, args.work / "model")


if __name__ == "__main__":
    main()

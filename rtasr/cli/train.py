from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path

from rtasr.acoustic.model import Model, shipped
from rtasr.audio.manifest import Utterance, read_corpus
from rtasr.cli.output import note, note_unused
from rtasr.cli.workers import add_workers, workers
from rtasr.features.config import FeatureConfig
from rtasr.language.lexicon import Lexicon, read_entries
from rtasr.language.vocabulary import vocabulary
from rtasr.storage import require
from rtasr.train.corpus.augment import Conditions
from rtasr.train.corpus.words import WHOLE_WORD_COPIES, WHOLE_WORD_RECIPE, whole_word_lexicon
from rtasr.train.corpus.workspace import Material
from rtasr.train.discriminative.criteria import CRITERIA
from rtasr.train.discriminative.iterations import Plan
from rtasr.train.discriminative.selection import METHODS, parse_methods
from rtasr.train.gmm.recipe import Recipe
from rtasr.train.pipeline import SCORERS, Goal, train


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "corpora",
        nargs="+",
        metavar="MANIFEST",
        help="a manifest, a Kaldi data directory, or a folder with a folder for each word",
    )
    parser.add_argument("--out", required=True, type=Path, metavar="DIR", help="for the model; run again to resume")
    words = parser.add_argument_group("words")
    words.add_argument(
        "--lexicon", metavar="FILE", help="`word PHONE ...` lines (the English one, or none for folders of words)"
    )
    words.add_argument("--whole-words", action="store_true", help="a model of each word, with no lexicon")
    words.add_argument("--language", default="", help="whose rules spell out numbers with your lexicon, such as de")
    words.add_argument("--guess", action="store_true", help="guess unknown words, and do not skip their utterances")
    data = parser.add_argument_group("data")
    data.add_argument(
        "--noise", action="append", default=[], metavar="PATH", help="recordings to mix in: a file, folder or manifest"
    )
    data.add_argument("--rooms", action="append", default=[], metavar="PATH", help="impulse responses, likewise")
    data.add_argument("--copies", type=int, help="noisy and reverberant copies of each utterance (2; whole words 8)")
    data.add_argument(
        "--held-out", type=float, default=0.1, metavar="SHARE", help="of the speakers, for calibration (0.1)"
    )
    model = parser.add_argument_group("model")
    model.add_argument("--features", choices=["mfcc", "plp"], default="mfcc", help="JUD needs mfcc")
    model.add_argument("--states", type=int, help="tied states, at most (2000)")
    model.add_argument("--gaussians", type=int, help="in a state, at most (16)")
    model.add_argument("--transform", choices=["hlda", "lda", "none"], help="(hlda)")
    model.add_argument("--no-mllt", dest="mllt", action="store_false", default=None)
    model.add_argument(
        "--baum-welch",
        action="store_true",
        default=None,
        help="throughout; by default Viterbi training follows the flat start",
    )
    model.add_argument("--soft-tying", action="store_true", default=None)
    model.add_argument("--scorer", choices=SCORERS, default="gmm")
    model.add_argument("--epochs", type=int, default=10, help="of a network (10)")
    model.add_argument("--width", type=int, default=384, help="of a network's layers (384)")
    model.add_argument(
        "--criterion", choices=["ml", *CRITERIA], default="ml", help="to go on with after maximum likelihood"
    )
    model.add_argument("--selection", default="", metavar="A+B", help=f"of data for it: {', '.join(METHODS)}")
    model.add_argument("--iterations", type=int, default=Plan.iterations, help=f"of it, at most ({Plan.iterations})")
    add_workers(parser)


def recordings(paths: list[str]) -> list[Utterance]:
    return [utterance for path in paths for utterance in read_corpus(path, needs_text=False)]


def run(args: Namespace) -> None:
    require(
        0 <= args.held_out <= 0.5 and 0 <= (args.copies or 0) <= 50, "--held-out must be 0 to 0.5, and --copies 0 to 50"
    )
    require(
        min(args.epochs, args.iterations) > 0 and 48 <= args.width <= 2048,
        "--epochs and --iterations must be positive, and --width 48 to 2048",
    )
    require(args.criterion != "ml" or not args.selection, "--selection goes with a discriminative --criterion")
    require(not (args.whole_words and args.lexicon), "whole-word models take no --lexicon")
    if args.scorer not in SCORERS[2:]:
        note_unused(args, f"with --scorer {args.scorer}", "epochs", "width")
    if args.criterion == "ml":
        note_unused(args, "with --criterion ml", "iterations")
    if not args.lexicon or args.lexicon in shipped():
        note_unused(args, "without a --lexicon of your own", "language")
    plan = None if args.criterion == "ml" else Plan(args.criterion, parse_methods(args.selection), args.iterations)
    goal = Goal(args.scorer, plan, {"epochs": args.epochs, "width": args.width} if args.scorer in SCORERS[2:] else {})
    corpora, features = [read_corpus(source) for source in args.corpora], FeatureConfig(args.features)
    by_folder = all(one.speaker == "" for corpus in corpora for one in corpus)
    recipe, copies, g2p_from = Recipe(), 2, None
    if args.whole_words or (by_folder and not args.lexicon):
        lexicon = whole_word_lexicon([one for corpus in corpora for one in corpus], features)
        note_unused(args, "on whole-word models", "guess")
        recipe, copies = WHOLE_WORD_RECIPE, WHOLE_WORD_COPIES
    elif args.lexicon and args.lexicon not in shipped():
        lexicon = Lexicon.build(read_entries(args.lexicon), args.language)
    else:
        english = vocabulary(Model.load(args.lexicon))
        lexicon, g2p_from = english.lexicon, english.folder
    names = ("states", "gaussians", "transform", "mllt", "baum_welch", "soft_tying")
    recipe = replace(
        recipe, features=features, **{name: value for name in names if (value := getattr(args, name)) is not None}
    )
    conditions = Conditions(recordings(args.noise), recordings(args.rooms))
    material = Material(
        corpora,
        lexicon,
        conditions,
        copies if args.copies is None else args.copies,
        args.held_out,
        guessing=args.guess,
        g2p_from=g2p_from,
    )
    with workers(args):
        train(args.out, material, recipe, goal)
    note(f"done: use it with --model {args.out}; {args.out / 'work'} is needed only to train further")

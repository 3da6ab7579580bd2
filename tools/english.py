"""The English training material: a folder with a manifest folder for each corpus, as docs/training.md lists them."""

import re
import shutil
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from logging import INFO, basicConfig
from pathlib import Path
from typing import Any

from rtasr.acoustic.model import G2P_FILE, LEXICON_FILE, Model
from rtasr.audio.manifest import read_corpus
from rtasr.cli.workers import add_workers, workers
from rtasr.language.lexicon import Lexicon, read_entries
from rtasr.language.vocabulary import vocabulary
from rtasr.train.corpus.augment import Conditions
from rtasr.train.corpus.workspace import Material, Workspace
from rtasr.train.gmm.recipe import Recipe, Trainer

CORPORA = ("librispeech", "commonvoice", "commonvoice_v1", "speechocean762", "an4", "arctic", "speech_commands")
LABELLED = "commonvoice_labelled"  # by tools.label_speech; only the networks hear it
HOME = ("home_noise", "music")
SKIP_WORDS = ["please", "can you", "could you", "would you", "thanks", "thank you", "um", "uh", "er", "ah"]
WEAK_WORDS = ["a", "an", "the"]
SUBSET_EVERY = 8
SUBSET_RECIPE = Recipe(states=800, gaussians=8)
CLEAN_RECIPE = Recipe(states=800, gaussians=8, adaptive=False)


def training_parser(description: str | None) -> ArgumentParser:
    parser = ArgumentParser(description=description)
    parser.add_argument("corpora", type=Path, help=f"holds the folders {', '.join(CORPORA)}, noise and rooms")
    parser.add_argument("--work", type=Path, required=True, help="for checkpoints and results; run again to resume")
    add_workers(parser)
    return parser


@contextmanager
def training(args: Namespace) -> Iterator[None]:
    basicConfig(level=INFO, format="%(message)s")
    args.work.mkdir(parents=True, exist_ok=True)
    with workers(args):
        yield


def cmudict() -> Lexicon:
    from pocketsphinx import get_model_path

    return Lexicon.build(read_entries(Path(get_model_path(), "en-us", "cmudict-en-us.dict")), "en")


def command_words() -> list[str]:
    """What people say to devices, which books seldom have: the words of Home Assistant's English sentences."""
    from home_assistant_intents import get_intents

    known: Any = get_intents("en")
    groups = [group for intent in known["intents"].values() for group in intent["data"]]
    templates = [*known["expansion_rules"].values(), *(text for group in groups for text in group["sentences"])]
    return sorted(set(re.findall(r"[a-z']{3,}", re.sub(r"[<{].*?[>}]", " ", " ".join(templates)))))


def conditions(corpora: Path) -> Conditions:
    return Conditions(read_corpus(corpora / "noise"), read_corpus(corpora / "rooms"))


def home_conditions(corpora: Path) -> Conditions:
    """With a home's noises and music, less every third recording, on which false commands are counted."""
    home = [one for name in HOME for place, one in enumerate(read_corpus(corpora / name)) if place % 3 != 2]
    return Conditions([*read_corpus(corpora / "noise"), *home], read_corpus(corpora / "rooms"))


def export(model: Model, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    model.save(folder)
    for name in () if model.words_from else (LEXICON_FILE, G2P_FILE):
        shutil.copyfile(model.folder / name, folder / name)


def subset(corpora: Path, folder: Path, recipe: Recipe, copies: int) -> Workspace:
    """Every eighth utterance, about four hours, with the shipped lexicon."""
    speech = [read_corpus(corpora / name)[::SUBSET_EVERY] for name in CORPORA]
    words = vocabulary(Model.load())
    material = Material(speech, words.lexicon, conditions(corpora), copies, guessing=True, g2p_from=words.folder)
    return Workspace(folder, material, recipe.features, recipe)


def clean_model(corpora: Path, work: Path) -> tuple[Workspace, Model]:
    """A maximum-likelihood model that has heard no added noise."""
    workspace = subset(corpora, work / "clean", CLEAN_RECIPE, 0)
    return workspace, Trainer(workspace, CLEAN_RECIPE).run()

"""Word errors before and after `rtasr adapt`, for the held-out learners and children of speechocean762.

Each speaker's every fourth sentence is the test, decoded with a bigram of all the corpus's prompts: like a
grammar, it knows what may be said.
"""

import shutil
from pathlib import Path

from rtasr import LanguageModel, Model
from rtasr.audio.manifest import Utterance, read_corpus
from rtasr.train.adapt import adapt
from rtasr.train.corpus.prepare import hold_out, transcript_tokens
from rtasr.train.corpus.workspace import Material
from rtasr.train.discriminative.heldout import Errors
from tools import english
from tools.compare_dictation import transcriber
from tools.report import Results, errors_removed

TESTED = 1  # of each four sentences; the priors were chosen on the first


def errors_of(said: list[Utterance], language: LanguageModel, folder: Path) -> list[list[int]]:
    """For each test sentence: its words, and the errors before and after."""
    shutil.rmtree(folder, ignore_errors=True)
    adapt(Model.load(), [one for place, one in enumerate(said) if place % 4 != TESTED], folder)
    models = [transcriber(model, language) for model in (Model.load(), Model.load(folder))]
    tests = [(transcript_tokens(one.text), one.audio()) for one in said[TESTED::4]]
    return [[len(words), *(Errors.of(words, model(audio)).errors for model in models)] for words, audio in tests]


def main() -> None:
    args = english.training_parser(__doc__).parse_args()
    corpus, rows = read_corpus(args.corpora / "speechocean762"), []
    language, held = LanguageModel.estimate((one.text for one in corpus), 2), hold_out([corpus], Material.held_out)[1]
    with english.training(args):
        results, speakers = Results(args.work / "adaptation.json"), sorted({one.speaker for one in held})
        for speaker in speakers:
            said = [one for one in held if one.speaker == speaker]
            rows += results.get(speaker, errors_of, said, language, args.work / "adapted")
    words, before, after = zip(*rows, strict=True)
    print(f"{len(speakers)} speakers, {sum(words)} words: {sum(before)} errors before, {sum(after)} after")
    print(f"errors removed, %: {errors_removed(before, after)}")


if __name__ == "__main__":
    main()

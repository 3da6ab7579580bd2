"""Word errors by iteration for each discriminative criterion, data selection and combination of models.

It trains on every eighth utterance of the corpus. The test set is decoded once, with the maximum-likelihood model;
each trained model then rescores those lattices. Held-out training speakers choose each method's iteration.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from rtasr import LanguageModel, Model
from rtasr.acoustic.blend import blend
from rtasr.audio.manifest import read_corpus
from rtasr.ext.train.arcs import rescore
from rtasr.language.compiled import compile_target
from rtasr.offline import HYPOTHESES
from rtasr.search.combination import METHODS, Opinion
from rtasr.search.decoder import Decoder, Lattice
from rtasr.train.corpus.prepare import transcript_tokens
from rtasr.train.discriminative.criteria import CRITERIA
from rtasr.train.discriminative.heldout import Errors
from rtasr.train.discriminative.iterations import Plan, iterations
from rtasr.train.discriminative.lattices import Unigram
from rtasr.train.discriminative.selection import parse_methods
from tools import english
from tools.report import Results, errors_removed, plot, print_table

BOOSTING = ("ul", "fl", "ifl", "ifl+impe")
SELECTIONS = ("us", "usv", "ps", "psv", "sps", "fs", "fsv", "psv+fsv")
COMBINED = ("mpe", "msfa", "bmmi")
HELD_OUT_UTTERANCES = 150


class Lattices:
    def __init__(self, model: Model, language: LanguageModel, utterances: Sequence[Any]) -> None:
        self.decoder, self.target = Decoder(model), compile_target(language, model, None)
        search, self.takes = self.decoder.viterbi(self.target.graph, self.target.ngrams), []
        for utterance in utterances:
            environment = model.features.measured(model.features.analyse(utterance.audio()))
            self.decoder.decode(search, environment)
            self.takes.append((transcript_tokens(utterance.text), environment, self.decoder.lattice(search)))

    def opinions(self, model: Model, wanted: int) -> Iterator[list[Opinion]]:
        """For each utterance: one, or none if the first pass found no path."""
        scorer = model.scorer()
        for _, environment, lattice in self.takes:
            if lattice:
                scorer.adapt(environment)
                lattice = Lattice(lattice.segments.copy(), lattice.links)
                lattice.segments["acoustic"] = rescore(scorer, lattice.segments)
            yield [self.decoder.n_best(lattice, wanted, self.target.ngrams)] if lattice else []

    def errors(self, models: Sequence[Model], method: str | None = None) -> list[int]:
        each = zip(*(self.opinions(model, HYPOTHESES if method else 1) for model in models), strict=True)
        together = ([opinion for opinions in found for opinion in opinions] for found in each)
        heard = [METHODS[method or "posteriors"](opinions) if opinions else [] for opinions in together]
        spelled = [[self.target.words[word] for word in words] for words in heard]
        return [Errors.of(take[0], words).errors for take, words in zip(self.takes, spelled, strict=True)]


def main() -> None:
    parser = english.training_parser(__doc__)
    parser.add_argument("--test", required=True, help="a manifest of sentences")
    parser.add_argument("--every", type=int, default=5, help="test on every Nth")
    parser.add_argument("--lm", required=True, help="an ARPA model whose text is not from the test")
    parser.add_argument("--iterations", type=int, default=4)
    parser.add_argument("--plot", type=Path, default=Path("docs/training.png"))
    args = parser.parse_args()
    with english.training(args):
        work, start = english.clean_model(args.corpora, args.work)
        language, results = LanguageModel.load(args.lm), Results(args.work / "training.json")
        test = Lattices(start, language, read_corpus(args.test)[:: args.every])
        held_out = Lattices(start, language, work.utterances(work.held_out[0])[:HELD_OUT_UTTERANCES])
        unigram, words = Unigram(work.shards + work.held_out), sum(len(take[0]) for take in test.takes)
        first, curves, chosen, rows = results.get("ml", test.errors, [start]), {}, {}, []
        for name in (*CRITERIA, *(f"mpe+{selection}" for selection in SELECTIONS + BOOSTING)):
            criterion, _, selection = name.partition("+")
            plan = Plan(criterion, parse_methods(selection), args.iterations)
            models = dict(enumerate(iterations(start, work.shards, plan, unigram), 1))
            errors = {step: results.get(f"{name} {step}", test.errors, [models[step]]) for step in models}
            best = min((sum(results.get(f"{name} {i} held out", held_out.errors, [models[i]])), i) for i in models)[1]
            curves[name], chosen[name] = [100 * sum(one) / words for one in (first, *errors.values())], models[best]
            rows.append([name, *curves[name][1:], best, errors_removed(first, errors[best])])
        print(f"Maximum likelihood: {100 * sum(first) / words:.1f}% of {words} words wrong\n")
        print_table(["Method", *models, "Chosen", "Errors removed, %"], rows)
        together = [chosen[name] for name in COMBINED]
        combined = {method: results.get(method, test.errors, together, method) for method in METHODS}
        combined["scores"] = results.get("scores", test.errors, [blend(together)])
    rows = [[name, 100 * sum(errors) / words, errors_removed(first, errors)] for name, errors in combined.items()]
    print_table([f"Combination of {', '.join(COMBINED)}", "Word errors, %", "Errors removed, %"], rows)
    groups = (CRITERIA, *(["mpe", *(f"mpe+{name}" for name in names)] for names in (SELECTIONS, BOOSTING)))
    panels = [{name: curves[name] for name in group} for group in groups]
    plot(args.plot, range(args.iterations + 1), panels, "iteration", "word errors, %")


if __name__ == "__main__":
    main()

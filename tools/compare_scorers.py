"""Accuracy, CPU and size of each kind of scorer, trained alike on every eighth utterance."""

from pathlib import Path
from typing import Any

from rtasr import Model, Recognizer, storage
from rtasr.train.pipeline import SCORERS, Goal, base_model, goal_steps
from tools import english
from tools.report import Results, print_table
from tools.scenes import forced_accuracy, in_noise, read_clips, read_noises

NETWORK = {"epochs": 3, "width": 256}


def main() -> None:
    parser = english.training_parser(__doc__)
    parser.add_argument("--test", required=True, help="a manifest of commands; its texts are the phrase list")
    parser.add_argument("--noise", required=True, help="recordings to test in")
    args = parser.parse_args()
    clips = read_clips(args.test)
    noisy, phrases = in_noise(clips, read_noises(args.noise), 10), sorted({clip.text for clip in clips})

    def measure(model: Model) -> list[Any]:
        recognizer = Recognizer(phrases, model=model, threshold=0)
        storage.save(path := Path(args.work, "acoustics.npz"), model.acoustics)
        accuracy, cpu = forced_accuracy(recognizer, noisy)
        return [forced_accuracy(recognizer, clips)[0], accuracy, f"{cpu:.2f}", path.stat().st_size / 1e6]

    def trained(scorer: str) -> list[Any]:
        goal = Goal(scorer, network=NETWORK if scorer in SCORERS[2:] else {})
        return measure(work.run_steps(goal.name, lambda: base, goal_steps(work, goal)))

    with english.training(args):
        work = english.subset(args.corpora, args.work / "noisy", english.SUBSET_RECIPE, 1)
        base, results = base_model(work, english.SUBSET_RECIPE), Results(args.work / "scorers.json")
        rows = [[scorer, *results.get(scorer, trained, scorer)] for scorer in SCORERS]
    print_table(["Scorer", "Clean, %", "10 dB, %", "CPU, ms/s", "MB"], rows)


if __name__ == "__main__":
    main()

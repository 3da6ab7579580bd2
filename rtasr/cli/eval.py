import json
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable
from typing import Any

import numpy as np
from tqdm import tqdm

from rtasr.audio.manifest import Utterance, read_corpus
from rtasr.cli import options
from rtasr.cli.output import note, note_guesses
from rtasr.evaluation import Report, evaluate
from rtasr.recognizer import Recognizer
from rtasr.storage import require

CONFUSIONS_SHOWN = 20


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "manifest", metavar="MANIFEST", help="recordings; a text that is empty or not in the target means no command"
    )
    options.add_recognizer(parser)
    parser.add_argument("--json", action="store_true", help="print one object")
    parser.add_argument("--plot", metavar="FILE", help="draw misses against false alarms, as PNG, SVG or PDF")


def run(args: Namespace) -> int:
    figure = _new_figure() if args.plot else None  # first, so that a missing library costs no wait
    utterances, target = read_corpus(args.manifest), options.target_of(args)
    recognizer = Recognizer(target, **options.recognizer_options(args))
    note_guesses(recognizer.guessed)
    report = evaluate(recognizer, target, _shown(utterances))
    for failure in report.failures:
        note(f"skipped {failure}")
    require(report.clips, "none of the recordings can be read")
    summary = report.summary()
    print(json.dumps(summary, ensure_ascii=False) if args.json else _table(summary))
    if figure:
        recognizer.threshold = 0
        _plot(figure, evaluate(recognizer, target, _shown(utterances)), summary, args.threshold)
        figure.savefig(args.plot)
    return int(bool(report.failures))


def _shown(utterances: list[Utterance]) -> Iterable[Utterance]:
    return tqdm(utterances, unit="clip", leave=False, disable=None)


def _table(summary: dict[str, Any]) -> str:
    lines = [
        "accuracy      {accuracy:.1f}% of {clips} clips",
        "missed        {missed:.1f}% of {commands} with a command",
        "word errors   {word_errors:.1f}%",
        "false alarms  {false_alarms} in {hours:.3f} h: {false_alarms_per_hour:.1f} an hour",
    ]
    confusions = ["{count:6}  {said} -> {heard}".format_map(one) for one in summary["confusions"][:CONFUSIONS_SHOWN]]
    return "\n".join(
        [
            *(line.format_map(summary) for line in lines),
            "confusions" if confusions else "confusions    none",
            *confusions,
        ]
    )


def _new_figure() -> Any:
    from matplotlib.figure import Figure

    return Figure(figsize=(6, 4), layout="constrained")


def _plot(figure: Any, everything: Report, chosen: dict[str, Any], threshold: float) -> None:
    curve = [everything.summary(point) for point in 1 / (1 + np.exp(-np.linspace(-5, 9, 57)))]
    axes = figure.add_subplot(xlabel="false alarms an hour", ylabel="commands missed, %")
    axes.plot([one["false_alarms_per_hour"] for one in curve], [one["missed"] for one in curve])
    axes.plot(chosen["false_alarms_per_hour"], chosen["missed"], "o", label=f"threshold {threshold:g}")
    axes.grid()
    axes.legend()

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from tqdm import tqdm

from rtasr.audio.manifest import Utterance, read_corpus
from rtasr.audio.mixing import NoiseMixer
from rtasr.cli import options
from rtasr.cli.output import note, note_guesses
from rtasr.evaluation import Report, evaluate
from rtasr.recognizer import Recognizer
from rtasr.storage import require

CONFUSIONS_SHOWN = 20
THRESHOLDS = 1 / (1 + np.exp(-np.linspace(-5, 9, 57)))
LABELLED_THRESHOLDS = (0.01, 0.1, 0.3, 0.7, 0.9, 0.99)


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "manifest", metavar="MANIFEST", help="recordings; a text that is empty or not in the target means no command"
    )
    options.add_recognizer(parser)
    parser.add_argument("--json", action="store_true", help="print one object")
    parser.add_argument("--plot", metavar="FILE", help="draw misses against false alarms, as PNG, SVG or PDF")
    parser.add_argument("--noise", action="append", metavar="PATH", help="to mix in: a file, folder or manifest")
    parser.add_argument(
        "--snr", type=float, nargs="+", action="extend", metavar="DB", help="measure again in that noise at each"
    )


def run(args: Namespace) -> int:
    require(bool(args.noise) == bool(args.snr), "--noise and --snr go together")
    figure = _new_figure() if args.plot else None  # first, so that a missing library costs no wait
    utterances, target = read_corpus(args.manifest), options.target_of(args)
    noises = [one.audio() for path in args.noise or () for one in read_corpus(path, needs_text=False)]
    recognizer = Recognizer(target, **options.recognizer_options(args))
    note_guesses(recognizer.guessed)

    def measure(snr: float | None) -> Report:
        return evaluate(recognizer, target, _shown(utterances), None if snr is None else NoiseMixer(noises, snr))

    report = measure(None)
    for failure in report.failures:
        note(f"skipped {failure}")
    require(report.clips, "none of the recordings can be read")
    summary, noisy = report.summary(), [{"snr": snr} | measure(snr).summary() for snr in args.snr or ()]
    print(json.dumps(summary | {"in_noise": noisy}, ensure_ascii=False) if args.json else _table(summary, noisy))
    if figure:
        recognizer.threshold = 0
        axes = figure.add_subplot(xlabel="false alarms an hour", ylabel="commands missed, %")
        for chosen in (summary, *noisy):
            _plot(axes, measure(chosen.get("snr")), chosen, args.threshold)
        axes.grid()
        axes.legend(title="numbers are thresholds")
        figure.savefig(args.plot)
    return int(bool(report.failures))


def _shown(utterances: list[Utterance]) -> Iterable[Utterance]:
    return tqdm(utterances, unit="clip", leave=False, disable=None)


def _table(summary: dict[str, Any], noisy: Sequence[dict[str, Any]]) -> str:
    forms = [
        "accuracy      {accuracy:.1f}% of {clips} clips",
        "missed        {missed:.1f}% of {commands} with a command",
        "word errors   {word_errors:.1f}%",
        "false alarms  {false_alarms} in {hours:.3f} h: {false_alarms_per_hour:.1f} an hour",
    ]
    lines = [form.format_map(summary) for form in forms]
    lines += ["confusions" if summary["confusions"] else "confusions    none"]
    lines += map("{count:6}  {said} -> {heard}".format_map, summary["confusions"][:CONFUSIONS_SHOWN])
    if len(summary["confusions"]) > CONFUSIONS_SHOWN:
        lines += [f"        and {len(summary['confusions']) - CONFUSIONS_SHOWN} more"]
    if summary["errors"]:
        lines += ["errors", *map("  {file}: {said} -> {heard} ({reason})".format_map, summary["errors"])]
    if noisy:
        lines += ["in noise      accuracy   missed   false alarms"]
        lines += map("{snr:6g} dB{accuracy:12.1f}%{missed:8.1f}%{false_alarms:15}".format_map, noisy)
    return "\n".join(lines)


def _new_figure() -> Any:
    from matplotlib.figure import Figure

    return Figure(figsize=(6, 4), layout="constrained")


def _plot(axes: Any, everything: Report, chosen: dict[str, Any], threshold: float) -> None:
    def point(summary: dict[str, Any]) -> tuple[float, float]:
        return summary["false_alarms_per_hour"], summary["missed"]

    label = f"{chosen['snr']:g} dB" if "snr" in chosen else "as recorded"
    curve = np.array([point(everything.summary(one)) for one in sorted([*THRESHOLDS, *LABELLED_THRESHOLDS])])
    colour = axes.plot(*curve.T, label=label)[0].get_color()
    marks: dict[tuple[float, float], list[float]] = {point(chosen): [threshold]}
    for one in LABELLED_THRESHOLDS:  # those that fall on one point share a label
        marks.setdefault(point(everything.summary(one)), []).append(one)
    for place, values in marks.items():
        text = "–".join(f"{value:g}" for value in sorted({min(values), max(values)}))
        axes.plot(*place, "o" if place == point(chosen) else ".", color=colour)
        axes.annotate(text, place, (2, 4), textcoords="offset points", rotation=60, color=colour, fontsize="small")

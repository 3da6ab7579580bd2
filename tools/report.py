"""Results that are computed once and kept, and their tables, plots and confidence intervals."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rtasr import storage

RESAMPLES = 2000


class Results:
    """A JSON file of named results, so that an interrupted comparison carries on where it stopped."""

    def __init__(self, path: Path) -> None:
        self.path, self.known = path, json.loads(path.read_text()) if path.exists() else {}

    def get(self, name: str, compute: Callable[..., Any], *arguments: Any) -> Any:
        if name not in self.known:
            self.known[name] = compute(*arguments)
            with storage.replacing(self.path) as file:
                file.write(json.dumps(self.known).encode())
        return self.known[name]


def print_table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> None:
    """As Markdown, a row as soon as it is known."""

    def show(cells: Sequence[object]) -> None:
        print(
            "|", " | ".join(f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True
        )

    show(header)
    show(["---"] * len(header))
    for row in rows:
        show(row)
    print()


def plot(path: Path, ticks: Sequence[object], panels: Sequence[Mapping[str, Sequence[float]]], x: str, y: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(2 + 4 * len(panels), 4), layout="constrained")
    for axes, curves in zip(figure.subplots(1, len(panels), sharey=True, squeeze=False)[0], panels, strict=True):
        for name, values in curves.items():
            axes.plot(list(map(str, ticks)), values, marker=".", label=name)
        axes.set(xlabel=x, ylabel=y)
        axes.grid()
        axes.legend(fontsize="small")
    figure.savefig(path, dpi=80)


def errors_removed(before: Sequence[int], after: Sequence[int]) -> str:
    """The share of errors, with its 95% interval by a paired bootstrap over the utterances."""
    errors = np.array([before, after])
    drawn = errors[:, np.random.default_rng(0).integers(len(before), size=(RESAMPLES, len(before)))].sum(axis=2)
    low, high = np.percentile(100 * (1 - drawn[1] / np.maximum(drawn[0], 1)), [2.5, 97.5])
    return f"{100 * (1 - errors[1].sum() / max(errors[0].sum(), 1)):.1f} ({low:.1f} to {high:.1f})"

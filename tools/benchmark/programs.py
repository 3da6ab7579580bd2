"""The time and memory of whole programs: starting, compiling, long files, and training."""

import compileall
import shutil
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import rtasr
from tests.train.toy_language import write_corpus
from tools.benchmark.jobs import PHRASES, Jobs
from tools.report import print_table

RTASR = [sys.executable, "-m", "rtasr"]
# A child's peak memory starts at its parent's, so a small go-between starts it.
GO_BETWEEN = """
import os, sys, time
began = time.perf_counter()
quiet = [(os.POSIX_SPAWN_OPEN, number, os.devnull, os.O_WRONLY, 0) for number in (1, 2)]
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet), 0)
size = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(time.perf_counter() - began, usage.ru_utime + usage.ru_stime, size / 2**20)
sys.exit(bool(status))
"""


class Cost(NamedTuple):
    seconds: float
    cpu: float
    megabytes: float


def cost(command: Sequence[object], runs: int = 1) -> Cost:
    """Of the fastest run."""
    line = [sys.executable, "-S", "-c", GO_BETWEEN, *map(str, command)]
    return min(Cost(*map(float, subprocess.check_output(line).split())) for _ in range(runs))


def start(jobs: Jobs) -> None:
    def python(code: str) -> list[str]:
        return [sys.executable, "-c", code]

    def beyond_numpy(command: Sequence[object], runs: int) -> list[object]:
        found = cost(command, runs)
        return [round(1000 * (found.seconds - numpy.seconds)), found.megabytes - numpy.megabytes]

    def rows() -> Iterator[list[object]]:
        ready = f"import rtasr; r = rtasr.Recognizer({PHRASES}"
        fed = f"); r.feed(open({str(jobs.file(10))!r}, 'rb').read()[44:])"
        yield ["Python, 10 phrases", *beyond_numpy(python(ready + ")"), 20)]
        yield ["the same, and 10 s of commands", *beyond_numpy(python(ready + fed), 10)]
        yield ["Python, 10 phrases, en-neural", *beyond_numpy(python(ready + ", model='en-neural')"), 10)]
        yield [
            "PocketSphinx, no grammar yet",
            *beyond_numpy(python("import numpy, pocketsphinx as p; p.Decoder(lm=None)"), 5),
        ]
        for name, arguments in jobs.arguments.items():
            shutil.rmtree(jobs.folder / "cache", ignore_errors=True)
            command = [*RTASR, "decode", jobs.file(0), *arguments]
            yield [
                f"`rtasr decode`, {name}",
                *beyond_numpy(command, 1 if name in ("10,000 phrases", "dictation") else 5),
            ]
            if (jobs.folder / "cache").exists():
                yield ["the same again, from the cache", *beyond_numpy(command, 2)]

    compileall.compile_dir(rtasr.__path__[0], quiet=1)  # as installing does
    numpy = cost(python("import numpy"), 20)
    print_table(["Beyond `import numpy`", "ms", "Peak MiB"], rows())


def scaling(jobs: Jobs) -> None:
    def row(name: str) -> list[object]:
        none, short, long = (cost([*RTASR, "decode", jobs.file(s), *jobs.arguments[name]], 3) for s in (0, 600, 6000))
        return [name, (long.cpu - none.cpu) / (short.cpu - none.cpu), short.megabytes, long.megabytes]

    header = ["`rtasr decode`, 10 and 100 minutes", "Times the CPU", "Peak MiB, 10", "Peak MiB, 100"]
    print_table(header, map(row, ("10 phrases", "4 keywords")))


def training(jobs: Jobs) -> None:
    """On the tests' made-up language. A stage lasts from its line in the log to the next stage's."""
    corpus = write_corpus(jobs.folder / "corpus", 20, 40)
    command = [*RTASR, "train", corpus, "--lexicon", corpus / "lexicon.txt", "--out", jobs.folder / "model"]
    spent, stage, last = Counter[str](), "features", time.perf_counter()
    with subprocess.Popen(
        [*map(str, command), "--criterion=mpe", "--iterations=2"], stderr=subprocess.PIPE, text=True
    ) as run:
        for line in run.stderr or ():
            spent[stage], last = spent[stage] + round(1000 * (time.perf_counter() - last)), time.perf_counter()
            stage = line.strip().rpartition(": ")[2] if " step " in line else stage
    if run.returncode:
        raise RuntimeError("training failed")
    print_table(["Training on 800 utterances", "s"], [[name, ms / 1000] for name, ms in spent.items()])

"""Counts the aarch64 instructions of a whole recognizer, Python included, under emulation."""

import re
import subprocess
from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np

from rtasr.audio.samples import RATE
from rtasr.storage import require
from tools.benchmark.jobs import KEYWORDS, PHRASES, Jobs
from tools.cross import Pi
from tools.report import print_table
from tools.scenes import in_noise, pcm

SECONDS = 6
A53_INSTRUCTIONS = 1.2e9 * 0.5  # a second: 1.2 GHz, and a guess of two cycles each, as it runs in order
# The call to getppid marks each end of what is counted.
GUEST = """
import os, numpy, rtasr
from rtasr.ext.simd.kernels import KERNELS
assert KERNELS == "neon"
def count(recognizer, samples):
    os.getppid()
    events = [event for chunk in samples.reshape(-1, 320) for event in recognizer.feed(chunk)]
    os.getppid()
    return events

for target, options in {cases}:
    recognizer = rtasr.Recognizer(rtasr.Keywords(target) if options.pop("spot", 0) else target, **options)
    for samples in numpy.load({audio!r}):
        recognizer.reset()
        count(recognizer, samples)
recognizer, (command, quiet) = rtasr.Recognizer({phrases}), numpy.load({command!r}).values()
recognizer.feed(command)
assert count(recognizer, quiet)[-1].kind == "final"
"""
CASES = {
    "10 phrases": (PHRASES, {}),
    "4 keywords": (KEYWORDS, {"spot": True}),
}


def counted(log: Iterable[bytes]) -> Iterator[int]:
    """Instructions between each pair of marks. The log lists a block when it is translated, and whenever it runs."""
    sizes, runs, block, counting = Counter[int](), Counter[bytes](), None, False
    for line in log:
        if line.startswith(b"Trace"):
            if counting:
                runs[line.split(b"/", 2)[1]] += 1
        elif line.startswith(b"IN:"):
            block = None
        elif found := re.match(rb"0x([0-9a-f]+):", line):
            if block is None:
                sizes[block := int(found[1], 16)] = 0
            sizes[block] += 1
        elif b"getppid" in line:
            if counting:
                yield sum(sizes[int(address, 16)] * count for address, count in runs.items())
            runs, counting = Counter(), not counting


def instructions(jobs: Jobs) -> None:
    pi = Pi()
    pi.install(pi.build())
    kinds = ("quiet", "commands", "talk")
    np.save(audio := jobs.folder / "audio.npy", [jobs.audio[kind][: SECONDS * RATE] for kind in kinds])
    long = max(jobs.synthetic, key=lambda clip: len(clip.samples))
    samples = pcm(in_noise([long], [jobs.audio["quiet"].astype("f4")], 20)[0].samples)
    np.savez(command := jobs.folder / "command.npz", samples[:-RATE], samples[-RATE:])
    guest = GUEST.format(cases=[*CASES.values()], audio=str(audio), phrases=[*PHRASES, long.text], command=str(command))
    with subprocess.Popen([*pi.python("-d", "in_asm,exec,nochain,strace"), "-c", guest], stderr=subprocess.PIPE) as run:
        counts = list(counted(run.stderr or ()))
    require(not run.returncode, "the emulated Python failed")
    cells = [f"{count / SECONDS / 1e6:.1f} ({100 * count / SECONDS / A53_INSTRUCTIONS:.1f}%)" for count in counts]
    rows = [[name, *cells[len(kinds) * number :][: len(kinds)]] for number, name in enumerate(CASES)]
    print_table(["Million instructions a second (estimated Cortex-A53 load)", *kinds], rows)
    header = ["The decision on a command of, s", "Million instructions", "Estimated ms"]
    print_table(header, [[len(long.samples) / RATE, counts[-1] / 1e6, round(1000 * counts[-1] / A53_INSTRUCTIONS)]])

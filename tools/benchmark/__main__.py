"""Times rtasr, beside PocketSphinx where it does the same job. CPU is in ms for each second of audio."""

import os
import platform
from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory

from rtasr.ext.simd.kernels import KERNELS
from tools.benchmark import arm, endurance, library, programs, servers
from tools.benchmark.jobs import Jobs

SECTIONS = {
    "targets": library.targets,
    "wake": library.wake_words,
    "chunks": library.chunks,
    "presets": library.presets,
    "interfaces": servers.interfaces,
    "start": programs.start,
    "scaling": programs.scaling,
    "threads": endurance.threads,
    "streams": servers.streams,
    "training": programs.training,
    "soak": endurance.soak,
    "arm": arm.instructions,
}
ON_REQUEST = ("soak", "arm")


def main() -> None:
    parser = ArgumentParser("python -m tools.benchmark", description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"of {', '.join(SECTIONS)}; by default all but the last two")
    parser.add_argument("--talk", help="a manifest of sentences, for talk and babble (the tests' synthetic speech)")
    parser.add_argument("--lm", type=Path, help="an ARPA model for dictation (one estimated from the phrases)")
    args = parser.parse_args()
    if unknown := set(args.sections) - set(SECTIONS):
        parser.error(f"there is no section {unknown.pop()}")
    print(f"{platform.machine()}, {os.cpu_count()} cores, {KERNELS} kernels, Python {platform.python_version()}\n")
    with TemporaryDirectory() as folder:
        os.environ["RTASR_CACHE"] = str(Path(folder, "cache"))
        jobs = Jobs(Path(folder), args.talk, args.lm)
        for name in args.sections or [name for name in SECTIONS if name not in ON_REQUEST]:
            print(f"## {name}\n")
            SECTIONS[name](jobs)


if __name__ == "__main__":
    main()

"""Where training runs: on local processes, or on a Dask cluster."""

import logging
import os
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import contextmanager

from joblib import parallel_config

from rtasr.cli.output import note_unused
from rtasr.storage import require

MOST_JOBS = 8  # by default; each takes up to a gigabyte


def add_workers(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--jobs", type=int, default=min(os.cpu_count() or 1, MOST_JOBS), help="worker processes (one a core, up to 8)"
    )
    parser.add_argument("--scheduler", metavar="ADDRESS", help="of a Dask cluster whose workers see the same paths")


@contextmanager
def workers(args: Namespace) -> Iterator[None]:
    require(args.jobs > 0, "--jobs must be positive")
    if not args.scheduler:
        with parallel_config(n_jobs=args.jobs, max_nbytes=None):
            yield
        return
    from distributed import Client

    note_unused(args, "with --scheduler", "jobs")
    logging.getLogger("distributed").setLevel(logging.ERROR)
    with Client(args.scheduler, timeout=10), parallel_config("dask", n_jobs=-1):
        yield

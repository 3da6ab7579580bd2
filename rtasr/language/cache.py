"""Keeps what is slow to compile on disk, between starts."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar

from rtasr import storage

MOST_KEPT = 8  # of each kind
Kept = TypeVar("Kept")


def cached(name: str, kind: type[Kept], inputs: Iterable[bytes], build: Callable[[], Kept]) -> Kept:
    """`inputs` is all that the result depends on, besides this package's own code."""
    folder = os.environ.get("RTASR_CACHE", str(Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "rtasr")))
    if not folder:
        return build()
    from hashlib import sha256

    digest = sha256(stamps(Path(__file__).parent.glob("*.py")))
    for data in inputs:
        digest.update(data)
    path = Path(os.path.expanduser(folder), f"{name}-{digest.hexdigest()[:32]}.npz")  # noqa: PTH111
    try:
        return storage.load(path, kind)
    except (OSError, ValueError):
        pass
    result = build()
    try:
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        storage.save(path, result)
        for old in sorted(path.parent.glob(f"{name}-*.npz"), key=lambda file: file.stat().st_mtime)[:-MOST_KEPT]:
            old.unlink()
    except OSError:
        pass  # a read-only or full disk only means compiling again
    return result


def stamps(files: Iterable[Path]) -> bytes:
    """They change when one of the files does."""
    return repr([(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in sorted(files)]).encode()

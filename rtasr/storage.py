"""Stored files: dataclasses of arrays in a versioned .npz, replaced atomically and checked when they are read."""

import fcntl
import json
import math
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import MISSING, field, fields, is_dataclass
from pathlib import Path
from typing import IO, Any, TypeVar, get_args, get_origin

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
StrPath = str | os.PathLike[str]
Stored = TypeVar("Stored")
VERSION = 1


def array(dtype: str, *shape: int | str | None) -> Any:
    """A field that holds an array. A named size must be the same throughout a file; None is any size."""
    return field(metadata={"dtype": np.dtype(dtype), "shape": shape})


class Caching:
    """For a stored dataclass that keeps kernels made from its fields. Only the fields are sent to another process."""

    def __getstate__(self: Any) -> dict[str, Any]:
        return {item.name: getattr(self, item.name) for item in fields(self)}


def require(condition: object, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


def read_text(path: StrPath) -> str:
    """A user's text file, with or without a byte order mark."""
    try:
        return Path(path).read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise ValueError(f"{path}:{line}: this is not UTF-8 text; save the file as UTF-8") from None


@contextmanager
def replacing(path: StrPath) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` only once it is whole and on disk."""
    target = Path(path).resolve()
    try:
        _clear_leftovers(target)
        with _scratch_file(target) as (scratch, file):
            if target.exists():
                scratch.chmod(target.stat().st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
            scratch.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None


@contextmanager
def _scratch_file(target: Path) -> Iterator[tuple[Path, IO[bytes]]]:
    """Locked while it is written, which tells it from one that a killed process left."""
    while True:
        scratch = target.with_name(f".{target.name}.{os.urandom(4).hex()}.tmp")
        with scratch.open("xb") as file:
            try:
                with suppress(OSError):  # where there are no locks, nothing is cleared either
                    fcntl.flock(file, fcntl.LOCK_EX)
                if scratch.exists():  # or another save cleared it before it was locked
                    yield scratch, file
                    return
            finally:
                scratch.unlink(missing_ok=True)


def _clear_leftovers(target: Path) -> None:
    """Of this file, and of any stored file beside it: a cache never saves the same name twice."""
    ours = re.compile(rf"\.({re.escape(target.name)}|.+\.npz)\.[0-9a-f]{{8}}\.tmp")
    for scratch in target.parent.glob(".*.tmp"):
        if ours.fullmatch(scratch.name):
            with suppress(OSError), scratch.open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                scratch.unlink()


def save(path: StrPath, content: Any, compress: bool = False) -> None:
    arrays: dict[str, Any] = {}
    header = {"version": VERSION, "content": _flatten(content, "", arrays)}
    arrays["header"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    with replacing(path) as file:
        (np.savez_compressed if compress else np.savez)(file, **arrays)


def load(path: StrPath, kind: type[Stored]) -> Stored:
    with Path(path).open("rb") as file:
        try:
            arrays = dict(np.lib.npyio.NpzFile(file))
            header = json.loads(arrays["header"].tobytes())
            if header["version"] <= VERSION:
                return _restore(kind, header["content"], "", arrays, {})
        except Exception as error:  # a damaged archive fails in a dozen ways
            raise ValueError(f"{path} is damaged, or is not an rtasr {kind.__name__} file: {error}") from None
    raise ValueError(f"{path} has format version {header['version']}; upgrade rtasr to read it")


def _flatten(content: Any, prefix: str, arrays: dict[str, Array]) -> Any:
    if isinstance(content, list):
        return [_flatten(item, f"{prefix}{place}.", arrays) for place, item in enumerate(content)]
    if not is_dataclass(content):
        return content
    header: dict[str, Any] = {"type": type(content).__name__}
    for item in fields(content):
        value = getattr(content, item.name)
        if "dtype" in item.metadata:
            arrays[prefix + item.name] = np.ascontiguousarray(value, item.metadata["dtype"])
        elif item.metadata.get("stored", True):
            header[item.name] = _flatten(value, f"{prefix}{item.name}.", arrays)
    return header


def _restore(kind: Any, value: Any, prefix: str, arrays: dict[str, Array], sizes: dict[str, int]) -> Any:
    if get_origin(kind) is list:
        require(isinstance(value, list), f"{prefix[:-1]} is not a list")
        return [
            _restore(get_args(kind)[0], item, f"{prefix}{place}.", arrays, sizes) for place, item in enumerate(value)
        ]
    choices = get_args(kind) or (kind,)
    if not isinstance(value, dict):
        valid = type(value) in choices or (type(value) is int and float in choices)
        require(valid and (type(value) is not float or math.isfinite(value)), f"{prefix[:-1]} is {value!r:.30}")
        return value
    named = [choice for choice in choices if choice.__name__ == value["type"]]
    require(named, f"it holds a {value['type']}")
    values = {}
    for item in fields(named[0]):
        name = prefix + item.name
        if "dtype" in item.metadata:
            values[item.name] = _checked(name, arrays[name], sizes, **item.metadata)
        elif item.metadata.get("stored", True) and (
            item.name in value or item.default is item.default_factory is MISSING
        ):
            values[item.name] = _restore(item.type, value[item.name], name + ".", arrays, sizes)
    return named[0](**values)


def _checked(name: str, values: Array, sizes: dict[str, int], dtype: Any, shape: tuple[int | str | None, ...]) -> Array:
    require(values.dtype == dtype and values.ndim == len(shape), f"{name} has the wrong type")
    for size, wanted in zip(values.shape, shape, strict=True):
        expected = sizes.setdefault(wanted, size) if isinstance(wanted, str) else wanted
        require(expected in (size, None), f"{name} has the wrong shape")
    require(dtype.kind != "f" or np.isfinite(values).all(), f"{name} is not finite")
    return np.ascontiguousarray(values)

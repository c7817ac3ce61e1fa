"""Stopping a watched node's writes to files that were already open, which raise no audit event."""

from __future__ import annotations

import contextlib
import functools
import gc
import gzip
import io
import os
import stat
import sys
import zlib
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

from ._watch import forbidding

_LAYERS = (io.TextIOWrapper, gzip.GzipFile, io.BufferedWriter, io.BufferedRandom, io.FileIO)  # from the outermost


@contextlib.contextmanager
def files_watched() -> Iterator[Callable[[], None]]:
    """Shadow the methods of each layer of each file, since C code such as `print` looks them up too.

    Call the function that this gives before the watch ends. A csv writer keeps the method that it first found, so its
    rows show only when they are flushed.
    """
    files = _open_for_writing()

    def flush() -> None:
        for file, _ in files:
            with contextlib.suppress(ValueError, OSError):
                file.flush(zlib.Z_NO_FLUSH) if isinstance(file, gzip.GzipFile) else file.flush()

    flush()
    with contextlib.ExitStack() as stack:
        for file, name in files:
            stack.enter_context(mock.patch.object(file, "write", functools.partial(_write, file, name, file.write)))
            stack.enter_context(mock.patch.object(file, "truncate", functools.partial(_cut, name, file.truncate)))
        for function in {"write", "writev", "pwrite"} & vars(os).keys():
            stack.enter_context(mock.patch.object(os, function, functools.partial(_write_to, getattr(os, function))))
        yield flush


def _open_for_writing() -> list[tuple[Any, str]]:
    streams = {_descriptor(it) for it in (sys.stdout, sys.stderr)} | {1, 2}
    objects = [it for it in gc.get_objects() if issubclass(type(it), _LAYERS)]
    found = []
    for file in (it for layer in _LAYERS for it in objects if isinstance(it, layer)):
        with contextlib.suppress(ValueError, OSError, AttributeError):  # it is closed, or detached
            raw = _innermost(file)
            if (
                isinstance(raw, io.FileIO)
                and file.writable()
                and raw.fileno() not in streams
                and raw.name != os.devnull
            ):
                found.append((file, repr(raw.name)))
    return found


def _innermost(file: Any) -> Any:
    inner = (getattr(file, name, None) for name in ("buffer", "fileobj", "raw"))
    return _innermost(found) if (found := next(filter(None, inner), None)) else file


def _descriptor(stream: Any) -> int | None:
    with contextlib.suppress(ValueError, OSError, AttributeError):
        return int(stream.fileno())
    return None


def _write(file: Any, name: str, write: Callable[[Any], int], data: Any) -> int:
    """The node's data is dropped with no error, since a buffer above would keep it and write it later."""
    if len(data) and (watch := forbidding("files")):
        watch.note("files", f"writes to the open file {name}")
        return len(data)
    count = write(data)
    if isinstance(file, io.TextIOWrapper | io.BufferedWriter | io.BufferedRandom):
        file.flush()  # or it would come down later, and be taken for the node's
    return count


def _cut(name: str, truncate: Callable[..., int], *size: int | None) -> int:
    if watch := forbidding("files"):
        raise watch.stop("files", f"truncates the open file {name}")
    return truncate(*size)


def _write_to(write: Callable[..., int], descriptor: int, *args: Any) -> int:
    is_file = descriptor > 2 and stat.S_ISREG(os.fstat(descriptor).st_mode)  # event loops wake themselves by pipes
    if is_file and (watch := forbidding("files")):
        raise watch.stop("files", f"writes to the open file with descriptor {descriptor}")
    return write(descriptor, *args)

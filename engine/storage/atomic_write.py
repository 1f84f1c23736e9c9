"""Validates output paths, and writes files atomically."""

import os
import shutil
import threading
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from ..config import ARCHIVE_SUFFIX, is_archive
from ..errors import TrendtuiError
from ..messages import Message

WRITE_LOCK = threading.RLock()  # acquired before the process exits, so that no temporary file is left behind


class OutputExistsError(TrendtuiError):
    def __init__(self, path: Path) -> None:
        template = "{path} already exists. Choose another name, or pass --force to replace it."
        super().__init__(Message(template, path=path))
        self.path = path


def list_files(path: Path) -> list[Path]:
    """Return `path` if it is a file, or every file below it, sorted, if it is a directory."""
    return [entry for entry in (sorted(path.rglob("*")) if path.is_dir() else [path]) if entry.is_file()]


def check_archive_name(path: Path) -> None:
    """Raise unless `path` has the archive suffix. Under any other name, the file would be opened as data."""
    if not is_archive(path.name):
        raise TrendtuiError(f"A saved analysis's name ends in {ARCHIVE_SUFFIX}, unlike {path}.")


def check_output_path(path: Path, *, overwrite: bool, input_paths: Iterable[Path] = ()) -> None:
    """Raise if `path` cannot be written, is one of `input_paths`, or has content and `overwrite` is false."""
    try:
        if not path.parent.is_dir():
            raise TrendtuiError(f"Cannot write {path}: there is no folder {path.parent}.")
        if not path.exists():
            return
        if not path.is_file():
            raise TrendtuiError(f"Cannot write {path}: it is not an ordinary file. Give a file's name.")
        if any(path.samefile(file) for input_path in input_paths for file in list_files(input_path)):
            raise TrendtuiError(f"Cannot write {path}: the data is read from it. Choose another name.")
        if path.stat().st_size and not overwrite:
            raise OutputExistsError(path)
    except OSError as error:
        raise TrendtuiError(f"Cannot write {path}: {error.strerror}.") from error


def write_atomically(path: Path, content: bytes, *, overwrite: bool) -> None:
    """Write a temporary file and rename it to `path`, so that a reader or a crash never sees a partial file."""
    check_output_path(path, overwrite=overwrite)
    path = path.resolve()
    temporary_path = path.with_name(f".trendtui-{os.urandom(6).hex()}.tmp")
    WRITE_LOCK.acquire()
    try:
        with temporary_path.open("xb") as file:
            if path.exists():
                shutil.copymode(path, temporary_path)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)
    except OSError as error:
        raise TrendtuiError(f"Cannot write {path}: {error.strerror}.") from error
    finally:
        with suppress(OSError):
            temporary_path.unlink()
        WRITE_LOCK.release()

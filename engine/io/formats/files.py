"""Lists the files of a source and reads each into grids. A path always refers to a local file or a pipe."""

import bz2
import codecs
import gzip
import lzma
import os
import re
import sys
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from io import BytesIO
from json import JSONDecodeError
from pathlib import Path, PurePath
from typing import IO, Any

import numpy as np
import pyarrow as pa

from ....samples.catalog import SAMPLE_HOLDINGS_FILE, SAMPLE_HOLDINGS_NAME
from ...config import DataInput, InMemoryInput, expand_path
from ...errors import TrendtuiError
from ...progress import ProgressMonitor
from .columnar import read_frame, read_parquet
from .delimited import BLOCK_BYTES, DELIMITERS, decode_text, read_delimited
from .grid import MAX_BYTES, Grid, check_size
from .workbooks import read_workbook

STANDARD_INPUT = "-"
SIZE_SCAN_THRESHOLD_BYTES = 2**28  # a smaller file cannot exceed `MAX_CELLS`
DECOMPRESSORS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
ZIP_MAGIC, XLS_MAGIC, PARQUET_MAGIC = b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1"
WORKBOOK_PARTS = {"[Content_Types].xml", "mimetype"}
HIDDEN_PREFIXES = (".", "~$", "__MACOSX", "_SUCCESS", "_metadata", "_common_metadata")
# zipfile raises RuntimeError for a password-protected member.
DECOMPRESSION_ERRORS = (EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
READ_ERRORS = (*DECOMPRESSION_ERRORS, OSError, UnicodeError, JSONDecodeError, pa.ArrowException)
EXTENSION_PATTERN = re.compile(
    r"(?i)(\.(csv|tsv|txt|tab|dat|prn|arff|xls[xmb]?|ods|parquet|pq|gz|bz2|xz|zip))+$"
)

# A pipe can be read only once, but the source is reread after the user resolves an `AmbiguousInputError`.
_pipe_cache: dict[object, bytes] = {}


@dataclass(frozen=True, eq=False)
class SourceFile:
    """A file on disk, a member of a zip archive, a pipe or a data frame."""

    path: PurePath
    size: int
    content: Callable[[], IO[Any]] | InMemoryInput
    parent_directories: tuple[str, ...] = ()  # relative to the source directory or archive

    @property
    def name(self) -> str:
        return self.path.name.encode(errors="replace").decode()

    @property
    def stem(self) -> str:
        return EXTENSION_PATTERN.sub("", self.name)


def is_existing_source(source: DataInput) -> bool:
    if isinstance(source, InMemoryInput) or source == STANDARD_INPUT:
        return True
    return bool(source) and os.path.lexists(_resolve_path(source))


def _resolve_path(name: str) -> Path:
    """Return the path for `name`. An existing file takes precedence over the sample holdings of the same name."""
    path = expand_path(name)
    return SAMPLE_HOLDINGS_FILE if name == SAMPLE_HOLDINGS_NAME and not os.path.lexists(path) else path


def list_source_paths(name: str) -> list[Path]:
    """Return the paths that reading `name` opens: the file itself, or all non-hidden files under a directory."""
    path = _resolve_path(name)
    if not path.is_dir():
        return [path] if path.is_file() else []
    paths = []
    for directory, subdirectories, file_names in os.walk(path):
        subdirectories[:] = [entry for entry in subdirectories if not entry.startswith(HIDDEN_PREFIXES)]
        paths += [Path(directory, entry) for entry in file_names if not entry.startswith(HIDDEN_PREFIXES)]
    return sorted(filter(Path.is_file, paths), key=str)


@contextmanager
def open_files(sources: Sequence[DataInput]) -> Iterator[list[SourceFile]]:
    """Yield the files of `sources`, expanding directories and zip archives. Archives stay open within the context."""
    with ExitStack() as archives:
        files: list[SourceFile] = []
        for source in dict.fromkeys(sources):
            if not is_existing_source(source):
                raise TrendtuiError(f"No such file or directory: {source}. Check the path.")
            with _wrap_read_errors(str(source)):
                files += _collect_files(source, archives)
        source_names = ", ".join(map(str, sources[:3]))
        if not files:
            raise TrendtuiError(
                f"{source_names} contains no files to read. Pass a file, or a directory of data files."
            )
        check_size(source_names, sum(file.size for file in files))
        yield files


def _collect_files(source: DataInput, archives: ExitStack) -> list[SourceFile]:
    if isinstance(source, InMemoryInput):
        return [SourceFile(PurePath(source.name), 0, source)]
    root = _resolve_path(source)
    if source == STANDARD_INPUT or root.is_fifo():
        content = _read_pipe(source)
        name = "standard input" if source == STANDARD_INPUT else source
        pipe = SourceFile(PurePath(name), len(content), partial(BytesIO, content))
        return (content.startswith(ZIP_MAGIC) and _list_archive_members(BytesIO(content), archives)) or [pipe]
    files, depth = [], len(root.parts)
    for path in list_source_paths(source):
        members = _list_archive_members(path, archives) if path.suffix.lower() == ".zip" else None
        file = SourceFile(path, path.stat().st_size, partial(path.open, "rb"), path.parts[depth:-1])
        files += [file] if members is None else members
    return files


def _read_pipe(name: str) -> bytes:
    """Return the entire content of standard input or of the named pipe `name`."""
    is_stdin = name == STANDARD_INPUT
    cache_key = sys.stdin if is_stdin else expand_path(name).stat().st_ino
    if cache_key in _pipe_cache:
        return _pipe_cache[cache_key]
    if is_stdin and (sys.stdin is None or sys.stdin.isatty()):
        raise TrendtuiError(
            "The source - reads standard input, but no data is piped to it. Pass a file instead."
        )
    content = BytesIO()
    with nullcontext(sys.stdin.buffer) if is_stdin else expand_path(name).open("rb") as pipe:
        while content.write(pipe.read(BLOCK_BYTES)):
            check_size(name, content.tell())
    if is_stdin or name.startswith("/dev/"):  # other named pipes can be written to again
        _pipe_cache[cache_key] = content.getvalue()
    return content.getvalue()


def _list_archive_members(zip_file: Path | IO[bytes], archives: ExitStack) -> list[SourceFile] | None:
    """Return the non-hidden files of a zip archive, or None if the archive is a workbook."""
    archive = archives.enter_context(zipfile.ZipFile(zip_file))
    if WORKBOOK_PARTS & set(archive.namelist()):
        return None
    paths = {entry: PurePath(entry.filename) for entry in archive.infolist() if not entry.is_dir()}
    return [
        SourceFile(path, entry.file_size, partial(archive.open, entry), path.parts[:-1])
        for entry, path in sorted(paths.items(), key=lambda pair: pair[1])
        if not any(part.startswith(HIDDEN_PREFIXES) for part in path.parts)
    ]


def concatenate_files(files: Sequence[SourceFile]) -> tuple[SourceFile, np.ndarray]:
    """Concatenate small text `files`. Return the result and the 0-based line at which each file starts."""
    texts = []
    for file in files:
        assert not isinstance(file.content, InMemoryInput)
        with file.content() as stream:
            text = stream.read().removeprefix(codecs.BOM_UTF8)
        texts.append(text if text.endswith(b"\n") else text + b"\n")
    content = b"".join(texts)
    line_counts = [np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n")) for text in texts]
    return SourceFile(files[0].path, len(content), partial(BytesIO, content)), np.cumsum(
        [0, *line_counts[:-1]]
    )


def read_grids(
    file: SourceFile, encoding: str | None, monitor: ProgressMonitor, delimiter: str = ""
) -> list[Grid]:
    """Return the non-empty grids of `file`, one per sheet.

    The format is detected from the content, because downloads often have the wrong extension.
    """
    if isinstance(file.content, InMemoryInput):
        return [read_frame(file.content.name, file.content.frame, monitor)]
    with _wrap_read_errors(file.name), file.content() as raw_stream:
        magic = raw_stream.read(8)
        raw_stream.seek(0)
        if magic.startswith((ZIP_MAGIC, XLS_MAGIC)):
            grids = list(read_workbook(file.name, raw_stream, monitor))
        elif magic.startswith(PARQUET_MAGIC):
            grids = [read_parquet(file.name, raw_stream, monitor)]
        else:
            stream = next(
                (
                    decompress(raw_stream)
                    for signature, decompress in DECOMPRESSORS.items()
                    if magic.startswith(signature)
                ),
                raw_stream,
            )
            text, encoding = decode_text(file.name, _read_stream(file.name, stream, monitor), encoding)
            grids = [read_delimited(file.name, text, encoding, monitor, delimiter)]
    grids = [grid for grid in grids if len(grid.non_empty_rows)]
    if not grids:
        raise TrendtuiError(f"{file.name} is empty. Export or download it again.")
    return grids


def _read_stream(source_name: str, stream: IO[bytes], monitor: ProgressMonitor) -> bytes:
    """Return the entire content of `stream`, or raise `SizeLimitError`.

    A large stream is first measured without being retained, so that rejecting it uses little memory.
    """
    if len(content := stream.read(SIZE_SCAN_THRESHOLD_BYTES)) < SIZE_SCAN_THRESHOLD_BYTES:
        check_size(source_name, len(content))
        return content
    separator_counts = Counter[int]()
    while content:
        separator_counts.update(
            {separator: content.count(separator) for separator in f"{DELIMITERS}\n".encode()}
        )
        cell_count = separator_counts[ord("\n")] + max(
            separator_counts[ord(delimiter)] for delimiter in DELIMITERS
        )
        check_size(source_name, stream.tell(), cell_count)
        monitor.report_progress(f"Measuring {source_name}", stream.tell(), MAX_BYTES)
        content = stream.read(BLOCK_BYTES)
    stream.seek(0)
    return stream.read()


@contextmanager
def _wrap_read_errors(source_name: str) -> Iterator[None]:
    """Convert the `READ_ERRORS` raised within the context to `TrendtuiError`."""
    try:
        yield
    except READ_ERRORS as error:
        if isinstance(error, OSError) and error.strerror:
            raise TrendtuiError(f"{source_name} cannot be opened: {error.strerror.lower()}.") from error
        raise TrendtuiError(
            f"{source_name} is damaged or incomplete ({error}). Export or download it again."
        ) from error

"""Decodes delimited text, detects its delimiter and splits it into cells."""

import codecs
import math
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

import charset_normalizer
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ...errors import TrendtuiError
from ...messages import Message
from ...parallel import map_in_threads
from ...progress import ProgressMonitor
from .grid import Grid, SizeLimitError, StringBlock, check_size, get_cell_bytes

DEFAULT_ENCODINGS = ["utf-8", "cp1252"]
UNICODE_ENCODINGS = ["utf-8", "utf-16", "utf-32"]
BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
BLOCK_BYTES = 2**21  # the amount parsed between cancellation checks
MIN_BLOCK_ROWS = 500  # amortises Arrow's overhead per column and block
# Arrow's CSV reader slows down with each column. From this many, splitting unquoted text as strings is faster.
MIN_SPLIT_COLUMNS = 200
ROW_END_SENTINEL = b"\xff"  # no UTF-8 text has this byte
MAX_LINE_BYTES = 2**25
MAX_CELL_LINES = 100  # the most lines by which a block is extended to close a quoted cell
SAMPLE_LINE_COUNT = 200
DELIMITERS = "\t;|,"  # the comma has the lowest priority, because it also occurs inside numbers
QUOTED_FIELD_PATTERN = re.compile(r'"[^"]*"')
SPACE_DELIMITED_NUMBER_PATTERN = re.compile(r"[^,;|\s] +[-$€£]?[\d.,]+%?\s*$")
NON_TABULAR_PATTERN = re.compile(r'\s*(<[!?]|<html|<table|%PDF|\[?\s*\{\s*")', re.IGNORECASE)
ARFF_HEADER_PATTERN = re.compile(r"(?:\s|%.*\n)*@relation\s", re.IGNORECASE)


def decode_text(source_name: str, content: bytes, encoding: str | None) -> tuple[str, str]:
    """Return the text of `content` and the name of its encoding.

    A byte-order mark overrides `encoding`. Without either, the text is UTF-8 if valid, and otherwise Windows-1252.
    """
    allowed_encodings = [encoding] if encoding else DEFAULT_ENCODINGS
    if content.startswith(BYTE_ORDER_MARKS):
        allowed_encodings = UNICODE_ENCODINGS
    # A one-character sample turns the library's statistics off, so that only validity decides.
    match = charset_normalizer.from_bytes(
        content,
        cp_isolation=allowed_encodings,
        steps=1,
        chunk_size=1,
        threshold=math.inf,
        preemptive_behaviour=False,
    ).best()
    if match is None:
        template = "Cannot decode {name} as {encodings}. Save it again as UTF-8, or pass its --encoding."
        raise TrendtuiError(Message(template, name=source_name, encodings=" or ".join(allowed_encodings)))
    return str(match), match.encoding


def read_delimited(
    source_name: str, text: str, encoding: str, monitor: ProgressMonitor, delimiter: str
) -> Grid:
    """Parse delimited or ARFF `text` into a grid. An empty `delimiter` is detected from the text."""
    text = text.removeprefix("\ufeff")
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    if ARFF_HEADER_PATTERN.match(text):
        text = _convert_arff_to_csv(source_name, text)
    delimiter = delimiter or _detect_delimiter(source_name, text[:BLOCK_BYTES])

    def parse_slice(text_slice: slice) -> StringBlock:
        monitor.check_cancelled()
        return _parse_block(_normalize_for_arrow(source_name, text[text_slice], delimiter), delimiter)

    text_slices, blocks, cell_count = list(_iter_row_aligned_slices(source_name, text)), [], 0
    for block in map_in_threads(parse_slice, text_slices):
        blocks.append(block)
        check_size(source_name, cell_count=(cell_count := cell_count + len(block.cells)))
        monitor.report_progress(f"Reading {source_name}", len(blocks), len(text_slices))
    return Grid(source_name, blocks, monitor, delimiter, encoding)


def _iter_row_aligned_slices(source_name: str, text: str) -> Iterator[slice]:
    """Yield consecutive slices of `text` that end at row boundaries, not at line breaks inside quoted cells."""

    def find_line_end(start: int) -> int:
        end = text.find("\n", start) + 1 or len(text)
        if end - start > MAX_LINE_BYTES:
            raise SizeLimitError(source_name, f"{MAX_LINE_BYTES // 2**20} MB per line")
        return end

    end = 0
    while (start := end) < len(text):
        end = find_line_end(start + BLOCK_BYTES)
        min_block_length = MIN_BLOCK_ROWS * (find_line_end(end) - end)
        end = find_line_end(max(end - 1, start + min(min_block_length, MAX_LINE_BYTES)))
        quote_count = text.count('"', start, end) if text.find('"', start, end) >= 0 else 0
        for _ in range(MAX_CELL_LINES):
            if quote_count % 2 == 0:
                break
            quote_count += text.count('"', end, end := find_line_end(end))
        yield slice(start, end)


def _convert_arff_to_csv(source_name: str, text: str) -> str:
    """Convert Weka's ARFF, which is single-quoted CSV preceded by one declaration line per column, to CSV."""
    *declarations, body = re.split(r"(?im)^\s*@data\s*$\n?", text, maxsplit=1)
    if re.search(r"(?m)^\{", body):
        raise TrendtuiError(
            f"{source_name} is sparse ARFF, which cannot be read. Save it as dense ARFF, or as CSV."
        )
    names = re.findall(r"""(?im)^\s*@attribute\s+('.*?'|".*?"|\S+)""", "".join(declarations))
    header = ",".join(names) + "\n" if names else ""
    return re.sub(r"(?m)(?:^|(?<=,)) *'(.*?)' *(?=,|$)", r'"\1"', header + re.sub(r"(?m)^%.*", "", body))


def _detect_delimiter(source_name: str, text: str) -> str:
    """Return the delimiter that gives the most lines the same number of cells.

    Raise `TrendtuiError` if `text` is binary, HTML, XML, PDF or JSON.
    """
    if "\0" in text:
        template = (
            "{name} has NUL characters, so it is binary, damaged or UTF-16. "
            "If it is UTF-16, pass --encoding utf-16-le."
        )
        raise TrendtuiError(Message(template, name=source_name))
    if NON_TABULAR_PATTERN.match(text):
        raise TrendtuiError(
            f"{source_name} is not a table of delimited text. Save it as CSV, xlsx or Parquet."
        )
    sample_lines = text[: BLOCK_BYTES // 4].split("\n", SAMPLE_LINE_COUNT)[:SAMPLE_LINE_COUNT]
    lines = [QUOTED_FIELD_PATTERN.sub("_", line) for line in sample_lines if line.strip()]

    def score_consistency(counts: list[int]) -> float:
        return max(Counter(filter(None, counts)).values(), default=0) + sum(map(bool, counts))

    scores = {
        delimiter: score_consistency([line.count(delimiter) for line in lines]) for delimiter in DELIMITERS
    }
    best_delimiter = max(scores, key=scores.__getitem__)
    is_space_delimited = (
        sum(bool(SPACE_DELIMITED_NUMBER_PATTERN.search(line[-80:])) for line in lines if " " in line)
        > len(lines) / 2
    )
    if (
        is_space_delimited
        and score_consistency([len(line.split()) - 1 for line in lines]) > scores[best_delimiter]
    ):
        return " "
    return best_delimiter


def _parse_block(text: str, delimiter: str) -> StringBlock:
    """Parse complete rows of `text` into a block.

    Arrow requires rows of equal length, so text with ragged rows, such as titles, is rewritten with one cell per line.
    """
    column_count = QUOTED_FIELD_PATTERN.sub("", text[: text.find("\n")]).count(delimiter) + 1
    if column_count >= MIN_SPLIT_COLUMNS and '"' not in text:
        rows = pc.split_pattern(pc.split_pattern(pa.array([text[:-1]], pa.string()), "\n").values, delimiter)
        return StringBlock.from_ragged_rows(rows.values, np.diff(rows.offsets))
    with suppress(pa.ArrowInvalid):
        return StringBlock.from_columns(
            _parse_csv_cells(text.encode(), delimiter, column_count), column_count
        )
    # Arrow ends a line at a carriage return, and `text` has none left. `ROW_END_SENTINEL` becomes a separate cell.
    row_end = b"\r" + ROW_END_SENTINEL + b"\r"
    cells = _parse_csv_cells(
        text.encode().replace(b"\n", row_end).replace(delimiter.encode(), b"\r"), delimiter, 1
    )
    is_row_end = np.asarray(pc.equal(cells.view(pa.binary()), ROW_END_SENTINEL))
    cells, row_lengths = cells.filter(~is_row_end), np.bincount(is_row_end.cumsum()[~is_row_end])
    if b"\r" in bytes(get_cell_bytes(cells)):  # restore the line breaks and delimiters in quoted cells
        cells = pc.replace_substring(pc.replace_substring(cells, row_end, "\n"), "\r", delimiter)
    return StringBlock.from_ragged_rows(cells, row_lengths.astype(np.int32))


def _normalize_for_arrow(source_name: str, text: str, delimiter: str) -> str:
    """Remove spaces that align columns or precede a quote, which Arrow would parse as cells or as cell text.

    Raise `TrendtuiError` if a quoted cell is never closed.
    """
    if delimiter == " ":
        text = re.sub(r'(?m)("[^"]*")|^[ \t]+|[ \t]+$| +(?= )', r"\1", text)
    elif '"' in text and ' "' in text:  # the single-character search is much faster
        text = re.sub(rf'("[^"]*")|(?<![^\n{delimiter}]) +(?=")', r"\1", text)
    if '"' in text and text.count('"') % 2:  # an inch mark inside a cell is harmless
        opening_quote = rf'(?<![^\n{delimiter}])"'
        if re.search(opening_quote, re.sub(rf'{opening_quote}(?:[^"]|"")*+"', "_", text)):
            raise TrendtuiError(f"{source_name} has a quotation mark that is never closed.")
    return text if text.endswith("\n") else f"{text}\n"


def _parse_csv_cells(content: bytes, delimiter: str, column_count: int) -> pa.StringArray:
    """Return the cells in column-major order, all as text, because 007 and 1.500 are interpreted later."""
    names = [*map(str, range(column_count))]
    table = pa.csv.read_csv(
        pa.BufferReader(content),
        pa.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(content) + 1),
        pa.csv.ParseOptions(delimiter=delimiter, newlines_in_values=True, ignore_empty_lines=False),
        pa.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
    )
    return pa.concat_arrays([column for batch in table.to_batches() for column in batch.columns])

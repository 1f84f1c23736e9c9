"""Samples the cells of a grid and classifies each as a number, a date or text."""

import re
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache

import numpy as np

from .. import vendors
from ..dates import SECONDS_PER_DAY, compute_weekdays, is_date, parse_numeric_dates
from ..formats.grid import Grid
from ..name_matching import find_name_index
from ..numbers import is_missing, parse_number

HEAD_ROW_COUNT, SPACED_ROW_COUNT = 100, 40
HEAD_COLUMN_COUNT, SPACED_COLUMN_COUNT = 100, 20
LEADING_COLUMN_COUNT = 5  # further right, a `year` column is an attribute and not the row's date
MIN_SERIAL_DATES = 21  # a shorter sequence can skip the weekends by chance
MIN_UNIX_TIMESTAMPS = 8  # fewer large amounts can differ by multiples of 60 by chance
MIN_DATE_FRACTION = 0.4  # of a sampled column, which may also contain titles and headers
_MATCH_SIMPLE_NUMBER = re.compile(r"-?[0-9]{1,7}(\.[0-9]+)?").fullmatch


class CellType(IntEnum):
    EMPTY = 0
    MISSING = 1
    NUMBER = 2
    DATE = 3
    TEXT = 4


@lru_cache(maxsize=2**14)
def classify_cell(text: str) -> CellType:
    if _MATCH_SIMPLE_NUMBER(text):
        return CellType.NUMBER
    if is_missing(text):
        return CellType.MISSING if text else CellType.EMPTY
    if is_date(text):
        return CellType.DATE
    return CellType.TEXT if parse_number(text) is None else CellType.NUMBER


def classify_cells(text: np.ndarray) -> np.ndarray:
    return np.fromiter(map(classify_cell, text.flat), np.int8, text.size).reshape(text.shape)


def parse_cell_values(text: np.ndarray, decimal: str = "point") -> np.ndarray:
    """Parse an array of strings into floats of the same shape, with NaN for non-numbers."""
    return np.array([parse_number(cell, decimal) for cell in text.flat], dtype=float).reshape(text.shape)


def sample_head_and_spaced(values: np.ndarray, head_count: int, spaced_count: int) -> np.ndarray:
    """Return the first `head_count` of `values`, followed by `spaced_count` evenly spaced over the rest."""
    if len(values) <= head_count + spaced_count:
        return values
    return np.concatenate(
        [values[:head_count], values[np.linspace(head_count, len(values) - 1, spaced_count).astype(int)]]
    )


@dataclass(frozen=True, eq=False)
class GridSample:
    """A subset of a grid's cells with their types, large enough to detect the layout."""

    rows: np.ndarray
    columns: np.ndarray
    text: np.ndarray
    cell_types: np.ndarray

    @classmethod
    def from_grid(cls, grid: Grid, rows: np.ndarray, date_column: str | None = None) -> "GridSample":
        columns = sample_head_and_spaced(
            np.arange(grid.row_lengths[rows].max()), HEAD_COLUMN_COUNT, SPACED_COLUMN_COUNT
        )
        rows = sample_head_and_spaced(rows, HEAD_ROW_COUNT, SPACED_ROW_COUNT)
        text = grid.get_text(rows, columns)
        cell_types = classify_cells(text)
        if date_column or (cell_types == CellType.DATE).mean(axis=0).max() <= MIN_DATE_FRACTION:
            _mark_numeric_dates(text, cell_types, date_column)
        return cls(rows, columns, text, cell_types)

    def infer_column_types(self, rows: slice) -> np.ndarray:
        """Return the most frequent `CellType` of each column within `rows` of the sample, ignoring missing cells."""
        candidate_types = np.array([CellType.NUMBER, CellType.DATE, CellType.TEXT])
        counts = (self.cell_types[rows, :, None] == candidate_types).sum(axis=0)
        return np.where(counts.any(axis=1), candidate_types[counts.argmax(axis=1)], CellType.EMPTY)


def is_date_sequence(numbers: np.ndarray) -> bool:
    """Return whether the numeric strings are consecutive weekdays (serial days) or months (202312, 202401)."""
    dates = parse_numeric_dates(numbers[:50].tolist()).astype("datetime64[D]")
    if len(dates) < MIN_SERIAL_DATES or np.isnat(dates).any():
        return False
    median_step = np.median(np.abs(np.diff(dates).astype(int)))
    is_daily = median_step == 1 and compute_weekdays(dates).max() < 5
    return bool(is_daily or (28 <= median_step <= 31 and len(numbers[0]) == len("YYYYMM")))


def are_unix_timestamps(numbers: np.ndarray) -> bool:
    """Return whether `numbers` are Unix times that differ by whole minutes or by about a day, unlike amounts."""
    if len(numbers) < MIN_UNIX_TIMESTAMPS or max(map(len, numbers)) < len("100000000"):
        return False
    timestamps = parse_numeric_dates(numbers.tolist())
    steps = np.diff(timestamps).astype(int)
    if np.isnat(timestamps).any() or len(np.unique(timestamps)) < 3:
        return False
    return bool((steps % 60 == 0).all() or np.mean(np.abs(np.abs(steps) - SECONDS_PER_DAY) < 3600) > 0.5)


def _is_numeric_date_candidate(column: int, header_cells: list[str], numbers: np.ndarray) -> bool:
    """Return whether a numeric column may contain dates.

    Unix times qualify in any column that is not named as a code. Other numbers need a date header in a leading
    column, or must form a date sequence in the first column.
    """
    if column < LEADING_COLUMN_COUNT and any(name in vendors.DATE for name in header_cells):
        return True
    is_code = (
        bool(header_cells)
        and header_cells[-1] not in vendors.TICKER
        and vendors.is_code_name(header_cells[-1])
    )
    return (not is_code and are_unix_timestamps(numbers)) or (column == 0 and is_date_sequence(numbers))


def _mark_numeric_dates(text: np.ndarray, cell_types: np.ndarray, date_column: str | None) -> None:
    """Find a column of dates written as numbers, and set its `cell_types` to `CellType.DATE` in place."""
    date_rows_by_column = {}
    for column in np.flatnonzero((cell_types == CellType.NUMBER).any(axis=0)).tolist():
        rows = np.flatnonzero(cell_types[:, column] == CellType.NUMBER)
        header_cells, numbers = text[: rows[0], column].tolist(), text[rows, column]
        is_candidate = (
            find_name_index(date_column, header_cells) is not None
            if date_column
            else _is_numeric_date_candidate(column, header_cells, numbers)
        )
        if is_candidate and 2 * len(
            date_rows := rows[~np.isnat(parse_numeric_dates(numbers.tolist()))]
        ) >= len(rows):
            date_rows_by_column[column] = date_rows
    if date_rows_by_column:  # the longest numbers have the finest resolution: prefer a timestamp to a year
        column = max(
            date_rows_by_column, key=lambda candidate: len(text[date_rows_by_column[candidate][0], candidate])
        )
        cell_types[date_rows_by_column[column], column] = CellType.DATE

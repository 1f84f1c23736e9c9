"""Detects a table's header rows, and whether the table is transposed, with dates or items in its header."""

from collections.abc import Sequence

import numpy as np

from .. import vendors
from ..formats.grid import Grid
from ..name_matching import are_nearly_unique, match_names
from .grid_sample import CellType, GridSample, are_unix_timestamps, is_date_sequence, parse_cell_values

MAX_SCANNED_COLUMNS = 20  # recognised names occur among the first columns of a header
MAX_PREAMBLE_ROWS = 10  # these may be titles and headers, so the initial column types ignore them
MIN_FILLED_FRACTION = 0.75  # of the median number of filled cells; a row with fewer is a title
MIN_HEADING_FRACTION = 1 / 8  # a heading, such as a ticker above its fields, spans at most 8 columns
MIN_TRANSPOSED_COLUMNS = 3  # dates or items in the header of a transposed table
# Fractions of names that look like financial metrics. A few company names do too.
MAX_HEADER_METRIC_FRACTION, MIN_ROW_METRIC_FRACTION = 0.15, 0.4
MIN_SCALE_VALUES = 20  # needed to compare the scales of rows and columns
MIN_SCALE_VARIANCE_RATIO = 20  # features differ in scale far more than companies do


def count_recognized_names(row: Sequence[str]) -> int:
    """Return the number of recognised column names among the first cells of `row`."""
    return sum(map(vendors.is_recognized_column_name, row[:MAX_SCANNED_COLUMNS]))


def find_header_rows(sample: GridSample, items: Sequence[str]) -> tuple[int, int]:
    """Return the range [first, stop) of the header rows in `sample`.

    A file of holdings or labels may have no header and start with one of the dataset's `items`, so the range stops
    before such a row.
    """
    column_types = sample.infer_column_types(slice(min(len(sample.rows) // 3, MAX_PREAMBLE_ROWS), None))
    first, stop = _find_header_by_types(sample, column_types) if column_types.any() else (0, 1)
    return first, next(
        (row for row in range(first, stop) if items and _is_item_row(sample, row, items)), stop
    )


def _find_header_by_types(sample: GridSample, column_types: np.ndarray) -> tuple[int, int]:
    """Return the header range around the row with the most text above numeric or date columns."""
    is_used = column_types != CellType.EMPTY
    cell_types, column_types = sample.cell_types[:, is_used], column_types[is_used]
    # Count per row: the non-empty cells and, within numeric or date columns, the cells of that type and the text cells.
    filled_counts = (cell_types != CellType.EMPTY).sum(axis=1)
    value_counts, label_counts = (
        ((cell_types == expected_type) & (column_types != CellType.TEXT)).sum(axis=1)
        for expected_type in (column_types, CellType.TEXT)
    )
    if column_types[0] == CellType.DATE:  # tickers can be numeric, but a header never starts with a date
        has_date = cell_types[:, 0] == CellType.DATE
        value_counts, label_counts = np.where(has_date, value_counts, 0), np.where(has_date, 0, filled_counts)
    is_data = (value_counts > label_counts) & (filled_counts > np.median(filled_counts) / 2)
    body_start = _find_body_start(is_data)
    if not label_counts[:body_start].any():
        return _find_header_by_names(sample, filled_counts, value_counts)

    recognized_counts = [count_recognized_names(row) for row in sample.text[:body_start]]
    first = int(
        max(
            np.flatnonzero(label_counts[:body_start]),
            key=lambda row: (label_counts[row] + recognized_counts[row], filled_counts[row]),
        )
    )

    def is_header_row(row: int) -> bool:
        has_recognized_name = recognized_counts[row] > 0 and (
            label_counts[row] > 0 or filled_counts[row] == 1
        )
        return not is_data[row] and (label_counts[row] >= 2 or has_recognized_name)

    stop = next((row for row in range(first + 1, body_start) if not is_header_row(row)), body_start)
    is_heading = (cell_types[:, 1:] != CellType.EMPTY).sum(axis=1) >= max(
        2, MIN_HEADING_FRACTION * (len(column_types) - 1)
    )
    while first > 0 and is_heading[first - 1] and sample.rows[first] - sample.rows[first - 1] <= 2:
        first -= 1
    return first, stop


def _find_body_start(is_data: np.ndarray) -> int:
    """Return the first row that starts three consecutive data rows, or else the first data row.

    Requiring three skips an isolated title such as "Total, 1234". Without data rows, return the row count.
    """
    rows = np.flatnonzero(is_data).tolist()
    return min(rows, key=lambda row: not is_data[row : row + 3].all(), default=len(is_data))


def _find_header_by_names(
    sample: GridSample, filled_counts: np.ndarray, value_counts: np.ndarray
) -> tuple[int, int]:
    """Return the header range of a table that is all text, or whose header is numeric or absent."""
    full_rows = np.flatnonzero(filled_counts >= MIN_FILLED_FRACTION * np.median(filled_counts))[:3]
    for row in full_rows:
        # In a data row, an upper-case name is a ticker and not a column name.
        is_data = value_counts[row] or (row > 0 and filled_counts[row] == filled_counts[0])
        if count_recognized_names([text for text in sample.text[row] if not (is_data and text.isupper())]):
            return int(row), int(row) + 1
        if value_counts[row]:
            break
    first = int(full_rows[0])
    texts = [text for text in sample.text[first] if text][:MAX_SCANNED_COLUMNS]
    is_range_index = texts == [str(number) for number in range(len(texts))]
    return first, first + 1 if is_range_index or not value_counts[first] else first


def _is_item_row(sample: GridSample, row: int, items: Sequence[str]) -> bool:
    """Return whether the apparent header `row` is data: it starts with an item, or has a category that recurs below."""
    cells, later_rows = sample.text[row], sample.text[row + 1 :]
    if not cells[0] or cells[0] in vendors.ID:
        return False
    is_repeated = (later_rows == cells).any(axis=0)[sample.cell_types[row] == CellType.TEXT]
    return bool(match_names(cells[:1], items)) or (is_repeated.any() and not is_repeated[0])


def is_index_header_missing(grid: Grid, sample: GridSample, header_stop: int, column_count: int) -> bool:
    """Return whether the header lacks a cell for the index column, which R and pandas can omit."""
    first_header, column_types = (
        sample.text[header_stop - 1, 0],
        sample.infer_column_types(slice(header_stop, None)),
    )
    if (
        grid.row_lengths[sample.rows[header_stop - 1]] != column_count - 1
        or (grid.row_lengths[sample.rows[header_stop:]] != column_count).any()
    ):
        return False
    is_first_column_named = (
        column_types[0] == CellType.DATE
        if first_header in vendors.DATE
        else first_header in vendors.ID and column_types[1] != CellType.TEXT
    )
    return not is_first_column_named and bool(
        (sample.cell_types[header_stop:, -1] != CellType.EMPTY).mean() > 0.5
    )


def find_transposed_start_row(sample: GridSample, items: Sequence[str]) -> int | None:
    """Return the grid row at which a transposed table starts, or None if the table is not transposed."""
    filled_counts = (sample.cell_types != CellType.EMPTY).sum(axis=1)
    date_counts = (sample.cell_types == CellType.DATE).sum(axis=1)
    date_rows = np.flatnonzero((date_counts >= MIN_TRANSPOSED_COLUMNS) & (date_counts > filled_counts / 2))
    if len(date_rows) and ((date_counts > 0).mean() < 0.5 or len(date_counts) <= 2):
        return int(sample.rows[date_rows[0]])
    first_row = int((filled_counts > np.median(filled_counts) / 2).argmax())
    text, cell_types = sample.text[first_row:], sample.cell_types[first_row:]
    numbers = text[0, cell_types[0] == CellType.NUMBER]
    is_transposed = (
        is_date_sequence(numbers)
        or are_unix_timestamps(numbers)
        or _has_items_in_header(text, items)
        or (_has_metrics_in_rows(text, cell_types) and not _has_holdings_in_rows(text[1:, 0], items))
    )
    return int(sample.rows[first_row]) if is_transposed else None


def _has_holdings_in_rows(cells: np.ndarray, items: Sequence[str]) -> bool:
    """Return whether `cells` include one of `items`, or the cash of an account that has nothing else."""
    return len(items) > 0 and (
        bool(match_names(cells, items)) or any(cell in vendors.CASH for cell in cells[:1])
    )


def _has_items_in_header(text: np.ndarray, items: Sequence[str]) -> bool:
    """Return whether the first row is mostly `items`, and lists more of them than any of the first columns."""
    if len(set(text[1:, 0]) & set(items)) >= text.shape[1]:  # more items than the header has cells
        return False
    header_match_count = len(match_names(text[0], items)) if items else 0
    if header_match_count <= max(1, len(set(text[0]) - {""}) / 2):
        return False
    return all(header_match_count > len(match_names(column, items)) for column in text.T[:4])


def _has_metrics_in_rows(text: np.ndarray, cell_types: np.ndarray) -> bool:
    """Return whether the rows are metrics, judging by their names or by scales that vary far more than the columns'."""
    first_header, column_names, row_labels = text[0, 0], text[0, 1:], text[1:, 0]
    if (
        len(row_labels) < 2
        or len(column_names) < MIN_TRANSPOSED_COLUMNS
        or not are_nearly_unique(len(set(row_labels)), len(row_labels))
    ):
        return False
    is_text = (cell_types[1:] == CellType.TEXT).mean(axis=0) > 0.5
    if (
        not is_text[0]
        or is_text[1:].any()
        or vendors.compute_metric_fraction(column_names) > MAX_HEADER_METRIC_FRACTION
    ):
        return False
    if (
        vendors.compute_metric_fraction(row_labels) >= MIN_ROW_METRIC_FRACTION
        or first_header in vendors.VARIABLE_NAME
    ):
        return True
    if len(column_names) <= len(row_labels) or np.mean([*map(str.isupper, row_labels)]) > np.mean(
        [*map(str.isupper, column_names)]
    ):
        return False
    log_magnitudes = np.ma.log(np.abs(np.ma.masked_invalid(parse_cell_values(text[1:, 1:]))))
    if log_magnitudes.count() < MIN_SCALE_VALUES:
        return False
    return bool(
        log_magnitudes.mean(axis=1).var()
        > max(MIN_SCALE_VARIANCE_RATIO * log_magnitudes.mean(axis=0).var(), log_magnitudes.var() / 2)
    )

"""Detects the body rows that are not items: annotations, repeated headers, and summaries such as totals.

SUM and LOW are also tickers, so an ambiguous label is verified against the values of its row.
"""

import re

import numpy as np
import pyarrow.compute as pc

from ...dataset import Diagnostic
from ...diagnostics import build_list_diagnostics
from .. import vendors
from ..name_matching import is_ticker_like
from ..numbers import read_numbers
from .grid_sample import CellType, classify_cells
from .table_structure import NoDataRowsError, TableLayout

MAX_CANDIDATE_ROWS, TAIL_ROW_COUNT, MAX_SCANNED_COLUMNS = 3000, 10, 200
MAX_FOOTER_ROWS = 50
MIN_UPPERCASE_FRACTION = 0.75  # of a ticker column, which may also contain headings and totals
CANDIDATE_PATTERN = rf"^$|^# |\b({vendors.SUMMARY_KEYWORD_PATTERN})\b|total"
LABEL_COLUMN_COUNT = 3  # a row's label is in one of its first cells
MAX_TESTED_ROWS = 100  # limited because each is compared with the entire table
ROUNDING_TOLERANCE = 0.005  # the approximate relative error of a summary of rounded values
MIN_MATCHING_EXTREMES = 3  # a stock called LOW can have the minimum of one or two columns by chance
STATISTICS = {name: getattr(np, f"nan{name}") for name in ("sum", "mean", "median", "min", "max")}


def find_item_rows(layout: TableLayout) -> tuple[np.ndarray, list[Diagnostic]]:
    """Return the body rows that are items, and a diagnostic that lists the annotation and summary rows.

    Raise `NoDataRowsError` if no row is an item.
    """
    body_rows = layout.body_rows
    columns = np.flatnonzero(layout.column_types != CellType.EMPTY)[:MAX_SCANNED_COLUMNS]
    if not len(columns):
        raise NoDataRowsError(layout.name)
    candidate_indices = _find_candidate_rows(layout, columns[:LABEL_COLUMN_COUNT])
    candidate_rows = dict(
        zip(
            candidate_indices.tolist(),
            layout.grid.get_text(body_rows[candidate_indices], columns),
            strict=True,
        )
    )
    header_prefixes = [[header[index] for index in columns[:LABEL_COLUMN_COUNT]] for header in layout.headers]
    has_tickers = (
        np.mean([text.isupper() for text in layout.sample_cells([columns[0]]).flat]) > MIN_UPPERCASE_FRACTION
    )
    is_item, labels = np.ones(len(body_rows), dtype=bool), {}
    for index, row in reversed(candidate_rows.items()):
        is_trailing = index >= len(body_rows) - MAX_FOOTER_ROWS and not is_item[index + 1 :].any()
        if row[:LABEL_COLUMN_COUNT].tolist() in header_prefixes:
            is_item[index] = False
        elif _is_annotation_row(row, layout.column_types[columns], is_trailing, bool(has_tickers)):
            is_item[index], labels[index] = False, next(filter(None, row), "")
    labels |= _find_summary_rows(
        layout, columns, {index: row for index, row in candidate_rows.items() if is_item[index]}, is_item
    )
    is_item[list(labels)] = False
    if not is_item.any():
        raise NoDataRowsError(layout.name)
    skipped_lines = [
        f"line {body_rows[index] + 1} ({label})" for index, label in sorted(labels.items()) if label
    ]
    return body_rows[is_item], build_list_diagnostics(
        "read", "Rows that are summaries or remarks, not items", skipped_lines
    )


def _find_candidate_rows(layout: TableLayout, columns: np.ndarray) -> np.ndarray:
    """Return the indices into the body of the rows that may not be items.

    These are the last rows, and those with a blank, a comment, the column name or a summary keyword in `columns`.
    """
    is_candidate = np.arange(len(layout.body_rows)) >= len(layout.body_rows) - TAIL_ROW_COUNT
    for column in columns:
        if layout.column_types[column] == CellType.TEXT or not layout.grid.is_typed:
            codes, texts = layout.grid.encode_column(layout.body_rows, column)
            is_match = pc.match_substring_regex(texts, CANDIDATE_PATTERN, ignore_case=True)
            is_candidate |= np.asarray(pc.or_(is_match, pc.equal(texts, layout.column_names[column])))[codes]
    indices = np.flatnonzero(is_candidate)
    return np.union1d(indices[:MAX_CANDIDATE_ROWS], indices[-MAX_FOOTER_ROWS:])


def _is_annotation_row(
    row: np.ndarray, column_types: np.ndarray, is_trailing: bool, has_tickers: bool
) -> bool:
    """Return whether `row` is a comment, a horizontal rule, a heading, a row of units or prose."""
    cell_types, first_cell = classify_cells(row), row[0]
    if next(filter(None, row), "").startswith("# "):
        return True
    if (cell_types == CellType.NUMBER).any():  # a single number below a table of named items is not an item
        return (
            is_trailing
            and np.count_nonzero(cell_types) == 1
            and column_types[0] == CellType.TEXT
            and not first_cell
        )
    if not any(character.isalnum() for text in row for character in text):
        return bool((column_types == CellType.TEXT).any() or is_trailing) and len(row) < MAX_SCANNED_COLUMNS
    is_prose = " " in first_cell or ":" in first_cell
    if len(row) > 1 and not any(row[1:]):
        return is_prose or (has_tickers and first_cell[1:].islower())
    if ((cell_types == CellType.TEXT) & (column_types == CellType.NUMBER)).any():
        return is_prose or not first_cell
    return is_trailing and ": " in first_cell


def _find_summary_rows(
    layout: TableLayout, columns: np.ndarray, candidate_rows: dict[int, np.ndarray], is_item: np.ndarray
) -> dict[int, str]:
    """Return the label of each summary row among `candidate_rows`. Both are keyed by index into the body."""
    sample_rows, dataset_items = layout.sample_cells(columns.tolist()), set(layout.items)
    has_text = (layout.column_types[columns] == CellType.TEXT) & ((sample_rows != "").mean(axis=0) > 0.5)
    unmatched_rows = {
        index: row
        for index, row in candidate_rows.items()
        if dataset_items.isdisjoint(row[:LABEL_COLUMN_COUNT])
    }
    candidates = {
        index: candidate
        for index, row in unmatched_rows.items()
        if (candidate := _find_summary_label(row, sample_rows, has_text))
    }
    summary_labels = {index: label for index, (label, is_unambiguous) in candidates.items() if is_unambiguous}
    if len(summary_labels) == len(candidates):
        return summary_labels
    numeric_columns = columns[layout.column_types[columns] == CellType.NUMBER].tolist()
    values = read_numbers(layout.grid, layout.body_rows, numeric_columns, layout.decimal)[0]
    is_data_row, start = is_item.copy(), 0
    for index, (label, is_unambiguous) in list(candidates.items())[-MAX_TESTED_ROWS:]:
        is_data_row[index] = False
        # The rows since the previous summary, all preceding rows, and all rows.
        spans = (slice(start, index), slice(0, index), slice(None))
        if is_unambiguous or any(
            matches_summary_statistic(label, values[index], values[span][is_data_row[span]]) for span in spans
        ):
            summary_labels[index], start = label, index + 1
        else:
            is_data_row[index] = True
    return summary_labels


def _find_summary_label(
    row: np.ndarray, sample_rows: np.ndarray, has_text: np.ndarray
) -> tuple[str, bool] | None:
    """Return the label of a possible summary `row` and whether it is conclusive without the values, or None.

    `sample_rows` are some of the table's rows, and `has_text` masks the columns in which they mostly have text.
    """
    cell_types = classify_cells(row)
    is_text = cell_types == CellType.TEXT
    is_text[0] |= has_text[0] and vendors.is_summary_label(
        row[0]
    )  # a quartile label, 25%, parses as a number
    column = next(
        (index for index in np.flatnonzero(is_text[:LABEL_COLUMN_COUNT]) if _identify_statistic(row[index])),
        None,
    )
    if column is None:
        # A total may repeat the date of the whole table, but a row with a date of its own is a record, such as a lot.
        has_distinct_date = ((cell_types == CellType.DATE) & ((sample_rows == row).mean(axis=0) <= 0.5)).any()
        return ("total", False) if has_text.any() and not (is_text.any() or has_distinct_date) else None
    label, column_cells = row[column], sample_rows[:, column].tolist()
    # Labels such as High and Low may be the values of a categorical column.
    is_category = column_cells.count(label) > 2 and len(set(column_cells)) < len(column_cells) / 2
    has_missing_text, is_first_text = bool((has_text & (row == "")).any()), not is_text[:column].any()
    if is_category or not (is_first_text or has_missing_text):
        return None
    return label, is_first_text and _is_unambiguous_summary_label(label, column_cells, has_missing_text)


def _identify_statistic(label: str) -> str:
    """Return the key of `vendors.SUMMARY_KEYWORDS` that `label` names, or "".

    Only a sum may have arbitrary other words, as in `Energy total`.
    """
    for name in vendors.SUMMARY_KEYWORDS if vendors.is_summary_label(label) else ["sum"]:
        if re.search(rf"(?i)(\b|grand)({vendors.SUMMARY_KEYWORDS[name]})(?!\w)", label):
            return name
    return ""


def _is_unambiguous_summary_label(label: str, column_cells: list[str], has_missing_text: bool) -> bool:
    """Return whether `label` alone identifies a summary row. Total is also a company, and LOW a ticker."""
    if not vendors.is_summary_label(label):
        return has_missing_text and bool(re.match(r"(?i)sub-? ?total", label))
    if label not in vendors.AMBIGUOUS_SUMMARY_LABELS:
        return True
    names = [text for text in column_cells if not vendors.is_summary_label(text)]
    are_tickers = all(text == text.upper() and " " not in text for text in names)
    return not (is_ticker_like(label) and label.isupper()) and (has_missing_text or are_tickers)


def matches_summary_statistic(label: str, values: np.ndarray, other_rows: np.ndarray) -> bool:
    """Return whether `values` equal the column statistic of `other_rows` that `label` names, such as their sum."""
    statistic = _identify_statistic(label)
    is_comparable = np.isfinite(values) & (values != 0) & np.isfinite(other_rows).any(axis=0)
    # `Total funds` may cover a single fund, but a ticker SUM may equal its neighbour by chance.
    min_row_count = 1 if " " in label else 2
    if statistic not in STATISTICS or len(other_rows) < min_row_count or not is_comparable.any():
        return False
    expected = STATISTICS[statistic](other_rows[:, is_comparable], axis=0)
    is_close = np.isclose(values[is_comparable], expected, rtol=ROUNDING_TOLERANCE, atol=0)
    if statistic in ("min", "max"):
        return bool(is_close.all()) and len(is_close) >= MIN_MATCHING_EXTREMES
    # A row labelled just `Total` may also contain prices and ratios, which are not additive.
    is_generic_label = vendors.is_summary_label(label) and not is_ticker_like(label)
    return bool(is_close.any() if is_generic_label else is_close.mean() >= 0.5)

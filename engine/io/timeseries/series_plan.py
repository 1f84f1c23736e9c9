"""Describes how to read a time series table: its dated rows, and the columns of each field."""

from dataclasses import dataclass, field
from enum import Enum, auto

import numpy as np
import pyarrow.compute as pc

from ...dataset import Diagnostic
from ...diagnostics import build_list_diagnostics
from .. import vendors
from ..dates import DATE_ORDERS, TIME_PATTERN, parse_dates
from ..layout.grid_sample import CellType, classify_cells
from ..layout.table_structure import TableLayout
from ..name_matching import tokenize_name

MAX_CITED_ROWS = 2000
# A UTC offset east of Greenwich, or a named time zone: +03:00, Asia/Riyadh, AST.
LOCAL_TIMEZONE_PATTERN = r":\d\d(\.\d+)? ?(\+(0[1-9]|1\d):?\d\d|[A-Za-z]+/\w+|[A-Z]{1,2}[ESD]T)$"
DATE_PART_SEPARATORS: dict[tuple[str, ...], str] = {("quarter",): "-Q", ("month",): "-", ("day",): "-"}


class SeriesField(Enum):
    """The role of a time series column. VALUE is the price or return, and the others supplement it."""

    VALUE = auto()
    VOLUME = auto()
    TOTAL_RETURN = auto()  # declared as a total return by its vendor
    RETURN = auto()  # may exclude dividends, or even split adjustments
    DELISTING_RETURN = auto()
    SPLIT = auto()
    SPLIT_DIVISOR = auto()
    DIVIDEND = auto()
    DIVIDEND_IN_PRICE = auto()  # from a vendor whose prices usually include dividends already
    DIVIDEND_FACTOR = auto()


FieldColumns = dict[SeriesField, list[int | None]]


@dataclass(frozen=True, eq=False)
class TimeIndex:
    """The rows of a table that have a date. The timestamp of `rows[i]` is `timestamps[timestamp_indices[i]]`."""

    columns: list[int]  # the date column, followed by any month, day or time columns
    rows: np.ndarray
    timestamp_indices: np.ndarray
    timestamps: np.ndarray
    date_order: str | None  # a key of `DATE_ORDERS`, or None if the dates do not depend on one
    has_local_timezone: bool  # the timestamps name a local time zone, so their dates need no UTC correction
    diagnostics: list[Diagnostic]


@dataclass(frozen=True, eq=False)
class SeriesPlan:
    """The instructions for reading a time series table.

    A wide table has `items`, and `columns[field]` holds each item's column for that field, or None. A long table has
    one column per field, and `key_column` identifies the item of each row.
    """

    layout: TableLayout  # the table, its header and its decimal separator
    time_index: TimeIndex
    field_names: dict[SeriesField, str]  # as spelled in the file
    columns: FieldColumns
    kind: str | None  # see `RawSeries.kind`
    is_adjusted: bool  # whether the fields account for splits
    diagnostics: list[Diagnostic]
    items: list[str] = field(default_factory=list)
    key_column: int | None = None
    field_column: int | None = None  # names the field that a row holds, as in date, ticker, field, value
    ticker_column: int | None = None  # displayed instead of a key such as PERMNO
    metadata_columns: list[int] = field(default_factory=list)  # names and sectors


def select_date_columns(layout: TableLayout, candidate_columns: list[int]) -> list[int]:
    """Return the best-named of `candidate_columns`, followed by a year's month and day, or a date's time column."""
    column = (layout.find_columns_by_name(vendors.DATE, candidate_columns) or candidate_columns)[0]
    if tokenize_name(layout.column_names[column]) != ("year",):
        time_columns = layout.find_columns_by_name(vendors.DATE, layout.find_columns_by_type(CellType.TEXT))[
            :1
        ]
        is_time_of_day = all(
            TIME_PATTERN.fullmatch(f" {text.lower()}") for text in layout.sample_cells(time_columns).flat
        )
        return [column, *time_columns] if is_time_of_day else [column]
    return [
        column,
        *layout.find_columns_by_name(
            vendors.DATE_PART, layout.find_columns_by_type(CellType.NUMBER, CellType.TEXT)
        )[:2],
    ]


def build_time_index(layout: TableLayout, columns: list[int]) -> TimeIndex:
    """Parse the timestamp of each body row from `columns`. Rows without a valid date are omitted."""
    grid, rows = layout.grid, layout.body_rows
    text_codes, texts = grid.encode_column(rows, columns[0])
    for part_column in columns[1:]:
        part_codes, part_texts = grid.encode_column(rows, part_column)
        separator = DATE_PART_SEPARATORS.get(tokenize_name(layout.column_names[part_column]), " ")
        joined = pc.binary_join_element_wise(texts.take(text_codes), part_texts.take(part_codes), separator)
        encoded = joined.dictionary_encode()
        text_codes, texts = encoded.indices.to_numpy(), encoded.dictionary
    timestamps, date_order = parse_dates(layout.name, texts, layout.options.date_order, grid.has_1904_epoch)
    diagnostics, is_date = [], ~np.isnat(timestamps)
    if not is_date.all():
        is_dated = is_date[text_codes]
        diagnostics = _report_undated_rows(layout, rows[~is_dated][:MAX_CITED_ROWS], columns[0])
        rows, text_codes = rows[is_dated], (np.cumsum(is_date, dtype=np.int32) - 1)[text_codes[is_dated]]
        timestamps = timestamps[is_date]
    layout.check_row_widths(rows)
    has_local_timezone = pc.all(
        pc.match_substring_regex(texts.filter(is_date), LOCAL_TIMEZONE_PATTERN)
    ).as_py()
    return TimeIndex(columns, rows, text_codes, timestamps, date_order, bool(has_local_timezone), diagnostics)


def report_date_source(layout: TableLayout, time_index: TimeIndex) -> Diagnostic:
    column = time_index.columns[0]
    label = next(
        (row[column] for row in layout.headers if row[column] in vendors.DATE),
        layout.get_column_label(column),
    )
    if time_index.date_order:
        return Diagnostic(
            "read", f"Dates come from {label}, {DATE_ORDERS[time_index.date_order]}.", option="--date-order"
        )
    return Diagnostic("read", f"Dates come from {label}.", option="--date-column")


def is_time_series_requested(layout: TableLayout) -> bool:
    """Return whether a read option states that the table is a time series."""
    return bool(layout.options.kind or layout.options.price_column or layout.options.date_column)


def report_ignored_columns(layout: TableLayout, columns: set[int]) -> list[Diagnostic]:
    return build_list_diagnostics(
        "read", "Columns set aside", [layout.get_column_label(column) for column in sorted(columns)], 20
    )


def _report_undated_rows(layout: TableLayout, rows: np.ndarray, column: int) -> list[Diagnostic]:
    """Report the undated `rows` that contain numbers. The others are assumed to be comments."""
    text = layout.grid.get_text(rows, np.array([column, *layout.find_columns_by_type(CellType.NUMBER)[:200]]))
    has_numbers = (classify_cells(text[:, 1:]) == CellType.NUMBER).any(axis=1)
    skipped_lines = [
        f"line {rows[index] + 1} ({text[index, 0] or 'blank'})" for index in np.flatnonzero(has_numbers)
    ]
    return build_list_diagnostics(
        "skipped", f"Rows of {layout.name} skipped for having no valid date", skipped_lines
    )

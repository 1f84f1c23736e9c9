"""Distinguishes a time series table from a table of features, and detects its format.

The wide format has a row per date and a column per series. The long format has a row per date and item. In the
side-by-side format, each series follows a separate date column.
"""

import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain

import numpy as np

from ...errors import TrendtuiError
from .. import vendors
from ..layout.grid_sample import CellType, sample_head_and_spaced
from ..layout.table_structure import MAX_KEY_COLUMNS, TableLayout
from ..name_matching import INTEGER_PATTERN, are_nearly_unique
from .long_format import plan_long_format
from .series_plan import (
    SeriesPlan,
    TimeIndex,
    build_time_index,
    is_time_series_requested,
    report_date_source,
    select_date_columns,
)
from .wide_format import has_dates_per_series, plan_side_by_side_format, plan_wide_format

KEY_SAMPLE_ROWS = 100_000  # sampled to test whether item names repeat
MIN_LONG_FORMAT_ROWS_PER_DATE = 1.5  # more rows per date imply several items, not a few duplicated rows
DECIMAL_NUMBER_PATTERN = re.compile(r"\W*\d*[.,]\d+\W*")


def plan_time_series(layout: TableLayout, is_single_series: bool = False) -> list[SeriesPlan]:
    """Return one plan per date column, or an empty list for a table of features.

    `is_single_series` asserts that the columns are fields of one item, even if their names are not recognized.
    """
    options, date_columns = layout.options, layout.find_columns_by_type(CellType.DATE)
    if options.date_column:
        date_columns = [layout.resolve_column(options.date_column, "date_column")]
    if options.kind in ("features", "performance") or not date_columns:
        return []
    if has_dates_per_series(layout, date_columns):
        return plan_side_by_side_format(layout, date_columns)
    key_columns = _find_key_columns(layout)
    if (
        key_columns
        and not is_time_series_requested(layout)
        and _has_one_row_per_item(layout, key_columns[0], date_columns[0])
    ):
        return []
    time_index = build_time_index(layout, select_date_columns(layout, date_columns))
    if len(time_index.timestamps) < 2:
        if requested := options.date_column:
            raise TrendtuiError(
                f"Column {requested} of {layout.name} has fewer than two distinct dates. Name another date column."
            )
        return []
    # A column of splits may be text, such as 2:1.
    columns = layout.find_columns_by_type(CellType.NUMBER, CellType.EMPTY) + layout.find_columns_by_name(
        vendors.SPLIT, layout.find_columns_by_type(CellType.TEXT)
    )
    columns = sorted(set(columns) - {*key_columns, *time_index.columns})
    key_column = (
        key_columns[0] if options.id_column else _find_item_column(layout, time_index, key_columns, columns)
    )
    if key_column is None:
        plan = plan_wide_format(layout, time_index, columns, is_single_series)
    else:
        plan = plan_long_format(
            layout, time_index, key_column, [column for column in columns if column != key_column]
        )
    return (
        [replace(plan, diagnostics=[report_date_source(layout, time_index), *plan.diagnostics])]
        if plan
        else []
    )


def _find_key_columns(layout: TableLayout) -> list[int]:
    """Return the columns whose names denote an item identifier, best match first."""
    if layout.options.id_column:
        return [layout.resolve_column(layout.options.id_column, "id_column")]
    columns = layout.find_columns_by_type(CellType.TEXT, CellType.NUMBER, CellType.EMPTY)
    candidates = dict.fromkeys(
        layout.find_columns_by_name(vendors.STABLE_ID, columns)
        + layout.find_columns_by_name(vendors.ID, columns)
    )
    # COIN and FUND are also tickers, whose columns contain decimal numbers.
    return [
        column
        for column in candidates
        if not any(map(DECIMAL_NUMBER_PATTERN.fullmatch, layout.sample_cells([column]).flat))
    ]


def _has_one_row_per_item(layout: TableLayout, key_column: int, date_column: int) -> bool:
    """Return whether `key_column` is nearly unique, as in a table of features."""
    if (
        layout.column_types[key_column] != CellType.TEXT
        and key_column > 0
        and layout.column_names[key_column].isupper()
    ):
        return False  # a ticker such as COIN, with integer prices
    if layout.column_types[key_column] == CellType.NUMBER and (key_column, date_column) == (0, 1):
        return False  # a database's row id before the dates
    rows = layout.body_rows[:KEY_SAMPLE_ROWS]
    return are_nearly_unique(len(layout.grid.encode_column(rows, key_column)[1]), len(rows))


def _find_item_column(
    layout: TableLayout, time_index: TimeIndex, key_columns: list[int], numeric_columns: list[int]
) -> int | None:
    """Return the column that identifies the item of each row, or None for a wide table.

    A column named like an identifier is preferred, and then a text or integer column that forms a key with the date.
    There is no such key if rows repeat or each field has its own row; then the first text column that is not a flag
    is returned.
    """
    rows = sample_head_and_spaced(time_index.rows, KEY_SAMPLE_ROWS, 1000)
    has_repeated_dates = len(time_index.rows) > MIN_LONG_FORMAT_ROWS_PER_DATE * len(time_index.timestamps)
    text_columns = [
        column
        for column in layout.find_columns_by_type(CellType.TEXT)
        if has_repeated_dates and column not in time_index.columns
    ]
    fallback_columns = []
    for column in key_columns + text_columns:
        names = layout.grid.factorize_column(rows, column)[1]
        is_ticker = layout.column_names[column] in vendors.TICKER
        are_items = any(names) and (is_ticker or len(names) <= len(rows) / 2)
        # Repeated dates require several items. With unique dates, a varying numeric column is a series.
        is_name = is_ticker or layout.column_types[column] == CellType.TEXT or len(names) == 1
        if not (are_items and (len(names) > 1 if has_repeated_dates else is_name)):
            continue
        is_flag = has_repeated_dates and not is_ticker and _are_flag_values(names)
        if (column in key_columns and not is_flag) or _is_key_with_date(layout, time_index, column):
            return column
        if not is_flag:
            fallback_columns.append(column)
    integer_key_columns = (
        column
        for column in numeric_columns[:MAX_KEY_COLUMNS]
        if has_repeated_dates
        and all(map(INTEGER_PATTERN.fullmatch, layout.sample_cells([column]).flat))
        and _is_key_with_date(layout, time_index, column)
    )
    return next(chain(integer_key_columns, fallback_columns), None)


def _is_key_with_date(layout: TableLayout, time_index: TimeIndex, column: int) -> bool:
    """Return whether the values of `column` are nearly unique per date, and roughly the same on every date."""
    rows = time_index.rows[:KEY_SAMPLE_ROWS]
    date_codes = time_index.timestamp_indices[:KEY_SAMPLE_ROWS].astype(np.int64)
    item_codes, names = layout.grid.encode_column(rows, column)
    is_unique_per_date = are_nearly_unique(len(np.unique(date_codes * len(names) + item_codes)), len(rows))
    return is_unique_per_date and len(names) <= min(2 * np.bincount(date_codes).max(), len(rows) / 2)


def _are_flag_values(names: Iterable[str]) -> bool:
    """Return whether the distinct `names` are those of a flag: spellings of true and false, or one mark and blanks."""
    values = {name.casefold() for name in names}
    return len(values - {""}) == 1 or values - {""} <= vendors.BOOLEAN_VALUES.keys()

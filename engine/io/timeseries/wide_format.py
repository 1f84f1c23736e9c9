"""Plans how to read a time series table with a column per series, under one date column or one each."""

from dataclasses import replace

import numpy as np

from ...dataset import Diagnostic
from .. import vendors
from ..layout.grid_sample import CellType, sample_head_and_spaced
from ..layout.headers import MIN_ROW_METRIC_FRACTION
from ..layout.summary_rows import matches_summary_statistic
from ..layout.table_structure import TableLayout, build_ambiguous_column_error
from ..name_matching import tokenize_name
from ..numbers import read_numbers
from .fields import build_series_plan, drop_counter_columns, parse_series_headers, select_fields
from .series_plan import (
    FieldColumns,
    SeriesField,
    SeriesPlan,
    TimeIndex,
    build_time_index,
    is_time_series_requested,
    report_ignored_columns,
)
from .units import is_price_like

MAX_SINGLE_SERIES_ROWS_PER_DATE = 2.5  # even two concatenated downloads of one series have only 2
VALUE_SAMPLE_ROWS, VALUE_SAMPLE_COLUMNS = 2000, 20
# A time series has no larger fraction of backward, uneven or conflicting steps.
MAX_IRREGULAR_STEP_FRACTION = 0.2
LONG_WEEKEND_DAYS = 3


def has_dates_per_series(layout: TableLayout, date_columns: list[int]) -> bool:
    """Return whether the table has the side-by-side format, with a separate date column before each series."""
    strides, numeric_columns = set(np.diff(date_columns)), layout.find_columns_by_type(CellType.NUMBER)
    if (
        len(strides) != 1
        or strides == {1}
        or not numeric_columns
        or layout.find_columns_by_type(CellType.TEXT)
    ):
        return False
    return date_columns[0] < numeric_columns[0] and date_columns[-1] < numeric_columns[-1]


def plan_side_by_side_format(layout: TableLayout, date_columns: list[int]) -> list[SeriesPlan]:
    """Return a plan for each date column and the numeric columns that follow it."""
    stride, plans = date_columns[1] - date_columns[0], []
    diagnostics = [Diagnostic("read", "Each series has its own column of dates.")]
    for date_column in range(date_columns[0], len(layout.column_types) - 1, stride):
        block_columns = range(date_column, min(date_column + stride, len(layout.column_types)))
        numeric_columns = [
            column for column in block_columns[1:] if layout.column_types[column] == CellType.NUMBER
        ]
        # The series differ in length, so each block uses only the rows with a date.
        rows = layout.body_rows[layout.grid.map_column(layout.body_rows, date_column, bool)]
        if not numeric_columns or not len(rows):
            continue
        time_index = build_time_index(replace(layout, body_rows=rows), [date_column])
        names = [layout.headers[-1][column] if layout.headers else "" for column in numeric_columns]
        field_names = {SeriesField.VALUE: ""}
        items = [layout.get_column_label(column) for column in numeric_columns]
        columns: FieldColumns = {SeriesField.VALUE: [*numeric_columns]}
        if vendors.FIELD.find_matches(names):
            field_names = select_fields(layout, names, names)
            columns = {field: [numeric_columns[names.index(name)]] for field, name in field_names.items()}
        if len(columns[SeriesField.VALUE]) == 1:  # name it by a header cell, preferably not a field name
            header_cells = [header[column] for header in layout.headers for column in block_columns]
            labels = [cell for cell in header_cells if cell and not vendors.is_date_name(cell)]
            items = [
                min(
                    labels,
                    key=lambda label: label in vendors.FIELD,
                    default=layout.get_column_label(date_column),
                )
            ]
        plan = build_series_plan(layout, time_index, field_names, columns, names)
        plans.append(replace(plan, items=items, diagnostics=[*diagnostics, *plan.diagnostics]))
    return plans


def plan_wide_format(
    layout: TableLayout, time_index: TimeIndex, columns: list[int], is_single_series: bool
) -> SeriesPlan | None:
    """Return the plan for the series in `columns`, or None if the rows are items that have a date attribute."""
    numeric_columns = set(layout.find_columns_by_type(CellType.NUMBER))
    candidate_columns = [
        column for column in columns if layout.column_names[column] or column in numeric_columns
    ]
    if not (columns := drop_counter_columns(layout, candidate_columns)):
        return None
    available_fields, item_names = parse_series_headers(layout, columns)
    if is_single_series or (layout.options.price_column and not any(available_fields)):
        available_fields = [layout.get_column_label(column) for column in columns]
        item_names = [""] * len(columns)
    field_by_column = dict(zip(columns, available_fields, strict=True))
    item_by_column = dict(zip(columns, item_names, strict=True))
    numeric_fields = [field_by_column[column] for column in columns if column in numeric_columns]
    field_names = (
        select_fields(layout, numeric_fields, available_fields)
        if any(numeric_fields)
        else {SeriesField.VALUE: available_fields[0]}
    )
    value_name = field_names[SeriesField.VALUE]  # "" where the header names only the items
    value_columns = _find_field_columns(value_name, field_by_column, item_by_column)
    if not value_name:
        non_series_columns = _find_volume_and_total_columns(layout, item_by_column)
        value_columns = [
            column for column in value_columns if column not in non_series_columns
        ] or value_columns
    items = [item_by_column[column] or layout.get_column_label(column) for column in value_columns]
    if len(value_columns) == 1 and (not item_by_column[value_columns[0]] or items[0] in vendors.VALUE):
        items = [""]  # named after its file later
    if not (value_name or is_time_series_requested(layout)) and _is_dated_cross_section(
        layout, time_index, value_columns, items
    ):
        return None
    if value_name and len(time_index.rows) > MAX_SINGLE_SERIES_ROWS_PER_DATE * len(time_index.timestamps):
        question = f"{layout.name} has several rows for each date. Which column, if any, identifies the item?"
        raise build_ambiguous_column_error(question, "id_column", layout.build_column_labels())

    column_by_key = {(field_by_column[column], item_by_column[column]): column for column in columns}
    field_columns = {
        field: [column_by_key.get((name, item_by_column[column])) for column in value_columns]
        for field, name in field_names.items()
    }
    plan = build_series_plan(
        layout,
        time_index,
        field_names,
        field_columns | {SeriesField.VALUE: [*value_columns]},
        available_fields,
    )
    ignored_columns = {*layout.find_columns_by_type(CellType.TEXT), *candidate_columns} - {
        *time_index.columns,
        *(columns if value_name else value_columns),
    }
    message = f"The layout is a row per date and {'one series' if len(value_columns) == 1 else 'a column per series'}."
    diagnostics = [
        Diagnostic("read", message),
        *plan.diagnostics,
        *report_ignored_columns(layout, ignored_columns),
    ]
    is_adjusted = plan.is_adjusted and all(field_by_column[column] == value_name for column in value_columns)
    return replace(plan, items=items, is_adjusted=is_adjusted, diagnostics=diagnostics)


def _find_field_columns(
    field_name: str, field_by_column: dict[int, str], item_by_column: dict[int, str]
) -> list[int]:
    """Return the columns of `field_name`. An item without an adjusted close falls back to its close."""
    field_columns = [column for column, name in field_by_column.items() if name == field_name]
    items_without_field = (
        set(item_by_column.values()) - {item_by_column[column] for column in field_columns}
        if field_name in vendors.ADJUSTED
        else set()
    )
    close_columns = [
        column
        for column in field_by_column
        if item_by_column[column] in items_without_field
        and tokenize_name(field_by_column[column]) == ("close",)
    ]
    return sorted(field_columns + close_columns)


def _find_volume_and_total_columns(layout: TableLayout, name_by_column: dict[int, str]) -> set[int]:
    """Return the columns that are not series: those named Volume, and summary statistics of the other columns."""
    volume_columns = {column for column, name in name_by_column.items() if name.lower() == "volume"}
    if not (
        summary_candidates := {
            column for column, name in name_by_column.items() if vendors.is_summary_label(name)
        }
    ):
        return volume_columns
    values = read_numbers(
        layout.grid, sample_head_and_spaced(layout.body_rows, 10, 10), [*name_by_column], layout.decimal
    )[0].T
    values_by_column = dict(zip(name_by_column, values, strict=True))
    other_values = values[
        [column not in volume_columns and column not in summary_candidates for column in name_by_column]
    ]
    return volume_columns | {
        column
        for column in summary_candidates
        if matches_summary_statistic(name_by_column[column], values_by_column[column], other_values)
    }


def _is_dated_cross_section(
    layout: TableLayout, time_index: TimeIndex, columns: list[int], names: list[str]
) -> bool:
    """Return whether the rows are unnamed items with a date attribute, rather than periods of a time series.

    The indicators are unordered and irregular dates, column names of financial metrics, or conflicting rows on one
    date. Price-like values override all three.
    """
    timestamps = time_index.timestamps[time_index.timestamp_indices]
    metric_fraction = vendors.compute_metric_fraction(
        name for name in names[:100] if "return" not in name.lower()
    )
    is_suspect = metric_fraction >= MIN_ROW_METRIC_FRACTION or _are_unordered_and_irregular(timestamps)
    if not is_suspect and len(timestamps) == len(time_index.timestamps):
        return False
    earliest_indices = np.argsort(timestamps, kind="stable")[:VALUE_SAMPLE_ROWS]
    rows, date_order_indices = np.unique(time_index.rows[earliest_indices], return_inverse=True)
    values = read_numbers(layout.grid, rows, columns[:VALUE_SAMPLE_COLUMNS], layout.decimal)[0][
        date_order_indices
    ]
    is_conflict = (np.diff(timestamps[earliest_indices]).astype(int) == 0) & (
        np.abs(np.diff(values[:, 0])) > 0
    )
    return bool(is_suspect or is_conflict.mean() > MAX_IRREGULAR_STEP_FRACTION) and not is_price_like(values)


def _are_unordered_and_irregular(timestamps: np.ndarray) -> bool:
    """Return whether `timestamps` are both unsorted and unevenly spaced."""
    steps = np.diff(timestamps).astype(int)
    day_gaps = np.diff(np.unique(timestamps.astype("datetime64[D]"))).astype(int)
    is_irregular = (
        not len(day_gaps)
        or np.mean(np.abs(day_gaps - np.median(day_gaps)) > LONG_WEEKEND_DAYS) > MAX_IRREGULAR_STEP_FRACTION
    )
    return bool(is_irregular and min(np.mean(steps > 0), np.mean(steps < 0)) > MAX_IRREGULAR_STEP_FRACTION)

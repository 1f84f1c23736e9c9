"""Plans how to read a time series table with a row per date and item."""

from dataclasses import replace

import numpy as np

from ...dataset import Diagnostic
from ...diagnostics import build_list_diagnostics
from ...errors import AmbiguousInputError
from .. import vendors
from ..dates import FREQUENCIES, infer_periods_per_year
from ..layout.grid_sample import CellType
from ..layout.table_structure import TableLayout
from .fields import build_series_plan, drop_counter_columns, select_fields
from .series_plan import (
    SeriesPlan,
    TimeIndex,
    is_time_series_requested,
    report_ignored_columns,
)

MIN_HIGH_FREQUENCY_DATES = 20  # weekly or daily dates needed to count as a time series
MIN_REPORT_DATES = 24  # with fewer dates, a price among other metrics is treated as a feature
MIN_ROWS_PER_ITEM = 60  # without a price field; firms report on many dates, but each firm only rarely


def plan_long_format(
    layout: TableLayout, time_index: TimeIndex, key_column: int, columns: list[int]
) -> SeriesPlan | None:
    """Return the plan for the fields in `columns`, or None if they are features of items on several dates."""
    columns = [
        column
        for column in drop_counter_columns(layout, columns)
        if not vendors.is_code_name(layout.column_names[column])
    ]
    column_by_name = {layout.get_column_label(column): column for column in reversed(columns)}
    numeric_fields = [
        layout.get_column_label(column)
        for column in columns
        if layout.column_types[column] == CellType.NUMBER
    ]
    if not numeric_fields:
        return None
    text_columns = [
        column
        for column in layout.find_columns_by_type(CellType.TEXT)
        if column not in (key_column, *columns, *time_index.columns)
    ]
    field_column = (
        next(iter(layout.find_columns_by_name(vendors.VARIABLE_NAME, text_columns)), None)
        if len(numeric_fields) == 1
        else None
    )
    if field_column is not None:  # date, ticker, field, value: all fields share one numeric column
        column_by_name = dict.fromkeys(
            layout.grid.factorize_column(time_index.rows, field_column)[1], column_by_name[numeric_fields[0]]
        )
        numeric_fields = list(column_by_name)
    if not is_time_series_requested(layout) and not _is_time_series(
        layout, time_index, key_column, numeric_fields
    ):
        return None
    field_names = select_fields(layout, numeric_fields, list(column_by_name))
    ticker_columns = (
        layout.find_columns_by_name(vendors.TICKER, text_columns)[:1]
        if layout.column_names[key_column] in vendors.STABLE_ID
        else []
    )
    metadata_columns = layout.find_columns_by_name(vendors.ITEM_NAME, text_columns)[
        :1
    ] + layout.find_columns_by_name(vendors.SECTOR, text_columns)
    metadata_columns += (
        layout.find_columns_by_name(vendors.CURRENCY, text_columns)[:1]
        + layout.find_columns_by_name(vendors.INSTRUMENT_TYPE, text_columns)[:1]
    )
    plan = build_series_plan(
        layout,
        time_index,
        field_names,
        {field: [column_by_name[field_names[field]]] for field in field_names},
        numeric_fields,
    )
    message = f"The layout is a row per date and item; {layout.get_column_label(key_column)} says which item."
    diagnostics = [
        Diagnostic("read", message, option="--id-column"),
        *build_list_diagnostics(
            "read",
            "Each series is shown under its latest",
            [layout.column_names[column] for column in ticker_columns],
        ),
        *plan.diagnostics,
        *report_ignored_columns(
            layout, set(text_columns) - {*ticker_columns, *metadata_columns, field_column}
        ),
    ]
    plan = replace(
        plan, key_column=key_column, field_column=field_column, ticker_column=next(iter(ticker_columns), None)
    )
    return replace(plan, metadata_columns=metadata_columns, diagnostics=diagnostics)


def _is_time_series(
    layout: TableLayout, time_index: TimeIndex, key_column: int, field_names: list[str]
) -> bool:
    """Return whether a long table is a price series, rather than features of firms reported on several dates.

    Raise `AmbiguousInputError` if it can be either.
    """
    has_prices = bool(vendors.VALUE_FIELD.find_matches(field_names))
    if len(field_names) == 1 or (
        has_prices and len(vendors.FIELD.find_matches(field_names)) > len(field_names) / 2
    ):
        return True
    dates = np.unique(time_index.timestamps.astype("datetime64[D]"))
    if infer_periods_per_year(dates) >= FREQUENCIES["weekly"] and len(dates) >= MIN_HIGH_FREQUENCY_DATES:
        rows = time_index.rows
        return has_prices or len(rows) >= MIN_ROWS_PER_ITEM * len(
            layout.grid.encode_column(rows, key_column)[1]
        )
    if has_prices and len(dates) >= MIN_REPORT_DATES:
        problem = f"{layout.name} has prices and other measures for each item and date."
        choices = [("prices", "the history"), ("features", "each item's latest row")]
        raise AmbiguousInputError(f"{problem} Which are to be clustered?", "kind", choices)
    return False

"""Builds tables with one column for each period of a timeline."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import date
from typing import Any

import numpy as np

from ..timeline import format_period_header
from .blocks import Cell, Column, TableBlock
from .terminal.table_layout import MAX_IMPORTANT_DROP_PRIORITY
from .timeline_view import TimelineView

MAX_DISPLAYED_PERIODS = 24  # an export has all of them


def build_period_columns(
    end_dates: Sequence[date], period: str, values: np.ndarray, formatter: Callable[[Any], Cell]
) -> list[Column]:
    """Return a right-aligned column for each period, from `values` (rows × periods)."""
    return [
        Column(format_period_header(end_date, period), column_values, formatter, "right")
        for end_date, column_values in zip(end_dates, values.T, strict=True)
    ]


def select_displayed_columns(columns: Sequence[Column], marked_column: int | None) -> list[Column]:
    """Return the columns around the marked one, or the last one. A narrow page drops the most distant first."""
    center = len(columns) - 1 - min(marked_column or 0, len(columns) - 1)
    # Doubled distances give no ties, so that the layout drops one column at a time.
    ranks = np.argsort(
        np.argsort([2 * abs(index - center) + (index < center) for index in range(len(columns))])
    )
    return [
        replace(column, drop_priority=rank and rank + MAX_IMPORTANT_DROP_PRIORITY)
        for column, rank in zip(columns, ranks.tolist(), strict=True)
        if rank < MAX_DISPLAYED_PERIODS
    ]


def build_sortable_table(
    name: str, row_header: Column, value_columns: Sequence[Column], view: TimelineView, sorted_row_count: int
) -> TableBlock:
    """Return a table with the sort order and column cursor of `view`. Rows after `sorted_row_count` stay last."""
    columns, last_index = list(value_columns), len(value_columns) - 1
    sort_index = last_index - min(view.sort_column, last_index)
    sort_keys = np.asarray(columns[sort_index].values[:sorted_row_count]) * (1 if view.is_ascending else -1)
    row_order = [
        *np.argsort(sort_keys, kind="stable").tolist(),
        *range(sorted_row_count, len(row_header.values)),
    ]
    columns[sort_index] = replace(
        columns[sort_index], name=columns[sort_index].name + "▼▲"[view.is_ascending]
    )
    if view.marked_column is not None:
        marked_index = last_index - min(view.marked_column, last_index)
        columns[marked_index] = replace(columns[marked_index], header_style="cursor")
    return TableBlock(name, [row_header, *select_displayed_columns(columns, view.marked_column)], row_order)


def build_period_export_table(
    name: str, key_columns: Sequence[Column], end_dates: Sequence[date], values: np.ndarray
) -> TableBlock:
    """Return `values` (rows × periods) in full, under the last date of each period."""
    date_columns = (
        Column(str(end_date), column) for end_date, column in zip(end_dates, values.T, strict=True)
    )
    return TableBlock(name, [*key_columns, *date_columns])

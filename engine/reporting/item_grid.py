"""The grid of items: each item's cluster at every k, followed by its data.

Columns hold arrays over all items, and a row order selects from them, so only the cells on screen are formatted.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
from rich.cells import cell_len, set_cell_size

from ..analysis import Analysis
from ..config import USER_LABELS, ClusteringKey, Filter
from ..explanation import DataColumn, get_data_columns
from ..portfolio import RiskBreakdown
from ..preprocessing import FilterColumns, match_items, resolve_column
from .blocks import Column, RowIndices, Span, TableBlock
from .glyphs import escape_control_characters
from .grid_columns import (
    MAX_TEXT_WIDTH,
    GridColumn,
    create_confidence_columns,
    create_data_column,
    create_decision_columns,
    create_group_column,
    create_identifier_column,
    create_k_columns,
    create_risk_column,
    create_trends_column,
)

ASCENDING_MARKER, DESCENDING_MARKER = "↑", "↓"
MAX_GROUP_WIDTH_FRACTION = 0.3  # of the width that the identifier leaves
SCROLL_MARKERS_WIDTH = 4  # the border of the pinned columns and the right edge, each with its gap


class SortKey(NamedTuple):
    column_name: str
    is_descending: bool = False


class ColumnWindow(NamedTuple):
    """The indices of the visible columns after the pinned ones. `stop` is exclusive."""

    start: int
    stop: int


class ItemGrid:
    """The columns for one clustering. The first `pinned_count` stay in view, and the others scroll."""

    def __init__(
        self, analysis: Analysis, clustering_key: ClusteringKey, breakdown: RiskBreakdown | None = None
    ) -> None:
        """`breakdown` adds a column with each holding's fraction of the portfolio's risk."""
        self._analysis, fit = analysis, analysis.results.get_fit(clustering_key)
        data = get_data_columns(analysis.preprocessed, analysis.dataset)
        used_names = {column.name for column in data.to_list()}

        def make_names_unique(columns: Sequence[GridColumn]) -> list[GridColumn]:
            return [replace(column, name=_make_unique_name(column.name, used_names)) for column in columns]

        def create_data_columns(columns: Sequence[DataColumn]) -> list[GridColumn]:
            return [create_data_column(analysis, column) for column in columns]

        pinned_columns = [
            create_identifier_column(analysis, data.identifier),
            *make_names_unique([create_group_column(analysis, fit)] if fit else []),
        ]
        cluster_columns = make_names_unique(create_k_columns(analysis, clustering_key))
        has_trends = fit and analysis.preprocessed.panel and clustering_key.method != USER_LABELS
        self.columns = [
            *pinned_columns,
            *cluster_columns,
            *make_names_unique(create_decision_columns(analysis)),
            *make_names_unique([create_risk_column(analysis, breakdown)] if breakdown else []),
            *create_data_columns(data.price_summary),
            *make_names_unique([create_trends_column(analysis, fit)] if fit and has_trends else []),
            *create_data_columns(data.source_columns),
            *create_data_columns(data.price_details),
            *make_names_unique(create_confidence_columns(analysis, clustering_key)),
        ]
        self.pinned_count = len(pinned_columns)
        self.first_data_index = min(self.pinned_count + len(cluster_columns), len(self.columns) - 1)
        self._aliases = FilterColumns(analysis.dataset).build_aliases(analysis.glossary)

    @property
    def column_names(self) -> list[str]:
        return [column.name for column in self.columns]

    def resolve_column(self, name: str) -> GridColumn:
        """Return the column that `name` denotes in a filter, or raise `TrendtuiError`."""
        names = self.column_names
        return self.columns[names.index(resolve_column(name, names, self._aliases))]

    def match_items(self, item_filter: Filter, *, allow_absent_values: bool = False) -> np.ndarray:
        """Return the mask of the items that satisfy `item_filter`, or raise `TrendtuiError` if it does not apply."""
        columns = (self.resolve_column(condition.column) for condition in item_filter.conditions)
        values = {column.name: column.get_data().values for column in columns}
        return match_items(item_filter, values, self._aliases, allow_absent_values=allow_absent_values)

    def select_rows(self, item_indices: np.ndarray, item_filter: Filter | None) -> np.ndarray:
        """Return the `item_indices` that satisfy `item_filter`. A cluster id that this fit lacks matches nothing."""
        if item_filter is None:
            return item_indices
        return item_indices[self.match_items(item_filter, allow_absent_values=True)[item_indices]]

    def get_sort_order(self, sort_key: SortKey) -> np.ndarray:
        """Return the indices of all items, sorted by `sort_key`."""
        column = self.resolve_column(sort_key.column_name)
        data = (column.get_sort_data or column.get_data)()
        return data.get_sort_order(is_descending=sort_key.is_descending)

    def get_next_sort_key(self, column_index: int, sort_key: SortKey | None) -> SortKey | None:
        """Cycle a column through its two directions and then None. Numbers start with the largest."""
        column = self.columns[column_index]
        first_key = SortKey(column.name, is_descending=column.get_data().is_numeric)
        if sort_key is None or sort_key.column_name != column.name:
            return first_key
        return SortKey(column.name, not sort_key.is_descending) if sort_key == first_key else None

    def build_export_table(self, row_indices: RowIndices) -> TableBlock:
        """Return every column, under its name in filters, for the rows `row_indices`."""
        columns = [replace(column.build_display_column(), name=column.name) for column in self.columns]
        return TableBlock("grid", columns, row_indices)

    def build_table(
        self,
        row_indices: RowIndices,
        width: int,
        cursor_index: int = 0,
        window_start: int = 0,
        sort_key: SortKey | None = None,
    ) -> tuple[TableBlock, ColumnWindow]:
        """Return the columns that fit in `width`, and their window.

        `cursor_index` and `window_start` are indices into `columns`. The window is moved just enough to show the
        cursor.
        """

        @cache
        def get_column(index: int) -> Column:
            return _add_header(self.columns[index], index == cursor_index, sort_key)

        def measure_width(start: int, stop: int) -> int:
            return sum((get_column(index).width or 0) + 1 for index in range(start, stop))

        pinned_columns = [get_column(index) for index in range(self.pinned_count)]
        available_width = width - SCROLL_MARKERS_WIDTH - (pinned_columns[0].width or 0)
        if self.pinned_count > 1:
            group_column = pinned_columns[1]
            max_width = max(cell_len(group_column.name), int(MAX_GROUP_WIDTH_FRACTION * available_width))
            pinned_columns[1] = replace(group_column, width=min(group_column.width or 0, max_width))
            available_width -= (pinned_columns[1].width or 0) + 1

        column_count = len(self.columns)
        start = max(self.pinned_count, min(window_start, column_count - 1))
        if cursor_index >= self.pinned_count:
            start = min(start, cursor_index)
            while start < cursor_index and measure_width(start, cursor_index + 1) > available_width:
                start += 1
        stop = min(start + 1, column_count)
        while stop < column_count and measure_width(start, stop + 1) <= available_width:
            stop += 1
        while (
            stop == column_count
            and start > self.pinned_count
            and measure_width(start - 1, stop) <= available_width
        ):
            start -= 1

        def build_marker_column(header: str, glyph: str, marker_width: int) -> Column:
            cell = Span(glyph, "faint")
            values = pinned_columns[0].values
            return Column(
                header, values, lambda _: cell, "right", header_style="accent", width=marker_width, gap=1
            )

        columns = [
            *pinned_columns,
            build_marker_column("◂" if start > self.pinned_count else "", "│", 1),
            *map(get_column, range(start, stop)),
        ]
        if stop < column_count:
            edge_width = 1 + max(0, available_width - measure_width(start, stop))
            edge_text = f"{column_count - stop} more ▸"
            columns.append(
                build_marker_column(edge_text if len(edge_text) <= edge_width else "▸", "", edge_width)
            )
        return TableBlock("grid", columns, row_indices, is_selectable=True), ColumnWindow(start, stop)


def _make_unique_name(name: str, used_names: set[str]) -> str:
    """Return `name`, with a suffix if the user's data already has a column of that name."""
    while name in used_names:
        name = f"{name}_found"
    return name


def _add_header(grid_column: GridColumn, has_cursor: bool, sort_key: SortKey | None) -> Column:
    """Return the display column with its sort marker and its cursor style, widened to fit its header."""
    column = grid_column.build_display_column()
    header = escape_control_characters(column.name or grid_column.name)
    if cell_len(header) > MAX_TEXT_WIDTH:
        header = set_cell_size(header, MAX_TEXT_WIDTH - 1) + "…"
    header_style = column.header_style
    if sort_key and sort_key.column_name == grid_column.name:
        header += f" {DESCENDING_MARKER if sort_key.is_descending else ASCENDING_MARKER}"
        header_style = "strong"
    elif column.align != "center":  # aligns the header with the digits, which a marker may follow
        header += " "
    return replace(
        column,
        name=header,
        header_style="cursor" if has_cursor else header_style,
        width=max(column.width or 0, cell_len(header)),
        min_width=None,
        gap=1,
    )

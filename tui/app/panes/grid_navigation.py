"""The grid's column cursor, horizontal scroll position and sort key."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ....engine.reporting.blocks import RowIndices, TableBlock
    from ....engine.reporting.item_grid import ItemGrid, SortKey


@dataclass
class GridNavigation:
    """Refers to columns by name, so that it remains valid when a fit adds or removes columns."""

    sort_key: "SortKey | None" = None
    cursor_name: str | None = None  # None until the user moves the cursor from the first column of data
    _window_start: int = 0
    _window_stop: int = 0

    def get_cursor_index(self, grid: "ItemGrid") -> int:
        names = grid.column_names
        return names.index(self.cursor_name) if self.cursor_name in names else grid.first_data_index

    def move_cursor(self, grid: "ItemGrid", step: int, unit: str) -> None:
        """Move the cursor by one "column" or "page" of columns, in the direction of `step` (1 or -1)."""
        if unit == "column":
            index = self.get_cursor_index(grid) + step
        elif step > 0:  # the first hidden column becomes the leftmost
            index = self._window_start = self._window_stop
        else:  # the last hidden column becomes the rightmost
            index, self._window_start = self._window_start - 1, 0
        self.cursor_name = grid.column_names[max(0, min(index, len(grid.columns) - 1))]

    def advance_sort_key(self, grid: "ItemGrid") -> None:
        self.sort_key = grid.get_next_sort_key(self.get_cursor_index(grid), self.sort_key)

    def build_table(self, grid: "ItemGrid", row_indices: "RowIndices", width: int) -> "TableBlock":
        """Return the visible columns, after scrolling as far as the cursor requires."""
        table, window = grid.build_table(
            row_indices, width, self.get_cursor_index(grid), self._window_start, self.sort_key
        )
        self._window_start, self._window_stop = window
        return table

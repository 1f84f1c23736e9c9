"""Pane 3, which lists the clusters with expandable members, or all items in a sortable grid."""

from collections.abc import Hashable
from dataclasses import replace
from typing import TYPE_CHECKING

from textual.message import Message

from ....engine.config import Comparison, Filter
from ....engine.errors import TrendtuiError
from ....engine.reporting.blocks import Page, Paragraph, build_muted_paragraph
from ....engine.reporting.terminal.page_layout import Viewport
from ..action_spec import KeyHints
from ..date_stepper import CompletedStep
from ..view_state import ItemPage, ViewState
from .base import CLUSTERING_HINTS, PANE_HINTS, Pane
from .grid_navigation import GridNavigation

if TYPE_CHECKING:
    from ....engine.reporting.item_grid import ItemGrid
    from .membership_model import MembershipModel, RowKey

GROUPS_VIEW, GRID_VIEW, WEIGHTS_VIEW = "groups", "items", "weights"
MAX_PREVIEWED_MATCHES = 3  # with more search results, the item's page would start too far down
MAX_HINT_NAME_LENGTH = 24
GRID_LEGEND = "2 3 4: group at that k · ▲▼ outer 2.5%"


class MembershipPane(Pane):
    TITLE = "3 Membership"
    views = (GROUPS_VIEW, GRID_VIEW, WEIGHTS_VIEW)

    class RowSelected(Message):
        """The user has moved the cursor to a row."""

    def __init__(self, *, id: str) -> None:
        super().__init__(id=id)
        self.search_text = ""
        self.item_filter: Filter | None = None
        self._navigation = GridNavigation()
        self._grid: ItemGrid | None = None  # None while there is no analysis
        self._grid_key: Hashable = None  # all inputs of `_grid`
        self._preview: ItemPage | None = None
        self._expanded_labels: frozenset[int] = frozenset()
        self._model: MembershipModel | None = None  # None while there are no rows
        self._model_key: Hashable = None  # all inputs of `_model`
        self._all_items: tuple[str, ...] = ()
        self._completed_step: CompletedStep | None = None  # the one that gave `_all_items`
        self._cursor_row_key: RowKey | None = None  # the row under the cursor
        # The row that the user last selected. The cursor returns to it when the rows change.
        self._selected_row_key: RowKey | None = None

    @property
    def item_index(self) -> int | None:
        return self._cursor_row_key.item_index if self._cursor_row_key else None

    @property
    def is_item_row(self) -> bool:
        return bool(self._cursor_row_key and not self._cursor_row_key.is_cluster_row)

    @property
    def shows_grid(self) -> bool:
        return self._grid is not None and self.view == GRID_VIEW

    @property
    def is_filtered(self) -> bool:
        """Whether a search or a filter hides some items."""
        return bool(self.search_text or self.item_filter)

    @property
    def can_preview_item(self) -> bool:
        """Whether a search has left enough lines to show the page of the item under the cursor."""
        has_few_matches = self._model and len(self._model.item_indices) <= MAX_PREVIEWED_MATCHES
        return bool(self.search_text and has_few_matches and self.is_item_row)

    @property
    def is_cluster_expanded(self) -> bool:
        """Whether the members of the cluster under the cursor are listed."""
        return self._has_cluster_rows and (self.is_filtered or self._cursor_label in self._expanded_labels)

    @property
    def _cursor_label(self) -> int | None:
        return replace(self.view_state, item_index=self.item_index).label

    @property
    def _has_cluster_rows(self) -> bool:
        return bool(self._model and self._model.outline)

    @property
    def _is_all_collapsed(self) -> bool:
        return bool(self._model and self._model.outline and not self._model.outline.expanded_labels)

    @property
    def _can_toggle_row(self) -> bool:
        """Whether the cursor is on a cluster's row. While rows are filtered, all matching clusters stay expanded."""
        return bool(self._cursor_row_key and self._cursor_row_key.is_cluster_row and not self.is_filtered)

    def get_key_hints(self, view_state: ViewState) -> KeyHints:
        if view_state.analysis is None:
            return PANE_HINTS
        hints = {"select": "fold" if self._can_toggle_row and self.is_cluster_expanded else "open"}
        if self._grid and self.shows_grid:
            name = self._grid.column_names[self._navigation.get_cursor_index(self._grid)]
            is_long = len(name) > MAX_HINT_NAME_LENGTH
            hints = {"left right": "column", "sort": "sort" if is_long else f"sort by {name}"} | hints
        if self.item_filter:
            hints |= {"analyse_filtered": "analyse these rows", "back": "show all"}
        elif self.search_text:
            hints["back"] = "show all"
        elif view_state.analysis.config.settings.where:
            hints["analyse_filtered"] = "analyse all rows"
        view_label = {GROUPS_VIEW: "sortable grid", GRID_VIEW: "view", WEIGHTS_VIEW: "groups"}[self.view]
        hints |= {"view": view_label, "filter": "filter", "find": "find"}
        return hints | (PANE_HINTS if self.shows_grid else {**CLUSTERING_HINTS, "pane_1-pane_4": "pane"})

    def get_content_key(self, view_state: ViewState) -> Hashable:
        # While all clusters are collapsed, the description of the one under the cursor is shown below them.
        described_item = self._is_all_collapsed and self.item_index
        return self._model_key, described_item, self._navigation.cursor_name, self._preview

    def build_title(self, view_state: ViewState) -> str:
        parts, match_count = [self.TITLE], len(self._model.item_indices) if self._model else 0
        if self.search_text:
            parts.append(f"{match_count:,} match “{self.search_text}”")
        elif self.item_filter:
            parts.append(f"{match_count:,} of {len(self._all_items):,}")
        if self.item_filter:
            parts.append(str(self.item_filter))
        if (sort_key := self._navigation.sort_key) and self.view != GROUPS_VIEW:
            parts.append(f"by {sort_key.column_name} {'↓' if sort_key.is_descending else '↑'}")
        return " · ".join(parts)

    def get_legend(self) -> str:
        return GRID_LEGEND if self.shows_grid else ""

    def build_page(self, view_state: ViewState, viewport: Viewport) -> Page:
        if (model := self._model) and self._grid:
            if model.outline:
                page = model.build_outline_page(model.outline, self.cursor, viewport)
            elif self.view == WEIGHTS_VIEW and view_state.fit:
                page = model.build_weights_page(view_state.fit)
            else:
                page = [self._navigation.build_table(self._grid, model.rows, viewport.width)]
            return [*page, Paragraph(""), *self._preview.blocks] if self._preview else page
        if view_state.analysis and self.is_filtered:
            message = f"Nothing matches. {self.app.get_key_label('back')} shows every row again."
        else:
            message = (
                "Open data to see its groups." if view_state.is_empty else view_state.placeholder_message
            )
        return [build_muted_paragraph(message)]

    def collect_export_blocks(self) -> Page:
        """Return the listed rows. The grid has all its columns, not only those on screen."""
        if self._grid and self.shows_grid:
            return [self._grid.build_export_table(self._model.rows if self._model else ())]
        return self.page[:1]

    def describe_query(self) -> dict[str, object]:
        """Return the filter, the search text and the sort key of the grid, for the provenance of its export."""
        sort_key = self._navigation.sort_key
        return {
            "filter": str(self.item_filter) if self.item_filter else None,
            "search": self.search_text or None,
            "sort": sort_key.column_name if sort_key else None,
            "descending": bool(sort_key and sort_key.is_descending),
        }

    def set_preview(self, item_page: ItemPage | None) -> None:
        """Show `item_page` below the rows, or nothing if it is None."""
        if item_page is not self._preview:
            self._preview = item_page
            self.update_content()

    def watch_view_state(self, previous_state: ViewState, view_state: ViewState) -> None:
        self._update_grid(view_state)
        if self._compute_model_key(view_state) == self._model_key:
            return self.update_content()
        self._model = model = self._build_model(view_state)
        self._model_key, self.cursor = self._compute_model_key(view_state), 0
        if model and self._selected_row_key:
            self.cursor = model.find_row_index(self._selected_row_key)
        elif model and self.search_text:
            self.cursor = model.best_match_index
        self._cursor_row_key = model.get_row_key(self.cursor) if model else None
        self.set_class(self.shows_grid, "wide")
        self.update_content(cursor=self.cursor)

    def _update_grid(self, view_state: ViewState) -> None:
        """Rebuild the grid if its inputs have changed, and discard the state that refers to other items or columns."""
        analysis = view_state.analysis
        grid_key = (
            view_state.display_key,
            analysis and (analysis.results.fits, analysis.results.model_selection, len(analysis.decisions)),
            view_state.clustering_key,
            id(view_state.holdings_review),
        )
        if grid_key == self._grid_key:
            return
        self._grid, self._grid_key = None, grid_key
        if analysis is None:
            return
        from ....engine.reporting.item_grid import ItemGrid

        self._grid = grid = ItemGrid(analysis, view_state.clustering_key, view_state.risk_breakdown)
        if view_state.completed_step and view_state.completed_step is not self._completed_step:
            self._follow_selected_item(analysis.preprocessed.items)
        elif analysis.preprocessed.items != self._all_items:
            self._expanded_labels, self._selected_row_key, self.item_filter = frozenset(), None, None
        self._all_items, self._completed_step = analysis.preprocessed.items, view_state.completed_step
        if (sort_key := self._navigation.sort_key) and sort_key.column_name not in grid.column_names:
            self._navigation.sort_key = None
        if self.item_filter:
            try:
                grid.match_items(self.item_filter, allow_absent_values=True)
            except TrendtuiError:
                self.item_filter = None

    def _follow_selected_item(self, items: tuple[str, ...]) -> None:
        """Keep the selection on its item among `items`, which are those of another date. Clear it if that has left."""
        if row_key := self._selected_row_key:
            item = self._all_items[row_key.item_index]
            self._selected_row_key = row_key._replace(item_index=items.index(item)) if item in items else None

    def _compute_model_key(self, view_state: ViewState) -> Hashable:
        query = self.search_text, self.item_filter, self._navigation.sort_key
        return (
            self._grid_key,
            self.view,
            query,
            self._expanded_labels,
            view_state.fit or view_state.placeholder_message,
        )

    def _build_model(self, view_state: ViewState) -> "MembershipModel | None":
        if view_state.analysis is None or self._grid is None:
            return None
        from .membership_model import MembershipModel, RowQuery

        if self.view == GROUPS_VIEW and not self.is_filtered:
            if view_state.fit is None:
                return None
            # Expand the selected item's cluster, so that the item stays visible.
            if self._selected_row_key and not self._selected_row_key.is_cluster_row:
                self._expanded_labels |= {int(view_state.fit.labels[self._selected_row_key.item_index])}
        query = RowQuery(self.search_text, self.item_filter, self._navigation.sort_key)
        expanded_labels = self._expanded_labels if self.view == GROUPS_VIEW else None
        model = MembershipModel(view_state.analysis, view_state, self._grid, query, expanded_labels)
        return model if len(model.rows) else None

    def set_search_text(self, text: str) -> None:
        """Filter the items by `text`, and move the cursor to the best match. Empty text leaves the cursor as is."""
        self.search_text = text.strip()
        if self.search_text:
            self._selected_row_key = None

    def set_filter(self, item_filter: Filter | None) -> None:
        """List only the items that satisfy `item_filter`, and move the cursors to the first row and its last column."""
        if item_filter and item_filter != self.item_filter and self._grid:
            self._selected_row_key = None
            self._navigation.cursor_name = self._grid.resolve_column(item_filter.conditions[-1].column).name
        self.item_filter = item_filter

    def list_data_conditions(self) -> list[Comparison]:
        """Return the filter's conditions for `--where`. Raise `TrendtuiError` if one depends on the clusters."""
        conditions = []
        for condition in self.item_filter.conditions if self.item_filter else ():
            column = self.show_grid().resolve_column(condition.column)
            if column.is_derived:
                raise TrendtuiError(
                    f"{column.name} is a result of this analysis, so it cannot select the rows of another. "
                    "Filter by the data's columns, or export these rows."
                )
            conditions.append(replace(condition, column=column.name))
        return conditions

    def show_grid(self) -> "ItemGrid":
        """Switch to the grid and return it. An analysis must be open."""
        assert self._grid
        self.view = GRID_VIEW
        return self._grid

    def move_column_cursor(self, step: int, unit: str) -> None:
        self._navigation.move_cursor(self.show_grid(), step, unit)

    def sort_rows(self) -> None:
        """Advance the sort key of the column under the cursor. From another view, open the grid sorted by id."""
        from ....engine.reporting.item_grid import SortKey

        was_shown, grid = self.shows_grid, self.show_grid()
        if was_shown:
            self._navigation.advance_sort_key(grid)
        elif self._navigation.sort_key is None:
            self._navigation.sort_key = SortKey(grid.column_names[0])
        self._selected_row_key = None

    def step_cluster(self, step: int) -> None:
        if self._model:
            self.move_cursor(self._model.find_cluster_start(self.cursor, step) - self.cursor)

    def activate_row(self) -> str | None:
        if not self._can_toggle_row:
            return "screen.open_row"
        self.toggle_expanded()
        return None

    def toggle_expanded(self) -> None:
        """Expand or collapse the cluster under the cursor."""
        if self._cursor_label is not None:
            self._select_cursor_row(is_cluster_row=True)
            self._expanded_labels ^= {self._cursor_label}

    def toggle_all_expanded(self) -> None:
        """Collapse all clusters if any is expanded; otherwise expand them all."""
        if fit := self.view_state.fit:
            self._select_cursor_row(is_cluster_row=True)
            is_any_expanded = self._has_cluster_rows and not self._is_all_collapsed
            self._expanded_labels = frozenset(() if is_any_expanded else fit.labels.tolist())
            self.view = GROUPS_VIEW

    def handle_cursor_move(self) -> None:
        if self._model:
            self._cursor_row_key = self._model.get_row_key(self.cursor)
            self._select_cursor_row(self._cursor_row_key.is_cluster_row)

    def count_child_rows(self) -> int:
        if (
            self._model
            and self._cursor_row_key
            and self._cursor_row_key.is_cluster_row
            and self.is_cluster_expanded
        ):
            return len(self._model.get_member_indices(self._cursor_label or 0))
        return 0

    def _select_cursor_row(self, is_cluster_row: bool) -> None:
        if self._cursor_row_key:
            self._selected_row_key = self._cursor_row_key._replace(is_cluster_row=is_cluster_row)
            self.post_message(self.RowSelected())

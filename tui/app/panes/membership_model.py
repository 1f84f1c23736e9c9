"""The row model of the membership pane. Importing this module loads NumPy."""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ....engine.analysis import Analysis
from ....engine.config import Filter, format_cluster_id
from ....engine.decomposition import Decomposition
from ....engine.reporting import cluster_persistence, item_rows, loading_tables
from ....engine.reporting.blocks import Block, Page, Paragraph, Span, get_cluster_style
from ....engine.reporting.item_grid import ItemGrid, SortKey
from ....engine.reporting.outline import (
    ClusterOutline,
    build_cluster_descriptions,
    build_members_line,
    find_first_indices,
    get_row_labels,
)
from ....engine.reporting.terminal.page_layout import PageLines, Viewport
from ..view_state import ViewState


class RowKey(NamedTuple):
    """Identifies a row across clusterings. A cluster's row is identified by its most typical member."""

    item_index: int
    is_cluster_row: bool  # whether this is the row of the item's cluster, instead of the item's row


class RowQuery(NamedTuple):
    """Selects and orders the items that are listed."""

    search_text: str
    item_filter: Filter | None
    sort_key: SortKey | None

    @property
    def is_selective(self) -> bool:
        return bool(self.search_text or self.item_filter)


class MembershipModel:
    """The items that match a query, as a flat list or, if there is an `outline`, grouped by cluster."""

    def __init__(
        self,
        analysis: Analysis,
        view_state: ViewState,
        grid: ItemGrid,
        query: RowQuery,
        expanded_labels: Collection[int] | None,
    ) -> None:
        """`expanded_labels` is None for a flat list. A selective `query` expands every cluster that has a match."""
        self._analysis, self._fit = analysis, view_state.fit
        if query.sort_key and expanded_labels is None:
            item_indices = grid.get_sort_order(query.sort_key)
        else:
            item_indices = item_rows.get_cluster_order(analysis, view_state.fit)
        self.item_indices = item_rows.search_items(
            analysis.preprocessed, grid.select_rows(item_indices, query.item_filter), query.search_text
        )
        self.rows, self.outline = self.item_indices, None
        if expanded_labels is not None and view_state.fit:
            outline = ClusterOutline(analysis, view_state.fit, view_state.risk_breakdown)
            labels = outline.sort_labels()
            if query.is_selective:
                labels = expanded_labels = list(
                    dict.fromkeys(view_state.fit.labels[self.item_indices].tolist())
                )
            self.outline = replace(outline, expanded_labels=set(labels).intersection(expanded_labels))
            self.rows = self.outline.list_visible_rows(labels, self.item_indices)

    def get_row_key(self, cursor: int) -> RowKey:
        row = int(self.rows[cursor])
        if self.outline and (label := self.outline.get_row_label(row)) is not None:
            return RowKey(int(self.get_member_indices(label)[0]), is_cluster_row=True)
        return RowKey(row, is_cluster_row=False)

    def find_row_index(self, row_key: RowKey) -> int:
        """Return the index of the row with `row_key`, or 0 if it is not listed."""
        row = row_key.item_index
        if row_key.is_cluster_row and self.outline:
            row = self.outline.get_cluster_row(int(self.outline.fit.labels[row_key.item_index]))
        return int((self.rows == row).argmax())

    @property
    def best_match_index(self) -> int:
        return self.find_row_index(RowKey(int(self.item_indices[0]), is_cluster_row=False))

    def find_cluster_start(self, cursor: int, step: int) -> int:
        """Return the index of the first row of the cluster that is `step` clusters from `cursor`, wrapping around."""
        if self._fit is None:
            return cursor
        labels = get_row_labels(self._fit, self.rows)
        start_indices = find_first_indices(labels)
        return start_indices[
            (labels[start_indices].tolist().index(labels[cursor]) + step) % len(start_indices)
        ]

    def get_member_indices(self, label: int) -> np.ndarray:
        """Return the item indices of the listed members of cluster `label`, the most typical first."""
        assert self._fit
        return self.item_indices[self._fit.labels[self.item_indices] == label]

    def build_outline_page(self, outline: ClusterOutline, cursor: int, viewport: Viewport) -> Page:
        descriptions = (
            [] if outline.expanded_labels else self._build_cluster_descriptions(outline, cursor, viewport)
        )
        return [outline.build_table(self.rows), *descriptions]

    def build_weights_page(self, fit: Decomposition) -> Page:
        return [loading_tables.build_loading_heatmap(self._analysis, fit, self.rows)]

    def _build_cluster_descriptions(self, outline: ClusterOutline, cursor: int, viewport: Viewport) -> Page:
        """Return the current cluster's persistence across k, followed by as many descriptions as fit."""
        analysis, fit, labels = outline.analysis, outline.fit, outline.sort_labels()
        label, available_lines = labels[cursor], viewport.height - 1 - len(labels)
        persistence_blocks: list[Block] = []
        if outline.has_persistence_ranges and label >= 0:
            persistence_text = cluster_persistence.describe_persistence(
                analysis, fit, cluster_persistence.get_persistence_ranges(analysis, fit)[label]
            )
            persistence_blocks.append(
                Paragraph(
                    Span(format_cluster_id(label), get_cluster_style(label)),
                    Span(f": {persistence_text}", "muted"),
                )
            )
        current_description = build_cluster_descriptions(analysis, fit, [label])
        for descriptions in (
            build_cluster_descriptions(analysis, fit, labels),
            build_cluster_descriptions(analysis, fit, labels, is_clipped=True),
            [*current_description, build_members_line(analysis, self.get_member_indices(label))],
            current_description,
        ):
            page = [*persistence_blocks, Paragraph(""), *descriptions]
            if len(page) <= available_lines and len(PageLines(page, viewport)) <= available_lines:
                return page
        return persistence_blocks

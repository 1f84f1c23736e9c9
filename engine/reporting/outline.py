"""Builds the outline table, in which each cluster's row expands into one row for each of its members.

A row index is either an item index or, beyond the last item, `ClusterOutline.get_cluster_row(label)`.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from rich.cells import cell_len, set_cell_size

from ..analysis import Analysis
from ..cache import cached_property
from ..decomposition import Decomposition
from ..labeling import (
    format_cluster_title,
    get_cluster_description,
    get_cluster_id,
    get_cluster_name,
    get_custom_names,
    list_cluster_labels,
)
from ..portfolio import RiskBreakdown
from . import cluster_persistence
from .blocks import Cell, Column, Paragraph, Span, TableBlock, get_cluster_style, to_span
from .formatters import draw_bar, format_integer_percent
from .glyphs import escape_control_characters
from .item_rows import HOLDING_MARKER, build_confidence_cell, measure_item_width
from .presenters import create_presenter

EXTREME_VALUE_MARKER = "!"  # marks an item with a value so extreme that its cluster says little about it
MEMBER_INDENT = 3
ITEM_NAME_WIDTH = 20  # reserved after the ticker
MAX_TITLE_WIDTH = 44  # a longer title may be truncated to fit the numeric columns
RISK_BAR_WIDTH = 6
MAX_LISTED_MEMBERS = 60  # more would not fit on one line

OutlineCell = tuple[Cell, Any]  # the displayed cell and the exported value
_EMPTY_CELL = "", None


@dataclass(frozen=True)
class ClusterOutline:
    """The outline of one fit, in which the clusters of `expanded_labels` show their members."""

    analysis: Analysis
    fit: Decomposition
    breakdown: RiskBreakdown | None = None  # of the risk of the user's holdings
    expanded_labels: Collection[int] = ()

    @property
    def has_persistence_ranges(self) -> bool:
        """Whether the method has been fitted at more than one k."""
        return sum(other_fit.method == self.fit.method for other_fit in self.analysis.results.fits) > 1

    def get_cluster_row(self, label: int) -> int:
        return len(self.fit.labels) + 1 + label

    def get_row_label(self, row: int) -> int | None:
        """Return the label of a cluster row, or None for an item row."""
        return row - self.get_cluster_row(0) if row >= len(self.fit.labels) else None

    def sort_labels(self) -> list[int]:
        """Return the labels sorted by descending risk share and then by cluster id, with unassigned (-1) last."""
        labels = list_cluster_labels(self.fit)
        return sorted(labels, key=lambda label: -self._cluster_risks.get(label, -np.inf))

    def list_visible_rows(self, cluster_labels: Sequence[int], item_indices: np.ndarray) -> np.ndarray:
        """Return each cluster's row followed, if it is expanded, by its members among `item_indices`.

        Within a cluster, the user's holdings come first, sorted by descending risk share.
        """
        if self._item_risks:
            risks = np.full(len(self.fit.labels), -np.inf)
            risks[list(self._item_risks)] = list(self._item_risks.values())
            item_indices = item_indices[np.argsort(-risks[item_indices], kind="stable")]
        labels = self.fit.labels[item_indices]
        parts = [np.empty(0, dtype=int)]
        for label in cluster_labels:
            parts.append(np.array([self.get_cluster_row(label)]))
            if label in self.expanded_labels:
                parts.append(item_indices[labels == label])
        return np.concatenate(parts)

    def build_table(self, row_indices: np.ndarray | None = None) -> TableBlock:
        """Return the table of `row_indices`, which defaults to the cluster rows only."""
        if row_indices is None:
            row_indices = np.array([self.get_cluster_row(label) for label in self.sort_labels()])
        columns = [self._build_title_column(), self._build_size_column()]
        if self.breakdown:
            columns.append(self._build_risk_column())
        if self.has_persistence_ranges:
            columns += self._build_persistence_columns()
        if self.expanded_labels:
            columns += self._build_item_detail_columns()
        return TableBlock("groups", columns, row_indices, is_selectable=True)

    @cached_property
    def _cluster_risks(self) -> dict[int, float]:
        return self.breakdown.risk_by_trend if self.breakdown else {}

    @cached_property
    def _item_risks(self) -> dict[int, float]:
        if not self.breakdown:
            return {}
        risks = self.breakdown.risk_by_item
        return {
            index: risks[item] for index, item in enumerate(self.analysis.preprocessed.items) if item in risks
        }

    def _build_column(
        self,
        name: str,
        cluster_cells: Mapping[int, OutlineCell],
        get_item_cell: Callable[[int], OutlineCell] | None = None,
        **column_options: Any,
    ) -> Column:
        """Return a column that looks up cluster rows in `cluster_cells` and calls `get_item_cell` for item rows.

        Item cells are built lazily. A row with no cell is blank.
        """

        def get_cell(row: int) -> OutlineCell:
            if (label := self.get_row_label(row)) is not None:
                return cluster_cells.get(label, _EMPTY_CELL)
            return get_item_cell(row) if get_item_cell else _EMPTY_CELL

        rows = range(self.get_cluster_row(self.fit.k))
        return Column(
            name, rows, lambda row: get_cell(row)[0], exporter=lambda row: get_cell(row)[1], **column_options
        )

    def _build_title_column(self) -> Column:
        analysis, fit, preprocessed = self.analysis, self.fit, self.analysis.preprocessed
        ticker_width, titles = measure_item_width(preprocessed), {}
        for label in list_cluster_labels(fit):
            title = f"{'▾' if label in self.expanded_labels else '▸'} {format_cluster_title(analysis, fit, label)}"
            titles[label] = Span(title, get_cluster_style(label)), get_cluster_name(analysis, fit, label)
        extreme_values = create_presenter(analysis).get_extreme_values() if self.expanded_labels else {}

        def get_item_cell(index: int) -> OutlineCell:
            item, marker, style = preprocessed.items[index], "", ""
            if index in self._item_risks:
                marker, style = HOLDING_MARKER, "strong"
            elif index in extreme_values:
                marker, style = EXTREME_VALUE_MARKER, "warn"
            return Span(
                f"{marker} ".rjust(MEMBER_INDENT)
                + set_cell_size(escape_control_characters(item), ticker_width),
                style,
            ), item

        def get_annotation(row: int) -> str:
            name = preprocessed.names[row] if preprocessed.names and self.get_row_label(row) is None else ""
            return f"(wild value) {name}" if row in extreme_values else name

        width = _measure_column_width("group", titles)
        min_width = min(width, MAX_TITLE_WIDTH)
        if self.expanded_labels:
            min_width = max(min_width, MEMBER_INDENT + ticker_width)
            width = max(
                width,
                MEMBER_INDENT
                + ticker_width
                + (ITEM_NAME_WIDTH if preprocessed.names or extreme_values else 0),
            )
        return self._build_column(
            "group", titles, get_item_cell, width=width, min_width=min_width, annotator=get_annotation
        )

    def _build_size_column(self) -> Column:
        counts = np.bincount(self.fit.labels + 1).tolist()
        sizes = {label: (f"{size:,}", size) for label, size in enumerate(counts, -1)}
        return self._build_column("size", sizes, align="right", width=_measure_column_width("size", sizes))

    def _build_risk_column(self) -> Column:
        cluster_risks, item_risks = self._cluster_risks, self._item_risks
        max_risk = max([*cluster_risks.values(), 1e-9])
        number_width = max(
            len(format_integer_percent(risk)) for risk in [0, *cluster_risks.values(), *item_risks.values()]
        )
        cluster_cells = {
            label: (
                Span(
                    f"{format_integer_percent(risk):>{number_width}} {draw_bar(risk / max_risk, RISK_BAR_WIDTH)}",
                    get_cluster_style(label),
                ),
                risk,
            )
            for label, risk in cluster_risks.items()
        }

        def get_item_cell(index: int) -> OutlineCell:
            return (
                (format_integer_percent(item_risks[index]).rjust(number_width), item_risks[index])
                if index in item_risks
                else _EMPTY_CELL
            )

        return self._build_column(
            "your risk",
            cluster_cells,
            get_item_cell,
            width=number_width + 1 + RISK_BAR_WIDTH,
            is_monospace=True,
        )

    def _build_persistence_columns(self) -> list[Column]:
        """Return the columns for each cluster's persistence range and for its transition at a smaller k."""
        analysis, fit, ks = self.analysis, self.fit, self.analysis.get_k_values(self.fit.method)
        range_cells, transition_cells = {}, {-1: (Span(""), "")}
        for label, persistence in cluster_persistence.get_persistence_ranges(analysis, fit).items():
            range_bar = cluster_persistence.draw_persistence_range(persistence, fit.k, ks)
            transition_span = cluster_persistence.build_transition_span(
                analysis, fit, persistence.lower_transition
            )
            range_cells[label] = (
                Span(range_bar, get_cluster_style(label)),
                f"{persistence.min_k} to {persistence.max_k}",
            )
            transition_cells[label] = transition_span, transition_span.text
        drop_priority = 3 if self.expanded_labels else 1
        range_column = self._build_column(
            "holds for k",
            range_cells,
            width=_measure_column_width("holds for k", range_cells),
            drop_priority=drop_priority,
            is_monospace=True,
        )
        if self.expanded_labels or not any(text for _, text in transition_cells.values()):
            return [range_column]
        name = "with fewer groups"
        return [
            self._build_column(
                name,
                transition_cells,
                width=_measure_column_width(name, transition_cells),
                drop_priority=4,
                min_width=12,
            ),
            range_column,
        ]

    def _build_item_detail_columns(self) -> list[Column]:
        preprocessed, columns = self.analysis.preprocessed, []
        if assignment := self.analysis.get_assignment(self.fit.clustering_key):

            def get_confidence_cell(index: int) -> OutlineCell:
                return build_confidence_cell(assignment, index), assignment.confidence[index]

            columns.append(
                self._build_column("stays", {}, get_confidence_cell, drop_priority=2, width=len("stays"))
            )
        if sectors := preprocessed.sectors:
            name = preprocessed.dataset.sector_column or ""
            empty_cells = dict.fromkeys(list_cluster_labels(self.fit), ("", ""))
            columns.append(
                self._build_column(
                    name,
                    empty_cells,
                    lambda index: (sectors[index], sectors[index]),
                    drop_priority=6,
                    min_width=10,
                )
            )
        return columns


def _measure_column_width(name: str, cluster_cells: Mapping[int, OutlineCell]) -> int:
    return max(
        cell_len(escape_control_characters(to_span(cell).text))
        for cell in [name, *(cell for cell, _ in cluster_cells.values())]
    )


def build_cluster_descriptions(
    analysis: Analysis, fit: Decomposition, labels: Sequence[int], is_clipped: bool = False
) -> list[Paragraph]:
    """Return a bullet with the description of each cluster, prefixed by its id and any custom name."""
    custom_names = get_custom_names(analysis, fit)
    return [
        Paragraph(
            Span(
                f"{(format_cluster_title if label in custom_names else get_cluster_id)(analysis, fit, label)}: ",
                get_cluster_style(label),
            ),
            get_cluster_description(analysis, fit, label),
            bullet="• ",
            is_clipped=is_clipped,
        )
        for label in labels
        if label >= 0
    ]


def build_members_line(analysis: Analysis, member_indices: np.ndarray) -> Paragraph:
    names = [analysis.preprocessed.items[index] for index in member_indices[:MAX_LISTED_MEMBERS].tolist()]
    return Paragraph(
        Span(
            f"  members: {', '.join(names)}{', …' if len(member_indices) > MAX_LISTED_MEMBERS else ''}",
            "muted",
        ),
        is_clipped=True,
    )


def get_row_labels(fit: Decomposition, row_indices: np.ndarray) -> np.ndarray:
    """Return the cluster label of each row, whether it is a cluster row or an item row."""
    return np.append(fit.labels, np.arange(-1, fit.k))[row_indices]


def find_first_indices(labels: np.ndarray) -> list[int]:
    """Return the index of the first occurrence of each distinct label, in ascending order."""
    return sorted(np.unique(labels, return_index=True)[1].tolist())

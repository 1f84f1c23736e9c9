"""The `assign` command, which predicts the cluster of each new item and gives the reasons.

In its output, `wild` flags an extreme value, `rival` is the second most probable cluster, `typical` is a median, and
`verdict` is the validation level of the clustering.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..analysis import Analysis
from ..config import OPTIONS, Filter
from ..dataset import Dataset, Diagnostic
from ..diagnostics import format_count, format_truncated_list
from ..labeling import format_cluster_title
from ..monitoring import Assignments, assign_items, check_same_kind
from ..pipeline.filtering import resolve_new_items_filter
from ..progress import ProgressMonitor
from ..reporting.blocks import Cell, Column, Heading, Page, Paragraph, Span, TableBlock, build_muted_paragraph
from ..reporting.cluster_tables import build_cluster_column, build_cluster_title_span, serialize_clusters
from ..reporting.formatters import (
    build_item_columns,
    build_item_title_span,
    build_lazy_column,
    build_numeric_column,
    format_integer_percent,
)
from ..reporting.presenters import create_presenter
from ..reporting.reason_text import ReasonFormatter, build_bullet_list
from ..reporting.validation_summary import build_validation_summary
from .result import CommandResult, convert_table_to_frame

LOW_CONFIDENCE_THRESHOLD = 0.8  # an assignment with a lower confidence is listed for review
UNASSIGNED_TEXT, INSUFFICIENT_DATA_TEXT = "fits none", "too little data"
FILTERED_OUT_TEXT = "outside the filter"
MAX_LISTED_FILTERED_OUT = 20


def prepare_command(analysis: Analysis, monitor: ProgressMonitor, new_dataset: Dataset) -> None:
    check_same_kind(analysis, new_dataset)


def compute_result(analysis: Analysis, monitor: ProgressMonitor, new_dataset: Dataset) -> "AssignResult":
    saved = resolve_new_items_filter(analysis, new_dataset)
    assignments = assign_items(saved, saved.selected_fit, new_dataset, monitor)
    # A filter that was given for the new items must not be saved as the filter of the clusters.
    config = OPTIONS["where"].replace_value(analysis.config, analysis.preprocessed.settings.where)
    return AssignResult(replace(analysis, config=config), assignments, saved.config.settings.where)


@dataclass(frozen=True, eq=False)
class AssignResult(CommandResult[Assignments]):
    item_filter: Filter | None = None  # the filter that was applied to the new items

    default_table = "placements"

    def build_page(self) -> Page:
        return [build_validation_summary(self.analysis, self.fit), *self.build_details()]

    def build_headline(self) -> Paragraph:
        assignments = self.value
        is_assigned, lacks_data = assignments.labels >= 0, assignments.has_insufficient_data
        masks_by_caption = {
            "Outside the filter": assignments.is_filtered_out,
            "In no group": ~is_assigned & ~lacks_data & ~assignments.is_filtered_out,
            "With too little data to place": lacks_data,
            "Placed, but with a wild value": is_assigned & assignments.is_extreme,
            f"Placed, but under {LOW_CONFIDENCE_THRESHOLD:.0%} sure": is_assigned
            & (assignments.confidence < LOW_CONFIDENCE_THRESHOLD),
        }
        return Paragraph(
            Span(
                f"{is_assigned.sum():,} of {format_count(len(is_assigned), 'item')} placed in the saved groups.",
                "strong",
            ),
            *(f" {caption}: {mask.sum():,}." for caption, mask in masks_by_caption.items() if mask.any()),
        )

    def build_details(self) -> Page:
        analysis, fit, assignments = self.analysis, self.fit, self.value
        urgent_warnings = create_presenter(analysis).select_urgent_warnings(assignments.diagnostics)
        count_columns = [
            build_cluster_column(analysis, fit, list(fit.cluster_sizes)),
            build_numeric_column("members", list(fit.cluster_sizes.values()), "{:,}".format),
            build_numeric_column(
                "newly placed",
                [int(np.sum(assignments.labels == label)) for label in fit.cluster_sizes],
                "{:,}".format,
            ),
        ]
        legend = (
            "Typical is the median of the item's group. How sure is that group's chance against the others."
        )
        return [
            self.build_headline(),
            *(Paragraph(Span(diagnostic.message, "warn")) for diagnostic in urgent_warnings),
            TableBlock("counts", count_columns),
            *self._build_item_lists(),
            build_muted_paragraph(legend),
        ]

    def _build_item_lists(self) -> Page:
        analysis, fit, assignments = self.analysis, self.fit, self.value
        reason_formatter, is_assigned = ReasonFormatter(analysis), assignments.labels >= 0
        needs_review = is_assigned & (
            assignments.is_extreme | (assignments.confidence < LOW_CONFIDENCE_THRESHOLD)
        )

        def format_entry(row: int) -> list[Cell]:
            title, nearest_label = (
                build_item_title_span(assignments.dataset, assignments.items[row]),
                int(assignments.nearest_labels[row]),
            )
            cluster_title, reasons = (
                build_cluster_title_span(analysis, fit, nearest_label),
                reason_formatter.format_reasons(assignments.reasons(row)),
            )
            if nearest_label < 0:
                return [title, f": {reasons or INSUFFICIENT_DATA_TEXT}."]
            if not is_assigned[row]:
                return [title, ": nearest to ", cluster_title, f", but {reasons}." if reasons else "."]
            parts: list[Cell] = [
                title,
                ": ",
                cluster_title,
                f", {_format_confidence(assignments.confidence[row])} sure",
            ]
            if (
                assignments.confidence[row] < LOW_CONFIDENCE_THRESHOLD
                and assignments.runner_up_labels[row] >= 0
            ):
                parts += [
                    ", or else ",
                    build_cluster_title_span(analysis, fit, int(assignments.runner_up_labels[row])),
                ]
            prefix = Span(" Wild value:", "warn") if assignments.is_extreme[row] else " It has"
            return [*parts, ".", prefix, f" {reasons}."] if reasons else [*parts, "."]

        is_unassigned = ~is_assigned & ~assignments.is_filtered_out
        unassigned_rows = np.flatnonzero(is_unassigned)[
            np.argsort(assignments.has_insufficient_data[is_unassigned], kind="stable")
        ]
        review_order = np.lexsort((assignments.confidence, ~assignments.is_extreme))
        return [
            *build_bullet_list("Fit no group", unassigned_rows.tolist(), format_entry),
            *build_bullet_list(
                "Worth a second look", review_order[needs_review[review_order]].tolist(), format_entry
            ),
            *build_bullet_list("Placed", np.flatnonzero(is_assigned & ~needs_review).tolist(), format_entry),
            *self._build_filtered_out_list(),
        ]

    def _build_filtered_out_list(self) -> Page:
        items = [self.value.items[row] for row in np.flatnonzero(self.value.is_filtered_out)]
        if not items:
            return []
        return [
            Heading(f"Not placed, since they do not match {self.item_filter}"),
            Paragraph(f"{format_truncated_list(items, MAX_LISTED_FILTERED_OUT)}."),
        ]

    def to_record(self) -> dict[str, Any]:
        return {
            "verdict": self.validation_level,
            "items": self.value.items,
            "labels": self.value.labels,
            "confidence": self.value.confidence,
            "nearest": self.value.nearest_labels,
            "rival": self.value.runner_up_labels,
            "wild": self.value.is_extreme,
            "reasons": self.value.reasons.to_records(),
            "groups": serialize_clusters(self.analysis, self.fit),
            **(
                {"where": str(self.item_filter), "matches": self.value.matches_filter}
                if self.item_filter
                else {}
            ),
        }

    def build_export_tables(self) -> list[TableBlock]:
        """Return a table of every item, in the order of the new dataset."""
        assignments, reason_formatter, item_count = (
            self.value,
            ReasonFormatter(self.analysis),
            len(self.value.items),
        )
        titles = {
            label: format_cluster_title(self.analysis, self.fit, label)
            for label in range(len(self.fit.trends))
        }

        def format_cluster(row: int) -> str:
            if assignments.is_filtered_out[row]:
                return FILTERED_OUT_TEXT
            return titles.get(
                assignments.labels[row],
                INSUFFICIENT_DATA_TEXT if assignments.has_insufficient_data[row] else UNASSIGNED_TEXT,
            )

        columns = [
            *build_item_columns(assignments.dataset, assignments.items),
            build_lazy_column("group", item_count, format_cluster),
            Column("label", assignments.labels),
            Column("confidence", assignments.confidence),
            build_lazy_column(
                "nearest", item_count, lambda row: titles.get(assignments.nearest_labels[row], "")
            ),
            Column("wild", assignments.is_extreme),
            build_lazy_column(
                "reasons", item_count, lambda row: reason_formatter.format_reasons(assignments.reasons(row))
            ),
        ]
        if assignments.matches_filter is not None:
            columns.append(Column("matches", assignments.matches_filter))
        return [TableBlock("placements", columns)]

    def to_frames(self) -> dict[str, pd.DataFrame]:
        return {"placements": convert_table_to_frame(self.build_export_tables()[0]).set_index("item")}

    def format_heading(self) -> str:
        heading = f"{self.value.dataset.name} in the groups of {self.analysis.dataset.name}"
        return f"{heading} · {self.format_selection()}" if self.item_filter else heading

    def format_selection(self) -> str:
        if not self.item_filter:
            return ""
        return (
            f"{np.sum(~self.value.is_filtered_out):,} of {len(self.value.items):,} where {self.item_filter}"
        )

    def get_diagnostics(self) -> tuple[Diagnostic, ...]:
        return self.value.dataset.diagnostics + self.value.diagnostics

    def get_extra_provenance(self) -> dict[str, str]:
        return {"new_items": self.value.dataset.name}


def _format_confidence(probability: float) -> str:
    return format_integer_percent(min(probability, 0.99))  # never round up to 100%

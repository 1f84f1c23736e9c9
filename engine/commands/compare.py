"""The `compare` command, which reports the changes between an earlier analysis and a later one.

In its output, `chance_moves` and "slipped" refer to relabeled items, whose change of cluster is not significant, and
`fit_before` and `fit_now` are explained variance ratios.
"""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from ..analysis import Analysis
from ..cache import cached_property
from ..dataset import Diagnostic
from ..diagnostics import format_truncated_list
from ..errors import TrendtuiError
from ..messages import Message
from ..monitoring import ClusterMove, LargeChange, PeriodComparison
from ..pipeline.comparison import compare_analyses
from ..portfolio import RiskComparison, compare_holdings_risk
from ..progress import ProgressMonitor
from ..reporting import comparison_summary, dataset_summary, risk_comparison
from ..reporting.blocks import (
    Block,
    Cell,
    Column,
    Heading,
    Page,
    Paragraph,
    Span,
    TableBlock,
)
from ..reporting.cluster_tables import build_comparison_title_column, build_comparison_title_span
from ..reporting.comparison_summary import MAX_LISTED_CHANGES
from ..reporting.contingency_summary import build_contingency_page, serialize_contingency
from ..reporting.formatters import (
    build_item_columns,
    build_item_title_span,
    build_lazy_column,
)
from ..reporting.json_schema import to_record, to_records
from ..reporting.presenters import create_presenter
from ..reporting.reason_text import MAX_LISTED_ITEMS, ReasonFormatter, build_bullet_list
from ..reporting.validation_summary import build_validation_summary
from .result import CommandResult

NEWLY_MATCHING, NO_LONGER_MATCHING = "newly matches", "no longer matches"  # values of the `change` column


def compute_result(analysis: Analysis, monitor: ProgressMonitor, earlier: Analysis) -> "CompareResult":
    earlier, comparison = compare_analyses(earlier, analysis, monitor)
    later, risk_change, risk_change_error = comparison.later, None, ""
    if later.preprocessed.panel and later.config.portfolio.accounts.holdings:
        try:
            risk_change = compare_holdings_risk(earlier, later, monitor)
        except TrendtuiError as error:  # the rest of the comparison is still valid
            risk_change_error = Message("The holdings are not compared. {reason}", reason=error.message)
    return CompareResult(later, comparison, earlier, risk_change, risk_change_error)


@dataclass(frozen=True, eq=False)
class CompareResult(CommandResult[PeriodComparison]):
    """The comparison of two periods. `analysis` is the later one, with the earlier letters and names."""

    earlier: Analysis
    risk_change: RiskComparison | None  # the change in the holdings' risk
    risk_change_error: str  # why `risk_change` could not be computed; empty if there was no error
    # The comparison that gave `earlier` its clusters, if that is unsaved.
    previous: "CompareResult | None" = None

    default_table = "changes"

    def build_page(self) -> Page:
        return [
            build_validation_summary(self.analysis, self.fit),
            *self.build_details(),
            *build_contingency_page(self.analysis, self.fit),
        ]

    def build_details(self) -> Page:
        comparison = self.value
        page = [
            *self.build_summary(),
            Heading("Groups"),
            *comparison_summary.build_cluster_size_table(comparison),
            *self.build_move_list(),
            *self.build_largest_change_list(),
        ]
        if comparison.relabeled and not comparison.is_refitted:
            titles = [
                build_item_title_span(self.analysis.dataset, move.item).text for move in comparison.relabeled
            ]
            title_list = format_truncated_list(titles, 2 * MAX_LISTED_CHANGES)
            page += [
                Heading("Changed group as borderline cases, which may be noise"),
                Paragraph(f"{title_list}."),
            ]
        page += [
            *comparison_summary.list_items_by_cluster("Entered", comparison, comparison.entered),
            *comparison_summary.list_items_by_cluster("Left", comparison, comparison.exited),
            *comparison_summary.list_items_by_cluster(
                "Newly match the filter", comparison, comparison.newly_matching
            ),
            *comparison_summary.list_items_by_cluster(
                "No longer match the filter", comparison, comparison.no_longer_matching
            ),
        ]
        return (
            [*page, *risk_comparison.build_risk_comparison_page(comparison, self.risk_change)]
            if self.risk_change
            else page
        )

    def build_summary(self) -> Page:
        comparison = self.value
        page: list[Block] = [
            *self._describe_date_range(),
            comparison_summary.build_headline(comparison),
            *self._describe_filter(),
            comparison_summary.describe_explained_variance(comparison),
        ]
        for change in (change for change in comparison.cluster_changes if change.events):
            drift = f": {self._reason_formatter.format_changes(change.drift)}" if change.drift else ""
            sizes = f" from {change.earlier_size:,} to {change.later_size:,} members"
            events = ", ".join(
                event + sizes if event in ("grew", "shrank") else event for event in change.events
            )
            page.append(
                Paragraph(
                    build_comparison_title_span(comparison, change.label), f" {events}{drift}.", bullet="• "
                )
            )
        if self.risk_change_error:
            page.append(Paragraph(Span(self.risk_change_error, "warn")))
        return (
            [*page, risk_comparison.build_risk_comparison_summary(comparison, self.risk_change)]
            if self.risk_change
            else page
        )

    @property
    def _has_filter(self) -> bool:
        return bool(self.earlier.preprocessed.settings.where or self.analysis.preprocessed.settings.where)

    def _describe_filter(self) -> Page:
        if not self._has_filter:
            return []
        earlier_selection, later_selection = (
            dataset_summary.format_selection(analysis.preprocessed) or "every item"
            for analysis in (self.earlier, self.analysis)
        )
        if (
            item_filter := self.earlier.preprocessed.settings.where
        ) == self.analysis.preprocessed.settings.where:
            earlier_selection = earlier_selection.removesuffix(f" where {item_filter}")
        return [
            Paragraph(
                f"Selected: {later_selection}; before, {earlier_selection}. "
                f"Newly matching: {len(self.value.newly_matching):,}. "
                f"No longer matching, but still in the data: {len(self.value.no_longer_matching):,}."
            )
        ]

    def _describe_date_range(self) -> Page:
        earlier_date, later_date = self.earlier.as_of, self.analysis.as_of
        if not earlier_date:
            return []
        if not later_date:
            return [Paragraph(f"From {earlier_date} to the latest data in {self.analysis.dataset.name}.")]
        return [Paragraph(f"From {earlier_date} to {later_date}.")]

    def build_move_list(self, max_count: int = MAX_LISTED_ITEMS) -> Page:
        def format_entry(move: ClusterMove) -> list[Cell]:
            earlier_title, later_title = (
                build_comparison_title_span(self.value, label)
                for label in (move.earlier_label, move.later_label)
            )
            reasons = f": {self._reason_formatter.format_changes(move.changes)}." if move.changes else "."
            if move.changes and all(
                (move.item, change.feature) in self._extreme_values for change in move.changes
            ):
                reasons += " That may be an error in the data."
            return [
                build_item_title_span(self.analysis.dataset, move.item),
                ", from ",
                earlier_title,
                " to ",
                later_title,
                reasons,
            ]

        heading = "Moved, as the earlier groups would have it" if self.value.is_refitted else "Moved"
        return build_bullet_list(heading, self.value.moved, format_entry, max_count)

    def build_largest_change_list(self, max_count: int = MAX_LISTED_CHANGES) -> Page:
        def format_entry(large_change: LargeChange) -> list[Cell]:
            label = int(self.value.later_labels[self.analysis.preprocessed.items.index(large_change.item)])
            cluster_title, changes_text = (
                build_comparison_title_span(self.value, label),
                self._reason_formatter.format_changes(large_change.changes),
            )
            return [
                build_item_title_span(self.analysis.dataset, large_change.item),
                ", in ",
                cluster_title,
                f": {changes_text}.",
            ]

        return build_bullet_list(
            "Largest changes, whether or not the group changed",
            self.value.largest_changes,
            format_entry,
            max_count,
        )

    @cached_property
    def _extreme_values(self) -> set[tuple[str, str]]:
        """The (item, feature) pairs that `misfits` would list as values to check, in either period."""
        return {
            (analysis.preprocessed.items[row], reason.feature)
            for analysis in (self.earlier, self.analysis)
            for row, reasons in create_presenter(analysis).get_extreme_values().items()
            for reason in reasons
        }

    @cached_property
    def _reason_formatter(self) -> ReasonFormatter:
        return ReasonFormatter(self.earlier)

    def to_record(self) -> dict[str, Any]:
        comparison = self.value
        return {
            "verdict": self.validation_level,
            **self._build_table_records(),
            "entered": list(comparison.entered),
            "left": list(comparison.exited),
            **self._serialize_filter_changes(),
            "chance_moves": len(comparison.relabeled),
            "compared": comparison.compared_count,
            "fit_before": comparison.earlier_explained_variance_ratio,
            "fit_now": comparison.later_explained_variance_ratio,
            "needs_refit": comparison.needs_refit,
            "items": self.analysis.preprocessed.items,
            "labels": comparison.later_labels,
            **(risk_comparison.serialize_risk_comparison(self.risk_change) if self.risk_change else {}),
            **serialize_contingency(self.analysis, self.fit),
        }

    def _serialize_filter_changes(self, label: int | None = None) -> dict[str, Any]:
        """Return the items that only one period's filter selects or, given `label`, their counts in that cluster."""
        changes = {
            "newly_matching": self.value.newly_matching,
            "no_longer_matching": self.value.no_longer_matching,
        }
        return {
            key: list(labels) if label is None else list(labels.values()).count(label)
            for key, labels in changes.items()
            if self._has_filter
        }

    def to_frames(self) -> dict[str, pd.DataFrame]:
        moved, largest_changes, cluster_changes = self._build_table_records().values()
        return {
            "moved": pd.DataFrame(moved, columns=["item", "from", "to", "changes"]).set_index("item"),
            "largest_changes": pd.DataFrame(largest_changes, columns=["item", "changes"]).set_index("item"),
            "groups": pd.DataFrame(cluster_changes),
        }

    def _build_table_records(self) -> dict[str, list[dict[str, Any]]]:
        """Return the records that the JSON output and the Python API's DataFrames share."""
        return {
            "moved": [
                {
                    "item": move.item,
                    "from": move.earlier_label,
                    "to": move.later_label,
                    "changes": to_records(move.changes),
                }
                for move in self.value.moved
            ],
            "largest_changes": [
                {"item": large_change.item, "changes": to_records(large_change.changes)}
                for large_change in self.value.largest_changes
            ],
            "groups": [
                to_record(change)
                | {
                    "size": change.later_size,
                    "events": list(change.events),
                    "drift": to_records(change.drift),
                    **self._serialize_filter_changes(change.label),
                }
                for change in self.value.cluster_changes
            ],
        }

    def build_export_tables(self) -> list[TableBlock]:
        """Return a table of every item that changed cluster, entered or left, and a table of the largest changes."""
        comparison, dataset, format_changes = (
            self.value,
            self.analysis.dataset,
            self._reason_formatter.format_changes,
        )
        rows: list[tuple[str, ClusterMove]] = [("moved", move) for move in comparison.moved]
        rows += [
            ("entered", ClusterMove(item, label, label, ())) for item, label in comparison.entered.items()
        ]
        rows += [("left", ClusterMove(item, label, label, ())) for item, label in comparison.exited.items()]
        for kind, labels in (
            (NEWLY_MATCHING, comparison.newly_matching),
            (NO_LONGER_MATCHING, comparison.no_longer_matching),
        ):
            rows += [(kind, ClusterMove(item, label, label, ())) for item, label in labels.items()]
        rows += [("refitted" if comparison.is_refitted else "slipped", move) for move in comparison.relabeled]
        move_columns = [
            *build_item_columns(dataset, [move.item for _, move in rows]),
            Column("change", [kind for kind, _ in rows]),
            build_comparison_title_column(
                comparison,
                [None if kind in ("entered", NEWLY_MATCHING) else move.earlier_label for kind, move in rows],
                "from",
            ),
            build_comparison_title_column(
                comparison,
                [None if kind in ("left", NO_LONGER_MATCHING) else move.later_label for kind, move in rows],
                "to",
            ),
            build_lazy_column("values", len(rows), lambda row: format_changes(rows[row][1].changes)),
        ]
        largest_changes = comparison.largest_changes
        values_column = build_lazy_column(
            "values", len(largest_changes), lambda row: format_changes(largest_changes[row].changes)
        )
        return [
            TableBlock("changes", move_columns),
            TableBlock(
                "largest-changes",
                [*build_item_columns(dataset, [change.item for change in largest_changes]), values_column],
            ),
        ]

    def format_heading(self) -> str:
        heading = f"{_format_period(self.earlier)} to {_format_period(self.analysis)}"
        return heading + dataset_summary.format_filter_suffix(self.analysis.preprocessed)

    def format_selection(self) -> str:
        return ""  # the page states the selection of both periods

    def get_diagnostics(self) -> tuple[Diagnostic, ...]:
        return self.value.diagnostics + self.analysis.preprocessed.diagnostics

    def get_extra_provenance(self) -> dict[str, str]:
        return {"earlier": self.earlier.dataset.name, "earlier_sha256": self.earlier.digest}


def _format_period(analysis: Analysis) -> str:
    return f"{analysis.dataset.name} ({analysis.as_of})" if analysis.as_of else analysis.dataset.name

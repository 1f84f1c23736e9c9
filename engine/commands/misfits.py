"""The `misfits` command: outlier detection. A misfit is an outlier.

It ranks the items by outlier score, and lists the extreme values (`values_to_check`), which may be data errors. In its
output, `odd` is the outlier flag, `typical` is a median, and `verdict` is the validation level of the clustering.
"""

from collections import Counter
from typing import Any

import pandas as pd

from ..analysis import Analysis
from ..cache import cached_property
from ..diagnostics import format_count, format_truncated_list
from ..monitoring import MAX_REASONS, SECTOR_MISMATCH_KIND, Outlier, OutlierRanking, detect_outliers
from ..progress import ProgressMonitor
from ..reporting.blocks import Cell, Column, Page, Paragraph, Span, TableBlock, build_muted_paragraph
from ..reporting.cluster_tables import build_cluster_column, build_cluster_title_span, serialize_clusters
from ..reporting.contingency_summary import build_contingency_page, serialize_contingency
from ..reporting.formatters import build_item_columns, build_item_title_span, build_lazy_column
from ..reporting.json_schema import to_record, to_records
from ..reporting.presenters import create_presenter
from ..reporting.reason_text import MAX_LISTED_ITEMS, ReasonFormatter, build_bullet_list
from ..reporting.validation_summary import build_validation_summary
from .result import CommandResult, convert_table_to_frame

MAX_LISTED_VALUES = 10
FALLBACK_ITEM_COUNT = 5  # the number of items to list if no item or value is flagged
_KIND_DESCRIPTIONS = {"odd value": "mainly one odd value", "mixed profile": "many odd values"}


def compute_result(analysis: Analysis, monitor: ProgressMonitor) -> "MisfitsResult":
    return MisfitsResult(analysis, detect_outliers(analysis, analysis.selected_fit, monitor))


def _describe_outlier_kind(outlier: Outlier) -> str:
    return _KIND_DESCRIPTIONS.get(outlier.kind, outlier.kind)


class MisfitsResult(CommandResult[OutlierRanking]):
    default_table = "misfits"

    def build_page(self) -> Page:
        return [
            build_validation_summary(self.analysis, self.fit),
            *self.build_details(),
            *build_contingency_page(self.analysis, self.fit),
        ]

    def build_details(self) -> Page:
        ranking, page = self.value, self.build_outlier_list()
        if not (ranking.flagged or ranking.extreme_values):
            page = [
                *page,
                *build_bullet_list(
                    "The least typical", ranking.ranked[:FALLBACK_ITEM_COUNT], self._format_outlier
                ),
            ]
        return [
            *page,
            *create_presenter(self.analysis).build_outlier_legend(),
            *self.build_extreme_value_list(),
        ]

    def build_outlier_list(self, max_count: int = MAX_LISTED_ITEMS) -> Page:
        """Return a summary paragraph, and a list of at most `max_count` flagged outliers."""
        ranking, flagged = self.value, self.value.flagged
        total_text = format_count(len(ranking.ranked), create_presenter(self.analysis).item_noun)
        if flagged:
            kind_counts = Counter(map(_describe_outlier_kind, flagged)).most_common()
            kinds_text = f" By kind: {', '.join(f'{kind} ({count:,})' for kind, count in kind_counts)}."
            parts: list[Cell] = [
                Span(f"Statistical outliers: {len(flagged):,} of {total_text}.", "strong"),
                kinds_text,
            ]
        else:
            parts = [Span(f"No statistical outlier among the {total_text}.", "strong")]
        parts.append(" A problem that many share is not an outlier, so the others may need a review too.")
        if extreme_count := sum(map(len, ranking.extreme_values.values())):
            parts.append(
                f" Possible errors in the data: {format_count(extreme_count, 'value')}, "
                f"in {format_count(len(ranking.extreme_values), 'item')}."
            )
            unassigned = {
                outlier.item for outlier in ranking.ranked if outlier.label < 0 and not outlier.is_outlier
            }
            if affected_items := [item for item in ranking.extreme_values if item in unassigned]:
                parts.append(f" In no group only because of these: {format_truncated_list(affected_items)}.")
        return [Paragraph(*parts), *build_bullet_list("", flagged, self._format_outlier, max_count)]

    def build_extreme_value_list(self, max_count: int = MAX_LISTED_VALUES) -> Page:
        def format_entry(item: str) -> list[Cell]:
            values = self._reason_formatter.format_reasons(self.value.extreme_values[item][:MAX_REASONS])
            return [build_item_title_span(self.analysis.dataset, item), f": {values}."]

        page = build_bullet_list("Values to check", list(self.value.extreme_values), format_entry, max_count)
        legend = build_muted_paragraph(
            "Here, typical is the whole column's median. So far from it, suspect an error or a tiny denominator."
        )
        return [*page, legend] if page else []

    def _format_outlier(self, outlier: Outlier) -> list[Cell]:
        dataset = self.analysis.dataset
        parts: list[Cell] = [build_item_title_span(dataset, outlier.item)]
        if outlier.label >= 0:
            parts += [", in ", build_cluster_title_span(self.analysis, self.fit, outlier.label)]
        if outlier.kind:
            parts += [", ", Span(_describe_outlier_kind(outlier), "warn")]
        if outlier.kind == SECTOR_MISMATCH_KIND:
            parts.append(f" ({dataset.text_data[dataset.sector_column][outlier.item]})")
        return [
            *parts,
            f": {self._reason_formatter.format_reasons(outlier.reasons)}." if outlier.reasons else ".",
        ]

    @cached_property
    def _reason_formatter(self) -> ReasonFormatter:
        return ReasonFormatter(self.analysis)

    def _build_extreme_value_records(self) -> list[dict[str, Any]]:
        reasons_by_item = self.value.extreme_values
        return [
            {"item": item, **to_record(reason)}
            for item in reasons_by_item
            for reason in reasons_by_item[item]
        ]

    def to_record(self) -> dict[str, Any]:
        outlier_records = [
            to_record(outlier) | {"reasons": to_records(outlier.reasons)} for outlier in self.value.ranked
        ]
        return {
            "verdict": self.validation_level,
            "misfits": outlier_records,
            "values_to_check": self._build_extreme_value_records(),
            "groups": serialize_clusters(self.analysis, self.fit),
            **serialize_contingency(self.analysis, self.fit),
        }

    def build_export_tables(self) -> list[TableBlock]:
        """Return a table of every item, by descending score, and a table of every extreme value."""
        ranked, extreme_records = self.value.ranked, self._build_extreme_value_records()
        item_columns = [
            *build_item_columns(self.analysis.dataset, [outlier.item for outlier in ranked]),
            build_cluster_column(self.analysis, self.fit, [outlier.label for outlier in ranked]),
            Column("label", [outlier.label for outlier in ranked]),
            Column("score", [outlier.score for outlier in ranked]),
            Column("odd", [outlier.is_outlier for outlier in ranked]),
            Column("kind", [outlier.kind for outlier in ranked]),
            build_lazy_column(
                "reasons", len(ranked), lambda row: self._reason_formatter.format_reasons(ranked[row].reasons)
            ),
        ]
        value_columns = [
            Column(key, [record[key] for record in extreme_records])
            for key in ("item", "feature", "value", "typical")
        ]
        return [TableBlock("misfits", item_columns), TableBlock("values-to-check", value_columns)]

    def to_frames(self) -> dict[str, pd.DataFrame]:
        outliers, extreme_values = map(convert_table_to_frame, self.build_export_tables())
        return {"misfits": outliers.set_index("item"), "values_to_check": extreme_values}

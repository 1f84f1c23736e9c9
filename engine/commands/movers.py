"""The `movers` command, which lists the stocks that changed cluster within the date range, each with its date."""

from dataclasses import replace
from typing import Any

import pandas as pd

from ..analysis import Analysis
from ..monitoring import Mover, Movers, find_movers
from ..progress import ProgressMonitor
from ..reporting import validation_summary
from ..reporting.blocks import Column, Page, Paragraph, Span, TableBlock, build_muted_paragraph
from ..reporting.cluster_tables import build_cluster_column
from ..reporting.formatters import (
    build_item_columns,
    build_numeric_column,
    export_cluster_id,
    format_integer_percent,
)
from ..reporting.json_schema import to_frame, to_records
from .result import CommandResult


def compute_result(analysis: Analysis, monitor: ProgressMonitor) -> "MoversResult":
    return MoversResult(analysis, find_movers(analysis, analysis.selected_fit, monitor))


class MoversResult(CommandResult[Movers]):
    default_table = "movers"

    def build_page(self) -> Page:
        analysis, fit, movers, moved = self.analysis, self.fit, self.value, self.value.moved
        columns = [
            *build_item_columns(analysis.dataset, [mover.item for mover in moved], drop_priority=3),
            replace(
                build_cluster_column(analysis, fit, [mover.earlier_label for mover in moved], "from"),
                exporter=export_cluster_id,
            ),
            build_numeric_column(
                "how sure", [mover.confidence_before for mover in moved], format_integer_percent
            ),
            replace(
                build_cluster_column(analysis, fit, [mover.later_label for mover in moved], "to"),
                exporter=export_cluster_id,
            ),
            build_numeric_column(
                "how sure after", [mover.confidence_after for mover in moved], format_integer_percent
            ),
            Column("since", [mover.change_date for mover in moved]),
        ]
        headline = f"{len(moved):,} of {movers.compared_count:,} series clearly changed group."
        return [
            validation_summary.build_validation_summary(analysis, fit),
            Paragraph(
                Span(headline, "strong"),
                " Each date is estimated from the stock's blend before and after it.",
            ),
            TableBlock("movers", columns),
            build_muted_paragraph(
                f"Another {movers.changed_count - len(moved):,} changed group as borderline cases, which may be noise."
            ),
        ]

    def to_record(self) -> dict[str, Any]:
        return {
            "verdict": self.validation_level,
            "first": self.value.first_window,
            "second": self.value.second_window,
            "moved": to_records(self.value.moved),
            "changed": self.value.changed_count,
            "compared": self.value.compared_count,
        }

    def to_frames(self) -> dict[str, pd.DataFrame]:
        return {"movers": to_frame(self.value.moved, Mover).set_index("item")}

"""The `review` command: a stratified sample of items to review, and the estimates from the decisions on them."""

from typing import Any

import pandas as pd

from ..analysis import Analysis
from ..dataset import Diagnostic
from ..progress import ProgressMonitor
from ..reporting import review_tables
from ..reporting.blocks import Heading, Page, TableBlock
from ..reporting.cluster_tables import serialize_clusters
from ..reporting.dataset_summary import list_warning_messages
from ..review import FrequencyEstimate, ReviewQueue, build_review_queue, get_review_date
from .result import CommandResult


def compute_result(analysis: Analysis, monitor: ProgressMonitor) -> "ReviewQueueResult":
    return ReviewQueueResult(analysis, build_review_queue(analysis, analysis.selected_fit))


class ReviewQueueResult(CommandResult[ReviewQueue]):
    default_table = "queue"

    def build_page(self) -> Page:
        return [
            review_tables.build_review_headline(self.value),
            *review_tables.build_estimate_blocks(self.analysis, self.fit, self.value),
            Heading("The sample"),
            review_tables.build_queue_table(self.analysis, self.fit, self.value),
        ]

    def get_diagnostics(self) -> tuple[Diagnostic, ...]:
        return self.analysis.decision_diagnostics + super().get_diagnostics()

    def build_export_tables(self) -> list[TableBlock]:
        return [
            review_tables.build_queue_export(self.analysis, self.fit, self.value),
            review_tables.build_estimates_export(self.analysis, self.fit, self.value),
            review_tables.build_log_export(self.analysis.decisions),
        ]

    def to_record(self) -> dict[str, Any]:
        queue = self.value
        return {
            "as_of": get_review_date(self.analysis),
            "groups": serialize_clusters(self.analysis, self.fit),
            "queue": [
                {
                    "item": entry.item,
                    "group": entry.label,
                    "decision": entry.decision or None,
                    "note": entry.note or None,
                    "date": entry.record.date if entry.record and entry.decision else None,
                }
                for entry in queue.entries
            ],
            "estimates": list(map(self._serialize_estimate, queue.estimates)),
            "unreviewed_groups": [stratum.label for stratum in queue.strata if not stratum.reviewed_count],
            "warnings": [
                *list_warning_messages(self.analysis.decision_diagnostics),
                *review_tables.list_review_warnings(self.analysis, self.fit, queue),
            ],
        }

    def _serialize_estimate(self, estimate: FrequencyEstimate) -> dict[str, Any]:
        by_group = [
            {
                "group": stratum.label,
                "size": stratum.size,
                "reviewed": stratum.reviewed_count,
                "count": stratum.decision_counts[estimate.decision],
                "share": fraction,
                "ci": ci,
            }
            for stratum, fraction, ci in zip(
                self.value.strata, estimate.fraction_by_stratum, estimate.ci_by_stratum, strict=True
            )
        ]
        return {
            "decision": estimate.decision,
            "share": estimate.fraction,
            "ci": estimate.ci,
            "by_group": by_group,
        }

    def to_frames(self) -> dict[str, pd.DataFrame]:
        record = self.to_record()
        columns = ["decision", "group", "size", "reviewed", "count", "share", "ci_low", "ci_high"]
        by_group = [
            (estimate["decision"], *(row[name] for name in columns[1:-2]), *row["ci"])
            for estimate in record["estimates"]
            for row in estimate["by_group"]
        ]
        overall = [(estimate.decision, estimate.fraction, *estimate.ci) for estimate in self.value.estimates]
        return {
            "queue": pd.DataFrame(record["queue"]).set_index("item"),
            "estimates": pd.DataFrame(overall, columns=["decision", *columns[-3:]]).set_index("decision"),
            "by_group": pd.DataFrame(by_group, columns=columns),
        }

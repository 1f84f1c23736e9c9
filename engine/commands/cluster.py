"""The `cluster` command: the named clusters, their validation level and the model selection scores.

The validation level rates the evidence for clusters as strong, weak or none; its JSON key is `verdict`. The JSON record
also has the fit of every method at every k.
"""

from dataclasses import replace
from typing import Any, Self

from ..analysis import Analysis
from ..clustering import rank_members
from ..decomposition import Decomposition
from ..diagnostics import format_truncated_list
from ..labeling import list_cluster_labels
from ..messages import Message
from ..pipeline.stages import ensure_method_fits, ensure_model_selected
from ..progress import ProgressMonitor
from ..reporting import fit_summary, validation_summary
from ..reporting.blocks import Block, Heading, Page, Paragraph, build_muted_paragraph
from ..reporting.cluster_tables import (
    build_cluster_table,
    build_cluster_title_span,
    build_rules_page,
    serialize_clusters,
)
from ..reporting.contingency_summary import build_contingency_page, serialize_contingency
from ..reporting.json_schema import to_record, to_records
from ..reporting.presenters import create_presenter
from .result import CommandResult, build_clustering_heading

MAX_LISTED_MEMBERS = 30  # per cluster


def compute_result(analysis: Analysis, monitor: ProgressMonitor) -> "ClusterResult":
    return ClusterResult(ensure_model_selected(analysis, monitor), None)


class ClusterResult(CommandResult[None]):
    default_table = "members"

    def build_page(self) -> Page:
        analysis, fit = self.analysis, self.fit
        model_selection = analysis.results.model_selection
        assert model_selection
        page: list[Block] = [
            validation_summary.build_validation_summary(analysis, fit),
            build_clustering_heading(fit),
            build_cluster_table(analysis, fit),
            *build_rules_page(analysis, fit),
            *build_contingency_page(analysis, fit),
            *_build_member_lists(analysis, fit),
        ]
        if reasons := validation_summary.build_validation_page(analysis, fit)[1:]:
            page += [Heading("Why this verdict"), *reasons]
        page += validation_summary.build_model_selection_page(model_selection, show_chart=False)
        return (
            [*page, Heading("Fits"), fit_summary.build_fits_table(analysis.method_fits)]
            if analysis.method_fits
            else page
        )

    def prepare_record(self, monitor: ProgressMonitor) -> Self:
        """Return the result with every method fitted, because the JSON record lists those fits."""
        return replace(self, analysis=ensure_method_fits(self.analysis, monitor))

    def to_record(self) -> dict[str, Any]:
        analysis, fit = self.analysis, self.fit
        model_selection, validation = analysis.results.model_selection, analysis.get_validation(fit)
        suggested_fit = analysis.results.get_fit(analysis.suggested_key)
        assert model_selection and validation and suggested_fit
        presenter = create_presenter(analysis)
        return {
            "verdict": validation.level,
            "reasons": validation.reasons,
            "groups": [
                cluster_record | presenter.serialize_cluster_details(fit, cluster_record["label"])
                for cluster_record in serialize_clusters(analysis, fit)
            ],
            **serialize_contingency(analysis, fit),
            "items": analysis.preprocessed.items,
            "labels": fit.labels,
            "suggested": to_record(model_selection.suggested)
            | {
                "verdict": model_selection.validation_level,
                "blends": suggested_fit.membership_weights,
                "explained": suggested_fit.r_squared,
            },
            "evidence": to_records(model_selection.scores),
            "fits": to_records(analysis.method_fits),
        }


def _build_member_lists(analysis: Analysis, fit: Decomposition) -> Page:
    page: list[Block] = [Heading("Members")]
    assignment = analysis.get_assignment(fit.clustering_key)
    members_by_label = {label: rank_members(fit, label, assignment) for label in list_cluster_labels(fit)}
    for label, item_indices in members_by_label.items():
        member_list = format_truncated_list(
            [analysis.preprocessed.items[index] for index in item_indices], MAX_LISTED_MEMBERS
        )
        page.append(
            Paragraph(build_cluster_title_span(analysis, fit, label), f": {member_list}", bullet="• ")
        )
    if max(map(len, members_by_label.values())) > MAX_LISTED_MEMBERS:
        page.append(build_muted_paragraph(Message("--out FILE.csv writes every member.")))
    return page

"""The `explain` command, which tests the significance of each feature for each cluster (see engine/explanation)."""

from typing import Any

import pandas as pd

from ..analysis import Analysis
from ..decomposition import Decomposition
from ..explanation import ClusterExplanation, Explanation, build_audit_frame
from ..labeling import build_explanation_frame, get_cluster_description, get_cluster_id, get_cluster_name
from ..pipeline.stages import ensure_explained
from ..progress import NULL_MONITOR, ProgressMonitor
from ..reporting import cluster_detail, effect_table, validation_summary
from ..reporting.blocks import Block, Heading, Page, build_muted_paragraph, get_cluster_style
from ..reporting.cluster_tables import serialize_clusters
from ..reporting.contingency_summary import build_contingency_page, serialize_contingency
from ..reporting.json_schema import to_record, to_records
from .result import CommandResult, build_clustering_heading

MAX_FEATURES_PER_CLUSTER = 8


def compute_result(analysis: Analysis, monitor: ProgressMonitor) -> "ExplainResult":
    analysis = ensure_explained(analysis, analysis.selected_fit, monitor)
    explanation = analysis.get_explanation(analysis.selected_fit)
    assert explanation
    return ExplainResult(analysis, explanation)


def compute_audit_frame(
    analysis: Analysis, fit: Decomposition, monitor: ProgressMonitor = NULL_MONITOR
) -> pd.DataFrame:
    """Return each item's fold and loss differences in the tests of `fit`, which `analysis` must have explained.

    The classifier is trained again. The column `cluster` holds labels.
    """
    preprocessed, explanation = analysis.preprocessed, analysis.get_explanation(fit)
    assert explanation
    return build_audit_frame(
        preprocessed.features, fit.labels, preprocessed.items, preprocessed.settings, explanation, monitor
    )


class ExplainResult(CommandResult[Explanation]):
    default_table = "sfit"

    def build_page(self) -> Page:
        analysis, fit, explanation = self.analysis, self.fit, self.value
        page: list[Block] = [validation_summary.build_validation_summary(analysis, fit)]
        if self.validation_level != "strong":
            page.append(
                build_muted_paragraph(
                    "Any cut through data has features that mark its sides. They do not make it real."
                )
            )
        page.append(build_clustering_heading(fit))
        for cluster_explanation in explanation.clusters:
            page.append(
                Heading(
                    cluster_detail.format_cluster_heading(analysis, fit, cluster_explanation.label),
                    get_cluster_style(cluster_explanation.label),
                )
            )
            page += cluster_detail.build_cluster_page(
                analysis, fit, cluster_explanation.label, 0, MAX_FEATURES_PER_CLUSTER
            )
        page += build_contingency_page(analysis, fit)
        if explanation.accuracy is not None:
            page += [
                Heading("How to read this"),
                *effect_table.build_term_definitions(),
                cluster_detail.build_accuracy_paragraph(explanation),
            ]
        return [*page, *map(build_muted_paragraph, explanation.diagnostics)]

    def to_record(self) -> dict[str, Any]:
        analysis, fit = self.analysis, self.fit
        return {
            "verdict": self.validation_level,
            "accuracy": self.value.accuracy,
            "baseline": self.value.baseline_accuracy,
            "alpha": self.value.alpha,
            "beta": self.value.beta,
            "layers": self.value.hidden_layer_sizes,
            "notes": self.value.diagnostics,
            "groups": serialize_clusters(analysis, fit),
            **serialize_contingency(analysis, fit),
            "clusters": [
                _build_cluster_record(analysis, fit, cluster_explanation)
                for cluster_explanation in self.value.clusters
            ],
            "items": analysis.preprocessed.items,
            "labels": fit.labels,
        }

    def to_frames(self) -> dict[str, pd.DataFrame]:
        return {"effects": build_explanation_frame(self.analysis, self.fit)}


def _build_cluster_record(
    analysis: Analysis, fit: Decomposition, cluster_explanation: ClusterExplanation
) -> dict[str, Any]:
    return {
        "label": cluster_explanation.label,
        "size": cluster_explanation.size,
        "tested": cluster_explanation.is_tested,
        "untested_reason": cluster_explanation.untested_reason,
        "description": cluster_explanation.description,
        "higher_order_remains": cluster_explanation.higher_order_remains,
        "profiles": to_records(cluster_explanation.profiles),
        "name": get_cluster_id(analysis, fit, cluster_explanation.label),
        "group_name": get_cluster_name(analysis, fit, cluster_explanation.label),
        "sentence": get_cluster_description(analysis, fit, cluster_explanation.label),
        "effects": [
            {
                "features": effect.features,
                "median": effect.median,
                "ci": effect.ci,
                "p": effect.p,
                "significant": effect.significant,
                "published_p": effect.published_p,
                "direction": effect.direction,
                "duplicate_of": effect.duplicate_of,
                "pattern": to_record(effect.pattern) if effect.pattern else None,
            }
            for effect in cluster_explanation.effects
        ],
    }

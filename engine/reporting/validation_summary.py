"""Presents the validation level (verdict), the model selection scores, member confidence and the consensus matrix."""

import numpy as np

from ..analysis import Analysis
from ..clustering import (
    ModelSelectionResult,
    compute_cluster_confidence,
    compute_consensus_matrix,
    rank_members,
)
from ..decomposition import Decomposition
from ..labeling import list_cluster_labels
from .blocks import (
    VALIDATION_STYLES,
    VALIDATION_TITLES,
    Chart,
    Heading,
    Page,
    Paragraph,
    SideBySide,
    Span,
    TableBlock,
    Trace,
    build_muted_paragraph,
)
from .cluster_tables import build_cluster_column
from .formatters import (
    build_cluster_id_span,
    build_numeric_column,
    build_text_column,
    format_integer_percent,
    format_percent,
    format_two_decimals,
)

MAX_EXAMPLE_MEMBERS = 6
_METRIC_DESCRIPTIONS = {
    "halves agree": "how alike the groups of two separate halves of the data are; 1 is identical and 0 is chance "
    "(stability, as an adjusted Rand index).",
    "explained": "the share of one half's variation that the other half's groups account for (held-out fit).",
    "shuffled": "the same on shuffled data, which has no groups, and so shows what chance gives.",
    "one cloud": "the same on simulated tables with these correlations and no groups.",
    "overlap": "as in the verdict, but for the groups that k-means finds in the halves (crowding).",
}


def _count_leading_reasons(analysis: Analysis) -> int:
    """Return how many reasons of a validation precede the evidence: the conclusion and, for a table, its columns.

    Tables saved in formats 1 and 2, whose lineage entry has no date, have no list of columns.
    """
    is_old_format = any(entry.date is None for entry in analysis.results.lineage[-1:])
    return 1 if analysis.preprocessed.panel or is_old_format else 2


def build_validation_summary(analysis: Analysis, fit: Decomposition) -> Paragraph:
    """Return the validation level of `fit` and its conclusion. Every output that shows clusters starts with it."""
    validation = analysis.get_validation(fit)
    if validation is None:
        return Paragraph(Span("Verdict: these groups are still being tested.", "muted"))
    leading_count = _count_leading_reasons(analysis)
    column_spans = [Span(" " + reason, "muted") for reason in validation.reasons[1:leading_count]]
    if validation.is_continuum:  # its level, "none", would wrongly suggest that the clusters are useless
        headline = Span("Verdict: overlapping groups. ", VALIDATION_STYLES["weak"])
        return Paragraph(
            headline,
            "They are useful as descriptions, but an item near a border could be in either.",
            *column_spans,
        )
    headline = Span(f"Verdict: {VALIDATION_TITLES[validation.level]}. ", VALIDATION_STYLES[validation.level])
    return Paragraph(headline, *validation.reasons[:1], *column_spans)


def build_validation_page(analysis: Analysis, fit: Decomposition) -> Page:
    """Return the validation summary of `fit`, followed by a bullet for each remaining reason."""
    validation = analysis.get_validation(fit)
    reasons = validation.reasons[_count_leading_reasons(analysis) :] if validation else ()
    return [build_validation_summary(analysis, fit), *(Paragraph(reason, bullet="• ") for reason in reasons)]


def build_model_selection_page(model_selection: ModelSelectionResult, *, show_chart: bool = True) -> Page:
    """Return the cross-validation scores by k, followed by the definition of each metric."""
    scores = model_selection.scores
    if not scores:
        return []
    ks, has_boundary_density = np.array([score.k for score in scores]), scores[0].boundary_density is not None
    null_model_name = "one cloud" if has_boundary_density else "shuffled"
    columns = [
        build_numeric_column(
            "k",
            ks.tolist(),
            lambda k: Span(f"[{k}]", "strong") if k == model_selection.suggested.k else f"{k} ",
        ),
        build_numeric_column("halves agree", [score.stability for score in scores], format_two_decimals),
        build_numeric_column(
            null_model_name, [score.null_stability for score in scores], format_two_decimals, drop_priority=1
        ),
        build_numeric_column(
            "explained", [score.explained_variance_ratio for score in scores], format_percent
        ),
        build_numeric_column(
            f"in {null_model_name}", [score.null_explained_variance_ratio for score in scores], format_percent
        ),
    ]
    if has_boundary_density:
        columns.append(
            build_numeric_column("overlap", [score.boundary_density for score in scores], format_two_decimals)
        )
    table = TableBlock("evidence", columns)
    traces = [
        Trace(null_model_name, ks, np.array([score.null_stability for score in scores]), "group1"),
        Trace("this data", ks, np.array([score.stability for score in scores]), "group0"),
    ]
    chart = Chart("How well the halves agree", traces, "by k", height=11)
    return [
        Heading("Evidence by k, the number of groups"),
        SideBySide([chart], [table], min_width=62) if show_chart and len(ks) > 1 else table,
        *(
            build_muted_paragraph(f"{column.name.capitalize()}: {_METRIC_DESCRIPTIONS[column.name]}")
            for column in columns
            if column.name in _METRIC_DESCRIPTIONS
        ),
    ]


def build_confidence_table(analysis: Analysis, fit: Decomposition) -> TableBlock:
    """Return each cluster's size, core size, mean confidence and most confident members."""
    labels, assignment = list_cluster_labels(fit), analysis.get_assignment(fit.clustering_key)
    members_by_cluster = [rank_members(fit, label, assignment) for label in labels]
    columns = [
        build_cluster_column(analysis, fit, labels),
        build_numeric_column("size", list(map(len, members_by_cluster)), "{:,}".format),
    ]
    if assignment:
        summaries = [
            compute_cluster_confidence(assignment, label, member_indices)
            for label, member_indices in zip(labels, members_by_cluster, strict=True)
        ]
        columns += [
            build_numeric_column("core", [summary.core_count for summary in summaries], "{:,}".format),
            build_numeric_column(
                "confidence", [summary.mean_confidence for summary in summaries], format_integer_percent
            ),
        ]
    examples = [
        ", ".join(analysis.preprocessed.items[index] for index in member_indices[:MAX_EXAMPLE_MEMBERS])
        for member_indices in members_by_cluster
    ]
    return TableBlock(
        "groups",
        [
            *columns,
            build_text_column("surest members" if assignment else "members", examples, 2, min_width=16),
        ],
    )


def build_consensus_map_page(model_selection: ModelSelectionResult, size: int) -> Page:
    """Return the consensus matrix as a heatmap of at most `size` rows and columns."""
    # Clusters that were transferred from an earlier period have no resamples.
    if model_selection.suggested.votes.shape[1] < 2:
        return []
    consensus = compute_consensus_matrix(model_selection.suggested, size)
    id_spans = [build_cluster_id_span(label) for label in consensus.labels.tolist()]
    lines = [Paragraph("   ", *(Span(f"{text:<2}", style) for text, style in id_spans), is_clipped=True)]
    for (text, style), row in zip(id_spans, consensus.coassociation, strict=True):
        cells = "".join(2 * " ░▒▓█"[min(4, int(5 * value))] for value in row)
        lines.append(Paragraph(Span(f"{text:<3}{cells}", style), is_clipped=True))
    return [
        Heading("Who stays together"),
        build_muted_paragraph(
            "How often two items share a group when the data is resampled (the consensus map): blank is never, "
            "█ always. Items run group by group, surest first, so lasting groups are solid squares on the diagonal."
        ),
        *lines,
    ]

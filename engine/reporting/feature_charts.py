"""Presents the clusters of a table of features: by their medians, by their centroids, and on the principal axes."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ..analysis import Analysis
from ..decomposition import Decomposition, compute_pca_embedding
from ..explanation import get_feature_contrasts, rank_axis_loadings
from ..labeling import (
    format_feature_phrase,
    format_feature_value,
    get_cluster_id,
    get_feature_display_name,
    list_cluster_labels,
)
from .blocks import (
    Chart,
    Column,
    Page,
    Span,
    TableBlock,
    Trace,
    build_muted_paragraph,
    get_cluster_style,
)
from .formatters import build_numeric_column, build_text_column, draw_bar, format_signed

MAX_PROFILE_FEATURES = 16
# The distance of a cluster's mean from the overall mean, in standard deviations, for one arrow and for two.
MODERATE_Z_SCORE, LARGE_Z_SCORE = 0.4, 1.0
AXIS_LABEL_FEATURE_COUNT = 2


def build_profile_table(
    analysis: Analysis,
    fit: Decomposition,
    selected_label: int | None = None,
    max_features: int = MAX_PROFILE_FEATURES,
) -> TableBlock:
    """Return each cluster's medians, in the data's original units, of the features that differ most by cluster."""
    features, z_scores, medians = get_feature_contrasts(analysis.preprocessed.features, fit, max_features)

    def format_cell(label: int, feature_index: int) -> Span:
        arrows = _format_arrows(z_scores[label][feature_index])
        value = format_feature_value(analysis, features[feature_index], medians[label][feature_index])
        return Span(f"{arrows} {value}".lstrip(), get_cluster_style(label) if arrows else "muted")

    columns = [
        Column("feature", [format_feature_phrase(analysis, feature) for feature in features], min_width=10)
    ]
    for label in medians:
        cluster_id = get_cluster_id(analysis, fit, label)
        columns.append(
            Column(
                f"[{cluster_id}]" if label == selected_label else cluster_id,
                range(len(features)),
                partial(format_cell, label),
                "right",
                drop_priority=0 if label == selected_label else 1 + abs(label - (selected_label or 0)),
                exporter=medians[label].__getitem__,
                header_style=get_cluster_style(label),
            )
        )
    return TableBlock("profiles", columns)


def _format_arrows(z_score: float) -> str:
    """Return no, one or two arrows for the magnitude of `z_score`, pointing in its direction."""
    count = int(abs(z_score) >= MODERATE_Z_SCORE) + int(abs(z_score) >= LARGE_Z_SCORE)
    return count * ("▲" if z_score > 0 else "▼")


def build_scatter_chart(
    analysis: Analysis,
    fit: Decomposition,
    get_name: Callable[[Analysis, Decomposition, int], str],
    selected_label: int | None = None,
) -> Chart:
    """Return a scatter plot of the items on their first two principal components.

    Each axis is labelled with the features that load most on it. `get_name` names each cluster's trace.
    """
    x, y = compute_pca_embedding(analysis.preprocessed).T
    traces = [
        Trace(
            get_name(analysis, fit, label),
            x[fit.labels == label],
            y[fit.labels == label],
            get_cluster_style(label),
        )
        # The selected cluster is drawn last, on top of the others.
        for label in sorted(list_cluster_labels(fit), key=lambda label: label == selected_label)
    ]
    x_label, y_label = (
        ", ".join(
            f"{'high' if loading > 0 else 'low'} {format_feature_phrase(analysis, feature)}"
            for feature, loading in loadings
        )
        for loadings in rank_axis_loadings(analysis.preprocessed, AXIS_LABEL_FEATURE_COUNT)
    )
    return Chart("Items", traces, x_label, is_scatter=True, y_label=y_label)


def build_centroid_blocks(analysis: Analysis, fit: Decomposition, label: int) -> Page:
    """Return the centroid as one bar per feature, sorted by descending magnitude, since features have no order."""
    centroid = fit.trends[label]
    max_magnitude, style = np.abs(centroid).max() or 1, get_cluster_style(label)
    names = [
        get_feature_display_name(analysis, name)
        for name in analysis.preprocessed.features.names[: len(centroid)]
    ]
    columns = [
        build_text_column("column", names, min_width=12),
        build_numeric_column("scaled", centroid, format_signed),
        Column(
            "size",
            centroid,
            lambda value: Span(draw_bar(abs(value) / max_magnitude, 20), style),
            drop_priority=1,
        ),
    ]
    legend = build_muted_paragraph(
        "The group's centre, with each column scaled: 0 is the average item, and 1 is far above it."
    )
    return [legend, TableBlock("centre", columns, np.argsort(-np.abs(centroid), kind="stable"))]

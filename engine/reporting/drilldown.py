"""Builds the detail pages for one feature of a cluster and for one item's cluster assignment."""

from collections.abc import Sequence
from itertools import pairwise

from ..analysis import Analysis
from ..decomposition import Decomposition
from ..explanation import (
    compute_feature_distribution,
    compute_joint_distribution,
)
from ..labeling import (
    format_cluster_title,
    format_feature_value,
    get_feature_display_name,
    substitute_display_names,
)
from .blocks import (
    Column,
    Heading,
    Page,
    Span,
    TableBlock,
    build_muted_paragraph,
    get_cluster_style,
)
from .formatters import (
    draw_bar,
    format_integer_percent,
)
from .presenters import create_presenter
from .review_tables import build_item_decision_blocks

_MIN_BINS, _MAX_BINS = 6, 24
_MIN_BAR_WIDTH, _MAX_BAR_WIDTH = 4, 50  # in terminal cells
_NON_BIN_LINES = 3  # the heading, the table's header and the footnote
_NON_BAR_WIDTH = 14  # the two percentages and the gaps between columns


def build_distribution_page(
    analysis: Analysis, fit: Decomposition, label: int, features: Sequence[str], width: int, height: int
) -> Page:
    """Return histograms of one feature, or of an interaction's value combinations, inside and outside a cluster.

    `width` and `height` are the available cells and lines, which determine the bar width and the bin count.
    """
    all_features, bin_count = (
        analysis.preprocessed.features,
        max(_MIN_BINS, min(_MAX_BINS, height - _NON_BIN_LINES)),
    )
    if len(features) == 1:
        distribution = compute_feature_distribution(all_features, fit.labels, label, features[0], bin_count)
    else:
        distribution = compute_joint_distribution(all_features, fit.labels, label, features, bin_count)
    if distribution.bin_edges is None:
        bin_labels = [
            substitute_display_names(analysis, level, tuple(features)) for level in distribution.levels
        ]
    else:
        edges = [format_feature_value(analysis, features[0], edge) for edge in distribution.bin_edges]
        bin_labels = [f"{low} to {high}" for low, high in pairwise(edges)]
    max_fraction = max(distribution.member_fractions.max(), distribution.rest_fractions.max(), 1e-9)
    bar_width = max(
        _MIN_BAR_WIDTH, min(_MAX_BAR_WIDTH, (width - _NON_BAR_WIDTH - max(map(len, bin_labels))) // 2)
    )

    def build_histogram_column(name: str, fractions: Sequence[float], style: str) -> Column:
        return Column(
            name,
            fractions,
            lambda fraction: Span(
                f"{format_integer_percent(fraction):>4} {draw_bar(fraction / max_fraction, bar_width)}", style
            ),
            header_style=style,
        )

    columns = [
        Column("value", bin_labels, align="right", min_width=12),
        build_histogram_column("members", distribution.member_fractions.tolist(), get_cluster_style(label)),
        build_histogram_column("the rest", distribution.rest_fractions.tolist(), "muted"),
    ]
    footnotes = []
    if distribution.out_of_range_count:
        footnotes.append(f"The end bars include {distribution.out_of_range_count:,} values beyond them.")
    if distribution.missing_count:
        footnotes.append(f"{distribution.missing_count:,} missing values are left out.")
    feature_title = " × ".join(get_feature_display_name(analysis, feature) for feature in features)
    return [
        Heading(f"{feature_title}, inside and outside {format_cluster_title(analysis, fit, label)}"),
        TableBlock("distribution", columns),
        *([build_muted_paragraph(" ".join(footnotes))] if footnotes else []),
    ]


def build_item_explanation_page(analysis: Analysis, fit: Decomposition, item_index: int) -> Page:
    """Return the page that shows an item's cluster, the evidence for it, and its nearest neighbours."""
    return [
        *build_item_decision_blocks(analysis, analysis.preprocessed.items[item_index]),
        *create_presenter(analysis).build_item_page(fit, item_index),
    ]

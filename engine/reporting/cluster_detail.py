"""Builds the pages for one cluster: its distinguishing features, its members and its trend."""

from collections.abc import Sequence

import numpy as np

from ..analysis import Analysis
from ..clustering import rank_members
from ..config import FACTORIZATIONS
from ..decomposition import Decomposition
from ..diagnostics import format_count, format_truncated_list
from ..explanation import (
    PRESENCE_KIND,
    ClusterEffect,
    ClusterExplanation,
    Explanation,
    get_source_column,
    is_incidental_feature,
)
from ..labeling import (
    format_cluster_title,
    get_cluster_description,
    get_feature_display_name,
    substitute_display_names,
)
from ..messages import Message
from ..preprocessing import PreprocessedData
from . import loading_tables
from .blocks import (
    Block,
    Cell,
    Page,
    Paragraph,
    SideBySide,
    Span,
    TableBlock,
    build_muted_paragraph,
)
from .cluster_tables import build_rule_blocks
from .effect_table import ToggleRow, build_effect_table, build_term_definitions
from .formatters import (
    build_numeric_column,
    format_integer_percent,
    format_two_decimals,
)
from .item_rows import build_identifier_columns
from .presenters import create_presenter

_MAX_LISTED_MEMBERS = 40
_TOP_EFFECT_COUNT = 3  # an interaction among this many strongest effects is described above the table


def format_cluster_heading(analysis: Analysis, fit: Decomposition, label: int) -> str:
    """Return the id, name and size of cluster `label`, such as "A Banks · 12 members"."""
    size = int(np.sum(fit.labels == label))
    return f"{format_cluster_title(analysis, fit, label)} · {format_count(size, 'member' if label >= 0 else 'item')}"


def build_cluster_page(
    analysis: Analysis,
    fit: Decomposition,
    label: int,
    width: int,
    max_features: int | None = None,
    is_expanded: bool = False,
) -> Page:
    """Return the description and rule of cluster `label`, followed by its significant features.

    A non-interactive page passes `max_features`, the number of features to list. Otherwise the table ends with a
    toggle row for the insignificant features, and `is_expanded` shows them together with the term definitions.
    `width` is the width of the pane, or 0 outside a pane. Only a pane gets a sparkline of the cluster's trend.
    """
    explanation = analysis.get_explanation(fit)
    cluster_explanation = explanation.get_cluster(label) if explanation else None
    header_blocks = [
        Paragraph(Span(get_cluster_description(analysis, fit, label), "strong")),
        *build_rule_blocks(analysis, fit, label),
    ]
    overview_blocks = _build_overview_blocks(analysis, fit, label, width)
    if label < 0:
        return [*header_blocks, *overview_blocks]
    if explanation is None or cluster_explanation is None:
        return [*header_blocks, *overview_blocks, build_muted_paragraph("Comparing with the rest…")]
    if not cluster_explanation.effects:
        status = (
            Span(cluster_explanation.untested_reason, "warn")
            if cluster_explanation.untested_reason
            else Span("Testing…", "muted")
        )
        profiles = sorted(
            cluster_explanation.profiles, key=lambda profile: _is_incidental(analysis, profile.feature)
        )
        return [
            *header_blocks,
            Paragraph(status),
            build_effect_table(analysis, profiles[:max_features]),
            *overview_blocks,
        ]
    page: list[Block] = [
        *header_blocks,
        *_describe_top_interactions(analysis, cluster_explanation),
        *_describe_exclusive_columns(analysis, cluster_explanation),
    ]
    significant_effects = sorted(
        (effect for effect in cluster_explanation.grouped_effects if effect.significant),
        # A near-duplicate stays below the feature that it duplicates.
        key=lambda effect: _is_incidental(
            analysis, *([effect.duplicate_of] if effect.duplicate_of else effect.features)
        ),
    )
    if not significant_effects:
        page.append(
            build_muted_paragraph(
                "Testing pairs of features…" if explanation.is_pending else "Nothing is significant."
            )
        )
    if max_features is not None:
        return [
            *page,
            *_build_top_effect_blocks(analysis, significant_effects, max_features),
            *overview_blocks,
        ]
    insignificant_effects = [effect for effect in cluster_explanation.effects if not effect.significant]
    rows: list[ClusterEffect | ToggleRow] = [
        *significant_effects,
        ToggleRow(len(insignificant_effects), is_expanded),
    ]
    if not is_expanded:
        return [*page, build_effect_table(analysis, rows, width), *overview_blocks]
    table = build_effect_table(analysis, rows + insignificant_effects, show_published_p=True)
    return [
        *page,
        table,
        *build_term_definitions(),
        build_accuracy_paragraph(explanation),
        *_describe_higher_order_effects(explanation, cluster_explanation),
        *overview_blocks,
    ]


def _is_incidental(analysis: Analysis, *features: str) -> bool:
    """Return whether any of `features` cannot be why stocks move together, as a year of listing cannot."""
    return any(is_incidental_feature(analysis.preprocessed, feature) for feature in features)


def build_accuracy_paragraph(explanation: Explanation) -> Paragraph:
    """Return the held-out accuracy of the classifier, compared with the majority-class baseline."""
    definition = (
        f"The classifier puts {format_integer_percent(explanation.accuracy)} of the items that it never "
        "trained on in their own group. Always guessing the largest would get "
        f"{format_integer_percent(explanation.baseline_accuracy)}."
    )
    return Paragraph(
        Span(f"held-out accuracy {format_two_decimals(explanation.accuracy)}: ", "strong"),
        Span(definition, "muted"),
    )


def _build_overview_blocks(analysis: Analysis, fit: Decomposition, label: int, width: int) -> Page:
    """Return the most confident members and, for prices, the trend's sparkline and its largest constituents.

    In a pane (`width` > 0) the member list wraps and includes the items' names; otherwise it is one line.
    """
    preprocessed, heading = analysis.preprocessed, Span("members ", "muted")
    members = rank_members(fit, label, analysis.get_assignment(fit.clustering_key))
    paragraphs = create_presenter(analysis).build_cluster_lines(fit, label, width) if label >= 0 else []
    member_cells: list[Cell] = []
    for item_index in members[:_MAX_LISTED_MEMBERS]:
        name = preprocessed.names[item_index] if width and preprocessed.names else ""
        member_cells += [
            ", " if member_cells else "",
            preprocessed.items[item_index],
            Span(f" ({name})" if name else "", "muted"),
        ]
    if len(members) > _MAX_LISTED_MEMBERS:
        member_cells.append(f" and {len(members) - _MAX_LISTED_MEMBERS:,} more")
    return [
        *paragraphs,
        Paragraph(*member_cells, bullet=heading)
        if width
        else Paragraph(heading, *member_cells, is_clipped=True),
    ]


def _describe_top_interactions(analysis: Analysis, cluster_explanation: ClusterExplanation) -> Page:
    """Return a sentence for each interaction among the cluster's `_TOP_EFFECT_COUNT` strongest effects."""
    paragraphs = []
    for effect in cluster_explanation.effects[:_TOP_EFFECT_COUNT]:
        if (pattern := effect.pattern) and not _is_incidental(analysis, *effect.features):
            text = substitute_display_names(analysis, pattern.text, effect.features)
            member_percent = format_integer_percent(pattern.member_value)
            rest_percent = format_integer_percent(pattern.rest_value)
            paragraphs.append(Paragraph(f"Members have {text}: {member_percent} against {rest_percent}."))
    return paragraphs


def _describe_exclusive_columns(analysis: Analysis, cluster_explanation: ClusterExplanation) -> Page:
    """Return a paragraph that lists the columns which are missing for every item outside the cluster."""
    profiles = [effect.profiles[0] for effect in cluster_explanation.effects if effect.significant]
    columns = [
        get_source_column(profile.feature)
        for profile in profiles
        if profile.kind == PRESENCE_KIND and profile.rest_value == 0
    ]
    names = [get_feature_display_name(analysis, column) for column in columns]
    return [Paragraph(f"Reported only by members: {format_truncated_list(names, 4)}.")] if names else []


def _build_top_effect_blocks(
    analysis: Analysis, significant_effects: Sequence[ClusterEffect], max_features: int
) -> Page:
    """Return a table of at most `max_features` effects. If there are more, near-duplicates are omitted first."""
    visible_effects = significant_effects
    if len(visible_effects) > max_features:
        visible_effects = [effect for effect in significant_effects if not effect.duplicate_of][:max_features]
    page: list[Block] = [build_effect_table(analysis, visible_effects)] if visible_effects else []
    if len(visible_effects) < len(significant_effects):
        page.append(
            build_muted_paragraph(f"and {len(significant_effects) - len(visible_effects):,} more significant")
        )
    return page


def _describe_higher_order_effects(explanation: Explanation, cluster_explanation: ClusterExplanation) -> Page:
    """Return a notice if interactions of more than `--order` features may still explain the cluster."""
    if explanation.is_pending or not cluster_explanation.higher_order_remains:
        return []
    definition = Message(
        "All the features together tell more than those found. A larger --order looks for larger sets."
    )
    return [Paragraph(Span("a higher order remains: ", "strong"), Span(definition, "muted"))]


def build_members_page(preprocessed: PreprocessedData, fit: Decomposition, label: int) -> Page:
    """Return the members of cluster `label` with their membership weights, the most typical first."""
    columns = build_identifier_columns(preprocessed, drop_priority=1)
    if label >= 0 and fit.model_memberships is not None:
        columns.append(build_numeric_column("share", fit.model_memberships[:, label], format_integer_percent))
    elif label >= 0 and fit.method in FACTORIZATIONS:
        columns.append(build_numeric_column("weight", fit.weights[:, label], format_two_decimals))
    return [TableBlock("members", columns, rank_members(fit, label))]


def build_cluster_trend_page(analysis: Analysis, fit: Decomposition, label: int) -> Page:
    """Return the cumulative return and the constituents of cluster `label`, or its centroid for a table of features."""
    if label not in fit.cluster_sizes:
        return [build_muted_paragraph("Only a group with members has a trend.")]
    page = create_presenter(analysis).build_cluster_trend_blocks(fit, label)
    if fit.baskets is None:
        return page
    return [SideBySide(page, [loading_tables.build_basket_table(analysis, fit, label)], min_width=24)]

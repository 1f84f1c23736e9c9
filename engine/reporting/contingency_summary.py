"""Presents the contingency table of the clusters and a reference column, which `--against` names.

A *disagreement* is an item whose reference value is typical of another cluster. The *outcome* is the reference value of
interest, such as the rarer of two, and its *rate* is its frequency in a cluster.
"""

from typing import Any

import numpy as np

from ..analysis import Analysis
from ..decomposition import Decomposition
from ..diagnostics import format_truncated_list
from ..labeling import get_feature_display_name
from ..messages import Message
from ..monitoring import (
    ContingencyTable,
    build_contingency_table,
    compute_outcome_rates,
    count_values_by_cluster_name,
)
from .blocks import Block, Column, Heading, Page, Paragraph, Span, TableBlock, build_muted_paragraph
from .cluster_tables import build_cluster_column, build_cluster_title_span
from .formatters import build_item_columns, build_numeric_column, build_text_column, format_percent
from .json_schema import to_records
from .reason_text import build_truncation_notice

MAX_LISTED_DISAGREEMENTS = 20
# In terminal cells. If one column per value would be wider, the values are listed in a single column.
_MAX_VALUE_COLUMNS_WIDTH = 44
_MAX_LISTED_VALUES = 4


def build_contingency_page(
    analysis: Analysis,
    fit: Decomposition,
    max_disagreements: int | None = MAX_LISTED_DISAGREEMENTS,
    contingency: ContingencyTable | None = None,
) -> Page:
    """Return the contingency page, which is empty without `--against`.

    `max_disagreements` limits the listed items; None lists all. `contingency` is computed if it is not passed.
    """
    contingency = contingency or build_contingency_table(analysis, fit)
    if contingency is None:
        return []
    column_name = get_feature_display_name(analysis, contingency.column)
    page: list[Block] = [Heading(f"Groups against {column_name}")]
    if not contingency.compared_count:
        return [*page, Paragraph(f"No item in a group has a value of {column_name}.")]
    page += [
        *build_outcome_rate_blocks(analysis, fit, contingency),
        _build_count_table(analysis, fit, contingency),
    ]
    if not (disagreement_count := len(contingency.disagreements)):
        return page
    page += [
        Heading(
            f"Items whose {column_name} is more usual in another group: "
            f"{disagreement_count:,} of the {contingency.compared_count:,} compared"
        ),
        _build_disagreement_table(analysis, fit, contingency, max_disagreements),
    ]
    return [*page, *build_truncation_notice(disagreement_count, max_disagreements or disagreement_count)]


def serialize_contingency(
    analysis: Analysis, fit: Decomposition, contingency: ContingencyTable | None = None
) -> dict[str, Any]:
    """Return the JSON keys that `--against` adds, or an empty dict without that option."""
    contingency = contingency or build_contingency_table(analysis, fit)
    if contingency is None:
        return {}
    items = analysis.preprocessed.items
    disagreements = [
        {
            "item": items[disagreement.item_index],
            "group": disagreement.label,
            "value": disagreement.value,
            "usual_group": disagreement.modal_label,
        }
        for disagreement in contingency.disagreements
    ]
    return {
        "against": count_values_by_cluster_name(analysis, fit, contingency),
        "leaks": contingency.leaking_columns,
        "rates": to_records(contingency.rates),
        "disagreements": disagreements,
    }


def build_outcome_rate_blocks(analysis: Analysis, fit: Decomposition, contingency: ContingencyTable) -> Page:
    """Return each cluster's outcome rate in descending order, preceded by a warning if a feature leaks the outcome."""
    column_name, warnings = get_feature_display_name(analysis, contingency.column), []
    if contingency.leaking_columns:
        message = Message(
            "These rates are flattered: the groups rest on {leaking_columns}, which restates {column_name}. "
            "Grouping the data afresh with --against leaves that out.",
            leaking_columns=format_truncated_list(contingency.leaking_columns),
            column_name=column_name,
        )
        warnings.append(Paragraph(Span(message, "warn")))
    if not (outcome_rates := compute_outcome_rates(contingency)):
        return warnings
    rates, overall_rate = outcome_rates
    highest_rate = rates[0]
    columns = [
        build_cluster_column(analysis, fit, [rate.label for rate in rates]),
        build_numeric_column("count", [rate.count for rate in rates], "{:,}".format, drop_priority=2),
        build_numeric_column("of", [rate.total for rate in rates], "{:,}".format, drop_priority=2),
        build_numeric_column("rate", [rate.proportion for rate in rates], format_percent),
        build_numeric_column(
            "95% interval", [" to ".join(map(format_percent, rate.ci)) for rate in rates], str
        ),
        build_numeric_column("lift", [rate.lift for rate in rates], "{:.1f}×".format),
    ]
    return [
        *warnings,
        Paragraph(
            f"{column_name} is {contingency.outcome} for {format_percent(highest_rate.proportion)} of group ",
            build_cluster_title_span(analysis, fit, highest_rate.label),
            f", against {format_percent(overall_rate)} of all.",
        ),
        TableBlock("rates", columns),
        build_muted_paragraph("Lift is a group's rate over that of all."),
    ]


def _build_count_table(analysis: Analysis, fit: Decomposition, contingency: ContingencyTable) -> TableBlock:
    """Return the count of each reference value in each cluster, with one column per value if they fit."""
    columns = [build_cluster_column(analysis, fit, contingency.labels)]
    if sum(max(len(value), 4) + 2 for value in contingency.values) <= _MAX_VALUE_COLUMNS_WIDTH:
        for value, counts in zip(contingency.values, contingency.counts.T.tolist(), strict=True):
            columns.append(build_numeric_column(value, counts, lambda count: f"{count:,}" if count else "·"))
        return TableBlock("against", columns)
    entries_by_cluster = [
        [
            f"{contingency.values[value_index]} ({cluster_counts[value_index]:,})"
            for value_index in (
                range(len(cluster_counts))
                if contingency.is_ordered
                else np.argsort(-cluster_counts, kind="stable")
            )
            if cluster_counts[value_index]
        ]
        for cluster_counts in contingency.counts
    ]
    values_column = Column(
        contingency.column,
        entries_by_cluster,
        lambda entries: format_truncated_list(
            entries, len(entries) if contingency.is_ordered else _MAX_LISTED_VALUES
        ),
        exporter=", ".join,
        min_width=20,
        is_wrapped=True,
    )
    return TableBlock("against", [*columns, values_column])


def _build_disagreement_table(
    analysis: Analysis, fit: Decomposition, contingency: ContingencyTable, max_rows: int | None
) -> TableBlock:
    preprocessed, disagreements = analysis.preprocessed, contingency.disagreements
    columns = [
        *build_item_columns(
            analysis.dataset,
            [preprocessed.items[disagreement.item_index] for disagreement in disagreements],
            drop_priority=3,
        ),
        build_text_column(contingency.column, [disagreement.value for disagreement in disagreements]),
        build_cluster_column(analysis, fit, [disagreement.label for disagreement in disagreements]),
        build_text_column(
            "usual in that group",
            [disagreement.modal_value for disagreement in disagreements],
            drop_priority=4,
        ),
        build_cluster_column(
            analysis,
            fit,
            [disagreement.modal_label for disagreement in disagreements],
            "its usual group",
            drop_priority=1,
        ),
    ]
    return TableBlock("disagreements", columns, range(len(disagreements))[:max_rows])

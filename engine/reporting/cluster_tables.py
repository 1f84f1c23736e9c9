"""Builds the tables, columns and JSON records that list clusters with their sizes, descriptions and rules.

A cluster's *title* is its id and its name, such as "A Banks". Its *rule* is a few thresholds that approximate it.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ..analysis import Analysis
from ..decomposition import Decomposition
from ..diagnostics import format_count
from ..labeling import (
    UNASSIGNED_NAME,
    format_cluster_title,
    format_decision_rule,
    get_cluster_description,
    get_cluster_id,
    get_cluster_name,
    get_decision_rules,
    list_cluster_labels,
)
from ..monitoring import PeriodComparison
from .blocks import (
    Column,
    Heading,
    Page,
    Paragraph,
    Span,
    TableBlock,
    build_muted_paragraph,
    get_cluster_style,
)
from .formatters import build_numeric_column
from .json_schema import to_record, to_records


def build_cluster_title_span(analysis: Analysis, fit: Decomposition, label: int) -> Span:
    """Return the cluster's id and name in the cluster's style."""
    return Span(format_cluster_title(analysis, fit, label), get_cluster_style(label))


def build_cluster_column(
    analysis: Analysis, fit: Decomposition, labels: Any, name: str = "group", drop_priority: int = 0
) -> Column:
    """Return a column that shows each of `labels` as its cluster's title."""
    formatter = partial(build_cluster_title_span, analysis, fit)
    exporter = partial(format_cluster_title, analysis, fit)
    return Column(name, labels, formatter, drop_priority=drop_priority, exporter=exporter, min_width=12)


def build_comparison_title_span(comparison: PeriodComparison, label: int | None) -> Span:
    """Return the styled title of a cluster from either period, or an empty span if `label` is None."""
    if label is None:
        return Span("")
    title = next(
        (change.title for change in comparison.cluster_changes if change.label == label), UNASSIGNED_NAME
    )
    return Span(title, get_cluster_style(label))


def build_comparison_title_column(
    comparison: PeriodComparison, labels: Sequence[int | None], name: str = "group"
) -> Column:
    """Return a column that shows each of `labels` as the title of that cluster in `comparison`."""
    build_title = partial(build_comparison_title_span, comparison)
    return Column(name, labels, build_title, exporter=lambda label: build_title(label).text, min_width=12)


def build_cluster_table(analysis: Analysis, fit: Decomposition) -> TableBlock:
    """Return the title, size and description of each cluster, with a row for any unassigned items."""
    labels = list_cluster_labels(fit)
    descriptions = [get_cluster_description(analysis, fit, label) for label in labels]
    columns = [
        build_cluster_column(analysis, fit, labels),
        build_numeric_column("size", [int(np.sum(fit.labels == label)) for label in labels], "{:,}".format),
        Column("what sets it apart", descriptions, min_width=20, is_wrapped=True),
    ]
    return TableBlock("groups", columns, is_selectable=True)


def build_rules_page(analysis: Analysis, fit: Decomposition) -> Page:
    """Return each cluster's decision rule with its held-out counts. The page is empty for price data."""
    if not (rules := get_decision_rules(analysis, fit)):
        return []
    columns = [
        build_cluster_column(analysis, fit, list(rules)),
        Column(
            "catches",
            [f"{rule.true_positive_count:,} of {rule.member_count:,}" for rule in rules.values()],
            align="right",
        ),
        build_numeric_column("others", [rule.false_positive_count for rule in rules.values()], "{:,}".format),
        Column(
            "rule",
            [format_decision_rule(analysis, rule) for rule in rules.values()],
            min_width=20,
            is_wrapped=True,
        ),
    ]
    return [
        Heading("A rule of thumb for each group"),
        TableBlock("rules", columns),
        build_muted_paragraph(
            "A rule describes its group, and does not define it: it is made from two thirds of this period's rows, "
            "and tested on the rest. Others meet the rule, but are not members."
        ),
    ]


def build_rule_blocks(analysis: Analysis, fit: Decomposition, label: int) -> Page:
    """Return the decision rule of cluster `label` as a paragraph, or no blocks if it has no rule."""
    if not (rule := get_decision_rules(analysis, fit).get(label)):
        return []
    test_summary = (
        f" Tested on a third of the rows, it catches {rule.true_positive_count:,} of their "
        f"{format_count(rule.member_count, 'member')} and "
        f"{format_count(rule.false_positive_count, 'non-member')}."
    )
    return [Paragraph(f"Rule: {format_decision_rule(analysis, rule)}.", Span(test_summary, "muted"))]


def serialize_clusters(analysis: Analysis, fit: Decomposition) -> list[dict[str, Any]]:
    """Return one JSON record for each non-empty cluster. "mark" is its id, and "sentence" its description."""
    return [
        {
            "label": label,
            "name": get_cluster_name(analysis, fit, label),
            "size": size,
            "mark": get_cluster_id(analysis, fit, label),
            "sentence": get_cluster_description(analysis, fit, label),
            **({} if analysis.preprocessed.panel else {"rule": _serialize_rule(analysis, fit, label)}),
        }
        for label, size in fit.cluster_sizes.items()
    ]


def _serialize_rule(analysis: Analysis, fit: Decomposition, label: int) -> dict[str, Any] | None:
    if not (rule := get_decision_rules(analysis, fit).get(label)):
        return None
    return to_record(rule) | {
        "text": format_decision_rule(analysis, rule),
        "precision": rule.precision,
        "recall": rule.recall,
        "conditions": to_records(rule.conditions),
    }

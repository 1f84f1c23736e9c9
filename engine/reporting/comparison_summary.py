"""Summarizes a comparison of two periods: its headline, the clusters' sizes, and the items by cluster."""

from collections import Counter, defaultdict

from ..diagnostics import format_count, format_truncated_list
from ..messages import Message
from ..monitoring import PeriodComparison
from .blocks import (
    Cell,
    Page,
    Paragraph,
    Span,
    TableBlock,
    build_muted_paragraph,
)
from .cluster_tables import build_comparison_title_column, build_comparison_title_span
from .formatters import (
    build_numeric_column,
    format_integer_percent,
)
from .presenters import create_presenter
from .reason_text import build_bullet_list

MAX_LISTED_CHANGES = 10


def build_cluster_size_table(comparison: PeriodComparison) -> Page:
    counts = {
        "before": [change.earlier_size for change in comparison.cluster_changes],
        "now": [change.later_size for change in comparison.cluster_changes],
        "in": [change.moved_in_count for change in comparison.cluster_changes],
        "out": [change.moved_out_count for change in comparison.cluster_changes],
        "entered": [change.entered_count for change in comparison.cluster_changes],
        "left": [change.exited_count for change in comparison.cluster_changes],
    }
    newly_matching, no_longer_matching = (
        Counter(labels.values()) for labels in (comparison.newly_matching, comparison.no_longer_matching)
    )
    if newly_matching or no_longer_matching:
        counts["matched"] = [newly_matching[change.label] for change in comparison.cluster_changes]
        counts["unmatched"] = [no_longer_matching[change.label] for change in comparison.cluster_changes]
    columns = [
        build_comparison_title_column(comparison, [change.label for change in comparison.cluster_changes]),
        *(build_numeric_column(heading, values, "{:,}".format) for heading, values in counts.items()),
    ]
    legend = (
        "In and out are moves between groups. Entered and left are items new to the data, or gone from it."
    )
    if newly_matching or no_longer_matching:
        legend += " Matched and unmatched are items that newly match the filter, or no longer do."
    # Borderline changes, splits and merges also change a size. Without this column, a row would not add up.
    residuals = [
        change.later_size
        - change.earlier_size
        - change.moved_in_count
        + change.moved_out_count
        - change.entered_count
        + change.exited_count
        - newly_matching[change.label]
        + no_longer_matching[change.label]
        for change in comparison.cluster_changes
    ]
    if comparison.compared_count and any(residuals):
        columns.append(
            build_numeric_column("other", residuals, lambda net: f"{net:+,}" if net else "0", drop_priority=1)
        )
        legend += " Other is the net of the changes that are no clear move."
    return [TableBlock("groups", columns), build_muted_paragraph(legend)]


def build_headline(comparison: PeriodComparison) -> Paragraph:
    """Return the summary paragraph, which counts every item whose cluster differs, whatever the cause."""
    changed_cluster_count = sum(bool(change.events) for change in comparison.cluster_changes)
    relabeled_count = len(comparison.relabeled)
    if not (
        comparison.moved
        or relabeled_count
        or comparison.entered
        or comparison.exited
        or changed_cluster_count
    ):
        suffix = (
            f", and none of the {comparison.compared_count:,} items moved."
            if comparison.compared_count
            else "."
        )
        headline = f"No group has changed{suffix}"
    elif not comparison.compared_count and (comparison.entered or comparison.exited):
        headline = (
            f"No item is in both: {len(comparison.entered):,} entered and {len(comparison.exited):,} left."
        )
    elif not comparison.compared_count:
        headline = f"{format_count(changed_cluster_count, 'group')} changed."
    else:
        items_text = format_count(comparison.compared_count, "item")
        headline = f"{len(comparison.moved):,} of the {items_text} in both periods clearly changed group."
    cause = (
        "because the groups were found afresh"
        if comparison.is_refitted
        else "as borderline cases, which may be noise"
    )
    unassigned_count = sum(move.later_label < 0 for move in comparison.moved)
    text = (
        f" In no group now: {unassigned_count:,} of those {len(comparison.moved):,}."
        if unassigned_count
        else ""
    )
    text += f" Another {relabeled_count:,} changed group {cause}." if relabeled_count else ""
    if 0 < comparison.unchanged_count < comparison.compared_count and not comparison.is_refitted:
        text += (
            f" {format_count(comparison.unchanged_count, 'item')} had no new values, and so could not move."
        )
    turnover_text = f" {len(comparison.entered):,} entered the data and {len(comparison.exited):,} left it."
    return Paragraph(
        Span(headline, "strong"),
        Span(text, "warn" if comparison.is_refitted else ""),
        turnover_text if comparison.compared_count and (comparison.entered or comparison.exited) else "",
    )


def describe_explained_variance(comparison: PeriodComparison) -> Paragraph:
    subject = create_presenter(comparison.later).variance_phrase
    text = (
        f"{format_integer_percent(comparison.later_explained_variance_ratio)} of {subject}, "
        f"against {format_integer_percent(comparison.earlier_explained_variance_ratio)} before."
    )
    if comparison.is_refitted:
        return build_muted_paragraph(f"The groups were found afresh. The earlier ones would explain {text}")
    if not comparison.needs_refit:
        return Paragraph(f"The groups are defined as before, and still fit: they explain {text}")
    advice = Message("They no longer fit as they did when they were found: --refit finds the groups afresh.")
    return Paragraph(f"The groups are defined as before, and explain {text} ", Span(advice, "warn"))


def list_items_by_cluster(heading: str, comparison: PeriodComparison, labels: dict[str, int]) -> Page:
    items_by_label = defaultdict(list)
    for item, label in labels.items():
        items_by_label[label].append(item)

    def format_entry(label: int) -> list[Cell]:
        return [
            build_comparison_title_span(comparison, label),
            f": {format_truncated_list(items_by_label[label], 12)}.",
        ]

    return build_bullet_list(
        heading,
        sorted(items_by_label, key=lambda label: (label < 0, label)),
        format_entry,
        len(items_by_label),
    )

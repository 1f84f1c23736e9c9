"""Formats outlier reasons and feature changes as text, and builds the bullet lists that show them."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from typing import TypeVar

from ..analysis import Analysis
from ..labeling import format_feature_phrase, format_feature_value
from ..monitoring import (
    MAX_REASONS,
    FeatureChange,
    ModelStatistic,
    Reason,
    StatisticKind,
    find_extreme_values,
)
from .blocks import Cell, Heading, Page, Paragraph, Span, build_muted_paragraph
from .formatters import format_integer_percent, format_two_decimals

MAX_LISTED_ITEMS = 30

EntryT = TypeVar("EntryT")


class ReasonFormatter:
    """Formats reasons and feature changes. It caches formatted names and values, because they repeat."""

    def __init__(self, analysis: Analysis) -> None:
        features = analysis.preprocessed.features
        kinds = dict(zip(features.names, features.kinds, strict=True))

        def format_value(feature: str, value: float) -> str:
            if feature not in kinds:  # a path distance, or a column that only the model has
                return format_two_decimals(value)
            if kinds[feature] == "flag" and value in (0, 1):
                return "yes" if value else "no"
            return format_feature_value(analysis, feature, value)

        def format_name(feature: str) -> str:
            text = format_feature_phrase(analysis, feature) if feature in kinds else feature
            return f"{text}:" if text[-1:].isdigit() else text  # separates a trailing date from the value

        self._format_name, self._format_value = cache(format_name), cache(format_value)

    def format_reasons(self, reasons: Sequence[Reason]) -> str:
        """Format as "gross margin 57% (typical 27%)" or, for a stock, "a blend of 66% Banks and 11% REITs"."""
        if statistics := _get_statistics(reasons, StatisticKind.MEMBERSHIP_WEIGHT):
            return _describe_membership_weights(reasons, statistics)
        if _get_statistics(reasons, StatisticKind.R_SQUARED):
            return (
                f"the trends explain {format_integer_percent(reasons[0].value)} of its moves "
                f"(typical {format_integer_percent(reasons[0].median)})"
            )
        return self._join_clauses(reasons, "{} {} (typical {})")

    def format_changes(self, changes: Sequence[FeatureChange]) -> str:
        """Format as "gross margin 57% to 27%" or, for a stock, "Banks 22% to 76% of its blend"."""
        if statistics := _get_statistics(changes, StatisticKind.MEMBERSHIP_WEIGHT):
            parts = (
                f"{statistic.cluster_name} {format_integer_percent(change.before)} "
                f"to {format_integer_percent(change.after)}"
                for change, statistic in zip(changes, statistics, strict=True)
            )
            date_suffix = f" since {statistics[0].since}" if statistics[0].since else ""
            return f"{' and '.join(parts)} of its blend{date_suffix}"
        return self._join_clauses(changes, "{} {} to {}")

    def _join_clauses(self, entries: Sequence[Reason] | Sequence[FeatureChange], template: str) -> str:
        """Join one clause per entry. Features with equal values, such as operating and EBIT margin, share one."""
        names_by_values: dict[tuple[str, str], list[str]] = defaultdict(list)
        for feature, first_value, second_value, _ in entries:
            names_by_values[
                self._format_value(feature, first_value), self._format_value(feature, second_value)
            ].append(self._format_name(feature))
        return "; ".join(
            template.format(" and ".join(names), *values) for values, names in names_by_values.items()
        )


def _get_statistics(
    entries: Sequence[Reason] | Sequence[FeatureChange], kind: StatisticKind
) -> list[ModelStatistic]:
    """Return the statistics of `kind` in `entries`. The entries of one item are all of one kind."""
    return [entry.statistic for entry in entries if entry.statistic and entry.statistic.kind is kind]


def _describe_membership_weights(reasons: Sequence[Reason], statistics: Sequence[ModelStatistic]) -> str:
    """Format a stock's membership weights and, if it left its trend, its weight before the structural break."""
    earlier_parts, current_parts = list[str](), list[str]()
    for reason, statistic in zip(reasons, statistics, strict=True):
        parts = earlier_parts if statistic.is_before_break else current_parts
        parts.append(f"{format_integer_percent(reason.value)} {statistic.cluster_name}")
    earlier_blend, current_blend = " and ".join(earlier_parts), " and ".join(current_parts)
    if not earlier_parts:
        return f"a blend of {current_blend}"
    return f"its blend was {earlier_blend}, but since {statistics[0].since} is {current_blend}"


def build_extreme_value_warning(analysis: Analysis, item_index: int) -> Page:
    """Return a warning if the item has an extreme value, which neither its ranks nor its confidence reveal."""
    if not (reasons := find_extreme_values(analysis).get(item_index)):
        return []
    text = ReasonFormatter(analysis).format_reasons(reasons[:MAX_REASONS])
    return [Paragraph(Span("Wild value: ", "warn"), f"{text}. Its group and confidence do not show that.")]


def build_bullet_list(
    heading: str,
    entries: Sequence[EntryT],
    format_entry: Callable[[EntryT], Sequence[Cell]],
    max_entries: int = MAX_LISTED_ITEMS,
) -> Page:
    """Return a bullet for each of the first `max_entries` entries.

    Bullets wrap, whereas reasons would not fit a table column on a narrow screen.
    """
    bullets = [Paragraph(*format_entry(entry), bullet="• ") for entry in entries[:max_entries]]
    return [
        *([Heading(heading)] if heading and entries else []),
        *bullets,
        *build_truncation_notice(len(entries), max_entries),
    ]


def build_truncation_notice(
    total_count: int, shown_count: int, full_list_location: str = "an export"
) -> Page:
    """Return a paragraph that counts the entries omitted from a list, or no blocks if it is complete."""
    return (
        [build_muted_paragraph(f"And {total_count - shown_count:,} more, which {full_list_location} lists.")]
        if total_count > shown_count
        else []
    )

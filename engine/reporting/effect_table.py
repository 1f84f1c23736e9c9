"""Builds the table that compares a cluster's members with the other items, feature by feature.

An *effect* is the result of the significance test for one feature or interaction (see engine/explanation).
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import Any

from ..analysis import Analysis
from ..explanation import ClusterEffect, FeatureProfile, InteractionPattern, compute_confidence_level
from ..labeling import format_effect_title, format_feature_value
from .blocks import Column, Page, Paragraph, Span, TableBlock
from .formatters import format_integer_percent, format_p_value, format_three_decimals, format_two_decimals

_TERM_DEFINITIONS = {
    "members, rest": (
        "Medians in the data's own units, or shares, of the items that have a value. "
        "▲ is higher than the rest, and ▼ lower."
    ),
    "effect": (
        "How much the feature alone helps a classifier to recognise a typical member that it never trained on. "
        "It is a fall in cross-entropy: 0.69 doubles the chance given to the right group."
    ),
    "p": (
        "How likely noise is to look this strong, allowing for the number of features tried. "
        "The paper's p is the published test, which lets noise through."
    ),
    "↳": "A near-duplicate of the feature above it.",
    "×": "An interaction: features that mark the group together.",
}
_INTERVAL_PLOT_WIDTH, _MIN_NAME_WIDTH = 9, 14
_NUMERIC_COLUMNS_WIDTH = 48  # reserved for the numbers; feature names take precedence over the interval plot
_MIN_TWO_DECIMAL_GAIN = 0.0095  # a smaller positive gain gets a third decimal
_DIRECTION_MARKERS = {"higher": "▲", "lower": "▼", "together": "×"}
_DIRECTION_SUFFIXES = {"middle": " (mid-range)", "extremes": " (both ends)"}


@dataclass(frozen=True)
class ToggleRow:
    """The table row that shows or hides the insignificant features."""

    effect_count: int
    is_expanded: bool

    @property
    def text(self) -> str:
        label = f"{self.effect_count:,} not significant" if self.effect_count else "the terms"
        return f"{'▾' if self.is_expanded else '▸'} {label}"


EffectRow = ClusterEffect | FeatureProfile | ToggleRow  # a tested feature, an untested one, or the toggle


def build_term_definitions() -> Page:
    """Return one paragraph for each term or symbol of the table."""
    return [
        Paragraph(Span(f"{term}: ", "strong"), Span(definition, "muted"))
        for term, definition in _TERM_DEFINITIONS.items()
    ]


def build_effect_table(
    analysis: Analysis, rows: Sequence[EffectRow], width: int = 0, show_published_p: bool = False
) -> TableBlock:
    """Return a table that compares the members' values with those of the other items.

    It includes the test statistics unless every row is an untested `FeatureProfile`. `width` is the available width,
    or 0 if it is unknown. `show_published_p` replaces the interval plot with the p-value of the published test.
    """

    def build_column(
        name: str, formatter: Callable[[Any], str], exporter: Callable[[Any], Any], **column_options: Any
    ) -> Column:
        def format_cell(row: EffectRow) -> Span:
            if isinstance(row, ToggleRow):
                return Span(row.text if name == "feature" else "", "accent")
            return Span(formatter(row), "muted" if _is_insignificant(row) else "")

        return Column(
            name,
            rows,
            format_cell,
            exporter=lambda row: None if isinstance(row, ToggleRow) else exporter(row),
            **column_options,
        )

    def build_statistic_column(
        name: str, formatter: Callable[[Any], str], attribute: str, drop_priority: int = 0
    ) -> Column:
        get_value = attrgetter(attribute)
        return build_column(
            name,
            lambda effect: formatter(get_value(effect)),
            get_value,
            align="right",
            drop_priority=drop_priority,
        )

    toggle_widths = (len(row.text) for row in rows if isinstance(row, ToggleRow))
    min_name_width = max(_MIN_NAME_WIDTH, width - _NUMERIC_COLUMNS_WIDTH, *toggle_widths)
    columns = [
        build_column(
            "feature",
            partial(_format_row_title, analysis),
            partial(format_effect_title, analysis),
            min_width=min_name_width,
        )
    ]
    for column_name in ("members", "rest"):
        columns.append(
            build_column(
                column_name,
                partial(_format_compared_value, analysis, column_name),
                partial(_get_compared_value, column_name),
                align="right",
            )
        )
    if all(isinstance(row, FeatureProfile) for row in rows):
        return TableBlock("medians", columns, is_selectable=True)
    columns.append(build_statistic_column("effect", _format_gain, "median"))
    columns.append(
        build_column(
            f"{100 * compute_confidence_level(analysis.preprocessed.settings.alpha):g}% interval",
            _format_interval,
            _format_interval,
            align="right",
            drop_priority=1,
        )
    )
    if show_published_p:
        columns += [
            build_statistic_column("p", format_p_value, "p"),
            build_statistic_column("paper's p", format_p_value, "published_p", drop_priority=2),
        ]
    else:
        bounds = [bound for row in rows if isinstance(row, ClusterEffect) for bound in row.ci]
        axis_limits = min([0, *bounds]), max([1e-9, *bounds])
        interval_plot = build_column(
            "", partial(_draw_interval, axis_limits), lambda _: None, drop_priority=4, is_monospace=True
        )
        columns += [interval_plot, build_statistic_column("p", format_p_value, "p", drop_priority=3)]
    return TableBlock("features", columns, is_selectable=True)


def _is_insignificant(row: ClusterEffect | FeatureProfile) -> bool:
    return isinstance(row, ClusterEffect) and not row.significant


def _get_statistics(row: ClusterEffect | FeatureProfile) -> FeatureProfile | InteractionPattern:
    """Return the object whose `member_value` and `rest_value` are the row's medians or proportions."""
    return row if isinstance(row, FeatureProfile) else row.pattern or row.profiles[0]


def _get_compared_value(column_name: str, row: ClusterEffect | FeatureProfile) -> float | None:
    return _get_statistics(row).member_value if column_name == "members" else _get_statistics(row).rest_value


def _format_compared_value(analysis: Analysis, column_name: str, row: ClusterEffect | FeatureProfile) -> str:
    """Format the median or proportion in the column `column_name`, which is "members" or "rest"."""
    statistics, value = _get_statistics(row), _get_compared_value(column_name, row)
    if isinstance(statistics, InteractionPattern) or statistics.is_frequency:
        return format_integer_percent(value)
    return format_feature_value(analysis, statistics.feature, value)


def _format_row_title(analysis: Analysis, row: ClusterEffect | FeatureProfile) -> str:
    """Return the row's title with markers for the direction of the difference and for a near-duplicate."""
    title = format_effect_title(analysis, row)
    if _is_insignificant(row):
        return f"  {title}"
    duplicate_marker = "↳ " if isinstance(row, ClusterEffect) and row.duplicate_of else ""
    direction_marker = _DIRECTION_MARKERS.get(row.direction, " ")
    return f"{direction_marker} {duplicate_marker}{title}{_DIRECTION_SUFFIXES.get(row.direction, '')}"


def _format_gain(gain: float) -> str:
    """Format a decrease in cross-entropy, in nats."""
    return format_three_decimals(gain) if 0 < gain < _MIN_TWO_DECIMAL_GAIN else format_two_decimals(gain)


def _format_interval(effect: ClusterEffect) -> str:
    return f"{_format_gain(effect.ci[0])} to {_format_gain(effect.ci[1])}"


def _draw_interval(axis_limits: tuple[float, float], effect: ClusterEffect) -> str:
    """Return a plot such as `├─●──┤` of the confidence interval and the median, within `axis_limits`."""

    def to_cell_index(value: float) -> int:
        return round(
            (_INTERVAL_PLOT_WIDTH - 1) * (value - axis_limits[0]) / (axis_limits[1] - axis_limits[0])
        )

    low, high = map(to_cell_index, effect.ci)
    cells = ["─" if low < index < high else " " for index in range(_INTERVAL_PLOT_WIDTH)]
    cells[low], cells[high], cells[to_cell_index(effect.median)] = "├", "┤", "●"
    return "".join(cells)

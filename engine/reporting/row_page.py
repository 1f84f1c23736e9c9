"""Builds the page of one row of a table: why it is in its cluster, and how its values compare with others."""

import math
from functools import partial

from ..analysis import Analysis
from ..decomposition import Decomposition
from ..explanation import (
    Distribution,
    SupportingFeature,
    ValuePosition,
    explain_item,
    locate_item_values,
)
from ..labeling import (
    format_cluster_title,
    format_feature_value,
    get_feature_display_name,
)
from .blocks import (
    Block,
    Cell,
    Column,
    Heading,
    Page,
    Paragraph,
    Span,
    TableBlock,
    build_muted_paragraph,
    get_cluster_style,
)
from .cluster_tables import build_cluster_column
from .formatters import (
    build_item_columns,
    build_item_title_span,
    build_numeric_column,
    build_text_column,
    format_integer_percent,
    format_two_decimals,
    make_nullable_formatter,
)
from .reason_text import build_extreme_value_warning

MIN_RUNNER_UP_PROBABILITY = 0.005  # a smaller probability would be displayed as 0%
HISTOGRAM_GLYPHS, VALUE_MARKER = " ▁▂▃▄▅▆▇", "●"


def build_row_page(analysis: Analysis, fit: Decomposition, item_index: int) -> Page:
    """Return the page that shows an item's cluster, the features that support it, its values and its neighbours."""
    preprocessed = analysis.preprocessed
    item_explanation = explain_item(
        analysis.get_explanation(fit),
        preprocessed.features,
        fit.labels,
        item_index,
        probabilities=fit.model_memberships,
    )
    assignment_cells: list[Cell] = [
        build_item_title_span(analysis.dataset, preprocessed.items[item_index]),
        " is in ",
    ]
    assignment_cells.append(
        _build_probability_span(analysis, fit, item_explanation.label, item_explanation.probability)
    )
    runner_up_probability = item_explanation.runner_up_probability
    if item_explanation.runner_up is not None and (
        runner_up_probability is None or runner_up_probability >= MIN_RUNNER_UP_PROBABILITY
    ):
        assignment_cells += [
            ", or else ",
            _build_probability_span(analysis, fit, item_explanation.runner_up, runner_up_probability),
        ]
    blocks: list[Block] = [
        *build_extreme_value_warning(analysis, item_index),
        Paragraph(*assignment_cells, "."),
    ]
    if reasons := item_explanation.supporting_features:
        columns = [
            build_text_column(
                "because of", [_format_reason_features(analysis, reason) for reason in reasons], min_width=12
            ),
            Column(
                "value",
                reasons,
                partial(_build_value_span, analysis),
                "right",
                exporter=lambda reason: reason.value,
            ),
            build_numeric_column(
                "percentile",
                [reason.percentile for reason in reasons],
                make_nullable_formatter("{:.0f}".format),
            ),
            build_numeric_column(
                "effect", [reason.gain for reason in reasons], format_two_decimals, drop_priority=1
            ),
        ]
        blocks.append(TableBlock("reasons", columns))
        if not item_explanation.is_tested:
            blocks.append(
                build_muted_paragraph("No test backs these: they only compare it with the group's averages.")
            )
    if item_explanation.imputed_features:
        imputed_names = ", ".join(
            get_feature_display_name(analysis, feature) for feature in item_explanation.imputed_features
        )
        blocks.append(
            Paragraph(Span(f"* missing, so filled with the median: {imputed_names}", "warn"), is_clipped=True)
        )
    neighbor_indices = [neighbor.index for neighbor in item_explanation.neighbors]
    columns = [
        *build_item_columns(analysis.dataset, [preprocessed.items[index] for index in neighbor_indices]),
        build_cluster_column(analysis, fit, [neighbor.label for neighbor in item_explanation.neighbors]),
        build_numeric_column(
            "distance", [neighbor.distance for neighbor in item_explanation.neighbors], format_two_decimals
        ),
    ]
    return [
        *blocks,
        Heading(f"Its values ({VALUE_MARKER}) against the medians, most unusual first"),
        _build_values_table(analysis, fit, item_index),
        Heading("Nearest peers, by features"),
        TableBlock("peers", columns),
    ]


def _build_values_table(analysis: Analysis, fit: Decomposition, item_index: int) -> TableBlock:
    """Return each value beside the median and the histogram of the item's cluster, and those of all items.

    A level of a category has its frequency instead.
    """
    positions = locate_item_values(analysis.preprocessed.features, fit, item_index)

    def format_value(position: ValuePosition) -> str:
        return format_feature_value(analysis, position.feature, position.value)

    def build_distribution_columns(
        name: str, distributions: list[Distribution], style: str, drop_priority: int = 0
    ) -> list[Column]:
        pairs = list(zip(positions, distributions, strict=True))

        def format_reference_value(index: int) -> str:
            position, distribution = pairs[index]
            if position.is_categorical:
                return format_integer_percent(_get_reference_value(position, distribution))
            # Omit a unit such as "bps", which the column of values already shows.
            return format_feature_value(analysis, position.feature, distribution.median).split()[0]

        return [
            Column(
                name,
                range(len(pairs)),
                format_reference_value,
                "right",
                drop_priority,
                exporter=lambda index: _get_reference_value(*pairs[index]),
            ),
            Column(
                f"in {name}",
                [_draw_histogram(*pair) for pair in pairs],
                lambda text: Span(text, style),
                drop_priority=1,
                is_monospace=True,
            ),
        ]

    label = int(fit.labels[item_index])
    numeric_width = max((len(format_value(row)) for row in positions if not row.is_categorical), default=0)
    columns = [
        build_text_column(
            "feature", [get_feature_display_name(analysis, row.feature) for row in positions], min_width=14
        ),
        Column(
            "value",
            positions,
            format_value,
            "right",
            exporter=lambda position: position.value,
            min_width=max(numeric_width, len("value")),
        ),
        *build_distribution_columns("group", [row.in_cluster for row in positions], get_cluster_style(label)),
        *build_distribution_columns("all", [row.in_all for row in positions], "muted", drop_priority=2),
    ]
    return TableBlock("values", columns)


def _get_reference_value(position: ValuePosition, distribution: Distribution) -> float | None:
    """Return the median of a number, or the frequency of the item's level of a category."""
    if not position.is_categorical:
        return distribution.median
    return None if position.bin_index is None else distribution.get_bin_fraction(position.bin_index)


def _draw_histogram(position: ValuePosition, distribution: Distribution) -> str:
    """Return one glyph for each bin, with `VALUE_MARKER` in place of the bin that holds the item's value."""
    if position.is_categorical:
        return "" if position.value is None else "share it"
    max_count = max(1, distribution.counts.max())
    return "".join(
        VALUE_MARKER
        if index == position.bin_index
        else HISTOGRAM_GLYPHS[math.ceil((len(HISTOGRAM_GLYPHS) - 1) * count / max_count)]
        for index, count in enumerate(distribution.counts.tolist())
    )


def _build_probability_span(
    analysis: Analysis, fit: Decomposition, label: int, probability: float | None
) -> Span:
    """Return the title of cluster `label`, followed by `probability` unless that is None."""
    name = format_cluster_title(analysis, fit, label) if label >= 0 else "no group"
    return Span(
        name + (f" ({format_integer_percent(probability)} likely)" if probability is not None else ""),
        get_cluster_style(label),
    )


def _format_reason_features(analysis: Analysis, reason: SupportingFeature) -> str:
    return ", with ".join(
        get_feature_display_name(analysis, name) for name in (reason.feature, *reason.interacting_features)
    )


def _build_value_span(analysis: Analysis, reason: SupportingFeature) -> Span:
    """Return the item's value for `reason`, marked with an asterisk if it was imputed."""
    text = format_feature_value(analysis, reason.feature, reason.value)
    return Span(f"* {text}", "warn") if reason.is_imputed else Span(text)

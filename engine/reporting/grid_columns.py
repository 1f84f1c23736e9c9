"""Creates the columns of the table of all items: each one's displayed cells, and the values that filters compare."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
import pandas as pd
from rich.cells import cell_len

from ..analysis import Analysis
from ..clustering import ClusterAssignment
from ..config import USER_LABELS, ClusteringKey, format_cluster_id
from ..decomposition import Decomposition
from ..explanation import DataColumn, ValueSummary
from ..labeling import format_cluster_title, format_feature_value, get_cluster_id, list_cluster_labels
from ..portfolio import RiskBreakdown
from ..review import get_current_decisions, list_earlier_decisions
from .blocks import Cell, Column, Span
from .cluster_tables import build_cluster_column
from .formatters import MISSING_TEXT, build_cluster_id_span, export_cluster_id, format_integer_percent
from .glyphs import escape_control_characters
from .item_rows import HOLDING_MARKER, build_confidence_cell, measure_item_width
from .loading_tables import format_membership_weights, get_membership_weights

HIGH_MARKER, LOW_MARKER = "▲", "▼"  # after an extreme value, which colour alone must not identify
MAX_TEXT_WIDTH = 22  # of a header or a text cell; all widths are in terminal cells
TRENDS_WIDTH = 23  # fits "A 50%, B 30% and 2 more"
TEXT_SAMPLE_SIZE = 120  # the number of cells that are measured to choose a free-text column's width
SIGNIFICANT_DIGITS = 3  # of a column's typical value
FIXED_POINT_RANGE = (1e-4, 1e12)  # a column with magnitudes outside it uses scientific notation
MIN_SEPARATED_MAGNITUDE = 10_000  # so that a year has no thousands separator


@dataclass(frozen=True, eq=False)
class GridColumn:
    """A column of the grid. Its callbacks are called only if it is visible, sorted or filtered."""

    name: str  # in filters and exports
    build_display_column: Callable[[], Column]  # whose `width` fits every cell, but maybe not the header
    get_data: Callable[[], DataColumn]  # the values that filters compare
    get_sort_data: Callable[[], DataColumn] | None = None  # the values to sort by; None uses `get_data`
    is_derived: bool = True  # whether it depends on the clusters, so that `--where` cannot use it


def create_identifier_column(analysis: Analysis, data: DataColumn) -> GridColumn:
    preprocessed = analysis.preprocessed
    return GridColumn(
        data.name,
        lambda: Column("", preprocessed.items, width=measure_item_width(preprocessed) + 1),
        lambda: data,
        is_derived=False,
    )


def create_data_column(analysis: Analysis, data: DataColumn) -> GridColumn:
    def build_column() -> Column:
        build = _build_number_column if data.is_numeric else _build_text_column
        cache_key = (build, data, analysis.glossary.get(data.name))
        return analysis.preprocessed.cache.get_or_compute(cache_key, lambda: build(analysis, data))

    return GridColumn(data.name, build_column, lambda: data, is_derived=False)


def _build_text_column(analysis: Analysis, data: DataColumn) -> Column:
    sample = data.levels or data.values[:: len(data.values) // TEXT_SAMPLE_SIZE + 1].tolist()
    width = max((cell_len(escape_control_characters(text)) for text in sample), default=0)
    return Column("", data.values, width=min(width + 1, MAX_TEXT_WIDTH))


def _build_number_column(analysis: Analysis, data: DataColumn) -> Column:
    summary = data.summary
    is_fraction = format_feature_value(analysis, data.name, 0.01) == "1%"
    number_format = _choose_number_format(summary, is_fraction)

    def format_cell(value: float) -> Cell:
        if math.isnan(value):
            return Span(f"{MISSING_TEXT} ", "muted")
        text = format(value, number_format)
        if value > summary.high_threshold:
            return Span(text + HIGH_MARKER, "high")
        return Span(text + LOW_MARKER, "low") if value < summary.low_threshold else f"{text} "

    width = 1 + max(len(format(value, number_format)) for value in (summary.minimum, summary.maximum))
    return Column("", np.asarray(data.values), format_cell, "right", width=width)


def _choose_number_format(summary: ValueSummary, is_fraction: bool) -> str:
    """Return one format specification for a whole column, so that its decimal points line up."""
    multiplier = 100 if is_fraction else 1
    typical_magnitude = multiplier * summary.typical_magnitude or 1
    max_magnitude = multiplier * max(-summary.minimum, summary.maximum)
    if typical_magnitude < FIXED_POINT_RANGE[0] or max_magnitude >= FIXED_POINT_RANGE[1]:
        return f" .{SIGNIFICANT_DIGITS - 1}e"
    decimal_count = max(0, SIGNIFICANT_DIGITS - 1 - math.floor(math.log10(typical_magnitude)))
    separator = "," if max_magnitude >= MIN_SEPARATED_MAGNITUDE else ""
    if is_fraction:
        return f"z{separator}.{min(decimal_count, 2)}%"
    return f"z{separator}.{0 if summary.is_integer else decimal_count}f"


def _create_label_column(
    name: str, build_column: Callable[[], Column], labels: np.ndarray, cluster_ids: Sequence[str]
) -> GridColumn:
    """Return a column that filters compare by `cluster_ids`, and that sorts by label with unassigned items last."""
    return GridColumn(
        name,
        cache(build_column),
        cache(lambda: DataColumn(name, pd.Index([*cluster_ids, ""], dtype="str").take(labels))),
        cache(lambda: DataColumn(name, np.where(labels < 0, np.nan, labels))),
    )


def create_group_column(analysis: Analysis, fit: Decomposition) -> GridColumn:
    def build_column() -> Column:
        titles = {label: format_cluster_title(analysis, fit, label) for label in list_cluster_labels(fit)}
        width = max(cell_len(escape_control_characters(title)) for title in titles.values())
        return replace(build_cluster_column(analysis, fit, fit.labels, ""), width=width, exporter=titles.get)

    cluster_ids = [get_cluster_id(analysis, fit, label) for label in range(len(fit.trends))]
    return _create_label_column("group", build_column, fit.labels, cluster_ids)


def create_k_columns(analysis: Analysis, clustering_key: ClusteringKey) -> list[GridColumn]:
    """Return one column of cluster ids for each k at which the method of `clustering_key` is available."""
    if clustering_key.method == USER_LABELS:
        return []

    def create_column(k: int) -> GridColumn:
        fit, is_selected = analysis.results.get_fit(replace(clustering_key, k=k)), k == clustering_key.k
        labels = fit.labels if fit else np.broadcast_to(-1, len(analysis.preprocessed.items))

        def format_cell(label: int) -> Span:
            return build_cluster_id_span(label) if fit else Span("…", "muted")

        column = Column(
            f"[k={k}]" if is_selected else str(k),
            labels,
            format_cell,
            "center",
            exporter=export_cluster_id,
            header_style="strong" if is_selected else "muted",
            width=1,
        )
        cluster_ids = [format_cluster_id(label) for label in range(len(fit.trends) if fit else 0)]
        return _create_label_column(f"k{k}", lambda: column, labels, cluster_ids)

    return [create_column(k) for k in analysis.get_k_values(clustering_key.method)]


def create_trends_column(analysis: Analysis, fit: Decomposition) -> GridColumn:
    """Return the column of each stock's largest membership weights. Sorting and filters use the largest one."""

    def format_trends(item_index: int) -> str:
        weights = get_membership_weights(analysis, fit)[item_index]
        return format_membership_weights(weights, format_cluster_id, max_named_trends=2)

    column = Column("", range(len(fit.labels)), format_trends, exporter=format_trends, width=TRENDS_WIDTH)
    get_data = cache(lambda: DataColumn("trends", get_membership_weights(analysis, fit).max(axis=1)))
    return GridColumn("trends", lambda: column, get_data)


def create_risk_column(analysis: Analysis, breakdown: RiskBreakdown) -> GridColumn:
    """Return the column of each holding's fraction of the portfolio's risk, which is blank for other items."""
    risks = np.array([breakdown.risk_by_item.get(item, np.nan) for item in analysis.preprocessed.items])

    def format_cell(risk: float) -> Cell:
        return (
            "" if math.isnan(risk) else Span(f"{HOLDING_MARKER} {format_integer_percent(risk):>4} ", "strong")
        )

    data = DataColumn("your risk", risks)
    return GridColumn(data.name, lambda: Column("", risks, format_cell, "right", width=8), lambda: data)


def create_decision_columns(analysis: Analysis) -> list[GridColumn]:
    """Return the columns of each item's review decision in this period and in its last earlier one, unless empty."""

    def create_column(name: str, decision_by_item: dict[str, str]) -> GridColumn:
        @cache
        def get_data() -> DataColumn:
            decisions = pd.Series(decision_by_item, dtype="str").reindex(
                analysis.preprocessed.items, fill_value=""
            )
            return DataColumn(name, pd.Index(decisions))

        return GridColumn(name, cache(lambda: _build_text_column(analysis, get_data())), get_data)

    decisions_by_column = {
        "decision": {item: record.decision for item, record in get_current_decisions(analysis).items()},
        "earlier_decision": {
            item: records[0].decision for item, records in list_earlier_decisions(analysis).items()
        },
    }
    return [
        create_column(name, decisions)
        for name, decisions in decisions_by_column.items()
        if any(decisions.values())
    ]


def create_confidence_columns(analysis: Analysis, clustering_key: ClusteringKey) -> list[GridColumn]:
    """Return the column of each item's confidence in its cluster or, if that is unknown, in its suggested cluster."""
    if assignment := analysis.get_assignment(clustering_key):
        name, format_cell = "stays", partial(build_confidence_cell, assignment)
    elif clustering_key.method != USER_LABELS and (
        assignment := analysis.get_assignment(analysis.suggested_key)
    ):
        name, format_cell = "stays in suggested", partial(_build_suggested_cell, assignment)
    else:
        return []
    data = DataColumn(name, np.asarray(assignment.confidence, float))
    column = Column(
        "", range(len(data.values)), format_cell, "right", exporter=assignment.confidence.item, width=5
    )
    return [GridColumn(name, lambda: column, lambda: data)]


def _build_suggested_cell(assignment: ClusterAssignment, item_index: int) -> Span:
    """Return the item's cluster id in the suggested clustering, followed by its confidence."""
    text, style = build_confidence_cell(assignment, item_index)
    return Span(f"{format_cluster_id(assignment.labels.item(item_index))} {text}", style)

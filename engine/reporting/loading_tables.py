"""Presents the items' membership weights as text and as a heatmap, and the constituents of each trend.

A *trend* is a cluster's common factor. Its *basket* is the weighted set of stocks that defines it. A stock's membership
weights are its normalized factor loadings, which exports call its "blend".
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from rich.cells import cell_len

from ..analysis import Analysis
from ..clustering import find_nearest_peers
from ..decomposition import Decomposition
from ..diagnostics import format_truncated_list
from ..labeling import get_cluster_id, get_cluster_name
from .blocks import Column, RowIndices, Span, TableBlock, get_cluster_style
from .formatters import (
    build_item_columns,
    build_numeric_column,
    format_integer_percent,
    format_percent,
)
from .glyphs import escape_control_characters
from .item_rows import build_identifier_columns

NO_TREND_TEXT = "follows no trend"
MAX_NAMED_TRENDS, MIN_NAMED_WEIGHT = 3, 0.05  # for loadings that are formatted as text
MIN_LISTED_WEIGHT = 0.005  # on a stock's page; a smaller weight would be displayed as 0%
MIN_BASKET_WEIGHT = (
    0.001  # of a listed constituent; the smallest weight that one decimal of a percentage shows
)
TOP_CONSTITUENT_COUNT = 5
# The heatmap's shades, and the weights that separate them.
SHADE_GLYPHS, SHADE_THRESHOLDS = "·░▒▓█", (0.05, 0.2, 0.4, 0.65)
MAX_TRENDS_WITH_DIGITS = 6  # a heatmap with more columns has no width for the percentages


def get_membership_weights(analysis: Analysis, fit: Decomposition) -> np.ndarray:
    """Return `fit.membership_weights` (items × clusters). The latest result is cached."""
    return analysis.preprocessed.cache.get_latest(get_membership_weights, fit, lambda: fit.membership_weights)


def rank_descending(values: np.ndarray, min_value: float) -> list[int]:
    """Return the indices of the `values` that are at least `min_value`, sorted by descending value."""
    return [index for index in np.argsort(-values, kind="stable").tolist() if values[index] >= min_value]


def format_item_loadings(
    analysis: Analysis,
    fit: Decomposition,
    item_index: int,
    get_name: Callable[[Analysis, Decomposition, int], str] = get_cluster_name,
) -> str:
    """Format one item's membership weights, for example "Semiconductors 57%, Software 43%"."""
    return format_membership_weights(
        get_membership_weights(analysis, fit)[item_index], partial(get_name, analysis, fit)
    )


def format_membership_weights(
    weights: np.ndarray,
    get_name: Callable[[int], str],
    max_named_trends: int = MAX_NAMED_TRENDS,
    min_named_weight: float = MIN_NAMED_WEIGHT,
    min_counted_weight: float = MIN_LISTED_WEIGHT,
) -> str:
    """Format the largest weight and the next ones that reach `min_named_weight`, up to `max_named_trends` in all.

    The other weights that reach `min_counted_weight` are counted in an "and N more" suffix.
    """
    if not weights.any():
        return NO_TREND_TEXT
    named_labels = rank_descending(weights, min_named_weight)[:max_named_trends] or [int(weights.argmax())]
    text = ", ".join(f"{get_name(label)} {format_integer_percent(weights[label])}" for label in named_labels)
    unnamed_count = int(np.sum(weights >= min_counted_weight)) - len(named_labels)
    return f"{text} and {unnamed_count} more" if unnamed_count > 0 else text


def build_loading_heatmap(analysis: Analysis, fit: Decomposition, row_indices: RowIndices) -> TableBlock:
    """Return an items × trends table whose cells are shaded by membership weight."""
    columns, show_digits = build_identifier_columns(analysis.preprocessed), fit.k <= MAX_TRENDS_WITH_DIGITS
    for label in range(fit.k):
        name, style = get_cluster_id(analysis, fit, label), get_cluster_style(label)
        formatter = partial(_build_heatmap_cell, style, show_digits)
        width = max(cell_len(escape_control_characters(name)), len(formatter(0).text))
        columns.append(
            Column(
                name,
                get_membership_weights(analysis, fit)[:, label],
                formatter,
                "center",
                drop_priority=label,
                header_style=style,
                width=width,
            )
        )
    if fit.r_squared is not None:
        format_loadings = partial(format_item_loadings, analysis, fit)
        columns += [
            build_numeric_column("its own", 1 - fit.r_squared, format_integer_percent, drop_priority=40),
            Column(
                "blend",
                range(len(fit.labels)),
                format_loadings,
                drop_priority=45,
                exporter=format_loadings,
                min_width=24,
            ),
        ]
    return TableBlock("weights", columns, row_indices, is_selectable=True)


def _build_heatmap_cell(style: str, show_digits: bool, weight: float) -> Span:
    level, digits = int(np.searchsorted(SHADE_THRESHOLDS, weight)), f" {round(100 * weight) or '':<3}"
    return Span(2 * SHADE_GLYPHS[level] + (digits if show_digits else ""), style if level else "muted")


def build_basket_table(analysis: Analysis, fit: Decomposition, label: int) -> TableBlock:
    """Return the constituents of trend `label`, sorted by descending weight. `fit.baskets` must not be None."""
    assert fit.baskets is not None
    weights = fit.baskets[label]
    columns = [
        *build_item_columns(analysis.dataset, analysis.preprocessed.items, "basket"),
        build_numeric_column("share", weights, format_percent),
    ]
    return TableBlock("basket", columns, rank_descending(weights, MIN_BASKET_WEIGHT))


def format_top_constituents(analysis: Analysis, fit: Decomposition, label: int) -> str:
    """Format the largest constituents of trend `label`, for example "ADI 8%, TXN 7% and 20 more"."""
    assert fit.baskets is not None
    weights, items = fit.baskets[label], analysis.preprocessed.items
    constituents = [
        f"{items[index]} {format_integer_percent(weights[index])}"
        for index in rank_descending(weights, MIN_BASKET_WEIGHT)
    ]
    return format_truncated_list(constituents, TOP_CONSTITUENT_COUNT)


def serialize_basket(analysis: Analysis, fit: Decomposition, label: int) -> list[dict[str, object]]:
    """Return a JSON record for each constituent of trend `label`. `fit.baskets` must not be None."""
    assert fit.baskets is not None
    weights, items = fit.baskets[label], analysis.preprocessed.items
    item_indices = rank_descending(weights, np.finfo(float).tiny)
    return [{"item": items[index], "weight": float(weights[index])} for index in item_indices]


def build_loadings_table(analysis: Analysis, fit: Decomposition) -> TableBlock:
    """Return the export table of each item's loadings, both as text and with one column per trend."""
    format_loadings = partial(format_item_loadings, analysis, fit)
    columns = [
        *build_identifier_columns(analysis.preprocessed),
        Column("blend", range(len(fit.labels)), exporter=format_loadings),
    ]
    if fit.r_squared is not None:
        columns.append(Column("explained", fit.r_squared))
    columns += [
        Column(get_cluster_id(analysis, fit, label), get_membership_weights(analysis, fit)[:, label])
        for label in fit.cluster_sizes
    ]
    return TableBlock("blends", columns)


def build_peers_table(analysis: Analysis, fit: Decomposition) -> TableBlock:
    """Return the export table with one row for each pair of a stock and one of its nearest peers."""
    items = np.array(analysis.preprocessed.items)
    peers, correlations = find_nearest_peers(analysis.preprocessed, range(len(items)))
    columns = {
        "item": items.repeat(peers.shape[1]),
        "peer": items[peers.ravel()],
        "correlation": correlations.ravel(),
    }
    return TableBlock("peers", [Column(name, values.tolist()) for name, values in columns.items()])

"""Builds the page of one stock: its blend of trends, its peers, and its price against its trend.

A blend is the membership weights of the stock, and its peers are the series most correlated with it.
"""

from ..analysis import Analysis, require_panel
from ..clustering import Peers, compute_stock_growth, find_stock_and_fund_peers
from ..config import FACTORIZATIONS
from ..decomposition import Decomposition
from ..labeling import get_cluster_id
from .band_charts import build_band_chart_blocks
from .blocks import Block, Cell, Column, Heading, Page, Paragraph, Span, TableBlock, Trace, get_cluster_style
from .cluster_tables import build_cluster_column, build_cluster_title_span
from .formatters import (
    build_item_columns,
    build_item_title_span,
    build_numeric_column,
    draw_bar,
    format_integer_percent,
    format_two_decimals,
)
from .growth_charts import build_auto_scaled_chart, get_growth_curve
from .loading_tables import MIN_LISTED_WEIGHT, NO_TREND_TEXT, get_membership_weights, rank_descending

LOADING_BAR_WIDTH = 16
MAX_BLEND_PERIODS = 60  # each costs a regression, and a pane has about this many columns


def build_stock_page(analysis: Analysis, fit: Decomposition, item_index: int) -> Page:
    """Return one stock's blend, also through time, its most correlated series, and a chart of its growth."""
    suggested_fit = analysis.results.get_fit(analysis.suggested_key) or fit
    stock_peers, fund_peers = find_stock_and_fund_peers(
        analysis.preprocessed, item_index, suggested_fit.r_squared
    )
    page: list[Block] = [
        _build_summary(analysis, fit, item_index),
        *_build_blend_blocks(analysis, fit, item_index),
    ]
    for heading, name, peers in (
        ("It moves most like these, its closest replacements", "peers", stock_peers),
        ("Funds that move like it", "funds", fund_peers),
    ):
        if len(peers.indices):
            page += [Heading(heading), _build_peer_table(analysis, fit, name, peers)]
    return [
        *page,
        *_build_rolling_blend_blocks(analysis, fit, item_index),
        *_build_growth_blocks(analysis, fit, item_index),
    ]


def _build_summary(analysis: Analysis, fit: Decomposition, item_index: int) -> Paragraph:
    label = int(fit.labels[item_index])
    cells: list[Cell] = [build_item_title_span(analysis.dataset, analysis.preprocessed.items[item_index])]
    if label >= 0:
        cells += [" is in ", build_cluster_title_span(analysis, fit, label), "."]
    else:
        cells.append(f" {NO_TREND_TEXT}.")
    if fit.r_squared is not None:
        r_squared = fit.r_squared[item_index]
        cells.append(
            f" The trends explain {format_integer_percent(r_squared)} of its moves, "
            f"and {format_integer_percent(1 - r_squared)} is its own."
        )
    return Paragraph(*cells)


def _build_blend_blocks(analysis: Analysis, fit: Decomposition, item_index: int) -> Page:
    weights = get_membership_weights(analysis, fit)[item_index]
    has_soft_memberships = fit.model_memberships is not None or fit.method in FACTORIZATIONS
    if not (has_soft_memberships and (labels := rank_descending(weights, MIN_LISTED_WEIGHT))):
        return []
    columns = [
        build_cluster_column(analysis, fit, range(fit.k), "blend"),
        build_numeric_column("share", weights, format_integer_percent),
        Column(
            "",
            range(fit.k),
            lambda label: Span(draw_bar(weights[label], LOADING_BAR_WIDTH), get_cluster_style(label)),
            drop_priority=1,
            is_monospace=True,
        ),
    ]
    return [TableBlock("blend", columns, labels)]


def _build_rolling_blend_blocks(analysis: Analysis, fit: Decomposition, item_index: int) -> Page:
    """Return the stock's blend through time, by the shortest period that gives at most `MAX_BLEND_PERIODS`."""
    # Imported here, because the timeline loads the portfolio's code, which most commands do not need.
    from ..timeline import compute_stock_blends, find_period_end_indices

    dates = require_panel(analysis).dates
    for period in ("month", "quarter", "year"):
        if len(end_indices := find_period_end_indices(dates, period)) <= MAX_BLEND_PERIODS:
            break
    blends = compute_stock_blends(analysis, fit, item_index, end_indices)
    return build_band_chart_blocks(analysis, fit, "Its blend through time", dates[end_indices], blends)


def _build_peer_table(analysis: Analysis, fit: Decomposition, name: str, peers: Peers) -> TableBlock:
    columns = [
        *build_item_columns(
            analysis.dataset, [analysis.preprocessed.items[index] for index in peers.indices]
        ),
        build_cluster_column(analysis, fit, fit.labels[peers.indices].tolist(), drop_priority=1),
        build_numeric_column("correlation", peers.correlations, format_two_decimals),
    ]
    return TableBlock(name, columns)


def _build_growth_blocks(analysis: Analysis, fit: Decomposition, item_index: int) -> Page:
    """Return a chart of the stock's growth and of its cluster's, which an unassigned stock does not have."""
    panel, label, traces = require_panel(analysis), int(fit.labels[item_index]), []
    dates = panel.dates
    if label >= 0:
        dates, growth = get_growth_curve(analysis, fit, label)
        trend_name = f"trend {get_cluster_id(analysis, fit, label)}"
        traces.append(Trace(trend_name, dates, growth, get_cluster_style(label)))
    item = analysis.preprocessed.items[item_index]
    traces.append(Trace(item, dates, compute_stock_growth(panel, item_index, dates), "strong"))
    return [build_auto_scaled_chart("Price against trend" if label >= 0 else "Price", traces)]

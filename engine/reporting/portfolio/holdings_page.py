"""Builds the page and the export tables of a holdings review, including its trades.

Released headers are those that earlier versions exported; they must not change.

A trend is the common return factor of one cluster. A holding's "blend" is its membership weights on the trends. A
household is several accounts that are reviewed as one portfolio.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from ...analysis import Analysis
from ...decomposition import Decomposition
from ...diagnostics import format_count
from ...labeling import format_cluster_title, get_cluster_name
from ...portfolio import (
    IN_SAMPLE_NOTE,
    PORTFOLIO_DISPLAY_NAMES,
    Exposure,
    HoldingRisk,
    HoldingsReview,
)
from ..blocks import (
    Column,
    Heading,
    Page,
    Paragraph,
    Span,
    TableBlock,
    build_muted_paragraph,
    collect_table_blocks,
    get_cluster_style,
)
from ..cluster_tables import build_cluster_column
from ..formatters import (
    build_numeric_column,
    build_text_column,
    format_integer_percent,
    format_percent,
    format_two_decimals,
)
from ..loading_tables import format_membership_weights
from .order_tables import (
    build_household_table,
    build_lots_table,
    build_orders_export,
    has_distinct_lots,
)
from .portfolio_blocks import (
    build_exposure_columns,
    build_forecast_blocks,
    build_historical_blocks,
    build_positions_table,
    build_stock_columns,
    build_warning_paragraphs,
    build_worst_periods_table,
    relabel_columns,
)
from .scenario_tables import build_scenario_blocks
from .summary_text import SPECIFIC_RISK_TEXT, summarize_review
from .trade_blocks import build_order_detail_blocks, build_trade_blocks, build_turnover_blocks

MAX_TRENDS_PER_HOLDING, MIN_HOLDING_TREND_WEIGHT = 2, 0.1  # limits on the trends named for one holding
MAX_DISPLAYED_LOTS = 40  # a longer table would push the risk off the page
MIN_DISPLAYED_RISK_SHARE = 0.02  # a trend with a smaller share of the risk gets no row on the page


def build_holdings_page(
    analysis: Analysis, fit: Decomposition, review: HoldingsReview, max_lot_count: float = MAX_DISPLAYED_LOTS
) -> Page:
    return relabel_columns(_build_review_blocks(analysis, fit, review, max_lot_count), review)


def _build_review_blocks(
    analysis: Analysis, fit: Decomposition, review: HoldingsReview, max_lot_count: float
) -> Page:
    notes = [note for note in (*review.notes, IN_SAMPLE_NOTE) if note not in review.trade_notes]
    return [
        Paragraph(Span(summarize_review(analysis, fit, review), "strong")),
        *build_warning_paragraphs(review.warnings),
        *build_trade_blocks(analysis, fit, review),
        *build_order_detail_blocks(review, max_lot_count),
        *build_scenario_blocks(analysis, fit, review),
        Heading("Your risk by trend"),
        _build_trend_risk_table(analysis, fit, review, MIN_DISPLAYED_RISK_SHARE),
        build_muted_paragraph(_describe_concentration(review)),
        *_build_correlated_holdings_blocks(review),
        Heading("Your holdings"),
        _build_holdings_table(analysis, fit, review).drop_columns("group", "sector"),
        build_muted_paragraph(
            "A holding's risk is spread over its trends and its own moves, so it can exceed any one trend's."
        ),
        *_build_unmatched_blocks(review),
        *build_turnover_blocks(review),
        *build_forecast_blocks(review),
        Heading("Notes"),
        *(Paragraph(note, bullet="• ") for note in notes),
    ]


def build_holdings_appendix(analysis: Analysis, fit: Decomposition, review: HoldingsReview) -> Page:
    """Return the blocks that appear only in the report and the exports."""
    return relabel_columns(_build_appendix_blocks(analysis, fit, review), review)


def _build_appendix_blocks(analysis: Analysis, fit: Decomposition, review: HoldingsReview) -> Page:
    worst_periods = {PORTFOLIO_DISPLAY_NAMES["held"]: review.profile_before.worst_periods}
    if review.trades:
        worst_periods[PORTFOLIO_DISPLAY_NAMES["traded"]] = review.profile.worst_periods
    sector_column = build_text_column(
        "sector", [exposure.name or "unknown" for exposure in review.sector_exposures]
    )
    sector_blocks: Page = [
        Heading("Your risk by sector"),
        TableBlock("by sector", [sector_column, *build_exposure_columns(review.sector_exposures)]),
    ]
    return [
        *(sector_blocks if review.sector_exposures else []),
        *build_historical_blocks(review),
        Heading("Worst periods"),
        build_worst_periods_table(worst_periods),
        Heading("After the trades"),
        build_positions_table(analysis, fit, review),
    ]


def build_review_tables(analysis: Analysis, fit: Decomposition, review: HoldingsReview) -> list[TableBlock]:
    """Return the export tables, unabbreviated and with their released headers. The first is the default."""
    return [
        build_orders_export(analysis, fit, review.trades),
        _build_trend_risk_table(analysis, fit, review),
        _build_holdings_table(analysis, fit, review),
        *collect_table_blocks(
            [*build_scenario_blocks(analysis, fit, review), *build_forecast_blocks(review)]
        ),
        *collect_table_blocks(_build_appendix_blocks(analysis, fit, review)),
        *([build_lots_table(review.trades)] if has_distinct_lots(review.trades) else []),
        *([build_household_table(review.cash_flows)] if review.is_household else []),
    ]


def _build_trend_risk_table(
    analysis: Analysis, fit: Decomposition, review: HoldingsReview, min_risk_share: float = 0
) -> TableBlock:
    """Return the trends whose risk share reaches `min_risk_share` before or after the trades.

    The last row, with label -1, is the specific risk.
    """
    risk_before, risk_after = review.breakdown_before.risk_by_trend, review.breakdown_after.risk_by_trend
    new_exposures = [Exposure(label, "", 0, 0, 0) for label in risk_after if label not in risk_before]
    exposures = [
        exposure
        for exposure in (*review.trend_exposures, *new_exposures)
        if max(abs(exposure.risk_share), risk_after.get(exposure.label, 0)) >= min_risk_share
    ]
    unassigned_weights = [
        holding.weight for holding in review.holdings if not any(holding.membership_weights)
    ]
    exposures.append(
        Exposure(
            -1,
            "",
            len(unassigned_weights),
            sum(unassigned_weights),
            review.breakdown_before.specific_risk_share,
        )
    )
    risk_after[-1] = review.breakdown_after.specific_risk_share
    labels = [exposure.label for exposure in exposures]
    title_column = build_cluster_column(analysis, fit, [exposure.label for exposure in exposures])
    columns = [
        replace(
            title_column,
            formatter=lambda label: (
                title_column.formatter(label) if label >= 0 else Span(SPECIFIC_RISK_TEXT, "muted")
            ),
            exporter=lambda label: (
                format_cluster_title(analysis, fit, label) if label >= 0 else SPECIFIC_RISK_TEXT
            ),
        ),
        *build_exposure_columns(exposures),
    ]
    if review.trades:
        columns.append(
            build_numeric_column(
                "after trades", [risk_after.get(label, 0.0) for label in labels], format_percent, 1
            )
        )
    return TableBlock("by trend", columns)


def _describe_concentration(review: HoldingsReview) -> str:
    text = (
        "Each holding is shared out among the trends that it follows, and the smallest are not listed. "
        f"{SPECIFIC_RISK_TEXT.capitalize()} are those that no trend explains. "
        f"Your money is as concentrated as {review.breakdown_before.effective_trend_count:.1f} equally held trends."
    )
    if sector := next((exposure for exposure in review.sector_exposures if exposure.name), None):
        text += f" The sector with most of the risk is {sector.name}: {format_integer_percent(sector.risk_share)}."
    return text


def _build_correlated_holdings_blocks(review: HoldingsReview) -> Page:
    if not (correlated_sets := review.correlated_holdings):
        return []
    columns = [
        build_text_column(
            "holdings", [", ".join(correlated.items) for correlated in correlated_sets], min_width=20
        ),
        build_numeric_column(
            "correlation", [correlated.correlation for correlated in correlated_sets], format_two_decimals
        ),
        build_numeric_column("weight", [correlated.weight for correlated in correlated_sets], format_percent),
        build_numeric_column(
            "share of risk", [correlated.risk_share for correlated in correlated_sets], format_percent
        ),
    ]
    return [Heading("The same bet: holdings that move nearly as one"), TableBlock("same bet", columns)]


def _build_holdings_table(analysis: Analysis, fit: Decomposition, review: HoldingsReview) -> TableBlock:
    def format_loadings(holding: HoldingRisk) -> str:
        get_name = partial(get_cluster_name, analysis, fit)
        return format_membership_weights(
            np.array(holding.membership_weights),
            get_name,
            MAX_TRENDS_PER_HOLDING,
            MIN_HOLDING_TREND_WEIGHT,
            MIN_HOLDING_TREND_WEIGHT / 2,
        )

    holdings = review.holdings
    loadings_column = Column(
        "blend",
        holdings,
        lambda holding: Span(format_loadings(holding), get_cluster_style(holding.label)),
        exporter=format_loadings,
        min_width=24,
    )
    return TableBlock("holdings", [*build_stock_columns(analysis, fit, holdings), loadings_column])


def _build_unmatched_blocks(review: HoldingsReview) -> Page:
    if not (unmatched := review.unmatched_holdings):
        return []
    columns = [
        build_text_column("ticker", [holding.ticker for holding in unmatched]),
        build_numeric_column("weight", [holding.weight for holding in unmatched], format_percent),
        build_text_column("reason", [holding.reason for holding in unmatched]),
    ]
    return [Heading(f"Not matched: {_describe_unmatched(review)}", "warn"), TableBlock("unmatched", columns)]


def _describe_unmatched(review: HoldingsReview) -> str:
    is_weight_unknown = np.isnan([holding.weight for holding in review.unmatched_holdings])
    weight_text = format_percent(review.unmatched_weight)
    if is_weight_unknown.all():
        weight_text = "an unknown share"
    elif is_weight_unknown.any():
        weight_text = f"over {weight_text}"
    return f"{format_count(len(review.unmatched_holdings), 'holding')}, {weight_text} of the portfolio"

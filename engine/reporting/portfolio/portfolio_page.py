"""Builds the page and the export tables of a new portfolio.

Released headers are those that earlier versions exported; they must not change.
"""

from ...analysis import Analysis
from ...decomposition import Decomposition
from ...messages import Message
from ...portfolio import IN_SAMPLE_NOTE, PortfolioAnalysis
from ..blocks import Heading, Page, Paragraph, Span, TableBlock, build_muted_paragraph, collect_table_blocks
from ..cluster_tables import build_cluster_column
from ..formatters import format_percent
from .order_tables import build_orders_table
from .portfolio_blocks import (
    build_exposure_columns,
    build_forecast_blocks,
    build_historical_blocks,
    build_positions_table,
    build_value_chart,
    build_warning_paragraphs,
    build_worst_periods_table,
    relabel_columns,
)
from .summary_text import SPECIFIC_RISK_TEXT, describe_cash_flows, summarize_portfolio


def build_portfolio_page(analysis: Analysis, fit: Decomposition, portfolio: PortfolioAnalysis) -> Page:
    return relabel_columns(_build_portfolio_blocks(analysis, fit, portfolio), portfolio)


def _build_portfolio_blocks(analysis: Analysis, fit: Decomposition, portfolio: PortfolioAnalysis) -> Page:
    trend_column = build_cluster_column(
        analysis, fit, [exposure.label for exposure in portfolio.breakdown_after.trend_exposures]
    )
    return [
        *build_portfolio_summary(analysis, fit, portfolio),
        *_build_order_blocks(analysis, fit, portfolio),
        Heading("By trend"),
        TableBlock(
            "by trend", [trend_column, *build_exposure_columns(portfolio.breakdown_after.trend_exposures)]
        ),
        Paragraph(
            f"{format_percent(portfolio.breakdown_after.specific_risk_share)} of the risk "
            f"comes from {SPECIFIC_RISK_TEXT}."
        ),
        *build_forecast_blocks(portfolio),
        *build_historical_blocks(portfolio),
        build_value_chart(
            portfolio.dates,
            {name: profile.equity_curve for name, profile in portfolio.profiles.items()},
            portfolio.benchmark_name,
        ),
        build_muted_paragraph(IN_SAMPLE_NOTE),
    ]


def build_portfolio_summary(analysis: Analysis, fit: Decomposition, portfolio: PortfolioAnalysis) -> Page:
    return [
        Paragraph(Span(summarize_portfolio(portfolio), "strong")),
        *build_warning_paragraphs(portfolio.warnings),
        Heading(Message("Portfolio: {rule}", rule=portfolio.rule_description)),
        build_positions_table(analysis, fit, portfolio).drop_columns("typicality", "Sharpe"),
        *map(build_muted_paragraph, portfolio.notes),
    ]


def build_portfolio_tables(
    analysis: Analysis, fit: Decomposition, portfolio: PortfolioAnalysis
) -> list[TableBlock]:
    """Return the export tables with their released headers, and with the columns that the page omits."""
    positions_table = build_positions_table(analysis, fit, portfolio)
    page_tables = collect_table_blocks(_build_portfolio_blocks(analysis, fit, portfolio))
    return [
        positions_table,  # the first is the default
        *(table for table in page_tables if table.name != positions_table.name),
        build_worst_periods_table({"the portfolio": portfolio.profile.worst_periods}),
    ]


def _build_order_blocks(analysis: Analysis, fit: Decomposition, portfolio: PortfolioAnalysis) -> Page:
    if portfolio.trades:
        return [
            Heading("Orders"),
            build_orders_table(analysis, fit, portfolio.trades),
            build_muted_paragraph(describe_cash_flows(portfolio)),
        ]
    cost = f"{portfolio.config.cost_rate:.2%}, at {portfolio.config.cost:g} basis points"
    message = Message("Buying it costs {cost}. Give --capital to get the orders in whole shares.", cost=cost)
    return [build_muted_paragraph(message)]

"""The first two pages of a report on a new portfolio, or on the separate accounts of --by-account."""

from dataclasses import replace

import numpy as np

from ...analysis import Analysis
from ...decomposition import Decomposition
from ...messages import Message
from ...portfolio import (
    MultiAccountReview,
    PortfolioAnalysis,
    WalkForwardResult,
)
from ...reporting import portfolio
from ...reporting.blocks import Chart, Page, Paragraph, TableBlock, Trace, build_muted_paragraph
from .committee import build_change_sections, build_cluster_sections
from .report_data import ReportData, ReportSection, build_note_section
from .truncation import MAX_BARS, truncate_page

MAX_ORDERS, MAX_ORDERS_WITH_COMPARISON = 22, 10


def build_portfolio_pages(
    report_data: ReportData, recommendation: PortfolioAnalysis | MultiAccountReview
) -> list[list[ReportSection]]:
    """Return the sections of the two pages: the accounts or the clusters, and then the orders and the backtest."""
    analysis, fit = report_data.analysis, report_data.analysis.selected_fit
    max_orders = MAX_ORDERS_WITH_COMPARISON if report_data.compare_result else MAX_ORDERS
    if isinstance(recommendation, MultiAccountReview):
        first_page = [
            ReportSection("", [Paragraph(portfolio.summarize_accounts(recommendation))], "answer"),
            build_note_section(analysis),
            ReportSection("The accounts", _build_account_blocks(analysis, fit, recommendation)),
        ]
        order_section = _build_account_order_section(analysis, recommendation, max_orders)
    else:
        first_page = build_cluster_sections(report_data)
        order_section = _build_new_portfolio_section(analysis, recommendation, max_orders)
    backtest_blocks = truncate_page(_build_backtest_blocks(report_data.backtest, recommendation))
    return [
        first_page,
        [*build_change_sections(report_data), order_section, ReportSection("The backtest", backtest_blocks)],
    ]


def _build_account_blocks(
    analysis: Analysis, fit: Decomposition, multi_account_review: MultiAccountReview
) -> Page:
    accounts = multi_account_review.ranked_accounts[:MAX_BARS]
    names = np.array([account.name for account in accounts])
    traces = [
        Trace("now", names, np.array([account.forecast_volatility_before for account in accounts]), "group0"),
        Trace(
            "after the trades",
            names,
            np.array([account.forecast_volatility for account in accounts]),
            "muted",
        ),
    ]
    chart = Chart("Volatility a year of the riskiest accounts", traces)
    return [
        *([chart] if accounts else []),
        *truncate_page(portfolio.build_accounts_page(analysis, fit, multi_account_review)[1:]),
    ]


def _build_account_order_section(
    analysis: Analysis, review: MultiAccountReview, max_orders: int
) -> ReportSection:
    """Return the orders of the riskiest accounts. The account column takes the width of the name column."""
    table = portfolio.build_account_orders_table(analysis, analysis.selected_fit, review).drop_columns("name")
    table = portfolio.fit_orders_to_print(
        table, [trade for account in review.accounts for trade in account.trades]
    )
    return ReportSection("The trades", truncate_page([table], max_orders), "orders")


def _build_new_portfolio_section(
    analysis: Analysis, recommendation: PortfolioAnalysis, max_rows: int
) -> ReportSection:
    """Return the summary and the largest positions, which come first in their table."""
    page = portfolio.build_portfolio_summary(analysis, analysis.selected_fit, recommendation)
    page = [block.drop_columns("sector") if isinstance(block, TableBlock) else block for block in page]
    return ReportSection("The portfolio", truncate_page(page, max_rows), "orders")


def _build_backtest_blocks(
    backtest: WalkForwardResult | str | None, recommendation: PortfolioAnalysis | MultiAccountReview
) -> Page:
    if not isinstance(backtest, WalkForwardResult):
        return build_missing_backtest_blocks(backtest or "")
    shown_messages = (
        [diagnostic.message for diagnostic in recommendation.warnings]
        if isinstance(recommendation, PortfolioAnalysis)
        else []
    )
    new_warnings = tuple(
        diagnostic for diagnostic in backtest.warnings if diagnostic.message not in shown_messages
    )
    return portfolio.build_backtest_summary(replace(backtest, warnings=new_warnings))


def build_missing_backtest_blocks(reason: str) -> Page:
    return [build_muted_paragraph(Message("This has not been tested out of sample. {reason}", reason=reason))]

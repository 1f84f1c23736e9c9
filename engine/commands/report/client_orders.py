"""The second page of a client's report: historical drawdown scenarios, the orders, caveats and the disclaimer."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from ...analysis import Analysis
from ...diagnostics import format_count, format_truncated_list
from ...labeling import get_cluster_name
from ...messages import has_option_reference
from ...portfolio import HoldingsReview
from ...reporting import portfolio
from ...reporting.blocks import Block, Heading, Page, Paragraph, TableBlock, build_muted_paragraph
from ...reporting.formatters import build_text_column, format_percent
from ...reporting.reason_text import build_truncation_notice
from ...reporting.risk_comparison import build_risk_comparison_summary
from .report_data import ReportData, ReportSection
from .truncation import APPENDIX_REFERENCE, truncate_page

# The page has room for this many rows of orders, less the rows of its optional parts.
MAX_ORDER_ROWS, MIN_ORDER_ROWS = 33, 8
SECTION_ROWS = 3  # the height of a section's or a table's heading
CAVEAT_ROWS = 2  # the typical height of one caveat
MAX_ACCOUNT_ROWS, MAX_CAVEATS = 6, 3
DISCLAIMER = (
    "This report is for information, and is not investment or tax advice. Risk figures are forecasts from past "
    "prices, and losses can be larger. Past performance does not predict future results, and a portfolio with less "
    "risk can earn less. Orders will fill at other prices, and gains are estimates before tax."
)


def build_orders_page(
    report_data: ReportData, review: HoldingsReview, account_names: Mapping[str, str]
) -> list[ReportSection]:
    """Return the page's sections. `account_names` maps each account to its masked name."""
    analysis = report_data.analysis
    change_blocks, caveat_blocks = (
        _build_change_blocks(report_data),
        _build_caveat_blocks(review, account_names),
    )
    account_blocks = _build_account_blocks(review, account_names)
    reserved_rows = sum(
        SECTION_ROWS + row_count
        for row_count in (
            SECTION_ROWS * len(change_blocks),
            CAVEAT_ROWS * len(caveat_blocks),
            min(len(review.cash_flows), MAX_ACCOUNT_ROWS) if account_blocks else 0,
        )
        if row_count
    )
    order_blocks = _build_order_blocks(
        analysis, review, account_names, max(MAX_ORDER_ROWS - reserved_rows, MIN_ORDER_ROWS)
    )
    return [
        ReportSection("What changed", change_blocks),
        ReportSection("What a fall would cost", _build_scenario_blocks(analysis, review), "wide"),
        ReportSection("The trades", [*order_blocks, *account_blocks], "orders wide"),
        ReportSection("Limits of these figures", caveat_blocks),
        ReportSection("", [build_muted_paragraph(DISCLAIMER)], "disclaimer"),
    ]


def _build_change_blocks(report_data: ReportData) -> Page:
    compare_result = report_data.compare_result
    if not (compare_result and compare_result.risk_change):
        return []
    return [build_risk_comparison_summary(compare_result.value, compare_result.risk_change)]


def _build_scenario_blocks(analysis: Analysis, review: HoldingsReview) -> Page:
    """Return the scenarios without their heading, and with headers that need no explanation."""
    currency = review.currency or "amount"
    amount_header = f"in {currency}" if review.currency else currency
    headers = {
        "if it had been": "the fall",
        "now": "your portfolio",
        "after": "after the trades",
        f"now, {currency}": amount_header,
        f"after, {currency}": amount_header,
    }
    blocks = portfolio.build_scenario_blocks(analysis, analysis.selected_fit, review)
    blocks = portfolio.relabel_columns(blocks, review)
    return [
        portfolio.rename_columns(block, headers) if isinstance(block, TableBlock) else block
        for block in blocks[1:]
    ]


def _build_order_blocks(
    analysis: Analysis, review: HoldingsReview, account_names: Mapping[str, str], max_rows: int
) -> Page:
    """Return the totals, and the `max_rows` largest orders in their original order."""
    if not review.trades:
        return []
    trades = [replace(trade, account=account_names[trade.account]) for trade in review.trades]
    fit = analysis.selected_fit
    # A broad fund is assigned to its nearest trend, whose name would misdescribe it.
    trend_column = build_text_column(
        "group",
        [
            get_cluster_name(analysis, fit, trade.label) if trade.label >= 0 and not trade.is_fund else ""
            for trade in trades
        ],
    )
    table = portfolio.build_orders_table(analysis, fit, trades)
    table = replace(
        table, columns=[trend_column if column.name == "group" else column for column in table.columns]
    )
    dropped_names = ["cost", *(["weight"] if review.value else ["shares", "price", "value"])]
    table = portfolio.fit_orders_to_print(
        table.drop_columns(*dropped_names, "group" if review.is_household else "account"), trades
    )
    largest_indices = np.argsort([-trade.weight for trade in trades], kind="stable")[:max_rows]
    table = replace(table, row_order=np.sort(largest_indices))
    return [
        Paragraph(" ".join(_generate_order_sentences(review, account_names))),
        portfolio.rename_columns(table, {"side": "order", "item": "holding", "group": "trend"}),
        *build_truncation_notice(len(trades), max_rows, APPENDIX_REFERENCE),
    ]


def _generate_order_sentences(review: HoldingsReview, account_names: Mapping[str, str]) -> Iterator[str]:
    first_account = account_names[review.cash_flows[0].name]
    account_text = f" in the account {first_account}" if first_account and not review.is_household else ""
    verb = "are" if len(review.trades) > 1 else "is"
    yield f"There {verb} {format_count(len(review.trades), 'trade')}{account_text}."
    yield portfolio.describe_cash_flows(review, show_rate=False)
    if review.is_household:
        yield "Each account pays for its own purchases."
    exempt_names = [
        account_names[cash_flow.name] for cash_flow in review.cash_flows if cash_flow.is_tax_exempt
    ]
    if exempt_names:
        yield f"Gains in {format_truncated_list(exempt_names, 3)} are not counted as taxable."
    if review.value and (
        items := [
            trade.item for trade in review.trades if trade.side == "sell" and trade.realized_gain is None
        ]
    ):
        yield f"The cost basis, and so the gain, is unknown for {format_truncated_list(sorted(set(items)), 4)}."


def _build_account_blocks(review: HoldingsReview, account_names: Mapping[str, str]) -> Page:
    if not (review.is_household and review.trades and review.value):
        return []
    cash_flows = [replace(cash_flow, name=account_names[cash_flow.name]) for cash_flow in review.cash_flows]
    table = portfolio.build_household_table(cash_flows).drop_columns("cash", "cost")
    if not any(cash_flow.deposit for cash_flow in review.cash_flows):
        table = table.drop_columns("deposit")
    return truncate_page([Heading("By account"), table], MAX_ACCOUNT_ROWS)


def _build_caveat_blocks(review: HoldingsReview, account_names: Mapping[str, str]) -> Page:
    """Return the warnings that a client can read, and a count of those that name a file or an option."""
    caveats = [
        diagnostic.message
        for diagnostic in review.risk_warnings
        if not has_option_reference(diagnostic.message)
    ]
    if review.unmatched_holdings:
        tickers = format_truncated_list([holding.ticker for holding in review.unmatched_holdings], 4)
        weight_text = (
            f" ({format_percent(review.unmatched_weight)} of the portfolio)"
            if review.unmatched_weight
            else ""
        )
        caveats.insert(
            0, f"Holdings that the data lacks are taken to behave like the rest: {tickers}{weight_text}."
        )
    blocks: list[Block] = [
        Paragraph(_replace_account_names(caveat, account_names), bullet="•")
        for caveat in caveats[:MAX_CAVEATS]
    ]
    other_warnings = [
        diagnostic
        for diagnostic in review.warnings
        if diagnostic.category != "unmatched" and diagnostic.message not in caveats[:MAX_CAVEATS]
    ]
    if other_warnings:
        count_text = format_count(len(other_warnings), "further warning" if blocks else "warning")
        blocks.append(Paragraph(f"The full report has {count_text} on the data or the trades.", bullet="•"))
    return blocks


def _replace_account_names(text: str, account_names: Mapping[str, str]) -> str:
    # Longest first, because a name may contain a shorter one.
    for name in sorted(filter(None, account_names), key=len, reverse=True):
        text = text.replace(name, account_names[name])
    return text

"""Builds the detail sections that follow the two-page summary of a report on holdings.

They are about the client's securities, so they omit the other stocks of the data, and the baseline clusterings (such as
sectors and k-means) with which the backtest compares the trends. A trend is the common return factor of one cluster.
"""

import math
import re
from collections.abc import Iterator

from ...analysis import Analysis
from ...portfolio import HoldingsReview, MultiAccountReview, WalkForwardResult
from ...reporting import dataset_summary, portfolio, validation_summary
from ...reporting.blocks import Block, Page, Paragraph, build_muted_paragraph, to_span
from ...reporting.risk_comparison import build_risk_comparison_page
from .portfolio_sections import build_missing_backtest_blocks
from .report_data import ReportData, ReportSection


def build_holdings_details(
    report_data: ReportData, review: HoldingsReview | MultiAccountReview
) -> list[ReportSection]:
    """Return the untruncated results, the validation of the trends, and the diagnostics on the data."""
    client_items = _list_client_items(review)
    other_items = set(report_data.analysis.dataset.items) - client_items
    return [
        section._replace(
            page=[
                block
                for block in section.page
                if not _lists_only_other_items(block, client_items, other_items)
            ]
        )
        for section in _generate_sections(report_data, review)
    ]


def _generate_sections(
    report_data: ReportData, review: HoldingsReview | MultiAccountReview
) -> Iterator[ReportSection]:
    analysis, fit = report_data.analysis, report_data.analysis.selected_fit
    if isinstance(review, HoldingsReview):
        page = [
            *portfolio.build_holdings_page(analysis, fit, review, max_lot_count=math.inf),
            *portfolio.build_holdings_appendix(analysis, fit, review),
        ]
        yield ReportSection("Your holdings and the trades in full", page)
    else:
        page = [
            *portfolio.build_accounts_page(analysis, fit, review),
            portfolio.build_account_orders_table(analysis, fit, review),
        ]
        yield ReportSection("The accounts and their trades in full", page)
    if isinstance(backtest := report_data.backtest, WalkForwardResult):
        yield ReportSection("The backtest", portfolio.build_holdings_backtest_page(backtest))
    elif backtest:
        yield ReportSection("The backtest", build_missing_backtest_blocks(backtest))
    if compare_result := report_data.compare_result:
        if compare_result.risk_change:
            page = [*build_risk_comparison_page(compare_result.value, compare_result.risk_change)]
        else:
            page = [*compare_result.build_summary()]
        yield ReportSection("What changed in full", page)
    yield ReportSection(
        "Appendix A. Can the trends be trusted?", validation_summary.build_validation_page(analysis, fit)
    )
    yield ReportSection("Appendix B. The data", _build_data_blocks(analysis))


def _build_data_blocks(analysis: Analysis) -> Page:
    return [
        Paragraph(dataset_summary.format_dataset_headline(analysis.preprocessed)),
        *(
            Paragraph(diagnostic.message, bullet="!" if diagnostic.is_warning else "•")
            for diagnostic in analysis.preprocessed.diagnostics
            if diagnostic.is_warning or not diagnostic.details  # a long list is of other securities
        ),
        build_muted_paragraph(
            "Notes that concern only other securities are omitted. `trendtui inspect` lists them."
        ),
    ]


def _list_client_items(review: HoldingsReview | MultiAccountReview) -> set[str]:
    """Return the items that are held or traded and, for one portfolio, its benchmark."""
    if isinstance(review, HoldingsReview):
        return {*review.true_weights, *(trade.item for trade in review.trades), review.benchmark_name}
    held_items = {item for account in review.accounts for item in account.breakdown.risk_by_item}
    return held_items | {trade.item for account in review.accounts for trade in account.trades}


def _lists_only_other_items(block: Block, client_items: set[str], other_items: set[str]) -> bool:
    """Return whether `block` is a bullet whose list, after a colon, has some `other_items` and no `client_items`."""
    if not (isinstance(block, Paragraph) and block.bullet):
        return False
    list_text = "".join(to_span(part).text for part in block.parts).partition(": ")[2]
    # An entry starts with its item, as in "AAL 2013-12-09 (-59%), EXPE 2011-12-22 (-48%)."
    listed_items = {word.rstrip(".") for word in re.findall(r"(?:^|[,:] )([^\s,]+)", list_text)}
    return bool(listed_items & other_items) and not listed_items & client_items

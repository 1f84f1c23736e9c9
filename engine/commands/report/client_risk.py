"""The first page of a client's report: the summary, the largest holdings and the risk by trend.

A client's pages are written from typed fields, because the reader's diagnostics and the notes may name files, options
and the securities of other accounts.
"""

import math
from collections.abc import Mapping

import numpy as np

from ...analysis import Analysis
from ...config.portfolio_config import format_percentage
from ...diagnostics import format_count
from ...labeling import get_cluster_name
from ...portfolio import HoldingsReview, format_coverage
from ...reporting import portfolio
from ...reporting.blocks import Chart, Page, Paragraph, TableBlock, Trace, build_muted_paragraph
from ...reporting.download_summary import is_small_universe
from ...reporting.formatters import (
    build_item_columns,
    build_item_title_span,
    build_numeric_column,
    build_text_column,
    format_integer_percent,
    format_percent,
)
from ...reporting.portfolio.summary_text import (
    SPECIFIC_RISK_TEXT,
    describe_missing_rates,
    describe_risk_sources,
    describe_trade_effect,
    format_volatility_change,
)
from .report_data import ReportSection, build_note_section
from .truncation import MAX_BARS

MAX_HOLDING_ROWS, MIN_HOLDING_ROWS = 13, 7  # each line of --note takes the place of one row
NOTE_LINE_LENGTH = 110  # characters on a printed line
_ASSET_CLASS_NAMES = {"other": "other holdings"}


def build_risk_page(
    analysis: Analysis, review: HoldingsReview, account_names: Mapping[str, str]
) -> list[ReportSection]:
    """Return the page's sections. `account_names` maps each account to its masked name."""
    note_line_count = sum(
        math.ceil(len(line) / NOTE_LINE_LENGTH) for line in (analysis.config.display.note or "").splitlines()
    )
    row_count = max(MAX_HOLDING_ROWS - note_line_count, MIN_HOLDING_ROWS)
    holding_blocks: Page = [
        Paragraph(_describe_allocation(review)),
        _build_holdings_table(analysis, review, row_count),
    ]
    return [
        ReportSection("", _build_summary_blocks(analysis, review, account_names), "answer"),
        build_note_section(analysis),
        ReportSection("What you hold", holding_blocks, "wide"),
        ReportSection("Where the risk comes from", _build_trend_blocks(analysis, review)),
    ]


def _build_summary_blocks(
    analysis: Analysis, review: HoldingsReview, account_names: Mapping[str, str]
) -> Page:
    """Return the volatility, the riskiest holding and the effect of the trades, followed by their definitions."""
    volatility = format_volatility_change(review)[0]
    volatility_text = f"{volatility} a year"
    if benchmark := review.profiles.get("benchmark"):
        volatility_text += (
            f", against {format_integer_percent(benchmark.forecast_volatility)} for {review.benchmark_name}"
        )
    volatility_text += describe_missing_rates(review.unconverted_currencies)
    sentences = [
        f"Your volatility is {volatility_text}."
        if review.is_covered
        else f"The data covers only {format_coverage(review.coverage)} of this portfolio, so its risk is unknown. "
        f"If the other holdings behaved like the covered ones, the volatility would be {volatility_text}."
    ]
    riskiest = review.holdings[0]
    sentences.append(
        f"{riskiest.item} is {format_integer_percent(review.true_weights[riskiest.item])} of the portfolio and "
        f"{format_integer_percent(riskiest.risk_share)} of {'its' if review.coverage == 1 else 'the measured'} risk."
    )
    deposit_account = account_names.get(review.config.orders.deposit_account or "")
    sentences.append(
        describe_trade_effect(review, deposit_account, "the volatility")
        if review.trades
        else "No trades are proposed."
    )
    if review.missed_target_message and (target_risk := review.config.constraints.target_risk):
        sentences.append(
            f"The target of {format_percentage(target_risk)} cannot be reached within the limits set."
        )
    definition = "Volatility is a forecast of how far the value typically moves, up or down, in a year."
    if benchmark:
        benchmark_title = build_item_title_span(analysis.dataset, review.benchmark_name).text
        definition += f" Your beta to {benchmark_title} is {review.profile_before.beta:z.2f}"
        definition += f", or {review.profile.beta:z.2f} after the trades" if review.trades else ""
        definition += ". A beta of 2 would mean that you tend to rise and fall twice as much as it does."
    return [Paragraph(" ".join(sentences)), build_muted_paragraph(definition)]


def _describe_allocation(review: HoldingsReview) -> str:
    """Return the size of the whole portfolio, and its division into stocks, funds and cash."""
    holding_count = len(review.holdings) + len(review.unmatched_holdings)
    text = f"The portfolio has {format_count(holding_count, 'holding')}"
    if review.is_household:
        text += f" in {format_count(len(review.cash_flows), 'account')}"
    if review.value_before:
        text += f", and is worth {portfolio.format_money(review.value_before, review.currency)}"
    parts = [
        f"{_ASSET_CLASS_NAMES.get(asset_class, asset_class)} {format_percent(weight)}"
        + (
            f" ({portfolio.format_money(weight * review.gross_value_before)})"
            if review.gross_value_before
            else ""
        )
        for asset_class, weight in review.allocation.items()
    ]
    text += f": {', '.join(parts)}."
    if review.has_short_positions:
        text += (
            " Its value is net of short positions, and percentages are of the gross value, which adds them."
        )
    return text


def _build_holdings_table(analysis: Analysis, review: HoldingsReview, row_count: int) -> TableBlock:
    """Return at most `row_count` rows: the largest holdings by weight or risk share, and one row for the others."""
    weights = {
        holding.ticker: holding.weight
        for holding in review.unmatched_holdings
        if not math.isnan(holding.weight)
    } | review.true_weights
    risk_shares = review.breakdown_before.risk_by_item
    items = sorted(weights, key=lambda item: -max(abs(weights[item]), risk_shares.get(item, 0)))
    listed_count = len(items) if len(items) <= row_count else row_count - 1
    listed_items, other_items = (
        sorted(items[:listed_count], key=lambda item: -abs(weights[item])),
        items[listed_count:],
    )
    fund_items = {holding.item for holding in review.holdings if holding.is_fund}
    titles = [f"{item} (fund)" if item in fund_items else item for item in listed_items]
    rows = [[item] for item in listed_items]
    if other_items:
        titles.append(format_count(len(other_items), "other"))
        rows.append(other_items)
    row_weights = [sum(weights[item] for item in row) for row in rows]
    columns = [
        build_text_column("holding", titles),
        *build_item_columns(analysis.dataset, [*listed_items, ""][: len(rows)])[1:],
    ]
    if value := review.gross_value_before:
        columns.append(
            build_numeric_column("value", [weight * value for weight in row_weights], portfolio.format_money)
        )
    columns.append(build_numeric_column("weight", row_weights, format_percent))
    risk_columns = {"share of the risk": risk_shares}
    if review.trades:
        risk_columns["its share after the trades"] = review.breakdown_after.risk_by_item
    for name, shares in risk_columns.items():
        row_shares = [
            None if risk_shares.keys().isdisjoint(row) else sum(shares.get(item, 0) for item in row)
            for row in rows
        ]
        columns.append(
            build_numeric_column(
                name, row_shares, lambda share: "unknown" if share is None else format_percent(share)
            )
        )
    return TableBlock("holdings", columns)


def _build_trend_blocks(analysis: Analysis, review: HoldingsReview) -> Page:
    fit = analysis.selected_fit
    sources = describe_risk_sources(analysis, fit, review.breakdown_before, subject="")
    legend = (
        "A trend is a group of stocks that tend to move together, and each holding is divided among those that it "
        f"follows. {SPECIFIC_RISK_TEXT.capitalize()} are those that no trend explains."
    )
    validation = analysis.get_validation(fit)
    if is_small_universe(analysis):
        legend += f" The trends are a rough guide, being those of only {len(analysis.preprocessed.items)} securities."
    elif validation and validation.level != "strong":
        legend += " The trends are a rough guide, since they were not stable in tests."
    return [
        Paragraph(f"Of your volatility, {sources}"),
        _build_risk_chart(analysis, review),
        build_muted_paragraph(legend),
    ]


def _build_risk_chart(analysis: Analysis, review: HoldingsReview) -> Chart:
    """Chart each trend's contribution to volatility. Unlike fractions, these show how much the trades reduce risk."""
    breakdowns = {"now": review.breakdown_before}
    if review.trades:
        breakdowns["after the trades"] = review.breakdown_after
    contributions = [
        {exposure.label: exposure.risk_share * breakdown.volatility for exposure in breakdown.trend_exposures}
        for breakdown in breakdowns.values()
    ]
    labels = list(dict.fromkeys(label for by_label in contributions for label in by_label))
    labels.sort(key=lambda label: -max(abs(by_label.get(label, 0)) for by_label in contributions))
    bars = [
        (get_cluster_name(analysis, analysis.selected_fit, label), [label]) for label in labels[:MAX_BARS]
    ]
    if remaining_labels := labels[MAX_BARS:]:
        bars.append((format_count(len(remaining_labels), "other trend"), remaining_labels))
    names, traces = np.array([*(name for name, _ in bars), SPECIFIC_RISK_TEXT]), []
    for (name, breakdown), by_label, style in zip(
        breakdowns.items(), contributions, ("group0", "muted"), strict=False
    ):
        values = [sum(by_label.get(label, 0.0) for label in bar_labels) for _, bar_labels in bars]
        values.append(breakdown.specific_risk_share * breakdown.volatility)
        traces.append(Trace(f"{name}: {breakdown.volatility:.1%} in all", names, np.array(values), style))
    return Chart("Volatility a year, by its source", traces)

"""Builds the page and the export tables of a multi-account review."""

from collections.abc import Iterator, Sequence

from ...analysis import Analysis
from ...decomposition import Decomposition
from ...diagnostics import format_count, format_truncated_list
from ...labeling import get_cluster_name
from ...messages import Message
from ...portfolio import MIN_COVERAGE, AccountSummary, MultiAccountReview, format_coverage
from ..blocks import Column, Heading, Page, Paragraph, Span, TableBlock, build_muted_paragraph
from ..cluster_tables import build_cluster_column
from ..formatters import build_numeric_column, build_text_column, format_integer_percent, format_percent
from .order_tables import build_account_column, build_lots_columns, build_order_columns
from .summary_text import describe_missing_rates, format_money

MAX_LISTED_WARNINGS = 8  # on the page; the JSON output contains all warnings


def build_accounts_page(analysis: Analysis, fit: Decomposition, review: MultiAccountReview) -> Page:
    accounts = review.accounts
    failures = [
        Message("{name} is left out. {reason}", name=name, reason=reason)
        for name, reason in review.failures.items()
    ]
    warnings: list[str] = [
        Message("{name}: {message}", name=account.name, message=diagnostic.message)
        for account in accounts
        for diagnostic in account.warnings
    ]
    if len(warnings) > MAX_LISTED_WARNINGS:
        warnings[MAX_LISTED_WARNINGS:] = [
            f"And {len(warnings) - MAX_LISTED_WARNINGS:,} more, which each account's own page shows."
        ]
    breakdowns = [account.breakdown for account in accounts]
    columns = [
        build_text_column("account", [account.name for account in accounts], min_width=12),
        Column(
            "value",
            accounts,
            lambda account: format_money(account.value, account.currency),
            "right",
            3,
            lambda account: account.value,
        ),
        build_numeric_column(
            "volatility",
            [account.forecast_volatility_before if account.is_covered else None for account in accounts],
            format_percent,
        ),
        build_numeric_column(
            "after trades",
            [account.forecast_volatility if account.is_covered else None for account in accounts],
            format_percent,
        ),
        build_cluster_column(
            analysis, fit, [account.largest_trend_label for account in accounts], "largest trend"
        ),
        build_numeric_column(
            "its share", [account.largest_trend_risk_share for account in accounts], format_integer_percent, 1
        ),
        build_numeric_column(
            "trends", [breakdown.effective_trend_count for breakdown in breakdowns], "{:.1f}".format, 2
        ),
        build_numeric_column(
            "worst fall",
            [account.worst_scenario_return if account.is_covered else None for account in accounts],
            format_integer_percent,
        ),
        build_numeric_column("trades", [len(account.trades) for account in accounts], str, 4),
    ]
    if any(account.realized_gains is not None for account in accounts):
        columns.append(
            build_numeric_column("gains", [account.realized_gains for account in accounts], format_money, 4)
        )
    if any(account.coverage < 1 for account in accounts):
        columns.append(
            build_numeric_column("coverage", [account.coverage for account in accounts], format_coverage)
        )
    return [
        Paragraph(Span(summarize_accounts(review), "strong")),
        *(Paragraph(message, bullet=Span("! ", "bad")) for message in failures),
        Heading("Accounts, the riskiest first"),
        TableBlock("book", columns, is_selectable=True),
        build_muted_paragraph(
            "Its share is the largest trend's share of the risk. Trends is the number of equally held trends that "
            "would be as concentrated. The worst fall is the past fall that would cost these holdings most."
        ),
        *map(build_muted_paragraph, generate_account_notes(review)),
        *(Paragraph(message, bullet=Span("! ", "warn")) for message in warnings),
    ]


def generate_account_notes(review: MultiAccountReview) -> Iterator[str]:
    """Yield the meaning of the blank figures, and of the amounts that apply to each account separately."""
    if len(review.ranked_accounts) < len(review.accounts):
        yield f"An account with under {MIN_COVERAGE:.0%} of its value in the data has no rank, and is listed last."
    if review.config.orders.max_gains is not None:
        yield Message("--max-gains caps each account's gains separately.")
    if review.config.orders.capital:
        yield Message("--capital is taken as the value of each account that is given as weights.")


def summarize_accounts(review: MultiAccountReview) -> str:
    """Return the accounts that have no rank, and the range of the others' volatilities before and after the trades."""
    if not (unranked := [account for account in review.accounts if not account.is_covered]):
        return _summarize_ranked_accounts(review.accounts, has_unranked=False)
    entries = [f"{account.name} ({format_coverage(account.coverage)})" for account in unranked]
    unranked_text = (
        f"The data covers too little of {format_count(len(unranked), 'account')} to rank "
        f"{'them' if len(unranked) > 1 else 'it'}: {format_truncated_list(entries, 3)}."
    )
    ranked = review.ranked_accounts
    return (
        f"{unranked_text} {_summarize_ranked_accounts(ranked, has_unranked=True)}"
        if ranked
        else unranked_text
    )


def _summarize_ranked_accounts(accounts: Sequence[AccountSummary], *, has_unranked: bool) -> str:
    """Summarize `accounts`, of which the riskiest is first."""
    riskiest, noun = accounts[0], "ranked account" if has_unranked else "account"
    rates_text = describe_missing_rates(
        sorted({code for account in accounts for code in account.unconverted_currencies})
    )
    trade_count = sum(len(account.trades) for account in accounts)
    max_volatility = format_integer_percent(max(account.forecast_volatility for account in accounts))
    risk_text = f"a volatility of {format_integer_percent(riskiest.forecast_volatility_before)} a year"
    first_sentence, trades_text = (
        f"{riskiest.name} has {risk_text}{rates_text}.",
        format_count(trade_count, "trade"),
    )
    if len(accounts) > 1:
        min_volatility = format_integer_percent(accounts[-1].forecast_volatility_before)
        first_sentence = (
            f"{len(accounts):,} {noun}s. The riskiest is {riskiest.name}, with {risk_text}; "
            f"the safest has {min_volatility}{rates_text}."
        )
    if not trade_count:
        return f"{first_sentence} There are no trades{' in any ranked account' if has_unranked else ''}."
    if len(accounts) > 1:
        return f"{first_sentence} After {trades_text} in all, no {noun} would be above {max_volatility}."
    effect = (
        "leave it at"
        if max_volatility == format_integer_percent(riskiest.forecast_volatility_before)
        else "bring it to"
    )
    return f"{first_sentence} {trades_text} would {effect} {max_volatility}."


def build_account_features_table(
    analysis: Analysis, fit: Decomposition, review: MultiAccountReview
) -> TableBlock:
    """Return a feature table with one row per account, so that the accounts can be clustered and explained too."""
    accounts, breakdowns = review.accounts, [account.breakdown for account in review.accounts]
    columns = [
        build_text_column("account", [account.name for account in accounts]),
        build_numeric_column("value", [account.value for account in accounts]),
        build_numeric_column("volatility", [account.forecast_volatility_before for account in accounts]),
        build_numeric_column(
            "volatility after trades", [account.forecast_volatility for account in accounts]
        ),
        build_numeric_column("worst episode", [account.worst_scenario_return for account in accounts]),
        build_numeric_column(
            "effective trends", [breakdown.effective_trend_count for breakdown in breakdowns]
        ),
        build_numeric_column(
            "largest holding",
            [max(abs(holding.weight) for holding in breakdown.holdings) for breakdown in breakdowns],
        ),
        build_numeric_column("own risk", [breakdown.specific_risk_share for breakdown in breakdowns]),
    ]
    risks = [breakdown.risk_by_trend for breakdown in breakdowns]
    for label in fit.cluster_sizes:
        name = f"risk in {get_cluster_name(analysis, fit, label)}"
        columns.append(build_numeric_column(name, [risk_by_trend.get(label, 0.0) for risk_by_trend in risks]))
    if any(account.coverage < 1 for account in accounts):
        columns.append(build_numeric_column("coverage", [account.coverage for account in accounts]))
    return TableBlock("accounts", columns)


def build_account_orders_table(
    analysis: Analysis, fit: Decomposition, review: MultiAccountReview
) -> TableBlock:
    trade_accounts = [account for account in review.accounts for _ in account.trades]
    trades = [trade for account in review.accounts for trade in account.trades]
    columns = [build_account_column(trades), *build_order_columns(analysis, fit, trades)]
    if any(account.currency for account in trade_accounts):
        columns.append(build_text_column("currency", [account.currency for account in trade_accounts]))
    return TableBlock("trades", [*columns, *build_lots_columns(trades)])

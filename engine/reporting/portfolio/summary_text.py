"""Formats the sentences that summarize a portfolio or a holdings review.

A trend is the common return factor of one cluster. A household is several accounts that are reviewed as one portfolio.
Manual trades come from --sell and --buy, not from the optimizer. `review.is_covered` is true if `review.coverage`, the
fraction of the portfolio that is in the data or in cash, is high enough to estimate its risk.
"""

from collections.abc import Sequence

from ...analysis import Analysis
from ...config.portfolio_config import format_percentage
from ...decomposition import Decomposition
from ...diagnostics import format_count, format_truncated_list
from ...labeling import get_cluster_name
from ...messages import Message
from ...portfolio import HoldingsReview, PortfolioAnalysis, RiskBreakdown, format_coverage
from ..formatters import MISSING_TEXT, format_integer_percent, format_percent

# Risk sources are listed until their shares add up to the threshold or their count reaches the maximum.
RISK_COVERAGE_THRESHOLD, MAX_NAMED_RISK_SOURCES = 0.75, 3
SPECIFIC_RISK_TEXT = "security-specific moves"  # the risk that no trend explains


def format_money(amount: float | None, currency: str = "") -> str:
    """Format `amount` without decimals, or with two if its magnitude is between 0 and 100."""
    if amount is None:
        return MISSING_TEXT
    return f"{amount:z,.{2 if 0 < abs(amount) < 100 else 0}f} {currency}".strip()


def format_holding_counts(holding_count: int, fund_count: int) -> str:
    """Return text such as "12 stocks and 2 funds". `holding_count` includes the funds."""
    counts = {"stock": holding_count - fund_count, "fund": fund_count}
    return " and ".join(format_count(count, noun) for noun, count in counts.items() if count)


def summarize_review(analysis: Analysis, fit: Decomposition, review: HoldingsReview) -> str:
    """Return the volatility of the holdings, its main sources, and the effect of the trades.

    For example: "Your volatility is 21% a year. 58% of it comes from Chips. 12 trades would bring it to 15%."
    """
    before = format_volatility_change(review)[0]
    sources = describe_risk_sources(analysis, fit, review.breakdown_before)
    volatility_text = f"{before} a year{describe_missing_rates(review.unconverted_currencies)}"
    risk_text = f"Your volatility is {volatility_text}."
    if not review.is_covered:
        tickers = format_truncated_list([holding.ticker for holding in review.unmatched_holdings], 3)
        risk_text = (
            f"The data covers only {format_coverage(review.coverage)} of this portfolio, so its risk is unknown: "
            f"add prices for {tickers}. If those behaved like the rest, the volatility would be {volatility_text}."
        )
    missed_target = Message(" ") + review.missed_target_message if review.missed_target_message else ""
    trade_text = review.no_trades_reason or describe_trade_effect(
        review, review.config.orders.deposit_account
    )
    return f"{risk_text} {sources} " + trade_text + missed_target


def describe_missing_rates(currencies: Sequence[str]) -> str:
    """Return the clause that follows a risk figure without the exchange rates of `currencies`, or "" for none."""
    if not currencies:
        return ""
    rates_text = "exchange rates" if len(currencies) > 1 else "exchange rate"
    return f", without the risk of the {rates_text} of {', '.join(currencies)}, which the data lacks"


def describe_risk_sources(
    analysis: Analysis, fit: Decomposition, breakdown: RiskBreakdown, subject: str = "of it "
) -> str:
    """Return the largest sources of risk, for example "58% of it comes from Software, 29% from Chips."."""
    sources = [
        (exposure.risk_share, get_cluster_name(analysis, fit, exposure.label))
        for exposure in breakdown.trend_exposures[:MAX_NAMED_RISK_SOURCES]
    ]
    parts, cumulative_share = list[str](), 0.0
    for risk, name in sorted(
        [*sources, (breakdown.specific_risk_share, SPECIFIC_RISK_TEXT)], key=lambda source: -source[0]
    )[:MAX_NAMED_RISK_SOURCES]:
        parts.append(f"{format_integer_percent(risk)} {'' if parts else f'{subject}comes '}from {name}")
        if (cumulative_share := cumulative_share + risk) >= RISK_COVERAGE_THRESHOLD:
            break
    return ", ".join(parts) + (", before hedges." if round(cumulative_share, 2) > 1 else ".")


def _format_risk_change(before: float, after: float, review: HoldingsReview) -> tuple[str, str]:
    """Format both values as percentages, with a decimal if the change is small or there is a risk target."""
    needs_decimal = review.config.constraints.target_risk or (review.trades and abs(after - before) < 0.02)
    formatter = format_percent if needs_decimal else format_integer_percent
    return formatter(before), formatter(after)


def format_volatility_change(review: HoldingsReview) -> tuple[str, str]:
    """Format the forecast volatility before and after the trades, with the same precision."""
    return _format_risk_change(review.forecast_volatility_before, review.forecast_volatility, review)


def describe_trade_effect(review: HoldingsReview, deposit_account: str | None, subject: str = "it") -> str:
    """Return the trades' effect on the volatility, which `subject` names, and their gains and costs."""
    before, after = format_volatility_change(review)
    trades_text, subject = (
        format_count(len(review.trades), "trade"),
        subject if review.is_covered else "that estimate",
    )
    if review.has_manual_trades:
        trades_text = f"Your {trades_text}" if len(review.trades) > 1 else "Your trade"
    if review.config.objective.goal == "track":
        before, after = _format_risk_change(
            review.profile_before.tracking_error, review.profile.tracking_error, review
        )
        subject = f"your tracking error against {review.benchmark_name}{'' if before == after else f' from {before}'}"
    effect = f"leave {subject} at {after}" if before == after else f"bring {subject} to {after}"
    if review.has_manual_trades and review.config.constraints.target_risk and review.is_covered:
        effect += f", against a target of {format_percentage(review.config.constraints.target_risk)}"
    if deposit := review.config.orders.deposit:
        amount = format_money(abs(deposit), review.currency)
        account_text = f" ({deposit_account})" if review.is_household else ""
        if review.has_manual_trades:  # manual trades need not add up to the deposit
            effect += f", with {amount} {'paid in' if deposit > 0 else 'withdrawn'}{account_text}"
        else:
            effect = f"{'invest' if deposit > 0 else 'raise'} {amount}{account_text} and {effect}"
    return f"{trades_text} would {effect}.{_describe_gains_and_costs(review)}"


def _describe_gains_and_costs(review: HoldingsReview) -> str:
    """Return the realized gains together with the trading costs, which are often much smaller."""
    if review.realized_gains is None or not review.turnover:
        return ""
    outcome = "gains" if review.realized_gains >= 0 else "losses"
    if any(cash_flow.is_tax_exempt for cash_flow in review.cash_flows):
        outcome = f"taxable {outcome}"
    amount = format_money(abs(review.realized_gains), review.currency)
    costs = format_money(sum(trade.cost or 0.0 for trade in review.trades), review.currency)
    subject = "They realise" if len(review.trades) > 1 else "It realises"
    return f" {subject} {outcome} of {amount}, with costs of {costs}."


def describe_cash_flows(portfolio: PortfolioAnalysis, *, show_rate: bool = True) -> str:
    """Return the amounts that the trades sell, buy and cost, and the remaining cash."""
    trades, rate_text = portfolio.trades, f", at {portfolio.config.cost:g} basis points" if show_rate else ""
    cost_text = f"{portfolio.config.cost_rate * sum(trade.weight for trade in trades):.2%} of the portfolio"
    if (remaining_cash := portfolio.remaining_cash) is None:
        return f"They cost {cost_text}{rate_text}."
    totals = {
        side: sum(trade.value or 0 for trade in trades if trade.side == side) for side in ("sell", "buy")
    }
    parts = [f"{side} {format_money(total, portfolio.currency)}" for side, total in totals.items() if total]
    cash_text = (
        f"leave {format_money(remaining_cash, portfolio.currency)} over"
        if remaining_cash >= 0
        else f"take {format_money(-remaining_cash)} from the cash"
    )
    total_cost = sum(trade.cost or 0.0 for trade in trades)
    return (
        f"They {', '.join(parts)} and {cash_text}, "
        f"after costs of {format_money(total_cost)}: {cost_text}{rate_text}."
    )


def summarize_portfolio(portfolio: PortfolioAnalysis) -> str:
    """Return the forecast volatility and the historical return of the portfolio and of its benchmark."""
    profile, benchmark = portfolio.profile, portfolio.profiles.get("benchmark") or portfolio.profiles["equal"]
    tracking_text = (
        f" Tracking error is forecast at {format_percent(profile.tracking_error)}."
        if portfolio.config.objective.goal == "track"
        else ""
    )
    return (
        f"{format_holding_counts(profile.stock_count, profile.fund_count)}, with a forecast volatility of "
        f"{format_percent(profile.forecast_volatility)} a year against "
        f"{format_percent(benchmark.forecast_volatility)} for {portfolio.benchmark_name}"
        f"{describe_missing_rates(portfolio.unconverted_currencies)}.{tracking_text} "
        f"In the past they earned {format_percent(profile.performance.annual_return)} a year against "
        f"{format_percent(benchmark.performance.annual_return)}."
    )

"""Builds the blocks on a holdings review's trades: the orders, their tax lots, and the effect of other turnovers."""

from ...analysis import Analysis
from ...config.portfolio_config import format_percentage
from ...decomposition import Decomposition
from ...diagnostics import format_count
from ...messages import Message
from ...portfolio import (
    HoldingsReview,
)
from ..blocks import (
    Block,
    Heading,
    Page,
    TableBlock,
    build_muted_paragraph,
)
from ..formatters import (
    MISSING_TEXT,
    build_numeric_column,
    format_integer_percent,
    format_percent,
)
from .order_tables import (
    build_household_table,
    build_lots_table,
    build_orders_table,
    has_distinct_lots,
)
from .summary_text import describe_cash_flows, format_money


def build_trade_blocks(analysis: Analysis, fit: Decomposition, review: HoldingsReview) -> Page:
    if not review.trades:
        return []
    tax_note = (
        " Tax is not counted, since the sales have no cost basis."
        if review.realized_gains is None and review.turnover
        else ""
    )
    return [
        Heading(f"{format_count(len(review.trades), 'trade')}{_describe_turnover(review)}"),
        build_muted_paragraph(
            "They are your own, as given."
            if review.has_manual_trades
            else Message("Rule: {rule}", rule=review.rule_description)
        ),
        build_orders_table(analysis, fit, review.trades),
        build_muted_paragraph(
            f"{describe_cash_flows(review)}{tax_note} In the past, the new weights earned "
            f"{format_percent(review.profile.performance.annual_return)} a year, and your current weights "
            f"{format_percent(review.profile_before.performance.annual_return)}."
        ),
        *map(build_muted_paragraph, review.trade_notes),
    ]


def _describe_turnover(review: HoldingsReview) -> str:
    if review.turnover < 0.005:
        return ""
    if review.turnover > 1.005:  # borrowed cash paid for some of the holdings
        return ", selling more than the portfolio's value net of its borrowed cash"
    subject = "the matched holdings" if review.unmatched_weight >= 0.005 else "the portfolio"
    return f", selling {format_integer_percent(review.turnover)} of {subject}"


def build_order_detail_blocks(review: HoldingsReview, max_lot_count: float) -> Page:
    """Return the lots that the sales take, unless they exceed `max_lot_count`, and each account's totals."""
    blocks: list[Block] = []
    if has_distinct_lots(review.trades):
        table = build_lots_table(review.trades)
        blocks.append(Heading("The lots that are sold"))
        if (lot_count := len(table.columns[0].values)) > max_lot_count:
            blocks.append(
                build_muted_paragraph(
                    Message(
                        "There are {count:,}. The exported trades list them, and so does --table lots.",
                        count=lot_count,
                    )
                )
            )
        else:
            blocks.append(table)
    if review.is_household and review.trades and review.value:
        table = build_household_table(review.cash_flows)
        has_deposit = any(cash_flow.deposit for cash_flow in review.cash_flows)
        blocks += [Heading("By account"), table if has_deposit else table.drop_columns("deposit")]
    return blocks


def build_turnover_blocks(review: HoldingsReview) -> Page:
    if not (steps := review.turnover_steps):
        return []
    tracking_column = build_numeric_column(
        "tracking error", [step.tracking_error for step in steps], format_percent
    )
    columns = [
        build_numeric_column("limit", [step.max_turnover for step in steps], format_percentage),
        build_numeric_column("sold", [step.turnover for step in steps], format_percent),
        build_numeric_column(
            "trades",
            [step.trade_count for step in steps],
            lambda count: MISSING_TEXT if count is None else str(count),
        ),
        build_numeric_column("volatility", [step.forecast_volatility for step in steps], format_percent),
        *([tracking_column] if review.config.objective.goal == "track" else []),
        build_numeric_column("past return/yr", [step.annual_return for step in steps], format_percent),
        *(
            []
            if review.realized_gains is None
            else [build_numeric_column("gains", [step.realized_gains for step in steps], format_money)]
        ),
        build_numeric_column(
            "cost",
            [step.cost for step in steps],
            lambda cost: MISSING_TEXT if cost is None else f"{cost:.2%}",
        ),
    ]
    blocks: list[Block] = [
        Heading(
            "What other limits on turnover would do, "
            f"from a volatility of {format_percent(review.forecast_volatility_before)}"
        ),
        TableBlock("turnover", columns),
    ]
    if any(step.turnover is None for step in steps):
        blocks.append(
            build_muted_paragraph("A blank row is too little turnover to get within your other limits.")
        )
    return blocks

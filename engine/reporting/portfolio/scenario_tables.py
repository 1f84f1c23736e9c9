"""Builds the table of a holdings review's stress scenarios.

A trend is the common return factor of one cluster. A stock's "blend" is its weights on the trends, from which its
missing returns are imputed.
"""

from datetime import date

from ...analysis import Analysis
from ...decomposition import Decomposition
from ...diagnostics import format_truncated_list
from ...labeling import get_cluster_name
from ...portfolio import (
    SHOCK_RETURN,
    HistoricalScenario,
    HoldingsReview,
    ShockScenario,
)
from ..blocks import (
    Heading,
    Page,
    TableBlock,
    build_muted_paragraph,
)
from ..formatters import (
    build_numeric_column,
    build_text_column,
    format_integer_percent,
)
from .summary_text import format_money


def build_scenario_blocks(analysis: Analysis, fit: Decomposition, review: HoldingsReview) -> Page:
    """Return the historical and trend shock scenarios, for the current holdings and after any trades."""
    historical_scenarios = review.historical_scenarios
    scenarios: list[HistoricalScenario | ShockScenario] = [*historical_scenarios, *review.shock_scenarios]
    if not scenarios:
        return []
    names = [
        _format_date_range(scenario.start, scenario.end) + (" *" if scenario.imputed_items else "")
        for scenario in historical_scenarios
    ]
    names += [
        f"{get_cluster_name(analysis, fit, scenario.label)} down {-SHOCK_RETURN:.0%}"
        for scenario in review.shock_scenarios
    ]
    columns = [
        build_text_column("if it had been", names, min_width=18),
        build_numeric_column(
            "market",
            [
                *[scenario.benchmark_return for scenario in historical_scenarios],
                *[None] * len(review.shock_scenarios),
            ],
            _format_return,
            2,
        ),
    ]
    sides = [
        ("now", [scenario.return_before for scenario in scenarios], review.gross_value_before),
        ("after", [scenario.return_after for scenario in scenarios], review.gross_value),
    ]
    for title, returns, value in sides[: 2 if review.trades else 1]:
        columns.append(build_numeric_column(title, returns, _format_return))
        if value:
            amounts = [scenario_return * value for scenario_return in returns]
            columns.append(
                build_numeric_column(f"{title}, {review.currency or 'amount'}", amounts, format_money, 1)
            )
    comparison_text = f", and compared with {review.benchmark_name}" if review.has_market_benchmark else ""
    footnote = (
        f"Today's weights are held from each fall's first day to its last{comparison_text}. "
        "When a trend falls, all else moves as it usually does with it."
    )
    if review.unmatched_weight >= 0.005:
        footnote += " Holdings that are not matched are taken to fall like the rest."
    if imputed_items := list(
        dict.fromkeys(item for scenario in historical_scenarios for item in scenario.imputed_items)
    ):
        footnote += (
            " * In part an estimate: blends stand in for the missing prices of "
            f"{format_truncated_list(imputed_items)}."
        )
    return [
        Heading("What a fall would cost"),
        TableBlock("scenarios", columns),
        build_muted_paragraph(footnote),
    ]


def _format_return(value: float | None) -> str:
    """Format `value` as a whole percentage, with a plus sign so that a gain is not read as a cost."""
    return ("+" if value and round(value, 2) > 0 else "") + format_integer_percent(value)


def _format_date_range(start: date, end: date) -> str:
    if (start.year, start.month) == (end.year, end.month):
        return f"{start.day} to {end.day} {end:%b %Y}"
    return f"{start:%b}{'' if start.year == end.year else f' {start.year}'} to {end:%b %Y}"

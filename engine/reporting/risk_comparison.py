"""Presents the return attribution and the change in risk of the user's holdings between two periods.

In the JSON keys, `own` means specific (idiosyncratic) risk or return.
"""

from ..diagnostics import format_truncated_list
from ..monitoring import PeriodComparison
from ..portfolio import MIN_COVERAGE, RiskComparison, format_coverage
from .blocks import Cell, Heading, Page, Paragraph, TableBlock, build_muted_paragraph
from .cluster_tables import build_comparison_title_column, build_comparison_title_span
from .formatters import build_numeric_column, format_integer_percent, format_percent
from .portfolio.summary_text import SPECIFIC_RISK_TEXT, describe_missing_rates

MIN_REPORTED_SHIFT = 0.01  # the smallest change in a cluster's risk share that the summary mentions


def build_risk_comparison_summary(comparison: PeriodComparison, risk_comparison: RiskComparison) -> Paragraph:
    parts: list[Cell] = []
    if attribution := risk_comparison.attribution:
        parts.append(
            f"Today's shares, if held since {attribution.start}, returned {attribution.total_return:+.1%}"
        )
        for label, contribution in list(attribution.by_trend.items())[:2]:
            parts += [
                " and " if len(parts) > 1 else ", including ",
                f"{100 * contribution:+.1f} points from ",
                build_comparison_title_span(comparison, label),
            ]
        parts.append(". ")
    volatility_before = format_percent(risk_comparison.before.volatility)
    volatility_after = format_percent(risk_comparison.after.volatility)
    change_text = (
        f"stays at {volatility_after}"
        if volatility_before == volatility_after
        else f"went from {volatility_before} to {volatility_after}"
    )
    parts.append(
        f"The forecast volatility of your holdings {change_text}"
        f"{describe_missing_rates(risk_comparison.unconverted_currencies)}."
    )
    for label, (share_before, share_after) in list(risk_comparison.risk_shares.items())[:1]:
        if abs(share_after - share_before) >= MIN_REPORTED_SHIFT:
            cluster_title = build_comparison_title_span(comparison, label)
            caveat = "" if comparison.is_refitted else ", with the trends as defined at the earlier date"
            parts += [
                " The share of that risk in ",
                cluster_title,
                f" went from {format_integer_percent(share_before)} to {format_integer_percent(share_after)}{caveat}.",
            ]
    holding_risks = risk_comparison.after.risk_by_item
    if moved_holdings := [mover.item for mover in comparison.moved if mover.item in holding_risks]:
        parts.append(f" Of those that moved, you hold {format_truncated_list(moved_holdings)}.")
    if risk_comparison.coverage < MIN_COVERAGE:
        parts.insert(
            0,
            f"The data covers only {format_coverage(risk_comparison.coverage)} of your holdings, "
            "so this may be far off. ",
        )
    return Paragraph(*parts)


def build_risk_comparison_page(comparison: PeriodComparison, risk_comparison: RiskComparison) -> Page:
    labels, attribution = list(risk_comparison.risk_shares), risk_comparison.attribution
    columns = [
        build_comparison_title_column(comparison, labels),
        build_numeric_column(
            "risk before",
            [share_before for share_before, _ in risk_comparison.risk_shares.values()],
            format_integer_percent,
        ),
        build_numeric_column(
            "risk now",
            [share_after for _, share_after in risk_comparison.risk_shares.values()],
            format_integer_percent,
        ),
    ]
    specific_text = (
        f"{format_integer_percent(risk_comparison.before.specific_risk_share)} of the risk before, "
        f"and {format_integer_percent(risk_comparison.after.specific_risk_share)} now"
    )
    footnote = "Today's weights, under each period's prices and trends."
    if attribution:
        columns.append(
            build_numeric_column(
                "return", [attribution.by_trend.get(label, 0.0) for label in labels], format_percent
            )
        )
        specific_text += f"; and {attribution.specific_return:+.1%} of the return"
        footnote += (
            " The return is of today's shares, had they been held "
            f"from {attribution.start} to {attribution.end}."
        )
    if risk_comparison.excluded_items:
        excluded_text = format_truncated_list(risk_comparison.excluded_items)
        footnote += f" Left out of the risk, for not being in both: {excluded_text}."
    return [
        Heading("Your holdings"),
        TableBlock("risk", columns),
        Paragraph(f"{SPECIFIC_RISK_TEXT.capitalize()}: {specific_text}."),
        build_muted_paragraph(footnote),
    ]


def serialize_risk_comparison(risk_comparison: RiskComparison) -> dict[str, object]:
    """Return the keys that holdings add to the JSON document of a comparison."""
    cluster_records = [
        {"label": label, "before": share_before, "after": share_after}
        for label, (share_before, share_after) in risk_comparison.risk_shares.items()
    ]
    document: dict[str, object] = {
        "risk": {
            "before": risk_comparison.before.volatility,
            "after": risk_comparison.after.volatility,
            "groups": cluster_records,
            "own_before": risk_comparison.before.specific_risk_share,
            "own_after": risk_comparison.after.specific_risk_share,
            "coverage": risk_comparison.coverage,
        }
    }
    if attribution := risk_comparison.attribution:
        document["return"] = {
            "from": attribution.start,
            "to": attribution.end,
            "total": attribution.total_return,
            "by_trend": [
                {"label": label, "return": contribution}
                for label, contribution in attribution.by_trend.items()
            ],
            "own": attribution.specific_return,
        }
    return document

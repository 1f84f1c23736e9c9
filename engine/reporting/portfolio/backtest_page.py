"""Builds the page of a walk-forward backtest."""

from dataclasses import replace

from ...diagnostics import format_count
from ...messages import Message
from ...portfolio import PORTFOLIO_DISPLAY_NAMES, WalkForwardResult, select_tested_and_baseline
from ..blocks import Column, Heading, Page, Paragraph, TableBlock, build_muted_paragraph
from ..formatters import (
    build_numeric_column,
    build_text_column,
    format_integer_percent,
    format_percent,
    format_three_decimals,
    format_two_decimals,
)
from .portfolio_blocks import build_performance_columns, build_value_chart, build_warning_paragraphs

# More curves than these would obscure each other.
PLOTTED_PORTFOLIOS = ("traded", "held", "trends", "sectors", "benchmark", "equal")
BASELINE_PORTFOLIO_NOTICE = "These are new portfolios, built on each grouping without your holdings."


def build_backtest_page(result: WalkForwardResult) -> Page:
    return [
        *build_backtest_summary(result),
        *_build_performance_blocks(result),
        *_build_baseline_blocks(result),
        *_build_note_blocks(result),
    ]


def build_holdings_backtest_page(result: WalkForwardResult) -> Page:
    """Return the backtest page without the comparison of baseline clusterings, for a client's report."""
    result = replace(result, notes=tuple(note for note in result.notes if note not in result.baseline_notes))
    return [*build_backtest_summary(result), *_build_performance_blocks(result), *_build_note_blocks(result)]


def build_backtest_summary(result: WalkForwardResult) -> Page:
    sentences = result.portfolio_conclusion if result.has_holdings else result.conclusion
    return [
        Heading(f"Tested from {result.dates[0]} to {result.dates[-1]}, each time knowing only the past"),
        *(Paragraph(sentence, bullet="• ") for sentence in sentences),
        *build_warning_paragraphs(result.warnings),
    ]


def _build_performance_table(
    result: WalkForwardResult, table_name: str, portfolio_keys: list[str]
) -> TableBlock:
    portfolios = [result.portfolios[key] for key in portfolio_keys]
    names = PORTFOLIO_DISPLAY_NAMES | {"benchmark": result.benchmark_name}
    columns = [
        build_text_column("portfolio", [names[key] for key in portfolio_keys], min_width=16),
        build_numeric_column(
            "forecast", [portfolio.forecast_volatility for portfolio in portfolios], format_percent
        ),
        *build_performance_columns([portfolio.performance for portfolio in portfolios]),
        build_numeric_column(
            "turnover", [portfolio.turnover for portfolio in portfolios], format_integer_percent, 1
        ),
        build_numeric_column(
            "tracking error", [portfolio.tracking_error for portfolio in portfolios], format_percent, 3
        ),
    ]
    return TableBlock(table_name, columns)


def _build_performance_blocks(result: WalkForwardResult) -> Page:
    windows, (tested_key, baseline_key) = result.windows, select_tested_and_baseline(result.portfolios)
    portfolio_keys = [
        key for key in result.portfolios if not (result.has_holdings and key in result.clustering_scores)
    ]
    tested_portfolio = result.portfolios[tested_key]
    window_columns = [
        _build_window_start_column(result),
        build_numeric_column(
            "forecast", [window.forecast_volatilities[tested_key] for window in windows], format_percent
        ),
        build_numeric_column("volatility", tested_portfolio.window_volatilities, format_percent),
        build_numeric_column("return", tested_portfolio.window_returns, format_percent),
        build_numeric_column(
            f"{baseline_key} volatility", result.portfolios[baseline_key].window_volatilities, format_percent
        ),
        build_numeric_column(
            f"{baseline_key} return", result.portfolios[baseline_key].window_returns, format_percent
        ),
    ]
    return [
        Heading("Risk and return over those years"),
        build_muted_paragraph(Message("Rule: {rule}", rule=result.rule_description)),
        _build_performance_table(result, "portfolios", portfolio_keys),
        build_muted_paragraph(
            f"{format_count(len(windows), 'window')}, each with its own groups, "
            f"fitted on {result.train_periods:,} dates and tested on the next {result.test_periods:,}. "
            f"Each amount traded costs {result.cost_bps:g} basis points. "
            f"Tracking error is against {result.benchmark_name}."
        ),
        Paragraph(""),
        build_value_chart(
            result.dates,
            {key: result.portfolios[key].equity_curve for key in PLOTTED_PORTFOLIOS if key in portfolio_keys},
            result.benchmark_name,
        ),
        Heading("Risk and return by window"),
        TableBlock("risk by window", window_columns),
    ]


def _build_window_start_column(result: WalkForwardResult) -> Column:
    return build_text_column(
        "tested from", [str(window.train_end) for window in result.windows], min_width=10
    )


def _build_note_blocks(result: WalkForwardResult) -> Page:
    return [
        Heading("Delistings and notes"),
        *(Paragraph(note, bullet="• ") for note in (result.delisting_note, *result.notes)),
    ]


def _build_baseline_blocks(result: WalkForwardResult) -> Page:
    scores, windows = list(result.clustering_scores.values()), result.windows
    score_columns = [
        build_text_column(
            "grouping", [PORTFOLIO_DISPLAY_NAMES[name] for name in result.clustering_scores], min_width=12
        ),
        build_numeric_column(
            "explained", [score.explained_variance_gain for score in scores], format_three_decimals
        ),
        build_numeric_column("separation", [score.separation for score in scores], format_three_decimals),
        build_numeric_column("stability", [score.stability for score in scores], format_two_decimals),
        build_numeric_column(
            "largest group", [score.largest_cluster_share for score in scores], format_integer_percent
        ),
    ]
    separation_columns = [
        _build_window_start_column(result),
        build_text_column("to", [str(window.test_end) for window in windows], 1, min_width=10),
        build_numeric_column("k", [window.k for window in windows], str),
        build_numeric_column("series", [len(window.items) for window in windows], "{:,}".format),
        *(
            build_numeric_column(name, [window.separation[name] for window in windows], format_three_decimals)
            for name in result.clustering_scores
        ),
    ]
    baseline_blocks: Page = []
    if result.has_holdings:
        baseline_blocks = [
            *(Paragraph(sentence, bullet="• ") for sentence in result.clustering_conclusion),
            _build_performance_table(
                result,
                "rival portfolios",
                [name for name in result.clustering_scores if name in result.portfolios],
            ),
            build_muted_paragraph(BASELINE_PORTFOLIO_NOTICE),
        ]
    return [
        Heading("The trends against rival groupings"),
        *baseline_blocks,
        TableBlock("groupings", score_columns),
        build_muted_paragraph(
            "Explained is the share of a stock's moves in the test window that its blend of the groups accounts for, "
            "beyond the market. "
            "Separation is the mean test-window correlation within groups, less that between groups. Stability "
            "is the adjusted Rand index from one window to the next."
        ),
        Heading("Separation by window"),
        TableBlock("windows", separation_columns),
    ]

"""Builds the tables and charts that the portfolio pages share.

Released headers are those that earlier versions exported; they must not change.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ...analysis import Analysis
from ...dataset import Diagnostic
from ...decomposition import Decomposition
from ...portfolio import (
    PORTFOLIO_DISPLAY_NAMES,
    TAIL_PROBABILITY,
    Exposure,
    HoldingRisk,
    PerformanceMetrics,
    PortfolioAnalysis,
    WorstPeriod,
)
from ..blocks import (
    Chart,
    Column,
    Heading,
    Page,
    Paragraph,
    Span,
    TableBlock,
    Trace,
    build_muted_paragraph,
    get_cluster_style,
)
from ..cluster_tables import build_cluster_column
from ..formatters import (
    build_numeric_column,
    build_text_column,
    draw_bar,
    format_percent,
    format_two_decimals,
)
from .order_tables import build_security_columns

VALUE_CHART_HEIGHT = 14
EXPOSURE_BAR_WIDTH = 14


def build_positions_table(analysis: Analysis, fit: Decomposition, portfolio: PortfolioAnalysis) -> TableBlock:
    positions = portfolio.positions
    return TableBlock(
        "portfolio",
        [
            *build_stock_columns(analysis, fit, positions),
            build_numeric_column(
                "typicality", [position.cluster_correlation for position in positions], format_two_decimals, 6
            ),
            build_numeric_column(
                "volatility", [position.volatility for position in positions], format_percent, 1
            ),
            build_numeric_column(
                "Sharpe", [position.sharpe_ratio for position in positions], format_two_decimals, 6
            ),
        ],
    )


def build_stock_columns(
    analysis: Analysis, fit: Decomposition, positions: Sequence[HoldingRisk]
) -> list[Column]:
    sector_columns = (
        [build_text_column("sector", [position.sector for position in positions], 5, min_width=14)]
        if analysis.preprocessed.sectors
        else []
    )
    return [
        *build_security_columns(analysis, positions),
        build_cluster_column(analysis, fit, [position.label for position in positions]),
        *sector_columns,
        build_numeric_column("weight", [position.weight for position in positions], format_percent),
        build_numeric_column("risk", [position.risk_share for position in positions], format_percent),
    ]


def build_exposure_columns(exposures: Sequence[Exposure]) -> list[Column]:
    max_risk_share = max([*[exposure.risk_share for exposure in exposures], 1e-9])

    def format_risk_cell(exposure: Exposure) -> Span:
        bar = draw_bar(exposure.risk_share / max_risk_share, EXPOSURE_BAR_WIDTH)
        text = f"{format_percent(exposure.risk_share):>6} {bar}"
        return Span(text, get_cluster_style(exposure.label))

    return [
        build_numeric_column("stocks", [exposure.holding_count for exposure in exposures], str),
        build_numeric_column("weight", [exposure.weight for exposure in exposures], format_percent),
        Column(
            "share of risk",
            exposures,
            format_risk_cell,
            exporter=lambda exposure: exposure.risk_share,
            is_monospace=True,
        ),
    ]


def build_performance_columns(performances: Sequence[PerformanceMetrics]) -> list[Column]:
    return [
        build_numeric_column(
            "volatility", [performance.volatility for performance in performances], format_percent
        ),
        build_numeric_column(
            "return/yr", [performance.annual_return for performance in performances], format_percent
        ),
        build_numeric_column(
            "drawdown", [performance.max_drawdown for performance in performances], format_percent
        ),
        build_numeric_column(
            "shortfall", [performance.expected_shortfall for performance in performances], format_percent, 2
        ),
        build_numeric_column(
            "Sharpe", [performance.sharpe_ratio for performance in performances], format_two_decimals, 1
        ),
    ]


def build_forecast_blocks(portfolio: PortfolioAnalysis) -> Page:
    profiles = list(portfolio.profiles.values())
    columns = [
        _build_portfolio_name_column(portfolio),
        build_numeric_column("stocks", [profile.stock_count for profile in profiles], "{:,}".format),
        build_numeric_column(
            "volatility", [profile.forecast_volatility for profile in profiles], format_percent
        ),
        build_numeric_column("beta", [profile.beta for profile in profiles], format_two_decimals),
        build_numeric_column(
            "tracking error", [profile.tracking_error for profile in profiles], format_percent
        ),
    ]
    title = f"Forecast risk; beta and tracking error are against {portfolio.benchmark_name}"
    return [Heading(title), TableBlock("forecasts", columns)]


def build_historical_blocks(portfolio: PortfolioAnalysis) -> Page:
    columns = [
        _build_portfolio_name_column(portfolio),
        *build_performance_columns([profile.performance for profile in portfolio.profiles.values()]),
    ]
    return [
        Heading(f"The past, from {portfolio.dates[0]} to {portfolio.dates[-1]}"),
        TableBlock("before and after" if "held" in portfolio.profiles else "comparison", columns),
        build_muted_paragraph(
            f"Shortfall is the mean loss in the worst {TAIL_PROBABILITY:.0%} of the periods."
        ),
    ]


def _build_portfolio_name_column(portfolio: PortfolioAnalysis) -> Column:
    names = PORTFOLIO_DISPLAY_NAMES | {"benchmark": portfolio.benchmark_name}
    return build_text_column("portfolio", [names[key] for key in portfolio.profiles], min_width=12)


def build_worst_periods_table(periods_by_portfolio: Mapping[str, Sequence[WorstPeriod]]) -> TableBlock:
    periods = [period for portfolio_periods in periods_by_portfolio.values() for period in portfolio_periods]
    columns = [
        build_text_column(
            "weights",
            [name for name, portfolio_periods in periods_by_portfolio.items() for _ in portfolio_periods],
            min_width=12,
        ),
        build_text_column("worst", [period.horizon for period in periods]),
        build_text_column("from", [str(period.start) for period in periods], min_width=10),
        build_text_column("to", [str(period.end) for period in periods], min_width=10),
        build_numeric_column("portfolio", [period.portfolio_return for period in periods], format_percent),
        build_numeric_column("benchmark", [period.benchmark_return for period in periods], format_percent),
    ]
    return TableBlock("worst periods", columns)


def build_value_chart(dates: np.ndarray, curves: Mapping[str, np.ndarray], benchmark_name: str) -> Chart:
    names = PORTFOLIO_DISPLAY_NAMES | {"benchmark": benchmark_name}
    traces = [
        Trace(names[key], dates, curve, get_cluster_style(index))
        for index, (key, curve) in enumerate(curves.items())
    ]
    # The traces are reversed so that the first curve is drawn on top.
    return Chart("Value of 1 invested", traces[::-1], height=VALUE_CHART_HEIGHT)


def relabel_columns(page: Page, portfolio: PortfolioAnalysis) -> Page:
    """Return `page` with headers that name the benchmark, and that do not count funds as stocks.

    If the benchmark is mostly the user's own holdings, the columns that would present it as the market are dropped.
    The headers of exported tables are released, so exports use the tables as they were built.
    """
    benchmark_header = portfolio.benchmark_item or "equal weights"
    headers = {"market": benchmark_header, "benchmark": benchmark_header}
    dropped_names = [] if portfolio.has_market_benchmark else ["market", "benchmark"]
    if portfolio.benchmark_item:
        headers["beta"] = f"beta to {portfolio.benchmark_item}"
    if any(profile.fund_count for profile in portfolio.profiles.values()):
        headers["stocks"] = "holdings"
    return [
        rename_columns(block.drop_columns(*dropped_names), headers)
        if isinstance(block, TableBlock)
        else block
        for block in page
    ]


def rename_columns(table: TableBlock, headers: Mapping[str, str]) -> TableBlock:
    """Return `table` with each column whose name is a key of `headers` renamed to its value."""
    return replace(
        table,
        columns=[replace(column, name=headers.get(column.name, column.name)) for column in table.columns],
    )


def build_warning_paragraphs(warnings: Sequence[Diagnostic]) -> Page:
    return [Paragraph(diagnostic.message, bullet=Span("! ", "warn")) for diagnostic in warnings]

"""The `report` command, which writes one self-contained HTML file for a client or a committee."""

from dataclasses import dataclass, replace

from ...analysis import Analysis
from ...dataset import Diagnostic
from ...errors import TrendtuiError
from ...messages import Message
from ...pipeline.stages import ensure_clustered, ensure_explained, ensure_model_selected
from ...portfolio import HoldingsReview, WalkForwardResult, validate_portfolio_config
from ...progress import ProgressMonitor
from .. import backtest, compare, misfits, portfolio, timeline
from ..result import CommandResult
from .full import render_report
from .report_data import ReportData
from .reproduction import format_report_commands


@dataclass(frozen=True, eq=False)
class ReportResult(CommandResult[bytes]):
    """A report, whose `value` is its HTML."""

    # On the holdings, for the author: a client's two pages omit some of them.
    warnings: tuple[Diagnostic, ...] = ()


def prepare_command(analysis: Analysis, monitor: ProgressMonitor, earlier: Analysis | None = None) -> None:
    if analysis.config.refit and earlier is None:
        raise TrendtuiError(
            Message("--refit applies to the groups of an earlier analysis. Pass --since too.")
        )
    if analysis.preprocessed.panel:
        validate_portfolio_config(analysis, monitor)


def compute_result(
    analysis: Analysis, monitor: ProgressMonitor, earlier: Analysis | None = None
) -> ReportResult:
    if earlier is None:
        return generate_report(ReportData(analysis), monitor)
    compare_result = compare.compute_result(analysis, monitor, earlier)
    return generate_report(ReportData(compare_result.analysis, compare_result=compare_result), monitor)


def generate_report(report_data: ReportData, monitor: ProgressMonitor) -> ReportResult:
    """Compute the results that `report_data` lacks, and return the HTML as bytes. The app passes those it has."""
    analysis, is_brief = ensure_clustered(report_data.analysis, monitor), report_data.analysis.config.brief
    # A report on holdings has no sections on the other stocks, and a client's two pages have no backtest.
    has_recommendation = bool(analysis.selected_fit.clusters and analysis.preprocessed.panel)
    has_holdings = has_recommendation and bool(analysis.config.portfolio.accounts.holdings)
    if not (is_brief or has_holdings):
        analysis = ensure_model_selected(analysis, monitor)
        analysis = ensure_explained(analysis, analysis.selected_fit, monitor)
    report_data = replace(report_data, analysis=analysis)
    if not analysis.preprocessed.panel:
        earlier = report_data.compare_result.earlier if report_data.compare_result else None
        size_history_chart = timeline.build_size_history_chart(analysis, monitor, earlier)
        report_data = replace(report_data, size_history_chart=size_history_chart)
    if has_recommendation:
        report_data = replace(report_data, recommendation=portfolio.compute_result(analysis, monitor).value)
        if not (is_brief and isinstance(report_data.recommendation, HoldingsReview)):
            report_data = replace(
                report_data, backtest=report_data.backtest or _try_backtest(analysis, monitor)
            )
    if analysis.selected_fit.clusters and not (has_holdings or (is_brief and has_recommendation)):
        report_data = replace(report_data, misfits_result=_try_outlier_detection(analysis, monitor))
    html = render_report(report_data, format_report_commands(report_data), monitor)
    config = replace(analysis.config, brief=False)  # --brief applies to this report only, and is not saved
    warnings = (
        report_data.recommendation.warnings if isinstance(report_data.recommendation, HoldingsReview) else ()
    )
    return ReportResult(replace(analysis, config=config), html.encode(), warnings)


def _try_backtest(analysis: Analysis, monitor: ProgressMonitor) -> WalkForwardResult | str:
    """Return the backtest, or a sentence that explains its absence.

    Trades are backtested whenever the history allows. A new portfolio is backtested only with `--train` or `--test`,
    and a failure is then an error.
    """
    portfolio_config = analysis.config.portfolio
    is_requested = bool(portfolio_config.backtest.train or portfolio_config.backtest.test)
    if not (is_requested or portfolio_config.accounts.holdings):
        return "The backtest walks it forward on days that it has not seen."
    try:
        return backtest.compute_backtest(analysis, monitor)
    except TrendtuiError as error:
        if is_requested:
            raise
        return error.message


def _try_outlier_detection(analysis: Analysis, monitor: ProgressMonitor) -> misfits.MisfitsResult | str:
    try:
        return misfits.compute_result(analysis, monitor)
    except TrendtuiError as error:  # a history too short for outlier detection still gets the other sections
        return error.message

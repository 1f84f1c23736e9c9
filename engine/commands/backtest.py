"""The `backtest` command, which evaluates the portfolio and the clusters out of sample."""

from dataclasses import replace
from typing import Any

import pandas as pd

from ..analysis import Analysis
from ..dataset import Diagnostic
from ..errors import TrendtuiError
from ..messages import Message
from ..portfolio import WalkForwardResult, run_backtest
from ..preprocessing import FilterColumns
from ..progress import ProgressMonitor
from ..reporting import dataset_summary
from ..reporting.blocks import Page
from ..reporting.json_schema import to_record, to_records
from ..reporting.portfolio import build_backtest_page, build_holdings_backtest_page
from .result import CommandResult


def prepare_command(analysis: Analysis, monitor: ProgressMonitor) -> None:
    """Reject an explicit `--use` or `--labels`. Values from a saved analysis only cause a warning."""
    if {"use", "labels"} & analysis.config.explicit_options:
        raise TrendtuiError(
            Message(
                "The backtest finds its groups afresh in each window, so --use and --labels do not apply. "
                "Choose with --method and -k, and give your own groups as the sector column of --info."
            )
        )


def compute_result(analysis: Analysis, monitor: ProgressMonitor) -> "BacktestResult":
    return BacktestResult(analysis, compute_backtest(analysis, monitor))


def compute_backtest(analysis: Analysis, monitor: ProgressMonitor) -> WalkForwardResult:
    """Return the backtest, with a statement of how each window applied the filter."""
    result = run_backtest(analysis, monitor)
    if not (item_filter := analysis.config.settings.where):
        return result
    columns, notes, warnings = FilterColumns(analysis.dataset), [], []
    names = dict.fromkeys(condition.column for condition in item_filter.conditions)
    if computed_names := [name for name in names if name in columns.price_feature_names]:
        counts = [len(window.items) for window in result.windows]
        notes.append(
            Message(
                "--where measures {names} on each window's training days alone, and selects {count} stocks.",
                names=", ".join(computed_names),
                count=" to ".join(f"{count:,}" for count in sorted({min(counts), max(counts)})),
            )
        )
    if undated_names := [name for name in names if name not in (*computed_names, columns.id_name)]:
        template = (
            "--where uses the same {names} in every window, because --info has no history. "
            "If that was not known at the time, the result has look-ahead bias."
        )
        warnings.append(Diagnostic("suspicious", Message(template, names=", ".join(undated_names))))
    if result.has_holdings:
        template = "A window tests only the holdings that match --where in it."
        warnings.append(Diagnostic("unmatched", Message(template)))
    return replace(result, notes=(*notes, *result.notes), warnings=(*warnings, *result.warnings))


class BacktestResult(CommandResult[WalkForwardResult]):
    default_table = "groupings"
    has_clustering = False

    def build_page(self) -> Page:
        return build_backtest_page(self.value)

    def build_collapsed_page(self) -> tuple[Page, str] | None:
        return (
            (build_holdings_backtest_page(self.value), "rival groupings") if self.value.has_holdings else None
        )

    def to_record(self) -> dict[str, Any]:
        return {
            "groupings": self._build_clustering_records(),
            "portfolios": self._build_portfolio_records(),
            "windows": to_records(self.value.windows),
            "train": self.value.train_periods,
            "test": self.value.test_periods,
            "rule": self.value.rule_description,
            "benchmark": self.value.benchmark_name,
            "cost": self.value.cost_bps,
            "conclusion": self.value.conclusion,
            "delisting": self.value.delisting_note,
            "notes": self.value.notes,
            "dates": self.value.dates,
            "curves": self._get_equity_curves(),
            "warnings": dataset_summary.list_warning_messages(self.value.warnings),
        }

    def to_frames(self) -> dict[str, pd.DataFrame]:
        dates = pd.DatetimeIndex(self.value.dates, name="date").as_unit("us")
        return {
            "portfolios": pd.DataFrame.from_dict(self._build_portfolio_records(), orient="index"),
            "groupings": pd.DataFrame.from_dict(self._build_clustering_records(), orient="index"),
            "curves": pd.DataFrame(self._get_equity_curves(), dates),
        }

    def format_heading(self) -> str:
        """Return only the dataset's name and filter, because each window has its own dates and stocks."""
        return self.analysis.dataset.name + dataset_summary.format_filter_suffix(self.analysis.preprocessed)

    def format_selection(self) -> str:
        item_filter = self.analysis.config.settings.where
        return f"each window's stocks where {item_filter}" if item_filter else ""

    def get_diagnostics(self) -> tuple[Diagnostic, ...]:
        """Return only the dataset's diagnostics, because each window is preprocessed separately."""
        return self.analysis.dataset.diagnostics

    def _build_portfolio_records(self) -> dict[str, dict[str, Any]]:
        return {
            name: to_record(track.performance)
            | {
                "forecast_volatility": track.forecast_volatility,
                "tracking_error": track.tracking_error,
                "turnover": track.turnover,
            }
            for name, track in self.value.portfolios.items()
        }

    def _build_clustering_records(self) -> dict[str, dict[str, Any]]:
        portfolios = self._build_portfolio_records()
        return {
            name: to_record(score) | portfolios.get(name, {})
            for name, score in self.value.clustering_scores.items()
        }

    def _get_equity_curves(self) -> dict[str, Any]:
        return {name: track.equity_curve for name, track in self.value.portfolios.items()}

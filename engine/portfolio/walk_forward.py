"""The walk-forward backtest: out-of-sample scores of the portfolio and the clusters against baselines."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np

from ..config import ClusteringConfig, PortfolioConfig
from ..dataset import Dataset, Diagnostic
from ..diagnostics import build_list_diagnostics, format_count, format_truncated_list
from ..errors import TrendtuiError
from ..io import Holdings, infer_periods_per_year
from ..messages import Message
from ..parallel import map_in_processes
from ..preprocessing import select_uniform_frequency
from ..progress import NULL_MONITOR, ProgressMonitor
from .account_builder import MIN_COVERAGE, compute_coverage, format_coverage
from .backtest_conclusions import summarize_clusterings, summarize_portfolios
from .backtest_scores import PORTFOLIO_DISPLAY_NAMES, OutOfSampleScore, TrackRecord
from .backtest_windows import (
    DEFAULT_TRAIN_YEARS,
    BacktestWindow,
    build_window_schedule,
    evaluate_window,
    fit_window,
    get_window_cache,
)

DELISTING_NOTE = (
    "Each window uses the stocks with prices throughout its training days, whatever became of them later. "
    "One that stops trading in the test is sold at its last price, held as cash until the next window, and "
    "left out of that window's separation. A loss after its last price goes unseen, as do stocks that the "
    "file lacks."
)
UNTESTED_CLUSTERING_WARNING = Diagnostic(
    "excluded",
    "This does not test the grouping that you chose: each window takes the groups that it suggests.",
)
UNTESTED_TRADES_WARNING = Diagnostic(
    "excluded",
    "This does not test today's trades: those of the past have no edits, deposit or cap on gains.",
)
WEIGHT_RESET_NOTE = (
    "Each window starts again from today's weights, and either holds them or makes that day's trades."
)
MIN_RELIABLE_WINDOWS = 4  # with fewer, a note warns of sampling error
MAX_CONCURRENT_CELLS = 30_000_000  # stocks × periods, summed over concurrent windows; it bounds the memory


@dataclass(frozen=True, eq=False)
class WalkForwardResult:
    """The result of a backtest. `clustering_scores` and `portfolios` have keys of `PORTFOLIO_DISPLAY_NAMES`."""

    clustering_scores: dict[str, OutOfSampleScore]
    portfolios: dict[str, TrackRecord]
    dates: np.ndarray
    windows: tuple[BacktestWindow, ...]
    train_periods: int
    test_periods: int
    rule_description: str
    benchmark_name: str  # what the tracking errors are measured against
    cost_bps: float  # basis points of each amount traded
    portfolio_conclusion: tuple[str, ...]  # one sentence or two per entry
    clustering_conclusion: tuple[str, ...]
    notes: tuple[str, ...]
    baseline_notes: tuple[str, ...]  # those of `notes` that are about the baseline clusterings
    warnings: tuple[Diagnostic, ...]  # what was not tested, and problems with the holdings
    delisting_note: str = DELISTING_NOTE

    @property
    def conclusion(self) -> tuple[str, ...]:
        return self.portfolio_conclusion + self.clustering_conclusion

    @property
    def max_weight(self) -> float:
        """The stock cap of the last window, which `max_group` and `rule_description` also describe."""
        return self.windows[-1].caps[0]

    @property
    def max_group(self) -> float:
        return self.windows[-1].caps[1]

    @property
    def has_holdings(self) -> bool:
        return "traded" in self.portfolios


def run_walk_forward(
    dataset: Dataset,
    settings: ClusteringConfig,
    config: PortfolioConfig,
    monitor: ProgressMonitor = NULL_MONITOR,
    holdings: Holdings | None = None,
) -> WalkForwardResult:
    """Backtest the clustering that trendtui selects by default for `settings`, and its baselines.

    Each window's universe, k, clusters and weights depend only on its training period. A window that raises
    `TrendtuiError` is skipped with a warning. If all do, the last error is raised.
    """
    if dataset.series is None:
        raise TrendtuiError(
            f"{dataset.name} is a table of features. A backtest needs prices or returns over time."
        )
    dates = dataset.series.index.to_numpy().astype("datetime64[D]")
    start_date, end_date = np.datetime64(settings.start or date.min), np.datetime64(settings.end or date.max)
    dates = dates[(dates >= start_date) & (dates <= end_date)]
    uniform_rows, frequency_diagnostics = select_uniform_frequency(dates)
    dates = dates[uniform_rows]
    periods_per_year = infer_periods_per_year(dates)
    schedule = build_window_schedule(len(dates) - 1, periods_per_year, config)

    currency = config.accounts.currency or ""
    window_cache = get_window_cache(dataset, (settings, currency), schedule)

    def run_window(split: tuple[int, int, int]) -> BacktestWindow | TrendtuiError:
        window_dates = tuple(dates[list(split)].tolist())
        try:
            fitted_window = (window_cache or {}).get(window_dates) or fit_window(
                dataset, settings, currency, window_dates, monitor.create_silent_monitor()
            )
            if window_cache is not None:
                window_cache[window_dates] = fitted_window
            return evaluate_window(fitted_window, config, holdings, monitor.create_silent_monitor())
        except TrendtuiError as error:  # early windows of an unbalanced panel may have too few stocks
            return error

    splits = schedule.split_indices
    batch_size = max(1, MAX_CONCURRENT_CELLS // (len(dataset.items) * schedule.train_periods))
    outcomes: list[BacktestWindow | TrendtuiError] = []
    monitor.report_progress("Backtesting", 0, len(splits))
    for batch_start in range(0, len(splits), batch_size):
        for outcome in map_in_processes(run_window, splits[batch_start : batch_start + batch_size]):
            outcomes.append(outcome)
            monitor.report_progress("Backtesting", len(outcomes), len(splits))
    windows = [outcome for outcome in outcomes if isinstance(outcome, BacktestWindow)]
    errors = [outcome for outcome in outcomes if isinstance(outcome, TrendtuiError)]
    if not windows:
        raise errors[-1]

    clustering_names = [
        name for name in PORTFOLIO_DISPLAY_NAMES if all(name in window.labels for window in windows)
    ]
    clustering_scores = {name: OutOfSampleScore(windows, name) for name in clustering_names}
    portfolio_names = [
        name for name in PORTFOLIO_DISPLAY_NAMES if all(name in window.weights for window in windows)
    ]
    portfolios = {
        name: TrackRecord(windows, name, config.cost_rate, periods_per_year) for name in portfolio_names
    }
    # A window without a benchmark series makes the equally weighted portfolio the benchmark of all.
    benchmark_name = " or ".join(
        dict.fromkeys(window.benchmark_name for window in windows)
        if "benchmark" in portfolios
        else [PORTFOLIO_DISPLAY_NAMES["equal"]]
    )
    baseline_notes = tuple(_generate_baseline_notes(windows, clustering_names, portfolio_names))
    notes = [diagnostic.message for diagnostic in frequency_diagnostics] + list(
        _generate_backtest_notes(windows)
    )
    if holdings:
        notes += [
            WEIGHT_RESET_NOTE,
            *(diagnostic.message for diagnostic in holdings.diagnostics if not diagnostic.is_warning),
        ]
    if config.backtest.train is None and schedule.train_periods < DEFAULT_TRAIN_YEARS * round(
        periods_per_year
    ):
        notes.append(
            f"The history is short, so training takes {schedule.train_periods} rows instead of three years."
        )
    warnings = list(_generate_holdings_warnings(windows, holdings)) if holdings else []
    coverage = compute_coverage(holdings, dataset.items) if holdings else 1.0
    if coverage < MIN_COVERAGE:
        message = (
            f"The data covers only {format_coverage(coverage)} of your holdings, and the rest is not tested."
        )
        warnings.insert(0, Diagnostic("unmatched", message))
    elif config.constraints.target_risk and (
        missed_count := sum(not window.is_target_met for window in windows)
    ):
        windows_text = format_count(len(windows), "window")
        message = f"Your limits kept the target risk out of reach in {missed_count} of {windows_text}."
        warnings.append(Diagnostic("excluded", message))
    if errors:
        message = Message(
            "Skipped {skipped} of {window_count}. In the last of them: {reason}",
            skipped=format_count(len(errors), "window"),
            window_count=len(splits),
            reason=errors[-1].message,
        )
        warnings.append(Diagnostic("excluded", message))
    return WalkForwardResult(
        clustering_scores=clustering_scores,
        portfolios=portfolios,
        dates=_select_test_dates(dates, windows),
        windows=tuple(windows),
        train_periods=schedule.train_periods,
        test_periods=schedule.test_periods,
        rule_description=windows[-1].rule_description,
        benchmark_name=benchmark_name,
        cost_bps=config.cost,
        portfolio_conclusion=tuple(summarize_portfolios(config.objective.goal, portfolios, benchmark_name)),
        clustering_conclusion=tuple(summarize_clusterings(clustering_scores)),
        notes=(*baseline_notes, *notes),
        baseline_notes=baseline_notes,
        warnings=tuple(warnings),
    )


def _select_test_dates(dates: np.ndarray, windows: Sequence[BacktestWindow]) -> np.ndarray:
    """Return the first purchase date, followed by the end date of every tested period."""
    is_test_date = dates == np.datetime64(windows[0].train_end)
    for window in windows:
        is_test_date |= (dates > np.datetime64(window.train_end)) & (dates <= np.datetime64(window.test_end))
    return dates[is_test_date]


def _generate_baseline_notes(
    windows: Sequence[BacktestWindow], clustering_names: list[str], portfolio_names: list[str]
) -> Iterator[str]:
    if "sectors" not in clustering_names:
        yield Message("There are no sectors to compare with. Give them with --info.")
    elif no_sector_count := int((windows[-1].labels["sectors"] < 0).sum()):
        yield f"The sectors' separation leaves out {format_count(no_sector_count, 'stock')} without a sector."
    if infeasible_names := [
        PORTFOLIO_DISPLAY_NAMES[name] for name in clustering_names if name not in portfolio_names
    ]:
        yield (
            f"There is no portfolio by {format_truncated_list(infeasible_names)}: "
            "those groups cannot always meet your limits."
        )


def _generate_backtest_notes(windows: Sequence[BacktestWindow]) -> Iterator[str]:
    max_weight, max_group = np.max([window.caps for window in windows], axis=0)
    if any(window.caps != windows[0].caps for window in windows):
        yield f"Default caps loosened to fit some windows, up to {max_weight:.0%} a stock and {max_group:.0%} a group."
    if delisted_count := sum(window.delisted_count for window in windows):
        yield f"{format_count(delisted_count, 'stock')} stopped trading during a test."
    for window in windows:
        yield from (
            f"In the test to {window.test_end}: " + diagnostic.message
            for diagnostic in window.jump_diagnostics
        )
    if len(windows) < MIN_RELIABLE_WINDOWS:
        yield f"With only {format_count(len(windows), 'test window')}, luck weighs heavily in these figures."


def _generate_holdings_warnings(
    windows: Sequence[BacktestWindow], holdings: Holdings
) -> Iterator[Diagnostic]:
    """Yield the warnings from reading `holdings`, and one for the holdings that some windows lack.

    A recent listing is missing from the early windows, which therefore test a different portfolio.
    """
    yield from (diagnostic for diagnostic in holdings.diagnostics if diagnostic.is_warning)
    window_counts = Counter(item for window in windows for item in window.items)
    entries = [
        f"{item} ({weight:.1%} of your holdings, in {window_counts[item]} of {format_count(len(windows), 'window')})"
        for item, weight in sorted(holdings.weights.items(), key=lambda entry: -abs(entry[1]))
        if window_counts[item] < len(windows)
    ]
    heading = "Tested only in the windows whose training days they cover; elsewhere the rest is scaled up"
    yield from build_list_diagnostics("unmatched", heading, entries)

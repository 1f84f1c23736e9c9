"""The windows of a walk-forward backtest: their schedule, and the training and evaluation of each.

Clustering is slow and does not depend on the objective or the constraints. So the result of `fit_window` is cached,
and `evaluate_window` builds the portfolios from it.

A *trend* is the common return series of one cluster, and its *basket* is the weighted set of stocks that produces it.
The key "trends" denotes trendtui's own clustering, as opposed to the baselines.
"""

from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date

import numpy as np

from ..clustering import (
    TrendModel,
    build_equal_weight_baskets,
    build_trend_model,
    compute_separation,
    fit_suggested_decomposition,
)
from ..config import ClusteringConfig, PortfolioConfig
from ..dataset import Dataset, Diagnostic
from ..decomposition import Decomposition, compute_ward_labels, factorize
from ..diagnostics import build_list_diagnostics
from ..errors import TrendtuiError
from ..io import Holdings
from ..messages import Message
from ..preprocessing import (
    Jump,
    PreprocessedData,
    compute_returns_and_jumps,
    normalize_rows,
    preprocess_dataset,
    report_jumps,
)
from ..progress import ProgressMonitor
from .account import Account
from .account_builder import align_holdings_weights
from .optimizer import optimize_initial_weights
from .performance import divide_or_zero
from .rebalance import plan_rebalance
from .risk_model import estimate_sample_risk
from .universe import Universe, create_universe, encode_sectors
from .universe_builder import compute_log_exchange_rates

DEFAULT_TRAIN_YEARS = 3
MIN_TRAIN_PERIODS, MIN_TEST_PERIODS = 12, 4  # low enough for monthly data
TWO_WINDOW_LENGTH_FACTOR = 1.5  # two tests need this many test lengths, since the last may be half as long
MAX_EXACT_WARD_STOCKS = 2_500  # Ward linkage needs quadratic memory, so a larger universe is sampled
MAX_CACHED_CELLS = 15_000_000  # stocks × periods, summed over the windows; about 300 MiB

WindowDates = tuple[date, date, date]  # training start, training end, test end


@dataclass(frozen=True)
class WindowSchedule:
    """The lengths and boundaries of the windows. A period is the step from one row of prices to the next."""

    train_periods: int
    test_periods: int
    split_indices: tuple[tuple[int, int, int], ...]  # row indices of training start, training end, test end


def build_window_schedule(
    period_count: int, periods_per_year: float, config: PortfolioConfig
) -> WindowSchedule:
    """Return consecutive test windows up to the end of the data.

    The last window may be as short as half the test length. Raises `TrendtuiError` if --train or --test is below
    its minimum, or if together they exceed `period_count`.
    """
    year_periods = max(round(periods_per_year), MIN_TEST_PERIODS)
    default_train_periods = DEFAULT_TRAIN_YEARS * year_periods
    train_periods = config.backtest.train
    test_periods = config.backtest.test
    if train_periods is None and test_periods is None:
        # Stability needs two tests. A shorter history trains on one half, and tests on three windows of a sixth.
        test_periods = (
            year_periods
            if period_count >= default_train_periods + TWO_WINDOW_LENGTH_FACTOR * year_periods
            else max(min(period_count // 6, year_periods), MIN_TEST_PERIODS)
        )
    if train_periods is None:
        assert test_periods is not None
        is_long_history = period_count >= default_train_periods + TWO_WINDOW_LENGTH_FACTOR * test_periods
        train_periods = (
            default_train_periods
            if is_long_history
            else max(period_count - 3 * test_periods, period_count // 2, MIN_TRAIN_PERIODS)
        )
    if test_periods is None:
        test_periods = max(min(year_periods, (period_count - train_periods) // 2), MIN_TEST_PERIODS)
    if train_periods < MIN_TRAIN_PERIODS or test_periods < MIN_TEST_PERIODS:
        raise TrendtuiError(
            Message(
                "Cannot train on {train} rows and test on {test}: --train must be at least {min_train}, "
                "and --test at least {min_test}.",
                train=train_periods,
                test=test_periods,
                min_train=MIN_TRAIN_PERIODS,
                min_test=MIN_TEST_PERIODS,
            )
        )
    if train_periods + test_periods > period_count:
        raise TrendtuiError(
            Message(
                "Training on {train:,} rows and testing on {test:,} needs {required:,} rows of returns, "
                "and there are {available:,}. Lower --train or --test, or use a longer history.",
                train=train_periods,
                test=test_periods,
                required=train_periods + test_periods,
                available=max(period_count, 0),
            )
        )
    train_end_indices = range(
        train_periods, period_count - max(test_periods // 2, MIN_TEST_PERIODS) + 1, test_periods
    )
    return WindowSchedule(
        train_periods,
        test_periods,
        tuple(
            (train_end - train_periods, train_end, min(train_end + test_periods, period_count))
            for train_end in train_end_indices
        ),
    )


@dataclass(frozen=True, eq=False)
class WindowClusterings:
    """One window's clusterings, fitted on its training period and scored on its test period.

    The dictionaries have the keys of `backtest_scores.PORTFOLIO_DISPLAY_NAMES`.
    """

    train_start: date
    train_end: date  # also the purchase date
    test_end: date
    k: int
    items: tuple[str, ...]
    labels: dict[str, np.ndarray]
    explained_variance_gain: dict[str, float]  # the stocks' mean R² on the trends, minus that on the market
    separation: dict[str, float | None]  # the mean correlation within clusters minus that between clusters
    delisted_count: int  # stocks delisted during the test period


@dataclass(frozen=True, eq=False)
class FittedWindow:
    """The part of a window that does not depend on the objective or the constraints."""

    clusterings: WindowClusterings
    universe: Universe  # estimated on the training period
    growth: np.ndarray  # stocks × test dates, starting at 1; constant after a stock's last price, like cash
    jumps: list[Jump]  # the doubtful and the removed jumps in the test period


def get_window_cache(
    dataset: Dataset, cache_key: Hashable, schedule: WindowSchedule
) -> dict[WindowDates, FittedWindow] | None:
    """Return the mutable cache of fitted windows, or None if it would exceed `MAX_CACHED_CELLS`.

    With it, a changed constraint repeats only the optimization. A different `cache_key` or `schedule` empties it.
    """
    if len(dataset.items) * schedule.train_periods * len(schedule.split_indices) > MAX_CACHED_CELLS:
        return None
    return dataset.cache.get_latest(get_window_cache, (cache_key, schedule), dict)


def fit_window(
    dataset: Dataset, settings: ClusteringConfig, currency: str, dates: WindowDates, monitor: ProgressMonitor
) -> FittedWindow:
    """Fit the clusterings and the risk model on the training period, and score the clusterings on the test period."""
    train_start, train_end, test_end = dates
    settings = replace(settings, start=train_start, end=train_end, labels=None)
    preprocessed = preprocess_dataset(dataset, settings, None, monitor)
    assert preprocessed.panel
    if len(preprocessed.items) <= min(preprocessed.settings.ks):
        raise TrendtuiError(
            f"{len(preprocessed.items)} stocks are too few to test k={min(preprocessed.settings.ks)}."
        )
    fit = fit_suggested_decomposition(preprocessed, settings, monitor)
    labels = _compute_clustering_labels(preprocessed, fit, settings, monitor)
    model = build_trend_model(preprocessed, fit, monitor)
    # A baseline clustering is scored as a trend model, with an equally weighted basket for each cluster.
    models = {"trends": model} | {
        name: TrendModel.from_baskets(
            build_equal_weight_baskets(cluster_labels, max(cluster_labels.max() + 1, 1)), model.returns
        )
        for name, cluster_labels in labels.items()
        if name != "trends"
    }
    test_returns, jumps = compute_returns_and_jumps(
        dataset, preprocessed.items, train_end, test_end, repair=settings.is_repair_enabled
    )
    clusterings = WindowClusterings(
        *dates,
        k=max(fit.clusters, 1),
        items=preprocessed.items,
        labels=labels,
        explained_variance_gain={
            name: trend_model.compute_out_of_sample_gain(test_returns) for name, trend_model in models.items()
        },
        separation={
            name: compute_separation(test_returns, cluster_labels) for name, cluster_labels in labels.items()
        },
        delisted_count=int(np.isnan(test_returns[:, -1]).sum()),
    )

    panel = preprocessed.panel
    sample_risk = None
    log_growth = np.nancumsum(np.insert(test_returns, 0, 0, axis=1), axis=1)
    if (log_rates := compute_log_exchange_rates(dataset, panel.items, panel.dates, currency)) is not None:
        assert dataset.series is not None
        sample_risk = estimate_sample_risk(panel, log_rates, monitor)
        panel = replace(panel, log_prices=panel.log_prices + log_rates)
        test_dates = dataset.series.loc[str(train_end) : str(test_end)].index.to_numpy()
        test_log_rates = np.asarray(compute_log_exchange_rates(dataset, panel.items, test_dates, currency))
        log_growth = log_growth + test_log_rates - test_log_rates[:, :1]
    universe = create_universe(panel, fit.labels, dataset, sample_risk=sample_risk, monitor=monitor)
    universe = universe.attach_trends(model.baskets, model.member_loadings)
    return FittedWindow(clusterings, universe, np.exp(log_growth), jumps)


def _compute_clustering_labels(
    preprocessed: PreprocessedData, fit: Decomposition, settings: ClusteringConfig, monitor: ProgressMonitor
) -> dict[str, np.ndarray]:
    """Return the labels of `fit` and of the baseline clusterings at the same k, by name."""
    assert preprocessed.panel and settings.end
    trend_labels, returns = fit.labels, preprocessed.panel.returns
    k, rng = max(fit.clusters, 1), np.random.default_rng([settings.seed, settings.end.toordinal()])
    kmeans_fit = factorize(preprocessed.standardized_returns, "kmeans", [k], settings.seed, monitor=monitor)[
        0
    ]
    labels = {
        "trends": trend_labels,
        "sectors": encode_sectors(preprocessed.sectors),
        "ward": compute_ward_labels(normalize_rows(returns), [k], rng, MAX_EXACT_WARD_STOCKS)[0],
        "kmeans": kmeans_fit.labels,
        "random": rng.permutation(trend_labels),
    }
    return {name: cluster_labels for name, cluster_labels in labels.items() if cluster_labels is not None}


@dataclass(frozen=True, eq=False)
class BacktestWindow(WindowClusterings):
    """A window with its portfolios.

    The portfolios are one for each clustering, "equal", "benchmark" if there is one, and "held" and "traded"
    if there are holdings. `rule_description`, `caps` and `is_target_met` describe the portfolio under test.
    """

    rule_description: str
    caps: tuple[float, float]  # the maximum weight of a stock, and of a cluster
    is_target_met: bool
    benchmark_name: str
    weights: dict[str, np.ndarray]  # at the start of the test
    drifted_weights: dict[str, np.ndarray]  # at the end of the test
    forecast_volatilities: dict[str, float]
    returns: dict[str, np.ndarray]  # one per period, before costs
    jump_diagnostics: tuple[Diagnostic, ...]


def evaluate_window(
    fitted_window: FittedWindow, config: PortfolioConfig, holdings: Holdings | None, monitor: ProgressMonitor
) -> BacktestWindow:
    """Build each portfolio from the training period, and hold it through the test period."""
    universe, growth = fitted_window.universe.apply_config(config, holdings), fitted_window.growth
    initial_weights = (
        align_holdings_weights(universe.panel, holdings) if holdings else np.zeros(len(universe.labels))
    )
    rebalance = plan_rebalance(universe, config, Account.from_weights(initial_weights), monitor)
    assert rebalance.resolved_constraints
    weights = (
        {"held": initial_weights, "traded": rebalance.weights} if holdings else {"trends": rebalance.weights}
    )
    for name, cluster_labels in fitted_window.clusterings.labels.items():
        if name not in weights:
            with suppress(TrendtuiError):  # the user's caps may be infeasible for a baseline's clusters
                weights[name] = optimize_initial_weights(
                    universe.replace_labels(cluster_labels), config, monitor
                )
    weights["equal"] = universe.equal_weights
    if universe.benchmark_item:
        weights["benchmark"] = universe.benchmark_weights

    # The uninvested weight is cash. A portfolio with short positions can lose all its value, and then stays at 0.
    equity_curves = {
        name: 1 - portfolio_weights.sum() + portfolio_weights @ growth
        for name, portfolio_weights in weights.items()
    }
    equity_curves = {
        name: curve * np.logical_and.accumulate(curve > 0) for name, curve in equity_curves.items()
    }
    # The diagnostics truncate their lists of jumps, so those in the portfolio under test are listed again in full.
    portfolio_items = set(universe.select_items((initial_weights != 0) | (rebalance.weights != 0)))
    jump_lines = [jump.describe() for jump in fitted_window.jumps if jump.item in portfolio_items]
    portfolio_jump_diagnostics = build_list_diagnostics(
        "suspicious", "Of those jumps, these are in the portfolio", jump_lines, max_count=len(jump_lines)
    )
    return BacktestWindow(
        **vars(fitted_window.clusterings),
        rule_description=rebalance.resolved_constraints.rule_description,
        caps=(rebalance.resolved_constraints.max_weight, rebalance.resolved_constraints.max_group),
        is_target_met=rebalance.is_target_met,
        benchmark_name=universe.benchmark_name,
        weights=weights,
        drifted_weights={
            name: divide_or_zero(weights[name] * growth[:, -1], curve[-1])
            for name, curve in equity_curves.items()
        },
        forecast_volatilities={
            name: universe.risk_model.predict_volatility(portfolio_weights)
            for name, portfolio_weights in weights.items()
        },
        returns={name: divide_or_zero(np.diff(curve), curve[:-1]) for name, curve in equity_curves.items()},
        jump_diagnostics=(*report_jumps(fitted_window.jumps), *portfolio_jump_diagnostics),
    )

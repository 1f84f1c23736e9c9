"""Compares the portfolios with skfolio's, out of sample and in speed: `python -m benchmarks.portfolios`.

Every model uses the same windows: three years of training, a one-year holding period, and no trading costs.
"""

import argparse
import tracemalloc
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tests.support.simulated_market import simulate_labeled_market
from trendtui.engine.config import ClusteringConfig, DataSource, PortfolioConfig
from trendtui.engine.config.portfolio_config import DEFAULT_MAX_WEIGHT
from trendtui.engine.dataset import Dataset
from trendtui.engine.decomposition.label_arrays import encode_one_hot
from trendtui.engine.io.source_loader import read_dataset
from trendtui.engine.portfolio import PORTFOLIO_DISPLAY_NAMES, BacktestWindow, WalkForwardResult
from trendtui.engine.portfolio.account import Account
from trendtui.engine.portfolio.constraint_resolution import resolve_constraints
from trendtui.engine.portfolio.optimizer import optimize_initial_weights, optimize_target_weights
from trendtui.engine.portfolio.performance import compute_performance, compute_volatility
from trendtui.engine.portfolio.universe import Universe, create_universe
from trendtui.engine.portfolio.walk_forward import run_walk_forward
from trendtui.engine.preprocessing.panel import Panel, build_panel, compute_returns_and_jumps

from .datasets import PANEL_SHAPES, find_prices_file
from .timing import BenchmarkResult, measure_call

TRAIN_DAYS, TEST_DAYS, PERIODS_PER_YEAR = 756, 252, 252
DEFAULT_PORTFOLIO_CONFIG = PortfolioConfig().replace_options(train=TRAIN_DAYS, test=TEST_DAYS, cost=0)
TRIALS_PER_WINDOW, HOLDING_COUNT, SAME_CLUSTER_HOLDING_COUNT = 6, 25, 15
MAX_SKFOLIO_STOCKS = 1_000  # with more, skfolio's optimizers take minutes per fit
ALTERNATIVE_CONFIGS = {
    "min-risk, no cap on groups": PortfolioConfig().replace_options(max_group=1),
    "min-risk, 10 stocks": PortfolioConfig().replace_options(stocks=10),
    "diversified": PortfolioConfig().replace_options(goal="diversified"),
    "track, 30 stocks": PortfolioConfig().replace_options(goal="track"),
    "picks": PortfolioConfig().replace_options(goal="picks"),
}


class TrialResult(NamedTuple):
    volatility_ratio: float  # next year's, after the trades over before them
    trade_count: int
    largest_purchase_fraction: float  # of one trend


def load_price_dataset(name: str, data_directory: Path | None) -> tuple[str, Dataset]:
    if prices_path := find_prices_file(name, data_directory):
        return name, read_dataset(DataSource((str(prices_path),), str(prices_path.with_name("info.csv"))))
    return f"simulated {name}", simulate_labeled_market(*PANEL_SHAPES[name], seed=11).dataset


def build_skfolio_models() -> dict[str, Any]:
    from skfolio.moments import DenoiseCovariance, LedoitWolf
    from skfolio.optimization import HierarchicalRiskParity, MeanRisk, NestedClustersOptimization
    from skfolio.prior import EmpiricalPrior

    def build_min_variance_model(covariance: Any) -> Any:
        return MeanRisk(
            prior_estimator=EmpiricalPrior(covariance_estimator=covariance), max_weights=DEFAULT_MAX_WEIGHT
        )

    return {
        "skfolio, minimum variance on Ledoit-Wolf": build_min_variance_model(LedoitWolf()),
        "skfolio, minimum variance on the sample": build_min_variance_model(None),
        "skfolio, minimum variance, denoised": build_min_variance_model(DenoiseCovariance()),
        "skfolio, nested clusters (no cap)": NestedClustersOptimization(),
        "skfolio, hierarchical risk parity": HierarchicalRiskParity(),
    }


def build_cluster_capped_model(universe: Universe) -> Any:
    """Return the first skfolio model, with trendtui's default cap on each cluster added."""
    membership_matrix = encode_one_hot(universe.labels).astype(float)
    caps = np.full(len(membership_matrix), resolve_constraints(universe, DEFAULT_PORTFOLIO_CONFIG).max_group)
    return next(iter(build_skfolio_models().values())).set_params(
        left_inequality=membership_matrix, right_inequality=caps
    )


def compute_buy_and_hold_returns(weights: np.ndarray, test_log_returns: np.ndarray) -> np.ndarray:
    """Return the simple returns of a portfolio that starts at `weights` and is never rebalanced."""
    value = weights @ np.exp(np.insert(test_log_returns, 0, 0, axis=1).cumsum(axis=1))
    return value[1:] / value[:-1] - 1


def compute_unconstrained_min_variance_weights(covariance: np.ndarray) -> np.ndarray:
    weights = np.linalg.solve(covariance, np.ones(len(covariance)))
    return weights / weights.sum()


def run_rebalance_trials(
    universe: Universe, test_log_returns: np.ndarray, rng: np.random.Generator
) -> Iterator[list[TrialResult]]:
    """Yield the results of rebalancing a random portfolio with and without the limit on each trend's purchases.

    Each portfolio is equally weighted, with most of its holdings in one cluster.
    """
    large_clusters = np.flatnonzero(
        np.bincount(universe.labels[universe.labels >= 0]) >= SAME_CLUSTER_HOLDING_COUNT
    )
    for label in rng.choice(large_clusters, TRIALS_PER_WINDOW):
        initial_weights, is_member = np.zeros(len(universe.labels)), universe.labels == label
        for is_eligible, count in (
            (is_member, SAME_CLUSTER_HOLDING_COUNT),
            (~is_member, HOLDING_COUNT - SAME_CLUSTER_HOLDING_COUNT),
        ):
            initial_weights[rng.choice(np.flatnonzero(is_eligible), count, replace=False)] = 1 / HOLDING_COUNT
        resolved = resolve_constraints(
            universe, DEFAULT_PORTFOLIO_CONFIG, Account.from_weights(initial_weights)
        )
        initial_volatility = compute_buy_and_hold_returns(initial_weights, test_log_returns).std()
        trial = []
        for constraints in (resolved, replace(resolved, purchase_limit=None)):
            weights = optimize_target_weights(universe, DEFAULT_PORTFOLIO_CONFIG, constraints)[0]
            purchases = np.maximum(weights - initial_weights, 0)
            trial.append(
                TrialResult(
                    compute_buy_and_hold_returns(weights, test_log_returns).std() / initial_volatility,
                    int(np.count_nonzero(weights != initial_weights)),
                    np.bincount(universe.labels + 1, purchases)[1:].max() / (purchases.sum() or 1),
                )
            )
        yield trial


def iter_test_windows(
    dataset: Dataset, result: WalkForwardResult
) -> Iterator[tuple[BacktestWindow, Universe, np.ndarray]]:
    """Yield each window, its universe with equal weights as the benchmark, and its test period's log returns."""
    for window in result.windows:
        panel = build_panel(dataset, window.train_start, window.train_end)
        test_log_returns = compute_returns_and_jumps(dataset, panel.items, window.train_end, window.test_end)[
            0
        ]
        universe = create_universe(panel, window.labels["trends"], dataset)
        universe = replace(universe, benchmark_weights=universe.equal_weights, benchmark_item=None)
        yield window, universe, np.nan_to_num(test_log_returns)


def print_rebalance_trials(title: str, dataset: Dataset, result: WalkForwardResult) -> None:
    rng = np.random.default_rng(0)
    trials = np.array(  # trials × (with, without the purchase limit) × the fields of `TrialResult`
        [
            trial
            for _, universe, test_log_returns in iter_test_windows(dataset, result)
            for trial in run_rebalance_trials(universe, test_log_returns, rng)
        ]
    )
    print(f"\n## {title}: trading 20% of tilted holdings, in {len(trials)} trials\n")
    for name, results in (("By default", trials[:, 0]), ("Without the limit on purchases", trials[:, 1])):
        ratios, trade_counts, fractions = results.T
        print(
            f"{name}: {ratios.mean():.3f} of the volatility, lower in {np.sum(ratios < 1)} trials, in "
            f"{trade_counts.mean():.1f} trades; the largest trend gets {fractions.mean():.0%} of the purchases on "
            f"average, and at most {fractions.max():.0%}"
        )
    changes = trials[:, 0, 0] / trials[:, 1, 0] - 1
    print(
        f"The limit changes the volatility by {changes.mean():+.2%} on average, and at most {changes.max():+.2%}"
    )


def print_backtest_comparison(title: str, dataset: Dataset, result: WalkForwardResult) -> None:
    from sklearn.covariance import ledoit_wolf

    portfolio_returns = defaultdict(list)
    stock_counts = defaultdict(list)
    long_short_returns = defaultdict(list)
    for window, universe, test_log_returns in iter_test_windows(dataset, result):
        panel = universe.panel
        train_returns = np.expm1(panel.returns).T
        weights = {PORTFOLIO_DISPLAY_NAMES[name]: window.weights[name] for name in result.portfolios}
        weights |= {
            name: optimize_initial_weights(universe, config) for name, config in ALTERNATIVE_CONFIGS.items()
        }
        if len(panel.items) <= MAX_SKFOLIO_STOCKS:
            weights |= {
                name: model.fit(train_returns).weights_ for name, model in build_skfolio_models().items()
            }
            weights["skfolio, Ledoit-Wolf with our cap on groups"] = (
                build_cluster_capped_model(universe).fit(train_returns).weights_
            )
        for name, portfolio_weights in weights.items():
            portfolio_returns[name].append(compute_buy_and_hold_returns(portfolio_weights, test_log_returns))
            stock_counts[name].append(int(np.sum(portfolio_weights > 1e-4)))

        tradable = np.flatnonzero(universe.is_buyable)
        covariances = {"Ledoit-Wolf": ledoit_wolf(train_returns[:, tradable])[0]}
        for name in {"trends", "sectors", "random"} & set(window.labels):
            covariances[PORTFOLIO_DISPLAY_NAMES[name]] = universe.replace_labels(
                window.labels[name]
            ).risk_model.compute_covariance(tradable)
        for name, covariance in covariances.items():
            long_short_returns[name].append(
                compute_unconstrained_min_variance_weights(covariance) @ np.expm1(test_log_returns[tradable])
            )

    print(f"\n## {title}: {len(result.windows)} windows, {result.dates[0]} to {result.dates[-1]}\n")
    _print_portfolio_table(
        {name: np.concatenate(window_returns) for name, window_returns in portfolio_returns.items()},
        stock_counts,
    )
    print(
        f"\nThe default's volatility was forecast at {result.portfolios['trends'].forecast_volatility:.2%}."
    )
    volatilities = {
        name: compute_volatility(np.concatenate(window_returns), PERIODS_PER_YEAR)
        for name, window_returns in sorted(long_short_returns.items())
    }
    print(
        "Minimum variance with shorts:",
        ", ".join(f"{name} {volatility:.2%}" for name, volatility in volatilities.items()),
    )
    print(f"Trends over Ledoit-Wolf: {volatilities['trends'] / volatilities['Ledoit-Wolf']:.3f}")


def _print_portfolio_table(
    portfolio_returns: dict[str, np.ndarray], stock_counts: dict[str, list[int]]
) -> None:
    print("| Portfolio | Volatility | The default's over it | Return | Drawdown | Tracking error | Stocks |")
    print("|---" * 7 + "|")
    default_volatility = compute_volatility(portfolio_returns["trends"], PERIODS_PER_YEAR)
    equal_weight_returns = portfolio_returns[PORTFOLIO_DISPLAY_NAMES["equal"]]
    for name, returns in portfolio_returns.items():
        performance = compute_performance(returns, PERIODS_PER_YEAR)
        tracking_error = compute_volatility(returns - equal_weight_returns, PERIODS_PER_YEAR)
        print(
            f"| {name} | {performance.volatility:.2%} | {default_volatility / performance.volatility:.3f} "
            f"| {performance.annual_return:.1%} | {performance.max_drawdown:.1%} | {tracking_error:.1%} "
            f"| {np.mean(stock_counts[name]):.0f} |"
        )


def compute_weights_from_labels(panel: Panel, labels: np.ndarray, **constraints: Any) -> np.ndarray:
    """Return the default portfolio's weights. `panel` is copied, so that no cached risk model is reused."""
    return optimize_initial_weights(
        create_universe(replace(panel), labels), replace(DEFAULT_PORTFOLIO_CONFIG, **constraints)
    )


def run_benchmarks(data_directory: Path | None) -> Iterator[BenchmarkResult]:
    title, dataset = load_price_dataset("sp500", data_directory)
    assert dataset.series is not None
    start, end = dataset.series.index[[-TRAIN_DAYS - TEST_DAYS - 1, -TEST_DAYS - 1]].date
    first_window = run_walk_forward(dataset, ClusteringConfig(start=start), DEFAULT_PORTFOLIO_CONFIG).windows[
        0
    ]
    panel = build_panel(dataset, start, end)
    seconds, _ = measure_call(partial(compute_weights_from_labels, panel, first_window.labels["trends"]))
    name, model = next(iter(build_skfolio_models().items()))
    peer_seconds, _ = measure_call(partial(model.fit, np.expm1(panel.returns).T))
    yield BenchmarkResult(f"From groups to weights, {title}", seconds, name, peer_seconds, 10)

    small_seconds, large_seconds = (
        measure_call(_make_simulated_workload(stock_count))[0] for stock_count in (2_000, 20_000)
    )
    run_workload = _make_simulated_workload(20_000)
    tracemalloc.start()
    run_workload()
    note = f"{tracemalloc.get_traced_memory()[1] / 2**20:,.0f} MiB beyond the prices"
    tracemalloc.stop()
    yield BenchmarkResult(
        "From groups to weights, 20,000 simulated", large_seconds, "2,000 stocks", small_seconds, 1 / 15, note
    )
    for small_count in (400, 2_000):
        small_seconds, large_seconds = (
            measure_call(_make_simulated_workload(n, max_weight=3 / n))[0]
            for n in (small_count, 10 * small_count)
        )
        workload = f"The same under a cap of 3/n, {10 * small_count:,} simulated"
        yield BenchmarkResult(workload, large_seconds, f"{small_count:,} stocks", small_seconds, 1 / 15)


def _make_simulated_workload(stock_count: int, **constraints: float) -> Callable[[], np.ndarray]:
    market = simulate_labeled_market(stock_count, TRAIN_DAYS + 1, cluster_count=11, seed=11)
    return partial(compute_weights_from_labels, build_panel(market.dataset), market.labels, **constraints)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("panels", nargs="*", default=["sp500", "us_large"], metavar="PANEL")
    parser.add_argument("--data", type=Path, help="the directory that contains sp500/ and us_large/")
    parser.add_argument("--trades", action="store_true", help="run only the trials of rebalancing")
    args = parser.parse_args()
    for name in args.panels:
        title, dataset = load_price_dataset(name, args.data)
        result = run_walk_forward(dataset, ClusteringConfig(), DEFAULT_PORTFOLIO_CONFIG)
        if not args.trades:
            print_backtest_comparison(title, dataset, result)
        print_rebalance_trials(title, dataset, result)


if __name__ == "__main__":
    main()

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from tests.support.portfolio_data import make_weight_holdings
from tests.support.simulated_market import simulate_labeled_market
from trendtui.engine import parallel
from trendtui.engine.clustering import fit_suggested_decomposition
from trendtui.engine.config import ClusteringConfig, PortfolioConfig
from trendtui.engine.errors import TrendtuiError
from trendtui.engine.io.source_loader import load_sample_dataset
from trendtui.engine.portfolio.backtest_windows import build_window_schedule
from trendtui.engine.portfolio.walk_forward import run_walk_forward
from trendtui.engine.preprocessing.preprocessed_data import preprocess_dataset
from trendtui.engine.progress import NULL_MONITOR

pytestmark = pytest.mark.filterwarnings("error")

PORTFOLIO_CONFIG = PortfolioConfig().replace_options(train=150, test=50, cost=30)
FAST_SETTINGS = ClusteringConfig(ks=(4,), methods=("kmeans",))


@pytest.fixture(scope="module")
def dataset():
    dataset = simulate_labeled_market(40, 301, cluster_count=4, trend_strength=0.45).dataset
    series = dataset.series.copy()
    series.iloc[170:, 0] = np.nan  # delisted in the first test
    series.iloc[:45, 1] = np.nan  # listed too late for the first training
    return replace(dataset, series=series)


@pytest.fixture(scope="module")
def result(dataset):
    return run_walk_forward(dataset, ClusteringConfig(), PORTFOLIO_CONFIG)


def test_future_prices_do_not_affect_earlier_windows(dataset, result):
    series = dataset.series.copy()
    series.iloc[201:] *= np.exp(np.random.default_rng(0).normal(0, 0.1, (100, 40)).cumsum(axis=0))
    series.iloc[201:, 5:9] = np.nan
    series.iloc[201:, 9] /= 4
    changed = run_walk_forward(replace(dataset, series=series), ClusteringConfig(), PORTFOLIO_CONFIG)
    assert result.windows[1].train_end == series.index[200].date()
    for before, after in zip(result.windows[:2], changed.windows[:2], strict=True):
        assert (before.k, before.items) == (after.k, after.items)
        for field_name in ("labels", "weights", "forecast_volatilities"):
            np.testing.assert_equal(getattr(before, field_name), getattr(after, field_name))
    assert result.windows[0].separation == changed.windows[0].separation
    assert result.windows[1].separation != changed.windows[1].separation
    np.testing.assert_array_equal(
        result.portfolios["trends"].equity_curve[:51], changed.portfolios["trends"].equity_curve[:51]
    )


@pytest.mark.parametrize("goal", ["min-risk", "diversified", "track", "picks"])
def test_trades_have_no_lookahead_for_any_goal(dataset, goal):
    series, holdings = dataset.series.copy(), make_weight_holdings(dict.fromkeys(dataset.items[2:12], 0.1))
    series.iloc[251:] *= np.exp(np.random.default_rng(0).normal(0, 0.1, (50, 40)).cumsum(axis=0))
    settings, config = (
        replace(FAST_SETTINGS, start=series.index[100].date()),
        PORTFOLIO_CONFIG.replace_options(goal=goal),
    )
    before, after = (
        run_walk_forward(variant, settings, config, holdings=holdings).windows[0]
        for variant in (dataset, replace(dataset, series=series))
    )
    np.testing.assert_equal(before.weights, after.weights)
    assert not np.allclose(before.returns["traded"], after.returns["traded"])


def test_holdings_backtest_compares_untraded_and_traded(dataset):
    weights = dict.fromkeys(dataset.items[2:7], 0.16)
    result = run_walk_forward(
        dataset, FAST_SETTINGS, PORTFOLIO_CONFIG, holdings=make_weight_holdings(weights, cash=0.2)
    )
    untraded_record, traded_record = result.portfolios["held"], result.portfolios["traded"]
    growth = dataset.series.iloc[150:201][list(weights)] / dataset.series.iloc[150][list(weights)]
    np.testing.assert_allclose(untraded_record.equity_curve[:51], 0.2 + 0.16 * growth.sum(axis=1))
    assert (untraded_record.turnover, traded_record.turnover) == (0, pytest.approx(0.2))
    gross_return = result.windows[0].returns["traded"][0]
    assert traded_record.equity_curve[1] == pytest.approx((1 + gross_return) * (1 - 0.4 * 0.003))
    assert traded_record.performance.volatility < untraded_record.performance.volatility
    assert any("hindsight" in line for line in result.conclusion)


def test_unreachable_target_risk_warns(dataset):
    holdings = make_weight_holdings(dict.fromkeys(dataset.items[2:7], 0.2))
    unreachable, reachable = (
        run_walk_forward(
            dataset, FAST_SETTINGS, PORTFOLIO_CONFIG.replace_options(target_risk=risk), holdings=holdings
        )
        for risk in (0.01, 0.9)
    )
    assert "out of reach in 3 of 3 windows" in unreachable.warnings[0].message and not reachable.warnings


def test_untested_holding_or_skipped_window_warns(dataset):
    late_item, other_item = dataset.items[1:3]
    mixed_result = run_walk_forward(
        dataset,
        FAST_SETTINGS,
        PORTFOLIO_CONFIG,
        holdings=make_weight_holdings({late_item: 0.8, other_item: 0.2}),
    )
    assert f"{late_item} (80.0% of your holdings, in 2 of 3 windows)" in mixed_result.warnings[0].message
    late_only_result = run_walk_forward(
        dataset, FAST_SETTINGS, PORTFOLIO_CONFIG, holdings=make_weight_holdings({late_item: 1.0})
    )
    assert late_only_result.warnings[0].message.startswith("Skipped 1 window of 3")


def test_result_is_independent_of_worker_count(dataset, monkeypatch):
    curves = []
    for worker_count in (1, 3):
        monkeypatch.setattr(parallel, "get_worker_count", lambda worker_count=worker_count: worker_count)
        curves.append(
            {
                name: record.equity_curve
                for name, record in run_walk_forward(
                    replace(dataset), FAST_SETTINGS, PORTFOLIO_CONFIG
                ).portfolios.items()
            }
        )
    np.testing.assert_equal(*curves)


def test_changed_constraint_reuses_cached_windows(dataset):
    first, config = (
        run_walk_forward(dataset, FAST_SETTINGS, PORTFOLIO_CONFIG),
        PORTFOLIO_CONFIG.replace_options(max_weight=0.2),
    )
    cached = run_walk_forward(dataset, FAST_SETTINGS, config)
    uncached = run_walk_forward(replace(dataset), FAST_SETTINGS, config)
    assert cached.windows[0].labels is first.windows[0].labels
    np.testing.assert_array_equal(
        cached.portfolios["trends"].equity_curve, uncached.portfolios["trends"].equity_curve
    )
    assert run_walk_forward(dataset, replace(FAST_SETTINGS, ks=(3,)), config).windows[0].k == 3


def test_window_labels_match_suggested_decomposition(dataset, result):
    window = result.windows[1]
    settings = ClusteringConfig(start=window.train_start, end=window.train_end)
    preprocessed = preprocess_dataset(dataset, settings)
    np.testing.assert_array_equal(
        window.labels["trends"], fit_suggested_decomposition(preprocessed, settings, NULL_MONITOR).labels
    )


def test_separation_matches_correlation_matrix(dataset, result):
    window = result.windows[0]
    prices = dataset.series.loc[str(window.train_end) : str(window.test_end), list(window.items)]
    is_listed = prices.notna().all().to_numpy()
    correlations = np.log(prices.loc[:, is_listed]).diff().corr().to_numpy()
    for name, labels in window.labels.items():
        is_same_cluster = np.equal.outer(labels[is_listed], labels[is_listed])
        within_cluster_mean = correlations[is_same_cluster & ~np.eye(len(is_same_cluster), dtype=bool)].mean()
        assert window.separation[name] == pytest.approx(
            within_cluster_mean - correlations[~is_same_cluster].mean()
        )


@pytest.mark.parametrize("name", ["trends", "equal"])
def test_equity_curve_and_turnover_match_share_ledger(dataset, result, name):
    prices, wealth, traded_fractions, shares = dataset.series.ffill(), [1.0], [], None
    for window in result.windows:
        window_prices = prices.loc[str(window.train_end) : str(window.test_end)]
        target_values = pd.Series(window.weights[name], window.items) * wealth[-1]
        current_values = 0 * target_values if shares is None else shares * window_prices.iloc[0]
        traded_fractions.append(target_values.sub(current_values, fill_value=0).abs().sum() / wealth[-1])
        shares = target_values * (1 - 0.003 * traded_fractions[-1]) / window_prices.iloc[0]
        wealth += (window_prices * shares).sum(axis=1).tolist()[1:]
    record = result.portfolios[name]
    np.testing.assert_allclose(record.equity_curve, wealth)
    assert record.turnover == pytest.approx(np.mean(traded_fractions[1:]) / 2)
    assert record.performance.volatility == pytest.approx(pd.Series(wealth).pct_change().std() * 252**0.5)
    np.testing.assert_array_equal(result.dates, prices.index[150:].to_numpy().astype("datetime64[D]"))


def test_universe_follows_listings_and_delistings(dataset, result):
    delisted_item, late_item = dataset.items[:2]
    assert [delisted_item in window.items for window in result.windows] == [True, False, False]
    assert [late_item in window.items for window in result.windows] == [False, True, True]
    assert "1 stock stopped trading during a test." in result.notes
    assert result.clustering_scores["sectors"].stability == 1


def test_bankruptcy_loses_entire_position(dataset):
    returns, final_values = dataset.series.pct_change(), []
    for last_return in (0, -1):
        returns.iloc[169, 0] = last_return
        result = run_walk_forward(
            replace(dataset, kind="returns", series=returns), ClusteringConfig(ks=(3,)), PORTFOLIO_CONFIG
        )
        final_values.append(result.portfolios["equal"].equity_curve[50])
    position_value = dataset.series.iloc[168, 0] / dataset.series.iloc[150, 0] / len(result.windows[0].items)
    assert final_values[0] - final_values[1] == pytest.approx(position_value * (1 - 0.003), rel=1e-3)


@pytest.mark.parametrize(
    "settings", [ClusteringConfig(), ClusteringConfig(ticks="keep"), ClusteringConfig(preset="paper")]
)
def test_price_repair_is_reported_unless_disabled(dataset, settings):
    series = dataset.series.copy()
    series.iloc[280:, 5] /= 100
    settings = replace(settings, ks=(3,), methods=("kmeans",))
    holdings = make_weight_holdings({dataset.items[5]: 1.0})
    result = run_walk_forward(replace(dataset, series=series), settings, PORTFOLIO_CONFIG, holdings=holdings)
    window, index = result.windows[-1], result.windows[-1].items.index(dataset.items[5])
    assert (
        window.drifted_weights["equal"][index] > window.weights["equal"][index] / 10
    ) == settings.is_repair_enabled
    assert (
        f"{dataset.items[5]} {series.index[280].date()}" in " ".join(result.notes)
        or not settings.is_repair_enabled
    )


def test_conclusion_compares_trends_with_baselines(result):
    trend_metrics, equal_weight_metrics = (
        result.portfolios[name].performance for name in ("trends", "equal")
    )
    assert result.conclusion[0].startswith("The portfolio was less volatile than every stock equally")
    assert (
        f"{trend_metrics.annual_return:.1%} a year against {equal_weight_metrics.annual_return:.1%}"
        in result.conclusion[0]
    )
    assert any(line.startswith("Trends beat sectors") for line in result.conclusion)
    market = simulate_labeled_market(40, 251, cluster_count=8, trend_strength=0.3)
    dataset = replace(
        market.dataset, text_data=market.dataset.text_data.assign(sector=market.labels.astype(str))
    )
    assert any(
        line.startswith("Trends lose to sectors")
        for line in run_walk_forward(dataset, ClusteringConfig(ks=(3,)), PORTFOLIO_CONFIG).conclusion
    )


def test_single_window_without_sectors(dataset):
    settings = ClusteringConfig(ks=(3,), methods=("nmf",), start=dataset.series.index[100].date())
    result = run_walk_forward(replace(dataset, sector_column=None), settings, PORTFOLIO_CONFIG)
    assert list(result.clustering_scores) == ["trends", "ward", "kmeans", "random"]
    assert result.windows[0].train_start == settings.start
    assert result.clustering_scores["trends"].stability is result.portfolios["trends"].turnover is None


@pytest.mark.parametrize(
    ("periods", "periods_per_year", "config", "expected"),
    [
        (2517, 252, PortfolioConfig(), (756, 252, 7)),
        (251, 252, PortfolioConfig(), (128, 41, 3)),
        (59, 12, PortfolioConfig(), (36, 12, 2)),
        (300, 252, PortfolioConfig().replace_options(train=200), (200, 50, 2)),
        (300, 252, PortfolioConfig().replace_options(test=100), (150, 100, 2)),
    ],
)
def test_window_schedule_adapts_to_history_length(periods, periods_per_year, config, expected):
    schedule = build_window_schedule(periods, periods_per_year, config)
    assert (schedule.train_periods, schedule.test_periods, len(schedule.split_indices)) == expected


def test_invalid_backtest_error_names_cause(dataset):
    with pytest.raises(TrendtuiError, match="needs 1,008 rows"):
        run_walk_forward(dataset, ClusteringConfig(), PortfolioConfig().replace_options(train=756, test=252))
    with pytest.raises(TrendtuiError, match="k=40"):
        run_walk_forward(dataset, ClusteringConfig(ks=(40,)), PORTFOLIO_CONFIG)
    with pytest.raises(TrendtuiError, match="table of features"):
        run_walk_forward(load_sample_dataset("accounts"), ClusteringConfig(), PortfolioConfig())

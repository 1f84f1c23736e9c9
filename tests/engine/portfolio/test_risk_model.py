from dataclasses import replace

import numpy as np
import pytest
from sklearn.covariance import ledoit_wolf

from trendtui.engine.config import PortfolioConfig
from trendtui.engine.portfolio.optimizer import optimize_initial_weights
from trendtui.engine.portfolio.risk_model import estimate_sample_risk, fit_risk_model
from trendtui.engine.portfolio.universe import create_universe
from trendtui.engine.preprocessing import Jump
from trendtui.engine.preprocessing.panel import Panel

pytestmark = pytest.mark.filterwarnings("error")


def simulate_factor_panel(stock_count=120, period_count=500, periods_per_year=252.0):
    """Return a panel with four clusters, its labels, and the covariance matrix that generated it."""
    rng, labels = np.random.default_rng(0), np.arange(stock_count) % 4
    loadings = np.column_stack([rng.uniform(0.5, 1.5, stock_count), labels[:, None] == np.arange(4)])
    scale = rng.uniform(0.1, 0.2, stock_count)
    returns = loadings @ rng.normal(size=(5, period_count)) + rng.normal(size=(stock_count, period_count))
    log_prices = (returns * scale[:, None] / np.sqrt(periods_per_year)).cumsum(axis=1)
    items, dates = tuple(map(str, range(stock_count))), np.arange(period_count).astype("datetime64[D]")
    true_covariance = (loadings @ loadings.T + np.eye(stock_count)) * np.outer(scale, scale)
    return Panel(items, dates, log_prices, periods_per_year), labels, true_covariance


@pytest.mark.parametrize("labels", [np.arange(40) % 4, np.full(40, -1), np.arange(40), np.arange(40) % 5 - 1])
@pytest.mark.parametrize("period_count", [3, 20, 300])
def test_low_rank_products_match_positive_definite_matrix(labels, period_count):
    model = fit_risk_model(estimate_sample_risk(simulate_factor_panel(40, period_count)[0]), labels)
    matrix = model.compute_covariance(np.arange(40))
    np.testing.assert_array_equal(matrix, matrix.T)
    assert np.linalg.eigvalsh(matrix).min() > 0
    for weights in (np.random.default_rng(0).normal(size=40), np.eye(40)[3] + np.eye(40)[8]):
        np.testing.assert_allclose(model.multiply_covariance(weights), matrix @ weights, atol=1e-12)
        assert model.predict_volatility(weights) ** 2 == pytest.approx(weights @ matrix @ weights)
        assert model.compute_risk_shares(weights).sum() == pytest.approx(1)


@pytest.mark.parametrize("periods_per_year", [252.0, 52.0, 12.0])
def test_forecast_matches_true_volatility_at_any_frequency(periods_per_year):
    panel, labels, true_covariance = simulate_factor_panel(periods_per_year=periods_per_year)
    model = fit_risk_model(estimate_sample_risk(panel), labels)
    for weights in (np.full(120, 1 / 120), (labels == 0) / 30):
        assert model.predict_volatility(weights) == pytest.approx(
            np.sqrt(weights @ true_covariance @ weights), rel=0.15
        )


def test_minimum_variance_beats_ledoit_wolf_and_single_cluster():
    panel, labels, true_covariance = simulate_factor_panel(period_count=250)
    sample_risk, indices = estimate_sample_risk(panel), np.arange(120)

    def compute_true_variance(covariance):
        weights = np.linalg.solve(covariance, np.ones(120))
        return weights @ true_covariance @ weights / weights.sum() ** 2

    variance = compute_true_variance(fit_risk_model(sample_risk, labels).compute_covariance(indices))
    assert variance < compute_true_variance(ledoit_wolf(panel.returns.T)[0])
    assert variance < compute_true_variance(
        fit_risk_model(sample_risk, np.zeros(120, int)).compute_covariance(indices)
    )


def test_crash_increases_forecast_volatility():
    panel = simulate_factor_panel()[0]
    crashed = panel.log_prices.copy()
    crashed[0, -30:] -= 1
    assert (
        estimate_sample_risk(replace(panel, log_prices=crashed)).volatility[0]
        > 2 * estimate_sample_risk(panel).volatility[0]
    )


def add_halving(panel, kind, later_volatility_ratio=1):
    """Return `panel` with a halving of `kind` in the first stock, 10 periods before the end."""
    log_prices = panel.log_prices.copy()
    log_prices[0, -10:] = (
        log_prices[0, -11] + np.log(0.5) + later_volatility_ratio * (log_prices[0, -10:] - log_prices[0, -10])
    )
    return replace(panel, log_prices=log_prices, jumps=(Jump("0", panel.dates[-10].item(), -0.5, kind),))


@pytest.mark.parametrize("periods_per_year", [252.0, 52.0, 12.0])
def test_doubtful_jump_has_bounded_effect_on_forecast(periods_per_year):
    panel = simulate_factor_panel(periods_per_year=periods_per_year)[0]
    clean, doubtful, real = (
        estimate_sample_risk(variant).volatility
        for variant in (panel, add_halving(panel, "doubtful"), add_halving(panel, "real"))
    )
    assert 1.05 * clean[0] < doubtful[0] < min(1.4 * clean[0], real[0])
    np.testing.assert_array_equal(doubtful[1:], clean[1:])


def test_doubtful_crash_with_turbulence_stays_risky():
    panel = simulate_factor_panel()[0]
    crashed_volatility = estimate_sample_risk(add_halving(panel, "doubtful", 3)).volatility[0]
    assert crashed_volatility > 1.8 * estimate_sample_risk(panel).volatility[0]


@pytest.mark.parametrize(
    "config",
    [
        PortfolioConfig(),
        PortfolioConfig().replace_options(goal="diversified"),
        PortfolioConfig().replace_options(goal="picks", pick="low-vol"),
    ],
)
def test_stale_stocks_are_never_selected(config):
    panel, labels, _ = simulate_factor_panel()
    prices = panel.log_prices.copy()
    prices[:4] *= 0.3
    prices[0] = prices[0, np.arange(500) // 3 * 3]  # trades every third day
    prices[1, -8:] = prices[1, -8]  # halted
    prices[2] = np.convolve(prices[2], np.full(5, 0.2))[:500]  # smoothed, as appraisals are
    universe = create_universe(replace(panel, log_prices=prices), labels)
    assert np.flatnonzero(universe.risk_model.sample_risk.is_stale).tolist() == [0, 1, 2]
    assert (optimize_initial_weights(universe, config)[:4] > 0).tolist() == [False, False, False, True]


def test_lagged_fund_does_not_reduce_forecast_volatility():
    panel, labels, _ = simulate_factor_panel()
    prices, weights = panel.log_prices.copy(), np.append(0.5, np.full(119, 0.5 / 119))
    prices[0] = prices[1:].mean(axis=0)
    synchronous_volatility = create_universe(
        replace(panel, log_prices=prices.copy()), labels
    ).risk_model.predict_volatility(weights)
    prices[0, 1:] = prices[0, :-1].copy()
    lagged_volatility = create_universe(
        replace(panel, log_prices=prices), labels
    ).risk_model.predict_volatility(weights)
    assert lagged_volatility == pytest.approx(synchronous_volatility, rel=0.03)

"""Tests that a doubtful jump stays in the history, but does not decide a forecast."""

import numpy as np
import pytest

from tests.support.io_data import make_prices, make_series_dataset
from tests.support.synthetic_clusters import make_unclustered_analysis
from trendtui.engine.config import ClusteringConfig
from trendtui.engine.pipeline.stages import ensure_clustered
from trendtui.engine.portfolio.backtest_windows import fit_window
from trendtui.engine.portfolio.universe_builder import get_universe
from trendtui.engine.progress import NULL_MONITOR

PRICES = make_prices([f"S{number}" for number in range(12)], 500)


def halve_first_stock(prices, row):
    prices = prices.copy()
    prices.iloc[row:, 0] /= 2
    return prices


def assert_halving_is_only_in_history(universe, clean_universe):
    volatility, clean_volatility = (
        variant.risk_model.sample_risk.volatility[0] for variant in (universe, clean_universe)
    )
    assert clean_volatility < volatility < 1.35 * clean_volatility
    assert universe.panel.returns[0].min() < np.log(0.55)


@pytest.mark.parametrize("listing_row", [0, 400], ids=["full history", "imputed history"])
def test_portfolio_forecast_limits_doubtful_jump(listing_row):
    def build_universe(prices):
        analysis = ensure_clustered(make_unclustered_analysis(make_series_dataset(prices), ks=(2,)))
        return get_universe(analysis, analysis.selected_fit, "")

    prices = PRICES.copy()
    prices.iloc[:listing_row, 0] = np.nan
    assert_halving_is_only_in_history(build_universe(halve_first_stock(prices, 480)), build_universe(prices))


def test_backtest_window_forecast_limits_doubtful_jump():
    def build_universe(prices):
        dates = tuple(PRICES.index.date[[0, 400, 499]])
        return fit_window(
            make_series_dataset(prices), ClusteringConfig(ks=(2,)), "", dates, NULL_MONITOR
        ).universe

    assert_halving_is_only_in_history(build_universe(halve_first_stock(PRICES, 380)), build_universe(PRICES))

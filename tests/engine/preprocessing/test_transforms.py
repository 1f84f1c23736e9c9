import numpy as np
import pytest

from trendtui.engine.preprocessing.panel import Panel
from trendtui.engine.preprocessing.transforms import standardize_returns, transform_prices


@pytest.fixture
def panel():
    rng = np.random.default_rng(0)
    returns = 0.01 * (rng.normal(size=(20, 500)) + rng.normal(size=500))
    dates = np.datetime64("2020-01-01") + np.arange(500).astype("timedelta64[D]")
    return Panel(tuple(map(str, range(20))), dates, 3 + returns.cumsum(axis=1), 365)


def test_standardized_returns_have_zero_mean_unit_variance(panel):
    scores = transform_prices(panel, "returns")
    assert scores.shape == (20, 499)
    np.testing.assert_allclose(scores.mean(axis=1), 0, atol=1e-12)
    np.testing.assert_allclose(scores.std(axis=1), 1)


def test_outlier_price_has_bounded_effect_on_other_returns(panel):
    corrupted_returns = panel.returns
    corrupted_returns[:, 100] = -5
    change = np.delete(
        standardize_returns(corrupted_returns) - standardize_returns(panel.returns), 100, axis=1
    )
    assert np.abs(change).max() < 0.1


def test_thinly_traded_returns_keep_unit_variance():
    returns = np.zeros((2, 200))
    returns[0, ::10], returns[1, 7] = np.resize([0.02, -0.02], 20), 0.1
    np.testing.assert_allclose(standardize_returns(returns).std(axis=1), 1)


def test_neutral_returns_orthogonal_to_market(panel):
    market = transform_prices(panel, "returns").mean(axis=0)
    np.testing.assert_allclose(transform_prices(panel, "neutral") @ market, 0, atol=1e-9)


def test_growth_transform_divides_by_first_price(panel):
    prices = np.exp(transform_prices(panel, "log"))
    np.testing.assert_allclose(transform_prices(panel, "growth"), prices / prices[:, :1])

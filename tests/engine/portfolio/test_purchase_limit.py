"""The limit on each trend's fraction of the purchases."""

import numpy as np
import pandas as pd
import pytest

import trendtui
from tests.support.simulated_market import simulate_labeled_market

pytestmark = pytest.mark.filterwarnings("error")

MARKET = simulate_labeled_market(72, 400, cluster_count=6, trend_strength=0.6)
TICKERS = MARKET.dataset.series.columns
CONCENTRATED_TICKERS, LOW_RISK_TICKERS = (
    list(TICKERS[MARKET.labels == 0][:6]),
    list(TICKERS[MARKET.labels == 1]),
)
HOLDINGS = pd.DataFrame({"Symbol": CONCENTRATED_TICKERS, "Value": 200_000, "Cost Basis": 150_000})


@pytest.fixture(scope="module")
def study():
    """A market in which one trend has a third of the others' volatility, and so attracts every purchase."""
    returns = np.log(MARKET.dataset.series).diff().fillna(0)
    returns[LOW_RISK_TICKERS] /= 3
    return trendtui.analyze(50 * np.exp(returns.cumsum()), k=6)


def compute_largest_purchase_fraction(result):
    purchases = result.trades[result.trades["side"] == "buy"]
    return purchases.groupby("group")["value"].sum().max() / purchases["value"].sum()


@pytest.mark.parametrize(
    "options",
    [{}, {"deposit": 100_000, "turnover": 0}, {"max_gains": 30_000}, {"stocks": 12}, {"goal": "diversified"}],
)
def test_no_trend_gets_over_a_third_of_purchases(study, options):
    result = study.portfolio(holdings=HOLDINGS, **options)
    assert compute_largest_purchase_fraction(result) <= 1 / 3 + 0.001
    assert result.details["forecast_volatility"] < result.details["forecast_before"]
    assert result.details["cash_left"] < 200


def test_limit_does_not_change_sales(study):
    limited, unlimited = (study.portfolio(holdings=HOLDINGS, **options) for options in ({}, {"max_group": 1}))
    assert compute_largest_purchase_fraction(unlimited) > 0.8
    pd.testing.assert_frame_equal(*(result.trades.query("side == 'sell'") for result in (limited, unlimited)))


def test_higher_max_group_raises_limit(study):
    result = study.portfolio(holdings=HOLDINGS, max_group=0.9, turnover=0.15)
    assert 0.5 < compute_largest_purchase_fraction(result) <= 0.901


def test_too_few_trends_still_trade_with_note(study):
    result = study.portfolio(holdings=HOLDINGS, only=LOW_RISK_TICKERS)
    assert compute_largest_purchase_fraction(result) == 1
    assert any(note.startswith("One trend gets more than a third") for note in result.details["notes"])


def test_limit_never_forces_purchases_in_reduced_trend(study):
    allowed = list(TICKERS[MARKET.labels <= 2])
    purchases = study.portfolio(holdings=HOLDINGS, only=allowed).trades.query("side == 'buy'")
    assert len(purchases) and not set(purchases["item"]) & set(TICKERS[MARKET.labels == 0])

"""Historical scenarios, shocks, correlated holdings and return attribution, checked against pandas."""

import numpy as np
import pytest

import trendtui
from tests.support.portfolio_data import (
    COMPLETE_PRICES,
    CONCENTRATED_TICKERS,
    COST_BASIS_RATIOS,
    CRASH_ROWS,
    MARKET,
    MARKET_VALUES,
    OTHER_CLUSTER_TICKERS,
    PRICES,
    STATEMENT,
    compute_post_trade_values,
)

pytestmark = pytest.mark.filterwarnings("error")


def test_historical_scenario_uses_buy_and_hold_returns(study):
    result = study.portfolio(holdings=STATEMENT)
    for episode in result.details["episodes"]:
        returns = PRICES.loc[episode["to"]] / PRICES.loc[episode["from"]] - 1
        for key, values in (
            ("before", MARKET_VALUES.drop("Cash")),
            ("after", compute_post_trade_values(result)),
        ):
            assert episode[key] == pytest.approx(values @ returns[values.index] / MARKET_VALUES.sum())
        assert episode["market"] == pytest.approx(returns["FUND"]) and not episode["estimated"]
    market_index = PRICES["FUND"]
    trough, deepest = (market_index / market_index.cummax()).idxmin(), result.details["episodes"][0]
    assert [deepest["from"], deepest["to"]] == [
        str(day.date()) for day in (market_index[:trough].idxmax(), trough)
    ]


def test_historical_scenarios_ignore_analysis_start_date(study):
    recent_range = (
        trendtui.analyze(PRICES, k=4, start=PRICES.index[300]).portfolio(holdings=STATEMENT).details
    )
    full_range = study.portfolio(holdings=STATEMENT).details
    assert recent_range["episodes"][0]["before"] == pytest.approx(full_range["episodes"][0]["before"])


def test_short_history_is_imputed_and_flagged(study):
    result, complete = (
        source_study.portfolio(holdings={"NEW": 1.0})
        for source_study in (study, trendtui.analyze(COMPLETE_PRICES, k=4))
    )
    crash, expected = result.details["episodes"][0], complete.details["episodes"][0]
    assert crash["estimated"] == ["NEW"] and crash["before"] == pytest.approx(expected["before"], abs=0.12)
    assert result.details["forecast_before"] == pytest.approx(complete.details["forecast_before"], rel=0.1)
    assert f"NEW (before {PRICES.index[480].date()})" in result.warnings[0]


def test_late_listings_do_not_truncate_historical_metrics():
    prices = COMPLETE_PRICES.iloc[:, :60].copy()
    holdings = dict.fromkeys(prices.columns[-3:], 1 / 3)
    expected = trendtui.analyze(prices, k=4).portfolio(holdings=holdings).details["before"]
    prices.iloc[: CRASH_ROWS.stop + 5, :14] = np.nan
    study = trendtui.analyze(prices, k=4)
    assert len(study.labels) == 60 and study.portfolio(holdings=holdings).details["before"] == pytest.approx(
        expected
    )


def test_drawdowns_require_minimum_market_coverage():
    prices = COMPLETE_PRICES.iloc[:, :60].copy()
    prices.iloc[:300, 1:] = np.nan
    episodes = (
        trendtui.analyze(prices, k=4).portfolio(holdings={CONCENTRATED_TICKERS[1]: 1.0}).details["episodes"]
    )
    assert min(episode["from"] for episode in episodes) >= str(prices.index[300].date())


def test_shock_return_scales_with_trend_beta(study):
    result = study.portfolio(holdings=STATEMENT)
    shock, covariance = result.details["shocks"][0], study.covariance()
    basket = study.baskets.iloc[shock["group"]] / np.log(PRICES).diff().std()
    basket = basket[covariance.index] / basket.sum()
    betas = covariance @ basket / (basket @ covariance @ basket)
    assert shock["group"] == study.labels[CONCENTRATED_TICKERS[0]]
    for key, values in (("before", MARKET_VALUES.drop("Cash")), ("after", compute_post_trade_values(result))):
        assert shock[key] == pytest.approx(-0.2 * values @ betas[values.index] / MARKET_VALUES.sum())


def test_correlated_holdings_report_joint_risk_share():
    prices = PRICES.assign(
        TWIN=PRICES[OTHER_CLUSTER_TICKERS[0]] * np.exp(np.random.default_rng(1).normal(0, 0.004, 600))
    )
    result = trendtui.analyze(prices, k=4).portfolio(
        holdings=dict.fromkeys([OTHER_CLUSTER_TICKERS[0], "TWIN", CONCENTRATED_TICKERS[0], "BOND"], 0.25)
    )
    (correlated_set,) = result.details["same_bets"]
    assert set(correlated_set["items"]) == {OTHER_CLUSTER_TICKERS[0], "TWIN"}
    assert correlated_set["risk_share"] == pytest.approx(
        result.holdings["risk_share"][correlated_set["items"]].sum()
    )


def test_compare_attributes_return_by_trend():
    earlier = trendtui.analyze(PRICES.iloc[:500], k=4)
    attribution = trendtui.analyze(PRICES, k=4, holdings=STATEMENT).compare(earlier).details["return"]
    initial_value = (
        STATEMENT.set_index("Symbol")["Quantity"].dropna() @ PRICES.iloc[499][list(COST_BASIS_RATIOS)]
        + MARKET_VALUES["Cash"]
    )
    assert (attribution["from"], attribution["total"]) == (
        str(PRICES.index[499].date()),
        pytest.approx(MARKET_VALUES.sum() / initial_value - 1),
    )
    assert sum(trend["return"] for trend in attribution["by_trend"]) + attribution["own"] == pytest.approx(
        attribution["total"]
    )
    cluster_holdings = dict.fromkeys(PRICES.columns[:60][MARKET.labels == 0], 1.0)
    attribution = trendtui.analyze(PRICES, k=4, holdings=cluster_holdings).compare(earlier).details["return"]
    assert attribution["by_trend"][0] == {
        "label": earlier.labels[CONCENTRATED_TICKERS[0]],
        "return": pytest.approx(attribution["total"], abs=0.03),
    }

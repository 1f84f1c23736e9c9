"""The default benchmark, and the holdings' value and risk with short positions and exclusions."""

import numpy as np
import pandas as pd
import pytest

import trendtui
from tests.support.portfolio_data import COMPLETE_PRICES, CONCENTRATED_TICKERS, OTHER_CLUSTER_TICKERS

pytestmark = pytest.mark.filterwarnings("error")

HOLDING_TICKERS = [*CONCENTRATED_TICKERS, *OTHER_CLUSTER_TICKERS]
HOLDINGS = pd.DataFrame({"Symbol": HOLDING_TICKERS, "Value": 10_000})
INDEX_PRICES = COMPLETE_PRICES["FUND"]


def analyze_holdings_only(**series):
    return trendtui.analyze(COMPLETE_PRICES[HOLDING_TICKERS].assign(**series), k=2)


def test_beta_and_drawdowns_use_index_fund():
    study = analyze_holdings_only(SPY=INDEX_PRICES)
    result = study.portfolio(holdings=HOLDINGS)
    covariance, episode = study.covariance(), result.details["episodes"][0]
    assert result.details["benchmark"] == "SPY"
    assert result.details["forecasts"]["held"]["beta"] == pytest.approx(
        covariance.loc[HOLDING_TICKERS, "SPY"].mean() / covariance.loc["SPY", "SPY"]
    )
    assert episode["market"] == pytest.approx((INDEX_PRICES / INDEX_PRICES.cummax()).min() - 1)
    assert "beta to SPY" in result._repr_html_()
    assert "market" in result.tables["scenarios"] and "beta" in result.tables["forecasts"]


@pytest.mark.parametrize(
    ("tickers", "expected"),
    [(["QQQ", "VTI", "SPY"], "SPY"), (["XLK", "^GSPC"], "^GSPC"), (["^GSPC", "VOO"], "VOO")],
)
def test_broad_fund_is_preferred(tickers, expected):
    rng = np.random.default_rng(0)
    series = {
        ticker: INDEX_PRICES * np.exp(rng.normal(0, 0.001, len(INDEX_PRICES)).cumsum()) for ticker in tickers
    }
    assert analyze_holdings_only(**series).portfolio(holdings=HOLDINGS).details["benchmark"] == expected


@pytest.mark.parametrize("series", [{}, {"XLK": INDEX_PRICES}, {"^N225": COMPLETE_PRICES["BOND"]}])
def test_holdings_are_never_the_market(series):
    result = analyze_holdings_only(**series).portfolio(holdings=HOLDINGS)
    assert result.details["benchmark"].endswith("series in the data, equally weighted")
    assert (
        ">market<" not in result._repr_html_()
        and "nothing here is compared with the market" in result._repr_html_()
    )


def test_unrecognized_index_fund_is_inferred(study):
    assert study.portfolio(holdings=HOLDINGS).details["benchmark"] == "FUND"


def test_explicit_benchmark_takes_precedence(study):
    assert study.portfolio(holdings=HOLDINGS, benchmark="BOND").details["benchmark"] == "BOND"


def test_tracking_does_not_buy_default_benchmark(study):
    result = study.portfolio(goal="track")
    assert result.details["benchmark"] == "FUND" and "FUND" not in result.weights


def test_value_is_net_of_short_options(study):
    holdings = pd.DataFrame(
        {
            "Account": ["Joint", "Joint", "IRA"],
            "Symbol": [HOLDING_TICKERS[0], "ZZZ 270115C00120000", HOLDING_TICKERS[1]],
            "Market Value": [60_000, -2_000, 40_000],
        }
    )
    details = study.portfolio(holdings=holdings).details
    assert (details["value"], details["gross_value"]) == pytest.approx((98_000, 102_000))
    assert [account["value"] for account in details["household"]] == pytest.approx([58_000, 40_000])
    accounts = study.portfolio(holdings=holdings, by_account=True).details["accounts"]
    assert sorted(account["value"] for account in accounts) == pytest.approx([40_000, 58_000])


def test_excluded_holding_stays_in_risk():
    excluded = HOLDING_TICKERS[0]
    holdings = HOLDINGS.assign(Value=[80_000] + [10_000] * 8)
    expected, actual = (
        trendtui.analyze(COMPLETE_PRICES, k=4, **options).portfolio(holdings=holdings)
        for options in ({}, {"exclude": [excluded]})
    )
    assert actual.details["coverage"] == 1 and actual.holdings.loc[excluded, "weight"] == pytest.approx(0.5)
    assert actual.details["forecast_before"] == pytest.approx(expected.details["forecast_before"], rel=0.02)
    assert any("Left out of the groups" in note and excluded in note for note in actual.details["notes"])

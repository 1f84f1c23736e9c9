"""Orders and values in several currencies, price units and fractional shares, checked against pandas."""

import numpy as np
import pandas as pd
import pytest

import trendtui
from tests.support.simulated_market import simulate_labeled_market
from trendtui.engine.errors import TrendtuiError

pytestmark = pytest.mark.filterwarnings("error")

FAST_OPTIONS = {"method": "kmeans", "k": 3}
SUFFIXES = ["", "", "", ".T", ".L", "-USD"]


def make_multi_currency_prices():
    """Return prices of stocks in dollars, yen and pence, of cryptocurrencies, and of the two exchange rates."""
    prices = simulate_labeled_market(30, 300, cluster_count=3).dataset.series.copy()
    prices.columns = [item + SUFFIXES[index % 6] for index, item in enumerate(prices)]
    prices.loc[:, prices.columns.str.endswith("-USD")] *= 500
    drift = np.exp(np.random.default_rng(0).normal(0, 0.006, (2, 300)).cumsum(axis=1))
    return prices.assign(**{"JPY=X": 150 * drift[0], "GBPUSD=X": 1.25 * drift[1]})


PRICES = make_multi_currency_prices()
STOCKS = PRICES.columns[:30]


def convert_prices(currency):
    usd_prices = PRICES[STOCKS].copy()
    for item in STOCKS:
        usd_prices[item] *= {".T": 1 / PRICES["JPY=X"], ".L": PRICES["GBPUSD=X"] / 100}.get(item[-2:], 1)
    return usd_prices.div({"USD": 1, "GBP": PRICES["GBPUSD=X"], "JPY": 1 / PRICES["JPY=X"]}[currency], axis=0)


@pytest.fixture(scope="module")
def study():
    return trendtui.analyze(PRICES, **FAST_OPTIONS)


def make_holdings_frame(shares):
    return pd.DataFrame({"Ticker": list(shares), "Shares": list(shares.values())})


@pytest.mark.parametrize("seed", range(24))
def test_order_amounts_reconcile_across_currencies(study, seed):
    rng = np.random.default_rng(seed)
    currency = str(rng.choice(["USD", "GBP", "JPY"]))
    last_prices = convert_prices(currency).iloc[-1]
    account_size = rng.choice([20000.0, 1000000.0]) * (150 if currency == "JPY" else 1)
    exact_shares = (
        pd.Series(rng.dirichlet(np.full(8, 3)), rng.choice(STOCKS, 8, replace=False)) * account_size
    )
    exact_shares /= last_prices[exact_shares.index]
    initial_shares = exact_shares.round(4).where(
        (exact_shares < 2) | (rng.random(8) < 0.2), exact_shares.round()
    )
    cash = round(account_size * rng.choice([0, 0.1, -0.1]))
    deposit = round(account_size * rng.choice([0, 0, 0.2, -0.1]))
    holdings = make_holdings_frame(initial_shares.to_dict() | ({"Cash": cash} if cash else {}))
    result = study.portfolio(holdings=holdings, currency=currency, deposit=deposit or None, cost=20)

    value = initial_shares @ last_prices[initial_shares.index] + cash
    assert (result.details["currency"], result.details["value"]) == (currency, pytest.approx(value))
    final_shares, remaining_cash = initial_shares.reindex(STOCKS, fill_value=0.0), deposit
    for trade in result.trades.itertuples():
        assert trade.value == pytest.approx(trade.shares * last_prices[trade.item])
        assert trade.cost == pytest.approx(0.002 * trade.value)
        assert trade.shares % 1 == 0 or trade.item.endswith("-USD") or initial_shares[trade.item] % 1
        sign = 1 if trade.side == "buy" else -1
        final_shares[trade.item] += sign * trade.shares
        remaining_cash -= sign * trade.value + trade.cost
    assert len(result.trades) and final_shares.min() >= 0
    assert (
        -1e-6 * value < remaining_cash == pytest.approx(result.details["cash_left"], abs=1e-6 * value)
        and remaining_cash < 0.02 * value
    )
    weights = final_shares * last_prices / (value + deposit)
    np.testing.assert_allclose(result.weights.reindex(STOCKS, fill_value=0), weights, atol=1e-7)


@pytest.mark.parametrize("option", ["sell", "buy", "keep", "never", "only"])
def test_option_ticker_on_another_exchange_is_rejected(study, option):
    ticker, holdings = f"{STOCKS[0]}.L", make_holdings_frame({STOCKS[0]: 100, STOCKS[1]: 100})
    value = {ticker: 500} if option in ("sell", "buy") else [ticker]
    with pytest.raises(TrendtuiError, match=f"names {ticker}, not found"):
        study.portfolio(holdings=holdings, **{option: value})


def test_option_ticker_on_its_own_exchange_matches(study):
    holdings = make_holdings_frame({STOCKS[0]: 100, STOCKS[1]: 100})
    result = study.portfolio(holdings=holdings, sell={f"{STOCKS[0]} US Equity": 500})
    assert result.trades["item"].tolist() == [STOCKS[0]]


def test_risk_and_performance_use_reporting_currency(study):
    weights = pd.Series(0.25, STOCKS[2:6])
    gbp_study = trendtui.analyze(
        convert_prices("GBP").set_axis(range(30), axis=1).add_prefix("S"), **FAST_OPTIONS
    )
    actual = study.portfolio(holdings=weights, currency="GBP").details
    expected = gbp_study.portfolio(holdings=weights.set_axis(["S2", "S3", "S4", "S5"])).details
    assert actual["before"] == pytest.approx(expected["before"])
    assert actual["forecast_before"] == pytest.approx(expected["forecast_before"], rel=0.02)


def test_backtest_includes_currency_return(study):
    item = STOCKS[3]
    curve = study.backtest(holdings={item: 1.0}, currency="USD", train=200, test=99).curves["held"]
    usd_prices = convert_prices("USD")[item].iloc[200:]
    np.testing.assert_allclose(curve, usd_prices / usd_prices.iloc[0])


def test_missing_exchange_rate_omits_quantities_and_warns():
    result = trendtui.analyze(PRICES[STOCKS], **FAST_OPTIONS).portfolio(capital=1e6)
    is_foreign = result.trades["item"].str.contains(".", regex=False)
    assert is_foreign.any() and (result.trades["shares"].isna() == is_foreign).all()
    assert any("no exchange rate" in warning for warning in result.warnings)


@pytest.mark.parametrize("item", [STOCKS[5], STOCKS[0]])
def test_fractional_position_is_sold_partially(study, item):
    result = study.portfolio(
        holdings=make_holdings_frame({item: 0.4}), never=STOCKS[~STOCKS.str.endswith("-USD")]
    )
    assert result.trades.iloc[0][["item", "shares"]].tolist() == [item, pytest.approx(0.08, abs=1e-3)]


def test_bond_sale_uses_nominal_lots_and_percentage_price():
    prices = PRICES.iloc[:, :3].set_axis(["XS0000000044", "AAA", "BBB"], axis=1)
    holdings = pd.DataFrame(
        {"Symbol": prices.columns[:2], "Asset Class": ["Bond", "Stock"], "Quantity": [10_000, 5]}
    )
    result = trendtui.analyze(prices, method="kmeans", k=2).portfolio(
        holdings=holdings, sell="XS0000000044=25%"
    )
    assert result.trades.iloc[0][["shares", "value"]].tolist() == [
        2_000,
        pytest.approx(20 * prices.iloc[-1, 0]),
    ]


def test_order_ignores_repaired_last_price():
    prices = PRICES.iloc[:, :3].copy()
    prices.iloc[-1, 0] *= 100
    result = trendtui.analyze(prices, method="kmeans", k=2).portfolio(
        holdings=make_holdings_frame({STOCKS[0]: 1000})
    )
    assert result.details["value"] == pytest.approx(1000 * prices.iloc[-2, 0])
    assert any("last price looks wrong" in warning for warning in result.warnings)


def test_small_capital_metrics_reflect_rounded_orders():
    prices = simulate_labeled_market(60, 200, cluster_count=3).dataset.series
    study = trendtui.analyze(prices, **FAST_OPTIONS)
    capital = 12 * prices.iloc[-1].median()
    result = study.portfolio(capital=capital)
    weights = result.trades.set_index("item")["value"] / capital
    assert result.weights.to_dict() == pytest.approx(weights.to_dict()) and weights.sum() > 0.9
    covariance = study.covariance().loc[weights.index, weights.index]
    assert result.forecast_volatility == pytest.approx(np.sqrt(weights @ covariance @ weights))


def test_non_investable_series_require_allowlist():
    prices = simulate_labeled_market(30, 300, cluster_count=3).dataset.series.copy()
    market_returns = prices.pct_change().mean(axis=1).fillna(0)
    noise = np.random.default_rng(0).normal(size=(2, 300))
    prices["SHRT"] = 50 * (1 - market_returns).cumprod()
    prices["^VIX"] = 20 * (1 - 3 * market_returns + 0.02 * noise[0]).cumprod()
    prices["BILL"] = 90 * (1.0001 + 1e-4 * noise[1]).cumprod()
    study = trendtui.analyze(prices, **FAST_OPTIONS)
    for goal in ("min-risk", "diversified", "picks"):
        assert not {"SHRT", "^VIX", "BILL"} & set(study.portfolio(goal=goal).weights.index)
    allowlisted_weights = study.portfolio(only=[*prices.columns[:25], "^VIX", "BILL"]).weights
    assert "BILL" in allowlisted_weights and "^VIX" not in allowlisted_weights


@pytest.mark.parametrize("cash", [0.3, 0.7])
def test_tracking_with_large_cash_reduces_tracking_error(study, cash):
    holdings = dict.fromkeys(STOCKS[:3], (1 - cash) / 3) | {"Cash": cash}
    forecasts = study.portfolio(holdings=holdings, goal="track").details["forecasts"]
    assert forecasts["traded"]["tracking_error"] < forecasts["held"]["tracking_error"]


def test_risk_sentence_names_missing_exchange_rate():
    holdings = pd.DataFrame({"Ticker": STOCKS[[0, 3]], "Weight": [0.5, 0.5]})
    details = (
        trendtui.analyze(PRICES[STOCKS], **FAST_OPTIONS)
        .portfolio(holdings=holdings, turnover=0, currency="USD")
        .details
    )
    assert details["conclusion"].split(". ")[0].endswith("the exchange rate of JPY, which the data lacks")
    assert list(details["missing_rates"]) == ["JPY"]


@pytest.fixture(scope="module")
def unlabeled_study():
    """A study of prices that declare no currency."""
    return trendtui.analyze(PRICES[[item for item in STOCKS if item.isalnum()]], **FAST_OPTIONS)


@pytest.mark.parametrize("currency", ["JPY", "USD"])
def test_stated_currency_is_not_spent_at_unknown_prices(unlabeled_study, currency):
    holdings = pd.DataFrame({"Symbol": STOCKS[:2], f"Value ({currency})": 5e6})
    result = unlabeled_study.portfolio(holdings=holdings)
    assert len(result.trades) and result.trades["shares"].isna().all()
    assert any("Some shares are blank" in warning for warning in result.warnings)
    assert unlabeled_study.portfolio(holdings=holdings, currency=currency).trades["shares"].notna().all()


@pytest.mark.parametrize(("price_ratio", "has_shares"), [(1.01, True), (0.9, False)])
def test_holdings_prices_confirm_currency_of_data(unlabeled_study, price_ratio, has_shares):
    values = 1_000 * price_ratio * PRICES[STOCKS[:2]].iloc[-1].to_numpy()
    holdings = pd.DataFrame({"Symbol": STOCKS[:2], "Quantity": 1_000, "Value (EUR)": values})
    trades = unlabeled_study.portfolio(holdings=holdings).trades
    assert set(trades.loc[trades["side"] == "buy", "shares"].notna()) == {has_shares}

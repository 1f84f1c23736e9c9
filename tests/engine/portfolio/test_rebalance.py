"""Rebalancing: manual orders, funds, realized gains, target risk and deposits, checked against pandas."""

import numpy as np
import pandas as pd
import pytest

import trendtui
from tests.support.portfolio_data import (
    CONCENTRATED_TICKERS,
    LAST_PRICES,
    MARKET_VALUES,
    OTHER_CLUSTER_TICKERS,
    PRICES,
    STATEMENT,
    compute_forecast_volatility,
    compute_post_trade_values,
    compute_realized_gains,
    make_statement,
)
from trendtui.engine.errors import TrendtuiError
from trendtui.engine.portfolio import Trade, to_order_options
from trendtui.engine.reporting.json_schema import JSON_KEYS

pytestmark = pytest.mark.filterwarnings("error")


def test_manual_orders_are_applied_exactly(study):
    (a, b, c), (x, y, z) = CONCENTRATED_TICKERS[:3], OTHER_CLUSTER_TICKERS
    result = study.portfolio(
        holdings=STATEMENT, sell=f"{a}=50%,{b.lower()},{c}=10000", buy=f"{x}=25000,{y},{z}", cost=0
    )
    shares = result.trades.set_index("item")["shares"]
    initial_shares = STATEMENT.set_index("Symbol")["Quantity"]
    assert shares[[a, b, c, x]].tolist() == [
        initial_shares[a] // 2,
        initial_shares[b],
        10_000 // LAST_PRICES[c],
        25_000 // LAST_PRICES[x],
    ]
    remaining_cash = shares[[a, b, c]] @ LAST_PRICES[[a, b, c]] - shares[x] * LAST_PRICES[x]
    assert (
        shares[[y, z]].tolist() == (remaining_cash / 2 // LAST_PRICES[[y, z]]).tolist() and len(shares) == 6
    )
    assert result.forecast_volatility == pytest.approx(
        compute_forecast_volatility(study, compute_post_trade_values(result) / MARKET_VALUES.sum())
    )
    assert result.details["forecast_before"] == pytest.approx(
        compute_forecast_volatility(study, MARKET_VALUES.drop("Cash") / MARKET_VALUES.sum())
    )
    assert result.details["gains"] == pytest.approx(compute_realized_gains(result).sum())


@pytest.mark.parametrize("holdings", [STATEMENT, (MARKET_VALUES / MARKET_VALUES.sum()).rename("weight")])
def test_proposed_trades_round_trip_through_order_options(study, holdings):
    proposed = study.portfolio(holdings=holdings)
    trades = [
        Trade(**{JSON_KEYS[Trade][key]: value for key, value in row.items()})
        for row in proposed.details["trades"]
    ]
    replayed = study.portfolio(holdings=holdings, **to_order_options(trades))
    pd.testing.assert_frame_equal(
        *(result.trades.set_index("item").sort_index() for result in (replayed, proposed)), atol=1e-7
    )


def test_manual_purchase_beyond_cash_adds_deposit(study):
    within_cash, beyond_cash = (
        study.portfolio(holdings=STATEMENT, buy={OTHER_CLUSTER_TICKERS[0]: amount}, cost=0)
        for amount in (15_000, 90_000)
    )
    assert (
        within_cash.details["cash_left"] == pytest.approx(-within_cash.trades["value"].sum())
        and not within_cash.warnings
    )
    assert beyond_cash.weights.sum() == pytest.approx(1) and "new money" in beyond_cash.warnings[0]


def test_backtest_warns_of_untested_manual_orders():
    holdings = {"IBM": 0.5, "KO": 0.5}
    results = [
        trendtui.analyze("dow", k=3, holdings=holdings, **orders).backtest()
        for orders in ({"sell": "IBM"}, {})
    ]
    assert ["today's trades" in " ".join(result.warnings) for result in results] == [True, False]


def test_manual_orders_violating_constraints_warn(study):
    result = study.portfolio(
        holdings=STATEMENT, sell=CONCENTRATED_TICKERS[0], keep=CONCENTRATED_TICKERS[0], max_gains=100
    )
    gains = result.details["gains"]
    assert result.warnings == [
        f"Your own trades break these limits: max_gains ({gains:,.0f} against 100), keep ({CONCENTRATED_TICKERS[0]})."
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sell": OTHER_CLUSTER_TICKERS[0]}, "not held"),
        ({"sell": f"{CONCENTRATED_TICKERS[0]}=90000"}, "more of .* than the 5"),
        ({"sell": f"{CONCENTRATED_TICKERS[0]}=150%"}, "over 100%"),
        ({"buy": OTHER_CLUSTER_TICKERS[0]}, "leave nothing to buy"),
        ({"sell": CONCENTRATED_TICKERS[0], "buy": CONCENTRATED_TICKERS[0]}, "more than once"),
        ({"buy": "ZED=5"}, "ZED, not found"),
        ({"deposit": -1e6}, "withdraws all"),
        ({"deposit": -300_000, "keep": CONCENTRATED_TICKERS}, "more than may be sold"),
        ({"deposit": -250_000, "max_gains": 0}, "realises gains of at least"),
        ({"target_risk": 0.1, "goal": "track"}, "applies to goal min-risk"),
        ({"holdings": MARKET_VALUES.rename("Value"), "max_gains": 0}, "needs a cost basis"),
        ({"by_account": True}, "no column of accounts"),
    ],
)
def test_invalid_options_raise_error_with_cause(study, options, message):
    with pytest.raises(TrendtuiError, match=message):
        study.portfolio(**{"holdings": STATEMENT} | options)


def test_fund_is_decomposed_retained_and_uncapped(study):
    fund_only = study.portfolio(holdings={"FUND": 1.0})
    assert (fund_only.by_trend["risk_share"] > 0.1).sum() == 4 and fund_only.details["own_risk_share"] < 0.15
    assert fund_only.trades.empty and len(study.portfolio(holdings={"FUND": 1.0}, funds="sell").trades)
    capped = study.portfolio(holdings={"FUND": 0.8, CONCENTRATED_TICKERS[0]: 0.2}, max_weight=0.05)
    assert capped.weights["FUND"] == 0.8 and capped.weights.drop("FUND").max() <= 0.05 + 1e-9


def test_unexplained_fund_is_detected_by_security_type(study):
    holdings = pd.DataFrame(
        {"Symbol": ["BOND", CONCENTRATED_TICKERS[0]], "Security Type": ["ETF", "Stock"], "Value": [9e5, 1e5]}
    )
    result = study.portfolio(holdings=holdings, max_weight=0.05)
    assert result.weights["BOND"] == pytest.approx(0.9) and not any(result.holdings.at["BOND", "blend"])


@pytest.mark.parametrize("cap", [0, 3_000, 10_000])
def test_realized_gains_respect_cap(study, cap):
    uncapped = study.portfolio(holdings=STATEMENT, turnover=0.5)
    capped = study.portfolio(holdings=STATEMENT, turnover=0.5, max_gains=cap)
    assert cap - 300 < compute_realized_gains(capped).sum() <= cap < compute_realized_gains(uncapped).sum()
    assert capped.trades.set_index("item")["gain"].dropna().to_dict() == pytest.approx(
        compute_realized_gains(capped).to_dict()
    )
    assert uncapped.forecast_volatility < capped.forecast_volatility < capped.details["forecast_before"]


def test_missing_cost_basis_notes_uncounted_tax(study):
    result = study.portfolio(holdings=STATEMENT.drop(columns="Cost Basis"))
    assert result.details["gains"] is None and "Tax is not counted" in " ".join(repr(result).split())


def test_target_risk_uses_minimum_turnover_and_converges(study):
    min_risk = study.portfolio(holdings=STATEMENT, max_gains=9_000)
    assert "gains of at most 9,000" in min_risk.details["rule"]
    target = round((min_risk.details["forecast_before"] + min_risk.forecast_volatility) / 2, 4)
    targeted = study.portfolio(holdings=STATEMENT, max_gains=9_000, target_risk=target)
    assert 0.99 * target < targeted.forecast_volatility <= target
    lower_turnover = study.portfolio(
        holdings=STATEMENT, max_gains=9_000, turnover=targeted.details["turnover"] - 0.005
    )
    assert lower_turnover.forecast_volatility > target

    shares = (compute_post_trade_values(targeted) / LAST_PRICES).dropna().round()
    new_statement = make_statement(shares[shares > 0].to_dict(), dict.fromkeys(shares.index[shares > 0], 0.5))
    repeated = study.portfolio(holdings=new_statement, max_gains=9_000, target_risk=target)
    assert repeated.trades.empty and repeated.details["conclusion"].endswith("No trade is needed.")


def test_missed_target_message_states_requirements(study):
    reachable_volatility = study.portfolio(holdings=STATEMENT, turnover=0.4).forecast_volatility
    result = study.portfolio(holdings=STATEMENT, target_risk=round(reachable_volatility, 4))
    assert result.details["turnover"] <= 0.2
    assert result.details["target_missed"].split("take ")[1][:11] in ("selling 40%", "selling 41%")
    assert "into cash" in study.portfolio(holdings=STATEMENT, target_risk=0.01).details["target_missed"]


@pytest.mark.parametrize("deposit", [60_000, -60_000])
def test_deposit_is_exempt_from_turnover_limit(study, deposit):
    result = study.portfolio(holdings=STATEMENT, deposit=deposit, turnover=0)
    assert set(result.trades["side"]) == {"buy" if deposit > 0 else "sell"}
    remaining_cash = (
        deposit
        - (compute_post_trade_values(result).sum() - MARKET_VALUES.drop("Cash").sum())
        - result.trades["cost"].sum()
    )
    assert 0 <= remaining_cash < LAST_PRICES.max() and result.details["cash_left"] == pytest.approx(
        remaining_cash
    )
    pro_rata = (
        MARKET_VALUES.drop("Cash")
        * (1 + deposit / MARKET_VALUES.drop("Cash").sum())
        / (MARKET_VALUES.sum() + deposit)
    )
    assert result.forecast_volatility < compute_forecast_volatility(study, pro_rata)


def test_only_allowlisted_stocks_are_bought(study, tmp_path):
    (tmp_path / "approved.csv").write_text("Ticker\n" + "\n".join([*OTHER_CLUSTER_TICKERS, "ZED"]))
    for only in (OTHER_CLUSTER_TICKERS, tmp_path / "approved.csv"):
        trades = study.portfolio(holdings=STATEMENT, only=only).trades
        assert set(trades["item"][trades["side"] == "buy"]) == set(OTHER_CLUSTER_TICKERS)


def test_marginal_cap_excess_needs_no_trades(study):
    weights = pd.Series(0.6997 / 5, CONCENTRATED_TICKERS).mask(
        lambda series: series.index == CONCENTRATED_TICKERS[0], 0.3003
    )
    options = {"max_weight": 0.3, "target_risk": 0.9}
    assert study.portfolio(holdings=weights, **options).details["why_no_trades"] == "No trade is needed."
    weights.iloc[0] = 0.32
    assert study.portfolio(holdings=weights, **options).weights.max() <= 0.3 + 1e-9


@pytest.mark.parametrize(
    "columns",
    [
        {"Account Name": "College Fund", "Investment Name": ["ACME CORP", "ACME 20 YR TREAS BD FD"]},
        {"Description": ["ACME CORP", "ACME EXCH TRADED TR II"], "Type": "Margin"},
        {"Asset Class": "Equity", "Security Type": ["Common Stock", "ETFs & Closed End Funds"]},
        {"AssetClass": "STK", "SubCategory": ["COMMON", "ETF"]},
    ],
)
def test_fund_is_detected_from_broker_columns(study, columns):
    holdings = pd.DataFrame({"Symbol": CONCENTRATED_TICKERS[:2], "Quantity": 100, **columns})
    assert study.portfolio(holdings=holdings).holdings["fund"][CONCENTRATED_TICKERS[:2]].tolist() == [
        False,
        True,
    ]


def test_fund_without_sector_is_detected_from_returns():
    rng, returns = np.random.default_rng(1), PRICES.drop(columns="NEW").pct_change().fillna(0)
    returns["BROAD"] = returns["FUND"] + rng.normal(0, returns["FUND"].std() / 2.5, 600)
    returns["WILD"] = rng.normal(0, 0.05, 600)
    prices, items = (1 + returns).cumprod(), ["BROAD", "BOND", "WILD", *CONCENTRATED_TICKERS]
    result = trendtui.analyze(prices, k=4).portfolio(holdings=pd.Series(1 / 9, items))
    assert result.holdings["explained"]["BROAD"] < 0.88
    assert set(result.holdings.index[result.holdings["fund"]]) == {"BROAD", "BOND"}
    info = pd.DataFrame({"ticker": prices.columns, "sector": np.resize(["Energy", "Utilities"], 64)})
    result = trendtui.analyze(prices, k=4, info=info).portfolio(holdings=pd.Series(1 / 9, items))
    assert not result.holdings["fund"].any()
    assert result.tables["by sector"]["share of risk"].sum() == pytest.approx(1)


def test_fund_is_detected_by_ticker():
    prices = PRICES.rename(columns={CONCENTRATED_TICKERS[0]: "EFA"})
    result = trendtui.analyze(prices, k=4).portfolio(
        holdings={"EFA": 0.8, CONCENTRATED_TICKERS[1]: 0.2}, max_weight=0.05
    )
    assert result.holdings.at["EFA", "fund"] and result.weights["EFA"] == 0.8


def test_assumed_currency_warns_of_no_conversion(study):
    assert any(
        "Nothing is converted" in warning
        for warning in study.portfolio(holdings=STATEMENT, currency="EUR").warnings
    )
    assert not any("converted" in warning for warning in study.portfolio(holdings=STATEMENT).warnings)


def test_tables_omitted_from_pages_are_exported(study):
    review, new_portfolio = study.portfolio(holdings=STATEMENT), study.portfolio()
    assert {"before and after", "worst periods", "portfolio"} <= set(review.tables)
    assert "group" in review.tables["holdings"] and "worst periods" in new_portfolio.tables
    for result in (review, new_portfolio):
        assert "typicality" in result.tables["portfolio"] and "typicality" not in repr(result)


def test_full_turnover_covers_holdings_bought_on_margin(study):
    holdings = pd.DataFrame({"Symbol": [CONCENTRATED_TICKERS[0], "Cash"], "Value": [150_000, -50_000]})
    with pytest.raises(TrendtuiError, match=r"selling 100\.0% of your holdings, but turnover is 20%"):
        study.portfolio(holdings=holdings, max_weight=0.05)
    assert study.portfolio(holdings=holdings, max_weight=0.05, turnover=1).weights.max() <= 0.05 + 1e-9


def test_required_turnover_excludes_withdrawal(study):
    holdings = pd.DataFrame({"Symbol": CONCENTRATED_TICKERS[:2], "Value": 50_000})
    with pytest.raises(TrendtuiError, match=r"selling 45\.0% of your holdings beyond the withdrawal"):
        study.portfolio(holdings=holdings, max_weight=0.05, deposit=-50_000, cost=0)

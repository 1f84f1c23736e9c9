"""Review of several accounts, each of which is handled independently."""

import numpy as np
import pandas as pd
import pytest

import trendtui
from tests.support.portfolio_data import (
    CONCENTRATED_TICKERS,
    LAST_PRICES,
    MARKET,
    OTHER_CLUSTER_TICKERS,
    PRICES,
    STATEMENT,
    make_statement,
)

pytestmark = pytest.mark.filterwarnings("error")

ACCOUNTS = {
    "Ames": STATEMENT,
    "Bly": make_statement(cost_basis_ratios={"FUND": 0.5, "BOND": 1.0, OTHER_CLUSTER_TICKERS[0]: 0.7}),
    "Cole": make_statement(cost_basis_ratios={"NEW": 0.9, CONCENTRATED_TICKERS[0]: 0.5}, cash=0),
    "Dunn": STATEMENT.iloc[:2].assign(Symbol=["ZED", "YAK"]),
}


@pytest.mark.parametrize("as_directory", [False, True])
def test_account_summary_matches_single_account_review(study, tmp_path, as_directory):
    for name, statement in ACCOUNTS.items():
        statement.to_csv(tmp_path / f"{name}.csv", index=False)
    source = (
        tmp_path
        if as_directory
        else pd.concat(statement.assign(Account=name) for name, statement in ACCOUNTS.items())
    )
    options = {"max_gains": 5_000, "target_risk": 0.15}
    review = study.portfolio(holdings=source, by_account=True, **options).details
    assert [failure["account"] for failure in review["failed"]] == ["Dunn"]
    assert [summary["account"] for summary in review["accounts"]] == ["Cole", "Ames", "Bly"]
    for row in review["accounts"]:
        name = row["account"]
        for selection in ({"holdings": tmp_path / f"{name}.csv"}, {"holdings": source, "account": name}):
            expected = study.portfolio(**selection, **options).details
            for key in ("value", "forecast_before", "forecast_volatility", "gains"):
                assert row[key] == pytest.approx(expected[key])
            assert [(trade["item"], trade["shares"]) for trade in row["trades"]] == [
                (trade["item"], trade["shares"]) for trade in expected["trades"]
            ]
            assert row["worst_episode"] == pytest.approx(
                min(episode["before"] for episode in expected["episodes"])
            )


def test_accounts_table_can_be_clustered(study):
    rng, stocks = np.random.default_rng(0), PRICES.columns[:60]
    rows = [
        (f"A{number}", item, 10_000)
        for number in range(24)
        for item in rng.choice(stocks[MARKET.labels == number % 2], 5, replace=False)
    ]
    holdings = pd.DataFrame(rows, columns=["Account", "Symbol", "Value"])
    review = study.portfolio(holdings=holdings, by_account=True, turnover=0)
    labels = trendtui.analyze(review.accounts, k=2).labels
    assert (
        labels.groupby(lambda name: int(name[1:]) % 2).nunique().tolist() == [1, 1] and labels.nunique() == 2
    )


def test_manual_sale_applies_only_to_holding_accounts(study):
    (sold_ticker, other_ticker), bought_ticker = CONCENTRATED_TICKERS[:2], OTHER_CLUSTER_TICKERS[0]
    holdings = pd.DataFrame(
        {"Account": ["one", "two", "three"], "Symbol": [sold_ticker, other_ticker, "ZZZ"], "Quantity": 100}
    )
    options = {"holdings": holdings, "by_account": True, "sell": sold_ticker, "buy": bought_ticker, "cost": 0}
    result = study.portfolio(**options)
    assert set(result.accounts.index) == {"one", "two"}
    assert result.details["failed"] == [
        {"account": "three", "reason": "None of its holdings is in the data: ZZZ."}
    ]
    assert result.trades[["account", "item", "shares"]].to_numpy().tolist() == [
        ["one", sold_ticker, 100],
        ["one", bought_ticker, 100 * LAST_PRICES[sold_ticker] // LAST_PRICES[bought_ticker]],
    ]
    assert "holds nothing that" in study.portfolio(**options, account="two").details["why_no_trades"]

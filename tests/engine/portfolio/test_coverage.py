"""Holdings that the data lacks: their effect on values, cash, targets and ranks."""

import pandas as pd
import pytest

from tests.support.portfolio_data import (
    CONCENTRATED_TICKERS,
    OTHER_CLUSTER_TICKERS,
    compute_forecast_volatility,
)

pytestmark = pytest.mark.filterwarnings("error")

FIRST, SECOND = CONCENTRATED_TICKERS[:2]


def make_holdings(unmatched_value, cash=10_000):
    return pd.DataFrame(
        {"Symbol": [FIRST, SECOND, "ZZZ", "Cash"], "Value": [6_000, 4_000, unmatched_value, cash]}
    )


def test_cash_and_value_include_unmatched_holdings(study):
    result = study.portfolio(holdings=make_holdings(180_000))
    assert [result.details[key] for key in ("value", "cash", "coverage")] == pytest.approx(
        [200_000, 0.05, 0.1]
    )
    weights = pd.Series({FIRST: 0.6, SECOND: 0.4}) * 0.95
    assert result.holdings["weight"].to_dict() == pytest.approx(weights.to_dict())
    assert result.details["forecast_before"] == pytest.approx(compute_forecast_volatility(study, weights))


@pytest.mark.parametrize("options", [{"deposit": 50_000}, {"buy": {OTHER_CLUSTER_TICKERS[0]: 8_000}}])
def test_cash_keeps_true_weight_after_trades(study, options):
    result = study.portfolio(holdings=make_holdings(180_000), **options)
    cash_weight = (10_000 + result.details["cash_left"]) / (200_000 + options.get("deposit", 0))
    assert 1 - result.weights.sum() == pytest.approx(cash_weight, abs=0.005)
    assert result.holdings["weight"].sum() == pytest.approx(0.95)


@pytest.mark.parametrize("target_risk", [0.01, 0.9])
def test_low_coverage_leads_and_gives_no_verdict(study, target_risk):
    details = study.portfolio(holdings=make_holdings(180_000), target_risk=target_risk).details
    assert details["conclusion"].startswith("The data covers only 10% of this portfolio")
    assert "is needed" not in details["conclusion"]
    assert details["target_met"] is None and details["target_missed"] is None


def test_coverage_at_threshold_gets_verdict(study):
    details = study.portfolio(holdings=make_holdings(5_000), target_risk=0.9).details
    assert (details["coverage"], details["target_met"], details["why_no_trades"]) == (
        0.8,
        True,
        "No trade is needed.",
    )


def test_low_coverage_account_has_no_rank(study):
    holdings = pd.concat(
        make_holdings(unmatched_value, cash).assign(Account=name)
        for name, unmatched_value, cash in (("Ames", 180_000, 1), ("Bly", 100, 10_000), ("Cole", 100, 5_000))
    )
    details = study.portfolio(holdings=holdings, by_account=True).details
    assert [(account["account"], account["rank"]) for account in details["accounts"]] == [
        ("Cole", 1),
        ("Bly", 2),
        ("Ames", None),
    ]
    assert details["conclusion"].startswith("The data covers too little of 1 account to rank it: Ames (5%).")

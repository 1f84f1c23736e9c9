"""Tests of the timeline of prices, through the Python API and the command line."""

import json

import numpy as np
import pandas as pd
import pytest

import trendtui
from tests.support.monitoring_data import ReturnGenerator, make_dataset_from_returns
from trendtui.tui.cli.main import main

TRUE_LABELS = np.arange(45) % 3
SWITCH_INDEX = 450  # from this day on, S0 follows trend 1
OPTIONS = {"k": 3, "method": "kmeans"}


@pytest.fixture(scope="module")
def prices():
    rng = np.random.default_rng(0)
    generator = ReturnGenerator.from_random(3, 900, rng, strength=0.9)
    returns = generator.sample_returns(TRUE_LABELS, rng)
    returns[0, SWITCH_INDEX:] = generator.sample_returns(np.array([1]), rng)[0, SWITCH_INDEX:]
    return make_dataset_from_returns(returns * rng.uniform(0.5, 2, (45, 1))).series.rename_axis("date")


@pytest.fixture(scope="module")
def study(prices):
    return trendtui.analyze(prices, **OPTIONS)


def compute_quarterly_returns(prices, weights):
    """Return the quarterly returns of a portfolio that is reset to `weights` at each month's end."""
    month_ends = pd.concat([prices.iloc[:1], prices.groupby(prices.index.to_period("M")).tail(1)])
    monthly_returns = month_ends.pct_change().iloc[1:] @ weights
    return (1 + monthly_returns).groupby(monthly_returns.index.to_period("Q")).prod() - 1


def test_returns_match_independent_computation(prices, study):
    timeline = study.timeline()
    money_weights = study.baskets.T.div(np.log(prices).diff().std(), axis=0)
    expected = compute_quarterly_returns(prices, money_weights / money_weights.sum())
    assert timeline.returns.index.equals(
        prices.groupby(prices.index.to_period("Q")).tail(1).index.rename("period")
    )
    np.testing.assert_allclose(timeline.returns, expected, atol=1e-9)
    np.testing.assert_allclose(timeline.details["returns"], expected.T, atol=1e-9)
    np.testing.assert_allclose(
        timeline.market, compute_quarterly_returns(prices, np.full(45, 1 / 45)), atol=1e-9
    )


@pytest.mark.parametrize("period", ["month", "quarter"])
def test_periods_compound_to_yearly_returns(study, period):
    growth = 1 + study.timeline(period=period).returns
    np.testing.assert_allclose(
        growth.groupby(growth.index.year).prod() - 1, study.timeline(period="year").returns
    )


def test_trailing_year_equals_calendar_year_at_its_end(prices):
    timeline = trendtui.analyze(prices, end="2022-12-30", **OPTIONS).timeline(period="year")
    market_row = next(line for line in repr(timeline).splitlines() if line.startswith("the market"))
    assert market_row.split()[-3:-1] == [f"{timeline.market.iloc[-1]:+.0%}"] * 2


def test_filter_does_not_change_market(prices, study):
    filtered = trendtui.analyze(prices, where="volatility > 0.25", **OPTIONS)
    assert len(filtered.labels) < 45
    np.testing.assert_allclose(filtered.timeline().market, study.timeline().market)


def test_as_of_result_ignores_later_days(prices):
    altered = prices.copy()
    altered.loc["2022-07-01":] *= np.random.default_rng(1).lognormal(
        0, 0.02, altered.loc["2022-07-01":].shape
    )
    first, second = (
        trendtui.analyze(frame, end="2022-06-30", **OPTIONS).timeline(
            item="S0", holdings={"S0": 0.5, "S1": 0.5}
        )
        for frame in (prices, altered)
    )
    assert first.details["periods"][-1] == "2022-06-30"
    assert first.details == second.details


def test_blends_follow_planted_switch(prices, study):
    blends, switch_date = study.timeline(item="s0").blends.dropna(), prices.index[SWITCH_INDEX]
    np.testing.assert_allclose(blends.sum(axis=1), 1)
    assert blends.loc["2020-06":switch_date, study.labels["S3"]].min() > 0.7
    assert blends.loc[switch_date + pd.DateOffset(years=1) :, study.labels["S1"]].min() > 0.7


def test_blends_are_null_until_window_has_enough_returns(prices):
    timeline = trendtui.analyze(prices.loc["2020-03-20":], **OPTIONS).timeline(item="S1")
    assert timeline.details["blends"][0] == [None] * 3 and timeline.blends.iloc[1:].notna().all(axis=None)


def test_portfolio_volatility_matches_last_year(prices, study):
    risk = study.timeline(holdings={"S0": 0.5, "S1": 0.5}).risk
    expected_volatility = (prices[["S0", "S1"]].pct_change().mean(axis=1)).iloc[-261:].std() * np.sqrt(261)
    assert risk["volatility"].iloc[-1] == pytest.approx(expected_volatility, rel=0.02)
    np.testing.assert_allclose(risk.drop(columns="volatility").sum(axis=1), 1)


def test_portfolio_risk_moves_with_holding_blend(study):
    former_trend_risk = study.timeline(holdings={"S0": 1.0}).risk[study.labels["S3"]]
    assert former_trend_risk["2021-06"].item() > 0.3 and former_trend_risk.iloc[-1] < 0.1


def test_saved_model_keeps_its_baskets(prices):
    earlier = trendtui.analyze(prices, end="2021-12-31", **OPTIONS)
    timeline = trendtui.analyze(prices, **OPTIONS).timeline(since=earlier)
    assert timeline.details["fitted_to"] == "2021-12-31" and "the returns up to then carry" in repr(timeline)
    earlier_returns = earlier.timeline().returns
    np.testing.assert_allclose(timeline.returns.iloc[: len(earlier_returns)], earlier_returns, atol=0.003)


def test_unknown_item_is_rejected(study):
    with pytest.raises(trendtui.TrendtuiError, match=r"S44X is not among .* Did you mean S44"):
        study.timeline(item="S44X")


def test_page_renders_as_text_and_html(study):
    timeline = study.timeline(item="S0", holdings={"S0": 1.0})
    for text in (repr(timeline), timeline._repr_html_()):
        assert all(part in text for part in ("less the market", "with the market", "hindsight", "Its blend"))


def test_command_exports_every_period(prices, tmp_path, capsys):
    prices.to_csv(tmp_path / "prices.csv")
    arguments = ["timeline", str(tmp_path / "prices.csv"), "-k", "3", "--period", "month", "--json"]
    assert main([*arguments, "--out", str(tmp_path / "returns.csv")]) == 0
    record, table = json.loads(capsys.readouterr().out), pd.read_csv(tmp_path / "returns.csv", index_col=0)
    assert list(table.columns) == record["periods"] and len(record["periods"]) == 42
    np.testing.assert_allclose(table, [*record["returns"], record["market"]], atol=1e-6)


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_portfolio_of_only_recent_listing_has_risk(prices):
    listed_late = prices.assign(S1=prices["S1"].iloc[-150:])
    study = trendtui.analyze(listed_late, start="2020-01-01", **OPTIONS)
    assert "S1" not in study.labels
    assert study.timeline(holdings={"S1": 1.0}).risk[study.labels["S4"]].iloc[-1] > 0.3

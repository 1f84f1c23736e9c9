"""New portfolios and holdings reviews, checked against independent calculations in pandas."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import trendtui
from tests.support.simulated_market import simulate_labeled_market
from trendtui.engine.clustering import build_trend_model
from trendtui.engine.commands import COMMANDS
from trendtui.engine.config import AnalysisConfig, ClusteringConfig, DataSource
from trendtui.engine.config.options import apply_options
from trendtui.engine.errors import TrendtuiError
from trendtui.engine.pipeline.loader import open_analysis
from trendtui.engine.pipeline.stages import ensure_clustered
from trendtui.engine.portfolio import service
from trendtui.engine.portfolio.exposure import Exposure, RiskBreakdown
from trendtui.engine.progress import NULL_MONITOR
from trendtui.engine.reporting import exports, portfolio
from trendtui.engine.reporting.blocks import collect_table_blocks
from trendtui.engine.reporting.portfolio.summary_text import describe_risk_sources
from trendtui.engine.reporting.terminal.page_layout import PageLines, Viewport

pytestmark = pytest.mark.filterwarnings("error")


class PortfolioHarness:
    """A simulated market with more stocks than days, and its true labels. INDEX averages the first ten stocks."""

    def __init__(self, directory, kind="prices", crash=0.0):
        market = simulate_labeled_market(60, 50, cluster_count=4)
        self.directory, self.prices = directory, market.dataset.series.copy()
        self.prices.iloc[40:, 0] *= 1 - crash
        self.prices["INDEX"] = (1 + self.prices.pct_change().iloc[:, :10].mean(axis=1).fillna(0)).cumprod()
        self.returns = self.prices.pct_change().dropna()
        self.labels = pd.Series([*market.labels, 0], self.prices.columns)
        self.sectors = market.dataset.text_data["sector"]
        (self.prices if kind == "prices" else self.returns).to_csv(directory / "data.csv", index_label="date")
        self.labels.to_csv(directory / "labels.csv", index_label="ticker", header=["cluster"])
        self.sectors.to_csv(directory / "info.csv", index_label="ticker")
        source = DataSource((str(directory / "data.csv"),), str(directory / "info.csv"))
        self.analysis = ensure_clustered(
            open_analysis(AnalysisConfig(source, ClusteringConfig(labels=str(directory / "labels.csv"))))
        )
        self.fit = self.analysis.selected_fit
        self.covariance = service.forecast_covariance(self.analysis, self.fit)

    def configure_analysis(self, holdings=None, column="Value", **options):
        if holdings:
            options["holdings"] = self.directory / "holdings.csv"
            pd.Series(holdings).to_csv(options["holdings"], index_label="Ticker", header=[column])
        options = {name.replace("_", "-"): value for name, value in options.items()}
        return replace(self.analysis, config=apply_options(self.analysis.config, options))

    def construct_portfolio(self, **options):
        return service.construct_portfolio(self.configure_analysis(**options), self.fit)

    def review_holdings(self, holdings, **options):
        return service.review_holdings(self.configure_analysis(holdings, **options), self.fit)

    def align_weights(self, weights):
        return pd.Series(weights, dtype=float).reindex(self.labels.index, fill_value=0.0)

    def compute_volatility(self, weights):
        return np.sqrt(self.align_weights(weights) @ self.covariance @ self.align_weights(weights))

    def compute_risk_shares(self, weights):
        return (
            self.align_weights(weights)
            * (self.covariance @ self.align_weights(weights))
            / self.compute_volatility(weights) ** 2
        )

    def make_concentrated_holdings(self):
        return dict.fromkeys(self.labels.index[self.labels == 1][:8], 50_000)


@pytest.fixture(scope="module")
def harness(tmp_path_factory):
    return PortfolioHarness(tmp_path_factory.mktemp("market"))


def test_risk_metrics_match_pandas(harness):
    portfolio = harness.construct_portfolio(benchmark="index")
    weights, profile = harness.align_weights(portfolio.weights), portfolio.profile
    assert profile.forecast_volatility == pytest.approx(harness.compute_volatility(weights))
    assert profile.tracking_error == pytest.approx(
        harness.compute_volatility(weights - harness.align_weights({"INDEX": 1.0}))
    )
    assert profile.beta == pytest.approx(
        weights @ harness.covariance["INDEX"] / harness.covariance.at["INDEX", "INDEX"]
    )
    for position in portfolio.positions:
        assert position.risk_share == pytest.approx(harness.compute_risk_shares(weights)[position.item])

    daily_returns = harness.returns @ weights
    equity_curve = (1 + daily_returns).cumprod()
    assert profile.performance.volatility == pytest.approx(daily_returns.std() * 252**0.5)
    assert profile.performance.max_drawdown == pytest.approx(
        (1 - equity_curve / equity_curve.cummax().clip(lower=1)).max()
    )
    assert profile.performance.annual_return == pytest.approx(equity_curve.iloc[-1] ** (252 / 49) - 1)
    assert profile.performance.sharpe_ratio == pytest.approx(
        daily_returns.mean() / daily_returns.std() * 252**0.5
    )
    assert profile.performance.expected_shortfall == pytest.approx(-daily_returns.nsmallest(2).mean())
    weekly_returns = (1 + daily_returns).rolling(5).apply(np.prod) - 1
    assert [period.horizon for period in portfolio.profile.worst_periods] == ["day", "week", "month"]
    assert (portfolio.profile.worst_periods[1].end, portfolio.profile.worst_periods[1].portfolio_return) == (
        weekly_returns.idxmin().date(),
        pytest.approx(weekly_returns.min()),
    )
    equal_weight_returns = harness.returns.drop(columns="INDEX").mean(axis=1)
    assert portfolio.profiles["equal"].performance.volatility == pytest.approx(
        equal_weight_returns.std() * 252**0.5
    )


def test_goals_optimize_their_objectives(harness):
    portfolios = {
        goal: harness.construct_portfolio(goal=goal, benchmark="INDEX")
        for goal in ("min-risk", "diversified", "track", "picks")
    }
    volatilities = np.sqrt(np.diag(harness.covariance))
    assert min(portfolios, key=lambda goal: portfolios[goal].forecast_volatility) == "min-risk"
    assert min(portfolios, key=lambda goal: portfolios[goal].profile.tracking_error) == "track"
    ratios = {
        goal: volatilities @ harness.align_weights(result.weights) / result.forecast_volatility
        for goal, result in portfolios.items()
    }
    assert max(ratios, key=ratios.get) == "diversified"
    assert not any("INDEX" in result.weights for result in portfolios.values())


def test_sparse_tracking_recovers_benchmark_members(harness):
    weights = harness.construct_portfolio(goal="track", benchmark="INDEX", stocks=10, max_group=1).weights
    assert len(weights) == 10 and len(set(weights.index) & set(harness.prices.columns[:10])) >= 8


@pytest.mark.parametrize("rule", ["typical", "low-vol", "sharpe"])
def test_picks_rank_highest_within_cluster(harness, rule):
    weights = harness.construct_portfolio(pick=rule).weights
    for _, members in harness.labels.groupby(harness.labels):
        returns = harness.returns[members.index]
        scores = {
            "typical": returns.corr().mean(),
            "low-vol": -returns.std(),
            "sharpe": returns.mean() / returns.std(),
        }
        assert weights[scores[rule].nlargest(2).index].tolist() == [1 / 8, 1 / 8]


def test_equal_risk_weighting_equalizes_cluster_contributions(harness):
    weights = harness.align_weights(harness.construct_portfolio(weighting="equal-risk").weights)
    contributions = (weights * (harness.returns.cov() @ weights)).groupby(harness.labels).sum()
    np.testing.assert_allclose(contributions / contributions.sum(), 0.25, rtol=1e-5)


def test_risk_breakdown_by_trend_and_sector(harness):
    (a, b), c = harness.labels.index[harness.labels == 0][:2], harness.labels.index[harness.labels == 2][0]
    holdings = {a: 300, b: 300, c: 200, "ZED": 200}
    review = harness.review_holdings(holdings)
    assert [(holding.ticker, holding.reason) for holding in review.unmatched_holdings] == [
        ("ZED", "not in the data")
    ]
    assert review.unmatched_weight == pytest.approx(0.2)
    risk_shares = harness.compute_risk_shares({a: 0.375, b: 0.375, c: 0.25})
    weights = harness.align_weights({a: 0.375, b: 0.375, c: 0.25})
    loadings = build_trend_model(harness.analysis.preprocessed, harness.fit).member_loadings
    specific_shares = (
        weights**2
        * np.diag(harness.covariance)
        * (1 - loadings.r_squared)
        / harness.compute_volatility(weights) ** 2
    )
    trend_weights = weights @ loadings.membership_weights
    trend_risk_shares = (risk_shares - specific_shares) @ loadings.membership_weights
    assert review.breakdown_before.specific_risk_share == pytest.approx(specific_shares.sum())
    for exposure in review.trend_exposures:
        assert (exposure.weight, exposure.risk_share) == pytest.approx(
            (trend_weights[exposure.label], trend_risk_shares[exposure.label])
        )
    assert sum(
        review.breakdown_before.risk_by_trend.values()
    ) + review.breakdown_before.specific_risk_share == pytest.approx(1)
    for exposure in review.sector_exposures:
        assert exposure.risk_share == pytest.approx(risk_shares.groupby(harness.sectors).sum()[exposure.name])
    assert review.breakdown_before.effective_trend_count == pytest.approx(1 / (trend_weights @ trend_weights))
    assert set(review.absent_trend_labels) == {label for label in (1, 3) if trend_weights[label] < 0.01}


def test_trades_reach_target_positions_and_are_self_financing(harness):
    holdings = harness.make_concentrated_holdings()
    keep_ticker = harness.review_holdings(holdings).trades[0].item
    never_ticker = harness.review_holdings(holdings).trades[-1].item
    review = harness.review_holdings(holdings, keep=keep_ticker.lower(), never=never_ticker, cost=25)
    values, cash = harness.align_weights(holdings), 0
    for trade in review.trades:
        assert trade.item not in (keep_ticker, never_ticker) and isinstance(trade.quantity, int)
        assert trade.value == pytest.approx(trade.quantity * harness.prices[trade.item].iloc[-1])
        signed_value = trade.value if trade.side == "buy" else -trade.value
        values[trade.item] += signed_value
        cash -= signed_value + trade.value * 0.0025
    assert 0 <= cash < harness.prices.iloc[-1].max() and review.remaining_cash == pytest.approx(cash)
    np.testing.assert_allclose(
        harness.align_weights(review.weights), values / 400_000, atol=harness.prices.max().max() / 400_000
    )
    assert 0.195 < review.turnover <= 0.2 + 1e-9 and len(review.trades) <= 15
    assert review.forecast_volatility == pytest.approx(harness.compute_volatility(review.weights))
    assert [step.max_turnover for step in review.turnover_steps] == [0.05, 0.1, 0.2, 0.5]
    volatilities = [
        review.forecast_volatility_before,
        *(step.forecast_volatility for step in review.turnover_steps),
    ]
    assert (
        volatilities == sorted(volatilities, reverse=True) and volatilities[3] == review.forecast_volatility
    )


def test_cash_is_riskless_and_untraded(harness):
    fully_invested = harness.review_holdings(harness.make_concentrated_holdings())
    half_cash = harness.review_holdings(harness.make_concentrated_holdings() | {"Cash": 400000})
    assert half_cash.forecast_volatility_before == pytest.approx(
        fully_invested.forecast_volatility_before / 2
    )
    assert (half_cash.cash_weight, half_cash.unmatched_weight) == (pytest.approx(0.5), 0)
    assert half_cash.weights.sum() == pytest.approx(0.5, abs=0.002)


def test_short_positions_affect_risk_and_are_untraded(harness):
    long, short = harness.labels.index[:2]
    review = harness.review_holdings({long: 1.5, short: -0.5}, column="Weight")
    assert review.forecast_volatility_before == pytest.approx(
        harness.compute_volatility({long: 0.75, short: -0.25})
    )
    assert review.trades and review.weights[short] == -0.25


def test_review_without_trades_states_reason(harness):
    holdings = harness.make_concentrated_holdings()
    other_items = [item for item in harness.prices if item not in holdings]
    assert (
        "nothing to buy"
        in harness.review_holdings(holdings, never=[*other_items, *holdings]).no_trades_reason
    )
    assert "nothing to buy" in " ".join(harness.review_holdings(holdings, never=other_items).notes)
    assert "nothing to sell" in harness.review_holdings(holdings, keep=list(holdings)).no_trades_reason
    optimal_weights = harness.construct_portfolio().weights.to_dict()
    assert "No trade" in harness.review_holdings(optimal_weights, column="Weight").no_trades_reason


def test_missing_quantities_have_explanatory_note(harness, tmp_path):
    weights = dict.fromkeys(harness.make_concentrated_holdings(), 0.125)
    review = harness.review_holdings(weights, column="Weight")
    assert review.trades[0].value is None and any("--capital" in note for note in review.notes)
    assert harness.review_holdings(weights, column="Weight", capital=1e6).trades[0].quantity > 0
    review = PortfolioHarness(tmp_path, "returns").review_holdings(harness.make_concentrated_holdings())
    assert review.trades[0].quantity is None and review.trades[0].value > 0
    assert any("returns has no prices" in note for note in review.notes)


def test_price_unit_mismatch_omits_new_stock_quantities(harness):
    analysis = harness.configure_analysis(harness.make_concentrated_holdings())
    items = list(harness.make_concentrated_holdings())
    holdings_in_pence = pd.DataFrame({"Shares": 500, "Price": 100 * harness.prices[items].iloc[-1]})
    holdings_in_pence.to_csv(analysis.config.portfolio.accounts.holdings, index_label="Ticker")
    review = service.review_holdings(analysis, harness.fit)
    assert {trade.quantity is None for trade in review.trades if trade.item not in items} == {True}
    assert "another currency" in review.trade_notes[-1]


def test_crash_in_holding_raises_volatility(tmp_path):
    baseline, crashed = PortfolioHarness(tmp_path), PortfolioHarness(tmp_path, crash=0.44)
    holdings = {baseline.prices.columns[0]: 1000}
    assert (
        crashed.review_holdings(holdings).forecast_volatility_before
        > 2 * baseline.review_holdings(holdings).forecast_volatility_before
    )


def test_possible_split_in_holding_warns(tmp_path):
    halved = PortfolioHarness(tmp_path, crash=0.5)
    item = halved.prices.columns[0]
    assert item in halved.review_holdings({item: 1000}).warnings[0].message


@pytest.mark.parametrize(("frequency", "missing_rows"), [("B", 40), ("B", 7), ("ME", 3)])
def test_early_analysis_end_extends_to_latest_date(tmp_path, frequency, missing_rows):
    prices = simulate_labeled_market(30, 400, cluster_count=3).dataset.series.copy()
    prices.index = pd.date_range(end="2020-12-31", periods=len(prices), freq=frequency)
    for column in range(12):
        prices.iloc[-missing_rows - column % 2 :, column] = np.nan
    prices.to_csv(tmp_path / "data.csv", index_label="date")
    analysis = ensure_clustered(
        open_analysis(
            AnalysisConfig(DataSource((str(tmp_path / "data.csv"),)), ClusteringConfig(("kmeans",), (3,)))
        )
    )
    assert len(analysis.preprocessed.items) == 30
    fit = analysis.selected_fit
    portfolio = service.construct_portfolio(analysis, fit)
    covariance = service.forecast_covariance(analysis, fit)
    assert portfolio.dates[-1] == prices.index[-1] and list(covariance) == list(prices.columns[12:])
    weights = portfolio.weights
    forecast = pytest.approx(portfolio.forecast_volatility)
    assert np.sqrt(weights @ covariance.loc[weights.index, weights.index] @ weights) == forecast


def test_fully_delisted_universe_raises_error(tmp_path):
    prices = simulate_labeled_market(30, 400, cluster_count=3).dataset.series.copy()
    prices.iloc[:360, :2] = np.nan
    for column in range(2, 30):
        prices.iloc[360 - column % 7 :, column] = np.nan
    prices.to_csv(tmp_path / "data.csv", index_label="date")
    config = AnalysisConfig(DataSource((str(tmp_path / "data.csv"),)), ClusteringConfig(("kmeans",), (3,)))
    analysis = ensure_clustered(open_analysis(config))
    with pytest.raises(TrendtuiError, match="no longer trade"):
        service.construct_portfolio(analysis, analysis.selected_fit)


def test_capital_buys_new_portfolio_in_whole_shares(harness):
    portfolio = harness.construct_portfolio(capital=100_000)
    trades = portfolio.trades
    assert sum(trade.value + trade.cost for trade in trades) == pytest.approx(
        100_000 - portfolio.remaining_cash
    )
    assert portfolio.remaining_cash < 1_000
    assert max(trade.value for trade in trades) <= 5_000


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"turnover": 0.2}, "--turnover .* --holdings"),
        ({"keep": "INDEX"}, "--keep .* --holdings"),
        ({"goal": "track", "pick": "sharpe"}, "--pick applies to --goal picks"),
        ({"per_group": 3, "stocks": 9}, "--stocks does not apply to --goal picks"),
        ({"never": "ZED"}, "--never names ZED"),
        ({"benchmark": "ZED"}, "--benchmark names ZED"),
        ({"holdings": {"INDEX": 100}, "keep": "ZED"}, "--keep names ZED"),
        ({"holdings": {"INDEX": 100}, "capital": 5}, "--capital"),
    ],
)
def test_unusable_option_raises_only_if_explicit(harness, options, message):
    analysis = harness.configure_analysis(**options)
    with pytest.raises(TrendtuiError, match=message):
        COMMANDS["portfolio"].run(analysis, NULL_MONITOR)
    remembered = replace(analysis, config=replace(analysis.config, explicit_options=frozenset()))
    assert COMMANDS["portfolio"].run(remembered, NULL_MONITOR).to_record()["positions"]


@pytest.mark.parametrize("options", [{}, {"goal": "picks"}, {"goal": "track"}, {"turnover": 0}])
def test_command_outputs_trades_within_page_width(harness, options):
    result = COMMANDS["portfolio"].run(
        harness.configure_analysis(harness.make_concentrated_holdings(), **options), NULL_MONITOR
    )
    document = json.loads(exports.to_json(result.to_record()))
    assert "swaps" not in document and bool(document["trades"]) == ("turnover" not in options)
    assert all(
        {"item", "side", "weight", "shares", "value", "cost"} <= set(record) for record in document["trades"]
    )
    assert sum(record["risk_share"] for record in document["positions"]) == pytest.approx(1)
    assert result.default_table in [
        block.name for block in collect_table_blocks([*result.build_page(), *result.build_export_tables()])
    ]
    assert (
        max(
            line.cell_len
            for line in PageLines(result.build_page(), Viewport(80)).to_list()
            if line.plain[-1:] != " "
        )
        <= 80
    )


def test_summary_states_risk_sources_and_trade_effect(harness):
    review = harness.review_holdings(harness.make_concentrated_holdings())
    summary = portfolio.summarize_review(harness.analysis, harness.fit, review)
    assert summary.startswith(
        f"Your volatility is {review.forecast_volatility_before:.0%} a year. "
        f"{review.trend_exposures[0].risk_share:.0%} of it comes"
    )
    assert summary.endswith(
        f"{len(review.trades)} trades would bring it to {review.forecast_volatility:.0%}."
    )


def test_risk_summary_covers_hedges_and_specific_risk(harness):
    def describe(specific_share, *trend_shares):
        exposures = tuple(Exposure(label, "", 1, 0.5, risk_share) for label, risk_share in trend_shares)
        return describe_risk_sources(
            harness.analysis, harness.fit, RiskBreakdown(0.2, (), exposures, specific_share)
        )

    assert describe(0, (1, 1.08), (2, -0.08)) == "108% of it comes from 1, before hedges."
    assert describe(0.6, (2, 0.4)) == "60% of it comes from security-specific moves, 40% from 2."


def test_stale_holding_and_short_history_warn(tmp_path):
    prices = simulate_labeled_market(30, 40, cluster_count=3).dataset.series.copy()
    stale_ticker = prices.columns[0]
    prices.loc[prices.index[1::2], stale_ticker] = prices[stale_ticker].shift()
    study = trendtui.analyze(prices, method="kmeans", k=3)
    stale_warning, history_warning = study.portfolio(holdings=pd.Series({stale_ticker: 1.0})).warnings
    assert (
        stale_warning.startswith("Held, but with stale")
        and stale_ticker in stale_warning
        and "only 39 returns" in history_warning
    )


def test_backtest_warns_of_selected_clustering_and_rejects_labels(harness):
    analysis = harness.configure_analysis(k=3, method="kmeans")
    assert (
        "does not test the grouping"
        in COMMANDS["backtest"].run(analysis, NULL_MONITOR).to_record()["warnings"][0]
    )
    with pytest.raises(TrendtuiError, match="--labels do not apply"):
        COMMANDS["backtest"].run(
            harness.configure_analysis(labels=harness.directory / "labels.csv"), NULL_MONITOR
        )


def test_negligible_volatility_change_is_reported_as_unchanged(harness):
    review = harness.review_holdings(
        harness.make_concentrated_holdings(), sell={next(iter(harness.make_concentrated_holdings())): 500}
    )
    review.forecast_volatility = review.forecast_volatility_before
    summary = portfolio.summarize_review(harness.analysis, harness.fit, review)
    assert summary.endswith(f"Your trade would leave it at {review.forecast_volatility_before:.1%}.")


def test_no_sale_if_proceeds_buy_no_share(harness):
    cheapest = harness.prices.iloc[-1].drop("INDEX").nsmallest(1)
    review = harness.review_holdings({cheapest.index[0]: 5}, column="Shares", never="INDEX")
    assert not review.trades and "in whole shares" in review.no_trades_reason


@pytest.mark.parametrize(
    ("options", "expected_text"),
    [
        ({}, "with purchases up to 5% a holding"),
        ({"max_weight": 0.2}, "with a cap of 20% a holding, buying up to 35% a group"),
        ({"max_weight": 0.2, "max_group": 0.9}, "with caps of 20% a holding and 90% a group"),
    ],
)
def test_rule_description_distinguishes_explicit_and_default_caps(harness, options, expected_text):
    assert (
        expected_text
        in harness.review_holdings(harness.make_concentrated_holdings(), **options).rule_description
    )


def test_changed_constraint_reuses_risk_model(harness, monkeypatch):
    harness.construct_portfolio()
    monkeypatch.setattr("trendtui.engine.portfolio.universe.estimate_sample_risk", None)
    assert harness.construct_portfolio(max_weight=0.1).weights.max() <= 0.1 + 1e-9

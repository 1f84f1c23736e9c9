"""Tests of the Python API and the estimators: they match the command line, and keep the caller's index."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import trendtui
from trendtui.estimators import NMF, ConvexHullNMF, ConvexNMF, Groups
from trendtui.samples.market import simulate_market
from trendtui.tui.cli.main import main

MARKET = simulate_market(stock_count=48, day_count=400, cluster_count=3, seed=2)


def simulate_ratios(row_count, seed):
    true_labels = np.arange(row_count) % 3
    values = (
        np.random.default_rng(seed).normal(size=(row_count, 6))
        + 6 * np.repeat(np.eye(3), 2, axis=1)[true_labels]
    )
    names = ["margin", "<b>roe</b>", "debt", "cash", "growth", "payout"]
    return pd.DataFrame(values, [f"firm{seed}-{row}" for row in range(row_count)], names), true_labels


RATIOS, TRUE_LABELS = simulate_ratios(150, 0)


@pytest.fixture(scope="module")
def stocks():
    return trendtui.analyze(MARKET.prices, info=MARKET.text_columns)


@pytest.fixture(scope="module")
def firms():
    return trendtui.analyze(RATIOS)


@pytest.fixture
def run_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    MARKET.prices.to_csv("prices.csv", index_label="date")
    MARKET.text_columns.to_csv("info.csv", index_label="ticker")
    RATIOS.to_csv("ratios.csv", index_label="firm")

    def run_json(command_line):
        assert main([*command_line.split(), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    return run_json


def test_clusters_match_command_line(stocks, firms, run_command):
    for study, command_line in (
        (stocks, "cluster prices.csv --info info.csv"),
        (firms, "cluster ratios.csv"),
    ):
        record = run_command(command_line)
        assert study.labels.to_dict() == dict(
            zip(record["items"], record["suggested"]["labels"], strict=True)
        )
        assert study.verdict == record["verdict"] == "strong"
        assert study.groups["name"].tolist() == [group["name"] for group in record["groups"]]


def test_results_preserve_input_index(stocks, firms):
    assert adjusted_rand_score(MARKET.labels, stocks.labels[MARKET.prices.columns]) == 1
    assert stocks.members["sector"].equals(MARKET.text_columns["sector"].rename_axis("item"))
    assert stocks.trends.index.equals(MARKET.prices.index) and np.allclose(stocks.trends.iloc[0], 100)
    assert list(stocks.trends) == stocks.groups["name"].tolist()
    assert firms.trends.index.tolist() == list(RATIOS)
    assert stocks.use("nmf:3").fit.weights.index.equals(stocks.labels.index)
    explanation = firms.explain()
    assert set(explanation.loc[explanation["significant"], "feature"]) >= set(RATIOS)


def test_repr_has_no_ansi_and_html_is_escaped(firms):
    renamed = firms.rename({"A": "<i>Mine</i>"})
    assert "strong" in repr(renamed) and "<i>Mine</i>" in repr(renamed) and "\x1b" not in repr(renamed)
    assert "&lt;i&gt;Mine" in renamed._repr_html_() and "<i>" not in renamed._repr_html_()
    assert "Mine" not in repr(firms)


def test_portfolio_and_trades_match_command_line(stocks, run_command):
    holdings = dict.fromkeys(MARKET.prices.columns[MARKET.labels == 0][:5], 0.2)
    pd.Series(holdings, name="weight").to_csv("holdings.csv", index_label="ticker")
    record = run_command("portfolio prices.csv --info info.csv --holdings holdings.csv --turnover 30%")
    review = stocks.portfolio(holdings=holdings, turnover=0.3)
    assert review.weights.to_dict() == pytest.approx(
        {position["item"]: position["weight"] for position in record["positions"]}
    )
    assert review.trades["item"].tolist() == [trade["item"] for trade in record["trades"]]
    portfolio, covariance = stocks.portfolio(), stocks.covariance()
    weights = portfolio.weights.reindex(covariance.index, fill_value=0)
    assert np.sqrt(weights @ covariance @ weights) == pytest.approx(portfolio.forecast_volatility, rel=1e-4)


def test_backtest_frames_are_indexed_by_name_and_date(stocks):
    backtest = stocks.backtest(train=200, test=100)
    assert backtest.groupings.loc["trends", "separation"] > backtest.groupings.loc["sectors", "separation"]
    assert list(backtest.curves) == backtest.portfolios.index.tolist()
    assert backtest.curves.index[-1] == MARKET.prices.index[-1]


def test_saved_study_applies_to_next_period(firms, tmp_path):
    firms.rename({"A": "First"}).save(tmp_path / "june.trendtui")
    june = trendtui.load(tmp_path / "june.trendtui")
    assert june.labels.equals(firms.labels) and june.groups.loc[0, "name"] == "First"
    new_rows, true_labels = simulate_ratios(30, 1)
    assert adjusted_rand_score(true_labels, june.assign(new_rows)["label"]) > 0.85

    later = pd.concat([RATIOS.iloc[1:], new_rows.iloc[:2]])
    later.loc["firm0-3"] = RATIOS.loc["firm0-4"] + 0.01
    later.loc["firm0-9", "cash"] = 1e6
    july = trendtui.analyze(later)
    changes = july.compare(june)
    assert (changes.moved.index.tolist(), changes.left) == (["firm0-3"], ["firm0-0"])
    assert changes.entered == ["firm1-0", "firm1-1"] and changes.study.groups.loc[0, "name"] == "First"
    assert july.run("misfits").values_to_check["item"].tolist() == ["firm0-9"]
    assert changes.largest_changes.index[0] == "firm0-9"
    assert july.run("misfits").values_to_check["item"].tolist() == ["firm0-9"]
    july.report(tmp_path / "july.html", since=june, title="July")
    assert all(
        text in (tmp_path / "july.html").read_text() for text in ("<h1>July", "What changed", "firm0-3")
    )
    with pytest.raises(trendtui.TrendtuiError, match="pass force"):
        june.save(tmp_path / "june.trendtui")


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(150),
        pd.Index(np.random.default_rng(0).permutation(150)),
        pd.RangeIndex(20, 170),
        pd.Index(np.arange(150) / 2),
        pd.Index(np.arange(150) % 75),
        pd.MultiIndex.from_product([range(75), ["a", "b"]]),
    ],
    ids=["default", "shuffled", "filtered", "floats", "repeated", "two levels"],
)
def test_results_use_caller_index(index):
    frame, desks = RATIOS.set_axis(index), pd.Series(np.array(["north", "south", "west"])[TRUE_LABELS], index)
    study = trendtui.analyze(frame, labels=desks, info=desks)
    assert study.labels.index.equals(index) and study.trends.index.tolist() == list(RATIOS)
    assert study.members["group"].tolist() == study.members["sector"].tolist() == desks.tolist()
    assert study.assign(frame.iloc[:9]).index.equals(index[:9])
    assert set(study.misfits().index) == set(index)


def test_series_with_default_index_joins_by_index():
    desks = pd.Series(np.array(["north", "south", "west"])[TRUE_LABELS])
    subset = RATIOS.reset_index(drop=True).iloc[20:].sample(frac=1, random_state=0)
    members = trendtui.analyze(subset, labels=desks, info=desks).members
    assert members["group"].tolist() == members["sector"].tolist() == desks[subset.index].tolist()


def test_compare_without_ids_matches_rows_by_position(tmp_path):
    RATIOS.to_csv(tmp_path / "june.csv", index=False)
    later = RATIOS.reset_index(drop=True)
    later.loc[3] = later.loc[4] + 0.01
    changes = trendtui.analyze(later, k=3).compare(trendtui.analyze(tmp_path / "june.csv", k=3))
    assert (changes.moved.index.tolist(), changes.entered, changes.left) == ([3], [], [])


def test_integer_ids_keep_integer_type(tmp_path):
    sectors = MARKET.text_columns["sector"].reset_index(drop=True)
    study = trendtui.analyze(MARKET.prices.set_axis(range(48), axis=1), info=sectors, k=3, method="kmeans")
    assert study.members["sector"].tolist() == sectors.tolist()
    assert study.covariance().columns.tolist() == list(range(48))
    review = study.portfolio(holdings=pd.Series([0.5, 0.3, 0.2]))
    assert review.weights[2] > 0 and set(review.trades["item"]) < set(range(48))
    study.save(tmp_path / "june.trendtui")
    assert trendtui.load(tmp_path / "june.trendtui").labels.equals(study.labels)


def test_single_row_name_reset_and_invalid_arguments(firms):
    assert firms.assign(RATIOS.iloc[4])["label"].to_dict() == {"firm0-4": firms.labels["firm0-4"]}
    assert firms.rename({"A": "Mine"}).rename({"A": ""}).groups.equals(firms.groups)
    with pytest.raises(trendtui.TrendtuiError, match="earlier is a DataFrame"):
        firms.compare(RATIOS)
    with pytest.raises(trendtui.TrendtuiError, match=r"^n_clusters cannot be 0"):
        Groups(0).fit(RATIOS)


def test_frame_results_expose_warnings_and_verdict(firms, tmp_path):
    with pytest.warns(UserWarning, match="other units.*debt"):
        assignments = firms.assign(RATIOS.assign(debt=100 * RATIOS["debt"]))
    assert assignments.attrs["verdict"] == firms.misfits().attrs["verdict"] == "strong"
    with pytest.raises(trendtui.TrendtuiError, match="HTML page"):
        firms.report(tmp_path / "june.pdf")


def test_user_labels_and_reference_column():
    desks = pd.Series(np.array(["north", "south", "west"])[TRUE_LABELS], RATIOS.index)
    assert trendtui.analyze(RATIOS, labels=desks).members["group"].tolist() == desks.tolist()
    contingency = trendtui.analyze(RATIOS.assign(desk=desks), k=3).against("desk").details["against"]
    assert sorted(max(counts.values()) for counts in contingency.values()) == [50, 50, 50]


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [
        (MARKET.prices, {"ticks": "mend"}, "^ticks cannot be 'mend'"),
        (MARKET.prices, {"max_weight": 7}, "^max_weight cannot be 7"),
        (MARKET.prices, {"start": 2030}, "start and end"),
        (MARKET.prices, {"seeed": 1}, "Did you mean seed"),
        (MARKET.prices, {"labels": [0, 1]}, "has no item ids"),
        (RATIOS, {"start": 2020}, "^start is for a history of prices"),
        (np.ones((5, 5)), {}, "trendtui.estimators"),
    ],
)
def test_error_names_keyword_instead_of_flag(data, options, cause):
    with pytest.raises(trendtui.TrendtuiError, match=cause) as error_info:
        trendtui.analyze(data, **options)
    assert "--" not in str(error_info.value)


@pytest.mark.parametrize("estimator_class", [NMF, ConvexNMF, ConvexHullNMF])
def test_factorizations_pass_estimator_checks(estimator_class):
    check_estimator(estimator_class(), on_skip=None)
    model = estimator_class(3).set_output(transform="pandas").fit(RATIOS)
    weights = model.transform(RATIOS)
    assert (
        weights.index.equals(RATIOS.index) and adjusted_rand_score(TRUE_LABELS, model.predict(RATIOS)) > 0.95
    )
    error = np.linalg.norm(RATIOS - model.inverse_transform(weights))
    assert error == pytest.approx(model.reconstruction_err_, rel=0.02)
    with pytest.raises(trendtui.TrendtuiError, match="transpose"):
        estimator_class().fit(MARKET.prices)


def test_groups_estimator_as_final_pipeline_step():
    pipeline, (new_rows, true_labels) = make_pipeline(StandardScaler(), Groups()), simulate_ratios(30, 1)
    assert (
        adjusted_rand_score(TRUE_LABELS, pipeline.fit_predict(RATIOS)) > 0.95
        and pipeline[-1].verdict_ == "strong"
    )
    assert adjusted_rand_score(true_labels, pipeline.predict(new_rows)) > 0.85
    assert (
        adjusted_rand_score(MARKET.labels, Groups(3, kind="prices").fit_predict(MARKET.prices.T.to_numpy()))
        == 1
    )


def test_groups_transform_returns_membership_weights():
    stocks = MARKET.prices.T
    groups = Groups(3, kind="prices").set_output(transform="pandas")
    blends = groups.fit_transform(stocks)
    assert list(blends) == ["groups0", "groups1", "groups2"] and blends.index.equals(stocks.index)
    assert np.allclose(blends.sum(axis=1), 1) and (blends.to_numpy().argmax(axis=1) == groups.labels_).all()
    study = groups.study_
    assert np.allclose(study.blends, blends, atol=0.02)
    assert study.baskets.shape == (3, len(stocks)) and np.allclose(study.baskets.sum(axis=1), 1)
    ticker = stocks.index[0]
    assert (study.labels[study.peers(ticker).index] == study.labels[ticker]).all()
    assert study.explained.between(0.05, 1).all()


def test_run_dispatches_by_command_name(firms):
    result = firms.run("misfits")
    assert result.misfits.equals(firms.misfits()) and result.details["verdict"] == "strong"
    assert "review" in repr(result)
    with pytest.raises(trendtui.TrendtuiError, match="It has: cluster"):
        firms.run("assign")


def test_feature_blends_equal_predicted_probabilities():
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 4)), columns=list("abcd"))
    rows.index = [f"firm {row}" for row in rows.index]
    study = trendtui.analyze(rows, k=3)
    for checked_study in (study, trendtui.analyze(rows * 1.01).compare(study).study):
        blends, is_assigned = checked_study.blends, checked_study.labels >= 0
        assert np.allclose(blends.sum(axis=1), is_assigned) and (blends.max(axis=1) < 0.9).mean() > 0.2
        assert blends.idxmax(axis=1)[is_assigned].tolist() == checked_study.labels[is_assigned].tolist()
        assert np.allclose(blends.max(axis=1), checked_study.members["confidence"])
    assert np.allclose(study.blends, study.transform(rows))
    assert np.allclose(study.blends, study.run("cluster").details["suggested"]["blends"])

"""Tests of `--where` in analyses, saved analyses, later periods and portfolios."""

import json

import numpy as np
import pandas as pd
import pytest

import trendtui
from trendtui.engine.errors import TrendtuiError
from trendtui.tui.cli.main import main

WHERE = "score > 0 and mandate = Advisory"


@pytest.fixture(scope="module")
def accounts() -> pd.DataFrame:
    generator, labels = np.random.default_rng(0), np.arange(240) % 3
    frame = pd.DataFrame(
        generator.normal(size=(240, 3)) + 8 * np.eye(3)[labels], columns=["fee", "cash", "risk"]
    )
    frame["score"] = np.where(np.arange(240) < 160, 1, -1) * generator.uniform(1, 2, 240)
    frame["mandate"] = np.where(np.arange(240) % 4, "Advisory", "Managed")
    return frame.set_axis(pd.Index([f"AC{number}" for number in range(240)], name="account"))


@pytest.fixture(scope="module")
def later_accounts(accounts) -> pd.DataFrame:
    """AC1 left, NEW entered, AC2 no longer matches and AC201 newly matches. AC203 left without ever matching."""
    frame = accounts.rename(index={"AC1": "NEW"}).drop("AC203")
    frame.loc[["AC2", "AC201"], "score"] *= -1
    return frame


@pytest.fixture(scope="module")
def study(accounts) -> trendtui.Study:
    return trendtui.analyze(accounts, where=WHERE, k=3)


@pytest.fixture
def run_json(study, later_accounts, tmp_path, monkeypatch, capsys):
    """Return a function that runs a command in a directory with june.trendtui and july.csv, and parses its JSON."""
    monkeypatch.chdir(tmp_path)
    study.save("june.trendtui")
    later_accounts.to_csv("july.csv")

    def run_command(*args: str) -> dict:
        assert main([*args, "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    return run_command


@pytest.fixture(scope="module")
def prices() -> pd.DataFrame:
    """S0 to S5 are volatile throughout, and S6 to S8 only after row 300."""
    generator = np.random.default_rng(0)
    returns = 0.006 * (
        generator.normal(size=(600, 3))[:, np.arange(24) % 3] + generator.normal(size=(600, 24))
    )
    returns[:, :6] *= 4
    returns[300:, 6:9] *= 6
    dates = pd.bdate_range("2020-01-01", periods=600)
    return pd.DataFrame(100 * np.exp(returns.cumsum(axis=0)), dates, [f"S{number}" for number in range(24)])


def test_filter_equals_analysis_of_matching_rows(study, accounts):
    expected = trendtui.analyze(accounts.query("score > 0 and mandate == 'Advisory'"), k=3)
    pd.testing.assert_series_equal(study.labels, expected.labels)
    pd.testing.assert_frame_equal(study.misfits(), expected.misfits())


def test_pages_and_report_state_selection(study, tmp_path):
    study.report(tmp_path / "report.html", brief=True)
    for text in (repr(study), repr(study.run("misfits")), (tmp_path / "report.html").read_text()):
        assert "120 of 240" in text
        assert "mandate = Advisory" in text


def test_saved_filter_is_restored_and_replaceable(study, tmp_path):
    study.save(path := tmp_path / "june.trendtui")
    assert repr(trendtui.load(path)) == repr(study)
    assert len(trendtui.load(path, where="account not in (ac1, AC2)", refit=True).labels) == 238
    assert len(trendtui.load(path, where="", refit=True).labels) == 240
    with pytest.raises(trendtui.TrendtuiError, match="where would replace the approved groups"):
        trendtui.load(path, where="")


def test_filter_may_name_excluded_column_by_glossary_name(accounts):
    study = trendtui.analyze(
        accounts, where="health rating > 0", exclude="score", glossary={"score": "Health rating"}, k=3
    )
    assert (study.where, len(study.labels)) == ("score > 0", 160)


def test_missing_value_is_reported(accounts):
    frame = accounts.assign(score=accounts["score"].drop(["AC0", "AC1"]))
    warnings = trendtui.analyze(frame, where=WHERE, k=3).warnings
    assert any(warning.endswith("for a missing score: AC1.") for warning in warnings)


def test_too_few_items_lists_each_condition(accounts):
    with pytest.raises(TrendtuiError, match=r"(?s)selects 0 of 240.*score > 5: 0 of 240.*Managed: 60 of 240"):
        trendtui.analyze(accounts, where="score > 5 and mandate = Managed")


def test_python_comparison_separates_filter_changes(study, later_accounts):
    comparison = trendtui.analyze(later_accounts, k=3).compare(study)
    assert (comparison.entered, comparison.left) == (["NEW"], ["AC1"])
    assert (comparison.newly_matching, comparison.no_longer_matching) == (["AC201"], ["AC2"])
    assert comparison.study.where == WHERE


def test_rows_without_ids_are_aligned_before_filtering(accounts):
    earlier = accounts.reset_index(drop=True)
    later = earlier.assign(score=earlier["score"].where(earlier.index != 2, -1.0))
    comparison = trendtui.analyze(later, k=3).compare(trendtui.analyze(earlier, where=WHERE, k=3))
    assert (comparison.left, comparison.no_longer_matching) == ([], [2])


def test_compare_outputs_separate_filter_changes(run_json):
    record = run_json("compare", "june.trendtui", "july.csv", "--out", "changes.csv")
    keys = ("entered", "left", "newly_matching", "no_longer_matching")
    assert [record[key] for key in keys] == [["NEW"], ["AC1"], ["AC201"], ["AC2"]]
    assert [sum(group[key] for group in record["groups"]) for key in keys] == [1, 1, 1, 1]
    assert record["filter"] == {"where": WHERE, "selected": 120, "total": 239}
    assert pd.read_csv("changes.csv", index_col="item")["change"].to_dict() == {
        "NEW": "entered",
        "AC1": "left",
        "AC201": "newly matches",
        "AC2": "no longer matches",
    }


def test_cleared_filter_warns_and_is_reproduced(run_json):
    record = run_json("compare", "june.trendtui", "july.csv", "--where", "")
    assert len(record["items"]) == 239
    assert any(f"The filter was {WHERE}, and is now none" in warning for warning in record["warnings"])
    assert "--where ''" in record["command"]


def test_inspect_lists_selected_items(run_json):
    assert len(run_json("inspect", "july.csv", "--where", WHERE)["items"]) == 120


def test_assign_filter_does_not_replace_saved_filter(run_json):
    record = run_json("assign", "june.trendtui", "july.csv", "--where", "mandate = managed")
    assert (sum(record["matches"]), record["filter"]["where"]) == (60, WHERE)


def test_assign_leaves_other_items_unassigned(study, later_accounts):
    placements = study.assign(later_accounts)
    assert placements.loc["AC2", ["group", "label", "matches"]].tolist() == ["outside the filter", -1, False]
    assert placements.loc["AC201", "label"] >= 0
    assert study.transform(later_accounts).loc["AC2"].sum() == 0
    assert "matches" not in study.assign(later_accounts, where="")


def test_saved_filter_allows_absent_category(accounts):
    study = trendtui.analyze(accounts, where="mandate != Managed", k=3)
    assert study.assign(accounts[accounts["mandate"] == "Advisory"])["matches"].all()


def test_saved_filter_requires_its_column(study, accounts):
    with pytest.raises(TrendtuiError, match=r"The saved filter.*no column mandate"):
        study.assign(accounts.drop(columns="mandate"))


def test_price_features_end_at_the_last_date(prices):
    assert len(trendtui.analyze(prices, where="volatility > 30%", k=2).labels) == 9
    assert len(trendtui.analyze(prices, where="volatility > 30%", k=2, end=prices.index[299]).labels) == 6


def test_backtest_filters_on_training_days(prices):
    backtest = trendtui.analyze(prices, where="volatility < 30%", k=3).backtest(train=280, test=160)
    assert any("selects 15 to 18 stocks" in note for note in backtest.details["notes"])


def test_backtest_warns_of_undated_column(prices):
    info = pd.DataFrame({"size": np.arange(24) * 1.5}, prices.columns)
    backtest = trendtui.analyze(prices, info=info, where="size > 5", k=3).backtest(train=280, test=160)
    assert any("look-ahead" in warning for warning in backtest.warnings)


def test_new_stock_beta_uses_saved_market(prices):
    study = trendtui.analyze(prices, where="beta < 1", k=3)
    placements = study.assign(prices.iloc[:, :12])
    assert placements.index[placements["matches"]].tolist() == ["S9", "S10", "S11"]


def test_holdings_outside_filter_count_in_risk(prices):
    options = {"holdings": {"S0": 0.5, "S10": 0.25, "S11": 0.25}}
    review = trendtui.analyze(prices, where="volatility < 30%", k=3).portfolio(**options)
    expected = trendtui.analyze(prices, k=3).portfolio(**options)
    assert review.holdings["weight"].to_dict() == pytest.approx(options["holdings"])
    assert review.holdings.loc["S0", "risk_share"] == pytest.approx(
        expected.holdings.loc["S0", "risk_share"], abs=0.05
    )
    assert not set(review.weights.index) & {f"S{number}" for number in range(1, 9)}


def test_saved_prices_restore_unfiltered_market(prices, tmp_path):
    study = trendtui.analyze(prices, where="beta < 1", k=3)
    study.save(path := tmp_path / "prices.trendtui")
    loaded_study = trendtui.load(path)
    assert repr(loaded_study) == repr(study)
    pd.testing.assert_frame_equal(loaded_study.assign(prices), study.assign(prices))

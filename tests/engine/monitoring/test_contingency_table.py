import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

import trendtui
from trendtui.engine.monitoring.contingency import build_contingency_table, count_values_by_cluster_name


def test_contingency_table_counts_items_and_disagreements(open_data, make_decomposition, firms):
    frame, labels = firms
    rating = np.array(["AA", "CCC", "BB"], dtype=object)[labels]
    rating[[3, 50, 119]] = "CCC", "AA", ""
    analysis = open_data(frame.assign(rating=rating), against="Rating")
    fit = make_decomposition(np.r_[-1, labels[1:]])
    contingency = build_contingency_table(analysis, fit)
    assert "rating" not in analysis.preprocessed.features.names
    assert count_values_by_cluster_name(analysis, fit, contingency) == {
        "Utilities": {"AA": 38, "CCC": 1},
        "Loss-making": {"AA": 1, "CCC": 39},
        "High cash": {"BB": 39, "(missing)": 1},
        "Unassigned": {"AA": 1},
    }
    disagreements = {
        (entry.item_index, entry.value, entry.modal_value, entry.modal_label)
        for entry in contingency.disagreements
    }
    assert disagreements == {(3, "CCC", "AA", 1), (50, "AA", "CCC", 0)}


def test_value_dominating_two_clusters_has_no_disagreements(open_data, make_decomposition, firms):
    frame, labels = firms
    contingency = build_contingency_table(
        open_data(frame.assign(failed=1 * (labels == 1)), against="failed"), make_decomposition(labels)
    )
    assert (contingency.values, contingency.disagreements) == (["0", "1"], [])


def test_continuous_column_is_binned_by_quantile(open_data, make_decomposition, firms):
    frame, labels = firms
    contingency = build_contingency_table(
        open_data(frame.assign(score=np.arange(120) + 0.5), against="score"), make_decomposition(labels)
    )
    assert contingency.values[0] == "0.5 to 23.5" and contingency.counts.sum(axis=0).tolist() == [24] * 5


def test_contingency_table_is_none_without_against(open_data, make_decomposition, firms):
    assert build_contingency_table(open_data(firms[0]), make_decomposition(firms[1])) is None


def test_binary_outcome_reports_rate_interval_and_lift(open_data, make_decomposition, firms):
    frame, labels = firms
    failed = np.isin(np.arange(120), [0, 1, *range(40, 50)])
    contingency = build_contingency_table(
        open_data(frame.assign(failed=1 * failed), against="failed"), make_decomposition(labels)
    )
    highest_rate = max(
        (rate for rate in contingency.rates if rate.value == contingency.outcome),
        key=lambda rate: rate.proportion,
    )
    assert (contingency.outcome, highest_rate.label, highest_rate.proportion, contingency.disagreements) == (
        "1",
        1,
        0.25,
        [],
    )
    assert highest_rate.lift == pytest.approx(2.5)
    assert highest_rate.ci == pytest.approx(binomtest(10, 40).proportion_ci(method="wilson"), abs=1e-4)


@pytest.mark.parametrize(
    ("ordered_values", "speculative_grade_count"),
    [
        (["AAA", "AA-", "A+", "BBB-", "BB+", "B", "D", "NR"], 3),
        (["Aa2", "A1", "Baa3", "Ba1", "B2", "Caa1"], 3),
        (["Low", "Medium", "High"], None),
        (["Stage 2", "Stage 9", "Stage 10"], None),
    ],
)
def test_ordinal_values_keep_scale_order(
    open_data, make_decomposition, firms, ordered_values, speculative_grade_count
):
    frame, labels = firms
    contingency = build_contingency_table(
        open_data(frame.assign(grade=np.resize(ordered_values, 120)), against="grade"),
        make_decomposition(labels),
    )
    assert contingency.values == ordered_values
    speculative_item_count = sum(
        rate.count for rate in contingency.rates if rate.value == "below investment grade"
    )
    assert speculative_item_count == (
        speculative_grade_count * 120 / len(ordered_values) if speculative_grade_count else 0
    )


def test_study_against_aligns_series_by_index(firms):
    frame, labels = firms
    study = trendtui.analyze(frame, labels="sector")
    failed = pd.Series(frame["sector"] == "Utilities", name="failed").iloc[::-1]
    rates = study.against(failed).rates.query("value == 'True'").set_index("group")["share"]
    assert rates.rename(study.groups["name"]).to_dict() == {
        "Energy": 0,
        "Health Care": 0,
        "Materials": 0,
        "Utilities": 1,
    }
    with pytest.raises(trendtui.TrendtuiError, match="unique index of item ids"):
        study.against(pd.Series(labels))


def test_leaking_feature_is_reported(open_data, make_decomposition, firms):
    frame, labels = firms
    rating = np.resize(["AA", "BBB", "BB", "B"], 120)
    analysis = open_data(frame.assign(rating=rating, junk=1 * np.isin(rating, ["BB", "B"])))
    assert build_contingency_table(
        analysis, make_decomposition(labels), pd.Series(rating)
    ).leaking_columns == ["junk"]


def test_leaking_feature_is_excluded_from_clustering(firms, tmp_path):
    rating = np.resize(["AA", "BBB", "BB", "B"], 120)
    sparse = np.r_[1.0, 2.0, 3.0, np.full(117, np.nan)]  # coincidentally one value for each of three ratings
    clean_frame = firms[0].assign(rating=rating, sparse=sparse)
    leaky_frame = clean_frame.assign(junk=1 * np.isin(rating, ["BB", "B"]))
    study = trendtui.analyze(leaky_frame, against="rating")
    assert study.trends.equals(trendtui.analyze(clean_frame, against="rating").trends)
    assert "Not used as features, since they restate rating: junk." in study.warnings
    assert study.against().details["leaks"] == []
    comparison = study.compare(trendtui.analyze(leaky_frame))  # clusters fitted with the column are retained
    assert comparison.details["leaks"] == ["junk"]
    saved_study = trendtui.analyze(leaky_frame)
    saved_study.save(tmp_path / "approved.trendtui")
    loaded_study = trendtui.load(tmp_path / "approved.trendtui", against="rating")
    assert loaded_study.trends.equals(saved_study.trends) and loaded_study.against().details["leaks"] == [
        "junk"
    ]

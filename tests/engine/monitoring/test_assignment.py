from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from tests.support.monitoring_data import (
    MixtureGenerator,
    ReturnGenerator,
    make_clustered_analysis,
    make_dataset_from_returns,
    make_feature_dataset,
    match_true_labels,
)
from tests.support.monitoring_scores import compute_assignment_rates
from trendtui.engine.errors import OperationCancelledError, TrendtuiError
from trendtui.engine.monitoring.item_assignment import assign_items
from trendtui.engine.progress import ProgressMonitor
from trendtui.engine.storage.archive import read_archive

ARCHIVE_DIRECTORY = Path(__file__).parents[1] / "saved"
CLUSTER_COUNT = 4


@pytest.fixture(scope="module")
def table_case():
    """The saved analysis, its true labels, a new dataset, its true labels, and a dataset of outliers."""
    rng = np.random.default_rng(1)
    generator = MixtureGenerator.from_random(CLUSTER_COUNT, 10, "skewed", rng)
    true_labels = rng.integers(CLUSTER_COUNT, size=400)
    saved = make_clustered_analysis(
        make_feature_dataset(generator.sample_rows(true_labels, rng)), k=CLUSTER_COUNT
    )
    new_labels = rng.integers(CLUSTER_COUNT, size=300)
    new_dataset, outlier_dataset = (
        make_feature_dataset(generator.sample_rows(component_labels, rng))
        for component_labels in (new_labels, np.full(100, CLUSTER_COUNT))
    )
    return saved, true_labels, new_dataset, new_labels, outlier_dataset


@pytest.fixture(scope="module")
def stock_case():
    """The same tuple as `table_case`, for prices."""
    rng = np.random.default_rng(2)
    generator = ReturnGenerator.from_random(CLUSTER_COUNT, 500, rng)
    true_labels = rng.integers(CLUSTER_COUNT, size=100)
    saved = make_clustered_analysis(
        make_dataset_from_returns(generator.sample_returns(true_labels, rng)),
        k=CLUSTER_COUNT,
        method="kmeans",
    )
    new_labels = rng.integers(CLUSTER_COUNT, size=100)
    names = [f"N{row}" for row in range(100)]
    new_dataset, outlier_dataset = (
        make_dataset_from_returns(generator.sample_returns(component_labels, rng), names)
        for component_labels in (new_labels, np.tile([CLUSTER_COUNT, -1], 50))
    )
    return saved, true_labels, new_dataset, new_labels, outlier_dataset


def assign_dataset(saved, dataset):
    return assign_items(saved, saved.selected_fit, dataset)


def replace_numeric_data(dataset, numeric_data):
    return replace(dataset, numeric_data=numeric_data, text_data=dataset.text_data.loc[numeric_data.index])


@pytest.mark.parametrize("fixture_name", ["table_case", "stock_case"])
def test_assignment_accepts_inliers_and_rejects_outliers(fixture_name, request):
    rates = compute_assignment_rates(*request.getfixturevalue(fixture_name))
    assert rates["own labels"] >= 0.97
    assert rates["placed rightly"] >= 0.95
    assert rates["foreign fit none"] >= 0.9
    assert rates["ordinary fit none"] <= 0.03


def test_format_1_price_fits_reproduce_labels():
    saved = read_archive(ARCHIVE_DIRECTORY / "format-1-prices.trendtui")
    for fit in saved.results.fits:
        assert np.mean(assign_items(saved, fit, saved.dataset).labels == fit.labels) >= 0.97, fit.method


def test_renamed_rows_get_original_labels():
    rng = np.random.default_rng(0)
    values = np.where(rng.random((500, 6)) < 0.1, np.nan, rng.lognormal(size=(500, 6)))
    saved = make_clustered_analysis(make_feature_dataset(values))
    assignments = assign_dataset(
        saved, make_feature_dataset(values[::-1], [f"copy {row}" for row in range(500)])
    )
    assert saved.selected_fit.clusters > 1 and np.array_equal(
        assignments.labels[::-1], saved.selected_fit.labels
    )
    assert assignments.membership_weights.sum(axis=1) == pytest.approx(1.0 * (assignments.labels >= 0))


def test_assignment_is_independent_of_other_rows(table_case):
    saved, _, new_dataset, _, _ = table_case
    batch_result = assign_dataset(saved, new_dataset)
    single_result = assign_dataset(
        saved, replace_numeric_data(new_dataset, new_dataset.numeric_data.iloc[[7], ::-1])
    )
    assert single_result.labels[0] == batch_result.labels[7]
    assert single_result.confidence[0] == pytest.approx(batch_result.confidence[7], abs=1e-4)
    assert single_result.reasons(0) == batch_result.reasons(7)


def test_reasons_use_original_units(table_case):
    saved, _, new_dataset, _, _ = table_case
    assignments = assign_dataset(saved, new_dataset)
    feature, value, median, _ = assignments.reasons(0)[0]
    assert value == new_dataset.numeric_data[feature].iloc[0]
    assert (
        median
        == saved.dataset.numeric_data[feature][
            saved.selected_fit.labels == assignments.nearest_labels[0]
        ].median()
    )


def test_mean_confidence_matches_accuracy():
    rng = np.random.default_rng(3)
    generator = MixtureGenerator.from_random(2, 5, "normal", rng, separation=2)
    true_labels = rng.integers(2, size=600)
    dataset = make_feature_dataset(generator.sample_rows(true_labels, rng))
    saved = make_clustered_analysis(
        replace(dataset, text_data=dataset.text_data.assign(kind=true_labels.astype(str))), labels="kind"
    )
    new_labels = rng.integers(2, size=2_000)
    assignments = assign_dataset(saved, make_feature_dataset(generator.sample_rows(new_labels, rng)))
    is_assigned = assignments.labels >= 0
    assert assignments.confidence[is_assigned].mean() == pytest.approx(
        np.mean((assignments.labels == new_labels)[is_assigned]), abs=0.04
    )


def test_inseparable_user_labels_produce_warning():
    old_values, new_values = np.random.default_rng(4).normal(size=(2, 400, 3))
    dataset = make_feature_dataset(old_values)
    xor_labels = (old_values[:, 0] * old_values[:, 1] > 0).astype(str)
    assignments = assign_dataset(
        make_clustered_analysis(
            replace(dataset, text_data=dataset.text_data.assign(kind=xor_labels)), labels="kind"
        ),
        make_feature_dataset(new_values),
    )
    assert (
        "do not settle these groups" in assignments.diagnostics[0].message
        and assignments.confidence.mean() < 0.6
    )


def test_unchanged_member_keeps_inseparable_user_label():
    values = np.random.default_rng(4).normal(size=(400, 3))
    dataset, xor_labels = make_feature_dataset(values), (values[:, 0] * values[:, 1] > 0).astype(str)
    saved = make_clustered_analysis(
        replace(dataset, text_data=dataset.text_data.assign(kind=xor_labels)), labels="kind"
    )
    assignments = assign_dataset(saved, dataset)
    assert (
        np.array_equal(assignments.labels, saved.selected_fit.labels) and assignments.confidence.mean() < 0.6
    )
    assert (
        np.mean(
            assign_dataset(saved, make_feature_dataset(values + 0.01)).labels == saved.selected_fit.labels
        )
        < 0.7
    )


def test_extreme_value_is_first_reason(table_case):
    saved, _, new_dataset, _, _ = table_case
    numeric_data = new_dataset.numeric_data.copy()
    numeric_data.iloc[0, 3] = 1e300
    assignments = assign_dataset(saved, replace_numeric_data(new_dataset, numeric_data))
    assert (assignments.is_extreme[0], assignments.reasons(0)[0].feature) == (True, "x3")
    assert (
        assign_dataset(saved, replace_numeric_data(new_dataset, new_dataset.numeric_data[:3] + 1e9)).labels
        == -1
    ).all()


def test_assignment_ignores_missing_values_and_empty_rows(table_case):
    saved, true_labels, new_dataset, new_labels, _ = table_case
    numeric_data = new_dataset.numeric_data.assign(x0=np.nan, x1=np.nan)
    numeric_data.iloc[0] = np.nan
    assignments = assign_dataset(saved, replace_numeric_data(new_dataset, numeric_data))
    assert (assignments.labels[0], assignments.nearest_labels[0], assignments.reasons(0)) == (-1, -1, ())
    assert (
        np.mean(assignments.labels == match_true_labels(saved.selected_fit.labels, true_labels)[new_labels])
        >= 0.95
    )
    assert any("x0, x1" in diagnostic.message for diagnostic in assignments.diagnostics)


def test_columns_match_by_normalized_name_or_raise(table_case):
    saved, _, new_dataset, _, _ = table_case
    renamed_result = assign_dataset(
        saved, replace_numeric_data(new_dataset, new_dataset.numeric_data.rename(columns={"x1": "X_1"}))
    )
    assert np.array_equal(renamed_result.labels, assign_dataset(saved, new_dataset).labels)
    assert "X_1 as x1" in renamed_result.diagnostics[0].message
    with pytest.raises(TrendtuiError, match=r"lacks 1 column .*: x1\. It may have x1b for x1"):
        assign_dataset(
            saved, replace_numeric_data(new_dataset, new_dataset.numeric_data.rename(columns={"x1": "x1b"}))
        )
    with pytest.raises(TrendtuiError, match=r"x1 .* holds text, such as 'high'"):
        assign_dataset(
            saved,
            replace(
                new_dataset,
                numeric_data=new_dataset.numeric_data.drop(columns="x1"),
                text_data=new_dataset.text_data.assign(x1="high"),
            ),
        )


@pytest.mark.parametrize(
    ("factor", "expected_text"), [(100, "100 times larger"), (0.01, "100 times smaller")]
)
def test_unit_change_is_reported_without_misassignment(table_case, factor, expected_text):
    saved, true_labels, new_dataset, new_labels, _ = table_case
    assignments = assign_dataset(
        saved,
        replace_numeric_data(
            new_dataset, new_dataset.numeric_data.assign(x2=new_dataset.numeric_data.x2 * factor)
        ),
    )
    assert f"x2 (about {expected_text})" in assignments.diagnostics[0].message
    assert (
        np.mean(
            assignments.nearest_labels
            == match_true_labels(saved.selected_fit.labels, true_labels)[new_labels]
        )
        >= 0.97
    )


def test_integer_text_column_is_parsed_as_numeric(table_case):
    saved, _, new_dataset, _, _ = table_case
    text_dataset = replace(
        new_dataset,
        numeric_data=new_dataset.numeric_data.drop(columns="x1"),
        text_data=new_dataset.text_data.assign(x1="2"),
    )
    numeric_dataset = replace_numeric_data(new_dataset, new_dataset.numeric_data.assign(x1=2.0))
    assert np.array_equal(
        assign_dataset(saved, text_dataset).confidence, assign_dataset(saved, numeric_dataset).confidence
    )


def test_unknown_category_is_reported(table_case):
    saved, _, new_dataset, _, _ = table_case
    dataset = replace(
        saved.dataset,
        text_data=saved.dataset.text_data.assign(region=["EU", "US"] * 200),
        categorical_columns=("region",),
    )
    saved = make_clustered_analysis(dataset, labels="region")
    saved = replace(saved, preprocessed=replace(saved.preprocessed, dataset=dataset))
    diagnostics = assign_dataset(
        saved, replace(new_dataset, text_data=new_dataset.text_data.assign(region="Mars"))
    ).diagnostics
    assert any("region Mars (300 items)" in diagnostic.message for diagnostic in diagnostics)


def test_mismatched_dataset_kind_raises_error(table_case, stock_case):
    with pytest.raises(TrendtuiError, match="holds prices over time"):
        assign_dataset(table_case[0], stock_case[2])
    with pytest.raises(TrendtuiError, match="is a table with a row per item"):
        assign_dataset(stock_case[0], table_case[2])


def test_stocks_are_assigned_on_overlapping_dates(stock_case):
    saved, true_labels, new_dataset, new_labels, _ = stock_case
    series = new_dataset.series.copy()
    series.iloc[:400, :20] = series.iloc[:490, 20] = np.nan
    assignments = assign_dataset(saved, replace(new_dataset, series=series))
    expected = match_true_labels(saved.selected_fit.labels, true_labels)[new_labels]
    assert np.mean(assignments.labels[:20] == expected[:20]) >= 0.85
    assert (
        assignments.labels[20],
        assignments.nearest_labels[20],
        assignments.has_insufficient_data[20],
    ) == (-1, -1, True)
    assert "Not placed" in assignments.diagnostics[0].message and "N20" in assignments.diagnostics[0].message
    assert np.array_equal(assignments.labels[21:], assign_dataset(saved, new_dataset).labels[21:])
    weekly_result = assign_dataset(saved, replace(new_dataset, series=new_dataset.series.iloc[::5]))
    assert np.mean(weekly_result.labels == expected) >= 0.9


def test_anticorrelated_series_is_unassigned_with_sufficient_data(stock_case):
    saved, _, new_dataset, *_ = stock_case
    inverse_prices = np.exp(-np.log(saved.dataset.series).mean(axis=1))
    assignments = assign_dataset(
        saved, replace(new_dataset, series=new_dataset.series.assign(N0=inverse_prices))
    )
    assert (assignments.labels[0], assignments.nearest_labels[0], assignments.has_insufficient_data[0]) == (
        -1,
        -1,
        False,
    )
    assert assignments.reasons(0)[0].value == pytest.approx(0, abs=0.01)


def test_disjoint_dates_require_member_prices(stock_case):
    saved, true_labels, new_dataset, new_labels, _ = stock_case
    rng = np.random.default_rng(5)
    returns = ReturnGenerator.from_random(CLUSTER_COUNT, 250, rng).sample_returns(
        np.append(true_labels, new_labels), rng
    )
    with pytest.raises(TrendtuiError, match="add members of every group"):
        assign_dataset(saved, make_dataset_from_returns(returns[100:], new_dataset.items, start="2024-01-01"))
    assignments = assign_dataset(
        saved, make_dataset_from_returns(returns, saved.dataset.items + new_dataset.items, start="2024-01-01")
    )
    assert (
        np.mean(
            assignments.labels
            == match_true_labels(saved.selected_fit.labels, true_labels)[np.append(true_labels, new_labels)]
        )
        >= 0.95
    )


@pytest.mark.parametrize("transform", ["log", "growth"])
def test_price_level_clusters_assign_by_level(stock_case, transform):
    saved = make_clustered_analysis(stock_case[0].dataset, k=3, method="kmeans", transform=transform)
    rng = np.random.default_rng(6)
    noisy_prices = saved.dataset.series * rng.lognormal(0, 0.01, (500, 100))
    assert (
        np.mean(
            assign_dataset(saved, replace(saved.dataset, series=noisy_prices)).labels
            == saved.selected_fit.labels
        )
        >= 0.9
    )


def test_assignment_can_be_cancelled(table_case):
    monitor = ProgressMonitor()
    monitor.cancel()
    with pytest.raises(OperationCancelledError):
        assign_items(table_case[0], table_case[0].selected_fit, table_case[2], monitor)

"""Tests that validation rejects data without clusters, and applies to the selected labels."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from tests.support.synthetic_clusters import (
    MEASUREMENT_ARTIFACTS,
    NULL_DISTRIBUTIONS,
    cluster_with_all_methods,
    get_model_selection,
    make_ratio_dataset,
    make_unclustered_analysis,
    simulate_clustered_market,
    simulate_clustered_table,
    simulate_null_table,
)
from trendtui.engine.config import USER_LABELS, AnalysisConfig, ClusteringConfig, ClusteringKey, DataSource
from trendtui.engine.decomposition.fit_result import build_decomposition_from_labels
from trendtui.engine.pipeline.loader import open_analysis
from trendtui.engine.pipeline.stages import ensure_clustered, ensure_k_sweep_fitted, ensure_validated

pytestmark = pytest.mark.filterwarnings("error")


def validate_user_labels(dataset, labels):
    analysis = make_unclustered_analysis(dataset)
    fit = build_decomposition_from_labels(analysis.preprocessed.matrix, USER_LABELS, labels, labels.max() + 1)
    assert analysis.get_validation(fit) is None
    return ensure_validated(analysis, fit).get_validation(fit)


@pytest.mark.parametrize(
    ("kind", "row_count", "factor_count"),
    [("Gaussian", 2_000, 1), *((kind, 300, 2) for kind in NULL_DISTRIBUTIONS[1:])],
)
def test_null_table_is_segmented_with_level_none(kind, row_count, factor_count):
    analysis = cluster_with_all_methods(simulate_null_table(kind, row_count, 12, factor_count, seed=0))
    validation = analysis.get_validation(analysis.selected_fit)
    assert validation.level == "none" and "segments of a continuum" in validation.reasons[0]
    assert analysis.selected_fit.clusters >= 2 and np.mean(analysis.selected_fit.labels >= 0) > 0.8


def test_binary_single_factor_columns_are_not_strong():
    rng = np.random.default_rng(0)
    answers = rng.normal(size=(400, 1)) + 0.4 * rng.normal(size=(400, 15)) > 0
    assert (
        get_model_selection(
            cluster_with_all_methods(make_ratio_dataset(answers.astype(float)), ks=(2,))
        ).validation_level
        != "strong"
    )


@pytest.mark.parametrize(
    "simulated", [simulate_clustered_table(4, 200, 8, seed=0), simulate_clustered_market(4, 60, 400, seed=0)]
)
def test_user_label_validation_depends_on_label_noise(simulated):
    dataset, true_label_series = simulated
    rng, true_labels = np.random.default_rng(0), true_label_series.to_numpy()
    assert validate_user_labels(dataset, true_labels).level == "strong"
    assert (
        validate_user_labels(
            dataset, np.where(rng.random(len(true_labels)) < 0.35, rng.permutation(true_labels), true_labels)
        ).level
        == "weak"
    )
    permuted_validation = validate_user_labels(dataset, rng.permutation(true_labels))
    assert permuted_validation.level == "none" and "at random" in permuted_validation.reasons[0]


def test_user_labels_on_null_table_are_not_strong():
    dataset = simulate_null_table("Gaussian", 400, 6, 1, seed=0)
    values = dataset.numeric_data.to_numpy()
    first_component = np.linalg.svd(
        (values - values.mean(axis=0)) / values.std(axis=0), full_matrices=False
    ).U[:, 0]
    assert validate_user_labels(dataset, pd.qcut(first_component, 3, labels=False)).level == "none"
    noisy_labels = first_component + 2 * first_component.std() * np.random.default_rng(1).normal(size=400) > 0
    assert validate_user_labels(dataset, noisy_labels.astype(int)).level == "weak"


def test_accounts_alternative_clusterings_are_weak():
    analysis = ensure_k_sweep_fitted(open_analysis(AnalysisConfig(DataSource(("accounts",)))))
    assert (analysis.selected_fit.k, analysis.get_validation(analysis.selected_fit).level) == (4, "strong")
    larger_k_analysis = ensure_clustered(
        replace(analysis, config=replace(analysis.config, use=ClusteringKey("cnmf", 7)))
    )
    assert larger_k_analysis.get_validation(larger_k_analysis.selected_fit).level == "weak"
    user_label_analysis = ensure_clustered(
        open_analysis(AnalysisConfig(DataSource(("accounts",)), ClusteringConfig(labels="review_group")))
    )
    assert (
        not user_label_analysis.results.is_sweep_complete
        and user_label_analysis.get_validation(user_label_analysis.selected_fit).level == "weak"
    )


@pytest.mark.parametrize("kind", MEASUREMENT_ARTIFACTS)
@pytest.mark.parametrize(("column_count", "factor_count"), [(20, 1), (12, 4)])
def test_measurement_artifacts_are_not_strong_clusters(kind, column_count, factor_count):
    assert (
        get_model_selection(
            ensure_clustered(
                make_unclustered_analysis(simulate_null_table(kind, 200, column_count, factor_count, seed=5))
            )
        ).validation_level
        != "strong"
    )


def test_validation_reasons_list_clustered_columns():
    dataset = simulate_null_table("Gaussian", 100, 2, 1, seed=0)
    dataset = replace(
        dataset,
        text_data=dataset.text_data.assign(region=["north", "south"] * 50),
        categorical_columns=("region",),
    )
    reasons = get_model_selection(ensure_clustered(make_unclustered_analysis(dataset))).reasons
    assert reasons[1] == "Grouped on ratio_0, ratio_1. Not used: region."


def test_validation_reasons_abbreviate_many_columns():
    reasons = get_model_selection(
        ensure_clustered(make_unclustered_analysis(simulate_null_table("Gaussian", 200, 12, 1, seed=0)))
    ).reasons
    assert len(f"Verdict: none. {reasons[0]}") <= 76 and reasons[1] == "Grouped on 12 numeric columns."

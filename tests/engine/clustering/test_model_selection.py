"""Tests of the suggested clustering: the selected k, the labels, and their reproducibility."""

import threading
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_iris
from sklearn.metrics import adjusted_rand_score

from tests.support.labeled_tables import score_labeled_tables
from tests.support.synthetic_clusters import (
    OBSCURING_EFFECTS,
    cluster_with_all_methods,
    compute_recovery_score,
    get_model_selection,
    make_dataset_from_log_prices,
    make_ratio_dataset,
    make_unclustered_analysis,
    simulate_clustered_market,
    simulate_clustered_table,
    simulate_null_table,
    simulate_obscured_clusters,
)
from trendtui.engine.clustering.centroid_model import compute_squared_mahalanobis
from trendtui.engine.clustering.cluster_metrics import (
    compute_adjusted_rand_index,
    compute_largest_cluster_fraction,
)
from trendtui.engine.config import CONSENSUS_METHOD, ClusteringKey, DataSource
from trendtui.engine.errors import OperationCancelledError
from trendtui.engine.io.source_loader import read_dataset
from trendtui.engine.pipeline.stages import ensure_clustered, ensure_k_sweep_fitted
from trendtui.engine.progress import ProgressMonitor

pytestmark = pytest.mark.filterwarnings("error")


def cluster_returns(returns, **settings):
    return cluster_with_all_methods(make_dataset_from_log_prices(returns.cumsum(axis=1)), **settings)


def test_k_search_extends_past_default_range():
    dataset, true_labels = simulate_clustered_table(16, 400, 10, seed=0)
    analysis = cluster_with_all_methods(dataset)
    selection, ks = get_model_selection(analysis), tuple(range(2, 18))
    assert (selection.suggested.k, selection.validation_level) == (16, "strong") and compute_recovery_score(
        analysis, true_labels
    ) >= 0.95
    assert (
        analysis.get_k_values("nmf")
        == analysis.get_k_values(CONSENSUS_METHOD)
        == tuple(score.k for score in selection.scores)
        == ks
    )
    assert tuple(fit.k for fit in analysis.method_fits if fit.method == "kmeans") == ks


@pytest.mark.parametrize("effect", OBSCURING_EFFECTS)
def test_obscured_clusters_are_recovered_without_sweep(effect):
    dataset, true_labels = simulate_obscured_clusters(effect, 4, 400, seed=0)
    analysis = ensure_clustered(make_unclustered_analysis(dataset))
    assert (
        get_model_selection(analysis).validation_level == "strong"
        and compute_recovery_score(analysis, true_labels) >= 0.95
    )
    assert not analysis.method_fits


def test_missing_values_do_not_form_cluster():
    dataset, true_labels = simulate_clustered_table(3, 300, 6, seed=1)
    masked_data = dataset.numeric_data.mask(np.random.default_rng(0).random((300, 6)) < 0.25)
    analysis = ensure_clustered(make_unclustered_analysis(replace(dataset, numeric_data=masked_data)))
    assert analysis.selected_fit.clusters == 3 and compute_recovery_score(analysis, true_labels) > 0.9


@given(st.integers(0, 10_000))
def test_mahalanobis_distance_marginalizes_missing_columns(seed):
    rng = np.random.default_rng(seed)
    covariance, centroids = np.cov(rng.normal(size=(5, 9))), rng.normal(size=(3, 5))
    rows = np.where(rng.random((8, 5)) < 0.4, np.nan, rng.normal(size=(8, 5)))
    for row, distances in zip(
        rows, compute_squared_mahalanobis(rows, centroids, np.linalg.inv(covariance)), strict=True
    ):
        is_observed = ~np.isnan(row)
        differences = (row - centroids)[:, is_observed]
        precision = np.linalg.inv(covariance[np.ix_(is_observed, is_observed)])
        assert distances == pytest.approx(np.sum(differences @ precision * differences, axis=1), abs=1e-6)


def test_boundary_items_are_assigned_with_low_confidence():
    assignment = get_model_selection(
        ensure_clustered(
            make_unclustered_analysis(simulate_null_table("Gaussian", 600, 5, 2, seed=0), ks=(4,))
        )
    ).suggested
    assert np.mean(assignment.labels < 0) < 0.01 and np.mean(assignment.confidence < 0.6) > 0.05


def test_fixed_k_and_use_option_give_same_clustering():
    iris = make_ratio_dataset(load_iris().data)
    fixed_k_analysis = ensure_clustered(make_unclustered_analysis(iris, ks=(3,)))
    default_analysis = ensure_clustered(make_unclustered_analysis(iris))
    use_option_analysis = ensure_clustered(
        replace(
            default_analysis, config=replace(default_analysis.config, use=ClusteringKey(CONSENSUS_METHOD, 3))
        )
    )
    assert (
        compute_adjusted_rand_index(
            fixed_k_analysis.selected_fit.labels + 1, use_option_analysis.selected_fit.labels + 1
        )
        == 1
    )
    assert fixed_k_analysis.get_validation(
        fixed_k_analysis.selected_fit
    ) == use_option_analysis.get_validation(use_option_analysis.selected_fit)


def test_real_table_clusters_match_true_classes(real_data_directory):
    assert np.mean([score for score, _, _ in score_labeled_tables(real_data_directory).values()]) >= 0.68


def test_gap_in_single_column_is_detected():
    rng, labels = np.random.default_rng(0), (np.arange(300) < 90).astype(int)
    values = rng.normal(size=(300, 4))
    values[:, 0] += 9 * labels
    analysis = cluster_with_all_methods(make_ratio_dataset(values))
    assert (
        compute_adjusted_rand_index(analysis.selected_fit.labels, labels) == 1
        and get_model_selection(analysis).validation_level == "strong"
    )


def test_fits_are_invariant_to_row_and_column_order():
    rng = np.random.default_rng(0)
    values = simulate_null_table("t", 200, 6, 3, seed=0).numeric_data.to_numpy()
    rows, columns = rng.permutation(200), rng.permutation(6)
    first, second = (
        cluster_with_all_methods(make_ratio_dataset(matrix), ks=(3, 4))
        for matrix in (values, values[rows][:, columns])
    )
    for first_fit, second_fit in zip(first.results.fits, second.results.fits, strict=True):
        np.testing.assert_array_equal(first_fit.labels[rows], second_fit.labels)
        np.testing.assert_allclose(first_fit.trends[:, columns], second_fit.trends, atol=1e-9)


@pytest.mark.parametrize("method", ["ward", "dbscan"])
def test_single_method_labels_are_suggested_unchanged(method):
    values = simulate_clustered_table(3, 90, 8, seed=0)[0].numeric_data.to_numpy(copy=True)
    values[0] = 30  # an outlier, which DBSCAN labels as noise
    analysis = cluster_with_all_methods(make_ratio_dataset(values), methods=(method,), transform="zscore")
    suggested = get_model_selection(analysis).suggested
    assert analysis.selected_fit.method == method and not suggested.is_core[suggested.labels < 0].any()
    np.testing.assert_array_equal(suggested.labels, analysis.selected_fit.labels)


def test_adjusted_rand_index_matches_scikit_learn():
    rng = np.random.default_rng(0)
    first = rng.integers(4, size=200)
    for second in (first, np.where(rng.random(200) < 0.3, 5, first), np.zeros(200, int), np.arange(200)):
        assert compute_adjusted_rand_index(first, second) == pytest.approx(adjusted_rand_score(first, second))


@pytest.mark.parametrize("is_time_series", [True, False])
def test_large_dataset_avoids_quadratic_memory(is_time_series):
    dataset, true_labels = (
        simulate_clustered_market(4, 11_000, 100, 0, strength=1.2)
        if is_time_series
        else simulate_clustered_table(4, 11_000, 6, 0)
    )
    analysis = make_unclustered_analysis(dataset, ks=(4,))
    tracemalloc.start()
    analysis = ensure_k_sweep_fitted(analysis)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 11_000**2  # one byte per pair of items
    assert compute_recovery_score(analysis, true_labels) > 0.99
    for fit in analysis.method_fits:
        assert fit.error == pytest.approx(
            np.linalg.norm(analysis.preprocessed.matrix - fit.weights @ fit.trends), rel=1e-4
        )


@pytest.mark.parametrize("item_count", [2, 3, 5])
@pytest.mark.parametrize("has_duplicates", [False, True])
def test_small_or_duplicate_data_gives_finite_results(item_count, has_duplicates):
    values = np.random.default_rng(0).normal(size=(item_count, 50))
    if has_duplicates:
        values[2:] = values[0]
    for analysis in (
        cluster_returns(values[:, :4]),
        cluster_returns(values, ks=(1, item_count)),
        cluster_returns(values, ks=(2,), transform="growth"),
        cluster_with_all_methods(make_ratio_dataset(values[:, :3])),
        cluster_with_all_methods(make_ratio_dataset(values[:, :1]), ks=(item_count,)),
    ):
        selection = get_model_selection(analysis)
        assert (
            len(selection.suggested.labels) == item_count
            and selection.validation_level != "strong"
            and selection.reasons
        )
        score_values = [
            value for score in selection.scores for value in vars(score).values() if value is not None
        ]
        assert np.isfinite([*selection.suggested.confidence, *score_values]).all()


def test_real_ratios_give_balanced_segments(real_data_directory):
    analysis = ensure_clustered(
        make_unclustered_analysis(
            read_dataset(DataSource((str(real_data_directory / "sp500" / "ratios.csv"),)))
        )
    )
    assert (
        analysis.get_validation(analysis.selected_fit).is_continuum
        and compute_largest_cluster_fraction(analysis.selected_fit.labels) < 0.6
    )
    assert np.mean(analysis.selected_fit.labels < 0) < 0.01


@pytest.mark.parametrize("stage", ["Looking for groups", "Testing whether the groups come back"])
def test_paused_clustering_does_not_block_other_threads(stage):
    """The app can pause a task at any cancellation check until a task of higher priority finishes."""
    dataset, finished = make_ratio_dataset(np.random.default_rng(0).normal(size=(100, 3))), []

    def pause_at_stage(progress):
        if progress.stage == stage:
            priority_thread = threading.Thread(
                target=ensure_clustered, args=[make_unclustered_analysis(dataset)], daemon=True
            )
            priority_thread.start()
            priority_thread.join(20)
            finished.append(not priority_thread.is_alive())
            raise OperationCancelledError

    with pytest.raises(OperationCancelledError):
        ensure_clustered(make_unclustered_analysis(dataset), ProgressMonitor(pause_at_stage))
    assert all(finished)

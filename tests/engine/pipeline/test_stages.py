import numpy as np
import pytest

from trendtui.engine.clustering.label_alignment import align_labels
from trendtui.engine.config import AnalysisConfig, ClusteringConfig, DataSource, format_cluster_id
from trendtui.engine.decomposition.coordinates import compute_item_path, compute_trend_paths
from trendtui.engine.decomposition.fit_result import build_decomposition_from_labels
from trendtui.engine.pipeline.loader import open_analysis
from trendtui.engine.pipeline.stages import ensure_k_sweep_fitted
from trendtui.engine.preprocessing.preprocessed_data import resolve_settings


@pytest.mark.parametrize(
    ("is_time_series", "item_count", "ks"),
    [
        (True, 28, range(2, 9)),
        (True, 443, range(2, 13)),
        (False, 443, range(2, 9)),
        (True, 5, [2, 3, 4]),
        (True, 3, [2]),
        (False, 2, [2]),
    ],
)
def test_default_k_range_depends_on_data(is_time_series, item_count, ks):
    assert resolve_settings(
        ClusteringConfig(), is_time_series=is_time_series, item_count=item_count, observation_count=100
    ).ks == tuple(ks)


def test_cluster_ids_continue_past_z():
    assert [format_cluster_id(label) for label in (-1, 0, 25, 26, 27)] == ["·", "A", "Z", "AA", "AB"]


def test_split_cluster_keeps_label_of_previous_k():
    data = np.random.default_rng(0).random((9, 4))
    k2_fit = align_labels(
        build_decomposition_from_labels(data, "ward", np.array([1, 1, 1, 1, 1, 0, 0, 0, 0]), 2), []
    )
    unaligned = build_decomposition_from_labels(data, "ward", np.array([2, 2, 2, 0, 0, 1, 1, 1, -1]), 3)
    k3_fit = align_labels(unaligned, [k2_fit])
    assert k2_fit.labels.tolist() == [0, 0, 0, 0, 0, 1, 1, 1, 1]
    assert k3_fit.labels.tolist() == [0, 0, 0, 2, 2, 1, 1, 1, -1]
    np.testing.assert_allclose(k3_fit.weights @ k3_fit.trends, unaligned.weights @ unaligned.trends)


def test_only_clustering_settings_invalidate_fits():
    source = DataSource(("dow",))
    first = ensure_k_sweep_fitted(open_analysis(AnalysisConfig(source, ClusteringConfig(ks=(3,)))))
    stricter = open_analysis(AnalysisConfig(source, ClusteringConfig(ks=(3,), alpha=0.01)), earlier=first)
    reseeded = open_analysis(AnalysisConfig(source, ClusteringConfig(ks=(3,), seed=1)), earlier=first)
    assert stricter.results.fits == first.results.fits and not reseeded.results.fits


def test_exclude_is_case_insensitive():
    analysis = open_analysis(AnalysisConfig(DataSource(("dow",)), ClusteringConfig(exclude=("aapl",))))
    assert len(analysis.preprocessed.items) == 27 and "AAPL" not in analysis.preprocessed.items


def test_trend_paths_match_price_direction():
    analysis = ensure_k_sweep_fitted(
        open_analysis(AnalysisConfig(DataSource(("dow",)), ClusteringConfig(ks=(3,))))
    )
    preprocessed, fit = analysis.preprocessed, analysis.selected_fit
    final_cumulative_returns = np.array([compute_item_path(preprocessed, item)[-1] for item in range(28)])
    assert np.array_equal(
        final_cumulative_returns > 0,
        preprocessed.panel.log_prices[:, -1] > preprocessed.panel.log_prices[:, 0],
    )
    np.testing.assert_allclose(
        compute_trend_paths(preprocessed, fit)[:, -1], fit.baskets @ final_cumulative_returns
    )

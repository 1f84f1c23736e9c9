"""Tests of feature ranking and item reconstruction, on a table whose clusters differ in one planted column."""

import numpy as np
import pandas as pd
import pytest

from trendtui.engine.config import AnalysisConfig, DataSource, apply_options
from trendtui.engine.decomposition import build_decomposition_from_labels
from trendtui.engine.explanation.feature_ranking import get_feature_contrasts, rank_axis_loadings
from trendtui.engine.explanation.reconstruction import reconstruct_item
from trendtui.engine.pipeline.loader import open_analysis

LABELS = np.arange(100) % 2


@pytest.fixture
def preprocessed(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 3)), columns=["noise", "strong", "weak"])
    frame[["strong", "weak"]] += np.outer(LABELS, [20, -3])
    frame.rename(index="F{}".format).to_csv(tmp_path / "table.csv", index_label="ticker")
    config = AnalysisConfig(DataSource((str(tmp_path / "table.csv"),)))
    return open_analysis(apply_options(config, {"transform": "zscore"})).preprocessed


@pytest.fixture
def fit(preprocessed):
    return build_decomposition_from_labels(preprocessed.matrix, "kmeans", LABELS, 2)


def test_contrasts_rank_planted_feature_first(preprocessed, fit):
    contrasts = get_feature_contrasts(preprocessed.features, fit, 2)
    assert contrasts.feature_names == ["strong", "weak"]
    assert [contrasts.z_scores[label][0] for label in (0, 1)] == pytest.approx([-1, 1], abs=0.05)
    assert contrasts.medians[1] == pytest.approx([20, -3], abs=0.5)


def test_contrast_cache_depends_on_feature_count(preprocessed, fit):
    contrasts = get_feature_contrasts(preprocessed.features, fit, 2)
    assert get_feature_contrasts(preprocessed.features, fit, 2) is contrasts
    assert get_feature_contrasts(preprocessed.features, fit, 1).feature_names == ["strong"]


def test_first_axis_loads_on_correlated_features(preprocessed):
    first_axis, second_axis = rank_axis_loadings(preprocessed, 2)
    loadings = dict(first_axis)
    assert loadings["strong"] * loadings["weak"] < 0 and second_axis[0].feature == "noise"


def test_hard_clustering_reconstructs_cluster_mean(preprocessed, fit):
    reconstruction = reconstruct_item(preprocessed, fit, 1)
    assert reconstruction.item == "F1" and np.array_equal(reconstruction.actual, preprocessed.matrix[1])
    assert reconstruction.fitted == pytest.approx(preprocessed.matrix[LABELS == 1].mean(axis=0))

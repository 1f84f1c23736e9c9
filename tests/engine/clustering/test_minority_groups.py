"""Tests that default settings find small, distant clusters, and do not mistake a tail for one."""

import numpy as np
import pandas as pd
import pytest

from tests.support.planted_defects import (
    compute_defect_f1,
    load_account_metrics,
    score_default_clustering,
    simulate_account_book,
    simulate_shifted_book,
)
from tests.support.synthetic_clusters import (
    SKEWED_MARGINALS,
    get_model_selection,
    make_ratio_dataset,
    make_unclustered_analysis,
    simulate_null_table,
)
from trendtui.engine.pipeline.stages import ensure_clustered

pytestmark = pytest.mark.filterwarnings("error")


def test_defect_f1_uses_majority_class():
    classes = np.array(["none"] * 4 + ["fees"] * 3 + ["cash"])
    labels = np.array([0, 0, 0, 1, 1, 1, -1, 0])
    assert compute_defect_f1(labels, classes) == pytest.approx((2 / 3 + 0) / 2)


@pytest.mark.parametrize("simulate_book", [simulate_shifted_book, simulate_account_book])
@pytest.mark.parametrize("seed", range(3))
def test_simulated_defects_are_found(simulate_book, seed):
    assert score_default_clustering(*simulate_book(600, seed)) >= 0.9


def test_account_metrics_defects_are_found(real_data_directory):
    assert score_default_clustering(*load_account_metrics(real_data_directory)) >= 0.9


@pytest.mark.parametrize(
    "defects",
    [
        pytest.param(["fees"] * 6, id="fewer members than columns"),
        pytest.param(["fees"] * 9 + ["turnover"] * 9, id="over 5% extreme rows"),
    ],
)
def test_small_distant_groups_become_clusters(defects):
    classes = np.array(defects + ["none"] * (300 - len(defects)))
    values = np.random.default_rng(0).normal(100, 10, (300, 8))
    values[classes == "fees", 0] *= 3
    values[classes == "turnover", 1] *= 8
    dataset = make_ratio_dataset(values)
    assert score_default_clustering(dataset, pd.Series(classes, dataset.items)) == 1


@pytest.mark.parametrize("kind", SKEWED_MARGINALS)
def test_skewed_cloud_has_level_none(kind):
    analysis = ensure_clustered(make_unclustered_analysis(simulate_null_table(kind, 400, 5, 2, seed=0)))
    assert get_model_selection(analysis).validation_level == "none"

from dataclasses import replace

import numpy as np
import pytest

from tests.support.monitoring_data import (
    MixtureGenerator,
    ReturnGenerator,
    inject_outliers,
    make_clustered_analysis,
    make_dataset_from_returns,
    make_feature_dataset,
)
from tests.support.monitoring_scores import compute_average_precisions
from trendtui.engine.config import DataSource
from trendtui.engine.io.source_loader import read_dataset
from trendtui.engine.monitoring import Reason, find_extreme_values
from trendtui.engine.monitoring.outlier_detection import detect_outliers

CLUSTER_COUNT = 4
GENERATOR = MixtureGenerator.from_random(CLUSTER_COUNT, 12, "normal", np.random.default_rng(0))
TRUE_LABELS = np.arange(400) % CLUSTER_COUNT
VALUES = GENERATOR.sample_rows(TRUE_LABELS, np.random.default_rng(1))


def rank_outliers(dataset, k=CLUSTER_COUNT):
    analysis = make_clustered_analysis(dataset, k=k)
    return analysis, detect_outliers(analysis, analysis.selected_fit)


def test_gaussian_clusters_have_low_outlier_rate():
    analysis, ranking = rank_outliers(make_feature_dataset(VALUES))
    assert len(ranking.ranked) == 400 and len(ranking.flagged) <= 0.02 * 400
    assert not find_extreme_values(analysis)


def test_extreme_value_is_listed_separately_from_outliers():
    values = VALUES.copy()
    values[5, 2] = 2312
    values[8, :6] = VALUES[9, :6]
    _, ranking = rank_outliers(make_feature_dataset(values))
    extreme_row = next(outlier for outlier in ranking.ranked if outlier.item == "F5")
    assert ranking.flagged[0].item == "F8" and (extreme_row.kind, extreme_row.is_outlier) == ("", False)
    assert "x2" not in [reason.feature for reason in extreme_row.reasons]
    assert ranking.extreme_values == {"F5": (Reason("x2", 2312, np.median(values[:, 2])),)}


def test_outlier_reasons_exclude_typical_values():
    values = VALUES.copy()
    values[5, 2] += 12
    top_outlier = rank_outliers(make_feature_dataset(values))[1].flagged[0]
    assert top_outlier.item == "F5" and [reason.feature for reason in top_outlier.reasons] == ["x2"]


def test_extreme_values_in_many_rows_are_detected():
    values = VALUES.copy()
    values[:14, 0] = 1e4 + np.arange(14)
    assert set(rank_outliers(make_feature_dataset(values))[1].extreme_values) == {
        f"F{row}" for row in range(14)
    }


@pytest.mark.parametrize("shape", [(4, 1), (6, 30)])
def test_small_table_has_finite_scores(shape):
    _, ranking = rank_outliers(make_feature_dataset(np.random.default_rng(2).normal(size=shape)), k=2)
    assert np.isfinite([outlier.score for outlier in ranking.ranked]).sum() == shape[0]


def test_injected_outlier_precision_matches_or_exceeds_baselines(real_data_directory):
    dataset = read_dataset(DataSource((str(real_data_directory / "sp500" / "ratios.csv"),)))
    labels = make_clustered_analysis(dataset, k=5, method="kmeans").selected_fit.labels
    precisions = compute_average_precisions(
        *inject_outliers(dataset, labels, "mixed profile", 15, np.random.default_rng(3))
    )
    assert precisions["misfits"] == max(precisions.values())


def test_structural_breaks_and_sector_mismatch_are_flagged():
    rng, true_labels = np.random.default_rng(4), np.arange(120) % CLUSTER_COUNT
    generator = ReturnGenerator.from_random(CLUSTER_COUNT, 750, rng)
    returns = generator.sample_returns(true_labels, rng)
    returns[0, 500:] = generator.sample_returns(np.array([-1]), rng)[0, 500:]
    returns[1, 250:] = generator.sample_returns(np.array([2]), rng)[0, 250:]
    sectors = np.array(["Banks", "Chips", "Mines", "Shops"])[[0, 1, 3, *true_labels[3:]]]
    dataset = make_dataset_from_returns(returns)
    _, ranking = rank_outliers(
        replace(dataset, text_data=dataset.text_data.assign(sector=sectors), sector_column="sector")
    )
    outliers_by_item = {outlier.item: outlier for outlier in ranking.flagged}
    assert set(outliers_by_item) == {"S0", "S1", "S2"}
    assert outliers_by_item["S0"].kind == outliers_by_item["S1"].kind == "stopped following"
    later_reason, earlier_reason = outliers_by_item["S0"].reasons[:2]
    assert later_reason.value < 0.35 < 0.7 < min(later_reason.median, earlier_reason.value)
    assert outliers_by_item["S2"].kind == "strays from its sector"


def test_extreme_values_do_not_dominate_outlier_ranking(real_data_directory):
    analysis = make_clustered_analysis(
        read_dataset(DataSource((str(real_data_directory / "polish" / "ratios.csv.gz"),))), exclude="bankrupt"
    )
    ranking = detect_outliers(analysis, analysis.selected_fit)
    assert len(ranking.extreme_values) > 300
    for outlier in ranking.ranked[:100]:
        extreme_features = {reason.feature for reason in ranking.extreme_values.get(outlier.item, ())}
        assert outlier.reasons and not extreme_features & {reason.feature for reason in outlier.reasons}
        assert all(reason.value != pytest.approx(reason.median, rel=0.05) for reason in outlier.reasons)

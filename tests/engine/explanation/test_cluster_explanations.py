"""Tests of the significance of features for clusters (SFIT), on tables with known informative features."""

import json
from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.stats import hypergeom

from tests.support.sfit_calibration import SimulationDesign, run_calibration
from trendtui.engine import parallel
from trendtui.engine.config import AnalysisConfig, ClusteringConfig, DataSource
from trendtui.engine.errors import OperationCancelledError, TrendtuiError
from trendtui.engine.explanation.cluster_explanation import (
    generate_explanations,
    initialize_cluster_explanations,
)
from trendtui.engine.explanation.explainer import Explainer
from trendtui.engine.explanation.item_explanation import explain_item
from trendtui.engine.explanation.significance import apply_holm_correction, compute_fisher_p_values
from trendtui.engine.io.source_loader import load_sample_dataset
from trendtui.engine.pipeline.loader import open_analysis
from trendtui.engine.preprocessing.features import scale_features
from trendtui.engine.progress import ProgressMonitor
from trendtui.samples.accounts import INTERACTION_CLUSTER, INTERACTION_FEATURES, LABEL_COLUMN


def make_clustered_features(cluster_sizes, column_count=6):
    """Return features and labels in which cluster c has high values in column xc."""
    labels = np.repeat(np.arange(len(cluster_sizes)), cluster_sizes)
    x = np.random.default_rng(0).normal(size=(len(labels), column_count))
    x[np.arange(len(labels)), labels % column_count] += 4
    return scale_features(pd.DataFrame(x).add_prefix("x"), pd.DataFrame()), labels


def run_explanation(features, labels, **settings):
    """Return the final explanation, after checking that it serializes to JSON without NaN."""
    *_, explanation = generate_explanations(features, labels, ClusteringConfig(**settings))
    json.dumps([asdict(cluster) for cluster in explanation.clusters], allow_nan=False)
    return explanation


@pytest.fixture(scope="module")
def accounts():
    dataset = load_sample_dataset("accounts")
    features = scale_features(dataset.numeric_data, dataset.text_data[list(dataset.categorical_columns)])
    labels, names = pd.factorize(dataset.text_data[LABEL_COLUMN])
    return features, labels, list(names), list(generate_explanations(features, labels, ClusteringConfig()))


def test_interaction_is_significant_without_main_effects(accounts):
    features, labels, names, (first_order, complete) = accounts
    label = names.index(INTERACTION_CLUSTER)
    assert first_order.is_pending and first_order.get_cluster(label).description == "nothing significant"
    cluster = complete.get_cluster(label)
    assert not complete.is_pending
    assert [effect.features for effect in cluster.effects if effect.significant] == [INTERACTION_FEATURES]
    assert "high risk_tolerance with low equity_pct" in cluster.description
    assert cluster.effects[0].pattern.member_value > 0.8 > 0.2 > cluster.effects[0].pattern.rest_value
    most_probable_item = int(np.argmax(complete.attributions.probability * (labels == label)))
    item_explanation = explain_item(complete, features, labels, most_probable_item)
    assert {feature.feature for feature in item_explanation.supporting_features} == {*INTERACTION_FEATURES}
    assert item_explanation.runner_up != label


def test_effects_report_raw_units_and_duplicates(accounts):
    features, labels, names, (_, explanation) = accounts
    cluster = explanation.get_cluster(names.index("Churned"))
    effects = {effect.title: effect for effect in cluster.grouped_effects}
    turnover, trades = effects["turnover_pct"], effects["trades_per_year"]
    column = features.raw[:, features.names.index("turnover_pct")]
    assert turnover.profiles[0].member_value == np.median(column[labels == cluster.label])
    assert turnover.direction == "higher" and 0 < turnover.ci[0] < turnover.median < turnover.ci[1]
    assert turnover.duplicate_of == "trades_per_year" or trades.duplicate_of == "turnover_pct"
    assert abs(list(effects).index("turnover_pct") - list(effects).index("trades_per_year")) == 1
    assert effects["mandate: Brokerage"].significant
    assert explanation.accuracy > 0.85 > 0.3 > explanation.baseline_accuracy


def test_cluster_specific_column_yields_presence_feature():
    rng = np.random.default_rng(1)
    labels = np.repeat([0, 1, 2], [120, 200, 200])
    columns = pd.DataFrame(rng.normal(size=(520, 6)) + 1.2 * np.eye(6)[labels]).add_prefix("x")
    columns["capital"] = np.where(labels == 0, rng.normal(size=520), np.nan)
    features = scale_features(columns, pd.DataFrame())
    explanation = run_explanation(features, labels)
    reporting_cluster = explanation.clusters[0]
    assert reporting_cluster.description.startswith("capital reported only by members")
    assert (
        reporting_cluster.effects[0].profiles[0].member_value,
        reporting_cluster.effects[0].profiles[0].rest_value,
    ) == (1, 0)
    significant_sets = [
        effect.features
        for cluster in explanation.clusters
        for effect in cluster.effects
        if effect.significant
    ]
    assert {names for names in significant_sets if "capital" in "".join(names)} == {
        ("capital (is reported)",)
    }
    top_feature = explain_item(explanation, features, labels, 0).supporting_features[0]
    assert (top_feature.feature, top_feature.value) == ("capital (is reported)", "yes")


def test_sector_detected_despite_missing_values_and_noise():
    rng = np.random.default_rng(0)
    sectors = ["Energy"] * 27 + [""] * 8 + list(rng.choice(["", *"abcdefghi"], 405))
    labels = np.concatenate([np.zeros(45, dtype=int), rng.integers(1, 9, 395)])
    numeric_data = pd.DataFrame(rng.normal(size=(440, 64)) + np.eye(64)[labels]).add_prefix("x")
    features = scale_features(
        numeric_data.mask(rng.random(numeric_data.shape) < 0.15), pd.DataFrame({"sector": sectors})
    )
    top_effect = run_explanation(features, labels, order=1).clusters[0].effects[0]
    assert top_effect.title == "sector: Energy" and top_effect.significant


def test_real_energy_cluster_is_described_by_sector(real_data_directory):
    source = DataSource(
        (str(real_data_directory / "sp500/prices.csv.gz"),),
        info=str(real_data_directory / "sp500/ratios.csv"),
    )
    preprocessed = open_analysis(AnalysisConfig(source)).preprocessed
    sectors = np.array(preprocessed.sectors)
    labels = pd.factorize(sectors, sort=True)[0] % 8 + 1
    for sector, count in (("Energy", 27), ("Materials", 10), ("", 8)):
        labels[np.flatnonzero(sectors == sector)[:count]] = 0
    assert (
        run_explanation(preprocessed.features, labels, order=1)
        .clusters[0]
        .description.startswith("sector: Energy")
    )


def test_explanation_invariant_to_input_order_and_threads(accounts, monkeypatch):
    _, labels, _, (_, expected) = accounts
    dataset, rows = load_sample_dataset("accounts"), np.random.default_rng(0).permutation(len(labels))
    features = scale_features(
        dataset.numeric_data.iloc[rows, ::-1],
        dataset.text_data[list(dataset.categorical_columns)].iloc[rows, ::-1],
    )
    monkeypatch.setattr(parallel, "get_worker_count", lambda: 3)
    thread_count = torch.get_num_threads()
    torch.set_num_threads(thread_count + 1)
    actual = run_explanation(features, 4 - labels[rows])
    assert torch.get_num_threads() == thread_count + 1
    torch.set_num_threads(thread_count)
    for cluster, counterpart in zip(expected.clusters, actual.clusters[::-1], strict=True):
        assert cluster.profiles == counterpart.profiles
        assert [(set(effect.features), effect.median, effect.ci, effect.p) for effect in cluster.effects] == [
            (set(effect.features), effect.median, effect.ci, effect.p) for effect in counterpart.effects
        ]
    assert np.array_equal(actual.attributions.probability, expected.attributions.probability[rows])


def test_false_positive_controls_preserve_power():
    outcomes = run_calibration(range(4), SimulationDesign())
    published, controlled = (
        {rate: np.mean(results) for rate, results in outcomes[procedure].items()}
        for procedure in ("published", "controlled")
    )
    assert (
        controlled["clusters with a false feature"] <= 0.05 < 0.5 < published["clusters with a false feature"]
    )
    assert controlled["clusters with a false pair"] <= 0.05 < published["clusters with a false pair"]
    assert controlled["planted features found"] >= 0.95 and controlled["planted pairs found"] >= 0.75


def test_third_order_interaction_is_detected():
    x = np.random.default_rng(0).choice([0.0, 1.0], (800, 6))
    features = scale_features(pd.DataFrame(x).add_prefix("x"), pd.DataFrame())
    labels = (x[:, :3].sum(axis=1) % 2).astype(int)
    assert run_explanation(features, labels).clusters[0].higher_order_remains
    cluster = run_explanation(features, labels, order=3).clusters[0]
    assert [effect.features for effect in cluster.effects if effect.significant] == [("x0", "x1", "x2")]


def test_masked_losses_match_full_forward_pass(accounts):
    features, labels, *_ = accounts
    model = Explainer(
        features, labels, initialize_cluster_explanations(features, labels, 0.05), ClusteringConfig()
    ).model
    inputs, rows = model.inputs, np.arange(0, 900, 7)
    feature_sets = [(), (3,), (1, inputs.feature_names.index("mandate"))]
    for feature_set, actual in zip(
        feature_sets, model.compute_true_class_losses(rows, feature_sets), strict=True
    ):
        is_active = np.isin(np.arange(inputs.values.shape[1]), inputs.column_blocks[list(feature_set)])
        masked = torch.from_numpy(inputs.values[rows] * is_active).expand(5, -1, -1)
        expected = -model.networks.compute_logits(masked).log_softmax(dim=2).numpy()
        assert actual == pytest.approx(
            expected[model.fold_indices[rows], range(len(rows)), inputs.class_indices[rows]], abs=1e-4
        )


def test_holm_correction_matches_known_values():
    assert apply_holm_correction(np.array([0.04, 0.01, 0.03])) == pytest.approx([0.06, 0.03, 0.06])
    assert apply_holm_correction(np.array([0.01]), test_count=50) == pytest.approx([0.5])


def test_fisher_p_values_match_scipy():
    cases = [(27, 37, 29, 380), (0, 9, 4, 30), (5, 5, 30, 30), (20_300, 40_000, 100_000, 200_000)]
    successes, member_counts, total_successes, row_counts = np.array(cases).T
    expected = hypergeom.sf(successes - 1, row_counts, total_successes, member_counts)
    assert compute_fisher_p_values(successes, member_counts, total_successes, row_counts) == pytest.approx(
        expected, rel=1e-6, abs=0
    )


def test_seed_is_reproducible_without_global_rng():
    state, data = torch.get_rng_state(), make_clustered_features([40, 40, 40])
    assert (
        run_explanation(*data).clusters
        == run_explanation(*data).clusters
        != run_explanation(*data, seed=1).clusters
    )
    assert torch.equal(state, torch.get_rng_state())


def test_beta_calibration_with_layer_size_search():
    reports = []
    *_, result = generate_explanations(
        *make_clustered_features([40, 40, 40]),
        ClusteringConfig(beta=None, search=2),
        ProgressMonitor(reports.append),
    )
    assert result.beta in (1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1)
    assert "Trying size 2 of 2" in {progress.stage for progress in reports}
    assert [len(progress.curves["training"]) for progress in reports if progress.curves][:3] == [1, 2, 3]
    assert [cluster.effects[0].features for cluster in result.clusters] == [("x0",), ("x1",), ("x2",)]


def test_cancellation_stops_training():
    monitor = ProgressMonitor(lambda _: monitor.cancel())
    with pytest.raises(OperationCancelledError):
        next(generate_explanations(*make_clustered_features([40, 40]), ClusteringConfig(), monitor))


def test_single_cluster_is_compared_with_unassigned_items():
    features, labels = make_clustered_features([40, 40])
    explanation = run_explanation(features, 0 * labels)
    assert explanation.accuracy is None and "one cluster" in explanation.clusters[0].untested_reason
    assert "high x1" in run_explanation(features, labels - 1).clusters[0].description


def test_untestable_small_cluster_keeps_profiles():
    large, _, small = run_explanation(*make_clustered_features([40, 40, 2])).clusters
    assert large.is_tested and "Too small" in small.untested_reason
    assert small.profiles[0].feature == "x2" and small.profiles[0].member_value > small.profiles[0].rest_value


def test_constant_features_are_not_tested():
    features = scale_features(pd.DataFrame({"a": np.ones(40)}), pd.DataFrame())
    assert "No feature varies" in run_explanation(features, np.arange(40) % 2).clusters[0].untested_reason


def test_explanation_with_more_features_than_rows():
    explanation = run_explanation(*make_clustered_features([30, 30, 30], column_count=200))
    assert explanation.clusters[0].description.startswith("high x0")


def test_cluster_count_limits_are_validated():
    assert len(run_explanation(*make_clustered_features([20] * 3 + [2] * 110)).clusters) == 113
    with pytest.raises(TrendtuiError, match="identifiers"):
        run_explanation(*make_clustered_features([1] * 600))
    features, labels = make_clustered_features([20])
    with pytest.raises(TrendtuiError, match="No item is in a cluster"):
        run_explanation(features, labels - 1)

"""Simulates tables with known informative features, and scores the significance tests, for tests and benchmarks.

A *planted* feature depends on the cluster by construction. A *noise* feature does not, so it is a false positive if the
test (SFIT) finds it significant.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from trendtui.engine.config import ClusteringConfig
from trendtui.engine.explanation.cluster_explanation import initialize_cluster_explanations
from trendtui.engine.explanation.explainer import Explainer
from trendtui.engine.explanation.profiles import get_presence_feature_name
from trendtui.engine.preprocessing.features import Features, scale_features

INTERACTION_FEATURES = ("pair_a", "pair_b")
CLUSTER_SPECIFIC_COLUMN = "noise_of_one_cluster"
FEATURE_SHIFT = 1.5  # of an informative feature in its cluster, in standard deviations


@dataclass(frozen=True)
class SimulationDesign:
    """The parameters of a simulated table."""

    cluster_sizes: tuple[int, ...] = (201, 277, 139, 60)  # as in the paper on explainable clustering
    missing_rate: float = 0  # if positive, `CLUSTER_SPECIFIC_COLUMN` is added too, with values in one cluster


@dataclass(frozen=True, eq=False)
class CalibrationData:
    features: Features
    labels: np.ndarray
    informative_features: dict[int, set[str]]  # by label
    interaction_label: int  # the cluster defined by an exclusive-or of `INTERACTION_FEATURES`


def simulate_noise_features(row_count: int, rng: np.random.Generator) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return 21 independent numeric columns (normal, log-normal and rare binary), and one categorical column."""
    columns = {f"noise_normal_{j}": rng.normal(size=row_count) for j in range(8)}
    columns |= {f"noise_skewed_{j}": rng.lognormal(sigma=1.5, size=row_count) for j in range(7)}
    columns |= {f"noise_rare_{j}": 1.0 * (rng.random(row_count) < 0.02 * (j + 1)) for j in range(6)}
    levels = rng.choice(list("abcde"), row_count, p=[0.4, 0.3, 0.15, 0.1, 0.05])
    return pd.DataFrame(columns), pd.DataFrame({"noise_category": levels})


def simulate_calibration_data(seed: int, design: SimulationDesign) -> CalibrationData:
    """Return a table with 22 noise features. One cluster has an exclusive-or; each other has two shifted features."""
    rng, cluster_count = np.random.default_rng(seed), len(design.cluster_sizes)
    labels = rng.permutation(np.repeat(np.arange(cluster_count), design.cluster_sizes))
    row_count, interaction_label = len(labels), seed % cluster_count
    columns, informative_features = {}, {}
    for label in range(cluster_count):
        informative_features[label] = (
            set() if label == interaction_label else {f"high_{label}", f"low_{label}"}
        )
        if label != interaction_label:
            columns[f"high_{label}"] = np.exp(rng.normal(size=row_count) + FEATURE_SHIFT * (labels == label))
            columns[f"low_{label}"] = rng.normal(size=row_count) - FEATURE_SHIFT * (labels == label)
    sign = rng.choice([-1, 1], row_count)
    columns["pair_a"] = sign * np.abs(rng.normal(size=row_count))
    columns["pair_b"] = np.where(labels == interaction_label, -sign, sign) * np.abs(
        rng.normal(size=row_count)
    )
    numeric_noise, categorical_data = simulate_noise_features(row_count, rng)
    numeric_data = pd.DataFrame(columns).join(numeric_noise)
    if design.missing_rate:
        numeric_data = numeric_data.mask(rng.random(numeric_data.shape) < design.missing_rate)
        observed_label = (interaction_label + 1) % cluster_count
        numeric_data[CLUSTER_SPECIFIC_COLUMN] = np.where(
            labels == observed_label, rng.normal(size=row_count), np.nan
        )
        informative_features[observed_label].add(get_presence_feature_name(CLUSTER_SPECIFIC_COLUMN))
    return CalibrationData(
        scale_features(numeric_data, categorical_data), labels, informative_features, interaction_label
    )


def is_noise_feature(feature: str) -> bool:
    """Return whether `feature` is independent of the clusters. The presence of the cluster-specific column is not."""
    return feature.startswith("noise") and feature != get_presence_feature_name(CLUSTER_SPECIFIC_COLUMN)


def score_detections(
    data: CalibrationData, label: int, detected_effects: Collection[tuple[str, ...]]
) -> dict[str, list[bool]]:
    """Return one cluster's true-or-false outcomes for each detection rate, by the rate's title.

    `detected_effects` holds the feature names of each significant effect.
    """
    false_positive_orders = {len(names) for names in detected_effects if any(map(is_noise_feature, names))}
    has_interaction = label == data.interaction_label
    return {
        "noise features flagged": [
            (name,) in detected_effects for name in data.features.names if is_noise_feature(name)
        ],
        "clusters with a false feature": [1 in false_positive_orders],
        "clusters with a false pair": [2 in false_positive_orders],
        "clusters with either": [bool(false_positive_orders)],
        "planted features found": [(name,) in detected_effects for name in data.informative_features[label]],
        "planted pairs found": [INTERACTION_FEATURES in detected_effects] if has_interaction else [],
        "a pair's feature flagged alone": [any((name,) in detected_effects for name in INTERACTION_FEATURES)]
        if has_interaction
        else [],
    }


def run_calibration(seeds: Iterable[int], design: SimulationDesign) -> dict[str, dict[str, list[bool]]]:
    """Return the outcomes of `score_detections` over all `seeds`, for two procedures on the same networks.

    "published" is SFIT's sign test alone, and "controlled" is trendtui's test, with its false-positive controls.
    """
    outcomes: dict[str, dict[str, list[bool]]] = {
        "published": defaultdict(list),
        "controlled": defaultdict(list),
    }
    for seed in seeds:
        data, settings = simulate_calibration_data(seed, design), ClusteringConfig(seed=seed)
        clusters = initialize_cluster_explanations(data.features, data.labels, settings.alpha)
        explainer = Explainer(data.features, data.labels, clusters, settings)
        feature_names = explainer.inputs.feature_names
        for cluster in explainer.add_interactions(explainer.explain_first_order()).clusters:
            published = explainer.build_interaction_test(cluster).hierarchical_test.test_orders(
                settings.order
            )
            detections = {
                "published": {
                    tuple(feature_names[j] for j in effect.columns)
                    for effect in published
                    if effect.significant
                },
                "controlled": {effect.features for effect in cluster.effects if effect.significant},
            }
            for procedure, outcomes_by_rate in outcomes.items():
                for rate, results in score_detections(data, cluster.label, detections[procedure]).items():
                    outcomes_by_rate[rate] += results
    return outcomes

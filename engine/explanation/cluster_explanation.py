"""Explains a clustering: trains a classifier on the labels, and tests with SFIT which features each cluster needs."""

from collections.abc import Iterator
from math import comb, floor, log2

import numpy as np

from ..config import ClusteringConfig
from ..preprocessing import Features
from ..progress import NULL_MONITOR, ProgressMonitor
from .explanation_types import ClusterExplanation, Explanation, FeatureProfile
from .profiles import compute_inclusion_mask, profile_clusters, sort_by_effect_size, validate_cluster_labels
from .significance import MIN_INTERVAL_SAMPLE_SIZE
from .torch_import import wait_for_torch_import

_MAX_EXACT_SAMPLE_SIZE = 64  # bounds the cost of `comb`; at this size the p-value is already below 1e-37


def generate_explanations(
    features: Features,
    labels: np.ndarray,
    settings: ClusteringConfig,
    monitor: ProgressMonitor = NULL_MONITOR,
) -> Iterator[Explanation]:
    """Yield the explanation by single features and then, if its `is_pending` is set, the one with interactions.

    `labels` has one integer per item, with -1 for unassigned items.
    """
    labels = validate_cluster_labels(features, labels)
    clusters = initialize_cluster_explanations(features, labels, settings.alpha, monitor)
    if not any(cluster.is_tested for cluster in clusters):
        yield Explanation(tuple(clusters), settings.alpha)
        return
    wait_for_torch_import(monitor)
    from .explainer import Explainer

    explainer = Explainer(features, labels, clusters, settings, monitor)
    first_order = explainer.explain_first_order()
    yield first_order
    if first_order.is_pending:
        yield explainer.add_interactions(first_order)


def initialize_cluster_explanations(
    features: Features, labels: np.ndarray, alpha: float, monitor: ProgressMonitor = NULL_MONITOR
) -> list[ClusterExplanation]:
    """Return each cluster's explanation before any test: its descriptive statistics, and any reason not to test it."""
    profiles = profile_clusters(features, labels, monitor)
    return [
        _initialize_cluster_explanation(features, labels, label, profiles[label], alpha) for label in profiles
    ]


def _compute_min_fisher_p_value(size: int, other_count: int) -> float:
    """Return the smallest p-value that Fisher's exact test can give for `size` members against `other_count` others."""
    return 1 / comb(size + other_count, min(other_count, size, _MAX_EXACT_SAMPLE_SIZE))


def _initialize_cluster_explanation(
    features: Features, labels: np.ndarray, label: int, profiles: tuple[FeatureProfile, ...], alpha: float
) -> ClusterExplanation:
    size = int((labels == label).sum())
    feature_count = len(features.names)
    # With fewer members, some feature lowers every member's loss by chance: feature_count / 2 ** size > alpha.
    min_size = max(MIN_INTERVAL_SAMPLE_SIZE, floor(log2(max(feature_count, 1)) - log2(alpha)) + 1)
    other_count = int(compute_inclusion_mask(labels).sum()) - size
    reason = None
    if not feature_count:
        reason = "No feature varies from item to item, so there is nothing to test."
    elif not other_count:
        reason = "Every item is in this one cluster, so there is nothing to tell it from."
    elif size < min_size:
        reason = f"Too small to test: it has {size}, and a test takes at least {min_size} members."
    elif feature_count * _compute_min_fisher_p_value(size, other_count) >= alpha:
        reason = f"Too few items outside it to test against: only {other_count}."
    return ClusterExplanation(
        label, size, "not tested", sort_by_effect_size(profiles), untested_reason=reason
    )

"""Explains why one item is in its cluster. It needs no torch, and is fast enough to run on every cursor move."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..decomposition import find_runner_up_labels
from ..preprocessing import Features
from .explanation_types import PRESENCE_KIND, ClusterEffect, ClusterExplanation, Explanation, ItemAttributions
from .profiles import compute_inclusion_mask, get_source_column


@dataclass(frozen=True)
class SupportingFeature:
    """One of an item's feature values that is typical of its cluster."""

    feature: str
    # A number in the data's units, a category's level, "yes" or "no". It is None for a missing category.
    value: float | str | None
    percentile: float | None  # 0 to 100 among all items; numbers only
    is_imputed: bool  # the value was missing, and `value` is the imputed median
    gain: float | None  # the decrease in this item's loss; None if the feature was not selected by a test
    interacting_features: tuple[str, ...] = ()  # the other features of an interaction


@dataclass(frozen=True)
class Neighbor:
    """One of the items nearest to the explained item."""

    index: int  # of the item
    label: int  # of its cluster
    distance: float  # root mean square, over the scaled features


@dataclass(frozen=True)
class ItemExplanation:
    """The evidence for one item's cluster `label`."""

    label: int
    supporting_features: tuple[SupportingFeature, ...]  # strongest first
    is_tested: bool  # the supporting features are significant; otherwise they come from comparing means
    probability: float | None  # of its cluster, from the fitted model or else from the held-out network
    runner_up: int | None  # the next most probable label; for an unassigned item, the nearest cluster
    runner_up_probability: float | None
    neighbors: tuple[Neighbor, ...]  # nearest first, from any cluster
    imputed_features: tuple[str, ...]  # every feature whose value is missing for the item


def explain_item(
    explanation: Explanation | None,
    features: Features,
    labels: np.ndarray,
    item_index: int,
    max_count: int = 5,
    probabilities: np.ndarray | None = None,
) -> ItemExplanation:
    """Return up to `max_count` supporting features and neighbors for the item at `item_index`.

    Without an `explanation`, features are selected by comparing means. `probabilities` (items × clusters) come
    from the fitted cluster model, if there is one.
    """
    label = int(labels[item_index])
    cluster = explanation.get_cluster(label) if explanation else None
    attributions = explanation.attributions if explanation and cluster else None
    significant_features = (
        _select_significant_features(cluster, attributions, features, item_index, max_count)
        if cluster and attributions
        else []
    )
    probability = runner_up_probability = None
    if probabilities is not None and label >= 0:
        runner_up = int(find_runner_up_labels(probabilities[[item_index]], labels[[item_index]])[0])
        probability = float(probabilities[item_index, label])
        runner_up_probability = float(probabilities[item_index, runner_up]) if runner_up >= 0 else None
    elif attributions:
        runner_up = int(attributions.runner_up[item_index])
        probability = float(attributions.probability[item_index])
        runner_up_probability = float(attributions.runner_up_probability[item_index])
    else:
        runner_up = _find_nearest_other_cluster(features, labels, item_index)
    return ItemExplanation(
        label=label,
        supporting_features=tuple(
            significant_features or _select_features_by_mean(features, labels, item_index, max_count)
        ),
        is_tested=bool(significant_features),
        probability=probability,
        runner_up=runner_up if runner_up >= 0 else None,
        runner_up_probability=runner_up_probability,
        neighbors=_find_nearest_neighbors(features, labels, item_index, max_count),
        imputed_features=tuple(features.names[j] for j in np.flatnonzero(np.isnan(features.raw[item_index]))),
    )


def _select_significant_features(
    cluster: ClusterExplanation,
    attributions: ItemAttributions,
    features: Features,
    item_index: int,
    max_count: int,
) -> list[SupportingFeature]:
    """Return the cluster's significant features that lower this item's loss, skipping near-duplicates."""
    index_by_name = {name: j for j, name in enumerate(features.names)}

    def get_first_order_gain(effect: ClusterEffect) -> float:
        [profile] = effect.profiles
        if profile.kind != PRESENCE_KIND:
            return float(attributions.gains[item_index, index_by_name[profile.feature]])
        # A presence feature is binary, so every member that matches the majority has the median gain.
        is_missing = np.isnan(features.raw[item_index, index_by_name[get_source_column(profile.feature)]])
        return effect.median if is_missing == (profile.direction == "lower") else 0

    significant_effects = [effect for effect in cluster.effects if effect.significant]
    scored_effects = [
        (get_first_order_gain(effect), effect) for effect in significant_effects if not effect.pattern
    ]
    scored_effects += zip(
        attributions.interaction_gains[item_index],
        (effect for effect in significant_effects if effect.pattern),
        strict=False,
    )
    supporting_features: list[SupportingFeature] = []
    selected_names: set[str] = set()
    for gain, effect in sorted(scored_effects, key=lambda pair: -pair[0]):
        new_names = [name for name in effect.features if (effect.duplicate_of or name) not in selected_names]
        if gain <= 0 or len(supporting_features) >= max_count:
            break
        for name in new_names:
            interacting_features = tuple(other for other in effect.features if other != name)
            if name in index_by_name:
                supporting_features.append(
                    _build_supporting_feature(
                        features, item_index, index_by_name[name], float(gain), interacting_features
                    )
                )
            else:
                presence_value = "yes" if effect.direction == "higher" else "no"
                supporting_features.append(SupportingFeature(name, presence_value, None, False, gain))
            selected_names.add(effect.duplicate_of or name)
    return supporting_features[:max_count]


def _select_features_by_mean(
    features: Features, labels: np.ndarray, item_index: int, max_count: int
) -> list[SupportingFeature]:
    """Return the features on which the item deviates in the same direction as its cluster.

    If the item is unassigned or there are no other items to compare with, return its most extreme features.
    """
    item_values = features.scaled[item_index]
    is_member = labels == labels[item_index]
    is_rest = compute_inclusion_mask(labels) & ~is_member
    direction = item_values
    if labels[item_index] >= 0 and is_rest.any():
        direction = (is_member / is_member.sum() - is_rest / is_rest.sum()) @ features.scaled
    scores = np.bincount(features.feature_indices, item_values * direction, minlength=len(features.names))
    return [
        _build_supporting_feature(features, item_index, j)
        for j in np.argsort(-scores)[:max_count].tolist()
        if scores[j] > 0
    ]


def _build_supporting_feature(
    features: Features,
    item_index: int,
    feature_index: int,
    gain: float | None = None,
    interacting_features: tuple[str, ...] = (),
) -> SupportingFeature:
    name, column = features.names[feature_index], features.raw[:, feature_index]
    observed_values, is_imputed = column[~np.isnan(column)], bool(np.isnan(column[item_index]))
    value = float(np.median(observed_values) if is_imputed else column[item_index])
    match features.kinds[feature_index]:
        case "category":
            level = None if is_imputed else features.levels[feature_index][int(value)]
            return SupportingFeature(name, level, None, is_imputed, gain, interacting_features)
        case "flag":
            return SupportingFeature(
                name, "yes" if value > 0.5 else "no", None, is_imputed, gain, interacting_features
            )
    percentile = 50 * float((observed_values < value).mean() + (observed_values <= value).mean())
    return SupportingFeature(name, value, percentile, is_imputed, gain, interacting_features)


def _find_nearest_other_cluster(features: Features, labels: np.ndarray, item_index: int) -> int:
    """Return the label of the other cluster with the nearest centroid, or -1 if there is none."""
    other_labels = [
        label for label in np.unique(labels).tolist() if label >= 0 and label != labels[item_index]
    ]
    item_values = features.scaled[item_index]
    return min(
        other_labels,
        key=lambda label: np.square(features.scaled[labels == label].mean(axis=0) - item_values).sum(),
        default=-1,
    )


def _find_nearest_neighbors(
    features: Features, labels: np.ndarray, item_index: int, max_count: int
) -> tuple[Neighbor, ...]:
    points = features.matrix if features.numeric_count else features.scaled
    if not points.size:
        return ()
    # An imputed median is close to every point, so each one adds the unit variance of the missing value.
    imputed_counts = features.is_missing[:, : features.numeric_count].sum(axis=1)
    squared_distances = (
        np.einsum("ij,ij->i", points, points)
        - 2 * points @ points[item_index]
        + points[item_index] @ points[item_index]
    )
    distances = np.sqrt(
        (squared_distances.clip(0) + imputed_counts + imputed_counts[item_index]) / points.shape[1]
    )
    nearest_indices = pd.Series(distances).drop(item_index).nsmallest(max_count).index
    return tuple(Neighbor(i, int(labels[i]), float(distances[i])) for i in nearest_indices)

"""Compares each cluster's feature values with those of the other items, called the *rest*.

A *profile* is that comparison for one feature. It is descriptive, and needs no classifier. A *presence feature*
indicates whether an item has a value in a column: only banks report a capital ratio, for example.
"""

import hashlib
from collections.abc import Sequence

import numpy as np

from ..errors import TrendtuiError
from ..preprocessing import Features, compute_midranks
from ..progress import NULL_MONITOR, ProgressMonitor
from .explanation_types import PRESENCE_KIND, FeatureProfile

MAX_CLUSTERS = 500  # labels with more distinct values are probably identifiers
_MIN_EFFECT_SIZE = 0.05  # below this, the direction is "similar"
_MIN_PRESENCE_DIFFERENCE = 0.25  # in the fraction of non-missing values; a smaller one is uninformative
# A cluster is described by its spread only if that effect is this many times its shift, and is at least this large.
_MIN_DISPERSION_RATIO, _MIN_DISPERSION_EFFECT = 3, 0.2
_PRESENCE_SUFFIX = " (is reported)"


def compute_inclusion_mask(labels: np.ndarray) -> np.ndarray:
    """Return a mask of the items to compare: the assigned items, or all items if there is only one cluster."""
    is_assigned = labels >= 0
    is_single_cluster = is_assigned.any() and np.ptp(labels[is_assigned]) == 0
    return np.ones_like(is_assigned) if is_single_cluster else is_assigned


def validate_cluster_labels(features: Features, labels: np.ndarray) -> np.ndarray:
    """Return `labels` as integers, with -1 for every negative label. Raise `TrendtuiError` if they are unusable."""
    labels = np.asarray(labels)
    if labels.shape != features.raw.shape[:1] or labels.dtype.kind not in "iu":
        raise TrendtuiError(
            f"The labels have shape {labels.shape} and dtype {labels.dtype}. "
            f"Pass one integer for each of the {len(features.raw):,} items."
        )
    cluster_count = len(np.unique(labels[labels >= 0]))
    if not cluster_count:
        raise TrendtuiError("No item is in a cluster, so there is nothing to explain. Try another grouping.")
    if cluster_count > MAX_CLUSTERS:
        raise TrendtuiError(
            f"The labels have {cluster_count:,} distinct values, so they look like identifiers. "
            f"Choose labels with at most {MAX_CLUSTERS} distinct values."
        )
    return np.maximum(labels.astype(int), -1)


def profile_clusters(
    features: Features, labels: np.ndarray, monitor: ProgressMonitor = NULL_MONITOR
) -> dict[int, tuple[FeatureProfile, ...]]:
    """Return, by label, the profile of every feature and of each discriminative presence feature.

    Cluster names, explanations and tests all use the profiles, so they are cached on `features` per `labels`.
    """
    labels = validate_cluster_labels(features, labels)
    return features.cache.get_or_compute(
        (_compute_cluster_profiles, hashlib.sha256(labels.data).digest()),
        lambda: _compute_cluster_profiles(features, labels, monitor),
    )


def sort_by_effect_size(profiles: Sequence[FeatureProfile]) -> tuple[FeatureProfile, ...]:
    return tuple(sorted(profiles, key=lambda profile: (-profile.effect_size, profile.feature)))


def _compute_cluster_profiles(
    features: Features, labels: np.ndarray, monitor: ProgressMonitor
) -> dict[int, tuple[FeatureProfile, ...]]:
    item_indices = np.flatnonzero(compute_inclusion_mask(labels))
    item_indices = item_indices[np.argsort(labels[item_indices], kind="stable")]
    class_labels, class_starts, class_sizes = np.unique(
        labels[item_indices], return_index=True, return_counts=True
    )
    profiles_by_feature: list[Sequence[FeatureProfile | None]] = []
    for j, name in enumerate(features.names):
        monitor.check_cancelled()
        values_by_class = [
            values[~np.isnan(values)] for values in np.split(features.raw[item_indices, j], class_starts[1:])
        ]
        if features.kinds[j] == "number":
            profiles_by_feature.append(_profile_numeric_feature(name, values_by_class))
        else:
            profiles_by_feature.append(
                _profile_categorical_feature(name, features.levels[j], values_by_class)
            )
        profiles_by_feature.append(
            _profile_presence(name, np.array([len(values) for values in values_by_class]), class_sizes)
        )
    return {
        label: tuple(
            profile for class_profiles in profiles_by_feature if (profile := class_profiles[class_index])
        )
        for class_index, label in enumerate(class_labels.tolist())
        if label >= 0
    }


def _profile_numeric_feature(feature_name: str, values_by_class: list[np.ndarray]) -> list[FeatureProfile]:
    """Return the feature's profile for each class. One sort of the full column gives the rest's median for all."""
    values = np.sort(np.concatenate(values_by_class))
    ranks = compute_midranks(values) - 0.5  # centered: from -0.5 to 0.5
    rank_deviations = np.abs(ranks) - np.abs(ranks).sum() / max(len(values), 1)
    profiles = []
    for member_values in map(np.sort, values_by_class):
        member_count, rest_count = len(member_values), len(values) - len(member_values)
        positions = np.searchsorted(values, member_values)  # of the first of each run of equal values
        member_median = (
            float(member_values[_get_median_indices(member_count)].mean()) if member_count else None
        )
        # The rest's i-th value is at index i plus the number of members that precede it.
        preceding_counts = np.searchsorted(
            positions - np.searchsorted(member_values, member_values),
            _get_median_indices(rest_count),
            side="right",
        )
        rest_median = (
            float(values[_get_median_indices(rest_count) + preceding_counts].mean()) if rest_count else None
        )
        scale = len(values) / (member_count * rest_count) if member_count and rest_count else 0
        location_effect = 2 * scale * ranks[positions].sum()  # the rank-biserial correlation
        dispersion_effect = 4 * scale * rank_deviations[positions].sum()  # as in the Ansari-Bradley test
        if _is_dispersion_dominant(location_effect, dispersion_effect):
            direction, effect_size = "extremes" if dispersion_effect > 0 else "middle", abs(dispersion_effect)
        else:
            direction, effect_size = _classify_direction(location_effect), abs(location_effect)
        profiles.append(
            FeatureProfile(
                feature_name, "number", member_median, rest_median, direction, min(1.0, float(effect_size))
            )
        )
    return profiles


def _is_dispersion_dominant(location_effect: float, dispersion_effect: float) -> bool:
    """Return whether the members differ from the rest much more in dispersion than in location."""
    return abs(dispersion_effect) > max(_MIN_DISPERSION_RATIO * abs(location_effect), _MIN_DISPERSION_EFFECT)


def _get_median_indices(value_count: int) -> np.ndarray:
    return np.array([(value_count - 1) // 2, value_count // 2])


def _classify_direction(location_effect: float) -> str:
    return (
        "similar" if abs(location_effect) < _MIN_EFFECT_SIZE else "higher" if location_effect > 0 else "lower"
    )


def _profile_categorical_feature(
    feature_name: str, levels: tuple[str, ...], values_by_class: list[np.ndarray]
) -> list[FeatureProfile]:
    """Return the feature's profile for each class. A flag has no `levels`, and reports its fraction of true values."""
    contingency_table = np.array(
        [np.bincount(codes.astype(int), minlength=len(levels) or 2) for codes in values_by_class]
    )
    total_counts, profiles = contingency_table.sum(axis=0), []
    for counts in contingency_table:
        member_fractions, rest_fractions = normalize_counts(counts), normalize_counts(total_counts - counts)
        excess = (
            member_fractions - rest_fractions
            if member_fractions.any() and rest_fractions.any()
            else np.zeros(len(total_counts))
        )
        # Prefer an overrepresented level, unless an underrepresented one differs more than twice as much.
        is_absence_dominant = -excess.min() > 2 * excess.max()
        level = (
            int(np.argmin(excess) if is_absence_dominant else np.lexsort((member_fractions, excess))[-1])
            if levels
            else 1
        )
        member_fraction, rest_fraction = (
            float(fractions[level]) if fractions.any() else None
            for fractions in (member_fractions, rest_fractions)
        )
        kind, level_name = ("category", levels[level]) if levels else ("flag", None)
        direction = "similar" if not excess[level] else "higher" if excess[level] > 0 else "lower"
        profiles.append(
            FeatureProfile(
                feature_name,
                kind,
                member_fraction,
                rest_fraction,
                direction,
                float(excess.clip(0).sum()),
                level_name,
            )
        )
    return profiles


def normalize_counts(counts: np.ndarray) -> np.ndarray:
    """Return `counts` as fractions of their sum, or zeros if the sum is 0."""
    return counts / max(counts.sum(), 1)


def _profile_presence(
    column: str, observed_counts: np.ndarray, class_sizes: np.ndarray
) -> list[FeatureProfile | None]:
    """Return the presence profile of each class, or None where its non-missing fraction is close to the rest's."""
    member_fractions = observed_counts / class_sizes
    rest_fractions = (observed_counts.sum() - observed_counts) / np.maximum(
        class_sizes.sum() - class_sizes, 1
    )
    profiles: list[FeatureProfile | None] = []
    for member_fraction, rest_fraction in zip(
        member_fractions.tolist(), rest_fractions.tolist(), strict=True
    ):
        direction = "higher" if member_fraction > rest_fraction else "lower"
        effect_size = abs(member_fraction - rest_fraction)
        profile = FeatureProfile(
            get_presence_feature_name(column),
            PRESENCE_KIND,
            member_fraction,
            rest_fraction,
            direction,
            effect_size,
        )
        profiles.append(profile if effect_size >= _MIN_PRESENCE_DIFFERENCE and len(class_sizes) > 1 else None)
    return profiles


def get_presence_feature_name(column: str) -> str:
    """Return the name of the binary feature that says whether `column` has a value."""
    return column + _PRESENCE_SUFFIX


def get_source_column(feature: str) -> str:
    """Return the column that a presence feature is derived from. Any other name is returned unchanged."""
    return feature.removesuffix(_PRESENCE_SUFFIX)


def describe_presence(profile: FeatureProfile) -> str:
    """Return the phrase that follows the column's name in the description of a presence feature."""
    if profile.direction == "higher":
        return "reported only by members" if profile.rest_value == 0 else "reported more often"
    return "reported by no member" if profile.member_value == 0 else "often not reported"

"""Tests whether a row's step from one cluster to another is larger than noise can explain."""

from statistics import NormalDist

import numpy as np

from ..clustering import CentroidModel

FALSE_MOVE_PROBABILITY = 0.05  # of any false move in one comparison, under normal noise
MIN_NOISE_SAMPLE_SIZE = 10  # fewer rows give no usable estimate of a spread
_SPREAD_QUANTILE = 0.95  # high enough to reflect heavy tails, and unaffected by a few data errors


def detect_changes_above_noise(
    model: CentroidModel,
    before: np.ndarray,
    after: np.ndarray,
    earlier_labels: np.ndarray,
    later_labels: np.ndarray,
) -> np.ndarray:
    """Return a mask that is False for the rows whose change of cluster may be noise. Values are rows × columns.

    Along the line between the two centroids, the step must be an outlier among the steps of the rows that stayed in
    either cluster. Where clusters are far apart, it suffices that the row ends as an outlier of its earlier cluster and
    starts as one of its later cluster, in the model's scores or in the original units: ranks shrink the gaps.
    """
    is_above_noise = np.ones(len(before), dtype=bool)
    is_crossing = (earlier_labels != later_labels) & (np.minimum(earlier_labels, later_labels) >= 0)
    if not is_crossing.any():
        return is_above_noise
    critical_z = -NormalDist().inv_cdf(FALSE_MOVE_PROBABILITY / len(before))
    earlier_scores, later_scores = model.scaling(before), model.scaling(after)
    shifts = np.nan_to_num(later_scores - earlier_scores)
    has_stayed = (earlier_labels == later_labels) & (earlier_labels >= 0)
    is_updated = shifts.any(axis=1)  # a row without new values says nothing about the noise
    for source, target in np.unique(np.column_stack([earlier_labels, later_labels])[is_crossing], axis=0):
        direction = model.centroids[target] - model.centroids[source]
        axis = direction * model.metric if model.metric.ndim == 1 else direction @ model.metric
        steps = shifts @ axis
        in_source, in_target = (has_stayed & (earlier_labels == label) for label in (source, target))
        step_spread = max(
            _estimate_spread(steps[is_member & is_updated])
            for is_member in (in_source, in_target, has_stayed)
        )
        crossing_z_scores = np.maximum(
            _compute_crossing_z_scores(earlier_scores, later_scores, in_source, in_target, axis),
            _compute_crossing_z_scores(before, after, in_source, in_target),
        )
        rows = (earlier_labels == source) & (later_labels == target)
        is_above_noise[rows] = ((steps >= critical_z * step_spread) | (crossing_z_scores >= critical_z))[rows]
    return is_above_noise


def _compute_crossing_z_scores(
    before: np.ndarray,
    after: np.ndarray,
    in_source: np.ndarray,
    in_target: np.ndarray,
    axis: np.ndarray | None = None,
) -> np.ndarray:
    """Return the smaller of each row's distances from the source cluster `after` and from the target cluster `before`.

    Distances are along `axis`, in the cluster's standard deviations, and 0 if a cluster has too few members. The
    default axis is the diagonal linear discriminant of the two clusters.
    """
    if min(in_source.sum(), in_target.sum()) < MIN_NOISE_SAMPLE_SIZE:
        return np.zeros(len(before))
    source_center, target_center = _compute_medians(after[in_source]), _compute_medians(before[in_target])
    source_offsets, target_offsets = after - source_center, target_center - before
    if axis is None:
        deviations = np.abs(np.vstack([source_offsets[in_source], target_offsets[in_target]]))
        variances = _compute_medians(deviations) ** 2
        axis = np.nan_to_num((target_center - source_center) / np.where(variances > 0, variances, np.nan))
    distances = []
    for offsets, is_member in ((source_offsets, in_source), (target_offsets, in_target)):
        positions = np.nan_to_num(offsets) @ axis
        distances.append(positions / max(_estimate_spread(positions[is_member]), 1e-12))
    return np.minimum(*distances)


def _compute_medians(values: np.ndarray) -> np.ndarray:
    """Return each column's median, which is NaN if the column has no value."""
    return np.ma.filled(np.ma.median(np.ma.masked_invalid(values), axis=0), np.nan)


def _estimate_spread(deviations: np.ndarray) -> float:
    """Return a robust standard deviation of `deviations` around 0, or 0 if there are too few."""
    if len(deviations) < MIN_NOISE_SAMPLE_SIZE:
        return 0.0
    return float(np.quantile(np.abs(deviations), _SPREAD_QUANTILE)) / NormalDist().inv_cdf(
        (1 + _SPREAD_QUANTILE) / 2
    )

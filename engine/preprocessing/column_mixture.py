"""Models each column as one Gaussian majority and up to two minority groups, under a transform that is fitted jointly.

A transform that is fitted to a whole column treats a small, distant group as skew, and pulls it in. Here transforms and
groups are compared by one likelihood, including the Jacobian, so a tail is a group only if no transform explains it.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy

from .scaling import POWER_SCALING, POWER_TAIL, FeatureScaler, is_near_constant

MAX_FITTED_VALUES = 500  # a longer column is represented by evenly spaced order statistics, for speed
# Offsets and widths are multiples of the distance from a column's median to its end.
LOG_OFFSETS = 3.0 ** np.arange(-3, 3)  # from the end of the column to the pole of the logarithm
ARCSINH_WIDTHS = 2.0 ** np.arange(-2, 2)  # of the nearly linear interval around the median
# In a column without groups, another transform must beat the power transform by this log likelihood per value.
# Otherwise correlated columns get different transforms by chance, which makes their relationship nonlinear.
MIN_TRANSFORM_GAIN = 0.15
# It must also make the majority Gaussian. Otherwise the skew comes from large clusters, which it would distort.
MIN_NORMAL_CORRELATION = 0.98
# A column with more ties keeps the power transform, because stretching a tied value inflates the likelihood.
MAX_QUANTIZATION_VARIANCE = 0.02
MIN_WITHIN_VARIANCE = 0.003  # keeps the likelihood of a group of equal values finite
# Per group, in multiples of log(n). BIC would be 1, but the cut is the best of many, and tails have gaps by chance.
GROUP_PENALTY = 3
MAX_GROUP_COUNT, MIN_GROUP_SIZE = 2, 5
# A smaller group is mostly clipped by `POWER_TAIL`. A larger one does not resemble a tail, so no transform hides it.
MIN_GROUP_FRACTION, MAX_GROUP_FRACTION = 0.015, 0.2
# A boundary must be this many quartile deviations from the medians on both sides: 2 standard deviations of a Gaussian.
# A cut through an exponential tail gives 1.7, and one through a uniform distribution gives 2.
MIN_BOUNDARY_DISTANCE = 3.0


class MinorityGroup(NamedTuple):
    """The rows that a gap in one column separates from the majority."""

    column_index: int
    is_member: np.ndarray  # per row
    likelihood_gain: float  # the penalized log likelihood that the column's groups add, over all rows


class ColumnMixtures(NamedTuple):
    scaling: FeatureScaler  # the selected transform of each column
    power_scaling: FeatureScaler  # the power transform of each whole column
    minority_groups: tuple[MinorityGroup, ...]


class _Partition(NamedTuple):
    """A division of a sorted column into contiguous groups."""

    edges: np.ndarray  # the index at which each group starts, and the number of values
    log_likelihoods: np.ndarray  # under each transform: per value, after penalties

    @property
    def log_likelihood(self) -> float:
        return float(self.log_likelihoods.max())

    @property
    def transform_index(self) -> int:
        """The best transform's index, or 0 if the power transform is nearly as good."""
        min_gain = 0 if len(self.edges) > 2 else MIN_TRANSFORM_GAIN
        is_better = self.log_likelihood > self.log_likelihoods[0] + min_gain
        return int(self.log_likelihoods.argmax()) if is_better else 0


def fit_column_mixtures(columns: tuple[str, ...], values: np.ndarray) -> ColumnMixtures:
    """Select the transform and find the minority groups of each column of `values` (rows × columns, NaN if missing)."""
    power_scaler = FeatureScaler.from_values(columns, values, POWER_SCALING)
    knot_scores, groups = power_scaler.knot_scores.copy(), []
    for index, column in enumerate(values.T):
        sorted_values = np.sort(column[~np.isnan(column)])
        value_count = len(sorted_values)
        if value_count < MIN_GROUP_SIZE / MAX_GROUP_FRACTION or is_near_constant(sorted_values):
            continue
        sample = sorted_values[
            np.linspace(0, value_count - 1, min(value_count, MAX_FITTED_VALUES)).round().astype(int)
        ]
        knots = power_scaler.knot_values[index]
        sample_scores, candidate_knot_scores = _apply_transforms(sample, knots, knot_scores[index])
        partitions = _fit_partitions(
            sample, sample_scores, power_scaler.quantization_variance[index], value_count
        )
        best = max(partitions, key=lambda partition: partition.log_likelihood)
        sizes = np.diff(best.edges)
        majority = sizes.argmax()
        minority_labels = np.flatnonzero(sizes <= MAX_GROUP_FRACTION * len(sample))
        majority_scores = sample_scores[best.transform_index, best.edges[majority] : best.edges[majority + 1]]
        if len(minority_labels) == len(sizes) - 1 and _is_gaussian(majority_scores):
            knot_scores[index] = candidate_knot_scores[best.transform_index]
        boundaries = sample[best.edges[1:-1] - 1] / 2 + sample[best.edges[1:-1]] / 2
        labels = np.where(np.isnan(column), -1, np.searchsorted(boundaries, column))
        likelihood_gain = value_count * (best.log_likelihood - partitions[0].log_likelihood)
        groups += [MinorityGroup(index, labels == label, likelihood_gain) for label in minority_labels]
    return ColumnMixtures(replace(power_scaler, knot_scores=knot_scores), power_scaler, tuple(groups))


def _is_gaussian(sorted_scores: np.ndarray) -> bool:
    """Return whether the probability plot of `sorted_scores` is nearly straight."""
    if sorted_scores[0] == sorted_scores[-1]:
        return False
    quantiles = scipy.special.ndtri((np.arange(len(sorted_scores)) + 0.5) / len(sorted_scores))
    return bool(np.corrcoef(sorted_scores, quantiles)[0, 1] > MIN_NORMAL_CORRELATION)


def _apply_transforms(
    sample: np.ndarray, knots: np.ndarray, power_scores: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the standardized scores (transforms × values) of the sorted `sample`, and those of `knots`.

    The transforms are the power transform, whose scores at `knots` are `power_scores`; the identity; shifted logarithms
    for a skew to either side; and inverse hyperbolic sines for two long tails.
    """
    bounds = np.quantile(sample, [POWER_TAIL, 1 - POWER_TAIL])
    points = np.concatenate([sample, knots]).clip(*bounds)
    points = (points - bounds[0]) / (bounds[1] - bounds[0])
    median = np.median(np.unique(points)).clip(1e-9, 1 - 1e-9)
    scores = np.vstack(
        [
            np.concatenate([np.interp(sample.clip(*bounds), knots, power_scores), power_scores]),
            points,
            np.log(points + median * LOG_OFFSETS[:, None]),
            -np.log(1 - points + (1 - median) * LOG_OFFSETS[:, None]),
            np.arcsinh((points - median) / (min(median, 1 - median) * ARCSINH_WIDTHS[:, None])),
        ]
    )
    sample_scores = scores[:, : len(sample)]
    scores = (scores - sample_scores.mean(axis=1, keepdims=True)) / sample_scores.std(axis=1, keepdims=True)
    return scores[:, : len(sample)], scores[:, len(sample) :]


def _fit_partitions(
    sample: np.ndarray, scores: np.ndarray, quantization_variance: float, value_count: int
) -> list[_Partition]:
    """Return the best partition of `sample` with no minority group, then with each additional one that has a gap.

    `scores` is transforms × values, and `value_count` is the length of the column that `sample` represents.
    """
    if quantization_variance > MAX_QUANTIZATION_VARIANCE:
        scores = scores[:1]
    sample_size, total_variance = len(sample), 1 + quantization_variance + MIN_WITHIN_VARIANCE
    _, first_indices, tie_counts = np.unique(scores[-1], return_index=True, return_counts=True)
    # The spacing of the raw values is common to all transforms, so the Jacobian needs only that of the scores.
    log_spacings = np.log(np.gradient(scores[:, first_indices], axis=1).clip(min=1e-12))
    log_jacobians = log_spacings @ tie_counts / sample_size
    edges = np.array([0, sample_size])
    partitions = [_Partition(edges, log_jacobians - np.log(total_variance) / 2)]
    cumulative_sums = np.pad(scores.cumsum(axis=1), ((0, 0), (1, 0)))
    min_size = max(MIN_GROUP_SIZE / value_count, MIN_GROUP_FRACTION) * sample_size
    for group_count in range(1, MAX_GROUP_COUNT + 1):
        cuts = _find_gaps(sample, edges, min_size)
        if not len(cuts):
            break
        candidate_edges = np.sort(np.column_stack([np.tile(edges, (len(cuts), 1)), cuts]))  # cuts × edges
        sizes = np.diff(candidate_edges)
        between_variances = (np.diff(cumulative_sums[:, candidate_edges]) ** 2 / sizes).sum(
            axis=2
        ) / sample_size
        log_likelihoods = (
            log_jacobians[:, None]
            - np.log(total_variance - between_variances) / 2
            - scipy.special.entr(sizes / sample_size).sum(axis=1)
            - GROUP_PENALTY * group_count * np.log(value_count) / value_count
        )
        cut_index = log_likelihoods.max(axis=0).argmax()
        edges = candidate_edges[cut_index]
        partitions.append(_Partition(edges, log_likelihoods[:, cut_index]))
    return partitions


def _find_gaps(sample: np.ndarray, edges: np.ndarray, min_size: float) -> np.ndarray:
    """Return the indices at which a gap splits a group between `edges` into parts of at least `min_size`."""
    low, median, high = sample[np.array([1, 5, 9]) * len(sample) // 10]
    # On this scale a power-law tail is exponential. It is not clipped, because clipping makes a tail look compact.
    with np.errstate(over="ignore"):
        points = np.arcsinh((2 * (sample - median) / ((high - low) or 1)).clip(-1e30, 1e30))
    spacings = np.diff(points)
    cuts = np.flatnonzero(spacings > 0) + 1
    positions = np.searchsorted(edges, cuts)
    starts, ends = edges[positions - 1], edges[positions]
    smaller_sizes = np.minimum(cuts - starts, ends - cuts)
    resolution = np.median(spacings[cuts - 1])  # tied values have no spread, but their steps are not gaps
    lower_medians, upper_medians = points[(starts + cuts - 1) // 2], points[(cuts + ends) // 2]
    lower_spreads = np.maximum(points[cuts - 1 - (cuts - starts) // 4] - lower_medians, resolution)
    upper_spreads = np.maximum(upper_medians - points[cuts + (ends - cuts) // 4], resolution)
    lowest_boundaries = np.maximum(points[cuts - 1], lower_medians + MIN_BOUNDARY_DISTANCE * lower_spreads)
    highest_boundaries = np.minimum(points[cuts], upper_medians - MIN_BOUNDARY_DISTANCE * upper_spreads)
    return cuts[(smaller_sizes >= min_size) & (lowest_boundaries <= highest_boundaries)]

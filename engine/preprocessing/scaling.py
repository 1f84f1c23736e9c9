"""Scales feature columns to comparable scores, and detects the extreme values that scaling conceals.

`FeatureScaler` and `RobustScale` store their fitted parameters, so that new rows are treated consistently.
"""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
import scipy

KNOT_COUNT = 301  # values stored per column; scores between them are interpolated
WINSOR_TAIL = 0.025  # the fraction of values that is clipped at each end
POWER_TAIL = 0.01  # clipped before fitting the power, so that a few extreme values do not determine it
POWER_GRID = np.linspace(-2, 4, 25) + 1e-6  # offset because the formula divides by power and by 2 - power
MAX_VALUES_WITHOUT_SCIPY = 2_500
POWER_SCALING = "power"

# Extreme value detection. Thresholds are multiples of a column's one-sided range.
RANGE_TAIL = 0.05  # a one-sided range extends from the median to the quantile that cuts off this tail
MIN_RANGE_RATIO = 0.25  # shorter range over longer range; a column bounded at 0 has almost no lower range
MIN_EXTREME_THRESHOLD = 10  # a normal distribution never reaches it; a log-normal with σ = 1 once in 10,000
MAX_EXTREME_FRACTION = 0.01  # an extreme value must also be this rare, because the column may be heavy-tailed
MAX_EXTREME_THRESHOLD = 100  # values beyond this are extreme regardless of their frequency


@dataclass(frozen=True, eq=False)
class FeatureScaler:
    """A fitted piecewise-linear mapping from each column's values to scores, which are on the scale of z-scores."""

    columns: tuple[str, ...]
    knot_values: np.ndarray  # columns × KNOT_COUNT, ascending
    knot_scores: np.ndarray  # the scores of `knot_values`
    quantization_variance: np.ndarray  # per column, the fraction of variance lost to ties: 0.36 if binary

    @classmethod
    def from_values(cls, columns: tuple[str, ...], values: np.ndarray, method: str) -> "FeatureScaler":
        """Fit a scaler to `values` (items × columns, NaN if missing). `method` is a key of `SCALING_FUNCTIONS`."""
        knots, scores = np.zeros((2, len(columns), KNOT_COUNT))
        quantization_variance = np.zeros(len(columns))
        for index, column in enumerate(values.T):
            sorted_values = np.sort(column[~np.isnan(column)])
            if len(sorted_values) and sorted_values[0] < sorted_values[-1]:
                knot_indices = _compute_knot_indices(len(sorted_values))
                knots[index] = sorted_values[knot_indices]
                scores[index] = SCALING_FUNCTIONS[method](sorted_values)[knot_indices]
                quantization_variance[index] = _estimate_quantization_variance(sorted_values)
        return cls(columns, knots, scores, quantization_variance)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """Return the scores of `values`. NaN is preserved, and values outside the fitted range are clipped to it."""
        interpolation_args = zip(values.T, self.knot_values, self.knot_scores, strict=True)
        return np.column_stack([np.interp(*args) for args in interpolation_args])

    def extrapolate_excess(self, values: np.ndarray) -> np.ndarray:
        """Return the signed distance beyond the fitted range, in scores: 0 inside it, and logarithmic far outside."""
        excess = np.nan_to_num(values - values.clip(self.knot_values[:, 0], self.knot_values[:, -1]))
        # Use the slope of the column's outer decile, or the overall slope if that decile is constant.
        tail_index, overall_slope = KNOT_COUNT // 5, self._compute_slope(0, -1, default=0)
        lower_slope = self._compute_slope(0, tail_index, overall_slope)
        upper_slope = self._compute_slope(-1 - tail_index, -1, overall_slope)
        with np.errstate(over="ignore"):
            return np.arcsinh((excess * np.where(excess < 0, lower_slope, upper_slope)).clip(-1e30, 1e30))

    def _compute_slope(self, start: int, end: int, default: np.ndarray | float) -> np.ndarray:
        rise, run = (knots[:, end] - knots[:, start] for knots in (self.knot_scores, self.knot_values))
        return np.where(rise > 0, rise / np.where(run > 0, run, 1), default)

    def compute_percentiles(self) -> np.ndarray:
        """Return percentiles 0 to 100 of the training values, as a 101 × columns array."""
        knot_indices = np.arccos(np.linspace(1, -1, 101)) / np.pi * (KNOT_COUNT - 1)
        return self.knot_values[:, knot_indices.round().astype(int)].T


def compute_midranks(sorted_values: np.ndarray) -> np.ndarray:
    """Return the rank of each value, scaled to (0, 1). Ties receive their average rank."""
    run_ends = np.append(np.flatnonzero(sorted_values[1:] != sorted_values[:-1]) + 1, len(sorted_values))
    tie_counts = np.diff(run_ends, prepend=0)
    return np.repeat(run_ends - tie_counts / 2, tie_counts) / len(sorted_values)


def _compute_normal_scores(values: np.ndarray) -> np.ndarray:
    """Return the normal quantiles of the midranks. A 1% flag is then 2.6 from the rest, where its z-score is 10."""
    ranks = compute_midranks(values)
    # Importing SciPy only for this would add a seventh to the run time of `cluster` on prices.
    if len(ranks) <= MAX_VALUES_WITHOUT_SCIPY:
        return np.fromiter(map(NormalDist().inv_cdf, ranks.tolist()), float, len(ranks))
    return scipy.special.ndtri(ranks)


def _compute_z_scores(values: np.ndarray) -> np.ndarray:
    values = values / np.abs(values).max()  # squares of extreme ratios would overflow
    return (values - values.mean()) / values.std()


def _compute_winsorized_scores(values: np.ndarray, tail: float = WINSOR_TAIL) -> np.ndarray:
    if is_near_constant(values):
        return _compute_normal_scores(values)
    return _compute_z_scores(np.clip(values, *np.quantile(values, [tail, 1 - tail])))


def _apply_power_transform(values: np.ndarray) -> np.ndarray:
    """Return z-scores after Yeo and Johnson's (2000) transform, which removes skew but, unlike ranks, preserves gaps.

    SciPy implements it, but the import takes longer than clustering a typical dataset.
    """
    scores = _compute_winsorized_scores(values, POWER_TAIL)
    if is_near_constant(values):
        return scores

    def apply_yeo_johnson(points: np.ndarray, power: np.ndarray) -> np.ndarray:
        exponent = np.where(points >= 0, power, 2 - power)
        return np.sign(points) * np.expm1(exponent * np.log1p(np.abs(points))) / exponent

    sample = scores[np.linspace(0, len(scores) - 1, min(len(scores), KNOT_COUNT)).round().astype(int)]
    mean_signed_log = np.mean(np.sign(sample) * np.log1p(np.abs(sample)))
    log_likelihoods = (POWER_GRID - 1) * mean_signed_log - np.log(
        apply_yeo_johnson(sample, POWER_GRID[:, None]).std(axis=1)
    )
    return _compute_z_scores(apply_yeo_johnson(scores, POWER_GRID[log_likelihoods.argmax()]))


def is_near_constant(values: np.ndarray) -> bool:
    """Return whether the 10th and 90th percentiles are equal.

    In such a column, clipping would erase a rare flag, and the z-scores of a less rare one would dominate the others.
    """
    return bool(np.ptp(np.quantile(values, [0.1, 0.9])) == 0)


# Each function takes the non-missing values of a column in ascending order.
SCALING_FUNCTIONS = {
    "rank": _compute_normal_scores,
    "winsor": _compute_winsorized_scores,
    "zscore": _compute_z_scores,
    POWER_SCALING: _apply_power_transform,
}


def _compute_knot_indices(value_count: int) -> np.ndarray:
    """Return `KNOT_COUNT` indices into `value_count` sorted values, denser in the tails where scores change fastest."""
    return np.round((value_count - 1) * (1 - np.cos(np.linspace(0, np.pi, KNOT_COUNT))) / 2).astype(int)


def _estimate_quantization_variance(sorted_values: np.ndarray) -> float:
    """Return the variance that a standard normal variable loses when quantized with the ties of `sorted_values`."""
    normal_scores = scipy.special.ndtri((np.arange(len(sorted_values)) + 0.5) / len(sorted_values))
    _, first_indices, counts = np.unique(sorted_values, return_index=True, return_counts=True)
    return float(
        np.var(normal_scores - np.repeat(np.add.reduceat(normal_scores, first_indices) / counts, counts))
    )


@dataclass(frozen=True, eq=False)
class RobustScale:
    """The median and the one-sided quantile ranges of each column, used to detect extreme values."""

    medians: np.ndarray
    lower_ranges: np.ndarray
    upper_ranges: np.ndarray
    extreme_thresholds: np.ndarray  # multiples of the one-sided range

    @classmethod
    def from_values(cls, values: np.ndarray) -> "RobustScale":
        medians, lower_ranges, upper_ranges, thresholds = np.ones((4, values.shape[1]))
        for index, column in enumerate(values.T):
            column = column[~np.isnan(column)]
            if not column.size or column.min() == column.max():
                medians[index], thresholds[index] = np.nan, np.inf
                continue
            # Round the quantiles inward, so that in a small dataset an extreme value does not inflate the range.
            low, median = np.quantile(column, RANGE_TAIL, method="higher"), np.median(column)
            high = np.quantile(column, 1 - RANGE_TAIL, method="lower")
            deviations = column - median
            # For a nearly constant column, use the median deviation of the other values.
            max_range = max(median - low, high - median) or np.median(np.abs(deviations[deviations != 0]))
            lower_range = max(median - low, max_range * MIN_RANGE_RATIO)
            upper_range = max(high - median, max_range * MIN_RANGE_RATIO)
            threshold = np.quantile(
                np.abs(deviations) / np.where(deviations < 0, lower_range, upper_range),
                1 - MAX_EXTREME_FRACTION,
                method="lower",
            )
            medians[index] = median
            lower_ranges[index] = lower_range
            upper_ranges[index] = upper_range
            thresholds[index] = threshold
        return cls(
            medians, lower_ranges, upper_ranges, thresholds.clip(MIN_EXTREME_THRESHOLD, MAX_EXTREME_THRESHOLD)
        )

    def compute_deviations(self, values: np.ndarray) -> np.ndarray:
        """Return each value's signed distance from its column's median, in one-sided ranges. NaN is preserved."""
        deviations = values - self.medians
        with np.errstate(over="ignore"):
            return deviations / np.where(deviations < 0, self.lower_ranges, self.upper_ranges)

    def compute_extremeness(self, values: np.ndarray) -> np.ndarray:
        """Return the absolute deviation, in one-sided ranges, of each extreme value, and 0 for other values."""
        magnitudes = np.abs(self.compute_deviations(values))
        return np.where(magnitudes > self.extreme_thresholds, magnitudes, 0)

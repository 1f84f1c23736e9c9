"""Locates each of one item's values in the distribution of its cluster and in that of all items."""

from typing import NamedTuple

import numpy as np

from ..decomposition import Decomposition
from ..preprocessing import Features

HISTOGRAM_BIN_COUNT = 8
HISTOGRAM_QUANTILES = (0.05, 0.95)  # the end bins also count the values beyond these


class Distribution(NamedTuple):
    """One feature's non-missing values among some items."""

    median: float  # NaN if there are no values
    counts: np.ndarray  # by bin, or by level of a category or flag

    def get_bin_fraction(self, bin_index: int) -> float:
        """Return the fraction of the values that lie in the bin at `bin_index`."""
        return float(self.counts[bin_index] / max(1, self.counts.sum()))


class ValuePosition(NamedTuple):
    """One of an item's values, with the feature's distribution in the item's cluster and among all items."""

    feature: str
    value: float | str | None  # a number in the data's units, or a level; None if it is missing
    bin_index: int | None  # the index of `value` in the counts of both distributions
    is_categorical: bool
    extremeness: float  # 0 for the median, a missing value or a level; near 1 for the minimum or maximum
    in_cluster: Distribution
    in_all: Distribution


class _FeatureBins(NamedTuple):
    inner_edges: np.ndarray  # the boundaries between bins; the end bins are unbounded
    percentiles: np.ndarray  # the 0th to 100th
    distribution: Distribution  # of all items


def locate_item_values(features: Features, fit: Decomposition, item_index: int) -> list[ValuePosition]:
    """Return a position for each feature, the most extreme first. The distributions are cached on `features`."""
    label = int(fit.labels[item_index])
    all_bins = features.cache.get_or_compute(
        _compute_bins, lambda: [_compute_bins(features, index) for index in range(len(features.names))]
    )
    distributions_by_label: dict[int, list[Distribution]] = features.cache.get_latest(
        locate_item_values, fit, dict
    )
    if label not in distributions_by_label:
        members = np.flatnonzero(fit.labels == label)
        distributions_by_label[label] = [
            _compute_distribution(values[members], bins.inner_edges)
            for values, bins in zip(features.raw.T, all_bins, strict=True)
        ]
    positions = []
    for index, (bins, in_cluster) in enumerate(zip(all_bins, distributions_by_label[label], strict=True)):
        number, levels = float(features.raw[item_index, index]), _get_levels(features, index)
        value: float | str | None = None
        bin_index, extremeness = None, 0.0
        if not np.isnan(number):
            bin_index = int(np.searchsorted(bins.inner_edges, number, side="right"))
            value = levels[bin_index] if levels else number
            if not levels:
                extremeness = float(
                    abs(np.mean(bins.percentiles < number) - np.mean(bins.percentiles > number))
                )
        positions.append(
            ValuePosition(
                features.names[index],
                value,
                bin_index,
                bool(levels),
                extremeness,
                in_cluster,
                bins.distribution,
            )
        )
    return sorted(positions, key=lambda position: -position.extremeness)


def _get_levels(features: Features, index: int) -> tuple[str, ...]:
    """Return the names of the values of a category or binary feature, or () for a number."""
    return ("no", "yes") if features.kinds[index] == "flag" else features.levels[index]


def _compute_bins(features: Features, index: int) -> _FeatureBins:
    values = features.raw[:, index]
    if levels := _get_levels(features, index):
        inner_edges, percentiles = np.arange(1.0, len(levels)), np.empty(0)
    else:
        sorted_values = np.sort(values[np.isfinite(values)])
        percentiles = sorted_values[np.linspace(0, len(sorted_values) - 1, 101).round().astype(int)]
        low, high = (percentiles[round(100 * quantile)] for quantile in HISTOGRAM_QUANTILES)
        if low == high:  # nearly all values are equal
            low, high = percentiles[[0, -1]]
        inner_edges = np.linspace(low, high, HISTOGRAM_BIN_COUNT + 1)[1:-1]
    return _FeatureBins(inner_edges, percentiles, _compute_distribution(values, inner_edges))


def _compute_distribution(values: np.ndarray, inner_edges: np.ndarray) -> Distribution:
    values = np.sort(values[~np.isnan(values)])
    counts = np.diff(np.searchsorted(values, inner_edges), prepend=0, append=len(values))
    median = values[[(len(values) - 1) // 2, len(values) // 2]].mean() if len(values) else np.nan
    return Distribution(float(median), counts)

"""Implements the Single Feature Introduction Test (SFIT) of Horel and Giesecke (2019), for any loss function.

`L(A)` is each row's loss when only the features in `A` keep their values. A set's gain is `(1 − β) L(B) − L(A)`, where
`B` is the union of the significant proper subsets of `A`. The set is significant if a sign test finds the gain positive
on most rows. Sets are tested by increasing *order*, which is their number of features.
"""

from bisect import bisect_right
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, islice

import numpy as np
import scipy

FeatureSet = tuple[int, ...]  # sorted feature indices
LossFunction = Callable[[Sequence[FeatureSet]], np.ndarray]  # returns losses shaped sets × rows

_MAX_LOSSES_PER_BATCH = 250_000  # sets × rows; bounds the memory


@dataclass(frozen=True)
class Effect:
    """The sign test result for one feature or interaction."""

    columns: FeatureSet  # the features' column indices in the input `x` of `sfit`
    median: float  # of the rows' gains, in the units of the loss
    ci: tuple[float, float]  # the median's exact confidence interval
    p: float  # one-sided, and not corrected for the number of tests
    significant: bool
    features: tuple[Hashable, ...] = ()  # the column labels if `x` is a data frame, otherwise the indices


class EffectList(list[Effect]):
    """All tested effects: the significant ones first, then by order, then by descending median."""

    higher_order_remains: bool = False  # the full model still outperforms the significant features


def compute_gain(baseline_loss: np.ndarray, loss: np.ndarray, beta: float) -> np.ndarray:
    """Return the decrease from `baseline_loss` to `loss`, less a margin of `beta` times `baseline_loss`."""
    return (1 - beta) * baseline_loss - loss


def compute_sign_test_p_values(success_counts: np.ndarray, trial_counts: np.ndarray | int) -> np.ndarray:
    """Return the probability of at least `success_counts` successes in `trial_counts` trials with p = 0.5."""
    success_counts = np.asarray(success_counts, dtype=float)
    return np.where(
        success_counts > 0,
        scipy.special.betainc(np.maximum(success_counts, 1), trial_counts - success_counts + 1, 0.5),
        1.0,
    )


def compute_median_intervals(
    gains: np.ndarray, confidence_level: float
) -> tuple[list[float], list[list[float]]]:
    """Return the median and its exact confidence interval for each set in `gains` (sets × rows).

    The intervals are infinite if there are too few rows for `confidence_level`.
    """
    row_count = gains.shape[1]
    sorted_gains = np.sort(gains, axis=1)
    medians = sorted_gains[:, [(row_count - 1) // 2, row_count // 2]].mean(axis=1, dtype=float)
    rank = _find_interval_rank(row_count, confidence_level)
    bounds = (
        sorted_gains[:, [rank - 1, row_count - rank]] if rank else np.tile([-np.inf, np.inf], (len(gains), 1))
    )
    return medians.tolist(), bounds.tolist()


def _find_interval_rank(sample_size: int, confidence_level: float) -> int:
    """Return the largest rank whose pair of order statistics covers the median at `confidence_level`, or 0."""
    return bisect_right(
        range(sample_size // 2),
        (1 - confidence_level) / 2,
        key=lambda count_below: scipy.special.bdtr(count_below, sample_size, 0.5),
    )


@dataclass(frozen=True)
class HierarchicalTest:
    """The SFIT tests over one sample of rows. `significant_sets` always holds the results of the lower orders."""

    loss_function: LossFunction
    row_count: int
    feature_count: int
    alpha: float  # the significance level
    beta: float  # the fraction of the baseline loss that a feature set must save
    confidence_level: float  # of the medians' intervals

    def compute_gains(
        self, feature_sets: Sequence[FeatureSet], significant_sets: Collection[FeatureSet]
    ) -> np.ndarray:
        """Return the gain of each feature set on each row, shaped sets × rows."""
        baseline_sets = [
            _merge_significant_subsets(feature_set, significant_sets) for feature_set in feature_sets
        ]
        index_by_set = {feature_set: index for index, feature_set in enumerate(dict.fromkeys(baseline_sets))}
        unique_losses = self.loss_function(list(index_by_set))
        baseline_losses = unique_losses[[index_by_set[feature_set] for feature_set in baseline_sets]]
        return compute_gain(baseline_losses, self.loss_function(feature_sets), self.beta)

    def test_feature_sets(
        self, feature_sets: Iterable[FeatureSet], significant_sets: Collection[FeatureSet]
    ) -> list[Effect]:
        """Return the median gain, its interval and the sign test's p-value for each of `feature_sets`."""
        effects, remaining_sets = [], iter(feature_sets)
        while batch := list(islice(remaining_sets, max(1, _MAX_LOSSES_PER_BATCH // self.row_count))):
            gains = self.compute_gains(batch, significant_sets)
            medians, intervals = compute_median_intervals(gains, self.confidence_level)
            p_values = compute_sign_test_p_values((gains > 0).sum(axis=1), self.row_count).tolist()
            for feature_set, median, (low, high), p in zip(batch, medians, intervals, p_values, strict=True):
                effects.append(Effect(feature_set, median, (low, high), p, p < self.alpha))
        return effects

    def test_orders(self, max_order: int) -> EffectList:
        """Run the published procedure: test each order up to `max_order`, while higher-order effects remain."""
        effects, significant_sets = EffectList(), set[FeatureSet]()
        for order in range(1, max_order + 1):
            effects += self.test_feature_sets(
                generate_candidate_sets(range(self.feature_count), significant_sets, order), significant_sets
            )
            significant_sets = {effect.columns for effect in effects if effect.significant}
            effects.higher_order_remains = self.has_higher_order_effects(significant_sets, order)
            if not effects.higher_order_remains:
                break
        effects.sort(key=lambda effect: (not effect.significant, len(effect.columns), -effect.median))
        return effects

    def has_higher_order_effects(self, significant_sets: Collection[FeatureSet], order: int) -> bool:
        """Return whether the full model outperforms one restricted to the features significant up to `order`."""
        significant_features = merge_feature_sets(significant_sets)
        if self.feature_count in (len(significant_features), order):
            return False
        restricted_losses, full_losses = self.loss_function(
            [significant_features, tuple(range(self.feature_count))]
        )
        return bool(
            compute_sign_test_p_values(
                (compute_gain(restricted_losses, full_losses, self.beta) > 0).sum(), self.row_count
            )
            < self.alpha
        )


def generate_candidate_sets(
    feature_indices: Iterable[int], significant_sets: Collection[FeatureSet], order: int
) -> Iterator[FeatureSet]:
    """Yield the sets of `order` features from `feature_indices` that contain a feature not yet significant."""
    significant_features = set(merge_feature_sets(significant_sets))
    return (
        feature_set
        for feature_set in combinations(sorted(feature_indices), order)
        if not significant_features.issuperset(feature_set)
    )


def merge_feature_sets(feature_sets: Iterable[FeatureSet]) -> FeatureSet:
    """Return the sorted union of `feature_sets`."""
    return tuple(sorted(set().union(*feature_sets)))


def _merge_significant_subsets(
    feature_set: FeatureSet, significant_sets: Collection[FeatureSet]
) -> FeatureSet:
    """Return the union of the significant proper subsets of `feature_set`, which is the baseline for its gain."""
    sizes = range(1, len(feature_set))
    return merge_feature_sets(
        [subset for size in sizes for subset in combinations(feature_set, size) if subset in significant_sets]
    )

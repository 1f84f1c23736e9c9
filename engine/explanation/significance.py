"""Provides the statistics that control false positives among a cluster's effects."""

from collections.abc import Sequence

import numpy as np
import scipy

from .explanation_types import ClusterEffect, FeatureProfile
from .hierarchical_testing import compute_median_intervals, compute_sign_test_p_values

CONFIDENCE_LEVEL = 0.95
MIN_INTERVAL_SAMPLE_SIZE = 6  # fewer values have no exact 95% interval for their median


def compute_confidence_level(alpha: float) -> float:
    """Return the level of an effect's interval: 95%, or `1 - alpha` if that is lower."""
    return min(CONFIDENCE_LEVEL, 1 - alpha)


def build_cluster_effect(
    profiles: Sequence[FeatureProfile],
    gains: np.ndarray,
    is_observed: np.ndarray,
    adjusted_p_value: float,
    alpha: float,
) -> ClusterEffect:
    """Return the effect of the features in `profiles`, from the members' `gains` and `adjusted_p_value`.

    `gains` has one value per member: the decrease in its loss when those features are unmasked.

    The median and its interval use the members for which `is_observed` is True. If there are fewer than
    `MIN_INTERVAL_SAMPLE_SIZE`, they use all members, and the p-value is 1. The p-value is at least that of the
    two-sided sign test, which the interval inverts, so that a significant effect's interval lies above 0.
    """
    if is_observed.sum() < MIN_INTERVAL_SAMPLE_SIZE:
        is_observed, adjusted_p_value = np.ones_like(is_observed), 1
    [median], [(low, high)] = compute_median_intervals(
        gains[None, is_observed], compute_confidence_level(alpha)
    )
    sign_test_p_value = compute_sign_test_p_values((gains[is_observed] > 0).sum(), int(is_observed.sum()))
    adjusted_p_value = max(adjusted_p_value, min(1, 2 * float(sign_test_p_value)))
    features = tuple(profile.feature for profile in profiles)
    published_p = compute_sign_test_p_values((gains > 0).sum(), len(gains))
    return ClusterEffect(
        features,
        median,
        (low, high),
        float(adjusted_p_value),
        float(published_p),
        bool(adjusted_p_value < alpha),
        tuple(profiles),
    )


def apply_holm_correction(p_values: np.ndarray, test_count: int | None = None) -> np.ndarray:
    """Return Holm-adjusted p-values. If `test_count` exceeds `len(p_values)`, the other tests count as p = 1."""
    order = np.argsort(p_values, kind="stable")
    remaining_counts = float(test_count or len(p_values)) - np.arange(len(p_values))
    adjusted = np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(p_values[order] * remaining_counts).clip(max=1)
    return adjusted


def compute_fisher_p_values(
    member_success_counts: np.ndarray,
    member_counts: np.ndarray,
    total_success_counts: np.ndarray,
    row_counts: np.ndarray,
) -> np.ndarray:
    """Return one-sided p-values of Fisher's exact test, elementwise.

    Each is the probability that a random sample of `member_counts` out of `row_counts` rows contains at least
    `member_success_counts` of the `total_success_counts` successes. This equals `scipy.stats.hypergeom.sf`, whose
    module takes longer to import than all the tests take to run.
    """
    log_factorial = scipy.special.gammaln(np.arange(row_counts.max() + 1) + 1)

    def compute_log_binomial(n: int, k: np.ndarray | int) -> np.ndarray:
        return log_factorial[n] - log_factorial[k] - log_factorial[n - k]

    p_values = []
    for min_successes, sample_size, total_successes, row_count in zip(
        member_success_counts, member_counts, total_success_counts, row_counts, strict=True
    ):
        successes = np.arange(min_successes, min(sample_size, total_successes) + 1)
        log_probabilities = (
            compute_log_binomial(total_successes, successes)
            + compute_log_binomial(row_count - total_successes, sample_size - successes)
            - compute_log_binomial(row_count, sample_size)
        )
        p_values.append(np.exp(log_probabilities).sum())
    return np.minimum(p_values, 1)

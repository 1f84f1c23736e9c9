"""Validates a clustering of stocks, and describes the reasons for the result.

The level is "strong" if k trends explain more than on shuffled data out of sample, and the same clusters are found on
disjoint sets of days. `trend_model_selection.py` runs those trials.
"""

import numpy as np

from ..config import MAX_K
from ..decomposition import Decomposition, encode_one_hot
from ..diagnostics import format_count
from ..preprocessing import SynchronizationSummary
from .cluster_metrics import compute_adjusted_rand_index, compute_largest_cluster_fraction, has_two_clusters
from .clustering_results import INSUFFICIENT_CLUSTERS_MESSAGE, ValidationLevel, ValidationResult
from .trend_estimation import remove_market_component
from .trend_model_selection import SIGNIFICANT_Z, TrendCrossValidator, Trial

MIN_STRONG_STABILITY = 0.65  # the adjusted Rand index at which about five stocks in six keep their cluster
# The labels must agree with those of each half by this fraction of the agreement between the halves.
MIN_REPLICATION_RATIO = 0.75
MAX_CLUSTER_FRACTION = 0.8  # if one cluster is larger, the others are only its outliers
# A cluster is distinct if the largest loading is this multiple of the second largest for this fraction of its members.
MIN_DOMINANCE_RATIO, MIN_DISTINCT_MEMBER_FRACTION = 2.5, 0.75
MAX_TIMING_ARTIFACT_GAIN = 0.03  # spurious R² that remains after stale or lagged prices are corrected
PERMUTATION_COUNT = 200  # in the test against random labels


def validate_stock_clustering(cross_validator: TrendCrossValidator, fit: Decomposition) -> ValidationResult:
    """Validate any clustering of the stocks. The first reason is the conclusion."""
    labels, k = fit.labels, min(fit.clusters, MAX_K)
    timing_reasons = _describe_timing_issues(cross_validator.timing)
    sample_labels = labels[cross_validator.stock_indices]
    if not has_two_clusters(labels):
        return ValidationResult("none", (INSUFFICIENT_CLUSTERS_MESSAGE, *timing_reasons))
    if not cross_validator.ensure_trials([k]) or sample_labels.max() < 0:
        return ValidationResult("none", ("There is too little data to test these groups.",))
    trial = cross_validator.trials[k]
    score = trial.score
    replication_score = float(
        np.mean(
            [compute_adjusted_rand_index(sample_labels, half_labels) for half_labels in trial.half_labels]
        )
    )
    level, conclusion = _determine_validation_level(cross_validator, trial, fit, replication_score)
    score_reasons = (
        f"Fitted on half of the days and tested on the rest, {k} trends explain "
        f"{100 * score.explained_variance_ratio:z.1f} percentage points more of a stock's variance than the market "
        f"does, against {100 * score.null_explained_variance_ratio:z.1f} in shuffled data.",
        f"Groups found on separate days agree at {score.stability:z.2f} with each other, and at "
        f"{replication_score:z.2f} with these, where 1 is identical and 0 is chance.",
    )
    return ValidationResult(level, (conclusion, *timing_reasons, *score_reasons))


def _determine_validation_level(
    cross_validator: TrendCrossValidator, trial: Trial, fit: Decomposition, replication_score: float
) -> tuple[ValidationLevel, str]:
    labels, timing, stability = fit.labels, cross_validator.timing, trial.score.stability
    cause = "stale prices" if timing.stale_count else "prices that close at different times"
    has_timing_issues = bool(timing.stale_count or timing.has_lagged_series)
    sample_labels = labels[cross_validator.stock_indices]
    if not trial.is_significant:
        if has_timing_issues:
            return "none", f"Apart from {cause}, these groups are no better than chance."
        return "none", "These groups are no better than chance would give."
    if replication_score < MIN_STRONG_STABILITY and not _is_cohesion_significant(
        cross_validator.rows, sample_labels
    ):
        return "none", "Members of these groups are no more alike than those of groups drawn at random."
    if has_timing_issues and (not timing.is_corrected or trial.gain < MAX_TIMING_ARTIFACT_GAIN):
        return "weak", f"The stocks do share trends, but those may come from {cause}."
    if stability < MIN_STRONG_STABILITY:
        return "weak", "The trends are real, but which group a stock falls in often depends on the sample."
    if replication_score < MIN_REPLICATION_RATIO * stability:
        return "weak", "The stocks do share trends, but the groups that keep coming back are not quite these."
    if (largest_fraction := compute_largest_cluster_fraction(labels)) > MAX_CLUSTER_FRACTION:
        return (
            "weak",
            f"The stocks do share trends, but one group holds {largest_fraction:.0%} of everything.",
        )
    if fit.model_memberships is not None and not _has_distinct_cluster(fit):
        return "weak", "The trends are real, but no group stands apart: stocks follow them by degrees."
    return "strong", "The stocks fall into much the same groups on separate sets of trading days."


def _has_distinct_cluster(fit: Decomposition) -> bool:
    """Return whether most members of some cluster load mainly on one trend. Real trends overlap, so one suffices."""
    second_weights, top_weights = np.sort(fit.membership_weights, axis=1)[:, -2:].T
    is_dominant, memberships = top_weights >= MIN_DOMINANCE_RATIO * second_weights, encode_one_hot(fit.labels)
    return bool(np.any(memberships @ is_dominant > MIN_DISTINCT_MEMBER_FRACTION * memberships.sum(axis=1)))


def _is_cohesion_significant(rows: np.ndarray, labels: np.ndarray) -> bool:
    """Return whether market-neutral correlations within clusters are significantly above those of permuted labels."""
    residuals, rng = remove_market_component(rows), np.random.default_rng(0)
    correlations = residuals @ residuals.T

    def compute_cohesion(memberships: np.ndarray) -> float:
        return float(
            np.sum(memberships @ correlations * memberships / np.maximum(memberships.sum(axis=1), 1)[:, None])
        )

    memberships = encode_one_hot(labels)
    null_cohesions = [
        compute_cohesion(memberships[:, rng.permutation(len(labels))]) for _ in range(PERMUTATION_COUNT)
    ]
    return bool(
        compute_cohesion(memberships)
        > max(*null_cohesions, np.mean(null_cohesions) + SIGNIFICANT_Z * np.std(null_cohesions))
    )


def _describe_timing_issues(timing: SynchronizationSummary) -> list[str]:
    reasons = []
    if timing.stale_count:
        remedy = (
            "Their moves were given back to the days between trades before grouping."
            if timing.is_corrected
            else "Too few stocks trade daily to correct for that: use weekly or monthly prices."
        )
        reasons.append(
            f"Stale prices: {format_count(timing.stale_count, 'stock')} stood still on many days, and stocks that "
            f"seldom trade seem to move together. {remedy}"
        )
    if timing.has_lagged_series:
        reasons.append(
            "Some stocks get the same news a day after others, as when markets close hours apart. That lag was "
            "taken out before grouping."
        )
    return reasons

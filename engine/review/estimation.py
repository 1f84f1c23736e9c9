"""Estimates the frequency of a decision in a population from a stratified sample, with confidence intervals."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

CONFIDENCE_LEVEL = 0.95


@dataclass(frozen=True)
class Stratum:
    """One cluster, or the unassigned items (label -1), and the part of the sample that was drawn from it."""

    label: int
    size: int
    sample_size: int
    decision_counts: Counter[str]  # among the sampled items that have a decision

    @property
    def reviewed_count(self) -> int:
        return self.decision_counts.total()


@dataclass(frozen=True)
class FrequencyEstimate:
    """The estimated fraction of the items that would get `decision` if all were reviewed."""

    decision: str
    fraction: float
    ci: tuple[float, float]
    # In the order of the strata. A stratum without a reviewed item has the fraction NaN and the interval (0, 1).
    fraction_by_stratum: tuple[float, ...]
    ci_by_stratum: tuple[tuple[float, float], ...]


def estimate_frequencies(strata: Sequence[Stratum]) -> list[FrequencyEstimate]:
    """Return an estimate for each decision that occurs, the most frequent first."""
    decisions = sorted({decision for stratum in strata for decision in stratum.decision_counts})
    estimates = [_estimate_frequency(decision, strata) for decision in decisions]
    return sorted(estimates, key=lambda estimate: -estimate.fraction)


def _estimate_frequency(decision: str, strata: Sequence[Stratum]) -> FrequencyEstimate:
    """Weight the strata's fractions by their sizes, and combine their intervals.

    The distances from each fraction to its bounds add in quadrature (MOVER, the method of variance estimates
    recovery). Unlike a standard error, they are not zero in a stratum whose decisions all agree. Strata without a
    reviewed item are left out of the fraction, and widen the interval by their whole weight.
    """
    sizes = np.array([stratum.size for stratum in strata])
    reviewed_counts = np.array([stratum.reviewed_count for stratum in strata])
    counts = np.array([stratum.decision_counts[decision] for stratum in strata])
    is_reviewed = reviewed_counts > 0
    fractions, lower, upper = np.full(len(sizes), np.nan), np.zeros(len(sizes)), np.ones(len(sizes))
    fractions[is_reviewed] = counts[is_reviewed] / reviewed_counts[is_reviewed]
    lower[is_reviewed], upper[is_reviewed] = _compute_stratum_bounds(
        counts[is_reviewed], reviewed_counts[is_reviewed], sizes[is_reviewed]
    )
    weights = sizes[is_reviewed] / sizes.sum()
    weighted_sum = weights @ fractions[is_reviewed]
    unreviewed_weight = sizes[~is_reviewed].sum() / sizes.sum()
    overall_lower = weighted_sum - np.linalg.norm(weights * (fractions - lower)[is_reviewed])
    overall_upper = (
        weighted_sum + np.linalg.norm(weights * (upper - fractions)[is_reviewed]) + unreviewed_weight
    )
    return FrequencyEstimate(
        decision,
        float(weighted_sum / weights.sum()),
        (max(0.0, float(overall_lower)), min(1.0, float(overall_upper))),
        tuple(fractions.tolist()),
        tuple(zip(lower.tolist(), upper.tolist(), strict=True)),
    )


def _compute_stratum_bounds(
    counts: np.ndarray, reviewed_counts: np.ndarray, sizes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the Clopper-Pearson bounds of `counts / reviewed_counts`, for sampling without replacement from `sizes`.

    The finite population correction enlarges the effective sample size. The bounds never go beyond the fractions that
    the unreviewed items could produce, so they coincide for a stratum that was reviewed in full.
    """
    from scipy.special import betaincinv

    tail_probability, unreviewed_counts = (1 - CONFIDENCE_LEVEL) / 2, sizes - reviewed_counts
    correction = np.maximum(sizes - 1, 1) / np.maximum(unreviewed_counts, 1)
    successes, failures = counts * correction, (reviewed_counts - counts) * correction
    lower = np.where(successes > 0, betaincinv(successes, failures + 1, tail_probability), 0)
    upper = np.where(failures > 0, betaincinv(successes + 1, failures, 1 - tail_probability), 1)
    return np.maximum(lower, counts / sizes), np.minimum(upper, (counts + unreviewed_counts) / sizes)

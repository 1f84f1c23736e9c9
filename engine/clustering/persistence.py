"""Finds the range of k over which each cluster persists, and the merge or split that ends the range on each side."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np

from ..decomposition import Decomposition

MIN_SPLIT_FRACTION = 0.2  # of a cluster's members; a smaller part does not count as a split
MIN_PERSISTENCE_PURITY = 2 / 3  # of the successor's members; below this, the cluster has merged into it


class ClusterTransition(NamedTuple):
    """What happens to a cluster at the first k where it no longer persists."""

    kind: Literal["joins", "splits", "dissolves"]
    k: int
    target_label: int = -1  # for "joins", the other cluster's label in the displayed fit


class PersistenceRange(NamedTuple):
    """The inclusive range of k over which a cluster persists."""

    min_k: int
    max_k: int
    lower_transition: ClusterTransition | None  # None if it persists to the smallest fitted k
    upper_transition: ClusterTransition | None  # None if it persists to the largest fitted k


def compute_persistence_ranges(
    fit: Decomposition, other_fits: Sequence[Decomposition]
) -> Mapping[int, PersistenceRange]:
    """Return the persistence range of each cluster of `fit` by label. `other_fits` must be sorted by k."""
    lower_steps = [
        (other_fit.k, _count_shared_items(fit, other_fit))
        for other_fit in reversed(other_fits)
        if other_fit.k < fit.k
    ]
    upper_steps = [
        (other_fit.k, _count_shared_items(fit, other_fit)) for other_fit in other_fits if other_fit.k > fit.k
    ]

    def find_range_end(
        label: int, steps: list[tuple[int, np.ndarray]]
    ) -> tuple[int, ClusterTransition | None]:
        last_k = fit.k
        for k, shared_counts in steps:
            if transition := _classify_transition(label, shared_counts, k):
                return last_k, transition
            last_k = k
        return last_k, None

    ranges = {}
    for label in fit.cluster_sizes:
        (min_k, lower_transition) = find_range_end(label, lower_steps)
        (max_k, upper_transition) = find_range_end(label, upper_steps)
        ranges[label] = PersistenceRange(min_k, max_k, lower_transition, upper_transition)
    return ranges


def _count_shared_items(fit: Decomposition, other_fit: Decomposition) -> np.ndarray:
    """Return the contingency matrix of the two fits' labels. The last row and column count unassigned items."""
    shared_counts = np.zeros((fit.k + 1, other_fit.k + 1), dtype=int)
    np.add.at(shared_counts, (fit.labels, other_fit.labels), 1)
    return shared_counts


def _classify_transition(label: int, shared_counts: np.ndarray, k: int) -> ClusterTransition | None:
    """Return the transition of cluster `label` at `k`, or None if it persists.

    `shared_counts` is the result of `_count_shared_items` for the fit at `k`.
    """
    counts = shared_counts[label]
    successors = np.flatnonzero(counts[:-1] >= MIN_SPLIT_FRACTION * counts.sum())
    if len(successors) > 1:
        return ClusterTransition("splits" if k > len(shared_counts) - 1 else "dissolves", k)
    if not len(successors) or counts[successors[0]] < counts.sum() / 2:
        return ClusterTransition("dissolves", k)
    source_counts = shared_counts[:, successors[0]].copy()
    if source_counts[label] >= MIN_PERSISTENCE_PURITY * source_counts.sum():
        return None
    source_counts[label] = 0
    target_label = int(source_counts.argmax())
    return (
        ClusterTransition("joins", k, target_label)
        if target_label < len(source_counts) - 1
        else ClusterTransition("dissolves", k)
    )

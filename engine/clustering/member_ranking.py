"""Orders the members of clusters, and summarizes their confidence."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..decomposition import Decomposition
from .clustering_results import ClusterAssignment

SORT_KEY_FIT_COUNT = 5  # the selected fit and those at the nearest k; more would reorder few rows


class ClusterConfidence(NamedTuple):
    core_count: int
    mean_confidence: float | None  # None for the unassigned items


def rank_members(fit: Decomposition, label: int, assignment: ClusterAssignment | None = None) -> np.ndarray:
    """Return the item indices of cluster `label`, by descending `assignment.confidence` and then membership weight."""
    members = np.flatnonzero(fit.labels == label)
    members = members[np.argsort(-fit.membership_weights[members, label], kind="stable")]
    return members[np.argsort(-assignment.confidence[members], kind="stable")] if assignment else members


def compute_cluster_confidence(
    assignment: ClusterAssignment, label: int, member_indices: np.ndarray
) -> ClusterConfidence:
    """Return the number of core members and the mean confidence of `member_indices`, the items with `label`."""
    mean_confidence = float(assignment.confidence[member_indices].mean()) if label >= 0 else None
    return ClusterConfidence(int(assignment.is_core[member_indices].sum()), mean_confidence)


def sort_items_by_cluster(
    fit: Decomposition, all_fits: Sequence[Decomposition], assignment: ClusterAssignment | None
) -> np.ndarray:
    """Return the item indices sorted by cluster, then by the clusters at neighbouring k, then by confidence.

    The parts into which a cluster splits therefore form contiguous blocks, the largest first.
    """
    same_method_fits = [
        other_fit for other_fit in all_fits if other_fit.method == fit.method and other_fit is not fit
    ]
    neighbor_fits = sorted(same_method_fits, key=lambda other_fit: (abs(other_fit.k - fit.k), other_fit.k))[
        : SORT_KEY_FIT_COUNT - 1
    ]
    labels = np.where(fit.labels < 0, fit.k, fit.labels)
    sort_key = labels.astype(np.int64)
    for neighbor_fit in neighbor_fits:
        label_count = neighbor_fit.k + 1
        pair_codes = labels * label_count + neighbor_fit.labels + 1
        pair_counts = np.bincount(pair_codes, minlength=(fit.k + 1) * label_count).reshape(-1, label_count)
        sort_key = (
            sort_key * label_count + np.argsort(np.argsort(-pair_counts, kind="stable")).ravel()[pair_codes]
        )
    return np.lexsort([-assignment.confidence, sort_key] if assignment else [sort_key])

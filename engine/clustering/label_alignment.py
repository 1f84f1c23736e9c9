"""Aligns labels between fits, so that a cluster keeps its displayed letter: label 0 is A, 1 is B, and so on.

Within one analysis, `align_labels` matches clusters across k and methods, and keeps the labels consecutive. Between
two periods, `compute_inherited_label_mapping` never reuses the label of a cluster that has disappeared. A refit as of
another date in the app keeps k, so `align_to_labelings` does reuse it.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import scipy

from ..decomposition import Decomposition, compute_contingency_matrix, map_labels

MIN_OVERLAP_FRACTION = 0.25  # a later and an earlier cluster match only if they share this fraction of each


def compute_label_mapping(
    labels: np.ndarray, k: int, method: str, reference_fits: Sequence[Decomposition]
) -> np.ndarray:
    """Return the new label of each of the k clusters. Without `reference_fits`, the order is by descending size.

    Otherwise clusters are matched by shared members to the fits at the nearest k of `method` and of the first method.
    """
    sizes = np.bincount(labels[labels >= 0], minlength=k)
    if not reference_fits:
        return np.argsort(np.argsort(-sizes, kind="stable"))
    overlap = np.zeros((k, k))
    for reference_method in {method, reference_fits[0].method}:
        if method_fits := [fit for fit in reference_fits if fit.method == reference_method]:
            nearest_fit = min(method_fits, key=lambda fit: abs(fit.k - k))
            contingency = compute_contingency_matrix(labels, nearest_fit.labels)[:, :k]
            overlap[: len(contingency), : contingency.shape[1]] += contingency
    # Empty clusters take the last labels, so that the displayed letters are consecutive.
    overlap[np.ix_(sizes > 0, np.arange(k) >= np.count_nonzero(sizes))] = -len(labels)
    return scipy.optimize.linear_sum_assignment(overlap, maximize=True)[1]


def align_labels(fit: Decomposition, reference_fits: Sequence[Decomposition]) -> Decomposition:
    """Return `fit` with its labels permuted to match `reference_fits`, which have the same items."""
    return relabel_decomposition(fit, compute_label_mapping(fit.labels, fit.k, fit.method, reference_fits))


def compute_inherited_label_mapping(
    fit: Decomposition, earlier_labels: np.ndarray, earlier_fit: Decomposition
) -> np.ndarray:
    """Return the new label of each cluster of `fit`, given the `earlier_labels` of its items (-1 if unknown).

    A cluster inherits the label of the earlier cluster that it matches. An unmatched cluster takes a label that
    `earlier_fit` does not use, so that a letter never refers to different clusters in two periods.
    """
    k = len(fit.trends)
    contingency = count_matching_members(fit.labels, earlier_labels, (k, len(earlier_fit.trends)))
    label_mapping = np.full(k, -1)
    labels, matched_labels = scipy.optimize.linear_sum_assignment(contingency, maximize=True)
    is_match = contingency[labels, matched_labels] > 0
    label_mapping[labels[is_match]] = matched_labels[is_match]
    unused_labels = np.setdiff1d(np.arange(k + len(earlier_fit.trends)), earlier_fit.labels)
    label_mapping[label_mapping < 0] = unused_labels[: np.sum(label_mapping < 0)]
    return label_mapping


def count_matching_members(
    labels: np.ndarray, other_labels: np.ndarray, shape: tuple[int, int]
) -> np.ndarray:
    """Return the contingency matrix, with 0 for the pairs of clusters that overlap by under `MIN_OVERLAP_FRACTION`."""
    contingency = compute_contingency_matrix(labels, other_labels, shape)
    larger_sizes = np.maximum(contingency.sum(axis=1, keepdims=True), contingency.sum(axis=0))
    return np.where(contingency < MIN_OVERLAP_FRACTION * larger_sizes, 0, contingency)


def align_to_labelings(fit: Decomposition, labelings: Sequence[np.ndarray]) -> Decomposition:
    """Return `fit` with its labels permuted to match `labelings`, which label its items (-1 if unknown).

    The first labeling has precedence. Each later one decides among the clusters that those before it do not match.
    """
    k, scores = len(fit.trends), np.zeros((len(fit.trends),) * 2)
    for labels in labelings:
        scores *= len(labels) + 1
        scores += count_matching_members(fit.labels, np.where(labels < k, labels, -1), (k, k))
    return relabel_decomposition(fit, scipy.optimize.linear_sum_assignment(scores, maximize=True)[1])


def relabel_decomposition(fit: Decomposition, label_mapping: np.ndarray) -> Decomposition:
    """Return `fit` with cluster `i` relabeled as `label_mapping[i]`. Skipped labels become empty clusters."""
    k = int(label_mapping.max(initial=-1)) + 1

    def reorder_rows(cluster_rows: np.ndarray) -> np.ndarray:
        rows = np.zeros((k, cluster_rows.shape[1]), cluster_rows.dtype)
        rows[label_mapping] = cluster_rows
        return rows

    return replace(
        fit,
        k=k,
        labels=map_labels(fit.labels, label_mapping),
        weights=reorder_rows(fit.weights.T).T,
        trends=reorder_rows(fit.trends),
        baskets=None if fit.baskets is None else reorder_rows(fit.baskets),
        model_memberships=None if fit.model_memberships is None else reorder_rows(fit.model_memberships.T).T,
    )

"""Operations on arrays of cluster labels. Label -1 means unassigned."""

import numpy as np


def encode_one_hot(labels: np.ndarray, cluster_count: int | None = None) -> np.ndarray:
    """Convert `labels` of shape (..., items) to float32 memberships of shape (..., clusters, items)."""
    cluster_labels = np.arange(labels.max() + 1 if cluster_count is None else cluster_count)
    return (labels[..., None, :] == cluster_labels[:, None]).astype(np.float32)


def relabel_by_size(labels: np.ndarray) -> np.ndarray:
    """Return `labels` renumbered consecutively from 0 by descending cluster size, with ties by first occurrence."""
    cluster_labels, first_indices, sizes = np.unique(
        labels[labels >= 0], return_index=True, return_counts=True
    )
    label_mapping = np.zeros(labels.max() + 1, int)
    label_mapping[cluster_labels[np.lexsort((first_indices, -sizes))]] = np.arange(len(cluster_labels))
    return map_labels(labels, label_mapping)


def map_labels(labels: np.ndarray, label_mapping: np.ndarray) -> np.ndarray:
    """Return `labels` with each label `i` replaced by `label_mapping[i]`."""
    return np.append(label_mapping, -1)[labels]  # label -1 indexes the last entry, and so stays -1


def take_by_label(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return each item's entry of `values` (items × clusters) in the column of its label."""
    return values[np.arange(len(labels)), labels]


def assign_by_max_weight(weights: np.ndarray) -> np.ndarray:
    """Return the index of each item's largest weight, or -1 if all its weights are zero."""
    return np.where(weights.any(axis=1), weights.argmax(axis=1), -1)


def compute_contingency_matrix(
    first_labels: np.ndarray, second_labels: np.ndarray, shape: tuple[int, int] | None = None
) -> np.ndarray:
    """Count the items that each cluster of `first_labels` (rows) shares with each of `second_labels` (columns).

    `shape` sets the two cluster counts, in case the last clusters are empty.
    """
    row_count, column_count = shape or (
        max(int(first_labels.max()), 0) + 1,
        max(int(second_labels.max()), 0) + 1,
    )
    cell_indices = (first_labels.astype(np.intp) + 1) * (column_count + 1) + second_labels + 1
    return np.bincount(cell_indices, minlength=(row_count + 1) * (column_count + 1)).reshape(
        row_count + 1, -1
    )[1:, 1:]


def find_runner_up_labels(probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return each row's most probable cluster other than its label, or -1 if all others have probability 0."""
    other_probabilities = np.where(np.arange(probabilities.shape[1]) == labels[:, None], 0, probabilities)
    return np.where(other_probabilities.any(axis=1), other_probabilities.argmax(axis=1), -1)

"""Statistics of any clustering: separation, adjusted Rand index, growth per cluster, and a stock's nearest peers.

None of them forms an items × items matrix. Label -1 means unassigned.
"""

from collections.abc import Sequence

import numpy as np

from ..decomposition import compute_contingency_matrix, encode_one_hot
from ..preprocessing import Panel, PreprocessedData, normalize_rows

INITIAL_VALUE = 100  # of a growth index on its first date
PEER_COUNT = 5
STOCK_BATCH_SIZE = 500


def compute_separation(returns: np.ndarray, labels: np.ndarray) -> float | None:
    """Return the mean correlation within clusters minus the mean correlation between clusters.

    Items with missing or constant returns are excluded. Return None if there is no pair of either kind.
    """
    rows = normalize_rows(np.nan_to_num(returns))
    labels = np.where(np.isfinite(returns).all(axis=1) & rows.any(axis=1), labels, -1)
    memberships = encode_one_hot(labels).astype(float)
    sizes, sums = memberships.sum(axis=1), memberships @ rows
    item_count = sizes.sum()
    # The squared norm of a sum of unit rows is the sum of their pairwise correlations, including the diagonal.
    within_sum, within_pairs = np.sum(sums**2) - item_count, np.sum(sizes**2) - item_count
    between_sum = np.sum(sums.sum(axis=0) ** 2) - item_count - within_sum
    between_pairs = item_count**2 - item_count - within_pairs
    if not within_pairs or not between_pairs:
        return None
    return float(within_sum / within_pairs - between_sum / between_pairs)


def has_two_clusters(labels: np.ndarray) -> bool:
    """Return whether at least two clusters have two or more members."""
    return bool(np.count_nonzero(np.bincount(labels + 1)[1:] > 1) >= 2)


def compute_largest_cluster_fraction(labels: np.ndarray) -> float:
    """Return the size of the largest cluster, as a fraction of all items including the unassigned ones."""
    return float(np.bincount(labels[labels >= 0], minlength=1).max() / len(labels))


def compute_adjusted_rand_index(first_labels: np.ndarray, second_labels: np.ndarray) -> float:
    """Return the adjusted Rand index over the items assigned in both labelings: 1 if identical, about 0 if random.

    Importing scikit-learn's implementation takes longer than clustering a typical table.
    """
    contingency = compute_contingency_matrix(first_labels, second_labels).astype(float)
    if not contingency.any():
        return 0.0
    pairs_in_both, pairs_in_first, pairs_in_second, total_pairs = (
        np.sum(counts * (counts - 1))
        for counts in (contingency, contingency.sum(axis=1), contingency.sum(axis=0), contingency.sum())
    )
    if pairs_in_both == pairs_in_first == pairs_in_second:
        return 1.0
    expected_pairs = pairs_in_first * pairs_in_second / total_pairs
    return float((pairs_in_both - expected_pairs) / ((pairs_in_first + pairs_in_second) / 2 - expected_pairs))


def compute_cluster_growth(
    panel: Panel, labels: np.ndarray, date_indices: np.ndarray | None = None
) -> dict[int, np.ndarray]:
    """Return, by label, the value of an equal-weighted buy-and-hold portfolio of each cluster, starting at 100.

    `date_indices` selects the dates to return; the default is all. Unassigned items are excluded.
    """
    log_prices = panel.log_prices if date_indices is None else panel.log_prices[:, date_indices]
    growth = np.exp(log_prices - panel.log_prices[:, :1])
    cluster_labels = np.unique(labels[labels >= 0]).tolist()
    return {label: INITIAL_VALUE * growth[labels == label].mean(axis=0) for label in cluster_labels}


def find_nearest_peers(
    preprocessed: PreprocessedData, stock_indices: Sequence[int]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the row indices of each stock's most correlated series, and the correlations (both stocks × peers)."""
    rows = preprocessed.standardized_returns
    peer_count = min(PEER_COUNT, len(rows) - 1)
    peers, correlations = [], []
    for batch in np.array_split(np.asarray(stock_indices), 1 + len(stock_indices) // STOCK_BATCH_SIZE):
        batch_correlations = rows[batch] @ rows.T / rows.shape[1]
        batch_correlations[np.arange(len(batch)), batch] = -np.inf
        peers.append(np.argsort(-batch_correlations, axis=1, kind="stable")[:, :peer_count].copy())
        correlations.append(np.take_along_axis(batch_correlations, peers[-1], axis=1))
    return np.vstack(peers), np.vstack(correlations)

"""The result of fitting a method, and its construction from cluster labels."""

from dataclasses import dataclass

import numpy as np

from ..config import ClusteringKey

LARGE_ROW_COUNT = 10_000  # above this, a table is fitted on a sample and stored in smaller dtypes


@dataclass(frozen=True, eq=False)
class Decomposition:
    """The fit of one method at one k: `weights @ trends` approximates the matrix.

    `trends` holds the components (basis vectors), or the centroids for a clustering method. `baskets` holds each
    component's convex-combination coefficients over the items, which are non-negative and sum to 1.
    """

    method: str
    k: int
    weights: np.ndarray  # items × k
    trends: np.ndarray  # k × observations
    labels: np.ndarray  # each item's cluster label; -1 is unassigned
    error: float  # Frobenius norm of the residual, on the full matrix
    history: np.ndarray  # the error after each iteration, ending at `error`
    converged: bool
    baskets: np.ndarray | None = None  # convex methods, k × items: `trends = baskets @ matrix`
    # NMF of a signed matrix, k × twice the observations: the trends of its positive and negative parts.
    split_trends: np.ndarray | None = None
    model_memberships: np.ndarray | None = None  # items × k, from a `TrendModel` or a `CentroidModel`
    r_squared: np.ndarray | None = None  # of each stock's regression on the trends of a `TrendModel`

    @property
    def clustering_key(self) -> ClusteringKey:
        return ClusteringKey(self.method, self.k)

    @property
    def cluster_sizes(self) -> dict[int, int]:
        """The number of members of each non-empty cluster, by label. Unassigned items are not counted."""
        return {label: size for label, size in enumerate(np.bincount(self.labels + 1)[1:].tolist()) if size}

    @property
    def membership_weights(self) -> np.ndarray:
        """Items × k, each row summing to 1 or 0.

        These are a stock's normalized loadings, a table row's cluster probabilities, or else the normalized `weights`.
        """
        if self.model_memberships is not None:
            return self.model_memberships
        magnitudes = np.abs(self.weights)
        return magnitudes / np.maximum(magnitudes.sum(axis=1, keepdims=True), 1e-300)

    @property
    def iterations(self) -> int:
        return len(self.history)

    @property
    def clusters(self) -> int:
        """The number of non-empty clusters, which can be less than k."""
        return len(self.cluster_sizes)


def build_decomposition_from_labels(
    matrix: np.ndarray, method: str, labels: np.ndarray, k: int, probabilities: np.ndarray | None = None
) -> Decomposition:
    """Build a fit in which each item has weight 1 on its cluster, and each trend is the mean of its members.

    `probabilities` (items × k), if given, becomes `model_memberships`, with zeros for unassigned items.
    """
    weights = (labels[:, None] == np.arange(k)).astype(np.float64)
    cluster_sums = weights.T @ matrix
    trends = cluster_sums / np.maximum(weights.sum(axis=0), 1)[:, None]
    error = compute_reconstruction_error(matrix, weights, trends, weighted_sums=cluster_sums)
    labels = labels.astype(np.int64)
    memberships = None if probabilities is None else probabilities * (labels >= 0)[:, None]
    if len(labels) > LARGE_ROW_COUNT:  # saves memory, since an analysis holds dozens of fits
        weights = weights.astype(np.int8)
        memberships = None if memberships is None else memberships.astype(np.float32)
    return Decomposition(
        method,
        k,
        weights,
        trends,
        labels,
        error,
        np.array([error]),
        converged=True,
        model_memberships=memberships,
    )


def compute_reconstruction_error(
    matrix: np.ndarray,
    weights: np.ndarray,
    trends: np.ndarray,
    squared_norm: float = 0,
    weighted_sums: np.ndarray | None = None,
) -> float:
    """Return `‖matrix − weights @ trends‖`, forming the residual only if cancellation would make it inaccurate.

    `squared_norm` (`‖matrix‖²`) and `weighted_sums` (`weights.T @ matrix`) are computed if they are not passed.
    """
    squared_norm = squared_norm or float(np.einsum("ij,ij->", matrix, matrix))
    weighted_sums = weights.T @ matrix if weighted_sums is None else weighted_sums
    squared_error = squared_norm + np.vdot(weights.T @ weights @ trends - 2 * weighted_sums, trends)
    return float(
        np.sqrt(squared_error)
        if squared_error > 1e-7 * squared_norm
        else np.linalg.norm(matrix - weights @ trends)
    )

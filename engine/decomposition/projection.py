"""Computes the weights of new rows on the trends of an existing fit."""

import numpy as np
from numpy.typing import ArrayLike

from ..config import FACTORIZATIONS
from ..errors import TrendtuiError
from ..progress import NULL_MONITOR, ProgressMonitor
from .alternating import minimize_on_simplex, run_hals
from .baselines import find_nearest_centroids
from .fit_result import Decomposition
from .sketch import split_by_sign

ROW_BATCH_SIZE = 8_192
STEPS_PER_ROUND = 3  # solver steps between convergence checks
MAX_ROUNDS = 1_000


def project_onto_trends(
    fit: Decomposition, rows: ArrayLike, *, tolerance: float = 1e-10, monitor: ProgressMonitor = NULL_MONITOR
) -> np.ndarray:
    """Return the weights (rows × k) that best fit each row, under the constraints of `fit.method`.

    The weights of a row do not depend on the other rows. For a baseline method, the nearest trend has weight 1.
    """
    matrix, trends = np.asarray(rows, dtype=np.float64), np.asarray(fit.trends)
    if matrix.ndim != 2 or matrix.shape[1] != trends.shape[1]:
        raise TrendtuiError(
            f"rows must have shape (n, {trends.shape[1]}) to match the trends, not {matrix.shape}."
        )
    if fit.method not in FACTORIZATIONS:
        return np.eye(fit.k)[find_nearest_centroids(matrix, trends)]
    basis = trends if fit.split_trends is None else fit.split_trends
    scale = np.vdot(basis, basis) / fit.k or 1.0
    gram, weights = basis @ basis.T / scale, np.empty((len(matrix), fit.k))
    for start in range(0, len(matrix), ROW_BATCH_SIZE):
        monitor.check_cancelled()
        batch = matrix[start : start + ROW_BATCH_SIZE]
        targets = basis @ (batch if fit.split_trends is None else split_by_sign(batch)).T / scale
        weights[start : start + ROW_BATCH_SIZE] = _solve_weights(
            gram, targets, fit.method == "chnmf", tolerance
        ).T
    return weights


def _solve_weights(gram: np.ndarray, targets: np.ndarray, sum_to_one: bool, tolerance: float) -> np.ndarray:
    """Return, for each column `t` of `targets`, the `w ≥ 0` that minimizes `½ wᵀ gram w − tᵀ w` (k × rows)."""
    if sum_to_one:
        weights = np.full(targets.shape, 1 / len(targets))
    else:
        weights = np.maximum(np.linalg.pinv(gram, 1e-10, hermitian=True) @ targets, 0)
    active_indices, step_size = np.arange(targets.shape[1]), np.ones((1, 1, targets.shape[1]))
    for _ in range(MAX_ROUNDS):
        previous, active_targets = weights.take(active_indices, axis=1), targets.take(active_indices, axis=1)
        updated = previous[None].copy()
        if sum_to_one:
            gradient = gram @ updated - active_targets
            step_size = minimize_on_simplex(
                updated, gradient, gram.__matmul__, step_size, axis=1, step_count=STEPS_PER_ROUND
            )
        else:
            run_hals(updated, gram[None], active_targets[None], sweep_count=STEPS_PER_ROUND)
        weights[:, active_indices] = updated[0]
        is_changing = np.abs(updated[0] - previous).max(axis=0) > tolerance * updated[0].max(axis=0)
        active_indices, step_size = active_indices[is_changing], step_size[:, :, is_changing]
        if not len(active_indices):
            break
    return weights

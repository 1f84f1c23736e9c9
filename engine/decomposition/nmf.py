"""NMF by hierarchical alternating least squares (HALS), on the sketch."""

import numpy as np

from ..progress import ProgressMonitor
from .alternating import AlternatingSolver, run_hals, select_extreme_rows
from .driver import (
    EPSILON,
    Factors,
    Solver,
    SolverState,
    compute_gram,
    compute_inner_products,
    multiply_stack,
)
from .multiplicative import MultiplicativeNMF
from .sketch import Sketch, SketchedMatrix

SAMPLED_COLUMNS_PER_AXIS = 10  # on real prices and returns, more columns do not lower the final error
FINAL_SWEEP_COUNT = 4  # HALS passes that fit the trends to all columns
# Sampling adds about this fraction of the squared norm to the error, so data with less noise keeps every column.
MIN_NOISE_FRACTION = 1e-4


def create_nmf_solver(data: SketchedMatrix, max_k: int, solver: str, monitor: ProgressMonitor) -> Solver:
    if solver == "fast":
        return FastNMF(data.nonnegative_sketch)
    return MultiplicativeNMF(data.to_nonnegative(np.float64), data.seed)


class FastNMF(AlternatingSolver):
    """A solver that minimizes `‖S − H W‖` over `H, W ≥ 0`: the data `S`, weights `H` and trends (components) `W`.

    The sketch contains everything that the fit can explain, so the columns matter only through the constraint `W ≥ 0`,
    for which a sample of them suffices. The iterations run on that sample, and the trends are then fitted to all.
    """

    second_factor_key = "trends"

    def __init__(self, sketch: Sketch) -> None:
        super().__init__(sketch)
        self.scores = sketch.scores.astype(sketch.dtype)
        self.full_axes = sketch.axes.astype(sketch.dtype)
        is_noisy = sketch.noise_fraction > MIN_NOISE_FRACTION
        self.axes = _subsample_columns(self.full_axes) if is_noisy else self.full_axes

    def extract_factors(self, fit_state: SolverState, k: int) -> Factors:
        weights, trends = fit_state["weights"][None, :k].copy(), fit_state["trends"][None, :k]
        if self.axes is not self.full_axes:
            gram, projected = compute_gram(weights), multiply_stack(weights, self.scores)
            # Initialize by mapping the sampled trends to all columns with the least-squares linear map.
            trends = np.maximum(multiply_stack(multiply_stack(trends, self.axes.T), self.full_axes), 0)
            run_hals(trends, gram, multiply_stack(projected, self.full_axes), sweep_count=FINAL_SWEEP_COUNT)
            self._fit_weights(weights, trends, self.full_axes)
        return Factors(weights[0].T, trends=trends[0])

    def _initialize_factors(self, active_mask: np.ndarray) -> SolverState:
        directions = self.scores / (np.linalg.norm(self.scores, axis=1, keepdims=True) + EPSILON)
        initial_scores = self.scores[select_extreme_rows(directions, active_mask)] * active_mask[:, :, None]
        # Truncating to k axes removes the noise of the selected items.
        initial_scores *= np.arange(initial_scores.shape[2]) < active_mask.sum(axis=1)[:, None, None]
        trends = np.maximum(multiply_stack(initial_scores, self.axes), 0)
        unconstrained = np.linalg.pinv(compute_gram(trends), 1e-6, hermitian=True) @ multiply_stack(
            trends, self.axes.T
        )
        weights = np.maximum(multiply_stack(unconstrained, self.scores.T), 0) * active_mask[:, :, None]
        return {"weights": weights, "trends": trends, "loss": self._fit_weights(weights, trends, self.axes)}

    def _update_factors(self, state: SolverState) -> SolverState:
        weights, trends = state["weights"], state["trends"]
        run_hals(
            trends, compute_gram(weights), multiply_stack(multiply_stack(weights, self.scores), self.axes)
        )
        return {"loss": self._fit_weights(weights, trends, self.axes)}

    def _fit_weights(self, weights: np.ndarray, trends: np.ndarray, axes: np.ndarray) -> np.ndarray:
        """Update `weights` in place, and return the squared error."""
        gram, projected = compute_gram(trends), multiply_stack(trends, axes.T)
        run_hals(weights, gram, multiply_stack(projected, self.scores.T), sweep_count=3)
        explained = 2 * compute_inner_products(
            multiply_stack(weights, self.scores), projected
        ) - compute_inner_products(compute_gram(weights), gram)
        return self.sketch.squared_norm - explained

    def _compute_trend_scores(self, fit_state: SolverState) -> np.ndarray:
        return fit_state["trends"] @ self.axes.T

    def _reset_trend(self, fit_state: SolverState, trend_index: int, item_index: int) -> None:
        fit_state["trends"][trend_index] = 0
        fit_state["weights"][trend_index, item_index] = 1


def _subsample_columns(axes: np.ndarray) -> np.ndarray:
    """Return evenly spaced columns of `axes`, as the nearest orthonormal matrix. A narrow matrix is not sampled."""
    rank, column_count = axes.shape
    if (step := column_count // (SAMPLED_COLUMNS_PER_AXIS * rank)) < 2:
        return axes
    left, _, right = np.linalg.svd(axes[:, ::step], full_matrices=False)
    return left @ right

"""Shared code of the fast solvers, which update the two factors alternately by constrained least squares.

Each update is extrapolated (Ang and Gillis, 2019). `run_hals` keeps a factor non-negative, and `minimize_on_simplex`
keeps it on a simplex.

A trend is a component (basis vector) of the factorization, and `weights` holds each item's coefficients on the trends.
"""

from abc import abstractmethod
from collections.abc import Callable

import numpy as np

from .driver import EPSILON, Solver, SolverState
from .sketch import Sketch

# The momentum of the extrapolation grows after a step that lowers the loss, and shrinks faster after one that does not.
INITIAL_MOMENTUM, MOMENTUM_GROWTH, MOMENTUM_DECAY = 0.5, 1.15, 1.5
EXACT_FIT_LOSS_RATIO = 1e-7  # a loss below this fraction of the squared norm is float32 rounding error


class AlternatingSolver(Solver):
    """A solver whose state holds `weights` and a second factor under `second_factor_key`.

    Both factors have one row per trend: `weights` is batch size × largest k × items.
    """

    tolerance = 2e-3
    max_iterations = 2000
    second_factor_key: str

    def __init__(self, sketch: Sketch) -> None:
        self.sketch = sketch

    @abstractmethod
    def _initialize_factors(self, active_mask: np.ndarray) -> SolverState:
        """Return both initial factors and their loss."""

    @abstractmethod
    def _update_factors(self, state: SolverState) -> SolverState:
        """Refit the second factor and then the weights, in place. Return the loss and any other changed entries."""

    @abstractmethod
    def _compute_trend_scores(self, fit_state: SolverState) -> np.ndarray:
        """Return the trends of `fit_state`, projected onto the axes of the sketch."""

    @abstractmethod
    def _reset_trend(self, fit_state: SolverState, trend_index: int, item_index: int) -> None:
        """Reinitialize an unused trend at the item `item_index`, without changing the error."""

    def initialize_state(self, active_mask: np.ndarray) -> SolverState:
        state = self._initialize_factors(active_mask)
        dtype = state["weights"].dtype
        return state | {
            "active_mask": active_mask,
            "previous_weights": state["weights"].copy(),
            "previous_second_factor": state[self.second_factor_key].copy(),
            "momentum": np.full(len(active_mask), INITIAL_MOMENTUM, dtype),
            "step_momentum": np.zeros(len(active_mask), dtype),
        }

    def update_state(self, state: SolverState) -> SolverState:
        step_momentum, momentum = state["step_momentum"][:, None, None], state["momentum"]
        next_state = state | {
            "weights": _extrapolate_factor(state["weights"], state["previous_weights"], step_momentum),
            self.second_factor_key: _extrapolate_factor(
                state[self.second_factor_key], state["previous_second_factor"], step_momentum
            ),
            "previous_weights": state["weights"],
            "previous_second_factor": state[self.second_factor_key],
        }
        next_state |= self._update_factors(next_state)
        has_improved = next_state["loss"] <= state["loss"]  # if not, the next step is not extrapolated
        return next_state | {
            "step_momentum": momentum * has_improved,
            "momentum": np.where(
                has_improved, np.minimum(momentum * MOMENTUM_GROWTH, 1), momentum / MOMENTUM_DECAY
            ),
        }

    def restart_fit(self, fit_state: SolverState, previous_fit_state: SolverState | None) -> bool:
        """Adopt `previous_fit_state` if its loss is lower, and reinitialize the trends whose weights are all zero."""
        if fit_state["loss"] <= EXACT_FIT_LOSS_RATIO * self.sketch.squared_norm:
            return False
        if previous_fit_state is not None and fit_state["loss"] > previous_fit_state["loss"]:
            for key in fit_state.keys() - {"active_mask"}:
                fit_state[key][...] = previous_fit_state[key]
        unused_trends = np.flatnonzero(fit_state["active_mask"] & ~fit_state["weights"].any(axis=1))
        if not len(unused_trends):
            return False
        residuals = self.sketch.scores - fit_state["weights"].T @ self._compute_trend_scores(fit_state)
        for trend_index, item_index in zip(
            unused_trends, np.argsort(-np.einsum("ij,ij->i", residuals, residuals)), strict=False
        ):
            self._reset_trend(fit_state, int(trend_index), int(item_index))
        fit_state["step_momentum"][...] = 0
        return True


def select_extreme_rows(scores: np.ndarray, active_mask: np.ndarray) -> np.ndarray:
    """Return, for each fit, the indices of the k rows that best span the k leading axes, as initial trends.

    This is the successive projection algorithm (Gillis and Vavasis, 2014). The remaining axes are ignored, so that
    no row is selected for its noise.
    """
    batch_size, max_k = active_mask.shape
    axis_count = min(max_k, scores.shape[-1])
    residuals = scores.mT[..., :axis_count, :] * active_mask[:, :axis_count, None]
    selected_indices = np.empty(active_mask.shape, dtype=int)
    is_available = np.ones((batch_size, scores.shape[-2]), dtype=bool)
    batch_indices = np.arange(batch_size)
    for trend_index in range(max_k):
        squared_norms = np.einsum("bri,bri->bi", residuals, residuals)
        row_indices = selected_indices[:, trend_index] = np.where(is_available, squared_norms, -1).argmax(
            axis=1
        )
        is_available[batch_indices, row_indices] = False
        direction = (
            residuals[batch_indices, :, row_indices]
            / np.sqrt(squared_norms[batch_indices, row_indices] + EPSILON)[:, None]
        )
        residuals -= direction[:, :, None] * (direction[:, None] @ residuals)
    return selected_indices


def _extrapolate_factor(current: np.ndarray, previous: np.ndarray, momentum: np.ndarray) -> np.ndarray:
    """Return `max(current + momentum * (current - previous), 0)`, computed in the buffer of `previous`."""
    np.subtract(current, previous, out=previous)
    previous *= momentum
    previous += current
    return _clip_negative(previous)


def _clip_negative(values: np.ndarray) -> np.ndarray:
    """Set the negative `values` to 0, in place. `np.maximum` is three times as fast with an array as with a scalar."""
    return np.maximum(values, np.zeros_like(values), out=values)


def run_hals(rows: np.ndarray, gram: np.ndarray, targets: np.ndarray, sweep_count: int = 1) -> np.ndarray:
    """Reduce `½ tr(Xᵀ gram X) − tr(targetsᵀ X)` over `X ≥ 0`, where `X` is `rows`, updated in place and returned.

    This is hierarchical alternating least squares (Cichocki and Phan, 2009), which updates one row at a time.
    `rows` and `targets` are batch size × k × columns, and `gram` is batch size × k × k. `sweep_count` is the number of
    passes over the rows. `targets` is overwritten. Padding rows stay zero.
    """
    row_count = rows.shape[1]
    inverse_diagonal = 1 / np.maximum(np.einsum("bii->bi", gram), EPSILON)[:, :, None]
    coupling = (gram * inverse_diagonal * (1 - np.eye(row_count))).astype(rows.dtype)
    targets *= inverse_diagonal.astype(rows.dtype)
    # The views and buffers are created once, because the calls on these small arrays cost more than the arithmetic.
    row_views = list(
        zip(*(stack.swapaxes(0, 1)[:, :, None] for stack in (coupling, targets, rows)), strict=True)
    )
    update, zeros = np.zeros((2, len(rows), 1, rows.shape[2]), rows.dtype)
    for row_coupling, row_targets, row in row_views * sweep_count:
        np.matmul(row_coupling, rows, out=update)
        np.subtract(row_targets, update, out=update)
        np.maximum(update, zeros, out=row)
    return rows


def minimize_on_simplex(
    point: np.ndarray,
    gradient: np.ndarray,
    hessian: Callable[[np.ndarray], np.ndarray],
    step_size: np.ndarray,
    *,
    axis: int,
    step_count: int,
    scale: np.ndarray | float = 1.0,
) -> np.ndarray:
    """Reduce a quadratic over the simplices along `axis`, and return the next step size.

    `point` and `gradient` are updated in place. This is spectral projected gradient (Birgin, Martínez and Raydan,
    2000) with an exact line search, so the error never increases. Coupled simplices share one entry of `step_size`,
    and `scale` multiplies it for each simplex.
    """

    def compute_dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        if step_size.shape[2] == 1:
            return np.vecdot(first.reshape(len(first), 1, 1, -1), second.reshape(len(first), 1, 1, -1))
        return np.einsum("bij,bij->bj", first, second)[:, None]

    for _ in range(step_count):
        direction = gradient * (-step_size * scale)
        direction += point
        _project_onto_simplex(direction, point > 0, axis)
        direction -= point
        hessian_product = hessian(direction)
        curvature = compute_dot(direction, hessian_product)
        has_curvature = curvature > EPSILON
        curvature = np.where(has_curvature, curvature, 1)
        step_length = np.clip(-compute_dot(direction, gradient) / curvature, 0, 1)
        step_size = np.clip(
            np.where(has_curvature, compute_dot(direction, direction / scale) / curvature, step_size),
            1e-6,
            1e6,
        )
        direction *= step_length
        point += direction
        hessian_product *= step_length
        gradient += hessian_product
    return step_size


def _project_onto_simplex(values: np.ndarray, support: np.ndarray, axis: int) -> np.ndarray:
    """Project `values` (a stack of matrices) onto the simplex along `axis`, in place, by Michelot's algorithm.

    It takes few passes if `support`, the initial mask of non-zero entries, is close to that of the solution.
    """
    ones = np.ones((values.shape[axis], 1), values.dtype)

    def sum_along_axis(stack: np.ndarray) -> np.ndarray:
        return stack @ ones if axis == 2 else ones.T @ stack  # several times as fast as `sum`

    values -= values.max(axis, keepdims=True)
    threshold, previous_size = np.full_like(values.take([0], axis), -1), -1
    while True:
        support_mask = support.astype(values.dtype)
        support_sizes = np.maximum(sum_along_axis(support_mask), 1)
        support_mask *= values
        # In exact arithmetic the threshold never decreases. Enforcing that prevents cycles caused by rounding.
        threshold = np.maximum((sum_along_axis(support_mask) - 1) / support_sizes, threshold)
        support = values > threshold
        if previous_size == (previous_size := int(np.count_nonzero(support))):
            break
    values -= threshold
    values /= sum_along_axis(_clip_negative(values))
    return values

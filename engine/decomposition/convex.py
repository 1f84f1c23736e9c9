"""Convex NMF and Convex-Hull NMF on the sketch. Each trend (component) is a basket: a convex combination of items.

`fit_convex_baskets` fits many resamples of one set of stocks together, for the trend model.
`refit_convex_baskets` continues from an earlier solution.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import combinations

import numpy as np

from ..parallel import map_in_threads
from ..progress import ProgressMonitor
from .alternating import AlternatingSolver, minimize_on_simplex, run_hals, select_extreme_rows
from .driver import (
    EPSILON,
    Factors,
    Solver,
    SolverState,
    compute_gram,
    compute_inner_products,
    multiply_stack,
    run_solver,
)
from .multiplicative import MultiplicativeConvexNMF
from .sketch import Sketch, SketchedMatrix

HULL_AXIS_COUNT = 12  # three axes give too few vertices for a close fit
BARRIER_GRADIENT = 1e15  # keeps the padding weights at zero

PROGRESS_STAGE = "Finding the trends"
SHARED_SKETCH_K = 20  # every k up to this uses the same sketch, so a fit does not depend on the other ks
MAX_BATCH_CELLS = 40_000  # batch size × k × stocks; in smaller batches, NumPy's call overhead dominates


def create_convex_solver(data: SketchedMatrix, max_k: int, solver: str, monitor: ProgressMonitor) -> Solver:
    return (
        FastConvexNMF(data.sketch)
        if solver == "fast"
        else MultiplicativeConvexNMF(data.to_scaled(np.float64), data.seed)
    )


def create_hull_solver(data: SketchedMatrix, max_k: int, solver: str, monitor: ProgressMonitor) -> Solver:
    """Create the Convex-Hull NMF solver. `solver` is ignored, because the paper has no multiplicative rule."""
    return FastConvexNMF(data.sketch, find_hull_vertices(data.sketch, max_k, monitor), is_convex_hull=True)


class FastConvexNMF(AlternatingSolver):
    """A solver that minimizes `‖S − H C S‖`, with the rows of `C` on the simplex and `H ≥ 0`.

    `S` is the data (items × observations), `H` the weights (items × k) and `C` the baskets (k × items).

    With `candidate_indices`, `C` uses only those items. With `is_convex_hull`, the rows of `H` also lie on the
    simplex. Thurau et al. (2009) then fit only the vertices of the hull; fitting every item costs little more here,
    and gives a lower error.

    The Gram matrix of the items is never formed. It is approximated by `scores scoresᵀ + diag(noise_variances)`, a
    factor model in which the residual outside the sketch is independent noise.
    """

    second_factor_key = "baskets"
    tolerance = 4e-3

    def __init__(
        self, sketch: Sketch, candidate_indices: np.ndarray | None = None, *, is_convex_hull: bool = False
    ) -> None:
        super().__init__(sketch)
        self.is_convex_hull = is_convex_hull
        self.candidate_indices = slice(None) if candidate_indices is None else candidate_indices
        self.scores = sketch.scores.astype(sketch.dtype)
        self.candidate_scores = self.scores[self.candidate_indices]
        self.noise_variances = sketch.residual_squared_norms[self.candidate_indices].astype(sketch.dtype)

    def extract_factors(self, fit_state: SolverState, k: int) -> Factors:
        weights, baskets = fit_state["weights"][:k].T.astype(np.float64), np.zeros((k, self.scores.shape[-2]))
        baskets[:, self.candidate_indices] = fit_state["baskets"][:k]
        if self.is_convex_hull:
            weights /= weights.sum(axis=1, keepdims=True)
        return Factors(weights, baskets=baskets / baskets.sum(axis=1, keepdims=True))

    def _initialize_factors(self, active_mask: np.ndarray) -> SolverState:
        batch_size, dtype = len(active_mask), self.scores.dtype
        uniform_weights = (active_mask / active_mask.sum(axis=1, keepdims=True)).astype(dtype)
        state = {
            "active_mask": active_mask,
            "baskets": self._initialize_baskets(active_mask),
            "weights": np.repeat(uniform_weights[:, :, None], self.scores.shape[-2], axis=2),
            "basket_step_size": np.ones((batch_size, 1, 1), dtype),
            "weight_step_size": np.ones((batch_size, 1, self.scores.shape[-2]), dtype),
        }
        return state | self._fit_weights(state, step_count=6)

    def _initialize_baskets(self, active_mask: np.ndarray) -> np.ndarray:
        """Return baskets (batch size × largest k × candidates) that each hold one extreme item."""
        baskets = np.zeros((*active_mask.shape, self.candidate_scores.shape[-2]), self.scores.dtype)
        item_indices = select_extreme_rows(self._compute_initialization_scores(), active_mask)
        np.put_along_axis(baskets, item_indices[:, :, None], 1, axis=2)
        return baskets

    def _compute_initialization_scores(self) -> np.ndarray:
        """Return the scores in which to search for extreme rows.

        The k vertices of a simplex span only k − 1 axes around their center, so a constant axis is added for a hull.
        """
        if not self.is_convex_hull:
            return self.candidate_scores
        components = _compute_principal_components(self.candidate_scores)
        return np.insert(components, 0, np.abs(components).max() / 3, axis=1)

    def _update_factors(self, state: SolverState) -> SolverState:
        # Renormalize, because extrapolation moves the factors off their simplices.
        state["baskets"] /= state["baskets"].sum(axis=2, keepdims=True)
        if self.is_convex_hull:
            state["weights"] /= state["weights"].sum(axis=1, keepdims=True)
        return self._fit_baskets(state) | self._fit_weights(state, step_count=2)

    def _fit_baskets(self, state: SolverState) -> SolverState:
        weights, baskets = state["weights"], state["baskets"]
        gram = compute_gram(weights)

        def apply_hessian(direction: np.ndarray) -> np.ndarray:
            return self._multiply_by_candidate_gram(
                gram @ multiply_stack(direction, self.candidate_scores), gram @ direction
            )

        gradient = self._multiply_by_candidate_gram(
            gram @ multiply_stack(baskets, self.candidate_scores) - multiply_stack(weights, self.scores),
            gram @ baskets - weights[:, :, self.candidate_indices],
        )
        # A trend with small weights has a small gradient. Scaling makes it converge as fast as the others.
        gram_diagonal = np.einsum("bii->bi", gram)[:, :, None]
        scale = 1 / (gram_diagonal + 1e-6 * gram_diagonal.max(axis=1, keepdims=True) + EPSILON)
        step_size = minimize_on_simplex(
            baskets, gradient, apply_hessian, state["basket_step_size"], axis=2, step_count=4, scale=scale
        )
        return {"basket_step_size": step_size}

    def _multiply_by_candidate_gram(self, projected: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        """Return the inner products of linear combinations of items with every candidate.

        `projected` holds the scores of the combinations, and `coefficients` their coefficients on the candidates.
        """
        products = multiply_stack(projected, self.candidate_scores.mT)
        products += coefficients * self.noise_variances
        return products

    def _fit_weights(self, state: SolverState, step_count: int) -> SolverState:
        active_mask = state["active_mask"][:, :, None]
        weights = state["weights"]
        step_size = state["weight_step_size"]
        baskets = state["baskets"] * active_mask
        projected = multiply_stack(baskets, self.candidate_scores)
        noise_terms = baskets * self.noise_variances
        gram = compute_gram(projected) + noise_terms @ baskets.transpose(0, 2, 1)
        targets = multiply_stack(projected, self.scores.mT)
        targets[:, :, self.candidate_indices] += noise_terms
        if self.is_convex_hull:
            gradient = np.where(active_mask, gram @ weights - targets, BARRIER_GRADIENT)
            step_size = minimize_on_simplex(
                weights, gradient, gram.__matmul__, step_size, axis=1, step_count=step_count
            )
        else:
            run_hals(weights, gram, targets.copy(), sweep_count=step_count)
        loss = (
            self.sketch.squared_norm
            - 2 * compute_inner_products(weights, targets)
            + compute_inner_products(compute_gram(weights), gram)
        )
        return {"weight_step_size": step_size, "loss": loss}

    def _compute_trend_scores(self, fit_state: SolverState) -> np.ndarray:
        return fit_state["baskets"] @ self.candidate_scores

    def _reset_trend(self, fit_state: SolverState, trend_index: int, item_index: int) -> None:
        nearest_index = np.linalg.norm(self.candidate_scores - self.scores[item_index], axis=1).argmin()
        fit_state["baskets"][trend_index] = np.arange(len(self.candidate_scores)) == nearest_index


def find_hull_vertices(sketch: Sketch, min_count: int, monitor: ProgressMonitor) -> np.ndarray:
    """Return the indices of the hull vertices in every pair of leading principal components (Thurau et al., 2009).

    If there are fewer than `min_count`, the items farthest from the mean are added.
    """
    from scipy.spatial import ConvexHull, QhullError

    centered = _compute_principal_components(sketch.scores)
    components = centered[:, : max(HULL_AXIS_COUNT, min_count)]
    is_vertex = np.zeros(len(centered), dtype=bool)
    # A degenerate hull is a line segment, whose endpoints are the extremes of one component.
    is_vertex[components.argmin(axis=0)] = is_vertex[components.argmax(axis=0)] = True
    for axis_pair in combinations(range(min(HULL_AXIS_COUNT, components.shape[1])), 2):
        monitor.check_cancelled()
        with suppress(QhullError):
            is_vertex[ConvexHull(components[:, axis_pair]).vertices] = True
    distance_order = np.argsort(-np.einsum("ij,ij->i", centered, centered), kind="stable")
    is_vertex[distance_order[~is_vertex[distance_order]][: max(0, min_count - is_vertex.sum())]] = True
    return np.flatnonzero(is_vertex)


def _compute_principal_components(scores: np.ndarray) -> np.ndarray:
    centered = scores - scores.mean(axis=0)
    return centered @ np.linalg.eigh(centered.T @ centered)[1][:, ::-1]


def build_basket_sketch(rows: np.ndarray, max_k: int, seed: int, monitor: ProgressMonitor) -> Sketch:
    """Return the sketch of `rows` (stocks × days) on which `fit_convex_baskets` fits up to `max_k` baskets."""
    return SketchedMatrix(rows, max(max_k, SHARED_SKETCH_K), seed, monitor, dtype=rows.dtype.type).sketch


def fit_convex_baskets(
    sketches: Sequence[Sketch],
    ks: Sequence[int],
    monitor: ProgressMonitor,
    max_iterations: int = FastConvexNMF.max_iterations,
) -> list[np.ndarray]:
    """Return, for each k, the baskets of every sketch (sketches × k × stocks). All sketches have the same stocks."""
    stock_count = len(sketches[0].scores)
    batches = [
        (k, [sketches[index] for index in sketch_indices])
        for k in ks
        for sketch_indices in np.array_split(
            np.arange(len(sketches)),
            min(len(sketches), 1 + len(sketches) * k * stock_count // MAX_BATCH_CELLS),
        )
    ]

    def fit_batch(batch: tuple[int, list[Sketch]]) -> list[np.ndarray | None]:
        k, batch_sketches = batch
        solver = _StackedConvexNMF(batch_sketches, max_iterations)
        max_loss_reductions = solver.sketch.eigenvalues[
            [min(k, len(solver.sketch.eigenvalues)) - 1] * len(batch_sketches)
        ]
        batch_monitor = monitor if batch is batches[0] else monitor.create_silent_monitor()
        return [
            result.factors.baskets
            for result in run_solver(
                solver, [k] * len(batch_sketches), max_loss_reductions, 1, PROGRESS_STAGE, batch_monitor
            )
        ]

    all_baskets = [baskets for batch in map_in_threads(fit_batch, batches) for baskets in batch]
    return [
        np.array(all_baskets[index : index + len(sketches)], np.float32)
        for index in range(0, len(all_baskets), len(sketches))
    ]


def refit_convex_baskets(sketch: Sketch, initial_baskets: np.ndarray, monitor: ProgressMonitor) -> np.ndarray:
    """Return the baskets (k × stocks) to which Convex NMF converges from `initial_baskets`, in the same order.

    The rows of `initial_baskets` need not sum to 1. A row of zeros restarts at a stock that the others explain poorly.
    """
    k = len(initial_baskets)
    max_loss_reductions = sketch.eigenvalues[[min(k, len(sketch.eigenvalues)) - 1]]
    solver = _WarmStartConvexNMF(sketch, initial_baskets)
    [result] = run_solver(solver, [k], max_loss_reductions, 1, PROGRESS_STAGE, monitor)
    assert result.factors.baskets is not None
    return result.factors.baskets


class _WarmStartConvexNMF(FastConvexNMF):
    """A Convex NMF solver for one fit, which starts from `initial_baskets` (k × stocks)."""

    def __init__(self, sketch: Sketch, initial_baskets: np.ndarray) -> None:
        super().__init__(sketch)
        self._initial_baskets = initial_baskets

    def _initialize_baskets(self, active_mask: np.ndarray) -> np.ndarray:
        totals = np.maximum(self._initial_baskets.sum(axis=1, keepdims=True), EPSILON)
        return (self._initial_baskets / totals).astype(self.scores.dtype)[None]

    def initialize_state(self, active_mask: np.ndarray) -> SolverState:
        state = super().initialize_state(active_mask)
        fit_state = {key: stack[0, ...] for key, stack in state.items()}
        self.restart_fit(fit_state, None)
        baskets = fit_state["baskets"]
        baskets[~baskets.any(axis=1)] = 1 / baskets.shape[1]  # an exact fit leaves no stock to restart at
        return state


class _StackedConvexNMF(FastConvexNMF):
    """A Convex NMF solver for a batch of fits that have different sketches and the same k."""

    def __init__(self, sketches: Sequence[Sketch], max_iterations: int) -> None:
        rank = max(sketch.scores.shape[1] for sketch in sketches)
        scores = [np.pad(sketch.scores, ((0, 0), (0, rank - sketch.scores.shape[1]))) for sketch in sketches]
        residual_norms = np.array([sketch.residual_squared_norms[None] for sketch in sketches])
        super().__init__(replace(sketches[0], scores=np.array(scores), residual_squared_norms=residual_norms))
        self.max_iterations = max_iterations

    def update_state(self, state: SolverState) -> SolverState:
        unfinished = slice(-len(state["loss"]), None)  # the driver drops fits from the front
        self.scores = self.candidate_scores = self.scores[unfinished]
        self.noise_variances = self.noise_variances[unfinished]
        return super().update_state(state)

    def restart_fit(self, fit_state: SolverState, previous_fit_state: SolverState | None) -> bool:
        """Never restart. The other fits use other days, and averaging over them compensates for an unused trend."""
        return False

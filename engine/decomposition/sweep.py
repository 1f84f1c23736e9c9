"""Fits each method at every k: `sweep_methods` for an analysis, and `factorize` for any matrix."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, groupby
from pkgutil import resolve_name
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..config import FACTORIZATIONS, FIXED_K_METHODS, METHOD_TITLES, METHODS, SOLVERS, ClusteringConfig
from ..errors import TrendtuiError
from ..parallel import map_in_threads
from ..progress import NULL_MONITOR, Progress, ProgressMonitor
from .baselines import BaselineInput
from .convex import FastConvexNMF
from .driver import Solver, SolverResult, run_solver
from .fit_result import (
    LARGE_ROW_COUNT,
    Decomposition,
    build_decomposition_from_labels,
    compute_reconstruction_error,
)
from .label_arrays import assign_by_max_weight
from .projection import project_onto_trends
from .sketch import SketchedMatrix, sample_row_indices

BATCH_K_BOUNDARIES = (8, 14, 20, 30)  # the ks between two boundaries run as one batch, padded to its largest
SAMPLE_ROW_COUNT = 5_000  # rows on which the trends are fitted if a table exceeds `LARGE_ROW_COUNT`
# The size of the row sample from which C-NMF builds the baskets of a long table.
MIN_BASKET_CANDIDATES, BASKET_CANDIDATES_PER_COLUMN = 400, 6
PROJECTION_TOLERANCE = 3e-3  # for the weights of unsampled rows; sufficient to identify the largest weight

# Matches 2024-01-31, 2024-01, 31/01/2024 and 20240131, optionally followed by a time.
_DATE_PATTERN = re.compile(
    r"((19|20)\d\d([-/.]\d\d?([-/.]\d\d?)?|[01]\d[0-3]\d)|\d\d?[-/.]\d\d?[-/.](\d\d){1,2})([ T].*)?"
)


def factorize(
    matrix: ArrayLike,
    method: str = "nmf",
    ks: Iterable[int] | int = range(3, 9),
    seed: int = 0,
    *,
    solver: str = "fast",
    monitor: ProgressMonitor = NULL_MONITOR,
) -> list[Decomposition]:
    """Factorize `matrix` (items × observations, not preprocessed) once for each k, in the order of `ks`.

    For a DataFrame, the weights, trends, labels and baskets of each fit are pandas objects with its labels. If its
    index holds dates, its columns are the items. `method` is nmf, cnmf, chnmf, kmeans, ward or dbscan; dbscan selects
    its own k and returns one fit. `solver` is fast or multiplicative.
    """
    requested_ks = list(ks) if isinstance(ks, Iterable) else [ks]
    if not requested_ks or not all(isinstance(k, int | np.integer) for k in requested_ks):
        raise TrendtuiError(f"ks must be one or more integers, got {requested_ks}.")
    if method not in METHODS:
        raise TrendtuiError(f"Unknown method {method!r}. Expected one of: {', '.join(METHODS)}.")
    if solver not in SOLVERS:
        raise TrendtuiError(f"Unknown solver {solver!r}. Expected one of: {', '.join(SOLVERS)}.")
    frame = orient_items_as_rows(matrix) if isinstance(matrix, pd.DataFrame) else None
    data = SketchedMatrix(matrix if frame is None else frame.to_numpy(), max(requested_ks), seed, monitor)
    fits_by_k = {
        fit.k: fit
        for fit in _sweep_method(data, method, sorted(set(map(int, requested_ks))), solver, monitor)
    }
    fits = list(fits_by_k.values()) if method in FIXED_K_METHODS else [fits_by_k[k] for k in requested_ks]
    return fits if frame is None else [attach_frame_labels(fit, frame) for fit in fits]


def sweep_methods(
    matrix: np.ndarray, settings: ClusteringConfig, *, is_time_series: bool, monitor: ProgressMonitor
) -> Iterator[Decomposition]:
    """Yield the fit of every method in `settings` at each k, sharing one sketch.

    Fast solvers run in parallel, and the first unfinished method reports progress. The slower multiplicative solvers
    run sequentially, so that each fit can be displayed as soon as it finishes.
    """
    data = SketchedMatrix(matrix, max(settings.ks), settings.seed, monitor)
    pending_methods = list(settings.methods)

    def iter_fits(method: str, method_monitor: ProgressMonitor) -> Iterator[Decomposition]:
        if method not in FACTORIZATIONS:
            return _sweep_baseline(
                data, method, settings.ks, method_monitor, is_only_method=len(settings.methods) == 1
            )
        if is_time_series and settings.preset == "paper" and method != "nmf":
            return _sweep_transposed(data, method, settings.ks, settings.solver, method_monitor)
        if not is_time_series and settings.solver == "fast":
            return _sweep_table(data, method, settings.ks, method_monitor)
        return _sweep_method(data, method, settings.ks, settings.solver, method_monitor)

    def collect_fits(method: str) -> list[Decomposition]:
        def forward_progress(progress: Progress) -> None:
            if method == pending_methods[0]:
                monitor.report_progress(progress.stage, progress.completed, progress.total, progress.curves)

        fits = list(iter_fits(method, ProgressMonitor(forward_progress, monitor.check_cancelled)))
        pending_methods.remove(method)
        return fits

    if settings.solver == "fast" and len(settings.methods) > 1:
        yield from chain.from_iterable(map_in_threads(collect_fits, settings.methods))
    else:
        yield from chain.from_iterable(iter_fits(method, monitor) for method in settings.methods)


def _sweep_method(
    data: SketchedMatrix, method: str, ks: Sequence[int], solver: str, monitor: ProgressMonitor
) -> Iterator[Decomposition]:
    """Return an iterator that yields the fit for each k as it finishes."""
    item_count = len(data.matrix)
    if method not in FIXED_K_METHODS and not 1 <= min(ks) <= max(ks) <= item_count:
        invalid_k = min(ks) if min(ks) < 1 else max(ks)
        raise TrendtuiError(f"k must be between 1 and the item count ({item_count}), got {invalid_k}.")
    if method not in FACTORIZATIONS:
        return _sweep_baseline(data, method, ks, monitor, is_only_method=True)
    return _run_solver_batches(
        data, method, ks, _resolve_entry_point(method)(data, max(ks), solver, monitor), monitor
    )


def _run_solver_batches(
    data: SketchedMatrix, method: str, ks: Sequence[int], solver: Solver, monitor: ProgressMonitor
) -> Iterator[Decomposition]:
    sketch = data.nonnegative_sketch if method == "nmf" else data.sketch
    for _, batch_ks in groupby(ks, key=lambda k: bisect_left(BATCH_K_BOUNDARIES, k)):
        batch = list(batch_ks)
        max_loss_reductions = sketch.eigenvalues[np.minimum(batch, len(sketch.eigenvalues)) - 1]
        for solver_result in run_solver(
            solver, batch, max_loss_reductions, data.scale, METHOD_TITLES[method], monitor
        ):
            yield _build_decomposition(data, method, solver_result)


def _sweep_transposed(
    data: SketchedMatrix, method: str, ks: Sequence[int], solver: str, monitor: ProgressMonitor
) -> Iterator[Decomposition]:
    """Yield the transposed convex factorization of `preset="paper"`, `S ≈ (S C) W`, with days as the points.

    See Pazienza et al., "Clustering underlying stock trends via non-negative matrix factorization".
    """
    for fit in _sweep_method(
        SketchedMatrix(data.matrix.T, max(ks), data.seed, monitor), method, ks, solver, monitor
    ):
        weights = fit.trends.T
        yield replace(fit, weights=weights, trends=fit.weights.T, labels=weights.argmax(axis=1), baskets=None)


def _sweep_table(
    data: SketchedMatrix, method: str, ks: Sequence[int], monitor: ProgressMonitor
) -> Iterator[Decomposition]:
    """Yield fits of a table of centered features, sampling rows so that the cost barely grows with their number."""
    (row_count, column_count), rng = data.matrix.shape, np.random.default_rng(data.seed)
    if row_count > LARGE_ROW_COUNT:
        sample_indices = sample_row_indices(row_count, SAMPLE_ROW_COUNT, rng)
        for fit in _sweep_table(
            SketchedMatrix(data.matrix[sample_indices], max(ks), data.seed), method, ks, monitor
        ):
            yield _extend_to_all_rows(data, fit, sample_indices, monitor)
    elif method == "cnmf" and row_count > 2 * (
        candidate_count := max(MIN_BASKET_CANDIDATES, BASKET_CANDIDATES_PER_COLUMN * column_count)
    ):
        # The rows surround the origin, so convex combinations of a sample cover every direction.
        yield from _run_solver_batches(
            data,
            method,
            ks,
            FastConvexNMF(data.sketch, sample_row_indices(row_count, candidate_count, rng)),
            monitor,
        )
    else:
        yield from _sweep_method(data, method, ks, "fast", monitor)


def _extend_to_all_rows(
    data: SketchedMatrix, fit: Decomposition, sample_indices: np.ndarray, monitor: ProgressMonitor
) -> Decomposition:
    """Extend `fit`, which covers only the rows `sample_indices`, by projecting every row onto its trends."""
    weights = project_onto_trends(fit, data.matrix, tolerance=PROJECTION_TOLERANCE, monitor=monitor)
    error, baskets = compute_reconstruction_error(data.matrix, weights, fit.trends, data.squared_norm), None
    if fit.baskets is not None:
        baskets = np.zeros((fit.k, len(weights)), np.float32)
        baskets[:, sample_indices] = fit.baskets
    history = _shift_error_history(fit.history * np.sqrt(len(weights) / len(sample_indices)), error)
    return replace(
        fit,
        weights=weights.astype(np.float32),
        labels=assign_by_max_weight(weights),
        error=error,
        history=history,
        baskets=baskets,
    )


def add_projected_rows(
    fit: Decomposition, matrix: np.ndarray, fitted_indices: np.ndarray, monitor: ProgressMonitor
) -> Decomposition:
    """Return `fit`, which covers the rows `fitted_indices` of `matrix`, with the other rows projected onto its trends.

    The fitted rows keep their weights and labels, and the other rows are in no basket.
    """
    other_indices = np.setdiff1d(np.arange(len(matrix)), fitted_indices)
    weights, labels = np.zeros((len(matrix), len(fit.trends))), np.full(len(matrix), -1)
    weights[fitted_indices], labels[fitted_indices] = fit.weights, fit.labels
    if len(fit.trends):  # DBSCAN may find no cluster
        # In the paper's transposed form of CH-NMF, which has no baskets, a row's weights need not sum to 1.
        method = "cnmf" if fit.method == "chnmf" and fit.baskets is None else fit.method
        weights[other_indices] = project_onto_trends(
            replace(fit, method=method), matrix[other_indices], monitor=monitor
        )
        labels[other_indices] = assign_by_max_weight(weights[other_indices])
    error, baskets = compute_reconstruction_error(matrix, weights, fit.trends), None
    if fit.baskets is not None:
        baskets = np.zeros((fit.k, len(matrix)), fit.baskets.dtype)
        baskets[:, fitted_indices] = fit.baskets
    history = _shift_error_history(fit.history, error)
    return replace(fit, weights=weights, labels=labels, error=error, history=history, baskets=baskets)


def _resolve_entry_point(method: str) -> Any:
    return resolve_name(f"{__package__}.{METHODS[method].entry_point}")


def _build_decomposition(data: SketchedMatrix, method: str, solver_result: SolverResult) -> Decomposition:
    """Convert `solver_result` to the units of the matrix, and compute its error on the full matrix."""
    weights, trends, baskets = solver_result.factors
    weights, split_trends = weights.astype(np.float64), None
    if trends is None:
        assert baskets is not None
        trends = baskets @ data.matrix
    else:
        solver_trends = trends.astype(np.float64)
        trends = np.subtract(*np.hsplit(solver_trends, 2)) if data.is_signed else solver_trends
        # The scale between weights and trends is arbitrary. Trends of equal norm make the weights comparable.
        norms = np.linalg.norm(trends, axis=1)
        scale = (data.scale / np.where(norms > 0, norms, 1))[:, None]
        weights, trends = weights * norms, trends * scale
        split_trends = solver_trends * scale if data.is_signed else None
    error = compute_reconstruction_error(data.matrix, weights, trends, data.squared_norm)
    labels = assign_by_max_weight(weights)
    history = _shift_error_history(solver_result.history, error)
    return Decomposition(
        method,
        solver_result.k,
        weights,
        trends,
        labels,
        error,
        history,
        solver_result.converged,
        baskets,
        split_trends,
    )


def _shift_error_history(history: np.ndarray, final_error: float) -> np.ndarray:
    """Shift the squared errors in `history` by a constant, so that it ends at `final_error`.

    A solver's errors are offset from the true ones, because it fits the sketch or, for NMF, the matrix split by sign.
    """
    return np.sqrt(history**2 - history[-1] ** 2 + final_error**2)


def _sweep_baseline(
    data: SketchedMatrix, method: str, ks: Sequence[int], monitor: ProgressMonitor, *, is_only_method: bool
) -> Iterator[Decomposition]:
    monitor.report_progress(METHOD_TITLES[method], 0, len(ks))
    for completed_count, partition in enumerate(
        _resolve_entry_point(method)(
            BaselineInput.from_matrix(data, is_only_method=is_only_method), ks, monitor
        ),
        start=1,
    ):
        monitor.report_progress(METHOD_TITLES[method], completed_count, len(ks))
        fit = build_decomposition_from_labels(data.matrix, method, partition.labels, partition.k)
        yield replace(fit, history=fit.history.repeat(partition.iterations), converged=partition.converged)


def orient_items_as_rows(frame: pd.DataFrame) -> pd.DataFrame:
    """Return `frame`, transposed if only its index holds dates, because dates are always observations."""
    return frame.T if _is_date_index(frame.index) and not _is_date_index(frame.columns) else frame


def _is_date_index(index: pd.Index) -> bool:
    if index.inferred_type in ("datetime64", "datetime", "date", "period"):
        return True
    return all(_DATE_PATTERN.fullmatch(str(label)) for label in index)


def attach_frame_labels(fit: Decomposition, frame: pd.DataFrame) -> Decomposition:
    """Return `fit` with its arrays replaced by pandas objects that carry the labels of `frame`."""
    trend_index = pd.RangeIndex(fit.k, name="trend")
    labeled_fields: dict[str, Any] = {
        "weights": pd.DataFrame(fit.weights, frame.index, trend_index),
        "trends": pd.DataFrame(fit.trends, trend_index, frame.columns),
        "labels": pd.Series(fit.labels, frame.index, name="label"),
        "baskets": None if fit.baskets is None else pd.DataFrame(fit.baskets, trend_index, frame.index),
    }
    return replace(fit, **labeled_fields)

"""Compares two periods of a table under the earlier model: moved rows, drifted clusters and the largest changes.

A row has moved if it covered a substantial fraction of the distance to another centroid, and noise cannot explain
that step. Any other shift across a boundary is not a move.
"""

from dataclasses import replace

import numpy as np

from ..analysis import Analysis
from ..clustering import CentroidModel
from ..decomposition import Decomposition, build_decomposition_from_labels
from ..preprocessing import RobustScale, select_items
from ..progress import ProgressMonitor
from .compatibility import check_required_columns, extract_model_features, get_member_features
from .item_alignment import ItemAlignment
from .monitoring_results import ClusterMove, FeatureChange, LargeChange, TransferredClusters
from .move_significance import detect_changes_above_noise
from .reason_codes import drop_minor_weights, select_top_columns

# A table that lacks a larger fraction of the model's columns is assumed to be the wrong file.
MAX_MISSING_COLUMN_FRACTION = 0.5
MIN_MOVE_FRACTION = 0.25  # of the distance between two centroids; a shorter shift is not a move
# Becoming or ceasing to be unassigned is a move only if the squared distance to the nearest centroid, in either
# period, is this multiple of the threshold beyond which the model leaves a row unassigned.
MIN_OUTLIER_DISTANCE = 2.0
# In `RobustScale` units on an arcsinh scale. A large change is listed, and an extreme one is always significant.
LARGE_CHANGE_THRESHOLD, EXTREME_CHANGE_THRESHOLD = 0.5, 3.0
NOISE_MULTIPLIER = 6.0  # a large change is significant at this multiple of the 90th percentile of changes
# A cluster has drifted in a column if its mean score shifted by this many standard deviations, and standard errors.
MIN_DRIFT_EFFECT_SIZE, SIGNIFICANT_Z = 0.5, 4.0


def apply_model_to_rows(
    model: CentroidModel,
    earlier: Analysis,
    fit: Decomposition,
    later: Analysis,
    alignment: ItemAlignment,
    monitor: ProgressMonitor,
) -> TransferredClusters:
    """Assign the later rows to the clusters of `fit`, without refitting. Emptied clusters get a prior of zero."""
    k = len(fit.trends)
    check_required_columns(model.scaling.columns, later.dataset, MAX_MISSING_COLUMN_FRACTION)
    all_before = get_member_features(model.scaling, earlier).copy()
    all_after, diagnostics = extract_model_features(
        model.scaling, select_items(later.dataset, later.preprocessed.items)
    )
    all_before[:, np.isnan(all_after).all(axis=0)] = np.nan  # a removed column must not count as a change
    earlier_prediction = model.predict(all_before, monitor)
    later_prediction = model.predict(all_after, monitor)
    before = all_before[alignment.earlier_indices]
    after = all_after[alignment.later_indices]
    saved_labels = fit.labels[alignment.earlier_indices]
    labels = alignment.resolve_later_labels(fit.labels, earlier_prediction.labels, later_prediction.labels)
    magnitudes = _compute_change_magnitudes(before, after, RobustScale.from_values(all_before))
    # Noise takes a few rows just across the outlier threshold, in either direction. Those are not moves.
    max_distances = np.maximum(
        earlier_prediction.relative_distances[alignment.earlier_indices],
        later_prediction.relative_distances[alignment.later_indices],
    )
    is_marginal = (np.minimum(saved_labels, labels[alignment.later_indices]) < 0) & (
        max_distances < MIN_OUTLIER_DISTANCE
    )
    is_significant = _is_significant_change(magnitudes.max(axis=1))
    move_targets = np.where(is_marginal & ~is_significant, saved_labels, labels[alignment.later_indices])
    items = np.array(later.preprocessed.items)[alignment.later_indices]
    return TransferredClusters(
        fit=build_decomposition_from_labels(
            later.preprocessed.matrix, fit.method, labels, k, later_prediction.probabilities
        ),
        moves=_find_moves(model, items, before, after, saved_labels, move_targets, is_significant),
        earlier_explained_variance_ratio=_compute_explained_variance_ratio(model, all_before),
        later_explained_variance_ratio=_compute_explained_variance_ratio(model, all_after),
        drift=_detect_drift(
            model, before, after, np.where(saved_labels == labels[alignment.later_indices], saved_labels, -1)
        ),
        largest_changes=_find_largest_changes(model, items, before, after, magnitudes),
        unchanged_count=int(np.isclose(before, after, rtol=0, atol=0, equal_nan=True).all(axis=1).sum()),
        model=replace(model, log_priors=np.where(np.isin(np.arange(k), labels), model.log_priors, -np.inf)),
        diagnostics=tuple(diagnostics),
    )


def _find_moves(
    model: CentroidModel,
    items: np.ndarray,
    before: np.ndarray,
    after: np.ndarray,
    earlier_labels: np.ndarray,
    later_labels: np.ndarray,
    is_significant: np.ndarray,
) -> list[ClusterMove]:
    """Return the rows whose label changed through a substantial shift, the longest first. Label -1 is included."""
    rows = np.flatnonzero(earlier_labels != later_labels)
    is_above_noise = detect_changes_above_noise(model, before, after, earlier_labels, later_labels)
    before = before[rows]
    after = after[rows]
    earlier_labels = earlier_labels[rows]
    later_labels = later_labels[rows]
    # A value that is observed in only one period counts as unchanged.
    shifts = np.nan_to_num(model.scaling(after) - model.scaling(before))
    directions = model.centroids[later_labels] - model.centroids[earlier_labels]
    weighted = directions * model.metric if model.metric.ndim == 1 else directions @ model.metric
    weights = shifts * weighted / np.maximum(np.sum(directions * weighted, axis=1, keepdims=True), 1e-12)
    is_unassigned = (earlier_labels < 0) | (later_labels < 0)
    weights[is_unassigned] = np.abs(shifts[is_unassigned])
    move_fractions = weights.sum(axis=1)
    columns, names = _select_leading_columns(weights), items[rows].tolist()
    return [
        ClusterMove(
            names[index],
            int(earlier_labels[index]),
            int(later_labels[index]),
            _build_feature_changes(model, columns[index], before[index], after[index]),
        )
        for index in np.lexsort((-move_fractions, is_unassigned))
        if (move_fractions[index] >= MIN_MOVE_FRACTION and is_above_noise[rows[index]])
        or is_significant[rows[index]]
    ]


def _compute_change_magnitudes(
    before: np.ndarray, after: np.ndarray, robust_scale: RobustScale
) -> np.ndarray:
    """Return the magnitude of each change (rows × columns), measured on unscaled values because scores are clipped."""
    earlier_scores, later_scores = (
        np.arcsinh(robust_scale.compute_deviations(values).clip(-1e30, 1e30)) for values in (before, after)
    )
    return np.nan_to_num(np.abs(later_scores - earlier_scores))


def _is_significant_change(magnitudes: np.ndarray) -> np.ndarray:
    """Return a mask of the rows whose largest change exceeds this period's noise, so that any new label is a move."""
    noise_level = np.quantile(magnitudes, 0.9) if len(magnitudes) else 0.0
    return magnitudes >= np.clip(
        NOISE_MULTIPLIER * noise_level, LARGE_CHANGE_THRESHOLD, EXTREME_CHANGE_THRESHOLD
    )


def _find_largest_changes(
    model: CentroidModel, items: np.ndarray, before: np.ndarray, after: np.ndarray, magnitudes: np.ndarray
) -> list[LargeChange]:
    """Return the rows with a large change, the largest first, whether or not their label changed."""
    rows = np.flatnonzero(magnitudes.max(axis=1) >= LARGE_CHANGE_THRESHOLD)
    rows = rows[np.argsort(-np.linalg.norm(magnitudes[rows], axis=1), kind="stable")]
    return [
        LargeChange(str(items[row]), _build_feature_changes(model, columns, before[row], after[row]))
        for row, columns in zip(rows, _select_leading_columns(magnitudes[rows]), strict=True)
    ]


def _detect_drift(
    model: CentroidModel, before: np.ndarray, after: np.ndarray, labels: np.ndarray
) -> dict[int, tuple[FeatureChange, ...]]:
    """Return, by label, the medians of the columns that shifted significantly among the members in both periods."""
    earlier_scores, later_scores = (np.ma.masked_invalid(model.scaling(values)) for values in (before, after))
    drift = {}
    for label in np.unique(labels[labels >= 0]).tolist():
        is_member = labels == label
        pooled_std = (
            np.sqrt((earlier_scores[is_member].var(axis=0) + later_scores[is_member].var(axis=0)) / 2) + 1e-6
        )
        effect_sizes = np.ma.filled(
            np.abs(later_scores[is_member].mean(axis=0) - earlier_scores[is_member].mean(axis=0))
            / pooled_std,
            0,
        )
        observed_counts = (later_scores[is_member] - earlier_scores[is_member]).count(axis=0)
        min_effect_sizes = np.maximum(
            MIN_DRIFT_EFFECT_SIZE, SIGNIFICANT_Z * np.sqrt(2 / np.maximum(observed_counts - 2, 1e-9))
        )
        columns = select_top_columns(np.where(effect_sizes >= min_effect_sizes, effect_sizes, 0)[None])[0]
        if columns[0] >= 0:
            medians = (
                np.ma.median(np.ma.masked_invalid(values[is_member]), axis=0) for values in (before, after)
            )
            drift[label] = _build_feature_changes(model, columns, *medians)
    return drift


def _compute_explained_variance_ratio(model: CentroidModel, values: np.ndarray) -> float:
    """Return the fraction of the variance of the rows that their nearest centroids explain."""
    scores = model.scaling(values)
    mean_scores = np.ma.masked_invalid(scores).mean(axis=0).filled(0)
    residual_sum = model.compute_squared_distances(scores)[:, np.isfinite(model.log_priors)].min(axis=1).sum()
    return float(
        max(
            0, 1 - residual_sum / max(model.compute_squared_distances(scores, mean_scores[None]).sum(), 1e-12)
        )
    )


def _select_leading_columns(weights: np.ndarray) -> np.ndarray:
    """Return the column indices of each row's major `weights` (rows × `MAX_REASONS`), padded with -1."""
    return select_top_columns(drop_minor_weights(weights))


def _build_feature_changes(
    model: CentroidModel, column_indices: np.ndarray, before: np.ndarray, after: np.ndarray
) -> tuple[FeatureChange, ...]:
    return tuple(
        FeatureChange(model.scaling.columns[index], float(before[index]), float(after[index]))
        for index in column_indices
        if index >= 0
    )

"""Scores the rows of a table by how poorly they fit their cluster.

A table's extreme values, which may be data errors, are listed separately and excluded from the scores.
The outlier kinds are "fits no group" (unassigned), "odd value" (univariate) and "mixed profile" (multivariate).
"""

import numpy as np

from ..analysis import Analysis
from ..cache import memoize_on_owner
from ..clustering import CentroidModel
from ..decomposition import Decomposition
from ..preprocessing import Features, RobustScale
from ..progress import ProgressMonitor
from .compatibility import get_member_features
from .monitoring_results import Outlier
from .reason_codes import Reason, compute_cluster_medians, drop_minor_weights, select_top_reasons

# A score is 1 where a log distance exceeds the median by this multiple of the gap between the median and the 90th
# percentile: for the entire row, and for its worst value. In Gaussian clusters, about 1 row in 100 reaches that.
ROW_SPREAD_MULTIPLIER, VALUE_SPREAD_MULTIPLIER = 2.2, 3.0
MIN_LOG_SPREAD = 0.1  # the lower bound on that gap, for tables whose rows are nearly identical


def score_row_outliers(
    model: CentroidModel, analysis: Analysis, fit: Decomposition, monitor: ProgressMonitor
) -> list[Outlier]:
    """Score each row by the maximum of three criteria: its distance, its largest residual and its largest deviation."""
    values = get_member_features(model.scaling, analysis)
    robust_scale = RobustScale.from_values(values)
    plausible_values = np.where(robust_scale.compute_extremeness(values) > 0, np.nan, values)
    scores = model.scaling(plausible_values)
    labels = np.where(fit.labels >= 0, fit.labels, model.compute_logits(scores).argmax(axis=1))
    residuals, distances = model.compute_residuals(scores, labels)
    # Scaling clips the tails of a column, so deviations are measured on the unscaled values.
    residuals = np.abs(residuals)
    robust_distances = np.nan_to_num(np.abs(robust_scale.compute_deviations(plausible_values)))
    distance_scores = _compute_outlier_scores(
        distances / np.maximum((~np.isnan(plausible_values)).sum(axis=1), 1), ROW_SPREAD_MULTIPLIER
    )
    residual_scores, tail_scores = (
        _compute_outlier_scores(magnitudes.max(axis=1), VALUE_SPREAD_MULTIPLIER)
        for magnitudes in (residuals, robust_distances)
    )
    outlier_scores = np.max([distance_scores, residual_scores, tail_scores], axis=0)
    is_unassigned = fit.labels < 0
    if is_unassigned.any():  # a row that is unassigned only because of an extreme value counts as assigned
        is_unassigned[is_unassigned] = model.predict(plausible_values[is_unassigned], monitor).labels < 0
    kinds = np.select(
        [is_unassigned, outlier_scores < 1, distance_scores < outlier_scores],
        ["fits no group", "", "odd value"],
        "mixed profile",
    )
    # A reason is displayed next to its cluster's median, so it needs both a large deviation and a large residual.
    centroid_distances = np.nan_to_num(np.abs(scores - model.centroids[labels]))
    weights = drop_minor_weights(residuals * centroid_distances)
    is_tail_outlier = tail_scores == outlier_scores
    # The value that determined the score is the first reason.
    weights[is_tail_outlier, robust_distances[is_tail_outlier].argmax(axis=1)] = np.inf
    outlier_scores[is_unassigned] = outlier_scores[is_unassigned].clip(min=1)
    medians = compute_cluster_medians(values, labels, len(fit.trends))
    reasons = select_top_reasons(model.scaling.columns, weights, values, medians, labels)
    records = zip(
        analysis.preprocessed.items, fit.labels.tolist(), outlier_scores.tolist(), kinds.tolist(), strict=True
    )
    return [Outlier(*record, reasons(row)) for row, record in enumerate(records)]


def find_extreme_values(analysis: Analysis) -> dict[int, tuple[Reason, ...]]:
    """Return, by row index, the extreme values with their column medians, the most extreme first."""
    return _compute_extreme_values(analysis.preprocessed.features)


@memoize_on_owner
def _compute_extreme_values(features: Features) -> dict[int, tuple[Reason, ...]]:
    values = features.raw[:, : features.numeric_count]
    robust_scale = RobustScale.from_values(values)
    extremeness, reasons_by_row = robust_scale.compute_extremeness(values), dict[int, tuple[Reason, ...]]()
    cells = np.argwhere(extremeness)
    for row, column in cells[np.argsort(-extremeness[extremeness > 0], kind="stable")].tolist():
        reason = Reason(
            features.names[column], float(values[row, column]), float(robust_scale.medians[column])
        )
        reasons_by_row[row] = (*reasons_by_row.get(row, ()), reason)
    return reasons_by_row


def _compute_outlier_scores(magnitudes: np.ndarray, spread_multiplier: float) -> np.ndarray:
    """Return a robust z-score of each log magnitude: 0 at the median, and 1 at the outlier threshold."""
    log_magnitudes = np.log(magnitudes.clip(0.05, 1e30))  # duplicate rows have a distance of 0
    log_median, log_p90 = np.quantile(log_magnitudes, [0.5, 0.9], method="lower")
    return (log_magnitudes - log_median) / (spread_multiplier * max(log_p90 - log_median, MIN_LOG_SPREAD))

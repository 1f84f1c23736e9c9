"""Scores stocks as outliers: a low R², a structural break in their loadings, or a mismatch with their sector."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..analysis import Analysis, require_panel
from ..clustering import MIN_RETURN_COUNT, TrendModel
from ..decomposition import Decomposition, take_by_label
from ..errors import TrendtuiError
from ..messages import Message
from ..progress import ProgressMonitor
from .change_points import MIN_CHANGE_POINT_Z, ChangePoints, get_change_points
from .monitoring_results import Outlier
from .reason_codes import R_SQUARED_STATISTIC, ModelStatistic, Reason, compute_cluster_medians
from .stock_assignment import list_cluster_statistics

SECTOR_MISMATCH_KIND = "strays from its sector"
SIGNIFICANT_Z = 4.0  # standard errors, which is high because every stock is tested
# The fraction of its loading that a stock must lose. Real loadings normally fluctuate by less.
MIN_LOADING_LOSS_FRACTION = 0.6
# A sector has a majority cluster if that holds this fraction of its stocks, and at least this many.
MIN_SECTOR_FRACTION, MIN_SECTOR_SIZE = 0.6, 4
MAX_PERSISTENT_SCORE = 1.2  # a stock that has always fitted poorly ranks below a clear structural break


class OutlierCriterion(NamedTuple):
    """The scores of every stock under one criterion: about 0 for a typical stock, and 1 or more for an outlier."""

    get_kind: Callable[[int], str]  # takes a row index
    scores: np.ndarray
    get_reasons: Callable[[int], tuple[Reason, ...]]  # takes a row index


def score_stock_outliers(
    model: TrendModel, analysis: Analysis, fit: Decomposition, monitor: ProgressMonitor
) -> list[Outlier]:
    panel = require_panel(analysis)
    if len(panel.dates) <= MIN_RETURN_COUNT:
        raise TrendtuiError(
            Message(
                "The window holds {price_count} prices, and misfits need more than {min_count}. "
                "Widen --from and --to, or open a longer history.",
                price_count=len(panel.dates),
                min_count=MIN_RETURN_COUNT,
            )
        )
    statistics = list_cluster_statistics(analysis, fit)
    criteria = [
        _score_low_r_squared(model),
        _score_sector_mismatch(model, fit.labels, analysis.preprocessed.sectors, statistics),
    ]
    if len(panel.dates) > 2 * MIN_RETURN_COUNT:
        criteria.append(
            _score_structural_break(get_change_points(analysis, fit, monitor), panel.dates, statistics)
        )
    outliers = []
    for row, criterion_index in enumerate(np.argmax([criterion.scores for criterion in criteria], axis=0)):
        get_kind, scores, get_reasons = criteria[criterion_index]
        item, label, score = panel.items[row], int(fit.labels[row]), float(scores[row])
        outliers.append(Outlier(item, label, score, get_kind(row) if score >= 1 else "", get_reasons(row)))
    return outliers


def _score_low_r_squared(model: TrendModel) -> OutlierCriterion:
    r_squared = model.member_loadings.r_squared
    median_r_squared = float(np.median(model.member_loadings.r_squared))
    scores = (median_r_squared - r_squared) / max(
        median_r_squared - model.member_loadings.min_r_squared, 1e-9
    )
    return OutlierCriterion(
        lambda row: "follows no trend",
        _compress_scores(scores),
        lambda row: (Reason.from_statistic(R_SQUARED_STATISTIC, r_squared[row], median_r_squared),),
    )


def _score_sector_mismatch(
    model: TrendModel, labels: np.ndarray, sectors: list[str] | None, statistics: tuple[ModelStatistic, ...]
) -> OutlierCriterion:
    """Score stocks whose top trend differs from their sector's majority cluster or, without one, from their label."""
    loadings, sectors = model.member_loadings, sectors or [""] * len(labels)
    majority_labels = _find_majority_clusters(sectors, labels)
    expected_labels = np.array(
        [majority_labels.get(sector, label) for sector, label in zip(sectors, labels, strict=True)]
    )
    top_labels, weights = loadings.labels, loadings.membership_weights
    difference, standard_error = model.compute_loading_difference(loadings, top_labels, expected_labels)
    # Many stocks load on two trends, so a mismatch also requires a small weight on the expected trend.
    loss_fractions = 1 - take_by_label(weights, expected_labels) / np.maximum(
        take_by_label(weights, top_labels), 1e-9
    )
    scores = np.minimum(
        difference / standard_error / SIGNIFICANT_Z, loss_fractions / MIN_LOADING_LOSS_FRACTION
    )
    # A trend within the sector, such as Airlines within Industrials, is not a mismatch.
    same_sector_counts = pd.Series(sectors).groupby([top_labels, sectors]).transform("size").to_numpy()
    is_majority = same_sector_counts / np.bincount(top_labels + 1)[top_labels + 1] > MIN_SECTOR_FRACTION
    is_subsector = np.array([sector in majority_labels for sector in sectors]) & is_majority
    median_weights = compute_cluster_medians(weights, top_labels, len(statistics)).diagonal()
    return OutlierCriterion(
        lambda row: SECTOR_MISMATCH_KIND if sectors[row] in majority_labels else "follows another group",
        np.where(
            (top_labels != expected_labels) & (top_labels >= 0) & (expected_labels >= 0) & ~is_subsector,
            _compress_scores(scores),
            -np.inf,
        ),
        lambda row: tuple(
            Reason.from_statistic(statistics[label], weights[row, label], median_weights[label])
            for label in (top_labels[row], expected_labels[row])
        ),
    )


def _score_structural_break(
    change_points: ChangePoints, dates: np.ndarray, statistics: tuple[ModelStatistic, ...]
) -> OutlierCriterion:
    """Score each stock for losing, at its change point, most of its loading on the trend that it followed before."""
    earlier_labels, later_labels = change_points.before.labels, change_points.after.labels
    (loadings_before, error_before), (loadings_after, error_after) = (
        change_points.model.compute_loading_difference(loadings, earlier_labels)
        for loadings in (change_points.before, change_points.after)
    )
    significance = (
        (loadings_before - loadings_after) / np.hypot(error_before, error_after) / MIN_CHANGE_POINT_Z
    )
    loss_scores = (1 - loadings_after / np.maximum(loadings_before, 1e-9)) / MIN_LOADING_LOSS_FRACTION
    scores = np.where(loss_scores >= 1, significance, np.minimum(loss_scores, significance))
    weights_before = change_points.before.membership_weights
    weights_after = change_points.after.membership_weights
    medians_before = compute_cluster_medians(weights_before, earlier_labels, len(statistics)).diagonal()
    medians_after = compute_cluster_medians(weights_after, later_labels, len(statistics)).diagonal()

    def get_reasons(row: int) -> tuple[Reason, ...]:
        old_label, new_label = earlier_labels[row], later_labels[row]
        break_date = dates[change_points.date_indices[row]].item()
        later_reasons = [
            Reason.from_statistic(
                statistics[label]._replace(since=break_date), weights_after[row, label], medians_after[label]
            )
            for label in ([old_label] if new_label in (old_label, -1) else [old_label, new_label])
        ]
        earlier_reason = Reason.from_statistic(
            statistics[old_label]._replace(is_before_break=True),
            weights_before[row, old_label],
            medians_before[old_label],
        )
        return later_reasons[0], earlier_reason, *later_reasons[1:]

    return OutlierCriterion(
        lambda row: "stopped following", np.where(earlier_labels >= 0, scores, -np.inf), get_reasons
    )


def _compress_scores(scores: np.ndarray) -> np.ndarray:
    """Compress the scores above 1 monotonically, so that they stay below `MAX_PERSISTENT_SCORE`."""
    return np.minimum(scores, MAX_PERSISTENT_SCORE - (MAX_PERSISTENT_SCORE - 1) / np.maximum(scores, 1))


def _find_majority_clusters(sectors: list[str], labels: np.ndarray) -> dict[str, int]:
    """Return the label of the majority cluster of each sector that has one."""
    majority_labels = {}
    for sector, sector_labels in pd.Series(labels).groupby(sectors):
        counts = sector_labels.value_counts()
        is_majority = counts.iloc[0] >= max(MIN_SECTOR_SIZE, MIN_SECTOR_FRACTION * len(sector_labels))
        if sector and counts.index[0] >= 0 and is_majority:
            majority_labels[str(sector)] = int(counts.index[0])
    return majority_labels

"""Compares two periods of prices under the same baskets, for the `compare` and `movers` commands.

A stock has moved if its loadings shifted significantly from one trend to another.
"""

from datetime import date
from typing import NamedTuple

import numpy as np
import scipy

from ..analysis import Analysis, require_panel
from ..clustering import (
    MIN_RETURN_COUNT,
    FactorLoadings,
    TrendModel,
    build_trend_model,
    get_standardized_returns,
)
from ..decomposition import Decomposition, build_decomposition_from_labels, take_by_label
from ..errors import TrendtuiError
from ..messages import Message
from ..parallel import limit_library_threads
from ..progress import NULL_MONITOR, ProgressMonitor
from .change_points import MIN_CHANGE_POINT_Z, get_change_points
from .item_alignment import ItemAlignment
from .monitoring_results import ClusterMove, FeatureChange, Mover, Movers, TransferredClusters
from .stock_assignment import (
    compute_level_distances,
    is_clustered_by_level,
    list_cluster_statistics,
    reindex_baskets,
)

# For a move, a stock's loading on the new trend minus that on the old must increase by `MIN_SHIFT_Z` standard errors,
# which is high because every stock is tested, and must end `MIN_LOADING_DIFFERENCE_Z` standard errors above 0.
MIN_SHIFT_Z, MIN_LOADING_DIFFERENCE_Z = 4.0, 2.0
# One quarter, excluding holidays. New dates that span this long are also tested without the shared history.
MIN_NEW_PERIOD_YEARS = 0.22
# A price path has moved if its old cluster is this many times as distant as its new cluster.
MIN_PATH_DISTANCE_RATIO = 2


def apply_model_to_stocks(
    earlier_model: TrendModel,
    earlier: Analysis,
    fit: Decomposition,
    later: Analysis,
    alignment: ItemAlignment,
    monitor: ProgressMonitor,
) -> TransferredClusters:
    """Assign the later stocks to the clusters of `fit`, with the same labels and without refitting."""
    baskets = reindex_baskets(later.preprocessed.items, earlier.preprocessed.items, earlier_model.baskets)
    if not baskets.any():
        raise TrendtuiError(
            Message(
                "{name} has none of the stocks in the baskets of the earlier trends, so those cannot be applied. "
                "Check that it is the right file, or pass --refit to fit new groups.",
                name=later.dataset.name,
            )
        )
    monitor.check_cancelled()
    if is_clustered_by_level(earlier, fit):
        later_fit, moves = _apply_model_to_levels(earlier, fit, later, alignment)
    else:
        later_model = TrendModel.from_baskets(baskets, get_standardized_returns(later.preprocessed))
        labels = alignment.resolve_later_labels(
            fit.labels, earlier_model.member_loadings.labels, later_model.member_loadings.labels
        )
        later_fit = later_model.to_decomposition(later.preprocessed.matrix, fit.method, labels)
        moves = _find_trend_moves(earlier, fit, later, alignment, earlier_model, later_model)
    r_squared = earlier_model.member_loadings.r_squared if fit.r_squared is None else fit.r_squared
    return TransferredClusters(
        later_fit, moves, float(r_squared.mean()), _compute_mean_r_squared(later, later_fit)
    )


def _apply_model_to_levels(
    earlier: Analysis, fit: Decomposition, later: Analysis, alignment: ItemAlignment
) -> tuple[Decomposition, list[ClusterMove]]:
    """Return the later fit and the moves, for clusters of price levels."""
    k = len(fit.trends)
    old_labels = alignment.reindex_earlier_labels(fit.labels, np.full(len(later.preprocessed.items), -1))
    earlier_distances = compute_level_distances(earlier.preprocessed.matrix, fit.labels, k)
    later_distances = compute_level_distances(later.preprocessed.matrix, old_labels, k)
    new_labels = alignment.resolve_later_labels(
        fit.labels, earlier_distances.argmin(axis=1), later_distances.argmin(axis=1)
    )
    is_nearer = (
        take_by_label(later_distances, new_labels)
        < take_by_label(later_distances, old_labels) / MIN_PATH_DISTANCE_RATIO
    )
    has_moved = (old_labels >= 0) & (new_labels >= 0) & is_nearer
    items = later.preprocessed.items
    moves = [
        ClusterMove(items[index], int(old_labels[index]), int(new_labels[index]), ())
        for index in np.flatnonzero(has_moved)
    ]
    return build_decomposition_from_labels(later.preprocessed.matrix, fit.method, new_labels, k), moves


def _compute_mean_r_squared(analysis: Analysis, fit: Decomposition) -> float:
    """Return the mean fraction of a stock's variance that the trends explain."""
    if fit.r_squared is not None:
        return float(fit.r_squared.mean())
    return float(build_trend_model(analysis.preprocessed, fit).member_loadings.r_squared.mean())


def _find_trend_moves(
    earlier: Analysis,
    fit: Decomposition,
    later: Analysis,
    alignment: ItemAlignment,
    earlier_model: TrendModel,
    later_model: TrendModel,
) -> list[ClusterMove]:
    """Return the stocks that changed cluster, the most significant first.

    A long shared history would mask a recent move, so the new dates are also tested alone if there are enough.
    """
    earlier_panel, later_panel = require_panel(earlier), require_panel(later)
    if min(len(earlier_panel.dates), len(later_panel.dates)) <= MIN_RETURN_COUNT:
        return []
    new_start = int(later_panel.dates.searchsorted(earlier_panel.dates[-1]))
    models_by_start_date: dict[date | None, TrendModel] = {None: later_model}
    new_return_count = len(later_panel.dates) - 1 - new_start
    if new_start and new_return_count >= max(
        MIN_RETURN_COUNT, MIN_NEW_PERIOD_YEARS * later_panel.periods_per_year
    ):
        models_by_start_date = {
            later_panel.dates[new_start].item(): later_model.select_days(slice(new_start, None))
        } | models_by_start_date
    earlier_indices, later_indices = alignment.earlier_indices, alignment.later_indices
    statistics, moves = list_cluster_statistics(earlier, fit), dict[str, ClusterMove]()
    for start_date, period_model in models_by_start_date.items():
        old_labels = fit.labels[earlier_indices]
        new_labels = period_model.member_loadings.labels[later_indices]
        old_weights = earlier_model.member_loadings.membership_weights[earlier_indices]
        new_weights = period_model.member_loadings.membership_weights[later_indices]
        for index in _find_significant_moves(
            _compute_loading_contrast(
                earlier_model, earlier_model.member_loadings[earlier_indices], old_labels, new_labels
            ),
            _compute_loading_contrast(
                period_model, period_model.member_loadings[later_indices], old_labels, new_labels
            ),
            MIN_SHIFT_Z,
        ).tolist():
            changes = (
                FeatureChange.from_statistic(
                    statistics[label]._replace(since=start_date),
                    old_weights[index, label],
                    new_weights[index, label],
                )
                for label in (new_labels[index], old_labels[index])
            )
            item = later_panel.items[later_indices[index]]
            moves.setdefault(
                item, ClusterMove(item, int(old_labels[index]), int(new_labels[index]), tuple(changes))
            )
    return list(moves.values())


@limit_library_threads()
def find_movers(analysis: Analysis, fit: Decomposition, monitor: ProgressMonitor = NULL_MONITOR) -> Movers:
    """Return the stocks that changed cluster at their change point within the date range."""
    panel = require_panel(analysis)
    middle_index = len(panel.dates) // 2
    if fit.clusters < 2:
        raise TrendtuiError("Stocks can only move between two or more groups. Choose a larger k.")
    if middle_index <= MIN_RETURN_COUNT:
        raise TrendtuiError(
            Message(
                "The window holds {price_count} prices, and movers need more than {min_count} on each side "
                "of a change. Widen --from and --to, or open a longer history.",
                price_count=len(panel.dates),
                min_count=MIN_RETURN_COUNT,
            )
        )
    change_points = get_change_points(analysis, fit, monitor)
    old_labels, new_labels = change_points.before.labels, change_points.after.labels
    before, after = (
        _compute_loading_contrast(change_points.model, loadings, old_labels, new_labels)
        for loadings in (change_points.before, change_points.after)
    )
    moved_indices = _find_significant_moves(before, after, MIN_CHANGE_POINT_Z)
    moved = tuple(
        Mover(
            panel.items[row],
            int(old_labels[row]),
            int(new_labels[row]),
            float(scipy.special.ndtr(-before.difference[row] / before.standard_error[row])),
            float(scipy.special.ndtr(after.difference[row] / after.standard_error[row])),
            panel.dates[change_points.date_indices[row]].item(),
        )
        for row in moved_indices
    )
    split_index = int(np.median(change_points.date_indices[moved_indices])) if moved else middle_index
    start_date, split_date, end_date = panel.dates[[0, split_index, -1]].tolist()
    return Movers(
        (start_date, split_date),
        (split_date, end_date),
        moved,
        int(np.sum(old_labels != new_labels)),
        len(panel.items),
    )


class _LoadingContrast(NamedTuple):
    """Each stock's loading on its later trend minus that on its earlier trend, in one window."""

    difference: np.ndarray  # NaN if the stock is unassigned in either window
    standard_error: np.ndarray


def _compute_loading_contrast(
    model: TrendModel, loadings: FactorLoadings, earlier_labels: np.ndarray, later_labels: np.ndarray
) -> _LoadingContrast:
    difference, standard_error = model.compute_loading_difference(loadings, later_labels, earlier_labels)
    is_assigned = (earlier_labels >= 0) & (later_labels >= 0)
    return _LoadingContrast(np.where(is_assigned, difference, np.nan), standard_error)


def _find_significant_moves(
    before: _LoadingContrast, after: _LoadingContrast, min_shift_z: float
) -> np.ndarray:
    """Return the indices of the moved stocks, the most significant first."""
    shift_z = (after.difference - before.difference) / np.hypot(before.standard_error, after.standard_error)
    moved_indices = np.flatnonzero(
        (shift_z > min_shift_z) & (after.difference > MIN_LOADING_DIFFERENCE_Z * after.standard_error)
    )
    return moved_indices[np.argsort(-shift_z[moved_indices], kind="stable")]

"""Assigns new stocks by their loadings on the saved trends or, for clusters of price levels, to the nearest path.

A new stock needs dates in common with the members of the clusters, so most of this module aligns their prices.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import scipy

from ..analysis import Analysis, require_panel
from ..clustering import (
    MIN_RETURN_COUNT,
    StandardizedReturns,
    TrendModel,
    build_equal_weight_baskets,
    group_by_observed_days,
    is_price_level_transform,
)
from ..config import USER_LABELS
from ..dataset import Dataset, Diagnostic
from ..decomposition import (
    Decomposition,
    assign_by_max_weight,
    compute_squared_distances,
    find_runner_up_labels,
    take_by_label,
)
from ..diagnostics import build_list_diagnostics
from ..errors import TrendtuiError
from ..io import infer_periods_per_year
from ..labeling import get_cluster_name
from ..preprocessing import (
    Panel,
    SynchronizedReturns,
    compute_returns_and_jumps,
    report_jumps,
    synchronize_returns,
)
from .monitoring_results import Assignments
from .reason_codes import (
    R_SQUARED_STATISTIC,
    ModelStatistic,
    ReasonTable,
    StatisticKind,
    compute_cluster_medians,
)

# An assignment based on less than half a year of daily returns is uncertain, and gets a diagnostic.
MIN_RELIABLE_RETURN_COUNT = 120
# The relative margin below the lowest partial R² of any member, because prices differ slightly between vendors.
VENDOR_TOLERANCE = 0.1
MAX_PATH_DISTANCE_RATIO = 2  # a path beyond this multiple of the largest member distance is unassigned


def list_cluster_statistics(
    analysis: Analysis, fit: Decomposition, kind: StatisticKind = StatisticKind.MEMBERSHIP_WEIGHT
) -> tuple[ModelStatistic, ...]:
    """Return the statistic of `kind` for each cluster label."""
    return tuple(
        ModelStatistic(kind, get_cluster_name(analysis, fit, label)) for label in range(len(fit.trends))
    )


def assign_stocks(
    model: TrendModel, saved: Analysis, fit: Decomposition, new_dataset: Dataset
) -> Assignments:
    """Assign each stock on the saved dates if it covers half of them, and otherwise on its longest overlap.

    The members' prices come from the saved panel, from `new_dataset`, or from the saved dataset beyond its date range.
    """
    panel, stock_count = require_panel(saved), len(new_dataset.items)
    stock_prices, diagnostics = _compute_log_prices(new_dataset, new_dataset.items, saved)
    member_price_frames = [
        pd.DataFrame(panel.log_prices.T, panel.dates.astype(stock_prices.index.dtype), panel.items)
    ]
    has_saved_dates = _count_overlapping_returns(stock_prices, member_price_frames[0]) >= max(
        len(panel.dates) / 2, MIN_RETURN_COUNT
    )
    if not has_saved_dates.all():
        member_price_frames += _iter_alternative_member_prices(saved, model, new_dataset)
    overlaps = np.array(
        [_count_overlapping_returns(stock_prices, member_prices) for member_prices in member_price_frames]
    )
    frame_indices = np.where(has_saved_dates, 0, overlaps.argmax(axis=0))
    overlap_counts = take_by_label(overlaps.T, frame_indices)
    if overlap_counts.max() < MIN_RETURN_COUNT:
        raise TrendtuiError(
            f"{new_dataset.name} runs from {stock_prices.index[0]:%F} to {stock_prices.index[-1]:%F}, and the saved "
            f"analysis from {panel.dates[0]} to {panel.dates[-1]}. Assigning a stock requires more than "
            f"{MIN_RETURN_COUNT} non-constant prices on dates shared with the groups' members. Pass a longer history, "
            "or add members of every group to the file."
        )
    is_by_level = is_clustered_by_level(saved, fit)
    statistic_kind = StatisticKind.PATH_DISTANCE if is_by_level else StatisticKind.MEMBERSHIP_WEIGHT
    statistics = (*list_cluster_statistics(saved, fit, statistic_kind), R_SQUARED_STATISTIC)
    labels, nearest_labels, runner_up_labels = np.full((3, stock_count), -1)
    memberships = np.zeros((stock_count, len(model.baskets)))
    reasons = ReasonTable.create_empty(statistics, stock_count)
    assignments = Assignments(
        new_dataset,
        labels,
        nearest_labels,
        runner_up_labels,
        np.zeros(stock_count),
        np.zeros(stock_count, bool),
        reasons,
        memberships,
    )
    for frame_index, member_prices in enumerate(member_price_frames):
        if len(
            row_indices := np.flatnonzero(
                (frame_indices == frame_index) & (overlap_counts >= MIN_RETURN_COUNT)
            )
        ):
            member_prices, new_prices = member_prices.align(
                stock_prices.iloc[:, row_indices], join="inner", axis=0
            )
            if is_by_level:
                _assign_by_level(assignments, row_indices, saved, fit, member_prices, new_prices)
            else:
                has_all_dates = frame_index == 0 and len(member_prices) == len(panel.dates)
                aligned_model = model if has_all_dates else _rebuild_trend_model(member_prices, saved, model)
                _assign_by_loadings(assignments, row_indices, aligned_model, member_prices, new_prices)
    return replace(
        assignments,
        diagnostics=(
            *diagnostics,
            *_build_overlap_diagnostics(np.array(new_dataset.items), frame_indices, overlap_counts),
        ),
    )


def build_panel_on_saved_dates(dataset: Dataset, saved: Analysis) -> Panel:
    """Return every series of `dataset` on the dates of `saved`, with NaN outside its history."""
    panel, log_prices = require_panel(saved), _compute_log_prices(dataset, dataset.items, saved)[0]
    dates = pd.Index(panel.dates.astype(log_prices.index.dtype))
    aligned_prices = log_prices.reindex(dates).ffill(limit_area="inside")
    return Panel(dataset.items, panel.dates, aligned_prices.to_numpy().T, panel.periods_per_year)


def _compute_log_prices(
    dataset: Dataset, items: Sequence[str], saved: Analysis
) -> tuple[pd.DataFrame, list[Diagnostic]]:
    """Return log prices (dates × items), repaired like the saved ones. NaN outside a series' history or if constant."""
    assert dataset.series is not None
    values, dates = dataset.series[list(items)], dataset.series.index
    returns, jumps = compute_returns_and_jumps(
        dataset,
        items,
        dates[0].date(),
        dates[-1].date(),
        repair=saved.preprocessed.settings.is_repair_enabled,
    )
    log_prices = pd.DataFrame(np.nancumsum(np.insert(returns, 0, 0, axis=1), axis=1).T, dates, list(items))
    if dataset.kind == "prices":
        values = values.where(values > 0)
        log_prices += np.log(values.ffill().iloc[-1]) - log_prices.iloc[-1]
    is_listed = values.ffill().notna() & values.bfill().notna()
    return log_prices.where(is_listed & (log_prices.max() > log_prices.min())), report_jumps(jumps)


def _count_overlapping_returns(stock_prices: pd.DataFrame, member_prices: pd.DataFrame) -> np.ndarray:
    """Return the number of returns that each stock has on the dates of `member_prices`."""
    return stock_prices[stock_prices.index.isin(member_prices.index)].count().to_numpy() - 1


def _iter_alternative_member_prices(
    saved: Analysis, model: TrendModel, new_dataset: Dataset
) -> Iterator[pd.DataFrame]:
    """Yield the members' log prices from `new_dataset` and from the full saved dataset, if it covers every basket."""
    for dataset in (new_dataset, saved.dataset):
        is_present = np.isin(saved.preprocessed.items, dataset.items)
        if np.array_equal(model.baskets[:, is_present].any(axis=1), model.baskets.any(axis=1)):
            member_prices, _ = _compute_log_prices(
                dataset, np.array(saved.preprocessed.items)[is_present].tolist(), saved
            )
            yield member_prices[member_prices.notna().mean(axis=1) > 0.5].ffill().bfill().fillna(0)


def _compute_synchronized_returns(log_prices: pd.DataFrame) -> SynchronizedReturns:
    """Return the returns of complete `log_prices` (dates × series), corrected for stale and non-synchronous prices."""
    dates = log_prices.index.to_numpy().astype("datetime64[D]")
    price_rows = np.ascontiguousarray(log_prices.to_numpy().T)
    return synchronize_returns(
        Panel(tuple(log_prices.columns), dates, price_rows, infer_periods_per_year(dates))
    )


def _rebuild_trend_model(member_prices: pd.DataFrame, saved: Analysis, model: TrendModel) -> TrendModel:
    """Return the model with the baskets of `model`, estimated on `member_prices` (dates × members, log prices)."""
    baskets = reindex_baskets(member_prices.columns, saved.preprocessed.items, model.baskets)
    return TrendModel.from_baskets(
        baskets, StandardizedReturns.from_scores(_compute_synchronized_returns(member_prices).scores)
    )


def reindex_baskets(items: Sequence[str], members: Sequence[str], baskets: np.ndarray) -> np.ndarray:
    """Reindex `baskets` from `members` to `items`, redistributing the weight of absent members proportionally."""
    reindexed = (
        pd.DataFrame(baskets, columns=list(members)).reindex(columns=list(items), fill_value=0).to_numpy()
    )
    return reindexed / np.maximum(reindexed.sum(axis=1, keepdims=True), 1e-300)


def _assign_by_loadings(
    assignments: Assignments,
    row_indices: np.ndarray,
    model: TrendModel,
    member_prices: pd.DataFrame,
    stock_prices: pd.DataFrame,
) -> None:
    """Fill in the rows `row_indices` of `assignments` from the loadings of `stock_prices`."""
    returns, complete_indices = np.diff(stock_prices.to_numpy().T), np.flatnonzero(stock_prices.notna().all())
    if len(complete_indices):  # stale or lagged prices are detectable only relative to the other stocks
        synchronized = _compute_synchronized_returns(
            pd.concat([stock_prices.iloc[:, complete_indices], member_prices], axis=1)
        )
        corrected_indices = np.flatnonzero(synchronized.is_corrected[: len(complete_indices)])
        returns[complete_indices[corrected_indices]] = synchronized.scores[corrected_indices]
    loadings, member_loadings = model.estimate_loadings(returns), model.member_loadings
    nearest_labels = assign_by_max_weight(loadings.loadings)
    runner_up_labels = find_runner_up_labels(loadings.loadings, nearest_labels)
    # Every stock follows the market, so assignment also requires about the lowest partial R² of any member.
    min_partial_r_squared = member_loadings.partial_r_squared[member_loadings.is_assigned].min(initial=1)
    is_assigned = loadings.is_assigned & (
        loadings.partial_r_squared >= min_partial_r_squared - VENDOR_TOLERANCE * abs(min_partial_r_squared)
    )
    difference, standard_error = model.compute_loading_difference(loadings, nearest_labels, runner_up_labels)
    assignments.labels[row_indices] = np.where(is_assigned, nearest_labels, -1)
    assignments.nearest_labels[row_indices] = nearest_labels
    assignments.runner_up_labels[row_indices] = runner_up_labels
    assignments.confidence[row_indices] = np.where(
        is_assigned, scipy.special.ndtr(difference / standard_error), 0
    )
    assignments.membership_weights[row_indices] = loadings.membership_weights * is_assigned[:, None]
    member_features = np.column_stack([member_loadings.membership_weights, member_loadings.r_squared])
    medians = compute_cluster_medians(member_features, member_loadings.labels, len(model.baskets))
    medians = np.vstack([medians, np.median(member_features, axis=0)])  # the last row is for nearest label -1
    stock_features = np.column_stack([loadings.membership_weights, loadings.r_squared])
    r_squared_columns = np.full(len(row_indices), len(model.baskets))
    for rank, feature_indices in enumerate(
        (
            np.where(is_assigned, nearest_labels, r_squared_columns),
            np.where(is_assigned, runner_up_labels, -1),
        )
    ):
        assignments.reasons.feature_indices[row_indices, rank] = feature_indices
        assignments.reasons.values[row_indices, rank] = take_by_label(stock_features, feature_indices)
        assignments.reasons.medians[row_indices, rank] = medians[nearest_labels, feature_indices]


def is_clustered_by_level(analysis: Analysis, fit: Decomposition) -> bool:
    """Return whether `fit` clusters price levels or growth, and so carries no information about returns."""
    return is_price_level_transform(analysis.preprocessed) and fit.method != USER_LABELS


def compute_level_distances(levels: np.ndarray, labels: np.ndarray, k: int) -> np.ndarray:
    """Return the RMS distance (series × clusters) from each path in `levels` to the mean path of each cluster."""
    mean_squares = (
        compute_squared_distances(levels, build_equal_weight_baskets(labels, k) @ levels) / levels.shape[1]
    )
    return np.where(np.isin(np.arange(k), labels), np.sqrt(mean_squares), np.inf)


def _assign_by_level(
    assignments: Assignments,
    row_indices: np.ndarray,
    saved: Analysis,
    fit: Decomposition,
    member_prices: pd.DataFrame,
    stock_prices: pd.DataFrame,
) -> None:
    """Fill in the rows `row_indices` of `assignments` with the nearest mean path, unless that is too distant."""
    labels = pd.Series(fit.labels, saved.preprocessed.items)[member_prices.columns].to_numpy()
    k = len(fit.trends)
    for batch_indices, day_mask in group_by_observed_days(stock_prices.to_numpy().T):
        paths = np.hstack(
            [member_prices.to_numpy()[day_mask], stock_prices.to_numpy()[np.ix_(day_mask, batch_indices)]]
        ).T
        levels = paths if saved.preprocessed.transform == "log" else np.exp(paths - paths[:, :1])
        all_distances = compute_level_distances(levels, np.append(labels, np.full(len(batch_indices), -1)), k)
        member_distances, distances = np.split(all_distances, [len(labels)])
        indices, nearest_labels = row_indices[batch_indices], distances.argmin(axis=1)
        is_assigned = distances.min(axis=1) <= MAX_PATH_DISTANCE_RATIO * member_distances.min(axis=1).max()
        similarities = 1 / np.maximum(distances, 1e-12) ** 2
        assignments.labels[indices] = np.where(is_assigned, nearest_labels, -1)
        assignments.nearest_labels[indices] = nearest_labels
        assignments.runner_up_labels[indices] = find_runner_up_labels(similarities, nearest_labels)
        assignments.membership_weights[indices, nearest_labels] = is_assigned
        assignments.confidence[indices] = np.where(
            is_assigned, similarities.max(axis=1) / similarities.sum(axis=1), 0
        )
        assignments.reasons.feature_indices[indices, 0] = nearest_labels
        assignments.reasons.values[indices, 0] = distances.min(axis=1)
        assignments.reasons.medians[indices, 0] = compute_cluster_medians(member_distances, labels, k)[
            nearest_labels, nearest_labels
        ]


def _build_overlap_diagnostics(
    items: np.ndarray, frame_indices: np.ndarray, overlap_counts: np.ndarray
) -> list[Diagnostic]:
    has_enough_data = overlap_counts >= MIN_RETURN_COUNT
    short_histories = [
        f"{items[row]} ({overlap_counts[row]})"
        for row in np.flatnonzero(has_enough_data & (overlap_counts < MIN_RELIABLE_RETURN_COUNT))
    ]
    return [
        *build_list_diagnostics(
            "excluded",
            f"Not placed, for want of over {MIN_RETURN_COUNT} changing prices on dates that the members have too",
            items[~has_enough_data].tolist(),
        ),
        *build_list_diagnostics("gap", "Placed on few returns, so go by the confidence", short_histories),
        *build_list_diagnostics(
            "gap",
            "Placed by the members' prices on other dates than those of the saved analysis",
            items[has_enough_data & (frame_indices > 0)].tolist(),
        ),
    ]

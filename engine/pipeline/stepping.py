"""Moves the as-of date of an analysis, keeping its k and the labels and names of its clusters.

One move is a *step*, and the *origin* is the analysis as it was opened, before any step.

Prices are refitted on the days up to the date. A step forwards starts from the previous solution (a warm start). A step
backwards never does: the starting point selects the local minimum, so a later solution would introduce factors into a
period before they appeared. A table is not refitted. Its model assigns the rows as they were on the date.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from ..analysis import Analysis, AnalysisResults, LineageEntry, hash_labels
from ..clustering import MIN_RETURN_COUNT, align_to_labelings, count_matching_members, fit_stock_decomposition
from ..config import (
    CONSENSUS_METHOD,
    DEFAULT_CONFIG,
    OPTIONS,
    USER_LABELS,
    AnalysisConfig,
    ClusteringKey,
    reset_options,
)
from ..decomposition import Decomposition, map_labels
from ..errors import TrendtuiError
from ..labeling import (
    bind_names_to_members,
    get_cluster_id,
    get_cluster_name,
    get_custom_names,
    rename_cluster,
)
from ..monitoring import get_fitted_model
from ..progress import NULL_MONITOR, ProgressMonitor
from ..review import inherit_decisions
from ..timeline import find_period_end_indices
from . import approval
from .comparison import compare_analyses
from .loader import build_later_config, create_analysis, open_analysis

# How a step obtained its clusters. "warm" and "cold" are fits with and without a warm start. "restored" means that the
# date had been visited, and "frozen" that nothing was fitted, because a table's model or the user gave the labels.
StepKind = Literal["warm", "cold", "restored", "frozen"]


class _StoredFit(NamedTuple):
    items: tuple[str, ...]
    fit: Decomposition


@dataclass(frozen=True, eq=False)
class Step:
    """The analysis as of one date, and the state that the next step continues from."""

    analysis: Analysis
    fit: Decomposition  # the clustering of `analysis` that continues the previous one
    kind: StepKind
    previous_date: date
    moved_count: int  # of the items of both dates, those whose cluster differs
    entered_count: int
    exited_count: int
    new_labels: tuple[int, ...]  # of the clusters that continue none of the previous date
    origin: Analysis  # the analysis as it was opened, to which a step to its date returns
    base: Analysis  # `origin`, or the analysis in which the user last selected another clustering to follow
    stored_fits: Mapping[tuple[date, ClusteringKey], _StoredFit]  # of prices, at the visited dates

    @property
    def is_at_origin(self) -> bool:
        return get_step_date(self.analysis) == get_step_date(self.origin)

    @property
    def replaces_approved_clusters(self) -> bool:
        """Whether this step shows a refit in place of clusters that were saved or kept from an earlier period."""
        return not self.is_at_origin and _is_refit_of_approved(self.origin, self.base)

    def restore_origin(self, current: Analysis) -> Analysis:
        """Return `origin` with the names, the decisions and the options of `current` that do not affect the data."""
        config = replace(current.config, settings=self.origin.config.settings, use=self.origin.config.use)
        return inherit_decisions(
            current, replace(self.origin, config=config, custom_names=current.custom_names)
        )


def get_step_date(analysis: Analysis) -> date:
    """Return the date that `analysis` was stepped to or opened at. Raise `TrendtuiError` if its data has no dates."""
    as_of = analysis.config.settings.end if approval.is_stepped_since_opening(analysis) else analysis.as_of
    if as_of is None:
        raise _build_single_date_error(analysis)
    return as_of


def _build_single_date_error(analysis: Analysis) -> TrendtuiError:
    if analysis.config.source.is_archive:
        return TrendtuiError(
            "A saved analysis holds its table on one date. Compare it with a table that has several, "
            "and carry on with that."
        )
    return TrendtuiError(
        f"{analysis.dataset.name} has no rows on other dates, so there is nothing to step through."
    )


def list_step_dates(origin: Analysis, period: str) -> list[date]:
    """Return the ascending dates that steps of one `period` reach: the end of each, and the date of `origin`.

    A table's period ends on its last calendar day, and one of prices on its last trading day. Raise `TrendtuiError` if
    the data has only one date.
    """
    dataset = origin.dataset
    if dataset.series is not None:
        dates = dataset.series.index.to_numpy().astype("datetime64[D]")
        dates = dates[dates >= np.datetime64(origin.config.settings.start or date.min)][MIN_RETURN_COUNT:]
    elif dataset.dated_table:
        dates = np.array(dataset.dated_table.dates, "datetime64[D]")
    else:
        raise _build_single_date_error(origin)
    end_dates = dates[find_period_end_indices(dates, period)].tolist() if len(dates) else []
    if dataset.series is None:
        end_dates[:-1] = [pd.Period(day, period[0].upper()).end_time.date() for day in end_dates[:-1]]
    origin_date = get_step_date(origin)
    if end_dates and origin_date > end_dates[-1]:  # `--to` is after the last row, so both give the same data
        end_dates.pop()
    return sorted({*end_dates, origin_date})


def step_to_date(
    current: Analysis, last_step: Step | None, as_of: date, monitor: ProgressMonitor = NULL_MONITOR
) -> Step:
    """Return the step from the selected fit of `current` to the date `as_of`.

    `last_step` is the step that produced `current`, if any. The new analysis holds only the fit, and
    `stages.run_model_selection` adds its confidence and its validation.
    """
    origin = base = current
    if last_step and not last_step.is_at_origin:
        origin, base = last_step.origin, last_step.base if current.selected_fit is last_step.fit else current
    stored_fits = dict(last_step.stored_fits) if last_step else {}
    kind: StepKind
    if last_step and as_of == get_step_date(origin):
        analysis, kind = _return_to_origin(last_step, current, base, monitor), "restored"
    else:
        if current.preprocessed.panel:
            key = as_of, current.selected_fit.clustering_key
            analysis, kind = _refit_prices(origin, base, current, as_of, stored_fits.get(key), monitor)
            stored_fits[key] = _StoredFit(analysis.preprocessed.items, analysis.selected_fit)
        else:
            analysis, kind = _assign_table(origin, base, current, as_of, monitor), "frozen"
        lineage = (*origin.results.lineage, analysis.create_lineage_entry(LineageEntry.STEPPED))
        analysis = inherit_decisions(current, analysis.merge_results(AnalysisResults(lineage=lineage)))

    fit = analysis.selected_fit
    previous_labels, is_shared = _reindex_labels(current, analysis)
    overlaps = count_matching_members(fit.labels, previous_labels, (len(fit.trends),) * 2).diagonal()
    is_same_model = kind == "frozen" or current.preprocessed.panel is None
    new_labels = tuple(label for label in fit.cluster_sizes if not (is_same_model or overlaps[label]))
    return Step(
        _inherit_cluster_names(current, analysis, new_labels),
        fit,
        kind,
        get_step_date(current),
        moved_count=int(np.sum((previous_labels != fit.labels) & is_shared)),
        entered_count=int(np.sum(~is_shared)),
        exited_count=len(current.preprocessed.items) - int(is_shared.sum()),
        new_labels=new_labels,
        origin=origin,
        base=base,
        stored_fits=stored_fits,
    )


def _is_refit_of_approved(origin: Analysis, base: Analysis) -> bool:
    """Return whether `origin` has approved clusters (see approval.py), and the steps show a refit instead."""
    is_refitted = origin.preprocessed.panel is not None or base.preprocessed is not origin.preprocessed
    return (
        is_refitted
        and base.selected_fit.method != USER_LABELS
        and approval.has_approved_clusters(origin, origin.config)
    )


def _build_config(current: Analysis, as_of: date) -> AnalysisConfig:
    """Return the config of `current` as of another date, without the options that describe the previous one."""
    config = reset_options(current.config, ("decisions", "use"))
    return OPTIONS["to"].replace_value(config, as_of)


def _return_to_origin(
    last_step: Step, current: Analysis, base: Analysis, monitor: ProgressMonitor
) -> Analysis:
    """Return the origin with the options of `current`, selecting the method and the k of `base` if it has them."""
    origin, config = last_step.restore_origin(current), current.config
    for option in approval.find_changed_fitting_options(origin, config):
        config = option.replace_value(config, option.get_value(origin.config))
    analysis = open_analysis(replace(config, use=origin.config.use), monitor, origin)
    return analysis.select_fit(
        analysis.results.get_fit(base.selected_fit.clustering_key) or analysis.selected_fit
    )


def _refit_prices(
    origin: Analysis,
    base: Analysis,
    current: Analysis,
    as_of: date,
    stored_fit: _StoredFit | None,
    monitor: ProgressMonitor,
) -> tuple[Analysis, StepKind]:
    """Return the analysis of the prices up to `as_of`, with one clustering whose labels match those of `current`."""
    analysis = open_analysis(_build_config(current, as_of), monitor, current, uses_clusters=False)
    preprocessed = approval.add_step_notices(
        analysis.preprocessed, replaces_approved=_is_refit_of_approved(origin, base)
    )
    user_fits = tuple(fit for fit in analysis.results.fits if fit.method == USER_LABELS)
    analysis = replace(analysis, preprocessed=preprocessed, results=AnalysisResults(user_fits))
    key = current.selected_fit.clustering_key
    if key.method == USER_LABELS:
        return analysis, "frozen"
    kind: StepKind
    if stored_fit and stored_fit.items == preprocessed.items:
        fit, kind = stored_fit.fit, "restored"
    else:
        initial_baskets = _select_initial_baskets(current, analysis)
        fit = fit_stock_decomposition(preprocessed, key, initial_baskets, monitor)
        kind = "cold" if initial_baskets is None else "warm"
    # A cluster that returns after an absence takes the label that it had in `base`, if that is free.
    labelings = [
        np.append(other.selected_fit.labels, -1)[_find_item_indices(other, analysis)]
        for other in (current, base)
    ]
    fit = align_to_labelings(fit, labelings)
    return analysis.merge_results(AnalysisResults((fit,))).select_fit(fit), kind


def _select_initial_baskets(current: Analysis, analysis: Analysis) -> np.ndarray | None:
    """Return the baskets of `current` over the items of `analysis` (k × items), or None for a cold start."""
    fit = current.selected_fit
    if (
        fit.method != CONSENSUS_METHOD
        or fit.baskets is None
        or get_step_date(current) > get_step_date(analysis)
    ):
        return None
    return np.pad(fit.baskets, ((0, 0), (0, 1)))[:, _find_item_indices(current, analysis)]


def _assign_table(
    origin: Analysis, base: Analysis, current: Analysis, as_of: date, monitor: ProgressMonitor
) -> Analysis:
    """Return the analysis of the table as of `as_of`, clustered by the model of `base`."""
    assert origin.dataset.dated_table
    dataset, config = origin.dataset.dated_table.build_dataset(as_of), _build_config(current, as_of)
    settings = replace(build_later_config(current, DEFAULT_CONFIG, dataset).settings, end=as_of)
    analysis = create_analysis(dataset, replace(config, settings=settings), monitor)
    preprocessed = approval.add_step_notices(
        analysis.preprocessed, replaces_approved=_is_refit_of_approved(origin, base)
    )
    analysis = replace(analysis, preprocessed=preprocessed, glossary=current.glossary)
    if base.selected_fit.method == USER_LABELS:
        return compare_analyses(base, analysis, monitor, allow_older=True)[1].later
    model = get_fitted_model(base, base.selected_fit)
    transferred = model.transfer_clusters(analysis, model.align_items(analysis), monitor)
    fit = replace(transferred.fit, method=CONSENSUS_METHOD)
    if not fit.clusters:
        raise TrendtuiError("None of the rows of that date fits any of the groups.")
    assert transferred.model
    results = AnalysisResults((fit,), models={hash_labels(fit.labels): transferred.model})
    return analysis.merge_results(results).select_fit(fit)


def _find_item_indices(source: Analysis, analysis: Analysis) -> np.ndarray:
    """Return the index in `source` of each item of `analysis`, or -1 if `source` lacks it."""
    return pd.Index(source.preprocessed.items).get_indexer(pd.Index(analysis.preprocessed.items))


def _match_labels_by_id(source: Analysis, analysis: Analysis) -> np.ndarray:
    """Return, for each label of `source`, the label that has the same cluster id in `analysis`, or -1."""
    source_ids, ids = (
        pd.Index(
            [get_cluster_id(side, side.selected_fit, label) for label in range(len(side.selected_fit.trends))]
        )
        for side in (source, analysis)
    )
    return ids.get_indexer(source_ids)


def _reindex_labels(source: Analysis, analysis: Analysis) -> tuple[np.ndarray, np.ndarray]:
    """Return the clusters of `source` as labels of the items of `analysis`, and the mask of the items in both."""
    item_indices = _find_item_indices(source, analysis)
    labels = map_labels(source.selected_fit.labels, _match_labels_by_id(source, analysis))
    return np.append(labels, -1)[item_indices], item_indices >= 0


def _inherit_cluster_names(source: Analysis, analysis: Analysis, new_labels: tuple[int, ...]) -> Analysis:
    """Return `analysis` with the names of the clusters of `source` that it continues.

    A custom name is always kept. A generated name is kept only while it describes the members.
    """
    source_fit, fit = source.selected_fit, analysis.selected_fit
    label_mapping, continued_labels = (
        _match_labels_by_id(source, analysis),
        fit.cluster_sizes.keys() - new_labels,
    )
    successors = {
        label: int(label_mapping[label])
        for label in source_fit.cluster_sizes
        if label_mapping[label] in continued_labels
    }
    analysis = replace(analysis, custom_names=source.custom_names)
    for source_label, name in get_custom_names(source, source_fit).items():
        if (label := successors.get(source_label)) is not None and get_custom_names(analysis, fit).get(
            label
        ) != name:
            with suppress(TrendtuiError):  # the name has followed its members into another cluster
                analysis = rename_cluster(analysis, fit, label, name)
    if not approval.is_stepped_since_opening(analysis):  # the origin keeps the names that it had
        return analysis
    names = {
        label: get_cluster_name(source, source_fit, source_label)
        for source_label, label in successors.items()
    }
    return analysis.merge_results(AnalysisResults(earlier_names=bind_names_to_members(analysis, fit, names)))

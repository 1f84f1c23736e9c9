"""Reports the changes between two periods: items that moved, entered or exited, and each cluster's events and name.

`FittedModel.transfer_clusters` applies the earlier model to the later data. `engine/pipeline/comparison.py` then gives
that data its clusters, either transferred or refitted, and `compare_periods` summarizes the differences.
"""

from collections import Counter
from dataclasses import replace

import numpy as np

from ..analysis import Analysis, LineageEntry
from ..config import USER_LABELS
from ..dataset import Diagnostic
from ..decomposition import Decomposition, map_labels
from ..labeling import (
    bind_names_to_members,
    filter_applicable_names,
    format_cluster_title,
    get_cluster_id,
    get_cluster_name,
    get_custom_names,
)
from .item_alignment import ItemAlignment
from .monitoring_results import ClusterChange, ClusterMove, PeriodComparison, TransferredClusters
from .transitions import TransitionMatrix

# Transferred clusters need a refit when they explain less than this fraction of the variance that they explained when
# fitted, or when the fraction of unassigned items increases by more than this.
MIN_RETAINED_VARIANCE_FRACTION, MAX_UNASSIGNED_INCREASE = 0.8, 0.1


def compare_periods(
    earlier: Analysis,
    later: Analysis,
    alignment: ItemAlignment,
    transferred: TransferredClusters,
    origin: str,
) -> PeriodComparison:
    """Summarize the changes. `later` is already clustered, and `origin` is its `LineageEntry.origin`."""
    label_mapping = _compute_comparison_label_mapping(earlier, later)
    earlier_labels = earlier.selected_fit.labels
    later_labels = map_labels(later.selected_fit.labels, label_mapping)
    successors = {
        mapped_label: label
        for label, mapped_label in enumerate(label_mapping.tolist())
        if mapped_label in later_labels
    }
    continued_labels = {
        earlier_label: label for earlier_label, label in successors.items() if earlier_label in earlier_labels
    }
    later = _extend_lineage(
        _copy_earlier_names(later, earlier, continued_labels), earlier, transferred, origin
    )

    items = np.array(later.preprocessed.items)[alignment.later_indices].tolist()
    old_labels = earlier_labels[alignment.earlier_indices].tolist()
    new_labels = later_labels[alignment.later_indices].tolist()
    indices_by_item = {item: index for index, item in enumerate(items)}
    moves = {indices_by_item[move.item]: move for move in transferred.moves}
    if origin == LineageEntry.USER_LABELED:
        # The user labeled both periods, so the moves are exactly the changed labels.
        moves = {
            index: ClusterMove(
                item, old_labels[index], new_labels[index], moves[index].changes if index in moves else ()
            )
            for index, item in enumerate(items)
            if old_labels[index] != new_labels[index] and min(old_labels[index], new_labels[index]) >= 0
        }
    elif origin == LineageEntry.REFITTED:
        # An item in a new cluster is part of a split, not a move.
        moves = {
            index: move
            for index, move in moves.items()
            if move.later_label >= 0 and new_labels[index] in earlier_labels
        }
    transitions = TransitionMatrix(
        earlier_labels, later_labels, alignment, {index: move.later_label for index, move in moves.items()}
    )
    entered, newly_matching = (
        {later.preprocessed.items[row]: int(later_labels[row]) for row in np.sort(rows)}
        for rows in (
            np.setdiff1d(transitions.entered_indices, alignment.newly_matching_indices),
            alignment.newly_matching_indices,
        )
    )
    exited, no_longer_matching = (
        {earlier.preprocessed.items[row]: int(earlier_labels[row]) for row in np.sort(rows)}
        for rows in (
            np.setdiff1d(transitions.exited_indices, alignment.no_longer_matching_indices),
            alignment.no_longer_matching_indices,
        )
    )
    newly_matching_counts = Counter(newly_matching.values())
    no_longer_matching_counts = Counter(no_longer_matching.values())
    cluster_changes = tuple(
        replace(
            change,
            entered_count=change.entered_count - newly_matching_counts[change.label],
            exited_count=change.exited_count - no_longer_matching_counts[change.label],
        )
        for change in _summarize_cluster_changes(earlier, later, successors, transitions, transferred)
    )
    return PeriodComparison(
        later=later,
        later_labels=later_labels,
        moved=tuple(moves.values()),
        relabeled=tuple(
            ClusterMove(items[index], old_labels[index], new_labels[index], ())
            for index in transitions.relabeled_indices
        ),
        compared_count=len(alignment.later_indices),
        unchanged_count=transferred.unchanged_count,
        entered=entered,
        exited=exited,
        newly_matching=newly_matching,
        no_longer_matching=no_longer_matching,
        cluster_changes=cluster_changes,
        largest_changes=tuple(transferred.largest_changes),
        earlier_explained_variance_ratio=transferred.earlier_explained_variance_ratio,
        later_explained_variance_ratio=transferred.later_explained_variance_ratio,
        needs_refit=origin == LineageEntry.TRANSFERRED and _needs_refit(earlier, later, transferred),
        diagnostics=(
            *alignment.diagnostics,
            *transferred.diagnostics,
            *_report_changed_filter(earlier, later),
        ),
    )


def _report_changed_filter(earlier: Analysis, later: Analysis) -> list[Diagnostic]:
    earlier_filter, later_filter = earlier.preprocessed.settings.where, later.preprocessed.settings.where
    if earlier_filter == later_filter:
        return []
    message = (
        f"The filter was {earlier_filter or 'none'}, and is now {later_filter or 'none'}. "
        "So an item may match in only one period, and a group may grow or shrink, without any change in the data."
    )
    return [Diagnostic("unmatched", message)]


def _needs_refit(earlier: Analysis, later: Analysis, transferred: TransferredClusters) -> bool:
    """Return whether the clusters describe `later` much worse than the data that they were last fitted on."""
    # A step of the as-of date refits prices, but keeps the model of a table.
    inherited_origins = {
        LineageEntry.TRANSFERRED,
        *(() if later.preprocessed.panel else (LineageEntry.STEPPED,)),
    }
    fitted_ratios = (
        entry.explained_variance_ratio
        for entry in reversed(later.results.lineage[:-1])
        if entry.origin not in inherited_origins
    )
    baseline_ratio = next(fitted_ratios, None) or transferred.earlier_explained_variance_ratio
    unassigned_increase = np.mean(transferred.fit.labels < 0) - np.mean(earlier.selected_fit.labels < 0)
    return bool(
        transferred.later_explained_variance_ratio < MIN_RETAINED_VARIANCE_FRACTION * baseline_ratio
        or unassigned_increase > MAX_UNASSIGNED_INCREASE
    )


def _extend_lineage(
    later: Analysis, earlier: Analysis, transferred: TransferredClusters, origin: str
) -> Analysis:
    """Return `later` with the lineage of `earlier`, followed by its own entry."""
    *entries, last_entry = earlier.results.lineage or (earlier.create_lineage_entry(LineageEntry.FITTED),)
    lineage = (
        *entries,
        replace(last_entry, explained_variance_ratio=transferred.earlier_explained_variance_ratio),
        later.create_lineage_entry(origin),
    )
    return replace(later, results=replace(later.results, lineage=lineage))


def _compute_comparison_label_mapping(earlier: Analysis, later: Analysis) -> np.ndarray:
    """Return each later cluster's label in the comparison. User labels are matched by id, and new ones come last."""
    if later.selected_fit.method != USER_LABELS:
        return np.arange(len(later.selected_fit.trends))
    cluster_ids = later.preprocessed.user_clusters[0]
    all_cluster_ids = list(dict.fromkeys([*earlier.preprocessed.user_clusters[0], *cluster_ids]))
    return np.array([all_cluster_ids.index(cluster_id) for cluster_id in cluster_ids])


def _summarize_cluster_changes(
    earlier: Analysis,
    later: Analysis,
    successors: dict[int, int],
    transitions: TransitionMatrix,
    transferred: TransferredClusters,
) -> tuple[ClusterChange, ...]:
    """Return each cluster's change. `successors` maps a label of the comparison to its label in `later`."""

    def resolve_cluster(label: int) -> tuple[Analysis, Decomposition, int]:
        analysis = later if label in successors else earlier
        return analysis, analysis.selected_fit, successors.get(label, label)

    # Custom names are retained, so report a descriptive name that no longer applies to the members.
    earlier_valid_names, later_valid_names = (
        set(
            filter_applicable_names(
                period, period.selected_fit, get_custom_names(period, period.selected_fit)
            ).values()
        )
        for period in (earlier, later)
    )
    invalidated_names, changes = earlier_valid_names - later_valid_names, []
    for label in transitions.cluster_labels:
        events = transitions.describe_events(
            label, lambda other_label: get_cluster_id(*resolve_cluster(other_label))
        )
        if drift := transferred.drift.get(label, ()):
            events.append("drifted")
        title, name = format_cluster_title(*resolve_cluster(label)), get_cluster_name(*resolve_cluster(label))
        if label in earlier.selected_fit.labels and label in successors:
            if name != (earlier_name := get_cluster_name(earlier, earlier.selected_fit, label)):
                events.append(f"was called {earlier_name}")
            elif name in invalidated_names:
                events.append("no longer fits the name that you gave it")
        changes.append(
            ClusterChange(label, title, name, *transitions.count_transitions(label), tuple(events), drift)
        )
    return tuple(changes)


def _copy_earlier_names(later: Analysis, earlier: Analysis, successors: dict[int, int]) -> Analysis:
    """Return `later` with the earlier glossary and names. `successors` maps earlier labels to labels in `later`.

    A custom name is always retained. An automatic name is retained only while it applies to the members.
    """
    earlier_custom_names = get_custom_names(earlier, earlier.selected_fit)
    custom_names, automatic_names = dict[int, str](), dict[int, str]()
    for earlier_label, label in successors.items():
        names = custom_names if earlier_label in earlier_custom_names else automatic_names
        names[label] = get_cluster_name(earlier, earlier.selected_fit, earlier_label)
    return replace(
        later,
        glossary=later.glossary or earlier.glossary,
        custom_names=(*later.custom_names, *bind_names_to_members(later, later.selected_fit, custom_names)),
        results=replace(
            later.results, earlier_names=bind_names_to_members(later, later.selected_fit, automatic_names)
        ),
    )

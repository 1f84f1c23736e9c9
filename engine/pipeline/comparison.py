"""Clusters the data of a later period, and compares the result with that of an earlier period.

By default the clusters are *transferred*: the earlier model predicts the cluster of each later item. With `--refit`,
the later data is clustered again.
"""

from dataclasses import replace

import pandas as pd

from ..analysis import Analysis, AnalysisResults, LineageEntry, hash_labels
from ..clustering import (
    ClusteringResult,
    CrossValidationScore,
    ModelSelectionResult,
    ValidationResult,
    build_assignment_from_memberships,
    compute_inherited_label_mapping,
    relabel_decomposition,
)
from ..config import CONSENSUS_METHOD, FIXED_K_METHODS, OPTIONS, USER_LABELS, ClusteringKey
from ..dataset import Diagnostic
from ..decomposition import build_decomposition_from_labels
from ..errors import TrendtuiError
from ..messages import Message
from ..monitoring import (
    ItemAlignment,
    PeriodComparison,
    TransferredClusters,
    check_chronological_order,
    check_same_kind,
    compare_periods,
    get_fitted_model,
)
from ..parallel import limit_library_threads
from ..preprocessing import UserLabels
from ..progress import NULL_MONITOR, ProgressMonitor
from ..review import inherit_decisions
from .loader import inherit_filter
from .stages import ensure_clustered, ensure_k_sweep_fitted, ensure_validated


@limit_library_threads()
def compare_analyses(
    earlier: Analysis, later: Analysis, monitor: ProgressMonitor = NULL_MONITOR, *, allow_older: bool = False
) -> tuple[Analysis, PeriodComparison]:
    """Return `earlier`, clustered, and its comparison with `later`. The comparison holds the validated later analysis.

    The earlier model assigns the later items, unless `later.config.refit` is set. That flag is cleared, so that it is
    not saved. With `allow_older`, the data of `later` may be the older one.
    """
    check_same_kind(earlier, later.dataset)
    later = inherit_decisions(earlier, inherit_filter(earlier, later, monitor))
    if not OPTIONS["sample"].is_set(later.config):
        later = replace(
            later, config=OPTIONS["sample"].replace_value(later.config, earlier.config.review.sample_size)
        )
    earlier, should_refit = ensure_clustered(earlier, monitor), later.config.refit
    later = replace(later, config=replace(later.config, refit=False))
    has_user_labels = earlier.selected_fit.method == USER_LABELS
    if should_refit and has_user_labels:
        raise TrendtuiError(
            Message("--refit finds groups afresh, and the earlier groups are your own labels. Leave it out.")
        )
    model = get_fitted_model(earlier, earlier.selected_fit)
    alignment = model.align_items(later)
    if not allow_older:
        check_chronological_order(earlier, later, alignment)
    transferred = model.transfer_clusters(later, alignment, monitor)
    if should_refit:
        later, origin = (
            _refit_clusters(earlier, later, alignment, transferred, monitor),
            LineageEntry.REFITTED,
        )
    elif not has_user_labels:
        later, origin = _apply_transferred_clusters(later, transferred, monitor), LineageEntry.TRANSFERRED
    elif later.preprocessed.user_labels:
        later, origin = replace(later, config=replace(later.config, use=None)), LineageEntry.USER_LABELED
    else:
        later, origin = (
            _propagate_user_labels(earlier, later, alignment, transferred),
            LineageEntry.TRANSFERRED,
        )
    comparison = compare_periods(
        earlier, ensure_validated(later, later.selected_fit, monitor), alignment, transferred, origin
    )
    if later.preprocessed.user_labels and not has_user_labels:
        message = "The earlier groups were found, not given, so found groups are compared and not your later labels."
        comparison = replace(
            comparison, diagnostics=(Diagnostic("unmatched", message), *comparison.diagnostics)
        )
    if (against := earlier.preprocessed.settings.against) and not later.preprocessed.settings.against:
        template = (
            "The earlier groups were crossed with {name}, which the later data does not give. "
            "Name a column with --against, and a file that has it with --info."
        )
        diagnostic = Diagnostic("unmatched", Message(template, name=against))
        comparison = replace(comparison, diagnostics=(*comparison.diagnostics, diagnostic))
    return earlier, comparison


def _apply_transferred_clusters(
    later: Analysis, transferred: TransferredClusters, monitor: ProgressMonitor
) -> Analysis:
    """Return `later` with the clusters that the earlier model assigned as its suggested clustering."""
    fit = transferred.fit
    if not fit.clusters:
        raise TrendtuiError(
            f"No item of {later.dataset.name} fits any of the earlier groups. "
            + Message(
                "Check that it is the right file, in the same units, or find its groups afresh with --refit."
            )
        )
    validation = ensure_validated(replace(later, results=AnalysisResults()), fit, monitor).get_validation(fit)
    assert validation
    return replace_suggested_clustering(
        later, ClusteringResult(fit, build_assignment_from_memberships(fit), transferred.model), validation
    )


def _refit_clusters(
    earlier: Analysis,
    later: Analysis,
    alignment: ItemAlignment,
    transferred: TransferredClusters,
    monitor: ProgressMonitor,
) -> Analysis:
    """Return `later` clustered by the earlier method, with labels matched to the earlier clusters."""
    if len(later.results.lineage) > 1:  # its clusters were transferred from another period
        later = replace(later, results=_select_user_label_results(later))
    key = later.config.use or earlier.config.use
    later = replace(later, config=replace(later.config, use=None))
    later = (
        ensure_k_sweep_fitted(later, monitor)
        if key or later.preprocessed.user_labels
        else ensure_clustered(later, monitor)
    )
    if key and key.method in FIXED_K_METHODS:
        ks = () if key.method == USER_LABELS else later.get_k_values(key.method)
        key = ClusteringKey(key.method, ks[0]) if ks else None
    fit = later.results.get_fit(key) or later.results.get_fit(later.suggested_key)
    assert fit and later.results.model_selection
    validation = ensure_validated(later, fit, monitor).get_validation(fit)
    cv_scores = later.results.model_selection.scores
    assert validation
    label_mapping = compute_inherited_label_mapping(
        fit,
        alignment.reindex_earlier_labels(earlier.selected_fit.labels, transferred.fit.labels),
        earlier.selected_fit,
    )
    aligned_fit, model = (
        relabel_decomposition(fit, label_mapping),
        later.results.models.get(hash_labels(fit.labels)),
    )
    assignment = later.get_assignment(fit.clustering_key) or build_assignment_from_memberships(fit)
    assignment = replace(assignment, labels=aligned_fit.labels, k=aligned_fit.k)
    clustering = ClusteringResult(
        aligned_fit, assignment, model and model.relabel_clusters(label_mapping, aligned_fit.k)
    )
    return replace_suggested_clustering(later, clustering, validation, cv_scores)


def replace_suggested_clustering(
    later: Analysis,
    clustering: ClusteringResult,
    validation: ValidationResult,
    cv_scores: tuple[CrossValidationScore, ...] = (),
) -> Analysis:
    """Return `later` with `clustering` as its suggestion. Other fits are dropped: their labels are not aligned."""
    fit, assignment = (
        replace(clustering.fit, method=CONSENSUS_METHOD),
        replace(clustering.assignment, method=CONSENSUS_METHOD),
    )
    user_label_results = _select_user_label_results(later)
    results = user_label_results | AnalysisResults.from_clusterings(
        [ClusteringResult(fit, assignment, clustering.model)],
        ModelSelectionResult.from_validation(assignment, validation, cv_scores),
    )
    key = ClusteringKey(CONSENSUS_METHOD, fit.k) if user_label_results.fits else None
    return replace(later, config=replace(later.config, use=key), results=results)


def _select_user_label_results(analysis: Analysis) -> AnalysisResults:
    """Return results that hold only the fit of the user-supplied labels, if there is one."""
    return AnalysisResults(tuple(fit for fit in analysis.results.fits if fit.method == USER_LABELS))


def _propagate_user_labels(
    earlier: Analysis, later: Analysis, alignment: ItemAlignment, transferred: TransferredClusters
) -> Analysis:
    """Return `later`, which has no user labels, with those of `earlier`. The model labels new and moved items."""
    cluster_ids, items = earlier.preprocessed.user_clusters[0], later.preprocessed.items
    labels = alignment.reindex_earlier_labels(earlier.selected_fit.labels, transferred.fit.labels)
    moves = {
        move.item: move.later_label
        for move in transferred.moves
        if min(move.earlier_label, move.later_label) >= 0
    }
    labels[pd.Index(items).get_indexer(list(moves))] = list(moves.values())
    if labels.max() < 0:
        raise TrendtuiError(
            f"No item of {later.dataset.name} is in an earlier group or fits one. "
            + Message("Check that it is the right file, or give its own labels with --labels.")
        )
    message = (
        f"The labels are carried over from {earlier.dataset.name}: "
        "items that entered or moved were placed by their values."
    )
    label_by_item = {
        item: cluster_ids[label] for item, label in zip(items, labels.tolist(), strict=True) if label >= 0
    }
    user_labels, label_source = (
        UserLabels(label_by_item, None, (Diagnostic("unmatched", message),)),
        earlier.config.settings.labels,
    )
    preprocessed = replace(
        later.preprocessed,
        user_labels=user_labels,
        settings=replace(later.preprocessed.settings, labels=label_source),
        diagnostics=later.preprocessed.diagnostics + user_labels.diagnostics,
    )
    config = replace(later.config, settings=replace(later.config.settings, labels=label_source), use=None)
    later_cluster_ids, later_labels = preprocessed.user_clusters
    fit = build_decomposition_from_labels(
        preprocessed.matrix, USER_LABELS, later_labels, len(later_cluster_ids)
    )
    models = (
        {hash_labels(fit.labels): transferred.model}
        if transferred.model and later_cluster_ids == cluster_ids
        else {}
    )
    return replace(later, config=config, preprocessed=preprocessed).merge_results(
        AnalysisResults((fit,), models=models)
    )

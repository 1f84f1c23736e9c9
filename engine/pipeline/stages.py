"""The stages of an analysis.

Each `run_` function yields partial results, which the app merges as they arrive from a worker. Each `ensure_`
function runs the stages whose results are missing, and returns the completed analysis.

Model selection fits the *suggested* clustering, and the *sweep* adds every method at every k. A *stepped* fit is the
clustering that stepping.py computed when the user moved the as-of date in the app.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from ..analysis import Analysis, AnalysisResults, LineageEntry, hash_labels
from ..clustering import (
    ClusteringResult,
    ModelSelectionResult,
    align_labels,
    build_assignment_from_memberships,
    build_assignment_from_votes,
    create_clusterer,
    create_ordered_data,
    find_single_method_fit,
    is_price_level_transform,
    needs_method_fits,
)
from ..config import CONSENSUS_METHOD, FIXED_K_METHODS, USER_LABELS, ClusteringKey
from ..decomposition import Decomposition
from ..explanation import (
    ClusterExplanation,
    Explanation,
    generate_explanations,
    profile_clusters,
    sort_by_effect_size,
)
from ..labeling import apply_requested_names
from ..parallel import limit_library_threads
from ..progress import NULL_MONITOR, ProgressMonitor


def run_model_selection(
    analysis: Analysis, monitor: ProgressMonitor = NULL_MONITOR
) -> Iterator[AnalysisResults]:
    """Yield the suggested clustering and its validation. This runs before the sweep, which only adds alternatives.

    If `analysis` has a stepped fit, that fit is validated instead of selecting another k.
    """
    stepped_fit = _get_stepped_fit(analysis)
    with limit_library_threads():
        clusterer = create_clusterer(analysis.preprocessed, analysis.config.settings, monitor)
        if stepped_fit and not analysis.preprocessed.panel:  # another date's model has assigned the rows
            assignment = build_assignment_from_memberships(stepped_fit)
            yield AnalysisResults.from_clusterings(
                [ClusteringResult(stepped_fit, assignment)],
                ModelSelectionResult.from_validation(
                    assignment, clusterer.validate_clustering(stepped_fit), ()
                ),
            )
            return
        k = stepped_fit.k if stepped_fit else clusterer.select_k()
        if needs_method_fits(analysis.preprocessed):
            for results in _compute_missing_fits(analysis, sorted({*clusterer.ks, k}), monitor):
                analysis = analysis.merge_results(results)
                yield results
        k, method_fit = find_single_method_fit(
            analysis.preprocessed.settings.methods, analysis.method_fits, k
        )
        [clustering] = clusterer.fit_clusterings([k], _get_reference_fits(analysis))
        if stepped_fit and stepped_fit.method == CONSENSUS_METHOD:
            assignment = build_assignment_from_votes(stepped_fit, clustering.assignment.votes)
            clustering, method_fit = ClusteringResult(stepped_fit, assignment), None
        suggested = (
            build_assignment_from_votes(method_fit, clustering.assignment.votes)
            if method_fit
            else clustering.assignment
        )
        validation = clusterer.validate_clustering(method_fit or clustering.fit)
        if validation.level != "none":
            validation = replace(
                validation, reasons=validation.reasons + clusterer.describe_assignment(suggested)
            )
        yield AnalysisResults.from_clusterings(
            [clustering],
            ModelSelectionResult.from_validation(
                suggested, validation, clusterer.get_cross_validation_scores()
            ),
        )


def _get_stepped_fit(analysis: Analysis) -> Decomposition | None:
    """Return the clustering that a step of the as-of date fitted, or None if `analysis` is not from such a step."""
    is_stepped = any(entry.origin == LineageEntry.STEPPED for entry in analysis.results.lineage[-1:])
    computed_fits = (fit for fit in analysis.results.fits if fit.method != USER_LABELS)
    return next(computed_fits, None) if is_stepped else None


def run_sweep(analysis: Analysis, monitor: ProgressMonitor = NULL_MONITOR) -> Iterator[AnalysisResults]:
    """Yield the default method's clusterings at the other values of k, and then the fits of every method."""
    ks, model_selection = analysis.get_k_values(CONSENSUS_METHOD), analysis.results.model_selection
    missing_ks = [k for k in ks if not analysis.results.get_fit(ClusteringKey(CONSENSUS_METHOD, k))]
    if is_price_level_transform(analysis.preprocessed):
        analysis = ensure_method_fits(analysis, monitor)  # clusterings of price levels are derived from these
        yield AnalysisResults(analysis.results.fits)
    with limit_library_threads():
        if model_selection and missing_ks:
            # Nearest k first, so that labels are aligned outwards from the suggested clustering.
            missing_ks.sort(key=lambda k: abs(k - model_selection.suggested.k))
            results = AnalysisResults.from_clusterings(
                create_clusterer(analysis.preprocessed, analysis.config.settings, monitor).fit_clusterings(
                    missing_ks, _get_reference_fits(analysis)
                ),
                model_selection,
            )
            analysis = analysis.merge_results(results)
            yield results
        yield from _compute_missing_fits(analysis, ks, monitor)
    yield AnalysisResults(is_sweep_complete=True)


def _compute_missing_fits(
    analysis: Analysis, ks: Sequence[int], monitor: ProgressMonitor
) -> Iterator[AnalysisResults]:
    """Yield each method's missing fits at `ks`, with labels aligned to the fits before them."""
    settings, fits = analysis.preprocessed.settings, _get_reference_fits(analysis)
    methods = tuple(
        method
        for method in settings.methods
        if not (method in FIXED_K_METHODS and analysis.get_k_values(method))
    )
    missing_ks = tuple(
        k
        for k in ks or settings.ks
        if k <= len(analysis.preprocessed.items)  # another date's model can have more clusters than that
        and not all(analysis.results.get_fit(ClusteringKey(method, k)) for method in methods)
    )
    if not missing_ks:
        return
    for fit in create_ordered_data(analysis.preprocessed).fit_methods(
        replace(settings, ks=missing_ks, methods=methods), monitor
    ):
        fits.append(align_labels(fit, fits))
        yield AnalysisResults((fits[-1],))


def _get_reference_fits(analysis: Analysis) -> list[Decomposition]:
    """Return the fits that a new fit aligns its labels to, with the suggested one first."""
    computed_fits = (fit for fit in analysis.results.fits if fit.method != USER_LABELS)
    return sorted(computed_fits, key=lambda fit: fit.clustering_key != analysis.suggested_key)


def run_validation(
    analysis: Analysis, fit: Decomposition, monitor: ProgressMonitor = NULL_MONITOR
) -> Iterator[AnalysisResults]:
    """Yield the validation of `fit`, which may be any clustering. It does not need the sweep."""
    with limit_library_threads():
        validation = create_clusterer(
            analysis.preprocessed, analysis.config.settings, monitor
        ).validate_clustering(fit)
    yield AnalysisResults(validations={hash_labels(fit.labels): validation})


def run_explanation(
    analysis: Analysis, fit: Decomposition, monitor: ProgressMonitor = NULL_MONITOR
) -> Iterator[AnalysisResults]:
    """Yield the SFIT explanation of `fit` in three steps: feature medians, single features, and interactions."""
    features, settings = analysis.preprocessed.features, analysis.preprocessed.settings
    key = hash_labels(fit.labels)
    if not analysis.get_explanation(fit):
        clusters = tuple(
            ClusterExplanation(label, int(np.sum(fit.labels == label)), "", sort_by_effect_size(profiles))
            for label, profiles in profile_clusters(features, fit.labels, monitor).items()
        )
        yield AnalysisResults(explanations={key: Explanation(clusters, settings.alpha, is_pending=True)})
    for explanation in generate_explanations(features, fit.labels, settings, monitor):
        yield AnalysisResults(explanations={key: explanation})


def ensure_k_sweep_fitted(analysis: Analysis, monitor: ProgressMonitor = NULL_MONITOR) -> Analysis:
    """Return `analysis` with the suggested clustering, the full sweep, and the selected fit validated."""
    analysis = ensure_model_selected(analysis, monitor)
    if not analysis.results.is_sweep_complete:
        analysis = _merge_stage_results(analysis, run_sweep(analysis, monitor))
    return _apply_names_and_validate(analysis, monitor)


def ensure_clustered(analysis: Analysis, monitor: ProgressMonitor = NULL_MONITOR) -> Analysis:
    """Return `analysis` with its selected fit validated. The sweep runs only if that fit is part of it."""
    key = analysis.config.use or analysis.preferred_key
    if not key or key.method != USER_LABELS:
        analysis = ensure_model_selected(analysis, monitor)
    is_fitted = analysis.results.get_fit(analysis.config.use or analysis.preferred_key)
    return (
        _apply_names_and_validate(analysis, monitor)
        if is_fitted
        else ensure_k_sweep_fitted(analysis, monitor)
    )


def ensure_method_fits(analysis: Analysis, monitor: ProgressMonitor = NULL_MONITOR) -> Analysis:
    """Return `analysis` with every method's fit at every k."""
    with limit_library_threads():
        return _merge_stage_results(
            analysis, _compute_missing_fits(analysis, analysis.get_k_values(CONSENSUS_METHOD), monitor)
        )


def ensure_model_selected(analysis: Analysis, monitor: ProgressMonitor = NULL_MONITOR) -> Analysis:
    """Return `analysis` with the suggested clustering, even if the user selected another."""
    return (
        analysis
        if analysis.results.model_selection
        else _merge_stage_results(analysis, run_model_selection(analysis, monitor))
    )


def ensure_validated(
    analysis: Analysis, fit: Decomposition, monitor: ProgressMonitor = NULL_MONITOR
) -> Analysis:
    """Return `analysis` with the validation of `fit`."""
    return (
        analysis
        if analysis.get_validation(fit)
        else _merge_stage_results(analysis, run_validation(analysis, fit, monitor))
    )


def ensure_explained(
    analysis: Analysis, fit: Decomposition, monitor: ProgressMonitor = NULL_MONITOR
) -> Analysis:
    """Return `analysis` with the complete explanation of `fit`."""
    explanation = analysis.get_explanation(fit)
    if explanation and not explanation.is_pending:
        return analysis
    return _merge_stage_results(analysis, run_explanation(analysis, fit, monitor))


def _apply_names_and_validate(analysis: Analysis, monitor: ProgressMonitor) -> Analysis:
    """Return `analysis` with `--names` applied to its selected fit, and that fit validated."""
    return ensure_validated(
        apply_requested_names(analysis, analysis.selected_fit), analysis.selected_fit, monitor
    )


def _merge_stage_results(analysis: Analysis, stage: Iterator[AnalysisResults]) -> Analysis:
    return reduce(Analysis.merge_results, stage, analysis)

"""Clusters stocks: `trend_model_selection` selects k, `trend_estimation` fits, and `trend_validation` validates.

Price levels (`--transform log` or `growth`) have no trend model. Their clusters are those of the method that agrees
most with the other methods.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..config import CONSENSUS_METHOD, ClusteringConfig, ClusteringKey
from ..decomposition import Decomposition, build_decomposition_from_labels
from ..diagnostics import format_count
from ..messages import Message
from ..parallel import limit_library_threads
from ..preprocessing import PreprocessedData
from ..progress import ProgressMonitor
from .canonical_order import OrderedStocks
from .cluster_metrics import compute_adjusted_rand_index
from .clustering_results import (
    ClusterAssignment,
    ClusteringResult,
    CrossValidationScore,
    ValidationResult,
    build_assignment_from_votes,
    find_single_method_fit,
)
from .label_alignment import align_labels
from .trend_estimation import ResampleEnsemble, refit_trend_model, select_estimation_universe
from .trend_model import RETURN_TRANSFORMS, TrendModel, get_standardized_returns
from .trend_model_selection import TrendCrossValidator
from .trend_validation import validate_stock_clustering


class StockClusterer:
    """The `Clusterer` for a set of stocks. `user_settings` holds the user's options, without defaults applied."""

    def __init__(
        self, preprocessed: PreprocessedData, user_settings: ClusteringConfig, monitor: ProgressMonitor
    ) -> None:
        self._preprocessed, self._user_settings, self._monitor = preprocessed, user_settings, monitor
        self._universe = select_estimation_universe(preprocessed, monitor)
        self._cross_validator = TrendCrossValidator(
            get_standardized_returns(preprocessed, monitor), self._universe, monitor
        )
        self.ks = preprocessed.settings.ks

    def select_k(self) -> int:
        requested_ks = self.ks if self._user_settings.ks or self._user_settings.preset else ()
        return requested_ks[0] if len(requested_ks) == 1 else self._cross_validator.select_k(requested_ks)

    def fit_clusterings(
        self, ks: Sequence[int], reference_fits: Sequence[Decomposition]
    ) -> list[ClusteringResult]:
        """Return the clustering at each of `ks`, with labels aligned to `reference_fits` and to the preceding ks."""
        if self._preprocessed.transform in RETURN_TRANSFORMS:
            ensemble = ResampleEnsemble(self._preprocessed, self._universe, sorted(ks), self._monitor)
            unaligned = [
                (self._to_decomposition(ensemble.build_model(k)), ensemble.compute_votes(k)) for k in ks
            ]
        else:
            unaligned = [
                self._select_medoid_clustering([fit.labels for fit in reference_fits if fit.k == k], k)
                for k in ks
            ]
        fits, results = list(reference_fits), []
        for fit, votes in unaligned:
            fits.append(align_labels(fit, fits))
            results.append(ClusteringResult(fits[-1], build_assignment_from_votes(fits[-1], votes)))
        return results

    def validate_clustering(self, fit: Decomposition) -> ValidationResult:
        return validate_stock_clustering(self._cross_validator, fit)

    def get_cross_validation_scores(self) -> tuple[CrossValidationScore, ...]:
        return tuple(trial.score for _, trial in sorted(self._cross_validator.trials.items()))

    def describe_assignment(self, assignment: ClusterAssignment) -> tuple[str, ...]:
        """Return the sentences to append to the validation reasons if the suggested clusters pass validation."""
        reasons = [
            f"{assignment.is_core.mean():.0%} of the stocks are in cores, which keep their group in every resample. "
            "The others are blends, and may change group when the data changes."
        ]
        if unassigned_count := int(np.sum(assignment.labels < 0)):
            reasons.append(
                f"In no group, since the trends explain little of them: {format_count(unassigned_count, 'stock')}."
            )
        if self._cross_validator.is_gain_increasing:
            reasons.append(
                Message(
                    "The largest k that was tried explains clearly the most, so a larger -k may find more trends."
                )
            )
        return tuple(reasons)

    def fit_decomposition(self, k: int) -> Decomposition:
        """Fit only the trend model, without computing the confidence of its members."""
        model = ResampleEnsemble(self._preprocessed, self._universe, [k], self._monitor).build_model(k)
        return align_labels(self._to_decomposition(model), [])

    def refit_decomposition(self, initial_baskets: np.ndarray) -> Decomposition:
        """Fit the trend model from `initial_baskets` (k × series), whose order the labels keep."""
        return self._to_decomposition(refit_trend_model(self._preprocessed, initial_baskets, self._monitor))

    def _to_decomposition(self, model: TrendModel) -> Decomposition:
        return model.to_decomposition(
            self._preprocessed.matrix, CONSENSUS_METHOD, model.member_loadings.labels
        )

    def _select_medoid_clustering(self, votes: list[np.ndarray], k: int) -> tuple[Decomposition, np.ndarray]:
        """Return the fit of the labeling in `votes` that agrees most with the others, and `votes` as a matrix."""
        medoid_labels = max(
            votes, key=lambda labels: sum(compute_adjusted_rand_index(labels, other) for other in votes)
        )
        fit = build_decomposition_from_labels(self._preprocessed.matrix, CONSENSUS_METHOD, medoid_labels, k)
        return fit, np.column_stack(votes)


def is_price_level_transform(preprocessed: PreprocessedData) -> bool:
    """Return whether prices are clustered by level or growth, for which there is no trend model."""
    return preprocessed.panel is not None and preprocessed.transform not in RETURN_TRANSFORMS


def needs_method_fits(preprocessed: PreprocessedData) -> bool:
    """Return whether the suggested clusters come from the fits of individual methods rather than from a model."""
    return len(preprocessed.settings.methods) == 1 or is_price_level_transform(preprocessed)


@limit_library_threads()
def fit_suggested_decomposition(
    preprocessed: PreprocessedData, user_settings: ClusteringConfig, monitor: ProgressMonitor
) -> Decomposition:
    """Fit only the suggested clustering, without validation or alternative fits."""
    clusterer = StockClusterer(preprocessed, user_settings, monitor)
    k = clusterer.select_k()
    if not needs_method_fits(preprocessed):
        return clusterer.fit_decomposition(k)
    fits = list(OrderedStocks(preprocessed).fit_methods(replace(preprocessed.settings, ks=(k,)), monitor))
    k, method_fit = find_single_method_fit(preprocessed.settings.methods, fits, k)
    return method_fit or clusterer.fit_clusterings([k], fits)[0].fit


@limit_library_threads()
def fit_stock_decomposition(
    preprocessed: PreprocessedData,
    key: ClusteringKey,
    initial_baskets: np.ndarray | None,
    monitor: ProgressMonitor,
) -> Decomposition:
    """Fit only the clustering `key`. `initial_baskets` (k × series) is a warm start, for the trend model only."""
    settings = replace(preprocessed.settings, ks=(key.k,))
    if key.method != CONSENSUS_METHOD:
        [fit] = OrderedStocks(preprocessed).fit_methods(replace(settings, methods=(key.method,)), monitor)
        return fit
    clusterer = StockClusterer(preprocessed, settings, monitor)
    if is_price_level_transform(preprocessed):
        method_fits = list(OrderedStocks(preprocessed).fit_methods(settings, monitor))
        return clusterer.fit_clusterings([key.k], method_fits)[0].fit
    if initial_baskets is None:
        return clusterer.fit_decomposition(key.k)
    return clusterer.refit_decomposition(initial_baskets)

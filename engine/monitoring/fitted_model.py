"""The fitted model of a clustering, with one interface for prices and for tables."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from ..analysis import Analysis, hash_labels
from ..clustering import CentroidModel, TableClusterer, TrendModel, get_trend_model
from ..dataset import Dataset
from ..decomposition import Decomposition
from ..parallel import limit_library_threads
from ..progress import NULL_MONITOR, ProgressMonitor
from .assignment_filter import filter_assignments
from .compatibility import check_has_clusters, check_same_kind
from .item_alignment import ItemAlignment, align_by_id, align_rows
from .monitoring_results import Assignments, Memberships, Outlier, TransferredClusters
from .reason_codes import Reason
from .row_assignment import assign_rows
from .row_comparison import apply_model_to_rows
from .row_outliers import find_extreme_values, score_row_outliers
from .stock_assignment import assign_stocks
from .stock_comparison import apply_model_to_stocks
from .stock_outliers import score_stock_outliers


@dataclass(frozen=True, eq=False)
class FittedModel(ABC):
    """The model of the clustering `fit` of `analysis`. No method refits it.

    Labels are those of `fit`: from 0 to `len(fit.trends) - 1`, or -1 for an unassigned item. The methods that apply
    the model raise `TrendtuiError` if `fit` has no clusters, or if the data is incompatible with it.
    """

    analysis: Analysis
    fit: Decomposition

    @limit_library_threads()
    def predict(self, dataset: Dataset, monitor: ProgressMonitor = NULL_MONITOR) -> Assignments:
        """Return the label, confidence and reasons of each item, in the order of `dataset.items`.

        An item that fails the filter of `analysis.config` is unassigned.
        """
        check_same_kind(self.analysis, dataset)
        check_has_clusters(self.fit)
        monitor.report_progress("Assigning items", 0, len(dataset.items))
        return filter_assignments(self._predict(dataset, monitor), self.analysis)

    def transform(self, dataset: Dataset, monitor: ProgressMonitor = NULL_MONITOR) -> Memberships:
        """Return the membership weights (`dataset.items` × clusters), with the diagnostics of `predict`."""
        assignments = self.predict(dataset, monitor)
        return Memberships(assignments.membership_weights, assignments.diagnostics)

    @limit_library_threads()
    def score_outliers(self, monitor: ProgressMonitor = NULL_MONITOR) -> list[Outlier]:
        """Return the outlier score and reasons of each analyzed item, in the order of `preprocessed.items`."""
        check_has_clusters(self.fit)
        return self._score_outliers(monitor)

    @limit_library_threads()
    def transfer_clusters(
        self, later: Analysis, alignment: ItemAlignment, monitor: ProgressMonitor = NULL_MONITOR
    ) -> TransferredClusters:
        """Return the labels of `later.preprocessed.items`, and the moves. `alignment` is from `align_items`."""
        check_same_kind(self.analysis, later.dataset)
        check_has_clusters(self.fit)
        monitor.report_progress("Comparing", 0, 1)
        return self._transfer_clusters(later, alignment, monitor)

    @abstractmethod
    def align_items(self, later: Analysis) -> ItemAlignment:
        """Return the row indices of the items that `analysis` shares with `later`, which is of the same kind."""

    @abstractmethod
    def find_extreme_values(self) -> dict[str, tuple[Reason, ...]]:
        """Return, by item, the analyzed values that may be data errors. `score_outliers` ignores them."""

    @abstractmethod
    def _predict(self, dataset: Dataset, monitor: ProgressMonitor) -> Assignments: ...

    @abstractmethod
    def _score_outliers(self, monitor: ProgressMonitor) -> list[Outlier]: ...

    @abstractmethod
    def _transfer_clusters(
        self, later: Analysis, alignment: ItemAlignment, monitor: ProgressMonitor
    ) -> TransferredClusters: ...


class StockModel(FittedModel):
    """The model of prices, which applies a `TrendModel`."""

    def align_items(self, later: Analysis) -> ItemAlignment:
        return align_by_id(self.analysis, later)

    def find_extreme_values(self) -> dict[str, tuple[Reason, ...]]:
        return {}  # preprocessing reports implausible prices as jumps

    def _predict(self, dataset: Dataset, monitor: ProgressMonitor) -> Assignments:
        return assign_stocks(self._get_trend_model(monitor), self.analysis, self.fit, dataset)

    def _score_outliers(self, monitor: ProgressMonitor) -> list[Outlier]:
        return score_stock_outliers(self._get_trend_model(monitor), self.analysis, self.fit, monitor)

    def _transfer_clusters(
        self, later: Analysis, alignment: ItemAlignment, monitor: ProgressMonitor
    ) -> TransferredClusters:
        model = self._get_trend_model(NULL_MONITOR)
        return apply_model_to_stocks(model, self.analysis, self.fit, later, alignment, monitor)

    def _get_trend_model(self, monitor: ProgressMonitor) -> TrendModel:
        return get_trend_model(self.analysis.preprocessed, self.fit, monitor)


class TableModel(FittedModel):
    """The model of a table, which applies a `CentroidModel`."""

    def align_items(self, later: Analysis) -> ItemAlignment:
        return align_rows(self.analysis, later)

    def find_extreme_values(self) -> dict[str, tuple[Reason, ...]]:
        items = self.analysis.preprocessed.items
        return {items[row]: reasons for row, reasons in find_extreme_values(self.analysis).items()}

    def _predict(self, dataset: Dataset, monitor: ProgressMonitor) -> Assignments:
        return assign_rows(self._get_centroid_model(monitor), self.analysis, self.fit, dataset, monitor)

    def _score_outliers(self, monitor: ProgressMonitor) -> list[Outlier]:
        monitor.report_progress("Scoring outliers", 0, 1)
        return score_row_outliers(self._get_centroid_model(monitor), self.analysis, self.fit, monitor)

    def _transfer_clusters(
        self, later: Analysis, alignment: ItemAlignment, monitor: ProgressMonitor
    ) -> TransferredClusters:
        model = self._get_centroid_model(monitor)
        return apply_model_to_rows(model, self.analysis, self.fit, later, alignment, monitor)

    def _get_centroid_model(self, monitor: ProgressMonitor) -> CentroidModel:
        """Return the stored model of `fit`, or fit and cache one if there is none, as for user-supplied labels."""
        stored_model = self.analysis.results.models.get(hash_labels(self.fit.labels))
        if stored_model and len(stored_model.centroids) == len(self.fit.trends):
            return stored_model
        preprocessed, settings = self.analysis.preprocessed, self.analysis.config.settings
        return preprocessed.cache.get_or_compute(
            (CentroidModel, self.fit, settings.transform, settings.preset),
            lambda: TableClusterer(preprocessed, settings, monitor).fit_model(self.fit),
        )


def get_fitted_model(analysis: Analysis, fit: Decomposition) -> FittedModel:
    """Return the model of `fit`, which may be any clustering of `analysis`.

    Its parameters are computed on first use and cached on `analysis.preprocessed`, so that copies of `analysis` share
    them. The returned object is not cached, because its reasons use the current cluster names of `analysis`.
    """
    model_type = StockModel if analysis.preprocessed.panel else TableModel
    return model_type(analysis, fit)

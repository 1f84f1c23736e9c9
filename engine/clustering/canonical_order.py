"""Sorts the data into a canonical order, so that results do not depend on the order of a file's rows and columns.

Random sampling and tie-breaking depend on position. Results are restored to the original order afterwards.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from ..config import ClusteringConfig
from ..decomposition import Decomposition, add_projected_rows, sweep_methods
from ..preprocessing import PreprocessedData
from ..progress import ProgressMonitor

ROUNDING_DECIMALS = 9  # removes the floating-point error in column means that depends on the row order


class OrderedData(ABC):
    """Preprocessed data in canonical order. `row_order` holds the index of the item in each row."""

    def __init__(self, preprocessed: PreprocessedData, row_order: np.ndarray) -> None:
        self.preprocessed, self.row_order = preprocessed, row_order
        self._inverse_row_order = np.argsort(row_order)

    def restore_row_order(self, values: np.ndarray) -> np.ndarray:
        """Reorder `values`, which has one row per item, from canonical order to that of `preprocessed.items`."""
        return values[self._inverse_row_order]

    def fit_methods(self, settings: ClusteringConfig, monitor: ProgressMonitor) -> Iterator[Decomposition]:
        """Yield the fit of each method at each k, computed in canonical order and restored to the original order."""
        for fit in self._sweep_methods(settings, monitor):
            yield replace(
                fit,
                weights=self.restore_row_order(fit.weights),
                labels=self.restore_row_order(fit.labels),
                baskets=None if fit.baskets is None else fit.baskets[:, self._inverse_row_order],
                split_trends=None,
            )

    @abstractmethod
    def _sweep_methods(self, settings: ClusteringConfig, monitor: ProgressMonitor) -> Iterator[Decomposition]:
        """Yield the fits with their items in canonical order, and the columns of their trends in the original order."""


class OrderedStocks(OrderedData):
    """Stocks sorted by name. The dates keep their order.

    The methods are fitted on the tradable series (`is_basket_eligible`), and the others are projected onto that fit.
    """

    def __init__(self, preprocessed: PreprocessedData) -> None:
        super().__init__(preprocessed, np.argsort(np.array(preprocessed.items), kind="stable"))

    def _sweep_methods(self, settings: ClusteringConfig, monitor: ProgressMonitor) -> Iterator[Decomposition]:
        matrix, is_sorted = self.preprocessed.matrix, (np.diff(self.row_order) > 0).all()
        matrix = np.ascontiguousarray(matrix if is_sorted else matrix[self.row_order])
        roles = self.preprocessed.roles
        if roles.is_basket_eligible.all():
            yield from sweep_methods(matrix, settings, is_time_series=True, monitor=monitor)
            return
        eligible_rows = np.flatnonzero(roles.is_basket_eligible[self.row_order])
        for eligible_fit in sweep_methods(
            matrix[eligible_rows], settings, is_time_series=True, monitor=monitor
        ):
            fit = add_projected_rows(eligible_fit, matrix, eligible_rows, monitor)
            yield replace(fit, labels=np.where(roles.is_conversion_rate[self.row_order], -1, fit.labels))


class OrderedTable(OrderedData):
    """A table whose rows and columns are sorted by content hash, with ties broken by name."""

    def __init__(self, preprocessed: PreprocessedData) -> None:
        features = preprocessed.features
        raw_values = features.raw[:, : features.numeric_count]
        hashes = np.array(
            [pd.util.hash_array(np.nan_to_num(column, nan=np.inf) + 0.0) for column in raw_values.T]
        )
        self._column_order = np.lexsort(
            (np.array(features.names[: features.numeric_count]), hashes.sum(axis=1))
        )
        row_hashes = pd.util.hash_pandas_object(pd.DataFrame(hashes[self._column_order].T), index=False)
        name_order = np.argsort(np.array(preprocessed.items), kind="stable")
        super().__init__(
            preprocessed, name_order[np.argsort(row_hashes.to_numpy()[name_order], kind="stable")]
        )

    @property
    def column_names(self) -> tuple[str, ...]:
        """The names of the clustered columns, in canonical order."""
        return tuple(self.preprocessed.features.names[index] for index in self._column_order)

    def get_raw_values(self) -> np.ndarray:
        """Return the unscaled values of the clustered columns, in canonical order."""
        return self.preprocessed.features.raw[np.ix_(self.row_order, self._column_order)]

    def _sweep_methods(self, settings: ClusteringConfig, monitor: ProgressMonitor) -> Iterator[Decomposition]:
        matrix = np.ascontiguousarray(
            self.preprocessed.matrix[np.ix_(self.row_order, self._column_order)].round(ROUNDING_DECIMALS)
            + 0.0
        )
        for fit in sweep_methods(matrix, settings, is_time_series=False, monitor=monitor):
            yield replace(fit, trends=fit.trends[:, np.argsort(self._column_order)])


def create_ordered_data(preprocessed: PreprocessedData) -> OrderedData:
    return OrderedStocks(preprocessed) if preprocessed.panel else OrderedTable(preprocessed)

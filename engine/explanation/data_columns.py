"""Provides each column of the data as an array over the analysed items, with its sort order and its value range."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..cache import cached_property, memoize_on_owner
from ..dataset import Dataset
from ..preprocessing import FilterColumns, PreprocessedData

# The fraction of a column's values, in each tail, that count as extreme. It is about one row of a full screen.
EXTREME_FRACTION = 0.025
MAX_LISTED_LEVELS = 200  # a column with more distinct values is treated as free text
_LEADING_PRICE_FEATURES = ("annual_return", "volatility", "beta")


class ValueSummary(NamedTuple):
    """The statistics of a numeric column's finite values. They are all 0 if there are none."""

    minimum: float = 0
    low_threshold: float = 0  # a value is extreme if it is strictly beyond a threshold
    high_threshold: float = 0
    maximum: float = 0
    typical_magnitude: float = 0  # the median of the non-zero absolute values
    is_integer: bool = True


@dataclass(frozen=True, eq=False)
class DataColumn:
    """One value for each item: floats with NaN if missing, or an index of strings with "" if missing."""

    name: str
    values: np.ndarray | pd.Index

    @property
    def is_numeric(self) -> bool:
        return isinstance(self.values, np.ndarray)

    @cached_property
    def summary(self) -> ValueSummary:
        values = np.sort(self.values[np.isfinite(self.values)])
        if not len(values):
            return ValueSummary()
        tail_count = int(EXTREME_FRACTION * len(values)) or min(1, (len(values) - 1) // 2)
        magnitudes = np.abs(values[values != 0])
        minimum, low, high, maximum = values[[0, tail_count, -1 - tail_count, -1]].tolist()
        return ValueSummary(
            minimum,
            low,
            high,
            maximum,
            typical_magnitude=float(np.median(magnitudes)) if len(magnitudes) else 0,
            is_integer=bool(np.all(values == np.rint(values))),
        )

    @cached_property
    def levels(self) -> list[str]:
        """The distinct values of a text column by descending frequency; empty for numbers and for free text."""
        if self.is_numeric or len(counts := pd.Index(self.values).value_counts()) > MAX_LISTED_LEVELS:
            return []
        return [level for level in counts.index if level]

    def get_sort_order(self, *, is_descending: bool) -> np.ndarray:
        """Return the item indices sorted by value, ignoring case. Missing values are last in both directions."""
        present_indices, missing_indices = self._ascending_indices
        return np.concatenate([present_indices[:: -1 if is_descending else 1], missing_indices])

    @cached_property
    def _ascending_indices(self) -> tuple[np.ndarray, np.ndarray]:
        """The indices of the items that have a value, by ascending value, and the indices of the others."""
        if isinstance(self.values, np.ndarray):
            order, is_missing = np.argsort(self.values, kind="stable"), np.isnan(self.values)
        else:
            order, is_missing = self.values.str.lower().argsort(kind="stable"), self.values == ""
        return order[~is_missing[order]].astype(np.int32), np.flatnonzero(is_missing)


class DataColumns(NamedTuple):
    """The columns of one analysis. Their names are unique, and are those that a `--where` filter uses."""

    identifier: DataColumn
    price_summary: list[DataColumn]  # a stock's return, volatility and beta; empty for a table
    source_columns: list[DataColumn]  # from the data file and `--info`, including the excluded ones
    price_details: list[DataColumn]  # the other features that are computed from prices

    def to_list(self) -> list[DataColumn]:
        return [self.identifier, *self.price_summary, *self.source_columns, *self.price_details]


@memoize_on_owner
def get_data_columns(preprocessed: PreprocessedData, dataset: Dataset) -> DataColumns:
    """Return the columns of `dataset` and the price features, restricted to `preprocessed.items`."""
    filter_columns, items = FilterColumns(dataset), pd.Index(preprocessed.items, dtype="str")
    all_items = filter_columns.item_ids
    row_indices = slice(None) if all_items.equals(items) else all_items.get_indexer(items)
    numeric_columns, text_columns = [], []
    for name in filter_columns:
        if name != filter_columns.id_name and name not in filter_columns.price_feature_names:
            values = filter_columns[name]
            if values.dtype.kind in "biuf":
                numeric_columns.append(DataColumn(name, np.asarray(values, float)[row_indices]))
            else:
                text_columns.append(DataColumn(name, pd.Index(values, dtype="str").fillna("")[row_indices]))
    identifier = DataColumn(filter_columns.id_name, items)
    if not preprocessed.panel:
        return DataColumns(identifier, [], numeric_columns + text_columns, [])
    features, price_summary, price_details = preprocessed.features, [], []
    for name, values in zip(features.names, features.raw.T, strict=True):
        if name in _LEADING_PRICE_FEATURES:
            price_summary.append(DataColumn(name, values))
        elif name in preprocessed.price_features:
            price_details.append(DataColumn(name, values))
    return DataColumns(identifier, price_summary, text_columns + numeric_columns, price_details)

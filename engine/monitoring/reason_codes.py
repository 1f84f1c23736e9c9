"""Selects the few feature values that explain an item's assignment, each with the median of its cluster."""

from dataclasses import dataclass
from datetime import date
from enum import Enum, auto
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

MAX_REASONS = 3  # per item
MIN_RELATIVE_WEIGHT = 0.2  # relative to an item's first reason; weaker reasons are uninformative


class StatisticKind(Enum):
    MEMBERSHIP_WEIGHT = auto()  # on one cluster's trend
    PATH_DISTANCE = auto()  # from one cluster's mean price path
    R_SQUARED = auto()  # on all trends


class ModelStatistic(NamedTuple):
    """Identifies a value that the model computes for a stock, as opposed to a column of the data."""

    kind: StatisticKind
    cluster_name: str = ""  # empty for `R_SQUARED`
    since: date | None = None  # the first date, if the value is measured on the latest dates only
    is_before_break: bool = False  # whether it is measured up to the `since` of the preceding reason

    @property
    def feature_name(self) -> str:
        """The name in JSON and CSV output, such as "share of Banks since 2014-12-31"."""
        if self.kind is StatisticKind.R_SQUARED:
            return "explained by the trends"
        if self.kind is StatisticKind.PATH_DISTANCE:
            return f"distance from {self.cluster_name}"
        if self.is_before_break:
            return f"share of {self.cluster_name} until then"
        return f"share of {self.cluster_name}" + (f" since {self.since}" if self.since else "")


R_SQUARED_STATISTIC = ModelStatistic(StatisticKind.R_SQUARED)


class Reason(NamedTuple):
    """An item's feature value and the median of its cluster, both in the original units."""

    feature: str
    value: float
    median: float
    statistic: ModelStatistic | None = None  # None if `feature` is a column of the data

    @classmethod
    def from_statistic(cls, statistic: ModelStatistic, value: float, median: float) -> "Reason":
        return cls(statistic.feature_name, float(value), float(median), statistic)


@dataclass(frozen=True, eq=False)
class ReasonTable:
    """The reasons of every item, by descending importance. Calling it with a row index returns that item's reasons."""

    feature_names: tuple[str, ...]
    statistics: tuple[ModelStatistic | None, ...]  # the `Reason.statistic` of each feature
    feature_indices: np.ndarray  # items × MAX_REASONS: indices into `feature_names`, padded with -1
    values: np.ndarray  # items × MAX_REASONS: the item's values
    medians: np.ndarray  # items × MAX_REASONS: the medians of its cluster

    @classmethod
    def create_empty(cls, statistics: tuple[ModelStatistic, ...], item_count: int) -> "ReasonTable":
        shape = (item_count, MAX_REASONS)
        feature_names = tuple(statistic.feature_name for statistic in statistics)
        return cls(
            feature_names, statistics, np.full(shape, -1), np.full(shape, np.nan), np.full(shape, np.nan)
        )

    def __call__(self, row: int) -> tuple[Reason, ...]:
        cells = zip(
            *(array[row].tolist() for array in (self.feature_indices, self.values, self.medians)), strict=True
        )
        return tuple(
            Reason(self.feature_names[index], value, median, self.statistics[index])
            for index, value, median in cells
            if index >= 0
        )

    def to_records(self) -> list[list[dict[str, object]]]:
        """Return the reasons of every item as JSON records."""
        has_reason = self.feature_indices >= 0
        cells = zip(
            *(array[has_reason].tolist() for array in (self.feature_indices, self.values, self.medians)),
            strict=True,
        )
        records = [
            {"feature": self.feature_names[index], "value": value, "typical": median}
            for index, value, median in cells
        ]
        return [
            records[start:stop] for start, stop in pairwise([0, *has_reason.sum(axis=1).cumsum().tolist()])
        ]


def compute_cluster_medians(values: np.ndarray, labels: np.ndarray, k: int) -> np.ndarray:
    """Return the medians (clusters × columns), with NaN where no member has a value."""
    return pd.DataFrame(values).groupby(labels).median().reindex(range(k)).to_numpy()


def drop_minor_weights(weights: np.ndarray) -> np.ndarray:
    """Return `weights` (items × columns) with 0 for those below `MIN_RELATIVE_WEIGHT` of their row's maximum."""
    return np.where(weights >= MIN_RELATIVE_WEIGHT * weights.max(axis=1, keepdims=True), weights, 0)


def select_top_columns(weights: np.ndarray) -> np.ndarray:
    """Return the column indices of each row's largest positive weights (items × `MAX_REASONS`), padded with -1."""
    weights, rows = np.where(weights > 0, weights, 0), np.arange(len(weights))
    columns = np.empty((len(weights), MAX_REASONS), int)
    for rank in range(MAX_REASONS):
        top_columns = weights.argmax(axis=1)
        columns[:, rank] = np.where(weights[rows, top_columns] > 0, top_columns, -1)
        weights[rows, top_columns] = 0
    return columns


def select_top_reasons(
    feature_names: tuple[str, ...],
    weights: np.ndarray,
    values: np.ndarray,
    medians: np.ndarray,
    labels: np.ndarray,
) -> ReasonTable:
    """Return each row's `values` with the largest `weights`, with the `medians` of the cluster in `labels`."""
    columns = select_top_columns(np.where(np.isnan(values), 0, weights))
    return ReasonTable(
        feature_names,
        (None,) * len(feature_names),
        columns,
        np.take_along_axis(values, columns, axis=1),
        medians[labels[:, None], columns],
    )

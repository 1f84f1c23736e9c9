"""The result types of the commands `assign`, `misfits`, `compare` and `movers`."""

from dataclasses import dataclass, field
from datetime import date
from typing import NamedTuple

import numpy as np

from ..analysis import Analysis, LineageEntry
from ..cache import cached_property
from ..clustering import CentroidModel
from ..dataset import Dataset, Diagnostic
from ..decomposition import Decomposition
from .reason_codes import ModelStatistic, Reason, ReasonTable


@dataclass(frozen=True, eq=False)
class Assignments:
    """The assignment of new items to the clusters of a saved analysis. Every array is in the order of `items`."""

    dataset: Dataset  # of the new items
    labels: np.ndarray  # -1 is unassigned
    nearest_labels: np.ndarray  # even for unassigned items; -1 with too little data, or no positive loading
    runner_up_labels: np.ndarray  # the second most probable cluster; -1 if there is none
    confidence: np.ndarray  # the probability of the assigned cluster; 0 where the label is -1
    is_extreme: np.ndarray  # True where the first reason is a value so extreme that it may be an error
    reasons: ReasonTable
    membership_weights: np.ndarray  # items × clusters; each row sums to 1, or to 0 where the label is -1
    diagnostics: tuple[Diagnostic, ...] = ()
    matches_filter: np.ndarray | None = None  # None without a filter; an item that fails it is not assigned

    @cached_property
    def items(self) -> tuple[str, ...]:
        return self.dataset.items

    @cached_property
    def has_insufficient_data(self) -> np.ndarray:
        """A mask of the items with too little data for either an assignment or a reason."""
        return (self.nearest_labels < 0) & (self.reasons.feature_indices[:, 0] < 0) & ~self.is_filtered_out

    @cached_property
    def is_filtered_out(self) -> np.ndarray:
        return np.zeros(len(self.labels), bool) if self.matches_filter is None else ~self.matches_filter


class Memberships(NamedTuple):
    """The membership weights of new items in the clusters of a saved analysis."""

    weights: np.ndarray  # items × clusters; each row sums to 1, or to 0 for an unassigned item
    diagnostics: tuple[Diagnostic, ...]


@dataclass(frozen=True)
class Outlier:
    """The outlier score of any item, whether or not it is flagged."""

    item: str
    label: int
    score: float  # about 0 for a typical member, and 1 or more for an outlier
    kind: str  # a short description, such as "odd value"; empty if the item is not an outlier
    reasons: tuple[Reason, ...]

    @property
    def is_outlier(self) -> bool:
        """Whether the item is flagged for review."""
        return bool(self.kind)


@dataclass(frozen=True)
class OutlierRanking:
    ranked: tuple[Outlier, ...]  # every item, by descending score
    extreme_values: dict[str, tuple[Reason, ...]]  # by item, the values so extreme that they may be errors

    @property
    def flagged(self) -> tuple[Outlier, ...]:
        return tuple(outlier for outlier in self.ranked if outlier.is_outlier)


class FeatureChange(NamedTuple):
    """One value in the earlier and in the later data, in the original units."""

    feature: str
    before: float
    after: float
    statistic: ModelStatistic | None = None  # None if `feature` is a column of the data

    @classmethod
    def from_statistic(cls, statistic: ModelStatistic, before: float, after: float) -> "FeatureChange":
        return cls(statistic.feature_name, float(before), float(after), statistic)


@dataclass(frozen=True)
class ClusterMove:
    item: str
    earlier_label: int
    later_label: int
    changes: tuple[FeatureChange, ...]  # that caused the move, by descending importance


@dataclass(frozen=True)
class LargeChange:
    """A row whose values changed much, whether or not its label changed."""

    item: str
    changes: tuple[FeatureChange, ...]  # by descending magnitude


@dataclass(frozen=True, eq=False)
class TransferredClusters:
    """The result of applying the earlier model to the later data."""

    fit: Decomposition  # the later items in the earlier clusters
    moves: list[ClusterMove]  # the most significant first
    earlier_explained_variance_ratio: float  # the fraction of the items' variance that the model explains
    later_explained_variance_ratio: float
    # The remaining fields apply only to tables.
    drift: dict[int, tuple[FeatureChange, ...]] = field(default_factory=dict)
    largest_changes: list[LargeChange] = field(default_factory=list)
    unchanged_count: int = 0  # rows with identical values, as when a dated table has no newer row
    model: CentroidModel | None = None
    diagnostics: tuple[Diagnostic, ...] = ()


@dataclass(frozen=True)
class ClusterChange:
    """One cluster's sizes and events between two periods. Moves are between clusters; entries are to the data."""

    label: int
    title: str  # the cluster id and name
    name: str
    earlier_size: int
    later_size: int
    moved_in_count: int
    moved_out_count: int
    entered_count: int
    exited_count: int
    events: tuple[str, ...]  # such as "grew", "drifted" or "split from A"
    drift: tuple[FeatureChange, ...]  # the medians that shifted, among the members in both periods


@dataclass(frozen=True, eq=False)
class PeriodComparison:
    """The changes between two periods. Clusters keep their earlier labels, and new clusters take unused labels."""

    later: Analysis  # with the earlier cluster ids and names
    later_labels: np.ndarray  # in the numbering of this comparison, which may differ from that of `later`
    moved: tuple[ClusterMove, ...]  # the most significant first
    # Items whose label changed only through a small shift across a boundary, or through a refit.
    relabeled: tuple[ClusterMove, ...]
    compared_count: int  # the number of items in both periods
    unchanged_count: int  # of those, the rows with identical values
    entered: dict[str, int]  # the label of each item
    exited: dict[str, int]
    # Items of both datasets that only one period's filter selects. They are not in `entered` or `exited`.
    newly_matching: dict[str, int]
    no_longer_matching: dict[str, int]
    cluster_changes: tuple[ClusterChange, ...]
    largest_changes: tuple[LargeChange, ...]
    earlier_explained_variance_ratio: float  # of the earlier model, on the earlier and on the later data
    later_explained_variance_ratio: float
    needs_refit: bool
    diagnostics: tuple[Diagnostic, ...] = ()

    @property
    def is_refitted(self) -> bool:
        return self.later.results.lineage[-1].origin == LineageEntry.REFITTED


@dataclass(frozen=True)
class Mover:
    """A stock that changed cluster. Each confidence is the probability of that side's label against the other."""

    item: str
    earlier_label: int
    later_label: int
    confidence_before: float
    confidence_after: float
    change_date: date  # the estimated last date before its loadings changed


@dataclass(frozen=True)
class Movers:
    """The stocks with a statistically significant change of cluster, each at its own estimated date."""

    # The date range, split at the median `change_date` of `moved`, or at its midpoint if no stock moved.
    first_window: tuple[date, date]
    second_window: tuple[date, date]
    moved: tuple[Mover, ...]  # the most significant first
    # The number of stocks whose label differs across their change point, significantly or not.
    changed_count: int
    compared_count: int

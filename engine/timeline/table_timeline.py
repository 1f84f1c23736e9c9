"""The timeline of a dated table: the label that one fixed model gives each item at the end of each period."""

from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..analysis import Analysis
from ..cache import cached_property
from ..dataset import DatedTable, Diagnostic
from ..errors import TrendtuiError
from ..monitoring import FittedModel
from ..progress import NULL_MONITOR, ProgressMonitor
from .periods import find_period_end_indices

ABSENT_LABEL = -2  # the item is not in the table as of that date, or does not match the filter


class Transition(NamedTuple):
    """The number of items with one label in the previous period and another in the period that ends on `end_date`."""

    end_date: date
    earlier_label: int  # `ABSENT_LABEL` for items that entered
    later_label: int  # `ABSENT_LABEL` for items that left
    item_count: int


@dataclass(frozen=True, eq=False)
class TableTimeline:
    """The labels of a table's items in each calendar period that has a row."""

    period: str  # "month", "quarter" or "year"
    end_dates: list[date]  # the last date with a row in each period
    items: tuple[str, ...]  # those that are present in any period
    labels: np.ndarray  # items × periods; -1 is unassigned
    diagnostics: tuple[Diagnostic, ...]
    item: str | None = None  # the one of `items` that the user asked for

    def count_members(self, labels: list[int]) -> np.ndarray:
        """Return the size of each of the clusters `labels` in each period."""
        counts = [np.count_nonzero(self.labels == label, axis=0) for label in labels]
        return np.array(counts, int).reshape(len(labels), len(self.end_dates))

    @cached_property
    def is_relabeled(self) -> np.ndarray:
        """A mask (items × periods) of the labels that differ from the previous period's, for items in both."""
        is_present = self.labels != ABSENT_LABEL
        differs = (self.labels[:, 1:] != self.labels[:, :-1]) & is_present[:, 1:] & is_present[:, :-1]
        return np.pad(differs, ((0, 0), (1, 0)))

    @cached_property
    def transitions(self) -> list[Transition]:
        """Every change of label between consecutive periods, including entries and exits, by date."""
        transitions = []
        for index, end_date in enumerate(self.end_dates[1:]):
            label_pairs = self.labels[:, index : index + 2]
            pairs, counts = np.unique(
                label_pairs[label_pairs[:, 0] != label_pairs[:, 1]], axis=0, return_counts=True
            )
            transitions += [
                Transition(end_date, earlier_label, later_label, count)
                for (earlier_label, later_label), count in zip(pairs.tolist(), counts.tolist(), strict=True)
            ]
        return transitions


def list_period_end_dates(analysis: Analysis, table: DatedTable) -> list[date]:
    """Return the last date with a row in each period of `table`, up to the `--to` date of `analysis`."""
    last_date = analysis.config.settings.end or date.max
    dates = np.array([day for day in table.dates if day <= last_date], "datetime64[D]")
    return dates[find_period_end_indices(dates, analysis.config.timeline.period)].tolist()


def compute_table_timeline(
    model: FittedModel,
    analysis: Analysis,
    table: DatedTable,
    monitor: ProgressMonitor = NULL_MONITOR,
) -> TableTimeline:
    """Apply `model` to `table`, the source of `analysis`, as of each period's end up to the date of `analysis`.

    Each period has the rows that `--to` would select.
    """
    period, end_dates = analysis.config.timeline.period, list_period_end_dates(analysis, table)
    labels_by_date, diagnostics = dict[date, pd.Series](), list[Diagnostic]()
    for index, end_date in enumerate(end_dates):
        monitor.report_progress("Assigning each period", index, len(end_dates))
        is_last_period = end_date == end_dates[-1]
        try:
            dataset = analysis.dataset if is_last_period else table.build_dataset(end_date)
            assignments = model.predict(dataset, monitor.create_silent_monitor())
        except TrendtuiError as error:  # an early period may lack a column that was added later
            if is_last_period:
                raise
            diagnostics.append(
                Diagnostic("skipped", f"The period to {end_date} is left out. " + error.message)
            )
            continue
        labels_by_date[end_date] = pd.Series(assignments.labels, dataset.numeric_data.index)[
            ~assignments.is_filtered_out
        ]
        diagnostics += [
            Diagnostic("suspicious", f"As of {end_date}: " + diagnostic.message)
            for diagnostic in assignments.diagnostics
            if diagnostic.category == "suspicious"
        ]
    labels = pd.concat(labels_by_date, axis=1, sort=True).fillna(ABSENT_LABEL).astype(int)
    return TableTimeline(
        period, list(labels_by_date), tuple(labels.index), labels.to_numpy(), tuple(diagnostics)
    )

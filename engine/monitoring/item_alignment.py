"""Matches the items of two periods by id or, in tables without ids, by row number if the rows are aligned."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from ..analysis import Analysis
from ..dataset import Diagnostic
from ..io import normalize_id

# The fraction of rows that must resemble the row with the same number in the other table. By chance, half do.
MIN_ALIGNED_FRACTION = 0.8
# The last rows are checked separately, because a row added or removed near the end shifts too few rows to detect.
TAIL_ROW_COUNT = 20


@dataclass(frozen=True, eq=False)
class ItemAlignment:
    """The items that two analyses share, as row indices into each."""

    earlier_indices: np.ndarray
    later_indices: np.ndarray
    has_matchable_items: bool = True  # False if the items cannot be matched between the periods
    diagnostics: tuple[Diagnostic, ...] = ()
    # The rows of the items that both datasets have, but that only one period's filter selects.
    no_longer_matching_indices: np.ndarray = field(default_factory=lambda: np.empty(0, int))  # earlier rows
    newly_matching_indices: np.ndarray = field(default_factory=lambda: np.empty(0, int))  # later rows

    def reindex_earlier_labels(self, labels: np.ndarray, default_labels: np.ndarray) -> np.ndarray:
        """Return each later item's entry in the earlier `labels`, or in `default_labels` if the item is new."""
        reindexed_labels = default_labels.copy()
        reindexed_labels[self.later_indices] = labels[self.earlier_indices]
        return reindexed_labels

    def resolve_later_labels(
        self, saved_labels: np.ndarray, earlier_predictions: np.ndarray, later_predictions: np.ndarray
    ) -> np.ndarray:
        """Return the labels of the later items, from `saved_labels` and the model's predictions in each period.

        The model may not reproduce every saved label, as with user-supplied labels. An item therefore keeps its saved
        label as long as its prediction does not change.
        """
        return np.where(
            self.reindex_earlier_labels(earlier_predictions, later_predictions) == later_predictions,
            self.reindex_earlier_labels(saved_labels, later_predictions),
            later_predictions,
        )


def align_rows(earlier: Analysis, later: Analysis) -> ItemAlignment:
    """Match the rows of two tables by id or, if their ids are only row numbers, by position if they are aligned."""
    return _restrict_to_selected_items(_align_unfiltered_rows(earlier, later), earlier, later)


def align_by_id(earlier: Analysis, later: Analysis) -> ItemAlignment:
    """Match the items of two analyses by id."""
    return _restrict_to_selected_items(_align_unfiltered_ids(earlier, later), earlier, later)


def _get_unfiltered_items(analysis: Analysis) -> tuple[str, ...]:
    return analysis.preprocessed.unfiltered_items or analysis.preprocessed.items


def _restrict_to_selected_items(
    alignment: ItemAlignment, earlier: Analysis, later: Analysis
) -> ItemAlignment:
    """Convert `alignment` from indices into the unfiltered items to indices into the analyzed items."""

    def convert_indices(analysis: Analysis, indices: np.ndarray) -> np.ndarray:
        if not (unfiltered_items := analysis.preprocessed.unfiltered_items):
            return indices
        return pd.Index(analysis.preprocessed.items).get_indexer(pd.Index(unfiltered_items))[indices]

    earlier_indices = convert_indices(earlier, alignment.earlier_indices)
    later_indices = convert_indices(later, alignment.later_indices)
    was_selected, is_selected = earlier_indices >= 0, later_indices >= 0
    return replace(
        alignment,
        earlier_indices=earlier_indices[was_selected & is_selected],
        later_indices=later_indices[was_selected & is_selected],
        no_longer_matching_indices=earlier_indices[was_selected & ~is_selected],
        newly_matching_indices=later_indices[~was_selected & is_selected],
    )


def _align_unfiltered_rows(earlier: Analysis, later: Analysis) -> ItemAlignment:
    alignment = _align_unfiltered_ids(earlier, later)
    if not (earlier.dataset.has_positional_ids or later.dataset.has_positional_ids):
        return alignment
    if earlier.dataset.has_positional_ids and later.dataset.has_positional_ids:
        # Match by position, because one table may be numbered from 0 and the other from 1.
        row_indices = np.arange(min(len(earlier.dataset.items), len(later.dataset.items)))
        alignment = ItemAlignment(row_indices, row_indices)
    if _are_rows_aligned(earlier, later, alignment):
        message = "No column names the items. The rows line up, so they are compared by their numbers."
        return ItemAlignment(
            alignment.earlier_indices, alignment.later_indices, True, (Diagnostic("unmatched", message),)
        )
    message = (
        "No column names the items, and the rows do not line up, so only the groups are compared. "
        "To see who moved, entered or left, give both tables a column of ids."
    )
    return ItemAlignment(
        alignment.earlier_indices[:0], alignment.later_indices[:0], False, (Diagnostic("unmatched", message),)
    )


def _align_unfiltered_ids(earlier: Analysis, later: Analysis) -> ItemAlignment:
    """Match items by id, ignoring a trailing ".0", because version 0.2.0 could save 12345 as 12345.0."""
    earlier_ids, later_ids = (pd.Index(_get_unfiltered_items(analysis)) for analysis in (earlier, later))
    normalized_earlier_ids, normalized_later_ids = earlier_ids.map(normalize_id), later_ids.map(normalize_id)
    if normalized_earlier_ids.is_unique and normalized_later_ids.is_unique:
        earlier_ids, later_ids = normalized_earlier_ids, normalized_later_ids
    later_indices = later_ids.get_indexer(earlier_ids)
    return ItemAlignment(np.flatnonzero(later_indices >= 0), later_indices[later_indices >= 0])


def _are_rows_aligned(earlier: Analysis, later: Analysis, alignment: ItemAlignment) -> bool:
    """Return whether the rows paired by `alignment` are more similar than random pairs of rows."""
    ranks = (
        analysis.dataset.numeric_data[analysis.preprocessed.dataset.numeric_data.columns]
        .rank(pct=True)
        .fillna(0.5)
        for analysis in (earlier, later)
    )
    earlier_ranks, later_ranks = pd.DataFrame.align(*ranks, join="inner", axis=1)
    if not len(alignment.later_indices) or earlier_ranks.columns.empty:
        return False
    earlier_rows = earlier_ranks.to_numpy()[alignment.earlier_indices]
    later_rows = later_ranks.to_numpy()[alignment.later_indices]
    shuffled_rows = np.random.default_rng(0).permutation(later_rows)
    is_similar = np.linalg.norm(later_rows - earlier_rows, axis=1) <= np.median(
        np.linalg.norm(shuffled_rows - earlier_rows, axis=1)
    )
    return bool(
        is_similar.mean() >= MIN_ALIGNED_FRACTION
        and (
            len(earlier_ranks) == len(later_ranks)
            or is_similar[-TAIL_ROW_COUNT:].mean() >= MIN_ALIGNED_FRACTION
        )
    )

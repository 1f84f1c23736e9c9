"""Applies the filter of a saved analysis to the assignments of new items."""

from dataclasses import replace

import numpy as np

from ..analysis import Analysis
from ..preprocessing import FilterColumns, apply_filter
from .monitoring_results import Assignments
from .stock_assignment import build_panel_on_saved_dates


def filter_assignments(assignments: Assignments, saved: Analysis) -> Assignments:
    """Return `assignments` with the items that fail the filter of `saved.config` unassigned, and without reasons.

    A new stock's price features are measured on the saved dates, against the saved market.
    """
    if not (item_filter := saved.config.settings.where):
        return assignments
    dataset, market = assignments.dataset, saved.preprocessed.unfiltered_panel or saved.preprocessed.panel
    panel = build_panel_on_saved_dates(dataset, saved) if market else None
    is_match, diagnostics = apply_filter(item_filter, FilterColumns(dataset, panel, market))
    reason_indices = np.where(is_match[:, None], assignments.reasons.feature_indices, -1)
    return replace(
        assignments,
        labels=np.where(is_match, assignments.labels, -1),
        nearest_labels=np.where(is_match, assignments.nearest_labels, -1),
        runner_up_labels=np.where(is_match, assignments.runner_up_labels, -1),
        confidence=assignments.confidence * is_match,
        is_extreme=assignments.is_extreme & is_match,
        reasons=replace(assignments.reasons, feature_indices=reason_indices),
        membership_weights=assignments.membership_weights * is_match[:, None],
        diagnostics=(*assignments.diagnostics, *diagnostics),
        matches_filter=is_match,
    )

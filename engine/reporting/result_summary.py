"""Builds the one-paragraph summary that opens the app's screen, the report, command output and the Python summary."""

import math
from collections import Counter
from typing import TYPE_CHECKING

import numpy as np

from ..analysis import Analysis
from ..config import USER_LABELS
from ..decomposition import Decomposition
from ..diagnostics import format_count
from ..labeling import get_cluster_name
from .blocks import VALIDATION_STYLES, Paragraph, Span
from .formatters import format_percent

if TYPE_CHECKING:
    from ..portfolio import HoldingsReview

MAX_NAME_LIST_LENGTH = 90  # characters; with the headline, this fills two lines of a small terminal

# The headline for each validation level. None means that validation has not finished.
_FITTED_CLUSTER_TEMPLATES = {
    "strong": "{groups} that hold up in tests",
    "weak": "{groups}, to be taken as tentative",
    "none": "{groups} that could be chance",
    None: "{groups} so far, not yet tested",
}
_USER_LABEL_TEMPLATES = {
    "strong": "Your {groups} hold up in tests",
    "weak": "Your {groups} hold up only in part",
    "none": "Your {groups} could be chance",
    None: "Your {groups}, not yet tested",
}


def build_result_summary(
    analysis: Analysis, fit: Decomposition, review: "HoldingsReview | None" = None
) -> Paragraph:
    """Return the cluster count, the validation level and the cluster names.

    With `review`, return the risk of the holdings instead, preceded by the validation level unless it is "strong".
    If the data covers too little of the holdings, the summary starts with the coverage.
    """
    if review is not None:
        from .portfolio import summarize_review  # a command without holdings saves importing the optimizer
    if review is not None and not review.is_covered:
        return Paragraph(Span(summarize_review(analysis, fit, review), "warn"))
    if fit.clusters < 2:
        return Paragraph(Span("No groups were found: nothing here tells the items apart.", "bad"))
    validation = analysis.get_validation(fit)
    if validation and validation.is_continuum:
        headline = Span(
            f"{format_count(fit.clusters, 'group')} with no clear gaps between them",
            VALIDATION_STYLES["weak"],
        )
        if review is not None:
            return Paragraph(
                headline, ". ", summarize_review(analysis, fit, review), _build_unmatched_warning(review)
            )
        return Paragraph(headline, f"{_format_cluster_names(analysis, fit)}.{_format_unassigned_count(fit)}")
    level = validation.level if validation else None
    templates = _USER_LABEL_TEMPLATES if fit.method == USER_LABELS else _FITTED_CLUSTER_TEMPLATES
    style = VALIDATION_STYLES[level] if level else "muted"
    headline = Span(templates[level].format(groups=format_count(fit.clusters, "group")), style)
    if review is not None:
        caveat = ", so do not rely on their shares of your risk" if level == "none" else ""
        warning_cells = () if level == "strong" else (headline, f"{caveat}. ")
        return Paragraph(
            *warning_cells, summarize_review(analysis, fit, review), _build_unmatched_warning(review)
        )
    if level == "none":
        return Paragraph(headline, ". Do not act on them.")
    return Paragraph(headline, f"{_format_cluster_names(analysis, fit)}.{_format_unassigned_count(fit)}")


def _format_cluster_names(analysis: Analysis, fit: Decomposition) -> str:
    """Format all cluster names if they fit in `MAX_NAME_LIST_LENGTH`, and otherwise those of the largest clusters."""
    labels = [label for label, _ in Counter(fit.cluster_sizes).most_common()]
    names = [get_cluster_name(analysis, fit, label) for label in labels]
    separator = "; " if any("," in name for name in names) else ", "
    visible_count = max(
        1, int(np.sum(np.cumsum([len(name + separator) for name in names]) <= MAX_NAME_LIST_LENGTH))
    )
    if visible_count >= len(names) - 1:  # sorted by label, like the table below the summary
        return f": {separator.join(name for _, name in sorted(zip(labels, names, strict=True)))}"
    return f": {separator.join(names[:visible_count])}{separator}and {len(names) - visible_count} more"


def _build_unmatched_warning(review: "HoldingsReview") -> Span:
    """Return a warning about the holdings that are missing from the data."""
    if not review.unmatched_holdings:
        return Span("")
    has_all_weights = not any(math.isnan(holding.weight) for holding in review.unmatched_holdings)
    weight_text = f" ({format_percent(review.unmatched_weight)} by weight)" if has_all_weights else ""
    return Span(
        f" The data leaves out {format_count(len(review.unmatched_holdings), 'holding')}{weight_text}.",
        "warn",
    )


def _format_unassigned_count(fit: Decomposition) -> str:
    unassigned_count = int(np.sum(fit.labels < 0))
    return (
        f" {unassigned_count:,} of {len(fit.labels):,} {'is' if unassigned_count == 1 else 'are'} in no group."
        if unassigned_count
        else ""
    )

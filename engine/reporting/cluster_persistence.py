"""Presents the range of k, the number of clusters, over which each cluster keeps most of its members.

A *transition* is the event that ends the range, such as a split or a merge with another cluster.
"""

from collections.abc import Mapping, Sequence

from ..analysis import Analysis
from ..clustering import ClusterTransition, PersistenceRange, compute_persistence_ranges
from ..config import ClusteringKey, format_cluster_id
from ..decomposition import Decomposition
from ..labeling import format_cluster_title
from .blocks import Span, get_cluster_style

RANGE_BAR_WIDTH = 11  # in terminal cells, for the full range of k


def get_persistence_ranges(analysis: Analysis, fit: Decomposition) -> Mapping[int, PersistenceRange]:
    """Return the persistence range of each cluster by label, over the values of k fitted so far with `fit.method`."""
    keys = (ClusteringKey(fit.method, k) for k in analysis.get_k_values(fit.method))
    method_fits = tuple(filter(None, map(analysis.results.get_fit, keys)))
    return analysis.preprocessed.cache.get_latest(
        compute_persistence_ranges, (fit, method_fits), lambda: compute_persistence_ranges(fit, method_fits)
    )


def draw_persistence_range(persistence: PersistenceRange, k: int, ks: Sequence[int]) -> str:
    """Return a range bar such as `4━━━●━━9 splits`, positioned within `ks`. The dot marks the displayed `k`."""
    cells_per_k = min(2, (RANGE_BAR_WIDTH - 1) / (ks[-1] - ks[0]))
    start_offset, marker_offset, end_offset = (
        round(cells_per_k * (k_value - ks[0])) for k_value in (persistence.min_k, k, persistence.max_k)
    )
    start_text = str(persistence.min_k).rjust(len(str(k)) + start_offset)
    end_text = str(persistence.max_k) if persistence.min_k < persistence.max_k else ""
    if transition := persistence.upper_transition:
        end_text += (
            f" joins {format_cluster_id(transition.target_label)}"
            if transition.kind == "joins"
            else f" {transition.kind}"
        )
    return (
        f"{start_text}{'━' * (marker_offset - start_offset)}●{'━' * (end_offset - marker_offset)}{end_text}"
    )


def build_transition_span(
    analysis: Analysis, fit: Decomposition, transition: ClusterTransition | None
) -> Span:
    """Return styled text such as "splits" or "joins B Banks", which is empty if `transition` is None."""
    if transition is None:
        return Span("")
    if transition.kind == "joins":
        return Span(
            f"joins {format_cluster_title(analysis, fit, transition.target_label)}",
            get_cluster_style(transition.target_label),
        )
    return Span(transition.kind, "muted")


def describe_persistence(analysis: Analysis, fit: Decomposition, persistence: PersistenceRange) -> str:
    """Return sentences that give the range of k in `persistence`, and the transition at each end."""
    range_text = (
        f"{persistence.min_k} to {persistence.max_k}"
        if persistence.min_k < persistence.max_k
        else f"exactly {persistence.min_k}"
    )
    transition_sentences = [
        f"With {transition.k}, it {build_transition_span(analysis, fit, transition).text}."
        for transition in (persistence.lower_transition, persistence.upper_transition)
        if transition
    ]
    return " ".join([f"It holds together when there are {range_text} groups (k).", *transition_sentences])

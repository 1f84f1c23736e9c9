"""Computes the distribution of a feature, or of a combination of features, inside and outside a cluster.

For a combination, each feature is discretized into *states*: high or low, a category's level, or missing.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..preprocessing import Features
from .explanation_types import InteractionPattern
from .profiles import compute_inclusion_mask, get_source_column, normalize_counts


@dataclass(frozen=True, eq=False)
class FeatureDistribution:
    """A feature's histogram inside and outside a cluster, as fractions of the non-missing values."""

    feature: str
    member_fractions: np.ndarray
    rest_fractions: np.ndarray
    bin_edges: np.ndarray | None = None  # the first and last bins also count the values beyond the edges
    levels: tuple[str, ...] = ()  # the name of each bin, if there are no `bin_edges`
    out_of_range_count: int = 0  # the number of values outside `bin_edges`
    missing_count: int = 0


def compute_feature_distribution(
    features: Features, labels: np.ndarray, label: int, feature: str, max_bins: int = 20
) -> FeatureDistribution:
    """Return the histogram of `feature` inside and outside cluster `label`, with at most `max_bins` bins.

    A numeric range spans the box-plot whiskers of both subsets, so that outliers do not stretch it.
    """
    is_included = compute_inclusion_mask(labels)
    if feature not in features.names:  # a presence feature, which indicates a non-missing value
        is_missing = np.isnan(features.raw[is_included, features.names.index(get_source_column(feature))])
        fractions = _compute_bin_fractions(is_missing, labels[is_included] == label, 2)
        return FeatureDistribution(feature, *fractions, levels=("reported", "missing"))
    j = features.names.index(feature)
    is_observed = is_included & ~np.isnan(features.raw[:, j])
    values, is_member = features.raw[is_observed, j], labels[is_observed] == label
    edges, out_of_range_count = None, 0
    levels: tuple[str, ...] = ()
    unique_values = np.unique(values)
    if features.kinds[j] != "number":
        codes, levels = _merge_rare_levels(
            values.astype(int), is_member, features.levels[j] or ("no", "yes"), max_bins
        )
    elif len(unique_values) <= max_bins:
        codes, levels = np.searchsorted(unique_values, values), tuple(f"{value:g}" for value in unique_values)
    else:
        whiskers = np.array(
            [_compute_whiskers(subset) for subset in (values[is_member], values[~is_member]) if subset.size]
        )
        low, high = (whiskers.min(), whiskers.max()) if np.ptp(whiskers) else _compute_whiskers(unique_values)
        edges = np.linspace(low, high, max_bins + 1)
        codes = np.searchsorted(edges[1:-1], values, side="right")
        out_of_range_count = int(((values < low) | (values > high)).sum())
    member_fractions, rest_fractions = _compute_bin_fractions(
        codes, is_member, len(levels) if edges is None else max_bins
    )
    return FeatureDistribution(
        feature,
        member_fractions,
        rest_fractions,
        edges,
        levels,
        out_of_range_count,
        int(is_included.sum() - is_observed.sum()),
    )


def _compute_bin_fractions(
    codes: np.ndarray, is_member: np.ndarray, bin_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the fraction of the members in each bin, and that of the other items. `codes` holds each item's bin."""
    member_fractions, rest_fractions = (
        normalize_counts(np.bincount(codes[mask], minlength=bin_count)) for mask in (is_member, ~is_member)
    )
    return member_fractions, rest_fractions


def _compute_whiskers(values: np.ndarray) -> tuple[float, float]:
    """Return the lower and upper whiskers of a box plot of `values`."""
    lower_quartile, upper_quartile = np.quantile(values, [0.25, 0.75])
    whisker_length = 1.5 * (upper_quartile - lower_quartile)
    return max(values.min(), lower_quartile - whisker_length), min(
        values.max(), upper_quartile + whisker_length
    )


def _merge_rare_levels(
    codes: np.ndarray, is_member: np.ndarray, levels: tuple[str, ...], max_bins: int
) -> tuple[np.ndarray, tuple[str, ...]]:
    """Return codes and levels for at most `max_bins` bins, merging the least frequent levels into "others"."""
    if len(levels) <= max_bins:
        return codes, levels
    max_fractions = np.maximum(*_compute_bin_fractions(codes, is_member, len(levels)))
    frequent_levels = np.argsort(-max_fractions, kind="stable")[: max_bins - 1]
    bin_by_level = np.full(len(levels), max_bins - 1)
    bin_by_level[frequent_levels] = np.arange(max_bins - 1)
    return bin_by_level[codes], (*(levels[level] for level in frequent_levels), "others")


def compute_joint_distribution(
    features: Features, labels: np.ndarray, label: int, feature_names: Sequence[str], max_bins: int = 20
) -> FeatureDistribution:
    """Return a histogram of the `max_bins` most frequent combinations of feature states (high, low or a level)."""
    is_member = labels == label
    phrases, member_fractions, rest_fractions = _tabulate_combinations(
        features, feature_names, is_member, compute_inclusion_mask(labels) & ~is_member
    )
    top_cells = np.sort(np.argsort(-member_fractions - rest_fractions)[:max_bins])
    levels = tuple(phrases[cell] for cell in top_cells)
    return FeatureDistribution(
        " × ".join(feature_names), member_fractions[top_cells], rest_fractions[top_cells], levels=levels
    )


def find_interaction_pattern(
    features: Features, feature_names: Sequence[str], member_rows: np.ndarray, rest_rows: np.ndarray
) -> InteractionPattern:
    """Return the one or two combinations of feature states that are most overrepresented among the members."""
    phrases, member_fractions, rest_fractions = _tabulate_combinations(
        features, feature_names, member_rows, rest_rows
    )
    excess = member_fractions - rest_fractions
    top_cells = [cell for cell in np.argsort(-excess, kind="stable")[:2] if excess[cell] >= excess.max() / 2]
    text = ", or ".join(phrases[cell] for cell in sorted(top_cells, reverse=True))
    return InteractionPattern(
        text, float(member_fractions[top_cells].sum()), float(rest_fractions[top_cells].sum())
    )


def _tabulate_combinations(
    features: Features, feature_names: Sequence[str], member_rows: np.ndarray, rest_rows: np.ndarray
) -> tuple[list[str], np.ndarray, np.ndarray]:
    """Return a phrase for each observed combination of states, and its frequencies among members and other items."""
    codes, state_names = zip(*(_encode_feature_states(features, name) for name in feature_names), strict=True)
    shape = [len(names) for names in state_names]
    cell_indices, observed_combinations = pd.factorize(np.ravel_multi_index(codes, shape), sort=True)
    cells = np.transpose(np.unravel_index(observed_combinations, shape))
    member_fractions, rest_fractions = (
        normalize_counts(np.bincount(cell_indices[rows], minlength=len(cells)))
        for rows in (member_rows, rest_rows)
    )
    phrases = [
        " with ".join(names[state] for names, state in zip(state_names, cell, strict=True)) for cell in cells
    ]
    return phrases, member_fractions, rest_fractions


def _encode_feature_states(features: Features, feature_name: str) -> tuple[np.ndarray, list[str]]:
    """Return each item's state code for one feature, and the name of each state. The last state is "missing"."""
    feature_index = features.names.index(feature_name)
    raw_values = features.raw[:, feature_index]
    match features.kinds[feature_index]:
        case "category":
            states = raw_values
            state_names = [f"{feature_name}: {level}" for level in features.levels[feature_index]]
        case "flag":
            states, state_names = raw_values, [f"no {feature_name}", feature_name]
        case _:
            states = features.scaled[:, feature_index] > 0
            state_names = [f"low {feature_name}", f"high {feature_name}"]
    return np.where(np.isnan(raw_values), len(state_names), states).astype(int), [
        *state_names,
        f"missing {feature_name}",
    ]

"""Finds the sectors and industries that are overrepresented in each cluster."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..analysis import Analysis
from ..decomposition import Decomposition

_INDUSTRY_HEADER_PATTERN = re.compile(r"industry|sub.?sector", re.IGNORECASE)
# The minimum excess of a category's fraction inside a cluster over its fraction outside it.
_MIN_EXCESS_FRACTION = 0.15


@dataclass(frozen=True)
class CategoryCount:
    """The number and fraction of a cluster's members that are in one sector or industry."""

    category: str
    member_count: int
    fraction: float  # of all members, including those whose category is unknown
    coverage: float  # the fraction of the category's items that are members


CategoryCountsByCluster = dict[int, list[CategoryCount]]  # by label


def find_majority_category(category_counts: list[CategoryCount]) -> CategoryCount | None:
    """Return the category that has more than half of the members, or None."""
    return next((category_count for category_count in category_counts if category_count.fraction > 0.5), None)


def find_industry_column(analysis: Analysis, *, allow_sector_column: bool = False) -> str | None:
    """Return the industry column with the fewest distinct values, or None if there is none.

    In a dataset without sectors, the industry column serves as the sector column.
    """
    dataset = analysis.dataset
    columns = [
        name
        for name in dataset.text_data
        if _INDUSTRY_HEADER_PATTERN.search(name) and (allow_sector_column or name != dataset.sector_column)
    ]
    return min(sorted(columns), key=lambda name: dataset.text_data[name].nunique(), default=None)


def get_item_categories(analysis: Analysis, column: str | None) -> np.ndarray:
    """Return the text in `column` for each analyzed item, or "" for each if `column` is None."""
    items = list(analysis.preprocessed.items)
    if column is None:
        return np.full(len(items), "", dtype=object)
    return analysis.dataset.text_data[column].loc[items].to_numpy(dtype=object)


def find_overrepresented_categories(
    item_categories: np.ndarray, fit: Decomposition
) -> CategoryCountsByCluster:
    """Return the values of `item_categories` that are overrepresented in each cluster, by descending fraction."""
    codes, categories = pd.factorize(item_categories, sort=True)
    total_counts, counts_by_cluster = np.bincount(codes), {}
    for label, size in fit.cluster_sizes.items():
        counts = np.bincount(codes[fit.labels == label], minlength=len(categories))
        fractions, rest_fractions = counts / size, (total_counts - counts) / max(len(codes) - size, 1)
        overrepresented = np.flatnonzero(
            (fractions - rest_fractions >= _MIN_EXCESS_FRACTION) & (counts > 1) & (categories != "")
        )
        counts_by_cluster[label] = sorted(
            (
                CategoryCount(
                    categories[code],
                    int(counts[code]),
                    float(fractions[code]),
                    counts[code] / total_counts[code],
                )
                for code in overrepresented
            ),
            key=lambda category_count: -category_count.fraction,
        )
    return counts_by_cluster

"""Generates names for a cluster of stocks: its industry, a sector that it covers, or else its top members.

A *trend* is the common return series of one cluster, and its *basket* is the weighted set of stocks that produces it.
"""

import re
from collections import Counter
from collections.abc import Iterator

import numpy as np

from ..analysis import Analysis
from ..decomposition import Decomposition
from ..preprocessing import PreprocessedData
from .categories import (
    CategoryCountsByCluster,
    find_industry_column,
    find_majority_category,
    find_overrepresented_categories,
    get_item_categories,
)
from .industries import generalize_industry

_MAX_EXAMPLE_TICKERS = 2
_MIN_DOMINANT_INDUSTRY_WEIGHT = 0.5  # of the basket; below it, a second industry belongs in the name
# Of the members for one industry, or of the basket for two. Below it, the name would mislead about most stocks.
_MIN_NAMED_FRACTION = 1 / 3
_MIN_SECTOR_COVERAGE = 0.75  # with fewer of a sector's stocks, a trend's risk is far from that of the sector
_MARKET_CAP_HEADER_PATTERN = re.compile(r"market.?(cap|value)|m(kt)?.?cap", re.IGNORECASE)
_QUALIFIER_PATTERN = re.compile(r"\s*[:(].*")  # as in "Electric Utilities: Central"
_CATEGORY_ABBREVIATIONS = {
    "basic industries": "Materials",
    "basic materials": "Materials",
    "communication services": "Communications",
    "consumer cyclical": "Consumer",
    "consumer defensive": "Staples",
    "consumer discretionary": "Consumer",
    "consumer non-durables": "Staples",
    "consumer services": "Services",
    "consumer staples": "Staples",
    "financial services": "Financials",
    "information technology": "Tech",
    "real estate investment trusts": "REITs",
    "technology": "Tech",
    "telecommunication services": "Telecoms",
}


def generate_stock_cluster_names(
    analysis: Analysis,
    fit: Decomposition,
    sectors: CategoryCountsByCluster,
    industries: CategoryCountsByCluster,
) -> dict[int, list[str]]:
    """Return each cluster's candidate names, best first, by label.

    `sectors` and `industries` are those that are overrepresented in each cluster.
    """
    preprocessed = analysis.preprocessed
    company_sizes = _estimate_company_sizes(analysis)
    sub_industries = get_item_categories(analysis, find_industry_column(analysis, allow_sector_column=True))
    item_industries = np.array(list(map(generalize_industry, sub_industries)), dtype=object)
    broad_industries = find_overrepresented_categories(item_industries, fit)
    names_by_label = {}
    for label in fit.cluster_sizes:
        sector, sub_industry, industry = (
            find_majority_category(counts[label]) for counts in (sectors, industries, broad_industries)
        )
        categories = [majority.category for majority in (industry, sub_industry) if majority]
        covered_sector = sector.category if sector and sector.coverage >= _MIN_SECTOR_COVERAGE else ""
        if covered_sector:  # it fits more members than any industry, unless one sub-industry predominates
            categories.insert(len(categories) if sub_industry else 0, covered_sector)
        categories += _list_leading_industries(fit, label, item_industries)
        if sector:
            categories.append(sector.category)
        members = _rank_members(preprocessed, fit, label, company_sizes)
        sector_members = [
            row
            for row in members
            if sector and preprocessed.sectors and preprocessed.sectors[row] == sector.category
        ]
        tickers = [preprocessed.items[row] for row in sector_members or members]
        example_tickers = _drop_duplicate_share_classes(tickers)[:_MAX_EXAMPLE_TICKERS]
        # On a page that also lists the sectors, such a name would denote two different sets of stocks.
        reserved_names = _list_sector_names(set(preprocessed.sectors or ())) - _list_sector_names(
            {covered_sector}
        )
        names_by_label[label] = [
            name
            for name in _generate_candidate_names(categories, example_tickers, len(members))
            if name.casefold() not in reserved_names
        ]
    return names_by_label


def _list_sector_names(sectors: set[str]) -> set[str]:
    """Return the case-folded names of `sectors`, in full and abbreviated."""
    return {name.casefold() for sector in sectors for name in (sector, _abbreviate_category(sector))}


def _drop_duplicate_share_classes(tickers: list[str]) -> list[str]:
    """Remove the first ticker's other share classes, which differ by one trailing letter, as FOX and FOXA do."""
    first, *others = tickers
    return [first, *(ticker for ticker in others if first != ticker[:-1] and ticker != first[:-1])]


def _list_leading_industries(fit: Decomposition, label: int, item_industries: np.ndarray) -> list[str]:
    """Return the industry that dominates the trend's basket, and then the pair that does, if they exist.

    `item_industries` has an entry per item. Without baskets, the members have equal weights.
    """
    is_member = fit.labels == label
    item_weights = is_member / is_member.sum() if fit.baskets is None else fit.baskets[label]
    member_counts = Counter(item_industries[is_member])
    weights = {
        industry: float(item_weights[item_industries == industry].sum())
        for industry in sorted(member_counts)
        if industry and member_counts[industry] > 1  # one heavily weighted stock does not name a trend
    }
    top_industries = sorted(weights, key=lambda industry: -weights[industry])[:2]
    names = [
        industry
        for industry in top_industries[:1]
        if weights[industry] > _MIN_DOMINANT_INDUSTRY_WEIGHT
        and member_counts[industry] >= _MIN_NAMED_FRACTION * is_member.sum()
    ]
    if (
        len(top_industries) == 2
        and sum(weights[industry] for industry in top_industries) > _MIN_NAMED_FRACTION
    ):
        names.append((", " if "&" in "".join(top_industries) else " & ").join(top_industries))
    return names


def _generate_candidate_names(
    categories: list[str], example_tickers: list[str], cluster_size: int
) -> Iterator[str]:
    for name in categories:
        yield from (name, _abbreviate_category(name))
    for count in range(len(example_tickers), 0, -1):  # for a sector that spans several clusters
        examples = f"{'' if count == cluster_size else 'e.g. '}{', '.join(example_tickers[:count])}"
        yield from (f"{_abbreviate_category(name)} ({examples})" for name in categories)
    for count in range(len(example_tickers), 0, -1):
        joined_tickers = " & ".join(example_tickers[:count])
        yield joined_tickers if count == cluster_size else f"Like {joined_tickers}"


def _abbreviate_category(name: str) -> str:
    base_name = _QUALIFIER_PATTERN.sub("", name) or name
    return _CATEGORY_ABBREVIATIONS.get(base_name.casefold(), base_name)


def _rank_members(
    preprocessed: PreprocessedData, fit: Decomposition, label: int, company_sizes: np.ndarray | None
) -> list[int]:
    """Return the members' indices by descending basket weight, with the top half reordered by `company_sizes`."""
    members = np.flatnonzero(fit.labels == label)
    if fit.baskets is None:  # rank by proximity to the centroid instead
        rows = preprocessed.matrix[members]
        scores = -np.linalg.norm(rows - rows.mean(axis=0), axis=1)
    else:
        scores = fit.baskets[label, members]
    # Scores are rounded to float32, so that ties are ordered by name on every machine.
    members = members[np.lexsort((np.array(preprocessed.items)[members], -scores.astype(np.float32)))]
    if company_sizes is not None:
        top_members = members[: max(_MAX_EXAMPLE_TICKERS, len(members) // 2)]
        top_members[:] = top_members[np.argsort(-company_sizes[top_members], kind="stable")]
    # A one-letter ticker could be mistaken for a cluster id, so it comes last.
    return sorted(members.tolist(), key=lambda row: len(preprocessed.items[row]) == 1)


def _estimate_company_sizes(analysis: Analysis) -> np.ndarray | None:
    """Return each item's market value, or else its mean traded value per period, with NaN where unknown."""
    dataset, items = analysis.dataset, list(analysis.preprocessed.items)
    if column := min(filter(_MARKET_CAP_HEADER_PATTERN.match, dataset.numeric_data.columns), default=None):
        return dataset.numeric_data[column].loc[items].to_numpy()
    if dataset.kind == "prices" and dataset.series is not None and dataset.volume is not None:
        return (dataset.series * dataset.volume).mean().reindex(items).to_numpy()
    return None

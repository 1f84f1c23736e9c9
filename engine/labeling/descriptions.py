"""Generates each cluster's one-sentence description and its candidate names."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from ..analysis import Analysis
from ..config import USER_LABELS, format_cluster_id
from ..decomposition import Decomposition
from .categories import (
    CategoryCount,
    find_industry_column,
    find_majority_category,
    find_overrepresented_categories,
    get_item_categories,
)
from .salient_features import SalientFeature, find_salient_features
from .stock_names import generate_stock_cluster_names

_MAX_NAME_LENGTH = 26
_MAX_DESCRIPTION_LENGTH = 125  # two lines of a narrow pane; further clauses are omitted
_MIN_INDUSTRY_SECTOR_RATIO = 0.75  # an industry with this fraction of its sector's fraction names the cluster


class ClusterDescription(NamedTuple):
    text: str
    candidate_names: list[str]  # best first; each fits most members, and the last is unique to the cluster


def generate_cluster_descriptions(analysis: Analysis, fit: Decomposition) -> dict[int, ClusterDescription]:
    """Return the description of each non-empty cluster, by label."""
    if not (sizes := fit.cluster_sizes):
        return {}
    user_labels, sector_column = analysis.preprocessed.user_labels, analysis.dataset.sector_column
    is_labeled_by_sector = (
        fit.method == USER_LABELS and user_labels is not None and user_labels.column == sector_column
    )
    sectors = find_overrepresented_categories(get_item_categories(analysis, sector_column), fit)
    industries = find_overrepresented_categories(
        get_item_categories(analysis, find_industry_column(analysis)), fit
    )
    is_price_data = analysis.preprocessed.panel is not None
    stock_names = generate_stock_cluster_names(analysis, fit, sectors, industries) if is_price_data else {}
    descriptions = {}
    for label, salient_features in find_salient_features(analysis, fit).items():
        # The description starts with the feature that can also name the cluster.
        salient_features.sort(
            key=lambda feature: (
                len(feature.phrase) > _MAX_NAME_LENGTH,
                is_price_data and not feature.is_defining,
            )
        )
        sector_clause = "" if is_labeled_by_sector else _format_sector_clause(sectors[label], sizes[label])
        names = stock_names.get(label) or list(
            _generate_tabular_names(salient_features, sectors[label], industries[label])
        )
        descriptions[label] = ClusterDescription(
            _format_description(salient_features, sector_clause, is_price_data),
            _select_candidate_names(names, label),
        )
    return descriptions


def _format_description(
    salient_features: list[SalientFeature], sector_clause: str, is_price_data: bool
) -> str:
    """Join the top salient feature, a second if it fits, and `sector_clause`, which comes first for price data."""
    clauses = [feature.clause for feature in salient_features[:2]]
    sector_clauses = [sector_clause] if sector_clause else []
    if salient_features and salient_features[0].has_rest_value:
        clauses[0] += " for the rest"
    if len("; ".join(clauses + sector_clauses)) > _MAX_DESCRIPTION_LENGTH:
        clauses = clauses[:1]
    if not clauses + sector_clauses:
        return "No single feature sets it apart from the rest."
    ordered_clauses = sector_clauses + clauses if is_price_data else clauses + sector_clauses
    return _capitalize_first_letter("; ".join(ordered_clauses)) + "."


def _format_sector_clause(sectors: list[CategoryCount], cluster_size: int) -> str:
    """Return a clause such as "30 of 42 in Energy and 7 in Utilities"."""
    if not sectors:
        return ""
    first, *others = sectors
    count_text = (
        "all" if first.member_count == cluster_size else f"{first.member_count:,} of {cluster_size:,}"
    )
    second_clause = f" and {others[0].member_count:,} in {others[0].category}" if others else ""
    return f"{count_text} in {first.category}{second_clause}"


def _generate_tabular_names(
    salient_features: list[SalientFeature], sectors: list[CategoryCount], industries: list[CategoryCount]
) -> Iterator[str]:
    """Yield candidate names for a cluster of a table: first by sector or industry, then by salient features."""
    sector, industry = find_majority_category(sectors), find_majority_category(industries)
    phrases = [feature.phrase for feature in salient_features]
    prefers_industry = (
        sector and industry and industry.fraction >= _MIN_INDUSTRY_SECTOR_RATIO * sector.fraction
    )
    categories = [
        majority.category
        for majority in ((industry, sector) if prefers_industry else (sector, industry))
        if majority
    ]
    yield from categories
    for category in categories:  # for a sector that spans several clusters
        yield from (f"{category}, {phrase}" for phrase in phrases)
    for index, phrase in enumerate(phrases):
        yield _capitalize_first_letter(phrase)
        yield from (_capitalize_first_letter(f"{phrase}, {other}") for other in phrases[index + 1 :])


def _select_candidate_names(names: list[str], label: int) -> list[str]:
    """Return the names within `_MAX_NAME_LENGTH`, or else the shortest one truncated, plus a unique fallback.

    The fallback is the best name followed by the cluster's id.
    """
    short_names = [name for name in names if len(name) <= _MAX_NAME_LENGTH]
    short_names = short_names or [_truncate_name(min(names, key=len, default="Mixed"), _MAX_NAME_LENGTH)]
    id_suffix = f" ({format_cluster_id(label)})"
    return [*short_names, _truncate_name(short_names[0], _MAX_NAME_LENGTH - len(id_suffix)) + id_suffix]


def assign_unique_names(
    descriptions: dict[int, ClusterDescription], fixed_names: dict[int, str]
) -> dict[int, str]:
    """Return `fixed_names`, and for every other cluster its best candidate name that no other cluster has.

    Clusters with the same best candidate all discard it, since it would not distinguish them. They do so even if
    one of them has a fixed name, so that renaming a cluster does not change the other names.
    """
    remaining_candidates = {
        label: list(description.candidate_names) for label, description in descriptions.items()
    }
    reserved_names = {name.casefold() for name in fixed_names.values()}
    while True:
        name_counts = Counter(names[0].casefold() for names in remaining_candidates.values())
        conflicting_candidates = [
            names
            for label, names in remaining_candidates.items()
            if len(names) > 1
            and (
                name_counts[names[0].casefold()] > 1
                or (names[0].casefold() in reserved_names and label not in fixed_names)
            )
        ]
        if not conflicting_candidates:
            return {label: names[0] for label, names in remaining_candidates.items()} | fixed_names
        for names in conflicting_candidates:
            names.pop(0)


def _truncate_name(name: str, max_length: int) -> str:
    return name if len(name) <= max_length else name[: max_length - 1].rstrip() + "…"


def _capitalize_first_letter(text: str) -> str:
    return text[0].upper() + text[1:]

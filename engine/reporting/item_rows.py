"""Orders and searches the items, and builds the cells that every list of items shares."""

import numpy as np
from rich.cells import cell_len

from ..analysis import Analysis
from ..cache import memoize_on_owner
from ..clustering import ClusterAssignment, sort_items_by_cluster
from ..decomposition import Decomposition
from ..preprocessing import PreprocessedData
from .blocks import Column, Span, get_cluster_style
from .formatters import build_text_column, format_integer_percent
from .glyphs import escape_control_characters

HOLDING_MARKER = "◆"  # an item in the user's portfolio
CORE_MARKER = "•"  # a core member, whose confidence in its cluster is high


def get_cluster_order(analysis: Analysis, fit: Decomposition | None) -> np.ndarray:
    """Return the item indices sorted by cluster, the most typical members first. The last result is cached."""
    if fit is None:
        return np.arange(len(analysis.preprocessed.items))
    results = analysis.results
    return analysis.preprocessed.cache.get_latest(
        get_cluster_order,
        (fit, results.fits, results.model_selection),
        lambda: sort_items_by_cluster(fit, results.fits, analysis.get_assignment(fit.clustering_key)),
    )


def search_items(preprocessed: PreprocessedData, item_indices: np.ndarray, query: str) -> np.ndarray:
    """Return the `item_indices` whose id, name or sector contains `query`, with exact matches of the id first."""
    if not (normalized_query := query.strip().casefold()):
        return item_indices
    texts = _build_search_texts(preprocessed)
    item_indices = item_indices[np.array([normalized_query in text for text in texts])[item_indices]]
    is_inexact_match = [
        not texts[index].startswith(f"{normalized_query}\n") for index in item_indices.tolist()
    ]
    return item_indices[np.argsort(is_inexact_match, kind="stable")]


@memoize_on_owner
def _build_search_texts(preprocessed: PreprocessedData) -> list[str]:
    """Return, for each item, its case-folded id, name and sector on separate lines."""
    fields = zip(preprocessed.items, *filter(None, (preprocessed.names, preprocessed.sectors)), strict=True)
    return ["\n".join([*texts, ""]).casefold() for texts in fields]


@memoize_on_owner
def measure_item_width(preprocessed: PreprocessedData) -> int:
    """Return the width of the longest item id, in terminal cells. Truncating ids would make them ambiguous."""
    return max(cell_len(escape_control_characters(item)) for item in preprocessed.items)


def build_identifier_columns(preprocessed: PreprocessedData, drop_priority: int = 50) -> list[Column]:
    """Return the columns that identify an item: its id and, if available, its name and sector."""
    columns = [Column("item", preprocessed.items, width=max(len("item"), measure_item_width(preprocessed)))]
    if preprocessed.names:
        columns.append(build_text_column("name", preprocessed.names, drop_priority + 1, min_width=16))
    if preprocessed.sectors:
        columns.append(
            build_text_column(
                preprocessed.dataset.sector_column or "", preprocessed.sectors, drop_priority, min_width=7
            )
        )
    return columns


def build_confidence_cell(assignment: ClusterAssignment, item_index: int) -> Span:
    """Return an item's confidence, followed by `CORE_MARKER` if it is a core member of its cluster."""
    marker = CORE_MARKER if assignment.is_core[item_index] else " "
    text = f"{format_integer_percent(assignment.confidence[item_index]):>4}{marker}"
    return Span(text, get_cluster_style(int(assignment.labels[item_index])))

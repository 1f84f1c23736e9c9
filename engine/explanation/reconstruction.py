"""Reconstructs one item from a decomposition: its weights times the components, which are called trends."""

from typing import NamedTuple

import numpy as np

from ..decomposition import Decomposition, compute_item_path, compute_trend_paths
from ..preprocessing import PreprocessedData


class ItemReconstruction(NamedTuple):
    """One item's preprocessed values and their approximation, by date or by feature. Returns are accumulated."""

    item: str
    actual: np.ndarray
    fitted: np.ndarray


def reconstruct_item(
    preprocessed: PreprocessedData, fit: Decomposition, item_index: int
) -> ItemReconstruction:
    """Return the values of the item at `item_index`, and their approximation by `fit`."""
    return ItemReconstruction(
        preprocessed.items[item_index],
        compute_item_path(preprocessed, item_index),
        fit.weights[item_index] @ compute_trend_paths(preprocessed, fit),
    )

"""Plot coordinates of items and trends: price paths, or points in two dimensions."""

import numpy as np

from ..cache import memoize_on_owner
from ..preprocessing import PreprocessedData
from .fit_result import Decomposition
from .sketch import SketchedMatrix


def compute_trend_paths(preprocessed: PreprocessedData, fit: Decomposition) -> np.ndarray:
    """Return the path of each trend (k × dates).

    Trends of returns are accumulated after restoring the drift, the mean return that preprocessing removed. A trend
    takes the drift of its basket or, without baskets, the drift that fits the items by least squares.
    """
    if preprocessed.drift is None:
        return fit.trends
    if fit.baskets is not None:
        return _accumulate_returns(fit.trends + (fit.baskets @ preprocessed.drift)[:, None])
    weights = fit.weights.astype(float)
    drifts = np.linalg.lstsq(weights.T @ weights, weights.T @ preprocessed.drift)[0]
    return _accumulate_returns(fit.trends + drifts[:, None])


def compute_item_path(preprocessed: PreprocessedData, item_index: int) -> np.ndarray:
    """Return the path of one item over the dates, in the units of `compute_trend_paths`."""
    row = preprocessed.matrix[item_index]
    return row if preprocessed.drift is None else _accumulate_returns(row + preprocessed.drift[item_index])


def _accumulate_returns(returns: np.ndarray) -> np.ndarray:
    return np.cumsum(np.insert(returns, 0, 0.0, axis=-1), axis=-1)


@memoize_on_owner
def compute_pca_embedding(preprocessed: PreprocessedData) -> np.ndarray:
    """Return the first two principal components (items × 2), cached on `preprocessed`."""
    sketch = SketchedMatrix(preprocessed.matrix - preprocessed.matrix.mean(axis=0), 2).sketch
    # The sign of a component is arbitrary. Making its dominant loadings positive keeps the orientation between dates.
    scores = sketch.scores[:, :2] * np.where((sketch.axes[:2] ** 3).sum(axis=1) < 0, -1, 1)
    return np.pad(scores, ((0, 0), (0, 2 - scores.shape[1])))

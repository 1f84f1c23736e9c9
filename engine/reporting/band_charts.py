"""Charts how a whole, such as a stock's blend or a portfolio's variance, is split among the trends over time.

A trend is a cluster's common factor. A stock's blend is its loadings on the trends, normalized to sum to 1.
"""

import numpy as np

from ..analysis import Analysis
from ..decomposition import Decomposition
from ..labeling import format_cluster_title
from .blocks import Chart, Page, Trace, get_cluster_style

MAX_TREND_BANDS = 4  # the other trends share one band, because a terminal has few distinct shades
MIN_BAND_PEAK = 0.1  # a trend that never reaches this fraction would hardly fill one line
BAND_CHART_HEIGHT = 12  # lines: the title, ten rows of 10% each, and the date axis


def build_band_chart_blocks(
    analysis: Analysis,
    fit: Decomposition,
    title: str,
    dates: np.ndarray,
    fractions: np.ndarray,
    remainder_name: str = "",
) -> Page:
    """Return a stacked chart of `fractions` (dates × k), or no blocks if fewer than two dates have a positive one.

    Dates with NaN are omitted. What a row leaves of 1 is a band called `remainder_name`, or blank without a name.
    Negative fractions, from hedges, are not drawn.
    """
    is_estimated = np.isfinite(fractions).all(axis=1)
    dates, fractions = dates[is_estimated], fractions[is_estimated].clip(min=0)
    if np.count_nonzero(fractions.any(axis=1)) < 2:
        return []
    fractions = fractions / fractions.sum(axis=1, keepdims=True).clip(min=1)
    # Squares rank a trend that dominated for a while above one that is always minor.
    ranking = np.argsort(-np.square(fractions).sum(axis=0), kind="stable")[:MAX_TREND_BANDS].tolist()
    labels = [label for label in ranking if fractions[:, label].max() >= MIN_BAND_PEAK]
    traces = [
        Trace(
            format_cluster_title(analysis, fit, label), dates, fractions[:, label], get_cluster_style(label)
        )
        for label in labels
    ]
    if (other_fractions := np.delete(fractions, labels, axis=1).sum(axis=1)).any():
        traces.append(Trace("other trends", dates, other_fractions, "muted"))
    if remainder_name:
        traces.append(Trace(remainder_name, dates, 1 - fractions.sum(axis=1), "faint"))
    return [Chart(title, traces, "0 to 100%", height=BAND_CHART_HEIGHT, is_stacked=True)]

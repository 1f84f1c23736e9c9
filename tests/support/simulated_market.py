"""Provides a simulated market as a `Dataset` with its true labels, for tests and benchmarks."""

from typing import Any, NamedTuple

import numpy as np

from trendtui.engine.dataset import Dataset
from trendtui.engine.io.source_loader import build_simulated_dataset
from trendtui.samples import market


class LabeledMarket(NamedTuple):
    dataset: Dataset
    labels: np.ndarray


def simulate_labeled_market(*args: Any, **kwargs: Any) -> LabeledMarket:
    """Return prices and each stock's true cluster. The arguments are those of `samples.market.simulate_market`."""
    simulation = market.simulate_market(*args, **kwargs)
    return LabeledMarket(build_simulated_dataset(simulation), simulation.labels)

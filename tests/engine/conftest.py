import numpy as np
import pandas as pd
import pytest

from trendtui.engine.config import AnalysisConfig, DataSource, InMemoryInput, apply_options
from trendtui.engine.decomposition.fit_result import Decomposition
from trendtui.engine.pipeline.loader import open_analysis


@pytest.fixture
def open_data():
    """Return a function that opens a DataFrame, a file or a sample, with options by name."""

    def open_input(data, **options):
        source = InMemoryInput("data", data) if isinstance(data, pd.DataFrame) else str(data)
        return open_analysis(apply_options(AnalysisConfig(DataSource((source,))), options))

    return open_input


@pytest.fixture
def make_decomposition():
    """Return a function that builds a fit from labels, so that a test need not run the clustering."""

    def make_fit(labels):
        labels = np.asarray(labels)
        k = max(labels.max() + 1, 1)
        return Decomposition(
            "consensus", k, np.eye(k)[labels], np.zeros((k, 1)), labels, 0.0, np.zeros(1), True
        )

    return make_fit


@pytest.fixture
def firms():
    """Return three clusters of 40 firms and their labels: utilities, loss-making firms, and cash-rich firms."""
    rng = np.random.default_rng(0)
    labels = np.repeat([0, 1, 2], 40)
    mixed = ["Health Care"] * 15 + ["Energy"] * 13 + ["Materials"] * 12
    frame = pd.DataFrame(
        {
            "sector": ["Utilities"] * 36 + ["Energy"] * 4 + mixed * 2,
            "net_margin": np.where(labels == 1, -0.039, 0.074) + rng.choice([-0.01, 0, 0, 0, 0.01], 120),
            "cash_pct": rng.uniform(2, 6, 120) + 30 * (labels == 2),
            "employees": rng.integers(10, 9000, 120),
        },
        pd.Index([f"F{row:03}" for row in range(120)], name="ticker"),
    )
    return frame, labels

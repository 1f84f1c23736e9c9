"""The result type of the sample generators."""

from dataclasses import dataclass

import numpy as np
import pandas as pd


@dataclass(frozen=True, eq=False)
class Simulation:
    name: str
    description: str  # says that the data is simulated, and how
    prices: pd.DataFrame | None  # dates × items; None for a table of features
    numeric_columns: pd.DataFrame  # items × numeric features
    text_columns: pd.DataFrame  # items × names and categories
    categorical_column_names: tuple[str, ...]  # those of `text_columns` that may be tested as features
    labels: np.ndarray  # each item's true cluster; all 0 if there are no clusters

"""Loads public tables with known classes, and scores their suggested clusters, for tests and benchmarks."""

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.metrics import adjusted_rand_score

from tests.support.synthetic_clusters import (
    get_model_selection,
    make_ratio_dataset,
    make_unclustered_analysis,
)
from trendtui.engine.pipeline.stages import ensure_clustered

SKLEARN_DATASETS = ("iris", "wine", "breast_cancer", "digits")  # bundled with scikit-learn


def load_labeled_tables(data_directory):
    """Return (values, classes) by table name."""
    frames = {path.stem: pd.read_csv(path) for path in sorted((data_directory / "labelled").glob("*.csv"))}
    tables = {
        name: (frame.drop(columns="class").to_numpy(float), frame["class"]) for name, frame in frames.items()
    }
    return tables | {name: getattr(datasets, f"load_{name}")(return_X_y=True) for name in SKLEARN_DATASETS}


def score_labeled_tables(data_directory, sample_fraction=1.0, seed=0):
    """Return (adjusted Rand index, k, validation level) by table name, on a random `sample_fraction` of the rows."""
    scores = {}
    for name, (values, classes) in load_labeled_tables(data_directory).items():
        is_sampled = np.random.default_rng(seed).random(len(values)) < sample_fraction
        selection = get_model_selection(
            ensure_clustered(make_unclustered_analysis(make_ratio_dataset(values[is_sampled])))
        )
        scores[name] = (
            adjusted_rand_score(classes[is_sampled], selection.suggested.labels),
            selection.suggested.k,
            selection.validation_level,
        )
    return scores

"""Times classifier training and the feature significance test (SFIT) against scikit-learn's networks and shap."""

import warnings
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import StratifiedKFold
from sklearn.neural_network import MLPClassifier

from trendtui.engine.config import AnalysisConfig, ClusteringConfig, DataSource
from trendtui.engine.decomposition.sweep import factorize
from trendtui.engine.explanation.cluster_explanation import generate_explanations
from trendtui.engine.explanation.training import DEFAULT_HIDDEN_LAYER_SIZES, MAX_EPOCHS
from trendtui.engine.pipeline.loader import open_analysis
from trendtui.engine.preprocessing.features import Features, scale_features

from .calibration import REAL_TABLE_PATHS
from .timing import BenchmarkResult, measure_call

TABLE_SHAPES = ((447, 55), (5910, 64))  # the rows and features of the real tables


def run_benchmarks(data_directory: Path | None) -> Iterator[BenchmarkResult]:
    source = "real ratios" if data_directory else "simulated ratios"
    feature_tables = (
        [_load_features(data_directory / name) for name in REAL_TABLE_PATHS]
        if data_directory
        else map(_simulate_features, TABLE_SHAPES)
    )
    for features, include_shap in zip(feature_tables, (True, False), strict=True):
        yield from _compare_with_peers(features, include_shap, source)


def _compare_with_peers(features: Features, include_shap: bool, source: str) -> Iterator[BenchmarkResult]:
    x, size = features.matrix, f"{len(features.raw):,} × {len(features.names)}"
    labels = factorize(x, "kmeans", [5])[0].labels
    seconds, first_order = measure_call(
        lambda: next(generate_explanations(features, labels, ClusteringConfig(order=1)))
    )
    workload = f"Training and first-order SFIT, {size}"
    note = f"{source}; held-out accuracy {first_order.accuracy:.2f}"
    training_seconds, accuracy = measure_call(lambda: _compute_cross_validated_accuracy(x, labels))
    peer, target = "training five scikit-learn networks", None if include_shap else 1
    yield BenchmarkResult(workload, seconds, peer, training_seconds, target, f"{note}, theirs {accuracy:.2f}")
    if include_shap and find_spec("shap"):
        yield BenchmarkResult(
            workload, seconds, "shap PermutationExplainer", _measure_shap(x, labels), 30, note
        )
    interaction_seconds, _ = measure_call(
        lambda: list(generate_explanations(features, labels, ClusteringConfig(order=2)))
    )
    yield BenchmarkResult(
        f"The same with interactions, {size}", interaction_seconds, peer, training_seconds, note=source
    )


def _fit_classifier(x: np.ndarray, labels: np.ndarray) -> MLPClassifier:
    """Fit the paper's classifier with trendtui's layer sizes, epoch limit and early stopping."""
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return MLPClassifier(
            DEFAULT_HIDDEN_LAYER_SIZES, max_iter=MAX_EPOCHS, early_stopping=True, random_state=0
        ).fit(x, labels)


def _compute_cross_validated_accuracy(x: np.ndarray, labels: np.ndarray) -> float:
    folds = StratifiedKFold(5, shuffle=True, random_state=0).split(x, labels)
    return float(
        np.mean(
            [_fit_classifier(x[train], labels[train]).score(x[test], labels[test]) for train, test in folds]
        )
    )


def _measure_shap(x: np.ndarray, labels: np.ndarray) -> float:
    """Return the seconds to train one network and explain every row with shap's defaults, after a warm-up."""
    import shap

    def explain_rows(rows: np.ndarray) -> object:
        return shap.PermutationExplainer(_fit_classifier(x, labels).predict_proba, x, seed=0)(
            rows, silent=True
        )

    explain_rows(x[:1])
    return measure_call(lambda: explain_rows(x), max_repeats=1)[0]


def _load_features(path: Path) -> Features:
    return open_analysis(AnalysisConfig(DataSource((str(path),)))).preprocessed.features


def _simulate_features(shape: tuple[int, int]) -> Features:
    """Return skewed columns that share a few factors, as financial ratios do."""
    rng = np.random.default_rng(0)
    common = rng.normal(size=(shape[0], 6)) @ rng.normal(size=(6, shape[1]))
    return scale_features(pd.DataFrame(np.exp(common / 2 + rng.normal(size=shape))), pd.DataFrame())

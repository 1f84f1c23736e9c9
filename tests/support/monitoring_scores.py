"""Scores assignment, move detection and outlier ranking against known answers, for tests and benchmarks."""

import numpy as np
from sklearn.ensemble import IsolationForest
from sklearn.metrics import average_precision_score
from sklearn.neighbors import LocalOutlierFactor

from tests.support.monitoring_data import (
    make_clustered_analysis,
    match_true_labels,
    run_comparison,
)
from trendtui.engine.monitoring.item_assignment import assign_items
from trendtui.engine.monitoring.outlier_detection import detect_outliers
from trendtui.engine.preprocessing.features import scale_features


def compute_assignment_rates(analysis, true_labels, new_dataset, new_labels, outlier_dataset):
    """Return four fractions that score the prediction of clusters.

    "own labels": the training items that are predicted in their fitted cluster.
    "placed rightly": the items of `new_dataset` that are predicted in their true cluster.
    "ordinary fit none": the items of `new_dataset` that are left unassigned (false rejections).
    "foreign fit none": the items of `outlier_dataset` that are left unassigned (true rejections).
    """
    fit = analysis.selected_fit
    predicted_labels = assign_items(analysis, fit, new_dataset).labels
    return {
        "own labels": np.mean(assign_items(analysis, fit, analysis.dataset).labels == fit.labels),
        "placed rightly": np.mean(predicted_labels == match_true_labels(fit.labels, true_labels)[new_labels]),
        "ordinary fit none": np.mean(predicted_labels < 0),
        "foreign fit none": np.mean(assign_items(analysis, fit, outlier_dataset).labels < 0),
    }


def compute_move_detection_rates(earlier, later, is_moved):
    """Return the recall ("moves named") and the false-positive rate ("others named") for changes of cluster."""
    is_reported = np.isin(
        earlier.preprocessed.items, [move.item for move in run_comparison(earlier, later).moved]
    )
    return {"moves named": is_reported[is_moved].mean(), "others named": is_reported[~is_moved].mean()}


def compute_average_precisions(dataset, is_outlier):
    """Return the average precision of the outlier ranking of trendtui ("misfits") and of two scikit-learn detectors.

    Each of those is scored on the better of two scalings.
    """
    analysis = make_clustered_analysis(dataset, k=5)
    scores = {
        outlier.item: outlier.score for outlier in detect_outliers(analysis, analysis.selected_fit).ranked
    }
    matrices = [
        scale_features(dataset.numeric_data, dataset.text_data[[]], scaling).matrix
        for scaling in ("rank", "zscore")
    ]
    detectors = {
        "IsolationForest": lambda matrix: IsolationForest(random_state=0).fit(matrix).score_samples(matrix),
        "LocalOutlierFactor": lambda matrix: LocalOutlierFactor().fit(matrix).negative_outlier_factor_,
    }
    return {"misfits": average_precision_score(is_outlier, [scores[item] for item in dataset.items])} | {
        name: max(average_precision_score(is_outlier, -score_normality(matrix)) for matrix in matrices)
        for name, score_normality in detectors.items()
    }

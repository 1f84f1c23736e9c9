"""Checks the parts of a saved analysis against each other, so that no label is attached to the wrong item."""

from collections.abc import Iterator

import numpy as np

from ..analysis import Analysis, hash_dataset, hash_labels
from ..clustering import CentroidModel
from ..dataset import Dataset
from ..decomposition import Decomposition
from ..preprocessing import PreprocessedData


def find_inconsistencies(analysis: Analysis) -> Iterator[str]:
    """Yield a description of each inconsistency. Each check assumes that the earlier ones passed: stop at the first."""
    if hash_dataset(analysis.dataset) != analysis.digest:
        yield "the hash of dataset does not match digest"
    if not _is_subset(analysis.preprocessed.dataset, analysis.dataset):
        yield "preprocessed.dataset is not a subset of dataset"
    if not _has_consistent_items(analysis.preprocessed):
        yield "preprocessed.items does not match the order of dataset.items or the shape of the matrix"
    if not all(_is_consistent_fit(fit, len(analysis.preprocessed.items)) for fit in analysis.results.fits):
        yield "a fit has labels or weights of invalid shape, dtype or range"
    if model_selection := analysis.results.model_selection:
        labels = {(fit.method, fit.k): fit.labels for fit in analysis.results.fits}
        for assignment in (model_selection.suggested, *model_selection.assignments):
            lengths = {
                len(array)
                for array in (assignment.labels, assignment.confidence, assignment.is_core, assignment.votes)
            }
            if len(lengths) > 1 or not np.array_equal(
                assignment.labels, labels.get((assignment.method, assignment.k), ())
            ):
                yield "a model_selection assignment does not match the labels of its fit"
    if not all(map(_is_consistent_model, analysis.results.models.values())):
        yield "a CentroidModel has array shapes that do not match scaling.columns"
    labels_by_digest = {hash_labels(fit.labels): fit.labels for fit in analysis.results.fits}
    for digest, explanation in analysis.results.explanations.items():
        if digest in labels_by_digest and any(
            cluster.size != np.sum(labels_by_digest[digest] == cluster.label)
            for cluster in explanation.clusters
        ):
            yield "an explanation's cluster sizes do not match the labels of its fit"


def _is_subset(subset: Dataset, full_dataset: Dataset) -> bool:
    """Return whether `subset` is `full_dataset` with some rows or columns removed, in the same order."""
    for frame, full_frame in (
        (subset.series, full_dataset.series),
        (subset.numeric_data, full_dataset.numeric_data),
        (subset.text_data, full_dataset.text_data),
    ):
        if frame is None or full_frame is None:
            if frame is not full_frame:
                return False
            continue
        # `isin` would loop over text in Python.
        is_retained = frame.index.unique().get_indexer(full_frame.index) >= 0
        retained = full_frame.loc[is_retained, full_frame.columns.isin(frame.columns)]
        if not (retained.index.equals(frame.index) and retained.columns.equals(frame.columns)):
            return False
        if frame.size and not retained.equals(frame):
            return False
    return True


def _has_consistent_items(preprocessed: PreprocessedData) -> bool:
    """Return whether the items are in the dataset's order, with one row each in every matrix."""
    items, item_set = preprocessed.items, set(preprocessed.items)
    ordered_items = tuple(item for item in preprocessed.dataset.items if item in item_set)
    if items != ordered_items or len(preprocessed.matrix) != len(items):
        return False
    if panel := preprocessed.panel:
        return panel.items == items and panel.log_prices.shape == (len(items), len(panel.dates))
    features = preprocessed.scaled_features
    return features is not None and len(features.raw) == len(items) == len(preprocessed.dataset.items)


def _is_consistent_model(model: CentroidModel) -> bool:
    """Return whether all arrays of `model` agree on the numbers of clusters and columns."""
    scaling, column_count = model.scaling, len(model.scaling.columns)
    return (
        model.centroids.shape == (len(model.log_priors), column_count)
        and scaling.knot_values.shape
        == scaling.knot_scores.shape
        == (column_count, scaling.knot_values.shape[1])
        and {*model.metric.shape, *model.precision.shape} == {column_count}
    )


def _is_consistent_fit(fit: Decomposition, item_count: int) -> bool:
    """Return whether `fit` has a row of weights and a valid integer label for each of `item_count` items."""
    has_valid_shapes = fit.labels.shape == (item_count,) and fit.weights.shape == (
        item_count,
        len(fit.trends),
    )
    return (
        has_valid_shapes
        and fit.labels.dtype.kind == "i"
        and -1 <= fit.labels.min() <= fit.labels.max() < len(fit.trends)
    )

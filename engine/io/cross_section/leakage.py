"""Detects label leakage: columns that only re-encode a labelling."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from ...dataset import Dataset, Diagnostic
from ...diagnostics import build_list_diagnostics
from ...messages import Message

MIN_AGREEMENT = 0.98  # the fraction of items on which an encoding must agree, allowing for a few errors
MIN_ITEMS_PER_VALUE = 3  # with fewer items per distinct value, a column can predict any labelling
MAX_SCREENED_ROWS = 1000  # enough to show that a column has too many distinct values
MIN_ITEMS_PER_REFERENCE_VALUE = 5  # with fewer, a column may appear dependent by chance


def find_label_encodings(frame: pd.DataFrame, labels: pd.Series) -> list[str]:
    """Return the columns of `frame` that predict `labels` almost exactly, and far better than the majority label."""
    labels = labels[labels != ""]
    label_codes, distinct_labels = pd.factorize(labels)
    if len(distinct_labels) < 2:
        return []
    item_count, label_count = len(label_codes), len(distinct_labels)
    baseline_error_count = item_count - np.bincount(label_codes).max()
    max_error_count = (1 - MIN_AGREEMENT) * min(item_count, 2 * baseline_error_count)
    encoding_columns = []
    for column, values in zip(frame.columns, frame.reindex(labels.index).to_numpy().T, strict=True):
        sample = values[:MAX_SCREENED_ROWS]
        if MIN_ITEMS_PER_VALUE * len(pd.factorize(sample)[1]) > len(sample):
            continue
        value_codes = pd.factorize(values, use_na_sentinel=False)[0]
        pairs, pair_counts = np.unique(value_codes * label_count + label_codes, return_counts=True)
        majority_counts = np.zeros(item_count, int)  # per value, the items that have its most frequent label
        np.maximum.at(majority_counts, pairs // label_count, pair_counts)
        if item_count - majority_counts.sum() <= max_error_count:
            encoding_columns.append(str(column))
    return encoding_columns


def find_dependent_columns(numbers: pd.DataFrame, reference: pd.Series) -> list[str]:
    """Return the non-constant columns that `reference` determines, as a rating determines an investment-grade flag."""
    grouped = numbers.groupby(reference.mask(reference == "").to_numpy())
    counts, minima, maxima = grouped.count(), grouped.min(), grouped.max()
    is_determined = ~(maxima > minima).any() & (maxima.max() > minima.min())
    return numbers.columns[
        is_determined & (counts.sum() >= MIN_ITEMS_PER_REFERENCE_VALUE * (counts > 0).sum())
    ].tolist()


def check_label_leakage(
    dataset: Dataset, labels: Mapping[str, str], label_column: str | None
) -> list[Diagnostic]:
    """Return a warning about the features other than `label_column` that re-encode `labels`, or [] if none do."""
    features = pd.concat([dataset.numeric_data, dataset.text_data[list(dataset.categorical_columns)]], axis=1)
    leaking_columns = [
        column for column in find_label_encodings(features, pd.Series(labels)) if column != label_column
    ]
    heading = Message("Columns that give the labels away, and that --exclude leaves out")
    return build_list_diagnostics("suspicious", heading, leaking_columns)

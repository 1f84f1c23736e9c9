"""Builds the classifier's input matrix, which is invariant to the order of the user's rows, columns and labels."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..preprocessing import ONE_HOT_SCALE, Features
from .hierarchical_testing import FeatureSet
from .profiles import compute_inclusion_mask, get_presence_feature_name

_SORTING_PRECISION = 4096  # steps per standard deviation, so that rounding errors cannot reorder the rows


@dataclass(frozen=True, eq=False)
class ClassifierInputs:
    """The classifier's inputs, with one row per item that `compute_inclusion_mask` selects.

    The data's features come first. Presence features, which are indicators of a non-missing value, follow them. A
    feature occupies a *block* of input columns: one for a number, and one per level for a one-hot encoded category.
    """

    item_indices: np.ndarray  # the item index of each row
    class_labels: list[int]  # the cluster label of each class
    class_indices: np.ndarray  # the class of each row
    feature_names: list[str]
    feature_indices: list[int]  # into `Features.names`; presence features have no entry
    values: np.ndarray  # rows × input columns, as float32
    column_blocks: np.ndarray  # features × widest block: each feature's columns of `values`, padded with -1
    is_observed: np.ndarray  # features × rows: False where a value was missing

    @classmethod
    def from_features(
        cls, features: Features, labels: np.ndarray, presence_names: Collection[str]
    ) -> "ClassifierInputs":
        """Build the inputs, adding only those presence features that are named in `presence_names`."""
        feature_indices = sorted(range(len(features.names)), key=features.names.__getitem__)
        item_indices = _sort_items_by_hash(features, feature_indices, labels)
        class_indices, class_labels = pd.factorize(labels[item_indices])
        feature_names = [features.names[j] for j in feature_indices]
        blocks = [
            features.scaled[np.ix_(item_indices, features.feature_indices == j)].astype(np.float32)
            for j in feature_indices
        ]
        observed_masks = [~np.isnan(features.raw[item_indices, j]) for j in feature_indices]
        for j, has_value in zip(feature_indices, observed_masks.copy(), strict=True):
            if (name := get_presence_feature_name(features.names[j])) in presence_names:
                feature_names.append(name)
                blocks.append(ONE_HOT_SCALE * (has_value - has_value.mean())[:, None])
                observed_masks.append(np.ones_like(has_value))
        widths = np.array([block.shape[1] for block in blocks])
        offsets = np.arange(widths.max())
        column_blocks = np.where(
            offsets < widths[:, None], (np.cumsum(widths) - widths)[:, None] + offsets, -1
        )
        values = np.hstack(blocks, dtype=np.float32)
        return cls(
            item_indices,
            class_labels.tolist(),
            class_indices,
            feature_names,
            feature_indices,
            values,
            column_blocks,
            np.array(observed_masks),
        )

    def get_input_columns(self, feature_sets: Sequence[FeatureSet]) -> np.ndarray:
        """Return the input columns of each feature set, as one row per set, padded with -1."""
        max_set_size = max(1, *map(len, feature_sets))
        padded_sets = np.array(
            [feature_set + (-1,) * (max_set_size - len(feature_set)) for feature_set in feature_sets]
        )
        columns = np.where(padded_sets[:, :, None] >= 0, self.column_blocks[padded_sets], -1)
        return -np.sort(-columns.reshape(len(feature_sets), -1), axis=1)


def _sort_items_by_hash(features: Features, feature_indices: list[int], labels: np.ndarray) -> np.ndarray:
    """Return the indices of the included items, sorted by a hash of their values and then by label.

    The order depends only on the values, so shuffling the user's rows cannot change the folds or the batches.
    """
    hashes = np.zeros(len(labels), dtype=np.uint64)
    for j in feature_indices:
        raw_values = features.raw[:, j]
        values = raw_values if features.kinds[j] == "category" else features.scaled[:, j] * _SORTING_PRECISION
        quantized = np.where(np.isnan(raw_values), np.iinfo(np.int32).min, values).round().astype(np.int64)
        hashes = pd.util.hash_array(hashes ^ quantized.view(np.uint64))
    order = np.lexsort((labels, hashes))
    return order[compute_inclusion_mask(labels)[order]]

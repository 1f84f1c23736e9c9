"""Matches stored names to the clusters of another fit or of later data, by their members."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..analysis import Analysis, CustomName
from ..decomposition import Decomposition


def match_names_to_clusters(
    names: Sequence[CustomName], analysis: Analysis, fit: Decomposition
) -> dict[int, CustomName]:
    """Return, by label, the entry of `names` whose members mostly coincide with the cluster's.

    Over half of the cluster must be the name's members, and it must contain over half of those that are still in
    the data, so no name matches two clusters. If two names match one cluster, the higher Jaccard index wins, and
    then the later name.
    """
    if not names:
        return {}
    item_index, sizes = pd.Index(analysis.preprocessed.items), fit.cluster_sizes
    candidates = []
    for name_index, custom_name in enumerate(names):
        member_indices = item_index.get_indexer(pd.Index(custom_name.members))
        member_labels = fit.labels[member_indices[member_indices >= 0]]
        overlap_counts = np.bincount(member_labels[member_labels >= 0], minlength=1)
        label = int(overlap_counts.argmax())
        if 2 * overlap_counts[label] > max(len(member_labels), sizes.get(label, 0)):
            jaccard_index = overlap_counts[label] / (
                len(member_labels) + sizes[label] - overlap_counts[label]
            )
            candidates.append((jaccard_index, name_index, label))
    matched_names: dict[int, CustomName] = {}
    for _, name_index, label in sorted(candidates, reverse=True):
        if all(other.name != names[name_index].name for other in matched_names.values()):
            matched_names.setdefault(label, names[name_index])
    return matched_names

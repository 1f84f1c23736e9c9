"""Counts the transitions between clusters from one period to the next, and describes each cluster's events."""

from collections.abc import Callable

import numpy as np

from ..decomposition import compute_contingency_matrix
from .item_alignment import ItemAlignment

# A cluster grew or shrank if its net change is at least this fraction of its size, and this many items.
MIN_GROWTH_FRACTION, MIN_GROWTH_COUNT = 0.1, 2
# A new cluster split from those that supplied this fraction of it. An ended cluster merged into those that received it.
MIN_SPLIT_FRACTION = 0.25


class TransitionMatrix:
    """The transitions between two clusterings that use the same labels."""

    def __init__(
        self,
        earlier_labels: np.ndarray,
        later_labels: np.ndarray,
        alignment: ItemAlignment,
        moves: dict[int, int],
    ) -> None:
        """Count the transitions. `moves` maps a moved item's index among the aligned items to its new label."""
        self._earlier_labels, self._later_labels = earlier_labels, later_labels
        self._moves, self._has_matchable_items = moves, alignment.has_matchable_items
        self._aligned_earlier_labels, self._aligned_later_labels = (
            earlier_labels[alignment.earlier_indices],
            later_labels[alignment.later_indices],
        )
        k = max(earlier_labels.max(), later_labels.max()) + 1
        contingency = compute_contingency_matrix(
            self._aligned_earlier_labels, self._aligned_later_labels, (k, k)
        )
        self.cluster_labels: list[int] = np.setdiff1d(np.union1d(earlier_labels, later_labels), [-1]).tolist()
        # The main sources of each new cluster, and the main destinations of each ended cluster.
        self._new_cluster_parents = {
            label: np.flatnonzero(
                contingency[:, label] >= MIN_SPLIT_FRACTION * np.sum(later_labels == label)
            ).tolist()
            for label in np.setdiff1d(self.cluster_labels, earlier_labels).tolist()
        }
        self._ended_cluster_successors = {
            label: np.flatnonzero(
                contingency[label] >= MIN_SPLIT_FRACTION * np.sum(earlier_labels == label)
            ).tolist()
            for label in np.setdiff1d(self.cluster_labels, later_labels).tolist()
        }
        self.entered_indices, self.exited_indices = (
            np.setdiff1d(np.arange(len(labels)), shared_indices)
            if alignment.has_matchable_items
            else shared_indices
            for labels, shared_indices in (
                (later_labels, alignment.later_indices),
                (earlier_labels, alignment.earlier_indices),
            )
        )

    @property
    def relabeled_indices(self) -> np.ndarray:
        """The indices, among the aligned items, of those whose label changed without counting as a move."""
        return np.setdiff1d(
            np.flatnonzero(self._aligned_earlier_labels != self._aligned_later_labels), list(self._moves)
        ).astype(int)

    def count_transitions(self, label: int) -> tuple[int, int, int, int, int, int]:
        """Return the cluster's earlier and later size, and how many items moved in, moved out, entered and exited."""
        return (
            int(np.sum(self._earlier_labels == label)),
            int(np.sum(self._later_labels == label)),
            list(self._moves.values()).count(label),
            int(np.sum(self._aligned_earlier_labels[list(self._moves)] == label)),
            int(np.sum(self._later_labels[self.entered_indices] == label)),
            int(np.sum(self._earlier_labels[self.exited_indices] == label)),
        )

    def describe_events(self, label: int, get_cluster_id: Callable[[int], str]) -> list[str]:
        """Return phrases such as "split from A", "ended" or "grew" for the cluster `label`."""

        def format_cluster_ids(labels: list[int]) -> str:
            return " and ".join(map(get_cluster_id, labels))

        if label in self._new_cluster_parents:
            return [
                f"split from {format_cluster_ids(self._new_cluster_parents[label])}"
                if self._new_cluster_parents[label]
                else "new"
            ]
        if label in self._ended_cluster_successors:
            return [
                f"merged into {format_cluster_ids(self._ended_cluster_successors[label])}"
                if self._ended_cluster_successors[label]
                else "ended"
            ]
        events = []
        if child_labels := [
            new_label for new_label, parents in self._new_cluster_parents.items() if label in parents
        ]:
            events.append(f"split into {format_cluster_ids([label, *child_labels])}")
        if merged_labels := [
            old_label
            for old_label, successors in self._ended_cluster_successors.items()
            if label in successors
        ]:
            events.append(f"took in {format_cluster_ids(merged_labels)}")
        earlier_size, later_size, moved_in, moved_out, entered, exited = self.count_transitions(label)
        # Relabeled items also change the size, but do not count as growth.
        net_change = (
            moved_in - moved_out + entered - exited
            if self._has_matchable_items
            else later_size - earlier_size
        )
        if (
            abs(net_change) >= max(MIN_GROWTH_COUNT, MIN_GROWTH_FRACTION * earlier_size)
            and net_change * (later_size - earlier_size) > 0
        ):
            events.append("grew" if net_change > 0 else "shrank")
        return events

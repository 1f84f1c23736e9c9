"""Builds the review queue of a clustering: the sampled items with their decisions, and the estimates from them."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..analysis import Analysis, Decision
from ..decomposition import Decomposition
from ..errors import TrendtuiError
from ..messages import Message
from .decision_log import get_current_decisions, get_review_date
from .estimation import FrequencyEstimate, Stratum, estimate_frequencies
from .sampling import compute_random_keys, draw_stratified_sample


class QueueEntry(NamedTuple):
    item: str
    item_index: int  # into `preprocessed.items`
    label: int  # of the item's cluster
    record: Decision | None  # its latest entry in the decision log for this period

    @property
    def decision(self) -> str:
        """The decision, or "" if there is none yet."""
        return self.record.decision if self.record else ""

    @property
    def note(self) -> str:
        return self.record.note if self.record else ""


@dataclass(frozen=True, eq=False)
class ReviewQueue:
    entries: tuple[QueueEntry, ...]  # in the order in which to review them
    strata: tuple[Stratum, ...]  # by label, with the unassigned items last
    estimates: tuple[FrequencyEstimate, ...]
    is_drawn: bool  # whether `--sample` drew the items; otherwise they are those of the decision log
    # The decisions of this period on other items. They may have been chosen by hand, and so would bias the estimates.
    unsampled_decisions: tuple[Decision, ...]

    @property
    def reviewed_count(self) -> int:
        return sum(stratum.reviewed_count for stratum in self.strata)


def build_review_queue(analysis: Analysis, fit: Decomposition) -> ReviewQueue:
    """Return the queue of `--sample` items or, without that option, of the items in this period's decision log."""
    items, decision_by_item = analysis.preprocessed.items, get_current_decisions(analysis)
    stratum_labels, stratum_sizes = np.unique(fit.labels, return_counts=True)
    if sample_size := analysis.config.review.sample_size:
        if sample_size < len(stratum_labels):
            template = "--sample {sample_size} cannot draw from all {count} groups. Give at least {count}."
            raise TrendtuiError(Message(template, sample_size=sample_size, count=len(stratum_labels)))
        indices = draw_stratified_sample(fit.labels, _get_random_keys(analysis), sample_size)
    else:
        indices = pd.Index(items).get_indexer(list(decision_by_item))
        indices = indices[indices >= 0]
        if not len(indices):
            raise TrendtuiError(
                Message("There is no sample to review. Draw one with --sample, or read one with --decisions.")
            )
    entries = tuple(
        QueueEntry(items[index], index, label, decision_by_item.get(items[index]))
        for index, label in zip(indices.tolist(), fit.labels[indices].tolist(), strict=True)
    )
    decisions_by_label = defaultdict(list)
    for entry in entries:
        decisions_by_label[entry.label].append(entry.decision)
    strata = [
        Stratum(label, size, len(decisions_by_label[label]), Counter(filter(None, decisions_by_label[label])))
        for label, size in zip(stratum_labels.tolist(), stratum_sizes.tolist(), strict=True)
    ]
    strata.sort(key=lambda stratum: stratum.label < 0)
    sampled_items = {entry.item for entry in entries}
    return ReviewQueue(
        entries,
        tuple(strata),
        tuple(estimate_frequencies(strata)),
        is_drawn=bool(sample_size),
        unsampled_decisions=tuple(
            record
            for item, record in decision_by_item.items()
            if record.decision and item not in sampled_items
        ),
    )


def _get_random_keys(analysis: Analysis) -> np.ndarray:
    """Return the items' sampling keys. They depend on the period too, so that each period gets a new sample."""
    preprocessed = analysis.preprocessed
    salt = f"{analysis.config.settings.seed}:{get_review_date(analysis) or analysis.digest}"
    return preprocessed.cache.get_latest(
        compute_random_keys, salt, lambda: compute_random_keys(preprocessed.items, salt)
    )

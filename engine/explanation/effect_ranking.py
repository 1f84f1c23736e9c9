"""Ranks a cluster's tested effects, flags near-duplicate features, and summarizes the top effects."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from .classifier_inputs import ClassifierInputs
from .explanation_types import PRESENCE_KIND, ClusterEffect, ClusterExplanation, FeatureProfile
from .profiles import describe_presence, get_source_column

_MIN_DUPLICATE_CORRELATION = 0.9  # the rank correlation at which two features count as duplicates
_MAX_CORRELATION_ROWS = 2000  # estimates a correlation of 0.9 to about 0.01
_MAX_DESCRIBED_FEATURES = 3
# By `FeatureProfile.kind`, and then by its `direction`.
_PHRASE_TEMPLATES = {
    "number": {"higher": "high {}", "lower": "low {}", "middle": "mid-range {}", "extremes": "extreme {}"},
    "flag": {"higher": "{}", "lower": "no {}"},
    "category": {"higher": "{}", "lower": "not {}"},
}


def attach_effects(
    cluster: ClusterExplanation, effects: Iterable[ClusterEffect], higher_order_remains: bool
) -> ClusterExplanation:
    """Return `cluster` with `effects` sorted by significance and median gain, and with their description."""
    ranked_effects = tuple(sorted(effects, key=lambda effect: (not effect.significant, -effect.median)))
    description = _describe_top_effects(ranked_effects)
    return replace(
        cluster, effects=ranked_effects, description=description, higher_order_remains=higher_order_remains
    )


class DuplicateDetector:
    """A detector of near-duplicate features, based on their rank correlation."""

    def __init__(self, inputs: ClassifierInputs) -> None:
        # The rows are in hash order, so the first rows are an unbiased sample.
        sample = inputs.values[:_MAX_CORRELATION_ROWS, inputs.column_blocks[:, 0]]
        ranks = pd.DataFrame(sample).rank().to_numpy() - (len(sample) + 1) / 2
        self._normalized_ranks = (ranks / np.linalg.norm(ranks, axis=0).clip(min=1e-12)).T

    def flag_duplicates(self, effects: Mapping[int, ClusterEffect]) -> list[ClusterEffect]:
        """Return `effects`, with `duplicate_of` set on each significant one that duplicates a stronger one.

        The keys of `effects` are indices into `ClassifierInputs.feature_names`.
        """
        flagged_effects, distinct_indices = dict(effects), list[int]()
        candidate_indices = (
            j for j, effect in effects.items() if effect.significant and effect.profiles[0].kind != "category"
        )
        for j in sorted(candidate_indices, key=lambda j: -effects[j].median):
            is_correlated = (
                np.abs(self._normalized_ranks[distinct_indices] @ self._normalized_ranks[j])
                >= _MIN_DUPLICATE_CORRELATION
            )
            if is_correlated.any():
                flagged_effects[j] = replace(
                    effects[j], duplicate_of=effects[distinct_indices[is_correlated.argmax()]].features[0]
                )
            else:
                distinct_indices.append(j)
        return list(flagged_effects.values())


def _describe_top_effects(effects: Sequence[ClusterEffect]) -> str:
    """Describe the top significant non-duplicate features, or the top interaction if there are none."""
    distinct_effects = [effect for effect in effects if effect.significant and not effect.duplicate_of]
    if top_profiles := [effect.profiles[0] for effect in distinct_effects if not effect.pattern][
        :_MAX_DESCRIBED_FEATURES
    ]:
        return ", ".join(map(_describe_profile, top_profiles))
    return next((effect.pattern.text for effect in distinct_effects if effect.pattern), "nothing significant")


def _describe_profile(profile: FeatureProfile) -> str:
    """Return a phrase for how the members differ in one feature, such as "high debt"."""
    if profile.kind == PRESENCE_KIND:
        return f"{get_source_column(profile.feature)} {describe_presence(profile)}"
    return _PHRASE_TEMPLATES[profile.kind].get(profile.direction, "{}").format(profile.title)

"""Runs SFIT's higher-order tests, which find sets of features that are significant only jointly.

The published test is a sign test on each set's gain, the decrease in loss when its features are unmasked. A permutation
test is added: each feature of the set must be *necessary*, so that the loss rises when a member's value is replaced by
that of a random row, the *donor*.
"""

from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from math import comb

import numpy as np

from .explanation_types import ClusterEffect, FeatureProfile
from .hierarchical_testing import (
    FeatureSet,
    HierarchicalTest,
    compute_sign_test_p_values,
    generate_candidate_sets,
    merge_feature_sets,
)
from .network import FOLD_COUNT, CrossFittedClassifier, FeatureSubstitution
from .significance import CONFIDENCE_LEVEL, apply_holm_correction, build_cluster_effect

MAX_CANDIDATE_SETS = 5000  # per order and cluster; allows every pair of 100 features
_DONOR_COUNT = 5  # per member; odd, so that a majority always exists


@dataclass(frozen=True, eq=False)
class InteractionResult:
    """A significant interaction, with the inputs of its test. The arrays have one entry per tested member."""

    effect: ClusterEffect
    member_indices: np.ndarray  # into the classifier's rows
    gains: np.ndarray
    is_observed: np.ndarray  # whether the member has a value for every feature of the set
    is_necessary: np.ndarray  # features × members, in the order of `effect.features`
    test_count: int  # the number of tests in Holm's correction


@dataclass(frozen=True, eq=False)
class InteractionTest:
    """The interaction tests over a sample of one cluster's members. Missing-value indicators are not tested."""

    model: CrossFittedClassifier
    member_indices: np.ndarray
    profiles: dict[int, FeatureProfile]  # the cluster's, by index into `ClassifierInputs.feature_names`
    alpha: float
    beta: float

    @property
    def hierarchical_test(self) -> HierarchicalTest:
        loss_function = partial(self.model.compute_true_class_losses, self.member_indices)
        feature_count = len(self.model.inputs.feature_names)
        return HierarchicalTest(
            loss_function, len(self.member_indices), feature_count, self.alpha, self.beta, CONFIDENCE_LEVEL
        )

    def find_significant_interactions(
        self, order: int, significant_sets: Collection[FeatureSet], rng: np.random.Generator
    ) -> dict[FeatureSet, InteractionResult]:
        """Return the sets of `order` features that pass the published test and in which every feature is necessary.

        Each set is tested on the members that have a value for all of its features.
        """
        feature_count = len(self.model.inputs.feature_indices)
        significant_count = sum(j < feature_count for j in merge_feature_sets(significant_sets))
        # Sets of other features count as tests too, because the candidates were selected using the data.
        test_count = comb(feature_count, order) - comb(significant_count, order)
        feature_sets = list(
            generate_candidate_sets(self._select_candidate_features(order), significant_sets, order)
        )
        if not feature_sets:
            return {}
        gains = self.hierarchical_test.compute_gains(feature_sets, significant_sets)
        is_observed = self.model.inputs.is_observed[:, self.member_indices][np.array(feature_sets)].all(
            axis=1
        )
        p_values = compute_sign_test_p_values(
            ((gains > 0) & is_observed).sum(axis=1), is_observed.sum(axis=1)
        )
        necessity = np.zeros((order, *gains.shape), dtype=bool)
        for index_in_set in range(order):
            # The necessity test can only raise a p-value, so sets that have already failed are skipped.
            is_candidate = apply_holm_correction(p_values, test_count) < self.alpha
            if not is_candidate.any():
                return {}
            is_necessary = (
                self._test_feature_necessity(
                    [feature_sets[i] for i in np.flatnonzero(is_candidate)], index_in_set, rng
                )
                & is_observed[is_candidate]
            )
            necessity[index_in_set, is_candidate] = is_necessary
            p_values[is_candidate] = np.maximum(
                p_values[is_candidate],
                compute_sign_test_p_values(is_necessary.sum(axis=1), is_observed[is_candidate].sum(axis=1)),
            )
            p_values[~is_candidate] = 1
        adjusted_p_values = apply_holm_correction(p_values, test_count)
        results = {}
        for i in np.flatnonzero(adjusted_p_values < self.alpha):
            # An effect lists its features in the order of the user's columns.
            column_order = np.argsort([self.model.inputs.feature_indices[j] for j in feature_sets[i]])
            profiles = [self.profiles[feature_sets[i][index]] for index in column_order]
            effect = build_cluster_effect(
                profiles, gains[i], is_observed[i], adjusted_p_values[i], self.alpha
            )
            if effect.significant:
                results[feature_sets[i]] = InteractionResult(
                    effect,
                    self.member_indices,
                    gains[i].copy(),
                    is_observed[i].copy(),
                    necessity[column_order, i],
                    test_count,
                )
        return results

    def _select_candidate_features(self, order: int) -> list[int]:
        """Return the features with the largest first-layer weights, as many as `MAX_CANDIDATE_SETS` allows."""
        squared_norms = np.square(self.model.networks.weights[0].numpy()).sum(axis=(0, 2))
        blocks = self.model.inputs.column_blocks[: len(self.model.inputs.feature_indices)]
        importance = np.where(blocks >= 0, squared_norms[blocks], 0).max(axis=1)
        return np.argsort(-importance, kind="stable")[
            : compute_max_candidate_count(len(blocks), order)
        ].tolist()

    def _test_feature_necessity(
        self, feature_sets: list[FeatureSet], index_in_set: int, rng: np.random.Generator
    ) -> np.ndarray:
        """Return whether most donors' values for the feature at `index_in_set` raise the loss (sets × members).

        If that feature is noise, a member's value is exchangeable with the donors' values. With ties broken at
        random, the result is then True with a probability of exactly one half.
        """
        original_losses = self.model.compute_true_class_losses(self.member_indices, feature_sets)
        tie_breakers = rng.random(len(self.member_indices))
        increase_counts = np.zeros(original_losses.shape, dtype=int)
        for values in self._sample_donor_values(
            {feature_set[index_in_set] for feature_set in feature_sets}, rng
        ):
            donor_losses = self.model.compute_true_class_losses(
                self.member_indices, feature_sets, FeatureSubstitution(index_in_set, values)
            )
            wins_tie = rng.random(len(self.member_indices)) > tie_breakers
            increase_counts += np.where(
                donor_losses == original_losses, wins_tie, donor_losses > original_losses
            )
        return 2 * increase_counts > _DONOR_COUNT

    def _sample_donor_values(self, feature_indices: set[int], rng: np.random.Generator) -> np.ndarray:
        """Return the members' inputs with `feature_indices` taken from random rows of the same fold.

        The shape is donors × members × input columns. A donor's value is never missing; otherwise the mere
        presence of a value would make the feature appear necessary.
        """
        inputs, fold_indices = self.model.inputs, self.model.fold_indices
        donor_values = np.tile(inputs.values[self.member_indices], (_DONOR_COUNT, 1, 1))
        for fold in range(FOLD_COUNT):
            held_out = np.flatnonzero(fold_indices == fold)
            recipients = np.flatnonzero(fold_indices[self.member_indices] == fold)
            for j in sorted(feature_indices):
                if (donors := held_out[inputs.is_observed[j, held_out]]).size:
                    block = inputs.column_blocks[j][inputs.column_blocks[j] >= 0]
                    sampled_donors = rng.choice(donors, (_DONOR_COUNT, len(recipients), 1))
                    donor_values[:, recipients[:, None], block] = inputs.values[sampled_donors, block]
        return donor_values


def compute_max_candidate_count(feature_count: int, order: int) -> int:
    """Return the largest number of features whose sets of size `order` stay within `MAX_CANDIDATE_SETS`."""
    size = min(feature_count, order)
    while size < feature_count and comb(size + 1, order) <= MAX_CANDIDATE_SETS:
        size += 1
    return size

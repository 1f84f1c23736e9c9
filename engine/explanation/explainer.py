"""Trains the classifier, and runs the feature and interaction tests for each cluster.

The classifier is cross-fitted: each row is scored by the network that was trained on the other folds. A *first-order*
test is of one feature, and an interaction of order n is a set of n features. A *gain* is a decrease in loss.
"""

from dataclasses import replace

import numpy as np

from ..config import ClusteringConfig
from ..parallel import map_in_threads
from ..preprocessing import Features
from ..progress import NULL_MONITOR, ProgressMonitor
from .classifier_inputs import ClassifierInputs
from .distributions import find_interaction_pattern
from .effect_ranking import DuplicateDetector, attach_effects
from .explanation_types import (
    ClusterExplanation,
    Explanation,
    FeatureProfile,
    ItemAttributions,
)
from .feature_tests import FirstOrderGains, calibrate_beta
from .hierarchical_testing import FeatureSet
from .interactions import InteractionResult, InteractionTest, compute_max_candidate_count
from .network import CrossFittedClassifier, use_single_torch_thread
from .significance import build_cluster_effect
from .training import assign_stratified_folds, train_best_classifier

_TOTAL_INTERACTION_ROWS = 4000  # the sample size for interaction tests, divided among the clusters
_INTERACTION_SAMPLE_BOUNDS = (100, 500)  # the minimum and maximum sample size per cluster
_MAX_STORED_INTERACTIONS = 3  # the number of interactions per cluster whose per-item gains are stored


class Explainer:
    """A classifier, trained on construction, with the tests that add effects to `clusters`.

    Call `explain_first_order`, and pass its result to `add_interactions`.
    """

    @use_single_torch_thread()
    def __init__(
        self,
        features: Features,
        labels: np.ndarray,
        clusters: list[ClusterExplanation],
        settings: ClusteringConfig,
        monitor: ProgressMonitor = NULL_MONITOR,
    ) -> None:
        self.features, self.clusters, self.settings, self.monitor = features, clusters, settings, monitor
        training_rng, beta_rng = np.random.default_rng(settings.seed).spawn(2)
        profiled_features = {
            profile.feature for cluster in clusters if cluster.is_tested for profile in cluster.profiles
        }
        self.inputs = ClassifierInputs.from_features(features, labels, profiled_features)
        fold_indices = assign_stratified_folds(self.inputs.class_indices, training_rng)
        training_result = train_best_classifier(
            self.inputs, fold_indices, settings.search, training_rng, monitor
        )
        self.model = CrossFittedClassifier(training_result.networks, self.inputs, fold_indices, monitor)
        self.loss_history = training_result.loss_history
        beta = settings.beta
        self.beta = calibrate_beta(self.model, settings.alpha, beta_rng) if beta is None else beta
        # Each column with missing values counts twice, because presence features were selected using the labels.
        self.first_order_test_count = len(self.inputs.feature_indices) + int(
            (~self.inputs.is_observed).any(axis=1).sum()
        )
        # By cluster label. `add_interactions` fills it.
        self.interaction_results: dict[int, list[InteractionResult]] = {}
        self._max_sample_size = int(
            np.clip(_TOTAL_INTERACTION_ROWS // len(self.inputs.class_labels), *_INTERACTION_SAMPLE_BOUNDS)
        )

    @use_single_torch_thread()
    def explain_first_order(self) -> Explanation:
        """Test every feature on its own in each testable cluster."""
        gains = FirstOrderGains.from_model(self.model, self.beta)
        attributions = self._compute_item_attributions(gains)
        is_correct = (attributions.probability > attributions.runner_up_probability)[self.inputs.item_indices]
        duplicate_detector = DuplicateDetector(self.inputs)
        clusters = []
        for cluster in self.clusters:
            self.monitor.check_cancelled()
            cluster = replace(cluster, recall=float(is_correct[self._get_member_indices(cluster)].mean()))
            clusters.append(
                self._add_first_order_effects(cluster, gains, duplicate_detector)
                if cluster.is_tested
                else cluster
            )
        return Explanation(
            clusters=tuple(clusters),
            alpha=self.settings.alpha,
            beta=self.beta,
            accuracy=float(is_correct.mean()),
            baseline_accuracy=float(np.bincount(self.inputs.class_indices).max() / len(is_correct)),
            hidden_layer_sizes=self.model.networks.hidden_layer_sizes,
            loss_history={name: np.array(curve) for name, curve in self.loss_history.items()},
            is_pending=self.settings.order > 1 and any(cluster.higher_order_remains for cluster in clusters),
            attributions=attributions,
            diagnostics=self._describe_unassigned_items(),
        )

    @use_single_torch_thread()
    def add_interactions(self, first_order: Explanation) -> Explanation:
        """Return `first_order` with the significant interactions up to `settings.order` added."""
        assert first_order.attributions is not None
        interaction_gains = first_order.attributions.interaction_gains.copy()
        clusters: list[ClusterExplanation] = []
        self.monitor.report_progress("Testing interactions", 0, len(first_order.clusters))
        for cluster in map_in_threads(
            lambda cluster: self._add_cluster_interactions(cluster, interaction_gains), first_order.clusters
        ):
            clusters.append(cluster)
            self.monitor.report_progress("Testing interactions", len(clusters), len(first_order.clusters))
        return replace(
            first_order,
            clusters=tuple(clusters),
            is_pending=False,
            attributions=replace(first_order.attributions, interaction_gains=interaction_gains),
            diagnostics=first_order.diagnostics + self._describe_search_limits(first_order),
        )

    def build_interaction_test(self, cluster: ClusterExplanation) -> InteractionTest:
        """Return the interaction test over the members of `cluster`, or a reproducible sample if it is large."""
        rng = self._create_cluster_rng(cluster, "sample")
        sample = rng.permutation(self._get_member_indices(cluster))[: self._max_sample_size]
        return InteractionTest(
            self.model, sample, self._get_profiles_by_index(cluster), self.settings.alpha, self.beta
        )

    def _add_first_order_effects(
        self, cluster: ClusterExplanation, gains: FirstOrderGains, duplicate_detector: DuplicateDetector
    ) -> ClusterExplanation:
        """Return `cluster` with one effect per feature, and with whether interactions remain to be tested."""
        inputs, member_indices = self.inputs, self._get_member_indices(cluster)
        p_values = gains.compute_p_values(
            inputs.class_labels.index(cluster.label), member_indices, self.first_order_test_count
        )
        member_gains = gains.true_class_gains[:, member_indices]
        is_observed = inputs.is_observed[:, member_indices]
        effects = {
            j: build_cluster_effect(
                [profile], member_gains[j], is_observed[j], p_values[j], self.settings.alpha
            )
            for j, profile in self._get_profiles_by_index(cluster).items()
        }
        significant_sets = [(j,) for j, effect in effects.items() if effect.significant]
        hierarchical_test = self.build_interaction_test(cluster).hierarchical_test
        higher_order_remains = hierarchical_test.has_higher_order_effects(significant_sets, 1)
        return attach_effects(cluster, duplicate_detector.flag_duplicates(effects), higher_order_remains)

    @use_single_torch_thread()
    def _add_cluster_interactions(
        self, cluster: ClusterExplanation, interaction_gains: np.ndarray
    ) -> ClusterExplanation:
        """Return `cluster` with its significant interactions, and fill its members' rows of `interaction_gains`."""
        if not cluster.higher_order_remains:
            return cluster
        inputs = self.inputs
        test = self.build_interaction_test(cluster)
        rng = self._create_cluster_rng(cluster, "donors")
        significant_sets: set[FeatureSet] = {
            (inputs.feature_names.index(effect.features[0]),)
            for effect in cluster.effects
            if effect.significant
        }
        interactions, higher_order_remains = dict[FeatureSet, InteractionResult](), True
        for order in range(2, self.settings.order + 1):
            interactions |= test.find_significant_interactions(order, significant_sets, rng)
            significant_sets.update(interactions)
            higher_order_remains = test.hierarchical_test.has_higher_order_effects(significant_sets, order)
            if not higher_order_remains:
                break
        self.interaction_results[cluster.label] = list(interactions.values())
        member_indices, effects = self._get_member_indices(cluster), list(cluster.effects)
        member_items = inputs.item_indices[member_indices]
        rest_items = np.delete(inputs.item_indices, member_indices)
        ranked_sets = sorted(interactions, key=lambda feature_set: -interactions[feature_set].effect.median)
        if top_sets := ranked_sets[:_MAX_STORED_INTERACTIONS]:
            all_members_test = replace(test, member_indices=member_indices).hierarchical_test
            top_gains = all_members_test.compute_gains(top_sets, significant_sets)
            interaction_gains[member_items, : len(top_sets)] = top_gains.T
        for effect in (result.effect for result in interactions.values()):
            self.monitor.check_cancelled()
            pattern = find_interaction_pattern(self.features, effect.features, member_items, rest_items)
            effects.append(replace(effect, pattern=pattern))
        return attach_effects(cluster, effects, higher_order_remains)

    def _get_member_indices(self, cluster: ClusterExplanation) -> np.ndarray:
        """Return the classifier's rows that belong to `cluster`. They are not item indices."""
        return np.flatnonzero(self.inputs.class_indices == self.inputs.class_labels.index(cluster.label))

    def _create_cluster_rng(self, cluster: ClusterExplanation, purpose: str) -> np.random.Generator:
        """Return a generator seeded per cluster and `purpose`, so that results do not depend on the test order."""
        class_index = self.inputs.class_labels.index(cluster.label)
        return np.random.default_rng([self.settings.seed, class_index, *purpose.encode()])

    def _get_profiles_by_index(self, cluster: ClusterExplanation) -> dict[int, FeatureProfile]:
        """Return the profiles of `cluster`, keyed by index into `inputs.feature_names`."""
        profiles_by_name = {profile.feature: profile for profile in cluster.profiles}
        return {
            j: profiles_by_name[name]
            for j, name in enumerate(self.inputs.feature_names)
            if name in profiles_by_name
        }

    def _compute_item_attributions(self, gains: FirstOrderGains) -> ItemAttributions:
        """Return each item's gains and held-out class probabilities, in the order of the user's items and features."""
        inputs, item_count = self.inputs, len(self.features.raw)
        attributions = ItemAttributions(
            gains=np.zeros((item_count, len(inputs.feature_indices)), dtype=np.float32),
            interaction_gains=np.zeros((item_count, _MAX_STORED_INTERACTIONS), dtype=np.float32),
            probability=np.zeros(item_count),
            runner_up=np.full(item_count, -1),
            runner_up_probability=np.zeros(item_count),
        )
        data_feature_gains = (gains.true_class_gains * inputs.is_observed)[: len(inputs.feature_indices)]
        attributions.gains[inputs.item_indices[:, None], inputs.feature_indices] = data_feature_gains.T
        all_features = tuple(range(len(inputs.feature_names)))
        for _, rows, (losses,) in self.model.iter_loss_batches(
            np.arange(len(inputs.item_indices)), [all_features]
        ):
            item_indices = inputs.item_indices[rows]
            true_class_cells = (np.arange(len(rows)), inputs.class_indices[rows])
            attributions.probability[item_indices] = np.exp(-losses[true_class_cells])
            losses[true_class_cells] = np.inf
            attributions.runner_up[item_indices] = np.take(inputs.class_labels, losses.argmin(axis=1))
            attributions.runner_up_probability[item_indices] = np.exp(-losses.min(axis=1))
        return attributions

    def _describe_unassigned_items(self) -> tuple[str, ...]:
        """Return a message on how the tests treat unassigned items, or none if there are no such items."""
        if -1 in self.inputs.class_labels:
            return ("There is one group, so it is compared with the unassigned items.",)
        excluded_count = len(self.features.raw) - len(self.inputs.item_indices)
        return (
            (f"Unassigned items, which take no part in the tests: {excluded_count:,}.",)
            if excluded_count
            else ()
        )

    def _describe_search_limits(self, first_order: Explanation) -> tuple[str, ...]:
        """Return a message for each limit on sample size or feature count that restricted the interaction tests."""
        messages = []
        if any(
            cluster.size > self._max_sample_size and cluster.higher_order_remains
            for cluster in first_order.clusters
        ):
            messages.append(
                f"Interactions are tested on at most {self._max_sample_size} random members a group."
            )
        feature_count = len(self.features.names)
        for order in range(2, min(self.settings.order, feature_count) + 1):
            if (candidate_count := compute_max_candidate_count(feature_count, order)) < feature_count:
                messages.append(
                    f"Sets of {order} are sought among the {candidate_count} features "
                    "that the classifier weighs most."
                )
        return tuple(messages)

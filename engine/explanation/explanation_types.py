"""The result types of a cluster explanation. This module does not import torch.

The *rest* are the compared items outside a cluster. A *gain* is the decrease in a classifier's loss on one held-out
item when a masked feature is restored, as in the Single Feature Introduction Test (SFIT).
"""

from dataclasses import dataclass

import numpy as np

PRESENCE_KIND = "reported"  # the kind of a feature that says whether a column has a value


@dataclass(frozen=True)
class FeatureProfile:
    """Descriptive statistics that compare one feature between a cluster's members and the rest.

    For a number, `member_value` and `rest_value` are medians in the data's units. For a flag (a binary feature) they
    are the fractions of true values. For a category they are the frequencies of `level`, the most discriminative level.
    For a presence feature they are the fractions of non-missing values. They are None if there are no values.
    """

    feature: str
    kind: str  # number, flag, category or PRESENCE_KIND
    member_value: float | None
    rest_value: float | None
    direction: str  # of the members' values: higher, lower, similar, middle or extremes (both tails)
    effect_size: float  # 0 to 1, from ranks or frequencies; descriptive, not a test statistic
    level: str | None = None

    @property
    def title(self) -> str:
        return f"{self.feature}: {self.level}" if self.level else self.feature

    @property
    def is_frequency(self) -> bool:
        """Whether `member_value` and `rest_value` are fractions from 0 to 1, and not medians."""
        return self.kind != "number"


@dataclass(frozen=True)
class InteractionPattern:
    """The combinations of feature values that are typical of a cluster, for one interaction."""

    text: str  # "high risk with low equity, or low risk with high equity"
    member_value: float  # the fraction of the members that match `text`
    rest_value: float  # the fraction of the rest that match it


@dataclass(frozen=True)
class ClusterEffect:
    """The test result for one feature or interaction, over a cluster's members."""

    features: tuple[str, ...]
    median: float  # the median decrease in cross-entropy, in nats
    ci: tuple[float, float]  # the median's exact confidence interval, see `compute_confidence_level`
    p: float  # after the false-positive controls and Holm's correction
    published_p: float  # from the sign test alone, as Horel and Giesecke (2019) published it
    significant: bool
    profiles: tuple[FeatureProfile, ...]  # one for each of `features`
    pattern: InteractionPattern | None = None  # interactions only
    duplicate_of: str | None = None  # a higher-ranked feature that this one nearly duplicates

    @property
    def title(self) -> str:
        return " × ".join(self.features) if self.pattern else self.profiles[0].title

    @property
    def direction(self) -> str:
        return "together" if self.pattern else self.profiles[0].direction


@dataclass(frozen=True)
class ClusterExplanation:
    """The feature profiles and test results of one cluster."""

    label: int
    size: int
    description: str  # "low debt, high cash, high R&D", "nothing significant" or "not tested"
    profiles: tuple[FeatureProfile, ...]  # every feature, by descending effect size
    effects: tuple[ClusterEffect, ...] = ()  # every feature and the significant interactions, best first
    untested_reason: str | None = None
    recall: float | None = None  # the classifier's held-out recall for this cluster
    higher_order_remains: bool = (
        False  # all features together still give a lower loss than the significant ones
    )

    @property
    def is_tested(self) -> bool:
        return self.untested_reason is None

    @property
    def grouped_effects(self) -> tuple[ClusterEffect, ...]:
        """The `effects`, with each near-duplicate moved up to follow the feature that it duplicates."""
        ranks = {effect.features: rank for rank, effect in enumerate(self.effects)}

        def get_rank(effect: ClusterEffect) -> int:
            return ranks[(effect.duplicate_of,) if effect.duplicate_of else effect.features]

        return tuple(sorted(self.effects, key=get_rank))


@dataclass(frozen=True, eq=False)
class ItemAttributions:
    """The held-out gains and probabilities of each item. Excluded items have zeros, and a `runner_up` of -1."""

    gains: np.ndarray  # items × features: the gain of each single feature, for the item's own cluster
    interaction_gains: np.ndarray  # items × the strongest interactions of the item's cluster, in rank order
    probability: np.ndarray  # of the item's cluster
    runner_up: np.ndarray  # the label of the most probable other cluster
    runner_up_probability: np.ndarray


@dataclass(frozen=True, eq=False)
class Explanation:
    """The explanations of all clusters. If no cluster can be tested, no classifier is trained."""

    clusters: tuple[ClusterExplanation, ...]  # sorted by label
    alpha: float  # the significance level
    beta: float | None = None  # the fraction of the loss that a feature must save; given or calibrated
    accuracy: float | None = None  # on held-out rows
    baseline_accuracy: float | None = None  # the accuracy of always predicting the largest cluster
    hidden_layer_sizes: tuple[int, ...] = ()
    loss_history: dict[str, np.ndarray] | None = None  # "training" and "validation" losses, by epoch
    is_pending: bool = False  # the interactions have not been tested yet
    attributions: ItemAttributions | None = None
    diagnostics: tuple[str, ...] = ()

    def get_cluster(self, label: int) -> ClusterExplanation | None:
        return next((cluster for cluster in self.clusters if cluster.label == label), None)

"""Explains each cluster by its significant features, using SFIT (the Single Feature Introduction Test).

A neural network is trained to predict the cluster labels. SFIT masks all of its inputs, restores one feature, and tests
whether that lowers the loss on the cluster's held-out members. The decrease in one row's loss is its *gain*.

The entry point is in `cluster_explanation.py`. `hierarchical_testing.py` implements the test as published, and
`feature_tests.py`, `interactions.py` and `significance.py` add false-positive controls to it.
"""

from .audit import build_audit_frame
from .cluster_explanation import generate_explanations
from .data_columns import DataColumn, ValueSummary, get_data_columns
from .distributions import compute_feature_distribution, compute_joint_distribution
from .explanation_types import (
    PRESENCE_KIND,
    ClusterEffect,
    ClusterExplanation,
    Explanation,
    FeatureProfile,
    InteractionPattern,
    ItemAttributions,
)
from .feature_ranking import get_feature_contrasts, rank_axis_loadings
from .incidental_features import is_incidental_feature
from .item_explanation import SupportingFeature, explain_item
from .profiles import describe_presence, get_source_column, profile_clusters, sort_by_effect_size
from .reconstruction import ItemReconstruction, reconstruct_item
from .significance import compute_confidence_level
from .value_positions import Distribution, ValuePosition, locate_item_values

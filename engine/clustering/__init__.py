"""Clusters stocks or table rows, selects the number of clusters, and validates the result.

The entry point is `create_clusterer`. For prices it returns a `StockClusterer`, which uses the `trend_` modules,
and for tables a `TableClusterer`, which uses `centroid_model.py` and the other `table_` modules.
"""

from .canonical_order import OrderedTable, create_ordered_data
from .centroid_model import CentroidModel
from .cluster_metrics import (
    compute_adjusted_rand_index,
    compute_cluster_growth,
    compute_largest_cluster_fraction,
    compute_separation,
    find_nearest_peers,
)
from .clusterer import Clusterer, create_clusterer
from .clustering_results import (
    ClusterAssignment,
    ClusteringResult,
    CrossValidationScore,
    ModelSelectionResult,
    ValidationResult,
    build_assignment_from_memberships,
    build_assignment_from_votes,
    compute_consensus_matrix,
    find_single_method_fit,
)
from .factor_loadings import FactorLoadings, regress_on_factors
from .label_alignment import (
    align_labels,
    align_to_labelings,
    compute_inherited_label_mapping,
    count_matching_members,
    relabel_decomposition,
)
from .member_ranking import compute_cluster_confidence, rank_members, sort_items_by_cluster
from .persistence import ClusterTransition, PersistenceRange, compute_persistence_ranges
from .stock_clusterer import (
    fit_stock_decomposition,
    fit_suggested_decomposition,
    is_price_level_transform,
    needs_method_fits,
)
from .stock_peers import Peers, compute_stock_growth, find_stock_and_fund_peers
from .table_clusterer import TableClusterer
from .trend_model import (
    MIN_FUND_R_SQUARED,
    MIN_RETURN_COUNT,
    StandardizedReturns,
    TrendModel,
    build_equal_weight_baskets,
    build_trend_model,
    get_standardized_returns,
    get_trend_model,
    group_by_observed_days,
)

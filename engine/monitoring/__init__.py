"""Applies the fitted model of an existing clustering to data, without refitting it.

`get_fitted_model` returns that model. The `stock_` modules implement it for prices, and the `row_` modules for tables.

`assign_items` assigns new items, `compare_periods` reports changes between two periods, `detect_outliers` ranks items
that the model fits poorly, and `build_contingency_table` cross-tabulates the clusters with a reference column.
`rolling_blends` estimates blends over time, from which `change_points` dates each stock's change.

Terms: to *transfer* clusters is to predict a later period's labels with the earlier model. An item has *moved* if its
label changed significantly, and is *relabeled* if the change may be noise. A *reason* is one of the item's values that
explains a prediction or a score. For prices, a *trend* is a factor, its *basket* holds the weights of the stocks that
define it, and a stock's *blend* is its membership weights: its non-negative loadings, normalized to sum to 1.
"""

from .chronology import check_chronological_order
from .compatibility import check_has_clusters, check_same_kind
from .contingency import ContingencyTable, ValueRate, build_contingency_table, count_values_by_cluster_name
from .fitted_model import FittedModel, get_fitted_model
from .item_alignment import ItemAlignment
from .item_assignment import assign_items
from .monitoring_results import (
    Assignments,
    ClusterChange,
    ClusterMove,
    FeatureChange,
    LargeChange,
    Memberships,
    Mover,
    Movers,
    Outlier,
    OutlierRanking,
    PeriodComparison,
    TransferredClusters,
)
from .outcome_rates import compute_outcome_rates
from .outlier_detection import detect_outliers
from .period_comparison import compare_periods
from .reason_codes import MAX_REASONS, ModelStatistic, Reason, StatisticKind
from .rolling_blends import compute_residuals, estimate_rolling_loadings, get_rolling_window_length
from .row_outliers import find_extreme_values
from .stock_comparison import find_movers
from .stock_outliers import SECTOR_MISMATCH_KIND

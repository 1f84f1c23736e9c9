"""Converts a `Dataset` to a complete matrix: date window, gap filling, jump repair, synchronization and scaling."""

from ..io import UserLabels
from .column_mixture import ColumnMixtures, MinorityGroup, fit_column_mixtures
from .features import ONE_HOT_SCALE, PRICE_FEATURES, Features, PriceFeature
from .item_filter import UnknownColumnError, match_items, resolve_column
from .item_selection import (
    FilterColumns,
    apply_filter,
    build_unfiltered_panel,
    check_filter_values,
    resolve_filter,
    select_items,
)
from .jumps import Jump, report_jumps
from .panel import (
    Panel,
    build_panel,
    build_unbalanced_panel,
    compute_returns_and_jumps,
)
from .preprocessed_data import PreprocessedData, preprocess_dataset, restore_unfiltered_data
from .scaling import FeatureScaler, RobustScale, compute_midranks
from .series_roles import assign_series_roles
from .synchronization import SynchronizationSummary, SynchronizedReturns, synchronize_returns
from .transforms import compute_inverse_volatility_weights, normalize_rows, standardize_returns
from .window import select_uniform_frequency

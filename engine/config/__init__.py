"""The options of an analysis, declared and validated once. Importing this package loads no numeric library."""

from .analysis_config import AnalysisConfig, ClusteringConfig, DisplayOptions, ReviewConfig, TimelineConfig
from .carryover import (
    merge_configs,
    reset_options,
    select_inherited_options,
    select_remembered_options,
    update_config,
)
from .constants import (
    ARCHIVE_SUFFIX,
    CONSENSUS_METHOD,
    FACTORIZATIONS,
    FEATURE_TRANSFORMS,
    FIXED_K_METHODS,
    MAX_K,
    METHOD_TITLES,
    METHODS,
    PRICE_TRANSFORMS,
    SOLVERS,
    USER_LABELS,
    format_cluster_id,
)
from .data_input import DataInput, InMemoryInput, expand_path
from .filter_syntax import (
    Comparison,
    Filter,
    FilterSyntaxError,
    Operator,
    parse_filter,
    quote_column,
    quote_value,
)
from .option_types import ClusteringKey
from .options import (
    AUXILIARY_FILE_BY_OPTION,
    COMMON_READ_OPTIONS,
    DEFAULT_CONFIG,
    NON_BACKTEST_OPTIONS,
    OPTIONS,
    OPTIONS_BY_SECTION,
    ORDER_OPTIONS,
    SAVED_CLUSTERING_OPTIONS,
    Option,
    apply_options,
    find_unused_options,
    format_options,
    get_option_names,
)
from .portfolio_config import (
    OBJECTIVES,
    SELECTION_RULES,
    WEIGHTINGS,
    BacktestOptions,
    ConstraintOptions,
    ObjectiveOptions,
    PortfolioConfig,
)
from .source import DataSource, ReadOptions, is_archive

"""The complete configuration of an analysis."""

from dataclasses import dataclass, field
from datetime import date
from functools import partial
from pathlib import Path

from . import option_types
from .constants import FEATURE_TRANSFORMS, METHOD_TITLES, PRICE_TRANSFORMS, SOLVERS
from .data_input import DataInput, expand_path
from .filter_syntax import Filter
from .option_spec import ValidatedConfig, declare_option
from .option_types import ClusteringKey, make_choice_type, make_float_type, make_integer_type
from .portfolio_config import PortfolioConfig
from .scopes import NOTE_SCOPE, PERIOD_SCOPE, RUN_SCOPE
from .source import DataSource

_declare_clustering_option = partial(declare_option, section="Clustering")
_declare_groups_option = partial(declare_option, section="Groups")
_declare_explanation_option = partial(declare_option, section="Explaining")
_TRANSFORMS = make_choice_type(*PRICE_TRANSFORMS, *FEATURE_TRANSFORMS)
_ALPHA = make_float_type(
    lambda alpha: 0 < alpha < 1, "give a number between 0 and 1", "P", allow_percent=True
)
_BETA = make_float_type(lambda beta: 0 <= beta < 1, "give a number between 0 and 1, or auto", "B")


@dataclass(frozen=True)
class ClusteringConfig(ValidatedConfig):
    """Options of clustering and explanation, which the code calls `settings`.

    An empty or None value selects the default for the dataset. `declare_option` gives each field its default, its flag,
    its help text and its type, in that order.
    """

    methods: tuple[str, ...] = _declare_clustering_option(
        (), "--method", f"some of {', '.join(METHOD_TITLES)}", option_types.METHOD_LIST
    )
    ks: tuple[int, ...] = _declare_clustering_option(
        (), "-k", "the number of groups, or a range to choose from: 4, or 3-8", option_types.K_VALUES
    )
    transform: str | None = _declare_clustering_option(
        None, "--transform", "of prices, or of a table's columns", _TRANSFORMS
    )
    solver: str = _declare_clustering_option(
        "fast", "--solver", "multiplicative is the papers' own", make_choice_type(*SOLVERS)
    )
    preset: str | None = _declare_clustering_option(
        None, "--preset", "a paper's own recipe", make_choice_type("paper")
    )
    start: date | None = _declare_clustering_option(
        None, "--from", "first date, as 2015-01-31", option_types.START_DATE, required_data_kind="prices"
    )
    end: date | None = _declare_clustering_option(
        None, "--to", "last date; a dated table is taken as of it", option_types.END_DATE, scope=PERIOD_SCOPE
    )
    seed: int = _declare_clustering_option(
        0, "--seed", "the same seed gives the same result", make_integer_type(0, 2**31)
    )
    exclude: tuple[str, ...] = _declare_clustering_option(
        (), "--exclude", "columns or series to leave out", option_types.NAME_LIST
    )
    where: Filter | None = _declare_clustering_option(
        None, "--where", "only the items that match, as fee > 0.01 and region = West", option_types.FILTER
    )
    ticks: str = _declare_clustering_option(
        "repair",
        "--ticks",
        "keep leaves apparent splits and bad ticks in",
        make_choice_type("repair", "keep"),
        required_data_kind="prices",
    )
    labels: DataInput | None = _declare_groups_option(
        None, "--labels", "your own clusters: a column or a file", option_types.COLUMN_OR_FILE
    )
    against: str | None = _declare_groups_option(
        None, "--against", "a known column to cross with the groups", option_types.TEXT
    )
    alpha: float = _declare_explanation_option(0.05, "--alpha", "significance level", _ALPHA)
    beta: float | None = _declare_explanation_option(
        0.001, "--beta", "SFIT's margin, or auto to calibrate it", _BETA, none_literal="auto"
    )
    order: int = _declare_explanation_option(
        2, "--order", "1: single features, 2: pairs too, and so on", make_integer_type(1, 9)
    )
    search: int = _declare_explanation_option(
        0, "--search", "network sizes to try at random", make_integer_type(0, 200)
    )

    @property
    def is_repair_enabled(self) -> bool:
        """Whether preprocessing removes erroneous prices (bad ticks) and the jumps of unadjusted stock splits."""
        return self.ticks == "repair" and self.preset != "paper"


@dataclass(frozen=True)
class DisplayOptions(ValidatedConfig):
    """Names and titles for display. They do not affect any result."""

    names: tuple[tuple[str, str], ...] = _declare_groups_option(
        (), "--names", "your names for groups", option_types.CLUSTER_NAMES, scope=RUN_SCOPE
    )
    glossary: DataInput | None = _declare_groups_option(
        None, "--glossary", "a file of features and what to call them", option_types.FILE, scope=PERIOD_SCOPE
    )
    title: str | None = declare_option(
        None, "--title", "of the report", option_types.TEXT, "Report", scope=RUN_SCOPE
    )
    note: str | None = declare_option(
        None, "--note", "your commentary, for the first page", option_types.TEXT, "Report", scope=NOTE_SCOPE
    )
    # Whether the Python API received item ids as integers, and returns them so.
    has_integer_items: bool = False


@dataclass(frozen=True)
class TimelineConfig(ValidatedConfig):
    """Options of the timeline. The app's as-of date also moves by `period`."""

    period: str = declare_option(
        "quarter",
        "--period",
        "the length of a period",
        make_choice_type("month", "quarter", "year"),
        "Timeline",
    )
    item: str | None = declare_option(
        None, "--item", "one item to follow through time", option_types.TEXT, "Timeline", scope=RUN_SCOPE
    )


@dataclass(frozen=True)
class ReviewConfig(ValidatedConfig):
    """Options of the review queue."""

    sample_size: int | None = declare_option(
        None, "--sample", "how many items to draw, from all the groups", make_integer_type(1), "Review"
    )
    decisions_file: DataInput | None = declare_option(
        None,
        "--decisions",
        "a file of ids, each with a decision and a note",
        option_types.FILE,
        "Review",
        scope=RUN_SCOPE,
    )


@dataclass(frozen=True)
class AnalysisConfig(ValidatedConfig):
    """All options of an analysis. With the same data, they reproduce its results."""

    source: DataSource
    settings: ClusteringConfig = field(default_factory=ClusteringConfig)
    portfolio: PortfolioConfig = field(default_factory=PortfolioConfig)
    # The method and k of the clustering to use. None selects `Analysis.preferred_key`.
    use: ClusteringKey | None = _declare_groups_option(
        None,
        "--use",
        "a grouping other than the suggested one, as cnmf:5",
        option_types.CLUSTERING_KEY,
        scope=PERIOD_SCOPE,
    )
    refit: bool = declare_option(
        False,
        "--refit",
        "find the groups afresh, and do not keep the earlier or saved ones",
        option_types.BOOLEAN_FLAG,
        "Comparing",
        scope=PERIOD_SCOPE,
    )
    brief: bool = declare_option(
        False, "--brief", "only the first two pages, which stand alone", option_types.BOOLEAN_FLAG, "Report"
    )
    display: DisplayOptions = field(default_factory=DisplayOptions)
    timeline: TimelineConfig = field(default_factory=TimelineConfig)
    review: ReviewConfig = field(default_factory=ReviewConfig)
    # The options that the user passed, even with a default value. They override saved and remembered values.
    explicit_options: frozenset[str] = field(default=frozenset(), compare=False)

    @property
    def input_paths(self) -> list[Path]:
        """The paths of all inputs that may be a file or a directory."""
        auxiliary_inputs = (
            self.source.info,
            self.settings.labels,
            self.portfolio.accounts.holdings,
            self.display.glossary,
            self.review.decisions_file,
        )
        allowlist = self.portfolio.constraints.only  # `--only` is a list of tickers, or the name of one file
        allowlist_file = allowlist if len(allowlist) == 1 else ()
        return [
            expand_path(name)
            for name in (*self.source.data, *auxiliary_inputs, *allowlist_file)
            if name and isinstance(name, str)
        ]

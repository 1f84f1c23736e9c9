"""The immutable state that the main screen renders."""

from collections.abc import Hashable
from dataclasses import dataclass, fields
from datetime import date
from typing import TYPE_CHECKING, Any

from ...engine.config import ClusteringKey, PortfolioConfig
from ...engine.errors import TrendtuiError
from ...engine.progress import Progress
from ...engine.reporting.blocks import Page
from .comparison_context import ComparisonContext
from .date_stepper import CompletedStep
from .page_interface import PageInterface
from .result_cache import TaskResult
from .scheduler import TaskKind

if TYPE_CHECKING:
    from ...engine.analysis import Analysis
    from ...engine.commands.result import CommandResult
    from ...engine.decomposition import Decomposition
    from ...engine.portfolio import HoldingsReview, RiskBreakdown
    from ...engine.preprocessing import PreprocessedData


@dataclass(frozen=True, eq=False)
class ItemPage:
    item_index: int
    blocks: Page


@dataclass(frozen=True)
class ViewState:
    analysis: "Analysis | None" = None
    clustering_key: ClusteringKey = ClusteringKey("", 0)  # the displayed clustering
    fit: "Decomposition | None" = None  # None until that clustering is fitted
    item_index: int | None = None  # the item under the membership pane's cursor
    # False if that cursor is on a cluster's row, which `item_index` then represents.
    is_item_row: bool = False
    item_page: ItemPage | None = None  # may be that of an earlier item, until the current one's is built
    comparison_context: ComparisonContext = ComparisonContext()
    explanation_error: str = ""  # the error message if explaining `fit` failed

    completed_step: CompletedStep | None = None  # the step of the as-of date that gave `analysis`
    pending_date: date | None = None  # the as-of date that is being computed

    task_kind: TaskKind | None = None  # the kind of the foreground task
    progress: Progress | None = None
    is_stopped: bool = False  # whether the user has cancelled the tasks
    error_message: str = ""  # displayed until the user dismisses it

    holdings_result: "TaskResult | None" = None  # the result of the holdings review
    page: "PageInterface[ViewState] | None" = None  # the page that replaces the panes
    page_result: "TaskResult | None" = None  # the result of that page's task; None while it is pending
    is_stale: bool = False  # whether `page_result` is for a previous `PageTask.variant`
    selected_constraint: str = ""  # the name of the option that is selected in the constraint bar

    def has_same_session_state(self, other: "ViewState") -> bool:
        """Return whether `other` has the very same objects, apart from those that follow the cursor."""
        ignored_names = ("clustering_key", "item_index", "is_item_row", "item_page")
        return self.clustering_key == other.clustering_key and all(
            getattr(self, field.name) is getattr(other, field.name)
            for field in fields(self)
            if field.name not in ignored_names
        )

    @property
    def preprocessed(self) -> "PreprocessedData | None":
        return self.analysis.preprocessed if self.analysis else None

    @property
    def display_key(self) -> Hashable:
        """A value that changes with the data, the custom cluster names and the glossary."""
        analysis = self.analysis
        return analysis and (analysis.preprocessed, analysis.custom_names, tuple(analysis.glossary.items()))

    @property
    def is_empty(self) -> bool:
        """Whether no dataset is open or loading."""
        return self.analysis is None and self.task_kind is None

    @property
    def displayed_step(self) -> CompletedStep | None:
        """`completed_step`, unless the user has since selected another clustering."""
        return (
            self.completed_step if self.completed_step and self.completed_step.step.fit is self.fit else None
        )

    @property
    def is_stepped(self) -> bool:
        """Whether steps have moved the as-of date from the one at which the analysis was opened."""
        return self.completed_step is not None and not self.completed_step.step.is_at_origin

    @property
    def is_fitting(self) -> bool:
        return self.task_kind in (TaskKind.SELECT_MODEL, TaskKind.SWEEP, TaskKind.STEP_DATE)

    @property
    def placeholder_message(self) -> str:
        """The text that a pane displays while there is no fit."""
        if self.task_kind is None:
            return "This fit is not done yet."
        if self.task_kind == TaskKind.DOWNLOAD and self.analysis is None:
            return "Downloading prices…"
        return "Finding the groups…" if self.analysis else "Opening…"

    @property
    def label(self) -> int | None:
        """The cluster label of the item under the cursor."""
        return None if self.fit is None or self.item_index is None else int(self.fit.labels[self.item_index])

    @property
    def command_result(self) -> "CommandResult[Any] | None":
        """The page's successful result, with the current cluster names and validation."""
        if self.analysis is None or self.page_result is None or isinstance(self.page_result, TrendtuiError):
            return None
        return self.page_result.sync_with_analysis(self.analysis)

    @property
    def holdings_review(self) -> "HoldingsReview | None":
        if self.holdings_result is None or isinstance(self.holdings_result, TrendtuiError):
            return None
        return self.holdings_result.value

    @property
    def risk_breakdown(self) -> "RiskBreakdown | None":
        return self.holdings_review.breakdown_before if self.holdings_review else None

    @property
    def portfolio_config(self) -> PortfolioConfig:
        return self.analysis.config.portfolio if self.analysis else PortfolioConfig()

    @property
    def has_manual_trades(self) -> bool:
        """Whether the user has specified the trades. The constraints then only produce warnings."""
        return bool(self.portfolio_config.orders.sell or self.portfolio_config.orders.buy)

    @property
    def is_cross_section(self) -> bool:
        return self.analysis is not None and self.analysis.preprocessed.panel is None

"""The interface of a page, as the session, the panes and the exporter use it.

A page is a full-screen view that replaces the four panes. The type `Page` is something else: the list of blocks, such
as paragraphs and tables, that a page or a pane displays.
"""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, ClassVar, Generic, NamedTuple, TypeVar

from ...engine.commands import COMMANDS, Command
from ...engine.reporting.blocks import Page, TableBlock
from ...engine.reporting.terminal.page_layout import Viewport
from .action_spec import ActionGroup, ActionSpec, KeyHints
from .comparison_context import ComparisonContext
from .form_fields import FormValues
from .result_cache import PageTask

if TYPE_CHECKING:
    from ...engine.analysis import Analysis
    from ...engine.commands.assign import AssignResult
    from ...engine.commands.compare import CompareResult
    from ...engine.decomposition import Decomposition
    from ...engine.portfolio import WalkForwardResult


StateT = TypeVar("StateT")  # `ViewState`, which holds the open page and so cannot be imported here


class ReportInputs(NamedTuple):
    """The subject of the HTML report, and the page results that it includes."""

    analysis: "Analysis"
    fit: "Decomposition"
    backtest: "WalkForwardResult | None" = None
    compare_result: "CompareResult | None" = None
    assign_result: "AssignResult | None" = None


class PageInterface(ABC, Generic[StateT]):
    """One page: its keys, its task, its rendering and its exports.

    Attributes:
        action_group: The section of the help that lists the page's actions.
        open_action: The action that calls `open`.
        related_actions: Actions that the help lists directly after `open_action`.
        editing_actions: Actions that the help lists after those of all pages in the section.
        settings_section: The section of options that the settings form lists first while the page is open.
        exports_holdings_trades: Whether the exported table "trades" holds the trades for the user's holdings.
    """

    action_group: ClassVar[ActionGroup]
    open_action: ClassVar[ActionSpec]
    related_actions: ClassVar[tuple[ActionSpec, ...]] = ()
    editing_actions: ClassVar[tuple[ActionSpec, ...]] = ()
    settings_section: ClassVar[str | None] = None
    exports_holdings_trades: ClassVar[bool] = True

    @property
    @abstractmethod
    def title(self) -> str: ...

    @property
    def needs_prices(self) -> bool:
        return False

    @property
    def is_about_portfolio(self) -> bool:
        """Whether the page is about a portfolio, which the header's validation level would seem to rate."""
        return self.action_group is ActionGroup.INVEST

    def can_show(self, context: ComparisonContext) -> bool:
        """Return False if the page needs a second dataset that `context` does not have."""
        return True

    def activate_row(self, row_index: int | None) -> None:
        """Handle the "select" action. `row_index` is None if the page has no selectable rows."""

    def move_selection(self, step: int) -> bool:
        """Handle the "up" and "down" actions. Return False to let the pane move its cursor or scroll."""
        return False

    def get_item_index(self, view_state: StateT) -> int | None:
        """Return the index of the item for which the page needs `view_state.item_page`, if any."""
        return None

    def show_next_view(self) -> bool:
        """Handle the "view" action. Return False if the page has no other view; the pane then scrolls to the top."""
        return False

    def sort_rows(self) -> bool:
        """Handle the "sort" action. Return False if the page has no sortable table."""
        return False

    def move_column_cursor(self, step: int) -> bool:
        """Handle the "left" (`step` is -1) and "right" (1) actions. Return False if the page has no column cursor."""
        return False

    def apply_read_options(self, options: FormValues) -> bool:
        """Apply `options`, which resolve an `AmbiguousInputError` of the page's task, to the page's own dataset.

        Return False if the page has none. The app then reopens the current dataset with the options.
        """
        return False

    def create_task(
        self, analysis: "Analysis", fit: "Decomposition | None", context: ComparisonContext
    ) -> PageTask | None:
        """Return the task that computes the page's result, or None if there is none or it cannot start yet.

        `fit` is None until the displayed clustering is final.
        """
        return None

    @abstractmethod
    def build_content(
        self, analysis: "Analysis", view_state: StateT, viewport: Viewport, *, is_expanded: bool
    ) -> Page:
        """Return the blocks to display. This runs on the UI thread, so slow work belongs in the task."""

    def build_title(self, view_state: StateT) -> str:
        return self.title

    def build_summary_bar(self, view_state: StateT, width: int) -> Page:
        """Return the blocks to display between the header and the page."""
        return []

    def get_key_hints(self, view_state: StateT) -> KeyHints:
        """Return the footer hints that are specific to this page."""
        return {}

    def list_row_keys(self, view_state: StateT) -> list[str]:
        """Return an identifier for each selectable row, so that the cursor follows a row when the order changes."""
        return []

    def get_initial_row_key(self, previous_state: StateT, view_state: StateT) -> str | None:
        """Return the key of the row to select when the page opens or the account changes; None for the first."""
        return None

    @property
    def export_command(self) -> Command:
        """The command that the provenance of an exported table names."""
        return COMMANDS["cluster"]

    def build_export_tables(self, view_state: StateT) -> Sequence[TableBlock]:
        """Return the tables to export in addition to those in the content."""
        return ()

    def extend_report(self, inputs: ReportInputs) -> ReportInputs:
        """Return `inputs` with this page's result, if the report includes it. This is called for every page."""
        return inputs

    def get_report_override(self, view_state: StateT) -> ReportInputs | None:
        """Return the inputs of a report on other data than the current analysis, while this page is open."""
        return None

    @abstractmethod
    def navigate_back(self) -> None:
        """Handle the "back" action."""

    @abstractmethod
    def build_placeholder(self, view_state: StateT) -> Page:
        """Return the blocks to display until the analysis and the page's result are available."""

    @abstractmethod
    def get_content_key(self, view_state: StateT) -> Hashable:
        """Return a value that changes whenever the content must be rebuilt."""

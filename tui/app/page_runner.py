"""Runs the tasks of the open page and of the holdings review, whose result the summary bar shows.

A page is a command's output, shown in place of the panes. The holdings review is the risk analysis of the user's
holdings (`--holdings`), with the proposed trades.
"""

from typing import TYPE_CHECKING

from .comparison_context import ComparisonContext
from .page_interface import PageInterface
from .page_tasks import create_holdings_task
from .result_cache import PageTask, ResultCache, TaskResult
from .scheduler import TaskKind
from .view_state import ViewState

if TYPE_CHECKING:
    from ...engine.analysis import Analysis
    from ...engine.decomposition import Decomposition


class PageRunner:
    """Holds the two current tasks. A result is None while it is pending, unless `result_cache` has a stale one."""

    def __init__(self, result_cache: ResultCache) -> None:
        self._result_cache = result_cache
        self._page_task: PageTask | None = None
        self._holdings_review_task: PageTask | None = None

    @property
    def page_result(self) -> "TaskResult | None":
        return self._result_cache.get_latest_result(self._page_task)

    @property
    def is_page_result_stale(self) -> bool:
        """Whether `page_result` is for a previous `PageTask.variant`."""
        return self.page_result is not self._result_cache.get_result(self._page_task)

    @property
    def holdings_result(self) -> "TaskResult | None":
        return self._result_cache.get_latest_result(self._holdings_review_task)

    def update_tasks(
        self,
        analysis: "Analysis | None",
        fit: "Decomposition | None",
        page: PageInterface[ViewState] | None,
        context: ComparisonContext,
    ) -> None:
        """Replace the tasks by those that `page` and the holdings of `analysis` require, without starting them."""
        self._page_task = self._holdings_review_task = None
        if analysis is None:
            return
        if page:
            self._page_task = page.create_task(analysis, fit, context)
        accounts = analysis.config.portfolio.accounts
        if analysis.preprocessed.panel and accounts.holdings and not accounts.is_multi_account:
            self._holdings_review_task = create_holdings_task(analysis, fit)

    def start_tasks(self) -> None:
        self._result_cache.request_result(TaskKind.HOLDINGS_REVIEW, self._holdings_review_task)
        is_duplicate = self._page_task == self._holdings_review_task
        self._result_cache.request_result(TaskKind.PAGE, None if is_duplicate else self._page_task)

"""Builds the page of the item under the cursor in a worker, because that reads the data of all items."""

from collections.abc import Callable, Hashable, Iterator
from typing import NamedTuple

from ...engine.errors import TrendtuiError
from ...engine.progress import ProgressMonitor
from ...engine.reporting.blocks import Page, Paragraph, Span
from .scheduler import Scheduler, TaskKind
from .view_state import ItemPage, ViewState


class _Request(NamedTuple):
    content_key: Hashable  # changes with the data, the fit and the cluster names
    item_index: int
    decision_count: int
    explanations: tuple[object, ...]  # those of every fit, because finding one fit's reads all its labels


class ItemPageLoader:
    """Runs one task at a time. While the cursor moves faster than pages are built, intermediate items are skipped."""

    def __init__(self, scheduler: Scheduler, on_result: Callable[[], None]) -> None:
        """`on_result` must cause another call of `request_page`, which then starts the next task if there is one."""
        self._scheduler, self._on_result = scheduler, on_result
        self._result: tuple[_Request, ItemPage] | None = None
        self._is_running = False

    def request_page(self, view_state: ViewState) -> ItemPage | None:
        """Return the page of `view_state.item_index` or, until it is built, the last page of the same clustering."""
        analysis, fit, item_index = view_state.analysis, view_state.fit, view_state.item_index
        if analysis is None or fit is None or item_index is None:
            self._result = None
            return None
        request = _Request(
            (view_state.display_key, fit),
            item_index,
            len(analysis.decisions),
            tuple(analysis.results.explanations.values()),
        )
        if self._result and self._result[0].content_key != request.content_key:
            self._result = None

        def build_page(monitor: ProgressMonitor) -> Iterator[Page]:
            from ...engine.reporting.drilldown import build_item_explanation_page

            yield build_item_explanation_page(analysis, fit, item_index)

        def store_page(page: Page) -> None:
            self._result, self._is_running = (request, ItemPage(item_index, page)), False
            self._on_result()

        def store_error(error: TrendtuiError) -> None:
            store_page([Paragraph(Span(str(error), "bad"))])

        if not self._is_running and (self._result is None or self._result[0] != request):
            self._is_running = True
            self._scheduler.start_task(TaskKind.ITEM_PAGE, build_page, store_page, store_error)
        return self._result[1] if self._result else None

"""The app's state, and the queries on it. Only its subclass in `session.py` changes it."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Final, Protocol

from ...engine.config import ClusteringKey
from ...engine.errors import AmbiguousInputError, TrendtuiError
from . import clustering_selection
from .analysis_loader import LoadedAnalysis
from .comparison_context import ComparisonContext
from .date_stepper import DateStepper
from .page_interface import PageInterface
from .page_runner import PageRunner
from .result_cache import ResultCache
from .scheduler import NotReadyError, Scheduler, TaskKind
from .stage_runner import StageRunner
from .view_state import ViewState

if TYPE_CHECKING:
    from ...engine.analysis import Analysis
    from ...engine.commands.result import CommandResult
    from ...engine.decomposition import Decomposition


class SessionHost(Protocol):
    """The services that a session requires from the app."""

    def post_callback(self, callback: Callable[[], None]) -> None: ...
    def post_question(self, error: AmbiguousInputError, page: PageInterface[ViewState] | None) -> None: ...
    def redraw(self) -> None: ...
    def schedule_redraw(self) -> None: ...
    def get_key_label(self, action_id: str) -> str: ...


class SessionState:
    """The open analysis, the user's selections and the state of the tasks. Use it only on the UI thread."""

    def __init__(
        self,
        host: SessionHost,
        scheduler: Scheduler,
        stage_runner: StageRunner,
        result_cache: ResultCache,
        date_stepper: DateStepper,
    ) -> None:
        self.scheduler: Final = scheduler
        self._host, self._stage_runner, self._date_stepper = host, stage_runner, date_stepper
        self._result_cache, self._page_runner = result_cache, PageRunner(result_cache)

        self._analysis: Analysis | None = None
        # While another dataset loads, this holds the analysis to restore if loading fails.
        self._loaded_analysis: LoadedAnalysis | None = None
        self._comparison_context = ComparisonContext()
        self._pinned_key: ClusteringKey | None = None  # a clustering that the suggested one must not replace
        self._page: PageInterface[ViewState] | None = None
        self._selected_constraint = ""

        self._is_stopped = False
        self._error_message = ""

    @property
    def tracebacks(self) -> tuple[str, ...]:
        """The formatted tracebacks of unexpected exceptions in workers."""
        return tuple(self.scheduler.tracebacks)

    @property
    def analysis(self) -> "Analysis | None":
        """The current analysis; None if no dataset is open or another one is loading."""
        return self._analysis

    @property
    def comparison_context(self) -> ComparisonContext:
        return self._comparison_context

    @property
    def page(self) -> PageInterface[ViewState] | None:
        """The open page; None while the panes are displayed."""
        return self._page

    @property
    def error_message(self) -> str:
        return self._error_message

    @property
    def clustering_key(self) -> ClusteringKey:
        """The key of the displayed clustering."""
        if self._analysis is None:
            return ViewState.clustering_key
        return clustering_selection.get_displayed_key(self._analysis, self._pinned_key)

    @property
    def fit(self) -> "Decomposition | None":
        """The displayed clustering; None until it is fitted."""
        return self._analysis.results.get_fit(self.clustering_key) if self._analysis else None

    @property
    def final_fit(self) -> "Decomposition | None":
        """`fit`, or None if it is about to be replaced or relabeled. Dependent tasks run only for this fit."""
        if self._analysis is None or self._comparison_context.previous_snapshot:
            return None
        is_final = (
            self._pinned_key
            or self._analysis.preferred_key
            or self._stage_runner.has_failed(TaskKind.SELECT_MODEL)
        )
        return self.fit if is_final else None

    @property
    def view_state(self) -> ViewState:
        worker, fit = self.scheduler.foreground_worker, self.fit
        return ViewState(
            analysis=self._analysis,
            clustering_key=self.clustering_key,
            fit=fit,
            comparison_context=self._comparison_context,
            explanation_error=self._stage_runner.get_error_message(TaskKind.EXPLAIN, fit),
            completed_step=self._date_stepper.completed_step,
            pending_date=self._date_stepper.pending_date,
            task_kind=worker.kind if worker else None,
            progress=worker.progress if worker else None,
            is_stopped=self._is_stopped,
            error_message=self._error_message,
            holdings_result=self._page_runner.holdings_result,
            page=self._page,
            page_result=self._page_runner.page_result,
            is_stale=self._page_runner.is_page_result_stale,
            selected_constraint=self._selected_constraint,
        )

    @property
    def _current_loaded_analysis(self) -> LoadedAnalysis | None:
        """`_loaded_analysis` with the current results and options."""
        if self._loaded_analysis and self._analysis:
            return replace(self._loaded_analysis, analysis=self._analysis)
        return None

    def has_data(self) -> bool:
        """Return whether a dataset is open. Raise `NotReadyError` while one is loading."""
        self.require_not_loading()
        return self._analysis is not None

    def require_not_loading(self) -> None:
        """Raise `NotReadyError` while a dataset is loading, or is about to be replaced by that of another date."""
        if pending_date := self._date_stepper.pending_date:
            raise NotReadyError(f"The groups of {pending_date} are still being found.")
        if self._analysis is None and self.scheduler.is_busy(TaskKind.LOAD):
            raise NotReadyError("The data is still opening.")

    def require_analysis(self) -> "Analysis":
        """Return the analysis. Raise `NotReadyError` while it is loading, and `TrendtuiError` if there is none."""
        self.require_not_loading()
        if self._analysis is None:
            raise TrendtuiError("Open some data first.")
        return self._analysis

    def require_fit(self) -> "Decomposition":
        """Return `final_fit`. Raise `NotReadyError` while it is pending, and `TrendtuiError` if fitting stopped."""
        self.require_analysis()
        if fit := self.final_fit:
            return fit
        if self.scheduler.is_busy(TaskKind.SWEEP, TaskKind.SELECT_MODEL, TaskKind.COMPARE_SNAPSHOT):
            raise NotReadyError("The groups are still being found.")
        key_label = self._host.get_key_label("suggested")
        raise TrendtuiError(f"The groups have not been found. {key_label} resumes the work.")

    def get_page_result(self, page: PageInterface[ViewState]) -> "CommandResult[Any] | None":
        """Return the successful result of `page` for the current clustering and options, if it is cached."""
        task = page.create_task(
            self._analysis or self.require_analysis(), self.final_fit, self._comparison_context
        )
        result = self._result_cache.get_result(task)
        return None if isinstance(result, TrendtuiError) else result

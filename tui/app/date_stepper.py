"""Runs the steps of the as-of date in a worker. Only the latest requested date is computed.

A *step* moves the as-of date of the open analysis by one period (`--period`). The *origin* is the analysis as it was
opened, before any step. engine/pipeline/stepping.py computes the steps.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import TYPE_CHECKING

from ...engine.config import AnalysisConfig
from ...engine.errors import TrendtuiError
from ...engine.progress import Progress, ProgressMonitor
from .analysis_loader import LoadedAnalysis
from .display_cache import fill_display_cache
from .scheduler import ErrorCallback, Scheduler, TaskKind

if TYPE_CHECKING:
    from ...engine.analysis import Analysis
    from ...engine.pipeline.stepping import Step


@dataclass(frozen=True, eq=False)
class CompletedStep:
    step: "Step"
    curves: Mapping[str, Sequence[float]]  # the solver's error by iteration; empty if nothing was fitted


class DateStepper:
    """Holds the last completed step and the date of the pending one. Use it only on the UI thread."""

    def __init__(
        self, scheduler: Scheduler, on_step: Callable[["Analysis"], None], on_error: ErrorCallback
    ) -> None:
        self._scheduler, self._on_step, self._on_error = scheduler, on_step, on_error
        self.completed_step: CompletedStep | None = None
        self.pending_date: date | None = None

    @property
    def _last_step(self) -> "Step | None":
        return self.completed_step.step if self.completed_step else None

    def request_step(self, analysis: "Analysis", direction: int) -> None:
        """Start a step from `analysis` to one period earlier (`direction` is -1) or later (1).

        The period counts from the pending date if there is one, and otherwise from the date of `analysis`.
        Raise `TrendtuiError` if the data has no such period.
        """
        from ...engine.pipeline.stepping import get_step_date, list_step_dates

        last_step, current_date = self._last_step, get_step_date(analysis)
        dates = list_step_dates(last_step.origin if last_step else analysis, analysis.config.timeline.period)
        start_date = self.pending_date or current_date
        index = bisect_right(dates, start_date) if direction > 0 else bisect_left(dates, start_date) - 1
        if not 0 <= index < len(dates):
            raise TrendtuiError(
                f"The data has no {'later' if direction > 0 else 'earlier'} period than {start_date}."
            )
        self.cancel_step()
        if (target_date := dates[index]) != current_date:
            self.pending_date = target_date
            self._scheduler.start_task(
                TaskKind.STEP_DATE,
                lambda monitor: _run_step(analysis, last_step, target_date, monitor),
                self._handle_step,
                self._handle_error,
            )

    def cancel_step(self) -> None:
        self._scheduler.cancel_tasks(TaskKind.STEP_DATE)
        self.pending_date = None

    def discard_outdated_step(self, analysis: "Analysis") -> None:
        """Forget the last step, unless the newly loaded `analysis` still has its clustering."""
        if self._last_step and self._last_step.fit not in analysis.results.fits:
            self.completed_step = None

    def undo_steps(self, loaded: LoadedAnalysis, config: AnalysisConfig | None = None) -> LoadedAnalysis:
        """Return `loaded` with the origin as its analysis, or unchanged if `config` is given and requires no refit.

        Stepped clusters depend on the sequence of steps, so they are neither cached nor the basis of other settings.
        """
        last_step = self._last_step
        if last_step is None or last_step.is_at_origin:
            return loaded
        from ...engine.pipeline.approval import find_changed_fitting_options

        if config and not config.refit and not find_changed_fitting_options(loaded.analysis, config):
            return loaded
        return replace(loaded, analysis=last_step.restore_origin(loaded.analysis))

    def _handle_step(self, completed_step: CompletedStep) -> None:
        self.completed_step, self.pending_date = completed_step, None
        self._on_step(completed_step.step.analysis)

    def _handle_error(self, error: TrendtuiError) -> None:
        failed_date, self.pending_date = self.pending_date, None
        self._on_error(TrendtuiError(f"Cannot step to {failed_date}. {error}"))


def _run_step(
    analysis: "Analysis", last_step: "Step | None", as_of: date, monitor: ProgressMonitor
) -> Iterator[CompletedStep]:
    from ...engine.pipeline.stepping import step_to_date

    curves: dict[str, Sequence[float]] = {}

    def record_progress(progress: Progress) -> None:
        curves.update(progress.curves)
        monitor.report_progress(progress.stage, progress.completed, progress.total, progress.curves)

    step = step_to_date(analysis, last_step, as_of, ProgressMonitor(record_progress, monitor.check_cancelled))
    fill_display_cache(step.analysis, monitor, [step.fit])
    yield CompletedStep(step, curves)

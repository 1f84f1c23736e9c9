"""Pane 2, which plots the convergence of running fits and the components (trends) of finished ones."""

import time
from collections.abc import Hashable
from typing import TYPE_CHECKING

from textual.timer import Timer

from ....engine.config import CONSENSUS_METHOD, FACTORIZATIONS
from ....engine.progress import Progress
from ....engine.reporting.blocks import Heading, Page, Paragraph, SideBySide, Span, build_muted_paragraph
from ....engine.reporting.formatters import draw_progress_bar
from ....engine.reporting.terminal.page_layout import Viewport
from ..action_spec import KeyHints, KeyLabelGetter
from ..date_stepper import CompletedStep
from ..scheduler import TaskKind
from ..step_summary import describe_initialization
from ..view_state import ViewState
from ..widgets.bars import get_date_hints
from .base import CLUSTERING_HINTS, PANE_HINTS, Pane

if TYPE_CHECKING:
    from ....engine.analysis import Analysis
    from ....engine.decomposition import Decomposition

# Plots are the slowest content, so they wait for a pause between keys. It must be shorter than the frame interval.
PLOT_DEBOUNCE_SECONDS = 0.12
MAX_LIVE_CELLS_PER_SECOND = 3500  # a larger plot is redrawn less often, which bounds the bandwidth
MAX_LIVE_CURVES = 3  # the next fits to finish; with more, each curve would be a flat line
TRAINING_CAPTION = "A classifier learns the groups, to test which features set each apart."
PRICE_VIEWS: tuple[str, ...] = ("fit", "errors", "trends", "item", "training")
CROSS_SECTION_VIEWS = ("fit", "errors", "profiles", "map", "item", "training")
MIN_WIDTH_FOR_TRENDS, MIN_WIDTH_FOR_PROFILES = 70, 90  # the pane width needed to show them beside the plot
TRENDS_WIDTH_FRACTION = 0.62  # more than half, because the trends' names also need space


class ConvergencePane(Pane):
    TITLE = "2 Convergence"
    views = PRICE_VIEWS

    _debounce_timer: Timer | None = None

    @property
    def is_linked_to_cursor(self) -> bool:
        """Whether the view plots the cluster or item under the membership pane's cursor. Such views never scroll."""
        return self.view not in ("errors", "training")

    def get_key_hints(self, view_state: ViewState) -> KeyHints:
        if view_state.analysis is None:
            return PANE_HINTS
        move_label = "next row" if self.is_linked_to_cursor else "scroll"
        hints = {"view": "next plot", "up down": move_label, **get_date_hints(view_state)}
        return hints | CLUSTERING_HINTS | PANE_HINTS

    def watch_view_state(self, previous_state: ViewState, view_state: ViewState) -> None:
        if self._debounce_timer:
            self._debounce_timer.stop()
        # A plot of another dataset is replaced immediately.
        if not (view_state.analysis and view_state.preprocessed is previous_state.preprocessed):
            self.views = CROSS_SECTION_VIEWS if view_state.is_cross_section else PRICE_VIEWS
            self.view = self.view if self.view in self.views else self.views[0]
            self.update_content()
        elif self.is_stale:
            self._debounce_timer = self.set_timer(PLOT_DEBOUNCE_SECONDS, self.update_content)

    def get_content_key(self, view_state: ViewState) -> Hashable:
        if view_state.analysis is None:
            return view_state.task_kind
        results, is_training = view_state.analysis.results, self.view == "training"
        is_live = (
            view_state.task_kind == TaskKind.EXPLAIN
            if is_training
            else self.view == "fit" and view_state.is_fitting
        )
        frame_index = is_live and int(time.monotonic() * MAX_LIVE_CELLS_PER_SECOND / max(1, self.size.area))
        results_key = (
            (results, view_state.explanation_error)
            if is_training
            else self.view in ("fit", "errors") and results.fits
        )
        subject = (
            view_state.item_index if self.view == "item" else self.is_linked_to_cursor and view_state.label
        )
        return (
            view_state.display_key,
            view_state.fit or view_state.placeholder_message,
            frame_index,
            results_key,
            subject,
        )

    def build_page(self, view_state: ViewState, viewport: Viewport) -> Page:
        analysis, fit, progress = (
            view_state.analysis,
            view_state.fit,
            view_state.progress if view_state.is_fitting else None,
        )
        if analysis is None:
            return (
                _build_welcome_page(self.app.get_key_label)
                if view_state.is_empty
                else [build_muted_paragraph(view_state.placeholder_message)]
            )
        from ....engine.reporting import fit_summary, trend_charts

        if self.view == "errors" and analysis.method_fits:
            return fit_summary.build_error_page(analysis, fit)
        if fit is None:
            return (
                _build_progress_page(progress)
                if progress and self.view == "fit"
                else [build_muted_paragraph(view_state.placeholder_message)]
            )
        max_rows = max(1, viewport.height - 3)  # excludes the title, the header and the status line
        if self.view == "item":
            return fit_summary.build_reconstruction_page(analysis, fit, view_state.item_index or 0, max_rows)
        if self.view == "training":
            return _build_training_page(view_state, analysis, fit)
        if self.view == "map":
            return [trend_charts.build_pca_chart(analysis, fit, view_state.label)]
        if self.view != "fit":
            return trend_charts.build_trends_page(analysis, fit, view_state.label, max_rows)

        if view_state.is_cross_section and fit.method not in FACTORIZATIONS:  # there is no error history
            plot: Page = [trend_charts.build_pca_chart(analysis, fit, view_state.label)]
            status: Page = []
        else:
            step = None if view_state.pending_date else view_state.displayed_step
            if step and step.curves and fit.method == CONSENSUS_METHOD and fit.baskets is not None:
                page = _build_step_page(step)
            elif progress and progress.curves:
                page = _build_progress_page(progress)
            else:
                page = fit_summary.build_convergence_page(analysis, fit)
            plot, status = page[:-1], page[-1:]
        if plot and viewport.width < (
            MIN_WIDTH_FOR_PROFILES if view_state.is_cross_section else MIN_WIDTH_FOR_TRENDS
        ):
            return [*plot, *status]
        trends = trend_charts.build_trends_page(analysis, fit, view_state.label, max_rows)
        return (
            [SideBySide(plot, trends, min_width=0, max_right_fraction=TRENDS_WIDTH_FRACTION), *status]
            if plot
            else trends
        )


def _build_welcome_page(get_key_label: KeyLabelGetter) -> Page:
    def build_step(action: str, text: str) -> Paragraph:
        return Paragraph(text, bullet=Span(f"{get_key_label(action):<7}", "accent"))

    return [
        Heading("Which stocks move together, and why"),
        Paragraph(
            "Open prices to see the trends that they share, where your own risk lies, and the trades that would "
            "cut it. Open a table of ratios to see its groups, the rows that fit worst, and what changed since "
            "last time. Every group comes with a name, and with a verdict on whether to believe it."
        ),
        Paragraph(""),
        build_step("select", "Open the sample or file under the cursor in pane 1."),
        build_step("open_file", "Open a file, a folder or a saved analysis by name."),
        build_step("help", "See every key, and what the figures mean."),
    ]


def _build_progress_page(progress: Progress) -> Page:
    from ....engine.reporting.fit_summary import build_convergence_chart

    status = Paragraph(
        Span(draw_progress_bar(progress.completed, progress.total, 16), "accent"),
        f" {progress.stage}",
        is_clipped=True,
    )
    curves = list(progress.curves.items())
    active_curves = dict(curves[min(int(progress.completed), len(curves) - 1) :][:MAX_LIVE_CURVES])
    return (
        [build_convergence_chart(f"{progress.stage} error", active_curves, "by iteration"), status]
        if active_curves
        else [status]
    )


def _build_step_page(completed_step: CompletedStep) -> Page:
    """Return the convergence plot of the fit that a step of the as-of date ran, and its status line."""
    from ....engine.reporting.fit_summary import build_convergence_chart

    step, curves = completed_step.step, completed_step.curves
    iteration_count = max(map(len, curves.values()))
    status = f"k={step.fit.k} fitted {describe_initialization(step)} in {iteration_count} iterations"
    return [
        build_convergence_chart("Error of the trends", curves, "by iteration"),
        Paragraph(status, is_clipped=True),
    ]


def _build_training_page(view_state: ViewState, analysis: "Analysis", fit: "Decomposition") -> Page:
    from ....engine.reporting.fit_summary import build_convergence_chart

    explanation = analysis.get_explanation(fit)
    live_curves = (
        view_state.progress.curves
        if view_state.task_kind == TaskKind.EXPLAIN and view_state.progress
        else None
    )
    if losses := (explanation and explanation.loss_history) or live_curves:
        return [
            build_convergence_chart("Classifier's loss", losses, "by epoch"),
            Paragraph(Span(TRAINING_CAPTION, "muted"), is_clipped=True),
        ]
    if view_state.explanation_error:
        return [build_muted_paragraph(view_state.explanation_error)]
    if explanation and not explanation.is_pending:
        return [build_muted_paragraph("No group can be tested, so no classifier was trained.")]
    return [build_muted_paragraph("The classifier has not started.")]

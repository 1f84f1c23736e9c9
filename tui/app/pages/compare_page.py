"""The page that compares the current analysis with an earlier or a later period."""

from dataclasses import replace
from datetime import date
from functools import partial
from typing import TYPE_CHECKING

from ....engine.commands import COMMANDS
from ....engine.config import OPTIONS, AnalysisConfig, DataSource, apply_options, is_archive
from ....engine.errors import TrendtuiError
from ....engine.progress import ProgressMonitor
from ..action_spec import ActionGroup, ActionHandlers, ActionSpec, KeyHints
from ..comparison_context import ComparisonContext
from ..display_cache import fill_display_cache
from ..form_fields import FormField, FormValues, drop_empty_values
from ..page_interface import ReportInputs
from ..result_cache import PageTask
from ..scheduler import NotReadyError
from ..user_state import restore_custom_names
from ..view_state import ViewState
from .command_page import CommandPage, compute_source_key

if TYPE_CHECKING:
    from ....engine.analysis import Analysis
    from ....engine.commands.compare import CompareResult
    from ....engine.decomposition import Decomposition


class ComparePage(CommandPage["CompareResult"]):
    """The changes between two periods. To adopt the comparison ("carry on") makes its later side the open analysis."""

    command = COMMANDS["compare"]
    action_group = ActionGroup.MONITOR
    open_action = ActionSpec("compare", "c", "Compare with later or earlier data")
    related_actions = (ActionSpec("carry_on", "C", "Carry on with the later data"),)

    def get_action_handlers(self) -> ActionHandlers:
        return super().get_action_handlers() | {"carry_on": self.adopt_later_period}

    def open(self) -> None:
        """Show the page. Prompt for the other period if there is no comparison or the page is already open."""
        session, analysis = self.session, self.session.require_analysis()
        if self.can_show(session.comparison_context) and not self.is_open:
            return self._show_comparison(session.comparison_context)

        def submit(values: FormValues) -> None:
            config, is_earlier = _parse_comparison_form(analysis, drop_empty_values(values))
            self._show_comparison(
                replace(session.comparison_context, period_config=config, is_earlier=is_earlier)
            )

        self.host.show_form("Compare with another period", _build_comparison_fields(analysis), submit)

    def adopt_later_period(self) -> None:
        """Replace the current analysis with the later side of the comparison."""
        comparison = self.get_result()
        if comparison is None or self.session.comparison_context.period_config is None:
            if self.is_open and self.session.scheduler.is_busy():
                raise NotReadyError("The comparison is not done yet.")
            raise TrendtuiError("Cannot continue with the later period: no comparison has finished.")
        self.session.adopt_comparison(comparison)
        self.session.show_page(None)
        self.host.show_notification("This is now the later data, under the earlier letters and names.")

    def can_show(self, context: ComparisonContext) -> bool:
        return bool(context.period_config or context.adopted_comparison)

    def apply_read_options(self, options: FormValues) -> bool:
        context = self.session.comparison_context
        if context.period_config:
            self._show_comparison(
                replace(context, period_config=apply_options(context.period_config, options))
            )
        return context.period_config is not None

    def create_task(
        self, analysis: "Analysis", fit: "Decomposition | None", context: ComparisonContext
    ) -> PageTask | None:
        config, adopted = context.period_config, context.adopted_comparison
        if config is None:
            return PageTask(adopted, lambda monitor: adopted) if adopted else None
        if fit is None:
            return None
        compare = _compare_with_earlier if context.is_earlier else partial(_compare_with_later, adopted)
        cache_key = context.is_earlier, adopted, fit, analysis.custom_names, compute_source_key(config)
        return PageTask(cache_key, partial(compare, config, analysis.select_fit(fit)), has_dataset=True)

    def get_key_hints(self, view_state: ViewState) -> KeyHints:
        hints = {"carry_on": "carry on with the later data"} if _can_adopt_comparison(view_state) else {}
        return {**hints, **super().get_key_hints(view_state), self.open_action.id: "another file"}

    def extend_report(self, inputs: ReportInputs) -> ReportInputs:
        return inputs._replace(compare_result=self.session.comparison_context.adopted_comparison)

    def get_report_override(self, view_state: ViewState) -> ReportInputs | None:
        """Return the inputs of a report on the later side of the displayed comparison."""
        if _can_adopt_comparison(view_state) and (comparison := self.get_result()):
            return ReportInputs(comparison.analysis, comparison.fit, compare_result=comparison)
        return None

    def _show_comparison(self, context: ComparisonContext) -> None:
        self.session.set_comparison_context(replace(context, is_unread=False), self)


def _can_adopt_comparison(view_state: ViewState) -> bool:
    return view_state.comparison_context.period_config is not None and view_state.command_result is not None


def _compare_with_earlier(
    earlier_config: AnalysisConfig, analysis: "Analysis", monitor: ProgressMonitor
) -> "CompareResult":
    from ....engine.commands import compare
    from ....engine.pipeline.loader import open_for_comparison

    later = replace(analysis, config=replace(analysis.config, refit=earlier_config.refit))
    return compare.compute_result(
        later, monitor, restore_custom_names(open_for_comparison(earlier_config, monitor))
    )


def _compare_with_later(
    adopted: "CompareResult | None",
    later_config: AnalysisConfig,
    analysis: "Analysis",
    monitor: ProgressMonitor,
) -> "CompareResult":
    """Compare `analysis` with later data. `adopted` is the comparison that gave `analysis` its clusters, if any."""
    from ....engine.commands import compare
    from ....engine.pipeline.loader import open_later_analysis

    later = open_later_analysis(analysis, later_config, monitor)
    fill_display_cache(later, monitor)
    return replace(compare.compute_result(later, monitor, analysis), previous=adopted)


def _get_dated_source_path(analysis: "Analysis") -> str:
    """Return the data file's path if it is a cross-sectional table with several dates; otherwise return ""."""
    config = analysis.config
    is_dated = config.settings.end or analysis.dataset.latest_date
    is_single_table = len(config.source.data) == 1 and not (
        analysis.preprocessed.panel or config.source.is_archive
    )
    return str(config.source.data[0]) if is_dated and is_single_table else ""


def _build_comparison_fields(analysis: "Analysis") -> list[FormField]:
    if dated_path := _get_dated_source_path(analysis):
        later_hint = "this file, as of the day in the next field; or type the name of newer data"
        date_hint = "a day, such as 2024-06-30; for the open file, it may be an earlier one"
    else:
        later_hint = "newer data than what is open: a file, a sample or an analysis"
        date_hint = "optional: the date as of which to take the later data"
    info_hint = "optional, for later data: a file of names, sectors and ratios"
    return [
        FormField("later", dated_path, later_hint, is_path=True),
        FormField("to", hint=date_hint),
        FormField("info", str(analysis.config.source.info or ""), info_hint, is_path=True),
        FormField("earlier", hint="or instead: an analysis that you saved before this one", is_path=True),
        FormField("refit", "", OPTIONS["refit"].help_text, "no", choices=("", "yes")),
    ]


def _parse_comparison_form(analysis: "Analysis", form_values: FormValues) -> tuple[AnalysisConfig, bool]:
    """Return the config of the other period, and whether that period is earlier than `analysis`."""
    later_path, earlier_path, current_config = (
        form_values.get("later"),
        form_values.get("earlier"),
        analysis.config,
    )
    is_same_file = later_path == _get_dated_source_path(analysis)
    path = earlier_path or later_path
    if not path or (later_path and earlier_path and not is_same_file):
        raise TrendtuiError("Name either later data or an earlier analysis.")
    if earlier_path and not is_archive(earlier_path):
        raise TrendtuiError("The earlier one must be a saved analysis, whose name ends in .trendtui.")
    if earlier_path and "to" in form_values:
        raise TrendtuiError("The date is for later data. Set that of the open data in the settings.")
    # An archive contains its own info file, so the prefilled value is ignored.
    ignore_info = is_archive(path) and form_values.get("info") == str(current_config.source.info)
    source = DataSource((path,), None if ignore_info else form_values.get("info"))
    options = {name: form_values[name] for name in ("to", "refit") if name in form_values}
    if earlier_path or not is_same_file:
        return apply_options(AnalysisConfig(source), options), bool(earlier_path)
    config = apply_options(
        AnalysisConfig(replace(source, read_options=current_config.source.read_options)), options
    )
    other_date, current_date = config.settings.end or date.max, current_config.settings.end or date.max
    if other_date == current_date:
        raise TrendtuiError("Type another day than that of the open table, in the field “to”.")
    is_earlier = other_date < current_date
    if is_earlier:  # the earlier date is clustered first, with the current settings
        config = replace(config, settings=replace(current_config.settings, end=other_date))
    return config, is_earlier

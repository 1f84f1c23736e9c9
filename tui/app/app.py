"""The application class, which composes the pages and the collaborators and dispatches actions to them."""

from dataclasses import replace
from functools import partial
from typing import ClassVar

from textual.binding import BindingType

from ...engine.config import DEFAULT_CONFIG, AnalysisConfig, Filter
from ...engine.errors import TrendtuiError
from .action_spec import ActionHandlers
from .actions import build_bindings
from .analysis_loader import preload_reporting_modules
from .base_app import BaseApp
from .config_updates import edit_config
from .dataset_opener import DatasetOpener
from .exporter import Exporter
from .file_writer import FileWriter
from .form_fields import FormField, FormValues
from .pages import PAGE_TYPES, AppPage, HoldingsPage
from .price_downloader import PriceDownloader
from .scheduler import TaskKind
from .screens.command_palette import PaletteDialog
from .screens.dialogs import PageDialog
from .screens.help import build_help_page
from .stage_runner import STAGE_TASK_KINDS
from .type_ahead import TypeAheadApp


class TrendApp(TypeAheadApp, inherit_bindings=False):
    """The trendtui app. It implements `PageHost`."""

    TITLE = "trendtui"
    CSS_PATH = "app.tcss"
    # Textual's palette searches asynchronously, and crashes on keys that arrive before the search ends.
    ENABLE_COMMAND_PALETTE = False
    # Textual's text selection crashes on a click on a notification that was just removed.
    ALLOW_SELECT = False
    ESCAPE_TO_MINIMIZE = False  # `action_go_back` handles escape
    BINDINGS: ClassVar[list[BindingType]] = build_bindings("everywhere")

    def __init__(self, config: AnalysisConfig = DEFAULT_CONFIG) -> None:
        super().__init__()
        self.animation_level = "none"  # each animation frame would be sent over a remote connection
        self._launch_config = config
        pages = {page_type: page_type(self) for page_type in PAGE_TYPES}
        self.dataset_opener: DatasetOpener = DatasetOpener(
            self, config, pages[HoldingsPage], lambda values: downloader.prompt_for_tickers(values)
        )
        downloader = PriceDownloader(self, self.dataset_opener.open_sources)
        self.file_writer = FileWriter(self)
        exporter = Exporter(self, self.file_writer, list(pages.values()))
        self.action_handlers: ActionHandlers = {}
        for provider in (self.dataset_opener, downloader, exporter):
            self.action_handlers |= provider.get_action_handlers()
        for page in pages.values():
            self.action_handlers |= page.get_action_handlers()

    def on_mount(self) -> None:
        session = self.session
        if self._launch_config.source.data:
            self.dataset_opener.open_new_dataset(self._launch_config)
        else:
            session.scheduler.start_background_task(
                TaskKind.IMPORT, preload_reporting_modules, session.report_error
            )
            if isinstance(holdings_path := self._launch_config.portfolio.accounts.holdings, str):
                self.dataset_opener.offer_download(holdings_path)
        if self.preferences_error:
            session.show_error(self.preferences_error)
        self.main_screen.redraw()
        self.call_after_refresh(session.scheduler.release_workers)

    def on_base_app_question_posted(self, message: BaseApp.QuestionPosted) -> None:
        self.dataset_opener.resolve_ambiguity(message.error, message.page)

    def open_dataset(self, config: AnalysisConfig, page: AppPage | None = None) -> None:
        self.dataset_opener.open_dataset(config, page)

    def prompt_for_holdings_and_prices(self) -> None:
        self.dataset_opener.prompt_for_holdings_and_prices()

    def reveal_selected_row(self) -> int | None:
        """Scroll the open page's selected row into view and return its index, or None if it has no such rows."""
        pane = self.main_screen.page_pane
        if (row_index := pane.selected_row_index) is not None:
            pane.move_cursor(0)
        return row_index

    def action_run_handler(self, action_id: str) -> None:
        self.action_handlers[action_id]()

    def action_go_back(self) -> None:
        """Close the innermost dialog, search, error or page. If none is open, cancel the running tasks."""
        session = self.session
        if self.screen is not self.main_screen:
            self.pop_screen()
        elif self.main_screen.active_editor:
            self.main_screen.navigate_back()
        elif session.error_message:
            session.dismiss_error()
        elif session.scheduler.is_busy(TaskKind.LOAD, TaskKind.DOWNLOAD):
            session.stop_tasks()
        elif session.view_state.pending_date:
            session.cancel_date_step()
        elif session.page:
            session.page.navigate_back()
        elif self.main_screen.navigate_back():
            return
        elif self.file_writer.is_writing:
            self.file_writer.cancel_write()
        elif session.scheduler.is_busy(
            TaskKind.HOLDINGS_REVIEW, TaskKind.COMPARE_SNAPSHOT, *STAGE_TASK_KINDS
        ):
            session.stop_tasks()

    def action_show_help(self) -> None:
        self.show_dialog(
            PageDialog(
                "Help",
                lambda viewport: build_help_page(
                    self.keys_by_action, is_cross_section=self.session.view_state.is_cross_section
                ),
            )
        )

    def action_show_palette(self) -> None:
        run_action = partial(self.run_action, default_namespace=self.main_screen)
        is_cross_section = self.session.view_state.is_cross_section
        self.show_dialog(PaletteDialog(self.get_key_label, run_action, is_cross_section=is_cross_section))

    def action_open_data(self) -> None:
        """Open the entry under the datasets pane's cursor."""
        pane = self.main_screen.datasets_pane
        self.dataset_opener.open_sources(pane.entries[pane.cursor].sources, {})

    def action_analyse_filtered(self) -> None:
        """Add the membership pane's row filter to `--where` and analyse again. Without a filter, remove `--where`."""
        config, pane = self.session.require_analysis().config, self.main_screen.membership_pane
        where = config.settings.where
        if conditions := pane.list_data_conditions():
            where = Filter(tuple(dict.fromkeys((*(where.conditions if where else ()), *conditions))))
        elif where:
            where = None
        else:
            raise TrendtuiError(f"Filter the rows first, with {self.get_key_label('filter')}.")
        self.session.show_page(None)
        self.open_dataset(replace(edit_config(config, {"where": str(where or "")}), use=None))

    def action_open_feature(self) -> None:
        """Show the distribution of the features under the cluster pane's cursor."""
        from ...engine.reporting.drilldown import build_distribution_page

        view_state, features = self.main_screen.view_state, self.main_screen.cluster_pane.selected_features
        if view_state.analysis and view_state.fit and view_state.label is not None:
            build = partial(
                build_distribution_page, view_state.analysis, view_state.fit, view_state.label, features
            )
            self.show_dialog(
                PageDialog(" × ".join(features), lambda viewport: build(viewport.width, viewport.height))
            )

    def action_rename(self) -> None:
        """Prompt for a custom name for the cluster under the cursor."""
        session = self.session
        analysis, fit, label = (
            session.require_analysis(),
            session.require_fit(),
            self.main_screen.view_state.label,
        )
        if label is None or label < 0:
            raise TrendtuiError("Put the cursor on a group first. Unassigned items are no group.")
        from ...engine.labeling import format_cluster_title, get_custom_names, rename_cluster

        def submit(values: FormValues) -> None:
            session.set_custom_names(rename_cluster(analysis, fit, label, values["name"]).custom_names)

        hint = "it is kept with the group's members; an empty name brings the automatic one back"
        field = FormField("name", get_custom_names(analysis, fit).get(label, ""), hint)
        self.show_form(f"Rename {format_cluster_title(analysis, fit, label)}", [field], submit)

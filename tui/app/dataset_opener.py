"""Opens datasets and changes their settings, and prompts for any input that loading requires."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from ...engine.config import DEFAULT_CONFIG, AnalysisConfig, expand_path
from ...engine.errors import AmbiguousInputError, HoldingsWithoutPricesError, TickerListError, TrendtuiError
from .action_spec import ActionHandlers
from .analysis_loader import LoadedAnalysis, LoadFailure, load_with_fallbacks
from .base_app import BaseApp
from .config_updates import edit_config
from .form_fields import FieldError, FormField, FormValues, drop_empty_values
from .page_interface import PageInterface
from .pages import HOLDINGS_HINT
from .price_downloader import DEFAULT_UNIVERSE
from .scheduler import TaskKind
from .screens.dialogs import ChoiceDialog
from .screens.settings_form import build_settings_form
from .view_state import ViewState

_DATA_FIELD = FormField(
    "data",
    hint="a file, a folder, a sample or a saved analysis",
    is_path=True,
    required_message="Type the name of a file, a folder or a sample.",
)
_INFO_FIELD = FormField("info", hint="optional: a file of names, sectors and ratios", is_path=True)
_HOLDINGS_FIELD = FormField("holdings", hint=HOLDINGS_HINT, is_path=True)
_WITH_MARKET, _TICKERS_ONLY = "download a market", "download tickers"


class DatasetOpener:
    """Loads datasets in a worker, and hands them to the session.

    Args:
        launch_config: The config from the command line.
        holdings_page: The page to show after opening a dataset together with holdings.
        prompt_for_download: Shows the download form, with initial values for its fields.
    """

    def __init__(
        self,
        app: BaseApp,
        launch_config: AnalysisConfig,
        holdings_page: PageInterface[ViewState],
        prompt_for_download: Callable[[FormValues], None],
    ) -> None:
        self._app, self._session = app, app.session
        self._launch_config, self._holdings_page = launch_config, holdings_page
        self._prompt_for_download = prompt_for_download
        self._requested_config: AnalysisConfig | None = None

    @property
    def requested_config(self) -> AnalysisConfig | None:
        """The config of the last attempt to load a dataset, whether or not it succeeded."""
        return self._requested_config

    def get_action_handlers(self) -> ActionHandlers:
        return {"open_file": self.prompt_for_file, "settings": self.prompt_for_settings}

    def open_dataset(
        self,
        config: AnalysisConfig,
        page: PageInterface[ViewState] | None = None,
        *,
        use_recent_options: bool = False,
    ) -> None:
        """Load `config`, then show `page` if there is one. If loading fails, restore the previous analysis."""
        session, self._requested_config = self._session, config
        self._app.dismiss_notifications()  # a notification would cover the error bar
        previous = session.unload_analysis(config)
        load = partial(
            load_with_fallbacks, config, previous, session.disk_cache, use_recent_options=use_recent_options
        )
        session.scheduler.start_task(
            TaskKind.LOAD, load, partial(self._handle_load_result, page), self._handle_load_error
        )

    def open_new_dataset(self, config: AnalysisConfig, page: PageInterface[ViewState] | None = None) -> None:
        """Open another dataset, with its stored options wherever `config` sets none, and reset the navigation."""
        self.open_dataset(config, page, use_recent_options=True)
        self._app.main_screen.end_search(keep_filter=False)
        self._app.main_screen.clear_filter()
        self._app.main_screen.action_go_to("membership")

    def open_sources(self, sources: tuple[str, ...], options: FormValues) -> None:
        """Open the files or samples in `sources`. The options of a command line without data also apply."""
        base_config = DEFAULT_CONFIG if self._launch_config.source.data else self._launch_config
        config = replace(base_config, source=replace(base_config.source, data=sources))
        page = self._holdings_page if "holdings" in options else None
        self.open_new_dataset(edit_config(config, options), page)

    def prompt_for_file(self) -> None:
        def submit(values: FormValues) -> None:
            options = drop_empty_values(values)
            self.open_sources((options.pop("data"),), options)

        self._app.show_form("Open", [_DATA_FIELD, _INFO_FIELD, _HOLDINGS_FIELD], submit)

    def prompt_for_holdings_and_prices(self, holdings_path: str = "") -> None:
        def submit(values: FormValues) -> None:
            options = drop_empty_values(values)
            if "data" in options:
                self.open_sources((options.pop("data"),), options)
            elif expand_path(options.get("holdings", "")).is_file():
                self._prompt_for_download({"holdings": options["holdings"], "universe": DEFAULT_UNIVERSE})
            else:
                raise FieldError(
                    "holdings", "To download prices, name your broker's file. Otherwise, name the data too."
                )

        hint = "prices of your stocks and of others; leave it empty to download them"
        data_field = replace(_DATA_FIELD, hint=hint, required_message="")
        fields = [replace(_HOLDINGS_FIELD, value=holdings_path), data_field, _INFO_FIELD]
        self._app.show_form("Your holdings, and prices to examine them with", fields, submit)

    def offer_download(self, holdings_path: str) -> None:
        """Ask where the prices for the holdings at `holdings_path` should come from."""
        if expand_path(holdings_path).is_file():
            self._prompt_for_ticker_list_action(holdings_path, is_holdings=True)
        else:  # a sample or a directory has no tickers to download
            self.prompt_for_holdings_and_prices(holdings_path)

    def prompt_for_settings(self) -> None:
        session, requested = self._session, self._requested_config
        config = requested if requested and not session.analysis else session.require_analysis().config
        if session.error_message and requested and requested.source.data == config.source.data:
            config = requested  # show the values that failed, so that the user can correct them
        first_section = session.page.settings_section if session.page else None
        self._app.show_dialog(build_settings_form(config, session.analysis, first_section, self.open_dataset))

    def resolve_ambiguity(self, error: AmbiguousInputError, page: PageInterface[ViewState] | None) -> None:
        """Prompt for the option that resolves `error`, which the task of `page` or the holdings review raised."""

        def apply_answer(options: FormValues) -> None:
            if page and page.apply_read_options(options):
                return
            if analysis := self._session.analysis:
                self.open_dataset(edit_config(analysis.config, options))

        self._prompt_for_read_option(error, apply_answer)

    def _handle_load_result(
        self, page: PageInterface[ViewState] | None, result: LoadedAnalysis | LoadFailure
    ) -> None:
        if isinstance(result, LoadFailure):
            return self._handle_load_failure(page, result)
        session, self._requested_config = self._session, result.analysis.config
        session.set_analysis(result)
        if page and (result.analysis.preprocessed.panel or not page.needs_prices):
            session.show_page(page)
        if reason := result.fallback_reason:
            session.show_error(f"A remembered setting no longer works, so it is left out. {reason}")
        if result.has_recent_options:
            key_label = self._app.get_key_label("settings")
            self._app.show_notification(
                f"Using the settings that this data last had. {key_label} changes them."
            )

    def _handle_load_failure(self, page: PageInterface[ViewState] | None, failure: LoadFailure) -> None:
        config, error = failure
        self._requested_config = config
        self._handle_load_error(error)
        if isinstance(error, AmbiguousInputError):
            # This message remains if the user cancels the dialog.
            self._session.show_error(f"The data was not opened. {error.question}")
            self._prompt_for_read_option(
                error, lambda options: self.open_dataset(edit_config(config, options), page)
            )
        elif isinstance(error, TickerListError):
            self._prompt_for_ticker_list_action(
                str(config.source.data[0]), is_holdings=isinstance(error, HoldingsWithoutPricesError)
            )

    def _handle_load_error(self, error: TrendtuiError) -> None:
        self._session.restore_analysis()
        self._session.report_error(error)

    def _prompt_for_read_option(
        self, error: AmbiguousInputError, on_answer: Callable[[FormValues], None]
    ) -> None:
        """Show the choices of `error`, and call `on_answer` with the option's name and the selected value."""
        option_name, title = error.option.replace("_", "-"), "How should this be read?"
        self._app.show_dialog(
            ChoiceDialog(title, error.question, error.choices, lambda value: on_answer({option_name: value}))
        )

    def _prompt_for_ticker_list_action(self, path: str, *, is_holdings: bool) -> None:
        """Offer downloads for the file at `path`. Each choice opens a form, so none starts a download by itself."""

        def apply_choice(choice: str) -> None:
            self._session.dismiss_error()
            if choice == _WITH_MARKET:
                self._prompt_for_download({"holdings": path, "universe": DEFAULT_UNIVERSE})
            elif choice == _TICKERS_ONLY:
                self._prompt_for_download({"holdings" if is_holdings else "tickers": path})
            else:
                self.prompt_for_holdings_and_prices(path)

        downloads = [
            (_WITH_MARKET, "my holdings, and about 270 large US stocks"),
            (_TICKERS_ONLY, "only the prices of these tickers"),
        ]
        choices = [
            *(downloads if is_holdings else downloads[::-1]),
            ("open prices", "my holdings, with my own price file"),
        ]
        question = (
            f"{path} is a list of {'holdings' if is_holdings else 'tickers'}, with no history of prices. "
            "A whole market gives better trends, and stocks to diversify into."
        )
        self._app.show_dialog(
            ChoiceDialog("Where should the prices come from?", question, choices, apply_choice)
        )

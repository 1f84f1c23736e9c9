"""Prompts for tickers, downloads their prices in a worker, and opens the resulting file."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from ...engine.config import expand_path
from ...engine.errors import TrendtuiError
from ...engine.progress import ProgressMonitor
from ...engine.storage import OutputExistsError
from .action_spec import ActionHandlers
from .base_app import BaseApp
from .form_fields import FormField, FormValues, drop_empty_values
from .scheduler import TaskKind
from .screens.dialogs import PageDialog

if TYPE_CHECKING:
    from ...engine.market_data import DownloadSummary

DEFAULT_DOWNLOAD_FILE = "prices.csv"
DEFAULT_UNIVERSE = "us"


class PriceDownloader:
    """`open_sources` is called with the downloaded file's path, and with the holdings option if the user gave one."""

    def __init__(self, app: BaseApp, open_sources: Callable[[tuple[str, ...], FormValues], None]) -> None:
        self._app, self._open_sources = app, open_sources

    def get_action_handlers(self) -> ActionHandlers:
        return {"download": self.prompt_for_tickers}

    def prompt_for_tickers(self, initial_values: FormValues | None = None) -> None:
        """Show the download form. Without `initial_values`, it proposes the open holdings with a reference market."""

        def submit(values: FormValues) -> None:
            options = drop_empty_values(values)
            output_path = expand_path(options.pop("file", DEFAULT_DOWNLOAD_FILE))
            if not options and not output_path.exists():
                raise TrendtuiError(
                    "Type some tickers or the name of a file that lists them, or choose a universe."
                )
            self._start_download(options, output_path, overwrite=False)

        if initial_values is None:
            analysis = self._app.session.analysis
            holdings = analysis.config.portfolio.accounts.holdings if analysis else None
            is_file = isinstance(holdings, str) and expand_path(holdings).is_file()
            initial_values = {"holdings": str(holdings), "universe": DEFAULT_UNIVERSE} if is_file else {}
        universe_hint = "us adds about 270 large US stocks and an index fund, to find trends in"
        file_hint = "where to keep them; an earlier download is updated"
        fields = [
            FormField("tickers", hint="such as AAPL MSFT XOM, or a file that lists them", is_path=True),
            FormField("holdings", hint="optional: your broker's file, whose tickers are added", is_path=True),
            FormField("file", "", file_hint, DEFAULT_DOWNLOAD_FILE, is_path=True),
            FormField("universe", "", universe_hint, "none", choices=["", DEFAULT_UNIVERSE]),
        ]
        fields = [replace(field, value=initial_values.get(field.name, "")) for field in fields]
        self._app.show_form("Download prices from Yahoo Finance", fields, submit)

    def _start_download(self, options: FormValues, output_path: Path, *, overwrite: bool) -> None:
        """Start the download. `options` has the non-empty values of the fields "tickers", "holdings" and "universe"."""
        app = self._app

        def open_download(summary: "DownloadSummary") -> None:
            from ...engine.reporting.download_summary import build_download_page, list_download_notes

            holdings_option = {"holdings": options["holdings"]} if "holdings" in options else {}
            self._open_sources((str(summary.path),), holdings_option)
            if summary.failures or any(diagnostic.is_warning for diagnostic in summary.diagnostics):
                app.show_dialog(PageDialog("Downloaded", lambda viewport: build_download_page(summary)))
            else:
                app.show_notification(" ".join([f"Wrote {summary.path}.", *list_download_notes(summary)]))

        def handle_error(error: TrendtuiError) -> None:
            if isinstance(error, OutputExistsError):
                retry = partial(self._start_download, options, output_path, overwrite=True)
                app.confirm_overwrite(error.path, retry)
            else:
                app.session.report_error(error)

        tickers = [options[name] for name in ("tickers", "holdings") if name in options]
        download = partial(fetch_prices, tickers, output_path, options.get("universe"), overwrite)
        app.session.scheduler.start_task(TaskKind.DOWNLOAD, download, open_download, handle_error)


def fetch_prices(
    tickers: Sequence[str],
    output_path: Path,
    universe_name: str | None,
    overwrite: bool,
    monitor: ProgressMonitor,
) -> Iterator["DownloadSummary"]:
    """Download the prices and yield one summary. This is the app's only network access."""
    from ...engine.market_data import download_prices

    yield download_prices(tickers, output_path, universe_name=universe_name, force=overwrite, monitor=monitor)

"""Downloads prices to a new price file, or updates an existing one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from ..dataset import Diagnostic
from ..diagnostics import build_list_diagnostics, format_count, format_truncated_list
from ..errors import OperationCancelledError, TrendtuiError
from ..io import list_exchange_rate_tickers
from ..messages import Message
from ..progress import NULL_MONITOR, ProgressMonitor
from ..storage import OutputExistsError, check_output_path, write_atomically
from .price_file import (
    DataUnavailableError,
    PriceHistory,
    UnknownTickerError,
    merge_adjusted_prices,
    read_price_file,
    serialize_price_file,
    validate_price_file_suffix,
)
from .tickers import get_canonical_symbol, parse_ticker_arguments
from .universe import ReferenceMarket, detect_universe, load_universe

if TYPE_CHECKING:
    from .yahoo import YahooClient

DEFAULT_HISTORY_YEARS = 10  # enough for a backtest with several windows
MAX_DELISTED_FRACTION = 0.25  # a few members leave each year, so more unknown ones indicate a faulty service


@dataclass(frozen=True)
class DownloadSummary:
    """The result of a download. `tickers` lists every ticker that the file now contains."""

    path: Path
    tickers: tuple[str, ...]
    added: tuple[str, ...]
    updated: tuple[str, ...]
    failures: dict[str, str]  # the reason by ticker; a ticker already in the file keeps its existing prices
    start_date: date
    end_date: date
    diagnostics: tuple[Diagnostic, ...]
    universe_name: str | None  # the reference market that the file contains
    delisted: tuple[str, ...]  # its members that Yahoo does not know, which are not among `failures`
    abort_reason: str  # why the download stopped before its last ticker, or ""


def download_prices(
    tickers: Sequence[str],
    output_path: Path,
    *,
    universe_name: str | None = None,
    force: bool = False,
    monitor: ProgressMonitor = NULL_MONITOR,
) -> DownloadSummary:
    """Download adjusted prices, names and sectors, and exchange rates if the prices are in several currencies.

    Each of `tickers` is a ticker or the path of a file that lists tickers. `universe_name` adds a reference market,
    which is a bundled list of stocks with their index fund.
    If `output_path` is a price file from an earlier download, its tickers are updated too. Overwriting any other file
    requires `force`. Raise `TrendtuiError` if no ticker could be downloaded.
    """
    universe = load_universe(universe_name) if universe_name else None
    requested_tickers, list_paths = parse_ticker_arguments(tickers, monitor)
    existing = _read_output_file(output_path, force, list_paths)
    overwrite = force or bool(existing)
    download = _Download(existing, universe or detect_universe(existing), monitor)
    user_tickers, members = download.plan_requests(requested_tickers, adds_universe=universe is not None)
    if not user_tickers and not members:
        raise TrendtuiError(
            Message("Name the tickers to download, a file that lists them, or --universe us.")
        )

    def write_histories() -> None:
        write_atomically(
            output_path, serialize_price_file(download.histories, output_path), overwrite=overwrite
        )

    monitor.report_progress("Connecting", 0, 1)
    from .yahoo import open_yahoo_client  # yfinance is slow to import

    try:
        with open_yahoo_client(monitor) as client:
            download.fetch_all(client, user_tickers, members)
    except (OperationCancelledError, KeyboardInterrupt):
        if any(ticker in download.fetched and ticker not in existing for ticker in members):
            write_histories()  # so that the next download resumes
        raise
    if not download.fetched:
        reasons = format_truncated_list([f"{ticker} ({error})" for ticker, error in download.errors.items()])
        raise TrendtuiError(
            f"Nothing was downloaded, and {output_path} is unchanged: {reasons}. "
            "Check the tickers and the connection."
        )
    monitor.report_progress("Writing", 0, 1)
    write_histories()
    return download.build_summary(output_path, members, client.abort_reason)


def _read_output_file(output_path: Path, force: bool, list_paths: list[Path]) -> dict[str, PriceHistory]:
    """Return the histories of an earlier download at `output_path`, if any. Raise if the path cannot be written."""
    validate_price_file_suffix(output_path)
    existing = read_price_file(output_path)
    try:
        check_output_path(
            output_path, overwrite=force or bool(existing), input_paths=[] if existing else list_paths
        )
    except OutputExistsError as error:
        error.args = (
            error.message + " It cannot be updated: it is not a downloaded price file, or is damaged.",
        )
        raise
    return existing or {}


class _Download:
    """The state of one download: the histories of the existing file, and the results of the requests so far."""

    def __init__(
        self, existing: dict[str, PriceHistory], universe: ReferenceMarket | None, monitor: ProgressMonitor
    ) -> None:
        self.existing, self.universe, self.monitor = existing, universe, monitor
        self.fetched: dict[str, PriceHistory] = {}
        self.errors: dict[str, DataUnavailableError] = {}
        self.tickers_without_sector: list[str] = []
        # Each history is requested in full, so that all its prices have the same adjustment.
        default_start = pd.Timestamp.now().normalize() - pd.DateOffset(years=DEFAULT_HISTORY_YEARS)
        self.start = min([default_start, *(history.prices.index[0] for history in existing.values())]).date()

    @property
    def histories(self) -> dict[str, PriceHistory]:
        """Every ticker's newest history, with one classification of sectors if there is a reference market."""
        histories, universe = self.existing | self.fetched, self.universe
        if universe is None:
            return histories
        return {
            ticker: universe.apply_classification(ticker, history) for ticker, history in histories.items()
        }

    def plan_requests(
        self, requested_tickers: list[str], *, adds_universe: bool
    ) -> tuple[list[str], list[str]]:
        """Return the user's tickers with the index fund, and the other members of the reference market.

        A ticker keeps the spelling that it has in the file, so that no stock is listed twice. Unless `adds_universe`,
        only the members that the file already contains are requested.
        """
        universe, members = self.universe, list[str]()
        if universe:
            requested_tickers = list(map(universe.resolve_share_class, requested_tickers))
            members = list(universe.members)
        if universe and adds_universe:
            requested_tickers = [*requested_tickers, universe.index_fund]
        spellings: dict[str, str] = {}
        for ticker in (*self.existing, *requested_tickers, *members):
            spellings.setdefault(get_canonical_symbol(ticker), ticker)
        requested_tickers, members = (
            [spellings[get_canonical_symbol(ticker)] for ticker in group]
            for group in (requested_tickers, members)
        )
        members = [
            ticker
            for ticker in members
            if ticker not in requested_tickers and (adds_universe or ticker in self.existing)
        ]
        other_tickers = [ticker for ticker in self.existing if ticker not in members]
        return list(dict.fromkeys([*requested_tickers, *other_tickers])), members

    def fetch_all(self, client: "YahooClient", user_tickers: list[str], members: list[str]) -> None:
        """Fetch the user's data before the reference market, so that a rate limit affects it last."""
        self._fetch_histories(client, user_tickers, "Downloading prices")
        self._fetch_missing_sectors(client)
        stage = "Downloading the reference market"
        new_members = [ticker for ticker in members if ticker not in self.existing]
        self._fetch_histories(client, new_members, stage)
        end_dates = {
            ticker: self.existing[ticker].prices.index[-1] for ticker in members if ticker in self.existing
        }
        index_history = self.fetched.get(self.universe.index_fund) if self.universe else None
        if index_history and any(ticker in self.fetched for ticker in new_members):
            # This resumes an incomplete download, whose current members need no second request.
            end_dates = {
                ticker: end for ticker, end in end_dates.items() if end < index_history.prices.index[-1]
            }
        self._fetch_histories(client, sorted(end_dates, key=end_dates.__getitem__), stage)
        rate_tickers = [
            ticker for ticker in _list_exchange_rate_tickers(self.histories) if ticker not in user_tickers
        ]
        self._fetch_histories(client, rate_tickers, "Downloading exchange rates")

    def build_summary(self, path: Path, members: list[str], abort_reason: str) -> DownloadSummary:
        histories = self.histories
        delisted = [ticker for ticker in members if isinstance(self.errors.get(ticker), UnknownTickerError)]
        if len(delisted) > MAX_DELISTED_FRACTION * len(members):
            delisted = []
        heading = "Yahoo no longer has these stocks of the reference market, which may be delisted or renamed"
        return DownloadSummary(
            path=path,
            tickers=tuple(sorted(histories)),
            added=tuple(ticker for ticker in self.fetched if ticker not in self.existing),
            updated=tuple(ticker for ticker in self.fetched if ticker in self.existing),
            failures={ticker: str(error) for ticker, error in self.errors.items() if ticker not in delisted},
            start_date=min(history.prices.index[0] for history in histories.values()).date(),
            end_date=max(history.prices.index[-1] for history in histories.values()).date(),
            diagnostics=(
                *_collect_diagnostics(histories, self.tickers_without_sector),
                *build_list_diagnostics("read", heading, delisted),
            ),
            universe_name=self.universe.name if self.universe else None,
            delisted=tuple(delisted),
            abort_reason=abort_reason,
        )

    def _fetch_histories(self, client: "YahooClient", tickers: list[str], stage: str) -> None:
        for index, ticker in enumerate(tickers):
            self.monitor.report_progress(stage, index, len(tickers))
            try:
                history = client.fetch_history(ticker, self.start)
                if old_history := self.existing.get(ticker):
                    prices = merge_adjusted_prices(old_history.prices, history.prices)
                    history = replace(
                        history, prices=prices, sector=old_history.sector, industry=old_history.industry
                    )
                self.fetched[ticker] = history
            except DataUnavailableError as error:
                self.errors[ticker] = error

    def _fetch_missing_sectors(self, client: "YahooClient") -> None:
        """Request the sector of each fetched stock that has none, and that the reference market does not list."""
        tickers = [
            ticker
            for ticker, history in self.histories.items()
            if ticker in self.fetched and history.instrument_type == "EQUITY" and not history.sector
        ]
        for index, ticker in enumerate(tickers):
            self.monitor.report_progress("Downloading sectors", index, len(tickers))
            try:
                self.fetched[ticker] = client.fetch_sector(self.fetched[ticker])
            except DataUnavailableError:
                self.tickers_without_sector.append(ticker)


def _list_exchange_rate_tickers(histories: dict[str, PriceHistory]) -> list[str]:
    """Return the tickers of the US dollar exchange rates that are needed to convert between these histories."""
    return list_exchange_rate_tickers(
        history.currency for history in histories.values() if history.instrument_type != "CURRENCY"
    )


def _collect_diagnostics(
    histories: dict[str, PriceHistory], tickers_without_sector: list[str]
) -> list[Diagnostic]:
    repairs = [
        f"{ticker} ({format_count(len(dates), 'day')}, {dates[0]} to {dates[-1]})"
        for ticker, history in histories.items()
        if (dates := history.repaired_dates)
    ]
    missing_rates = [ticker for ticker in _list_exchange_rate_tickers(histories) if ticker not in histories]
    return [
        *build_list_diagnostics(
            "suspicious", "Faults in Yahoo's prices or adjustments that yfinance repaired", repairs, 50
        ),
        *build_list_diagnostics(
            "gap", "No sector came for these, and the next download asks again", tickers_without_sector
        ),
        *build_list_diagnostics(
            "gap", "Prices are in several currencies, and these exchange rates did not come", missing_rates
        ),
    ]

"""Builds the page that summarizes a download, and the warning that recommends a reference market.

A trend is the common return factor of one cluster of stocks. A reference market is a broad list of stocks that is
downloaded with the user's own (`--universe`), so that the trends represent the market.
"""

from ..analysis import Analysis
from ..dataset import Diagnostic
from ..diagnostics import format_count
from ..io import get_instruments
from ..market_data import DownloadSummary
from .blocks import Block, Column, Heading, Page, Paragraph, TableBlock, build_muted_paragraph
from .dataset_summary import list_warning_messages

# Trends of 12 stocks explain nothing beyond the market, and those of 100 explain 80% of what a whole index's do.
MIN_UNIVERSE_SIZE = 100


def list_download_notes(result: DownloadSummary) -> list[str]:
    """Return the diagnostics of `result` that are not warnings."""
    return [diagnostic.message for diagnostic in result.diagnostics if not diagnostic.is_warning]


def build_download_page(result: DownloadSummary) -> Page:
    page: list[Block] = [
        Paragraph(
            f"{result.path} holds {format_count(len(result.tickers), 'ticker')} "
            f"from {result.start_date} to {result.end_date}: "
            f"{len(result.added):,} added, {len(result.updated):,} brought up to date."
        ),
        *(Paragraph(message, bullet="! ") for message in list_warning_messages(result.diagnostics)),
        *map(build_muted_paragraph, list_download_notes(result)),
    ]
    if result.abort_reason:
        text = f"The download is incomplete: {result.abort_reason}. Repeat it later, and it resumes from this file."
        page.append(Paragraph(text, bullet="! "))
    if result.failures:
        annotations = [
            "earlier prices kept" if ticker in result.tickers else "" for ticker in result.failures
        ]
        columns = [
            Column("ticker", list(result.failures)),
            Column("why", list(result.failures.values())),
            Column("", annotations),
        ]
        page += [
            Heading(f"{format_count(len(result.failures), 'ticker')} failed", "warn"),
            TableBlock("failed", columns),
        ]
    return page


def is_small_universe(analysis: Analysis) -> bool:
    """Return whether the trends are fitted on stocks, and on too few of them to represent a market."""
    items, instruments = analysis.preprocessed.items, get_instruments(analysis.dataset)
    return (
        analysis.preprocessed.panel is not None
        and len(items) < MIN_UNIVERSE_SIZE
        and any(instruments[item].kind == "stock" for item in items)
    )


def describe_small_universe(analysis: Analysis) -> str:
    """Return a sentence on the limits of a small universe, without a remedy, or "" if the universe is not small."""
    if not is_small_universe(analysis):
        return ""
    count = len(analysis.preprocessed.items)
    return f"The trends are only those of the {count} securities in the data, and not of the market."


def report_small_universe(analysis: Analysis) -> list[Diagnostic]:
    """Return a warning that names the command which adds a reference market, if the universe is small."""
    remedy = "`trendtui download HOLDINGS --universe us --out prices.csv` adds about 270 large US stocks."
    description = describe_small_universe(analysis)
    return [Diagnostic("suspicious", f"{description} {remedy}")] if description else []

"""The `download` command, which fetches adjusted prices, names and sectors for a list of tickers."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..market_data import DownloadSummary, download_prices
from ..progress import ProgressMonitor
from ..reporting.blocks import Page, build_muted_paragraph
from ..reporting.dataset_summary import list_warning_messages
from ..reporting.download_summary import build_download_page, list_download_notes
from .result import BaseResult


def compute_result(
    tickers: Sequence[str],
    output_path: Path,
    force: bool,
    monitor: ProgressMonitor,
    universe: str | None = None,
) -> "DownloadResult":
    return DownloadResult(
        download_prices(tickers, output_path, universe_name=universe, force=force, monitor=monitor)
    )


@dataclass(frozen=True)
class DownloadResult(BaseResult):
    summary: DownloadSummary

    def build_page(self) -> Page:
        return [
            *build_download_page(self.summary),
            build_muted_paragraph(f"Open it with: trendtui {shlex.quote(str(self.summary.path))}"),
        ]

    def to_record(self) -> dict[str, Any]:
        summary = self.summary
        return {
            "path": str(summary.path),
            "items": list(summary.tickers),
            "added": list(summary.added),
            "updated": list(summary.updated),
            "failed": summary.failures,
            "universe": summary.universe_name,
            "delisted": list(summary.delisted),
            "from": summary.start_date.isoformat(),
            "to": summary.end_date.isoformat(),
            "warnings": list_warning_messages(summary.diagnostics),
            "notes": list_download_notes(summary),
        }

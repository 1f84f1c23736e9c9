"""`trendtui.download`, the only function of the Python API that uses the network."""

import os
from collections.abc import Sequence

from ..config import expand_path
from ..progress import NULL_MONITOR
from .rendering import render_error_messages
from .study_results import StudyResult


@render_error_messages()
def download(
    tickers: str | Sequence[str],
    out: str | os.PathLike[str],
    *,
    universe: str | None = None,
    force: bool = False,
) -> StudyResult:
    """Write adjusted prices, names and sectors to `out`, or update an earlier download at that path.

    `tickers` may be the path of a file that lists them. `universe="us"` adds a reference market.
    `details["failed"]` holds the tickers that failed.
    """
    from ..commands.download import compute_result

    ticker_args = [tickers] if isinstance(tickers, str | os.PathLike) else tickers
    output_path = expand_path(os.fspath(out))
    return StudyResult(
        compute_result(list(map(os.fspath, ticker_args)), output_path, force, NULL_MONITOR, universe)
    )

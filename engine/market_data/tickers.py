"""Parses tickers from command arguments and from files that list them."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ..config import ReadOptions, expand_path
from ..errors import TrendtuiError
from ..io import TICKER as TICKER_HEADERS
from ..io import rank_id_columns, read_auxiliary_tables, read_holding_tickers, read_records
from ..progress import ProgressMonitor

# Matches, for example, ^GSPC, BRK-B, 7203.T, EURUSD=X and M&M.NS.
TICKER_PATTERN = re.compile(r"\^?[A-Z0-9][A-Z0-9&=.-]{0,19}")
SHARE_CLASS_PATTERN = re.compile(r"([A-Z]{1,5})[./ ]([A-C])")
FILE_NAME_PATTERN = re.compile(r"(?i).*\.(txt|csv|tsv|xlsx?|parquet|gz)")
SEPARATOR_PATTERN = r"[\s,;]+"


def parse_ticker_arguments(
    arguments: Sequence[str], monitor: ProgressMonitor
) -> tuple[list[str], list[Path]]:
    """Return the unique upper-case tickers in `arguments`, and the paths of the arguments that are files."""
    tickers, list_paths = [], []
    for argument in arguments:
        path = expand_path(argument)
        if path.is_file():
            list_paths.append(path)
            tickers += _read_ticker_list(path) or _read_table_tickers(path, monitor)
        elif FILE_NAME_PATTERN.fullmatch(argument):
            raise TrendtuiError(f"No such file: {argument}. Pass tickers, or a file that lists them.")
        else:
            tickers += re.split(SEPARATOR_PATTERN, argument)
    return list(dict.fromkeys(ticker.strip().upper() for ticker in tickers if ticker.strip())), list_paths


def list_yahoo_symbols(ticker: str) -> list[str]:
    """Return the Yahoo symbols to try in order, or an empty list for an invalid ticker. `BRK.B` is `BRK-B` there."""
    share_class_match = SHARE_CLASS_PATTERN.fullmatch(ticker)
    symbols = ["-".join(share_class_match.groups())] if share_class_match else []
    return [*symbols, ticker] if TICKER_PATTERN.fullmatch(ticker) else symbols


def get_canonical_symbol(ticker: str) -> str:
    """Return a key that is equal for the spellings of one ticker, such as BRK.B, BRK/B and BRK-B."""
    return next(iter(list_yahoo_symbols(ticker)), ticker)


def _read_ticker_list(path: Path) -> list[str]:
    """Return the tickers of a file that contains only tickers and `#` comments, or an empty list for a table."""
    try:
        text = re.sub(r"#.*", "", path.read_text(encoding="utf-8-sig", errors="replace"))
    except OSError as error:
        raise TrendtuiError(f"Cannot read {path}: {error.strerror}.") from error
    words = [word for word in re.split(SEPARATOR_PATTERN, text) if word]
    if not words:
        raise TrendtuiError(f"{path} lists no tickers. Write one ticker per line.")
    is_single_case = text.isupper() or text.islower()  # company names, such as Apple, are mixed-case
    are_tickers = all(list_yahoo_symbols(word.upper()) and re.search(r"(?i)[a-z]", word) for word in words)
    first_line = re.split(SEPARATOR_PATTERN, text.strip().splitlines()[0])
    # Short header names are ignored, because SYM is also a ticker.
    has_header = any(len(word) > 5 and word in TICKER_HEADERS for word in first_line)
    return words if is_single_case and are_tickers and not has_header else []


def _read_table_tickers(path: Path, monitor: ProgressMonitor) -> list[str]:
    """Return the securities of a broker's statement, or else the ticker column of any other table."""
    with suppress(TrendtuiError):  # a history of transactions is no statement, but still has tickers
        if tickers := read_holding_tickers(str(path), monitor):
            return tickers
    return _read_ticker_column(path, monitor)


def _read_ticker_column(path: Path, monitor: ProgressMonitor) -> list[str]:
    """Return the first column with a ticker header, or the id column of a table without a header."""
    for layout in read_auxiliary_tables(
        str(path), (), ReadOptions(decimal="point", date_order="dmy"), monitor
    ):
        has_ticker_header = any(name in TICKER_HEADERS for name in layout.column_names)
        if has_ticker_header or not layout.headers:
            records = read_records(layout)
            columns = [name for name in records.text if name in TICKER_HEADERS] or rank_id_columns(records)
            if columns:
                return records.text[columns[0]].tolist()
    raise TrendtuiError(f"{path} has no column named Ticker or Symbol, and is not a plain list of tickers.")

"""The data inputs of an analysis, and the options for reading them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial

from .constants import ARCHIVE_SUFFIX
from .data_input import DataInput
from .option_spec import ValidatedConfig, declare_option
from .option_types import FILE, NAME_LIST, TEXT, OptionType, make_choice_type, make_integer_type
from .scopes import HOLDINGS_FILE_SCOPE, LABELS_FILE_SCOPE

_declare_read_option = partial(declare_option, section="Reading")
_declare_holdings_file_option = partial(
    _declare_read_option, scope=HOLDINGS_FILE_SCOPE, required_option="holdings"
)


def _parse_line_numbers(value: object) -> tuple[int, ...]:
    lines: set[int] = set()
    for part in NAME_LIST.parse(value if isinstance(value, Iterable) else [value]):
        match = re.fullmatch(r"([1-9]\d*)(?:-(\d+))?", part)
        if not match or not 0 <= int(match[2] or match[1]) - int(match[1]) < 10_000:
            raise ValueError("give line numbers, such as 4 or 4,9-12, with under 10,000 in a range")
        lines.update(range(int(match[1]), int(match[2] or match[1]) + 1))
    return tuple(sorted(lines))


LINE_NUMBERS = OptionType(_parse_line_numbers, "N,N", lambda lines: ",".join(map(str, lines)))


@dataclass(frozen=True)
class ReadOptions(ValidatedConfig):
    """Options that resolve ambiguities in a file. With None, the reader infers the value or raises an error."""

    kind: str | None = _declare_read_option(
        None,
        "--kind",
        "what the numbers are; performance is account values by date",
        make_choice_type("prices", "returns", "percent", "features", "performance"),
    )
    price_column: str | None = _declare_read_option(
        None, "--price-column", "the column that holds the price", TEXT
    )
    id_column: str | None = _declare_read_option(None, "--id-column", "the column that names the items", TEXT)
    date_column: str | None = _declare_read_option(
        None, "--date-column", "the column that holds the dates", TEXT
    )
    value_column: str | None = _declare_read_option(
        None, "--value-column", "for --kind performance: the account's value", TEXT
    )
    flow_column: str | None = _declare_read_option(
        None, "--flow-column", "for --kind performance: net deposits, or none", TEXT
    )
    benchmark_column: str | None = _declare_read_option(
        None, "--benchmark-column", "for --kind performance: the benchmark's level, or none", TEXT
    )
    months: int = _declare_read_option(
        12, "--months", "for --kind performance: the trailing window", make_integer_type(1, 1200)
    )
    as_features: tuple[str, ...] = _declare_read_option(
        (), "--as-features", "columns that only look like codes", NAME_LIST
    )
    header_row: int | None = _declare_read_option(
        None, "--header-row", "the line that names the columns, or 0 if none does", make_integer_type(0)
    )
    skip_lines: tuple[int, ...] = _declare_read_option(
        (), "--skip-lines", "lines to pass over: 4, or 4,9-12", LINE_NUMBERS
    )
    orientation: str | None = _declare_read_option(
        None,
        "--orientation",
        "sideways has dates or items across the top",
        make_choice_type("upright", "sideways"),
    )
    date_order: str | None = _declare_read_option(
        None, "--date-order", "day or month first", make_choice_type("dmy", "mdy")
    )
    decimal: str | None = _declare_read_option(
        None, "--decimal", "the decimal mark", make_choice_type("point", "comma")
    )
    sheet: str | None = _declare_read_option(
        None, "--sheet", "of a workbook, or one of a file's tables", TEXT
    )
    encoding: str | None = _declare_read_option(None, "--encoding", "of a text file, such as cp1252", TEXT)
    holdings_sheet: str | None = _declare_holdings_file_option(
        None, "--holdings-sheet", "the sheet or section of --holdings that lists the positions", TEXT
    )
    size_column: str | None = _declare_holdings_file_option(
        None, "--size-column", "the column of --holdings that gives each position's size", TEXT
    )
    cost_column: str | None = _declare_holdings_file_option(
        None, "--cost-column", "the column of --holdings that gives each position's cost basis", TEXT
    )
    dated_rows: str | None = _declare_holdings_file_option(
        None,
        "--dated-rows",
        "of holdings on several dates: use the latest, or add all",
        make_choice_type("latest", "add"),
    )
    summary_cash: str | None = _declare_holdings_file_option(
        None, "--summary-cash", "the entry of a summary in --holdings that gives the cash, or none", TEXT
    )
    label_column: str | None = _declare_read_option(
        None,
        "--label-column",
        "the column of a --labels file that holds the labels",
        TEXT,
        scope=LABELS_FILE_SCOPE,
        required_option="labels",
    )


@dataclass(frozen=True)
class DataSource(ValidatedConfig):
    """The data to open: files, directories, the name of one sample, or one DataFrame."""

    data: tuple[DataInput, ...]
    info: DataInput | None = _declare_read_option(None, "--info", "a file of names, sectors and ratios", FILE)
    read_options: ReadOptions = field(default_factory=ReadOptions)

    @property
    def is_archive(self) -> bool:
        return len(self.data) == 1 and is_archive(self.data[0])


def is_archive(name: DataInput) -> bool:
    return isinstance(name, str) and name.lower().endswith(ARCHIVE_SUFFIX)

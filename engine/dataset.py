"""A dataset as it was read, before any imputation or scaling."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import date
from typing import Literal

import pandas as pd

from .cache import CacheOwner

# How the input was read; rows or cells that were not read; missing values; doubtful values; items or columns that are
# not analyzed; and items that another file does not match.
Category = Literal["read", "skipped", "gap", "suspicious", "excluded", "unmatched"]


@dataclass(frozen=True)
class Diagnostic:
    """A message to the user about their data.

    The category "read" reports how the input was interpreted; all other categories are warnings. `message` is
    self-contained and names only a few items; `details` lists all of them, one per line.
    """

    category: Category
    message: str
    details: tuple[str, ...] = ()
    option: str = ""  # the flag that overrides the decision that the message reports

    @property
    def is_warning(self) -> bool:
        return self.category != "read"


@dataclass(frozen=True, eq=False)
class DatedTable:
    """A parsed table with rows on several dates, which gives its `Dataset` as of any date without being read again."""

    dates: tuple[date, ...]  # the dates on which the table has rows that give a dataset, oldest first
    # Takes the as-of date, or None for the latest. Raises `TrendtuiError` for a date before `dates[0]`.
    build_dataset: Callable[[date | None], "Dataset"]


@dataclass(frozen=True, eq=False)
class Dataset(CacheOwner):
    """A dataset joined with its `--info` file. Missing numbers are NaN and missing text is ""."""

    name: str
    kind: Literal["prices", "returns", "features"]
    series: pd.DataFrame | None  # dates (oldest first) × items; returns are fractions; None for features
    numeric_data: pd.DataFrame  # items × numeric features: the table itself, or those of `--info`
    text_data: pd.DataFrame  # items × every other column: names, sectors, categories, codes
    name_column: str | None = None  # a column of `text_data`
    sector_column: str | None = None  # a column of `text_data`
    categorical_columns: tuple[str, ...] = ()  # the columns of `text_data` that may be tested as features
    diagnostics: tuple[Diagnostic, ...] = ()
    is_adjusted: bool = False  # whether the source accounts for splits, so that no jump is treated as one
    volume: pd.DataFrame | None = None  # shares traded, in the shape of `series`, if the source has them
    id_column: str | None = None  # the header of the column that the items of a table came from
    # Columns of `numeric_data` that can be displayed and filtered on, but are not features.
    descriptive_columns: tuple[str, ...] = ()
    latest_date: date | None = None  # of the rows that were used, if the source table has several dates
    # If the columns are metrics of account values: the options, as {"months": "6"}, that make later data comparable.
    performance_options: dict[str, str] = field(default_factory=dict)
    dated_table: DatedTable | None = None  # the source of a table with several dates; it is not saved

    @property
    def items(self) -> tuple[str, ...]:
        return tuple(self.numeric_data.index.tolist())

    @property
    def has_positional_ids(self) -> bool:
        """Whether the item ids are only row numbers, from 1 as in a file or from 0 as in a DataFrame."""
        items = self.items
        return all(
            item == str(number) for number, item in enumerate(items, start=0 if items[0] == "0" else 1)
        )

"""Selects the value, flow and benchmark columns of account rows, and checks them against the changes in value."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from ...config import ReadOptions
from ...dataset import Diagnostic
from ...errors import AmbiguousInputError, TrendtuiError
from ...messages import Message
from ..layout.table_structure import build_ambiguous_column_error
from ..name_matching import find_name_index
from .account_rows import AccountRows
from .column_names import BENCHMARK, DEPOSIT, FLOW, NET_FLOW, VALUE, WITHDRAWAL

NO_COLUMN = "none"  # the value of --flow-column and --benchmark-column for a table without one
# A flow changes the value one for one, so its slope is 1. A slope further from 1 than this is something else.
MAX_SLOPE_ERROR = 0.5
MIN_T_STATISTIC = 4  # high, because several columns are tested and returns have heavy tails
MIN_BENCHMARK_CORRELATION = 0.5  # of a column's changes with those of the value
MIN_SIZE_CORRELATION = 0.9  # a column whose ranks follow the value's this closely measures the account's size
MAX_NEGATIVE_LEVEL_FRACTION = 0.05  # a level is never negative, whereas a third of monthly returns are
MAX_MEDIAN_RETURN = 5  # in percent; an index starts at 100 or more
MIN_PERCENT_SCALE = 10  # returns in percent are about 100 times the accounts' own, and fractions about 1 time
MAX_SAMPLED_ROWS = 5000


@dataclass(frozen=True, eq=False)
class AccountSeries:
    """The value, net flow and benchmark of each of the `rows`. The benchmark is None if the table has none."""

    rows: AccountRows
    values: np.ndarray
    flows: np.ndarray  # 0 where the cell is empty
    log_benchmark: np.ndarray | None  # the logarithm of its level, NaN where the cell is empty
    is_benchmark_compounded: bool  # the table has the benchmark's returns, so a missing row loses one
    source_columns: tuple[str, ...]  # the columns of the values, the flows and the benchmark
    diagnostics: list[Diagnostic] = field(default_factory=list)


def select_account_series(
    source_name: str, rows: AccountRows, labels: Sequence[str], options: ReadOptions
) -> AccountSeries:
    """Return the series of `rows`. `labels` are all the headers of the file, including those of empty columns.

    Raise `AmbiguousInputError` if a column is needed and unknown, or if an unrecognized column behaves like a flow or
    a benchmark.
    """
    numbers = rows.records.numbers
    value_column = _select_value_column(source_name, numbers, options)
    rows, benchmark_levels, diagnostics = _extract_benchmark_account(rows, value_column, options)
    selector = _ColumnSelector(source_name, rows, value_column, labels)
    flows = selector.select_flows(options.flow_column, options.benchmark_column)
    log_benchmark, is_compounded = (
        selector.select_benchmark(options.benchmark_column)
        if benchmark_levels is None
        else (_compute_log_levels(benchmark_levels), False)
    )
    return AccountSeries(
        rows,
        selector.values,
        flows,
        log_benchmark,
        is_compounded,
        tuple(selector.used_columns),
        selector.diagnostics + diagnostics,
    )


def find_size_columns(numbers: pd.DataFrame, values: np.ndarray) -> list[str]:
    """Return the columns of `numbers` that rank the rows almost as `values` does, such as an opening balance."""
    step = len(values) // MAX_SAMPLED_ROWS + 1
    ranks = numbers.iloc[::step].assign(**{"": values[::step]}).rank()
    correlations = ranks.corr(min_periods=10)[""].drop("")
    return correlations.index[correlations >= MIN_SIZE_CORRELATION].tolist()


def _select_value_column(source_name: str, numbers: pd.DataFrame, options: ReadOptions) -> str:
    names = list(numbers)
    if not names:
        raise TrendtuiError(f"{source_name} has no column of numbers, so it has no account values.")
    if options.value_column:
        if (index := find_name_index(options.value_column, names)) is not None:
            return names[index]
        question = f"{source_name} has no numeric column {options.value_column}. Which one is meant?"
        raise build_ambiguous_column_error(question, "value_column", names)
    requested_names = [*filter(None, (options.flow_column, options.benchmark_column))]
    candidates = [
        name
        for name in names
        if name not in FLOW and name not in BENCHMARK and find_name_index(name, requested_names) is None
    ]
    if len(matches := VALUE.find_matches(names) or candidates) == 1:
        return matches[0]
    question = f"Which column of {source_name} holds the value of each account?"
    raise build_ambiguous_column_error(question, "value_column", list(dict.fromkeys(matches + names)))


def _extract_benchmark_account(
    rows: AccountRows, value_column: str, options: ReadOptions
) -> tuple[AccountRows, np.ndarray | None, list[Diagnostic]]:
    """If the benchmark is listed as an account, return the other rows and its level on their dates."""
    columns, accounts, requested = (
        list(rows.records.numbers),
        rows.accounts.tolist(),
        options.benchmark_column,
    )
    if requested:
        code = find_name_index(requested, accounts) if find_name_index(requested, columns) is None else None
    else:
        matches = [] if BENCHMARK.find_matches(columns) else BENCHMARK.find_matches(accounts)
        code = accounts.index(matches[0]) if matches else None
    if code is None or len(accounts) == 1:
        return rows, None, []
    is_benchmark = rows.account_codes == code
    levels = pd.Series(rows.records.numbers[value_column].to_numpy()[is_benchmark], rows.days[is_benchmark])
    rows = rows.filter_rows(~is_benchmark)
    diagnostic = Diagnostic(
        "read", f"The benchmark of every account is {accounts[code]}.", option="--benchmark-column"
    )
    return rows, levels.reindex(rows.days).to_numpy(), [diagnostic]


def _compute_log_levels(levels: np.ndarray) -> np.ndarray:
    return np.log(np.where(levels > 0, levels, np.nan))


def _are_returns(name: str, column: np.ndarray) -> bool:
    """Return whether the benchmark `column` holds returns. A total return index has that name too, but is large."""
    has_negatives = np.sum(column < 0) > MAX_NEGATIVE_LEVEL_FRACTION * np.isfinite(column).sum()
    return bool(has_negatives or ("ret" in name.lower() and np.nanmedian(column) < MAX_MEDIAN_RETURN))


class _ColumnSelector:
    """Assigns the flow and benchmark roles, and records the columns that it used and its diagnostics."""

    def __init__(self, source_name: str, rows: AccountRows, value_column: str, labels: Sequence[str]) -> None:
        self._source_name, self._rows, self._numbers = source_name, rows, rows.records.numbers
        self._empty_columns = [
            label for label in labels if label not in self._numbers and label not in rows.records.text
        ]
        self.values = self._numbers[value_column].to_numpy()
        self.used_columns = [value_column]
        self.diagnostics = [Diagnostic("read", f"Values come from {value_column}.", option="--value-column")]
        positive_values = np.where(self.values > 0, self.values, np.nan)
        self._previous_values = rows.shift_within_accounts(positive_values)
        self._value_changes = positive_values / self._previous_values - 1

    @property
    def _unused_columns(self) -> list[str]:
        return [name for name in self._numbers if name not in self.used_columns]

    def select_flows(self, requested: str | None, benchmark_column: str | None) -> np.ndarray:
        """Return each row's net deposit. `requested` names one column, or those of deposits and withdrawals."""
        names = self._resolve_flow_columns(requested) if requested else self._find_flow_columns()
        if not names:
            if not requested:
                self._reject_unrecognized_flows(benchmark_column)
                self._warn(
                    "No column gives the flows, so deposits count as gains. Name one with --flow-column."
                )
            return np.zeros(len(self.values))
        self.used_columns += names
        columns = self._numbers.reindex(columns=names).fillna(0).to_numpy().T
        # Withdrawals are written with either sign.
        is_withdrawal = [name in WITHDRAWAL for name in names] if len(names) == 1 else [False, True]
        flows = np.sum(
            [
                -np.abs(column) if is_negated else column
                for column, is_negated in zip(columns, is_withdrawal, strict=True)
            ],
            axis=0,
        )
        description = " less ".join(names)
        message = f"Flows come from {description}, and are part of the value on their row."
        self.diagnostics.append(Diagnostic("read", message, option="--flow-column"))
        if not flows.any():
            if not requested:
                self._reject_unrecognized_flows(benchmark_column)
            self._warn("{name} is empty or zero throughout, so no flows are deducted.", name=description)
        slope, standard_error = self._regress_on_flows(flows)
        if not abs(slope - 1) - MAX_SLOPE_ERROR > MIN_T_STATISTIC * standard_error:
            return flows
        if abs(slope + 1) < MAX_SLOPE_ERROR:
            self._warn(
                "Values fall where {name} is positive, so it is read as net withdrawals.", name=description
            )
            return -flows
        problem = (
            f"The values of {self._source_name} do not move with {description}: it may be cumulative, in another "
            "unit, or on another row."
        )
        if not requested:
            question = f"{problem} Which column holds each row's net deposit?"
            raise self._build_column_error(question, "flow_column", [",".join(names)])
        self.diagnostics.append(Diagnostic("suspicious", problem))
        return flows

    def _find_flow_columns(self) -> list[str]:
        columns = self._unused_columns
        net_names = NET_FLOW.find_matches(columns)
        deposit_names, withdrawal_names = DEPOSIT.find_matches(columns), WITHDRAWAL.find_matches(columns)
        if len(net_names or deposit_names) > 1 or (not net_names and len(withdrawal_names) > 1):
            question = f"{self._source_name} has several columns of flows. Which one holds the net deposits?"
            raise self._build_column_error(question, "flow_column", FLOW.find_matches(columns))
        if net_names:
            self.used_columns += deposit_names + withdrawal_names  # they are its parts, and not features
        return net_names or deposit_names + withdrawal_names or FLOW.find_matches(self._empty_columns)[:1]

    def _resolve_flow_columns(self, requested: str) -> list[str]:
        is_pair = requested.count(",") == 1 and find_name_index(requested, self._unused_columns) is None
        names = [
            self._resolve_column(name.strip(), "flow_column")
            for name in (requested.split(",") if is_pair else [requested])
        ]
        return [*filter(None, names)]

    def _resolve_column(self, requested: str, option: str) -> str | None:
        """Return the unused column that `requested` names, or None for `NO_COLUMN`."""
        names = self._unused_columns + self._empty_columns
        if (index := find_name_index(requested, names)) is not None:
            return names[index]
        if requested.casefold() == NO_COLUMN:
            return None
        raise self._build_column_error(
            f"{self._source_name} has no numeric column {requested}. Which one is meant?", option
        )

    def _reject_unrecognized_flows(self, benchmark_column: str | None) -> None:
        """Raise `AmbiguousInputError` if the values move one for one with an unused column."""
        slopes = {}
        for name in self._unused_columns:
            slope, standard_error = self._regress_on_flows(self._numbers[name].fillna(0).to_numpy())
            is_flow = abs(abs(slope) - 1) < MAX_SLOPE_ERROR and abs(slope) > MIN_T_STATISTIC * standard_error
            if is_flow and name != benchmark_column:
                slopes[name] = slope
        names = sorted(slopes, key=slopes.__getitem__, reverse=True)
        if names:
            question = (
                f"The values of {self._source_name} move one for one with {' and '.join(names)}. "
                "Which column holds the net deposits?"
            )
            raise self._build_column_error(
                question, "flow_column", [",".join(names)] if len(names) == 2 else names
            )

    def _regress_on_flows(self, flows: np.ndarray) -> tuple[float, float]:
        """Return the slope of the relative change in value on the relative flow, and its standard error.

        Each date's mean is removed from both, which removes the market. Both results are NaN without enough flows.
        """
        changes = pd.DataFrame({"value": self._value_changes, "flow": flows / self._previous_values})
        is_moderate = (changes.abs() < 1).all(axis=1).to_numpy()  # a nearly empty account would dominate
        changes = changes[is_moderate]
        by_date = changes.groupby(self._rows.days[is_moderate].astype(np.int64))
        value_changes, flow_changes = (changes - by_date.transform("mean")).to_numpy().T
        degrees_of_freedom, sum_of_squares = len(changes) - by_date.ngroups - 1, flow_changes @ flow_changes
        if degrees_of_freedom < 10 or sum_of_squares < 1e-12:
            return np.nan, np.nan
        slope = value_changes @ flow_changes / sum_of_squares
        residuals = value_changes - slope * flow_changes
        return slope, np.sqrt(residuals @ residuals / degrees_of_freedom / sum_of_squares)

    def select_benchmark(self, requested: str | None) -> tuple[np.ndarray | None, bool]:
        """Return each row's log benchmark level or None, and whether it was compounded from returns."""
        name = (
            self._resolve_column(requested, "benchmark_column")
            if requested
            else self._find_benchmark_column()
        )
        if name is None or name in self._empty_columns:
            if name or not requested:
                self._warn(
                    "No column gives a benchmark, so there is no excess_return, tracking_error or "
                    "volatility_ratio. Name one with --benchmark-column."
                )
            return None, False
        self.used_columns += [name, *BENCHMARK.find_matches(self._unused_columns)]
        column = self._numbers[name].to_numpy()
        is_compounded = _are_returns(name, column)
        if is_compounded:
            typical_change = pd.Series(self._value_changes).abs().median()
            is_percent = np.nanmedian(np.abs(column)) > MIN_PERCENT_SCALE * typical_change
            log_returns = pd.Series(_compute_log_levels(1 + column / (100 if is_percent else 1)))
            log_returns[np.isnan(self._previous_values)] = 0  # an account's first row ends no period
            log_levels = log_returns.groupby(self._rows.account_codes).cumsum().to_numpy()
            unit = "each row's return, " + ("in percent" if is_percent else "as a fraction")
        else:
            log_levels, unit = _compute_log_levels(column), "its level"
        message = f"The benchmark comes from {name}, which is {unit}."
        self.diagnostics.append(Diagnostic("read", message, option="--benchmark-column"))
        return log_levels, is_compounded

    def _find_benchmark_column(self) -> str | None:
        """Return the column with a benchmark's name. Raise `AmbiguousInputError` if another behaves like one."""
        if name := BENCHMARK.find_best_match(self._unused_columns):
            return name
        candidates = self._numbers[self._unused_columns]
        candidates = candidates.drop(columns=find_size_columns(candidates, self.values))
        changes = {"": self._value_changes}
        for name, column in candidates.items():
            log_levels = _compute_log_levels(column.to_numpy())
            changes[str(name)] = log_levels - self._rows.shift_within_accounts(log_levels)
        sample = pd.DataFrame(changes).iloc[:MAX_SAMPLED_ROWS]
        correlations = sample.rank().corr(min_periods=len(sample) // 2)[""].drop("")
        if names := correlations.index[correlations > MIN_BENCHMARK_CORRELATION].tolist():
            question = (
                f"The values of {self._source_name} rise and fall with {' and '.join(names)}. "
                "Which column holds the benchmark's level?"
            )
            raise self._build_column_error(question, "benchmark_column", names)
        return None

    def _build_column_error(
        self, question: str, option: str, likely_names: Sequence[str] = ()
    ) -> AmbiguousInputError:
        names = dict.fromkeys([*likely_names, NO_COLUMN, *self._unused_columns])
        return build_ambiguous_column_error(question, option, list(names))

    def _warn(self, template: str, **values: object) -> None:
        self.diagnostics.append(Diagnostic("suspicious", Message(template, **values)))
